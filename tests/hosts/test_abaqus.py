"""The exported UMAT, called from Fortran with Abaqus's conventions."""

import ctypes
import json
from dataclasses import replace

import numpy as np
import pytest
from host_support import DT, STRICT, Driver, close, in_python, increments, paths, save
from scipy.linalg import expm
from scipy.spatial.transform import Rotation
from specimens import CRYSTAL, HARDENING, LAWS, SOLIDS, points, random_program, surface, with_limits
from support import duhem_cli, succeed

import duhem
from duhem.material.frameworks import Architecture
from duhem.material.tensors import pack, unpack

TABLES = {name.replace("-", "_"): {"law": name} | values for name, values in LAWS.items()}
TABLES |= {"kinematic": {"law": "j2", "kinematic": 3000} | HARDENING}
TABLES |= {"crystal": {"law": "crystal", "orientation": [0.5, 0.7, 0.1, 0.5]} | CRYSTAL}
TABLES |= {name.replace("-", "_"): {"law": name} | values for name, values in SOLIDS.items()}
MODELS = {
    "cone": surface("kinematic pressure lode recovery dilatancy"),
    "filled": Architecture("gsm", "tensor", 0, "elastic", mechanisms=("stiffening", "mullins")),
    "gsm": Architecture("gsm", "tensor", 6, "plastic"),
    "dp": Architecture("dp", "tensor", 6, "viscoplastic"),
    "mp": Architecture("mp", "tensor", 6, "viscous"),
    "textured": points("gsm", "plastic"),
    "dp_points": points("dp", "viscous"),
    "grains": points("gsm", "viscoplastic", lattice=True),
    "gsm_scalar": Architecture("gsm", "scalar", 6, "plastic"),
    "dp_scalar": Architecture("dp", "scalar", 6, "viscous"),
    "mp_scalar": Architecture("mp", "scalar", 6, "viscoplastic"),
}
EACH = pytest.mark.parametrize("name", [*TABLES, *MODELS])


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    materials = TABLES | {
        name: with_limits(random_program(one, seed=1)) for name, one in MODELS.items()
    }
    return {name: save(folder, name, material) for name, material in materials.items()}


@pytest.fixture(scope="module")
def umat(files, tmp_path_factory):
    """All the materials in one job."""
    return Driver.build(list(files.values()), tmp_path_factory.mktemp("export"), "-O0")


@EACH
def test_stress_state_and_energies_are_those_of_python(umat, files, name):
    F, dt = paths(), np.where(np.arange(12) == 4, 0, DT)
    found, (steps, stress) = umat(name.upper(), F, dt), in_python(duhem.load(files[name]), F, dt)
    assert (found.cut == 1e36).all()
    assert close(found.stress, stress, 1e-8)
    assert close(found.state[-1, :, :-4], steps[-1].state, 1e-8)
    assert close(found.stored, np.array([step.energy for step in steps]), 1e-8)
    assert close(found.lost, np.cumsum([step.dissipation for step in steps], axis=0), 1e-8)
    assert np.array_equal(found.state[..., -3], found.lost)


@EACH
def test_ddsdde_is_the_jaumann_rate_of_kirchhoff_stress_over_j(umat, name):
    F, h = paths(), 2e-8
    # A stretching with no spin, so that the Jaumann rate is the plain one. Shears are engineering.
    moves = unpack(np.diag([1, 1, 1, 0.5, 0.5, 0.5]))
    tries = np.array([expm(sign * h * move) @ F[-1] for sign in (1, -1) for move in moves])
    commit = np.arange(len(F) + 12) < len(F) - 1
    found = umat(name.upper(), np.concatenate([F, tries]), DT, commit)
    kirchhoff = np.linalg.det(tries)[..., None] * found.stress[len(F) :]
    rate = (kirchhoff[:6] - kirchhoff[6:]) / (2 * h) / np.linalg.det(F[-1])[:, None]
    assert close(found.moduli[len(F) - 1], rate.transpose(1, 2, 0), 1e-5)


