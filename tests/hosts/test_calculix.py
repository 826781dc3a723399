"""Exports in real CalculiX, which their own script builds."""

import re

import meshio
import numpy as np
import pandas as pd
import pytest
from host_support import save
from specimens import CRYSTAL, HARDENING, law_data, points, random_program, with_limits
from support import lacking, run, succeed

import duhem
from duhem.export.compiler.cc import cache_folder
from duhem.meshes.specimens import notched_specimen

pytestmark = pytest.mark.slow

EDGES = np.array([0, 1, 1, 2, 2, 3, 3, 0, 4, 5, 5, 6, 6, 7, 7, 4, 0, 4, 1, 5, 2, 6, 3, 7])
PULL, STEPS = 0.04, 6


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A learned metal, two laws and two anisotropic models, with ./ccx."""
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
    duhem.export_umat([folder / "metal.onnx", *files], folder)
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
    answers = re.search(
        r"is (\S+) after the first step and (\S+) ", (folder / "README.md").read_text()
    )
    stress = tables(folder / "calculix_example.dat", "stresses")
    assert (
        pytest.approx(np.tile(np.double(answers.groups()), (16, 1)), rel=1e-4) == stress[:, :, 3].T
    )


def notched_deck(mesh, name):
    """Twenty-node bricks on the linear cells of a mesh."""
    cells = mesh.cells_dict["hexahedron"]
    edges, middles = np.unique(np.sort(cells[:, EDGES].reshape(-1, 2)), axis=0, return_inverse=True)
    points = np.vstack([mesh.points, mesh.points[edges].mean(axis=1)])
    cells = 1 + np.hstack([cells, len(mesh.points) + middles.reshape(-1, 12)])
    lines = ["*NODE", *(f"{n}, {x:.9f}, {y:.9f}, {z:.9f}" for n, (x, y, z) in enumerate(points, 1))]
    lines.append("*ELEMENT, TYPE=C3D20R, ELSET=BAR")
    for number, nodes in enumerate(cells.astype(str), 1):
        lines += [f"{number}, {', '.join(nodes[:15])},", ", ".join(nodes[15:])]
    for group, axis, place in (("X", 0, 0), ("Y", 1, 0), ("Z", 2, 0), ("GRIP", 1, 12)):
        nodes = 1 + np.flatnonzero(np.abs(points[:, axis] - place) < 1e-6)
        lines += [f"*NSET, NSET={group}", *nodes.astype(str)]
    lines += [
        "*INCLUDE, INPUT=calculix_material.inp",
        "*ORIENTATION, NAME=TURNED",
        "2, 2, 1, -2, 1, 2",
        f"*SOLID SECTION, ELSET=BAR, MATERIAL=USER{name}, ORIENTATION=TURNED",
    ]
    lines += ["*BOUNDARY", "X, 1, 1", "Y, 2, 2", "Z, 3, 3"]
    for end in (PULL, 0):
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
    mesh = meshio.read(notched_specimen(folder / "bar.msh", divisions=4))
    result = ccx(folder, "bar", notched_deck(mesh, name))
    assert result.returncode == 0, result.stdout[-3000:]
    held = "".join(f'[[displacement]]\non = "symmetry_{x}"\n{x} = 0\n' for x in "xyz")
    (folder / "bar.toml").write_text(
        f'mesh = "bar.msh"\norder = 2\n[materials.all]\nmodel = "{name}.onnx"\n'
        "axes = [[2, 2, 1], [-2, 1, 2]]\n"
        f"[time]\nend = {2 * STEPS}\nsteps = {2 * STEPS}\naccuracy = 0\n{held}"
        f'[[displacement]]\non = "grip"\ny = [[{STEPS}, {PULL}], [{2 * STEPS}, 0]]\n'
    )
    duhem.solve(folder / "bar.toml", folder / name)
    ours = pd.read_csv(folder / name / "history.csv")["grip.force_y"].to_numpy()
    theirs = tables(folder / "bar.dat", "total force")[:, 0, 1]
    assert theirs == pytest.approx(ours, rel=0.01, abs=0.005 * ours.max())
    assert ours[-1] < -0.3 * ours.max()

    # Only our routine can have filled these.
    names = duhem.export_umat(folder / f"{name}.onnx", folder / "alone")["materials"][0]
    states = tables(folder / "bar.dat", "internal state")
    dissipation = states[..., names["state_variables"].index("DISSIPATION")]
    assert dissipation[-1].max() > dissipation[STEPS - 1].max() > 0.5
    assert (np.diff(dissipation, axis=0) >= 0).all()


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
