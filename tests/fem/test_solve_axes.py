"""Anisotropic materials whose axes are not the mesh's."""

import shutil
import tomllib

import meshio
import numpy as np
import pytest
from dolfinx import mesh
from fem_support import CUBIC, STEEL, block, hold, rectangle, run_case
from mpi4py import MPI
from scipy.spatial.transform import Rotation
from support import ROOT

import duhem
from duhem.fem.plugin import QuadratureMaterial
from duhem.fem.structure.job import read_job
from duhem.materials import from_table

TURN = Rotation.from_rotvec([0.3, -0.8, 0.5]).as_matrix()
SYMMETRY = hold(*((f"{{ {axis} = 0 }}", axis) for axis in "xyz"))
PULLED = f"""mesh = "m.msh"
time.steps = 1
{SYMMETRY}
[[traction]]
on = {{ x = 1 }}
x = 0.1
[[probe]]
name = "end"
at = [1, 1, 1]
[materials.all]
{CUBIC}"""
DECK = """*NODE
1, 0, 0
2, 1, 0
3, 1, 1
4, 0, 1
*ELEMENT, TYPE=CPE4, ELSET=plate
1, 1, 2, 3, 4
*ORIENTATION, NAME=ply
1, 1, 0, 0, 1, 0
*SOLID SECTION, ELSET=plate, ORIENTATION=ply
"""
PLANE = f'mesh = "m.inp"\nkind = "plane-strain"\n[materials.all]\n{CUBIC}'


@pytest.fixture
def cube(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 1, 1), (2, 1, 1), depth=1)
    return tmp_path


def job_of(folder, text):
    (folder / "case.toml").write_text(text)
    return read_job(MPI.COMM_SELF, folder / "case.toml", from_table)


@pytest.mark.parametrize("axes", ["[[1, 1, 0], [0, 2, 0]]", "[1, 1]", '"axes.csv"', '"axes.npy"'])
def test_a_cubic_crystal_has_its_modulus_along_a_face_diagonal(cube, axes):
    (cube / "axes.csv").write_text("a1;a2;a3;b1;b2;b3\r\n" + "1;1;0;0;0,5;0\r\n" * 2, "utf-8-sig")
    np.save(cube / "axes.npy", [[1, 1, 0]] * 2)
    _, history = run_case(cube, PULLED + f"axes = {axes}")
    assert history["end.u_x"][0] == pytest.approx(0.1 * along_x(np.sqrt([0.5, 0.5, 0])), rel=1e-5)