def test_a_material_that_softens_shortens_the_step_and_then_stops_the_job(tmp_path):
    law = SOLIDS["chaboche"] | {"law": "chaboche", "saturation": -100.0, "backstresses": []}
    files, F = [save(tmp_path, "soft", law)], np.tile(np.eye(3), (3, 1, 1, 1))
    F[:, 0, 0, 1] = [0.004, 0.04, 0.041]
    umat = Driver.build(files, tmp_path / "export", "-O0")
    assert umat("SOFT", F[:2], DT).cut[:, 0].tolist() == [1e36, 0.25]
    stopped = umat.start("SOFT", F, DT)[0]
    assert stopped.returncode == 1
    assert "would depend on the mesh" in stopped.stderr
    assert "DUHEM_PAST_LOCALISATION" in (tmp_path / "export/README.md").read_text()
    found = Driver.build(files, tmp_path / "export", "-O0", "-DDUHEM_PAST_LOCALISATION")(
        "SOFT", F, DT
    )
    assert close(found.stress, in_python(duhem.load(files[0]), F)[1], 1e-8)


@pytest.mark.parametrize("name", ["DP", "J2"])
def test_four_components_are_the_first_of_six(umat, name):
    F = paths(plane=True)
    solid, plane = umat(name, F, DT), umat(name, F, DT, nshr=1)
    assert np.array_equal(plane.stress[..., :4], solid.stress[..., :4])
    assert np.array_equal(plane.moduli[..., :4, :4], solid.moduli[..., :4, :4])


def test_many_threads_give_the_bits_of_one(umat):
    F = paths(points=200)
    assert np.array_equal(umat("DP", F, DT).raw, umat("DP", F, DT, threads=8).raw)


def test_an_orientation_is_refused_once_its_axes_have_turned(umat):
    """Abaqus turns them by the spin of each increment, and gives both legs of F in them."""
    F, Q = np.tile(np.eye(3), (20, 1, 1, 1)), Rotation.random(rng=3).as_matrix()
    F[:, 0, 0, 1] = np.linspace(0.005, 0.1, 20)
    (strain, spins), axes = increments(F, [True] * 20), [Q]
    for spin in spins:
        axes.append(spin @ axes[-1])
    axes = np.array(axes[1:])
    stopped = umat.start(
        "CRYSTAL", axes.mT @ F @ axes, strain=axes.mT @ strain @ axes, spin=np.eye(3)
    )
    assert stopped[0].returncode == 1
    assert "has an *ORIENTATION" in stopped[0].stderr
    # Elmer's DROT is the identity too, in fixed axes.
    assert np.array_equal(umat("CRYSTAL", F, spin=np.eye(3)).stress, umat("CRYSTAL", F).stress)


def test_leaving_the_range_is_marked_for_good(umat):
    F = np.tile(np.eye(3), (4, 1, 1, 1))
    F[:, 0, 0, 1] = 0.01, 0.02, 0.07, 0.01
    found = umat("GSM", F, DT).state[:, 0]
    assert found[:, -1].tolist() == [0, 0, 1, 1]
    assert found[-1, -2] == pytest.approx(0.07 / 2**0.5 / 0.024, rel=1e-3)


@pytest.mark.parametrize("name", ["GSM", "J2", "NEO_HOOKE"])
def test_a_failed_point_asks_for_a_shorter_step_and_is_marked(umat, name):
    F = paths(steps=3, points=6)
    F[-1, 1], F[-1, 2], F[-1, 3] = np.diag([1, 1, -1]), 0, 1e200 * np.eye(3)
    F[-1, 4, 0, 1], F[-1, 5, 2, 2] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        found = umat(name, F, DT)
        timeless = umat(name, F[:2], [DT, np.nan])
    assert found.cut[-1].tolist() == [1e36, *[0.25] * 5]
    assert np.array_equal(found.state[-1, 1:, :-1], found.state[-2, 1:, :-1])
    assert (found.state[-1, 1:, -1] == -1).all()
    assert (timeless.cut[-1] == 0.25).all()


