"""Exports in real CalculiX, which their own script builds."""

import re

import numpy as np
import pandas as pd
import pytest
from host_support import answers, save
from notched_bar import SMALL_PULL, STEPS, NotchedBar
from specimens import CRYSTAL, HARDENING, HEATED, law_data, points, random_program, with_limits
from support import lacking, run, succeed

import duhem
from duhem.base.cache import cache_folder

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two learned metals, two laws and two anisotropic models, with ./ccx."""
    folder = tmp_path_factory.mktemp("calculix")
    duhem.train(law_data("j2"), folder / "metal.onnx", iterations=15)
    laws = {"j2": HARDENING, "crystal": CRYSTAL}
    files = [save(folder, name, {"law": name} | values) for name, values in laws.items()]
    models = {
        "textured": points("gsm", "plastic"),
        "grains": points("gsm", "viscoplastic", lattice=True),
    }
    files += [
        save(folder, name, with_limits(random_program(one, 1, spread=0.2)))
        for name, one in models.items()
    ]
    hot = duhem.law("perzyna", expansion=2.3e-5, **HEATED)
    loading = duhem.Loading(paths=12, steps=50, amplitude=0.015, temperatures=[293.15, 693.15])
    duhem.train(duhem.sample(hot, loading), folder / "hot.onnx", iterations=25, flow="viscoplastic")
    files = [folder / "metal.onnx", *files, folder / "hot.onnx"]
    duhem.export_umat(files, folder, temperature_unit="C")
    # Unoptimised, CalculiX compiles in a third of the time.
    work = cache_folder() / "calculix-O0"
    settings = {"CALCULIX_FLAGS": "-O0", "CALCULIX_BUILD": str(work)}
    built = run(folder / "build_calculix.sh", env=settings, timeout=900)
    if built.returncode == 2 and "sudo apt-get" in built.stderr:
        lacking(built.stderr)
    assert built.returncode == 0, built.stderr[-3000:]
    return folder


def tables(path, title):
    """The numbers under each heading of a .dat file that starts with `title`."""
    blocks = re.findall(rf"^ {title}.*\n\n((?:.+\n)+)", path.read_text(), re.MULTILINE)
    rows = [[re.findall(r"\S+E[-+]\d+", row) for row in block.splitlines()] for block in blocks]
    return np.array(rows, dtype=float)


def ccx(folder, job, deck=None):
    if deck:
        (folder / f"{job}.inp").write_text(deck)
    return run("./ccx", job, cwd=folder, env={"OMP_NUM_THREADS": "2"})


def test_the_example_gives_the_answers_of_its_instructions(folder):
    succeed("./ccx", "calculix_example", cwd=folder)
    stress = tables(folder / "calculix_example.dat", "stresses")
    assert pytest.approx(np.tile(answers(folder, "sxy"), (16, 1)), rel=1e-4) == stress[:, :, 3].T


def notched_deck(bar, name):
    points, cells = bar.points, 1 + bar.cells
    lines = ["*NODE", *(f"{n}, {x:.9f}, {y:.9f}, {z:.9f}" for n, (x, y, z) in enumerate(points, 1))]
    lines.append("*ELEMENT, TYPE=C3D20R, ELSET=BAR")
    for number, nodes in enumerate(cells.astype(str), 1):
        lines += [f"{number}, {', '.join(nodes[:15])},", ", ".join(nodes[15:])]
    for group, nodes in bar.groups.items():
        lines += [f"*NSET, NSET={group}", *(1 + nodes).astype(str)]
    lines += [
        "*INCLUDE, INPUT=calculix_material.inp",
        "*ORIENTATION, NAME=TURNED",
        "2, 2, 1, -2, 1, 2",
        f"*SOLID SECTION, ELSET=BAR, MATERIAL=USER{name}, ORIENTATION=TURNED",
    ]
    lines += ["*BOUNDARY", "X, 1, 1", "Y, 2, 2", "Z, 3, 3"]
    for end in (bar.pull, 0):
        lines += [
            "*STEP, NLGEOM",
            "*STATIC, DIRECT",
            f"1, {STEPS}",
            "*BOUNDARY",
            f"GRIP, 2, 2, {end}",
        ]
        lines += ["*NODE PRINT, NSET=GRIP, TOTALS=ONLY", "RF"]
        lines += ["*EL PRINT, ELSET=BAR", "SDV", "*END STEP"]
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("name", ["metal", "textured", "grains"])
def test_a_notched_bar_is_pulled_and_unloaded_as_in_duhem_solve(folder, name):
    bar = NotchedBar(folder)
    result = ccx(folder, "bar", notched_deck(bar, name))
    assert result.returncode == 0, result.stdout[-3000:]
    theirs = tables(folder / "bar.dat", "total force")[:, 0, 1]
    bar.assert_forces(theirs, f"{name}.onnx", "axes = [[2, 2, 1], [-2, 1, 2]]")

    # Only our routine can have filled these.
    names = duhem.export_umat(folder / f"{name}.onnx", folder / "alone")["materials"][0]
    states = tables(folder / "bar.dat", "internal state")
    dissipation = states[..., names["state_variables"].index("DISSIPATION")]
    assert dissipation[-1].max() > dissipation[STEPS - 1].max() > 0.5
    assert (np.diff(dissipation, axis=0) >= 0).all()


def test_a_step_without_nlgeom_is_the_small_strain_one(folder):
    bar = NotchedBar(folder, SMALL_PULL)
    result = ccx(folder, "small", notched_deck(bar, "metal").replace(", NLGEOM", ""))
    assert result.returncode == 0, result.stdout[-3000:]
    bar.assert_forces(tables(folder / "small.dat", "total force")[:, 0, 1], "metal.onnx")


@pytest.mark.parametrize("nlgeom", [", NLGEOM", ""])
@pytest.mark.parametrize(("name", "expansion"), [("hot", None), ("metal", 2.3e-5)])
def test_a_clamped_bar_is_heated_and_cooled_as_in_duhem_solve(folder, name, expansion, nlgeom):
    """One model has learned its expansion, and the other is given one by the deck."""
    card = (folder / "calculix_material.inp").read_text()
    if expansion:
        card = card.replace("=USERMETAL\n", f"=USERMETAL\n*EXPANSION, ZERO=20.\n{expansion}\n")
    mesh = (folder / "calculix_example.inp").read_text().split("*EQUATION")[0]
    deck = f"{mesh}{card}*SOLID SECTION, ELSET=CUBE, MATERIAL=USER{name}\n"
    deck += "*INITIAL CONDITIONS, TYPE=TEMPERATURE\nNODES, 20.\n"
    deck += "*BOUNDARY\nBOTTOM, 2, 2\nTOP, 2, 2\n1, 1, 3\n2, 1, 1\n"
    for end in (220, 20):
        deck += f"*STEP{nlgeom}\n*STATIC, DIRECT\n0.5, 10\n*TEMPERATURE\nNODES, {end}\n"
        deck += "*NODE PRINT, NSET=TOP, TOTALS=ONLY\nRF\n*END STEP\n"
    result = ccx(folder, "clamped", deck)
    assert result.returncode == 0, result.stdout[-3000:]
    (folder / "cube.inp").write_text(mesh)
    (folder / "cube.toml").write_text(
        f'mesh = "cube.inp"\n[materials.all]\nmodel = "{name}.onnx"\n'
        + f"expansion = {expansion}\n" * bool(expansion)
        + "[time]\nsteps = 40\naccuracy = 0\n"
        + "[temperature]\nvalue = [[0, 293.15], [10, 493.15], [20, 293.15]]\n"
        + "".join(f"[[displacement]]\non = {{ {x} = 0 }}\n{x} = 0\n" for x in "xyz")
        + '[[displacement]]\nname = "top"\non = { y = 1 }\ny = 0\n'
    )
    duhem.solve(folder / "cube.toml", folder / f"{name}-cube")
    ours = pd.read_csv(folder / f"{name}-cube/history.csv")["top.force_y"].to_numpy()
    theirs = tables(folder / "clamped.dat", "total force")[:, 0, 1]
    assert ours.min() < -100 < 100 < ours[-1]
    # CalculiX takes its own expansion out of the strain, and does not let it widen the section.
    share = 0.015 if expansion else 1e-4
    assert theirs == pytest.approx(ours, abs=share * np.abs(ours).max())


def example_with(folder, *changes):
    deck = (folder / "calculix_example.inp").read_text()
    for old, new in changes:
        assert old in deck
        deck = deck.replace(old, new)
    return deck


def test_an_orientation_turns_the_material(folder):
    section = "*SOLID SECTION, ELSET=CUBE, MATERIAL=USER"
    turned = f"*ORIENTATION, NAME=GRAIN\n2, 2, 1, -2, 1, 2\n{section}CRYSTAL, ORIENTATION=GRAIN"
    deck = example_with(folder, (section + "METAL", turned), ("PRINT,", "PRINT, GLOBAL=YES,"))
    assert ccx(folder, "turned", deck).returncode == 0
    axes = np.array([[2, 2, 1], [-2, 1, 2], [1, -2, 2]]).T / 3
    crystal, shear = duhem.law("crystal", **CRYSTAL), float(re.search(r"TOP, 1, 1, (.*)", deck)[1])
    F, state = np.eye(3), crystal.initial_state(1)
    for F[0, 1] in shear * np.arange(1, 11) / 10:
        step = crystal.update([F @ axes], state, 0.1)
        state = step.state
    expected = (step.P[0] @ (F @ axes).T)[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
    found = tables(folder / "turned.dat", "stresses")[0, 0]
    assert found == pytest.approx(expected, abs=1e-4 * np.abs(expected).max())


def test_an_inverted_element_cuts_the_increment_back(folder):
    changes = [
        ("USERMETAL", "USERJ2"),
        (", DIRECT\n1.000E-01", "\n1."),
        ("*EL P", "TOP, 2, 2, -1.5\n*EL P"),
    ]
    deck = example_with(folder, *changes)
    assert "requested by a material user routine" in ccx(folder, "crushed", deck).stdout


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("USERMETAL", "USERMETEL", "has USERMETAL, USERJ2"),
        ("*DEPVAR\n", "*DEPVAR\n7\n**", "is 7, and"),
    ],
)
def test_a_wrong_card_stops_with_a_message(folder, old, new, message):
    card = (folder / "calculix_material.inp").read_text()
    deck = example_with(folder, ("*INCLUDE, INPUT=calculix_material.inp\n", card), (old, new))
    result = ccx(folder, "wrong", deck)
    assert result.returncode == 201
    assert message in result.stdout