def test_turning_mesh_axes_and_load_together_turns_the_stress(cube):
    grid, stresses = meshio.gmsh.read(cube / "m.msh"), []
    axes = np.random.default_rng(0).normal(size=(2, 2, 3))
    for name, R in ("m.vtu", np.eye(3)), ("m.xdmf", TURN):
        fields = {"fibre": [axes[:, 0] @ R.T], "sheet": [axes[:, 1] @ R.T]}
        ends = {"end": grid.points[:, 0].round(6) * 2 // 1}
        meshio.write_points_cells(cube / name, grid.points @ R.T, grid.cells[-1:], ends, fields)
        text = f'mesh = "{name}"\ntime.steps = 1\n' + hold(('"end=0"', "xyz"))
        text += '[[traction]]\non = "end=2"\nx = {}\ny = {}\nz = {}\n'.format(*R @ [100, 30, 0])
        run_case(cube, text + f'[materials.all]\n{CUBIC}axes = ["fibre", "sheet"]')
        found = meshio.read(cube / "out/fields/step-000001.vtu").cell_data
        stresses.append(R.T @ found["cauchy_stress"][0].reshape(2, 3, 3) @ R)
        np.testing.assert_allclose(np.cross(found["axis_x"][0], fields["fibre"][0]), 0, atol=1e-12)
    np.testing.assert_allclose(*stresses, atol=1e-8 * 100)


def test_the_saved_paths_are_in_the_material_s_axes(cube):
    shutil.copy(ROOT / "tests/stored/version-1/model.onnx", cube)
    text = PULLED.replace(CUBIC, 'model = "model.onnx"\n').replace("traction", "displacement")
    paths = []
    for axes in np.eye(3), TURN:
        summary, _ = run_case(cube, text.replace("0.1", "0.02") + f"axes = {axes.T[:2].tolist()}")
        paths.append(duhem.read_dataset(summary["out_of_range_paths"]).F)
    np.testing.assert_allclose(paths[1], paths[0] @ TURN, atol=1e-8)


def test_a_deck_s_orientation_is_used_unless_the_case_has_its_own(tmp_path):
    (tmp_path / "m.inp").write_text(DECK)
    turned = job_of(tmp_path, PLANE)
    np.testing.assert_allclose(turned.axes * np.sqrt(2), [[[1, 1, 0], [-1, 1, 0]]])
    assert job_of(tmp_path, PLANE + "axes = [1, 0]").axes is None
    (tmp_path / "m.inp").write_text(DECK.replace("1, 1, 0, 0,", "1, 2, 0, 0,"))
    assert job_of(tmp_path, PLANE).inputs != turned.inputs
    (tmp_path / "m.inp").write_text(DECK.replace("NAME=ply", "NAME=ply, SYSTEM=USER"))
    with pytest.raises(duhem.InputError, match=r"cannot be used .* line 8: SYSTEM=USER is not"):
        job_of(tmp_path, PLANE)
    assert job_of(tmp_path, PLANE.replace(CUBIC, STEEL)).axes is None


def test_a_job_lists_the_files_of_its_mesh_and_axes(tmp_path):
    files = [tmp_path / name for name in ("m.inp", "deck.inp", "axes.csv")]
    for file, text in zip(files, ("*INCLUDE, INP=deck.inp", DECK, "1,1,0"), strict=True):
        file.write_text(text)
    job = job_of(tmp_path, PLANE + 'axes = ["axes.csv", [0, 1, 0]]')
    assert job.sources == [tmp_path / "case.toml", *files]


def along_x(x):
    """The strain of CUBIC under a unit stress along this direction of its lattice."""
    s11, s12, _ = np.linalg.inv(121e3 + np.eye(3) * 47e3)[0]
    return s11 - (s11 - s12 - 1 / 150e3) * (1 - np.sum(np.power(x, 4)))


@pytest.mark.parametrize("source", ["neper", "table"])
def test_a_grain_has_the_modulus_of_its_direction(cube, source):
    raw = meshio.gmsh.read(cube / "m.msh")
    tags = {key: [[1, 1]] for key in ("gmsh:physical", "gmsh:geometrical")}
    meshio.write(cube / "m.msh", meshio.Mesh(raw.points, raw.cells[-1:], cell_data=tags), "gmsh22")
    # Held only against rigid motion, so that the stress is uniform.
    held = hold(("{ x = 0, y = 0, z = 0 }", "xyz"), ("{ x = 1, y = 0, z = 0 }", "yz"))
    held += hold(("{ x = 0, y = 1, z = 0 }", "z")) + "[[traction]]\non = { x = 0 }\nx = -0.1\n"
    text = PULLED.replace(SYMMETRY, held).replace("[1, 1, 1]", "[1, 0, 0]")
    if source == "table":
        (cube / "grains.csv").write_text("phi1,Phi,phi2\n20,50,70\n")
        text += 'axes = "grains.csv"'
    else:
        with (cube / "m.msh").open("a") as file:
            file.write("$ElsetOrientations\n1 euler-bunge\n1 20 50 70\n$EndElsetOrientations\n")
    (c1, c, c2), (s1, s, s2) = np.cos(np.radians([20, 50, 70])), np.sin(np.radians([20, 50, 70]))
    rolling_direction = [c1 * c2 - s1 * s2 * c, -c1 * s2 - s1 * c2 * c, s1 * s]
    strain = run_case(cube, text)[1]["end.u_x"][0]
    assert strain == pytest.approx(0.1 * along_x(rolling_direction), rel=1e-5)


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ("[[1, 1, 0], [2, 2, 0]]", r"zero, parallel or missing at the cell near \(0.5, 0.5\)"),
        ("[1, 0, 1]", "no axis of the material is along z"),
        ("[[1, 0, 0], [0, 1, 0], [0, 0, 1]]", "more than two directions"),
        ("30", "axes holds 30"),
        ('"fibre"', "no cell field 'fibre'"),
        ('"short.csv"', r"has the shape \(1, 4\)"),
        ('"typed.csv"', "line 2: column 2 is 'O'"),
        ('"numbered.csv"', "column 'Element ID' is no component"),
        ('"phases.csv"', "2 rows fit no series of numbered groups"),
    ],
)
def test_a_mistake_in_the_axes(tmp_path, axes, message):
    (tmp_path / "m.inp").write_text(DECK)
    (tmp_path / "short.csv").write_text("1,1,0,0")
    (tmp_path / "numbered.csv").write_text("Element ID,x,y\n1,1,0")
    (tmp_path / "phases.csv").write_text("phi1,Phi,phi2\n10,0,0\n20,0,0")
    (tmp_path / "typed.csv").write_text("1,0,0\n1,O,0")
    with pytest.raises(duhem.InputError, match=message):
        job_of(tmp_path, PLANE + f"axes = {axes}")


def test_the_plug_in_takes_axes_and_turns_the_tangent_back():
    cell = mesh.create_unit_cube(MPI.COMM_SELF, 1, 1, 1, mesh.CellType.hexahedron)
    crystal = from_table(tomllib.loads(CUBIC), ROOT, "")
    points, F = QuadratureMaterial(cell, 1, crystal, TURN.T[:2]), np.diag([1.001, 1, 1])[None]
    assert points.update(F, 1.0)
    step = crystal.update(F @ TURN, crystal.initial_state(1), 1.0)
    np.testing.assert_allclose(points.P, step.P @ TURN.T, atol=1e-8)
    expected = np.einsum("JM,niMkN,LN->niJkL", TURN, step.dP_dF, TURN)
    np.testing.assert_allclose(points.dP_dF, expected, atol=1e-6)
    with pytest.raises(duhem.InputError, match="two directions"):
        QuadratureMaterial(cell, 1, crystal, TURN)