def test_the_cards_name_each_variable_and_say_where_the_tangent_is_unsymmetric(umat):
    cards = (umat.folder / "abaqus_material.inp").read_text().split("*MATERIAL, NAME=")[1:]
    for card, material in zip(cards, umat.summary["materials"], strict=True):
        name, user, _, _, count, *rest = card.splitlines()
        names = {line.split(", ")[1] for line in rest if not line.startswith("**")}
        assert (name, count) == (material["name"], f"{len(names)},")
        assert len(names) == material["state_size"]
        assert ("UNSYMM" in user) == (name[:2] in ("DP", "MP", "KI", "CR", "CH", "DR", "CO"))


def test_hostile_names_and_metadata_export_to_the_same_code(tmp_path):
    hostile = "\"; */ exit(1); /* '\n#error $(id) {{ 7 * 7 }} \\"
    program = random_program(MODELS["gsm"], seed=1)
    form, other = replace(program.record.form, framework=hostile), {hostile: hostile}
    marked = program.noting(law=hostile, stress_unit=hostile, architecture=form, parameters=other)
    models = {"plain": program, "hostile": marked}
    for folder, model in models.items():
        name = hostile if folder == "hostile" else "exit 1 error id 7 7"
        duhem.export_umat(save(tmp_path, folder, model), tmp_path / folder, names=[name])
    for file in (tmp_path / "plain").iterdir():
        assert file.read_text() == (tmp_path / "hostile" / file.name).read_text()


def test_one_material_compiles_alone_and_serves_any_name_and_plain_c(files, tmp_path):
    result = duhem_cli("export", files["gsm"], "-o", tmp_path, "--json")
    assert json.loads(result.stdout)["state_size"] == duhem.load(files["gsm"]).state_size + 4
    succeed("cc", "-O2", "-shared", "-fPIC", "umat.c", "-lm", "-Wl,-z,defs", cwd=tmp_path)
    succeed("cc", *STRICT, "-fsyntax-only", "calculix.c", cwd=tmp_path)
    library = ctypes.CDLL(tmp_path / "a.out")
    assert library.umat_
    assert library.duhem_material(b"ANYTHING", 8) == 0

    F, state, result = paths()[3, 0], np.zeros(library.duhem_state_size(0)), np.zeros(87)
    given, kept, written = (np.ctypeslib.as_ctypes(x) for x in (F, state, result))
    assert library.duhem_update(0, given, ctypes.c_double(DT), kept, kept, written) == 0
    (step,), stress = in_python(duhem.load(files["gsm"]), F[None, None])
    assert close(result[:6], pack(step.S)[0], 1e-8)
    assert close(result[42:48], stress[0, 0], 1e-8)
    assert close(state[:-4], step.state[0], 1e-8)


@pytest.mark.parametrize("flag", ["-O2", "-march=native", "-ffinite-math-only"])
def test_points_give_one_answer_in_any_number_of_lanes(files, tmp_path, flag):
    """Six points do not fill four lanes evenly. The last flag leaves a single lane."""
    F, driver = paths(), Driver.build([files["textured"]], tmp_path, "-O1", flag)
    steps, stress = in_python(duhem.load(files["textured"]), F)
    found = driver("textured", F, DT)
    assert close(found.stress, stress, 1e-8)
    assert close(found.state[-1, :, :-4], steps[-1].state, 1e-7)


def test_a_failed_export_leaves_the_folder_as_it_was(files, tmp_path):
    duhem.export_umat(files["j2"], tmp_path)
    (tmp_path / "README.md").write_text("My notes")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(duhem.InputError, match=r"README\.md: duhem did not write this"):
        duhem.export_umat(files["prony"], tmp_path)
    with pytest.raises(duhem.InputError, match="would both be named A_B"):
        duhem.export_umat([files["prony"], files["j2"]], tmp_path, names=["a b", "A-B"])
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
