"""RVEs on gmsh meshes: exact answers on every cell type, locking, and meshes that are refused."""

import gmsh
import h5py
import meshio
import numpy as np
import pytest
from cell_support import (
    COPPER,
    SOFT,
    STIFF,
    assert_close,
    assert_is_laminate,
    generate,
    history,
    write_case,
)
from fem_support import block, gmsh_session, layers, rectangle
from scipy.spatial.transform import Rotation

import duhem
from duhem.fem.rve.microstructure import Microstructure
from duhem.material.data.grain_map import GrainMap
from duhem.meshes.cases import RVE_CASES

PHASES = {"soft": SOFT, "stiff": STIFF}


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("simplices", [False, True])
@pytest.mark.parametrize("dim", [2, 3])
def test_a_laminate_anywhere_in_space_has_its_exact_answer(tmp_path, dim, simplices, order):
    mesh = layers(tmp_path / "cell.msh", dim, simplices, order)
    case = write_case(tmp_path, mesh.name, PHASES, "[loading]\namplitude = 0.02")
    summary = duhem.rve(case, tmp_path / "data.h5", paths=1, steps=12, loading="multiaxial")
    assert summary["fractions"] == pytest.approx({"soft": 0.75, "stiff": 0.25})
    assert_is_laminate(duhem.read_dataset(tmp_path / "data.h5"), 0, 0.25)


def test_a_laminate_from_an_abaqus_deck(tmp_path):
    case = write_case(tmp_path, layers(tmp_path / "cell.inp", 3, False, 1).name, PHASES)
    assert_is_laminate(generate(case, tmp_path, paths=1, steps=6, loading="multiaxial"), 0, 0.25)


def test_a_plane_mesh_is_a_layer_of_voxels(tmp_path):
    mesh = layers(tmp_path / "cell.msh", 2, False, 1)
    plane = generate(write_case(tmp_path, mesh.name, PHASES), tmp_path, paths=4, steps=10)
    case = write_case(tmp_path, np.array([0, 0, 0, 1]).reshape(4, 1, 1), [SOFT, STIFF])
    voxels = generate(case, tmp_path, paths=4, steps=10)
    assert_close(plane.S, voxels.S)
    assert_close(plane.F, voxels.F, 1e-8)


def test_the_composite_does_not_lock_where_plain_tetrahedra_do(tmp_path):
    def shear_modulus(bulk, element):
        text = RVE_CASES["composite"].read_text().partition("[loading]")[0]
        text = text.replace("920.0", str(bulk)) + f'[solver]\nelement = "{element}"\n'
        (tmp_path / "case.toml").write_text(text + history([1e9], [np.eye(3, k=1) * 1e-6]))
        return generate(tmp_path / "case.toml", tmp_path, size=10, steps=1).S[0, 3] / 0.84e-6

    # Rigid spheres stiffen an incompressible solid by at least 1 + 2.5 c/(1 − c), which is 1.39.
    assert 1.39 < shear_modulus(920, "mean-dilatation") < 1.8
    assert shear_modulus(92_000, "mean-dilatation") < 1.05 * shear_modulus(920, "mean-dilatation")
    assert shear_modulus(920, "full") > 3


def refused(folder, mesh, phases, message):
    with pytest.raises(duhem.InputError, match=message):
        duhem.rve(write_case(folder, mesh.name, phases), folder / "data.h5")


def edited(mesh, edit):
    with gmsh_session():
        gmsh.open(str(mesh))
        edit(gmsh.model)
        gmsh.write(str(mesh))
    return mesh


def test_a_node_without_a_partner_is_named(tmp_path):
    def nudge(model):
        tags, places, _ = model.mesh.getNodes()
        node = np.linalg.norm(places.reshape(-1, 3) - [10, -4, 7], axis=1).argmin()
        model.mesh.setNode(tags[node], [10, -3.9, 7], [])

    mesh = edited(layers(tmp_path / "cell.msh", 2, False, 1), nudge)
    refused(
        tmp_path, mesh, PHASES, r"not periodic: the node at \(10, -3.9\) has no partner.*x = 14"
    )


def test_a_cell_with_no_phase_or_two_is_named(tmp_path):
    mesh = layers(tmp_path / "cell.msh", 2, False, 1)
    refused(tmp_path, mesh, {"soft": SOFT}, r"cell near \(13.5, .*Add \[phases.stiff\]")
    refused(tmp_path, mesh, PHASES | {"both": SOFT}, r"share cells, as the one near \(13.5, ")


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (lambda occ: [occ.addDisk(0, 0, 0, 1, 1)], "no flat face at x"),
        (
            lambda occ: [occ.addRectangle(0, 0, 0, 1, 1), occ.addDisk(0.5, 0.5, 0, 0.1, 0.1)],
            r"cells around \(0.[45].*share no node",
        ),
    ],
)
def test_a_mesh_that_is_not_one_box_is_refused(tmp_path, shapes, message):
    with gmsh_session():
        surfaces = shapes(gmsh.model.occ)
        gmsh.model.occ.synchronize()
        gmsh.model.addPhysicalGroup(2, surfaces)
        gmsh.model.mesh.generate(2)
        gmsh.write(str(tmp_path / "cell.msh"))
    refused(tmp_path, tmp_path / "cell.msh", {"all": SOFT}, message)


TURNS = Rotation.random(2, rng=np.random.default_rng(2))
STRETCH = history([1], [np.diag([1e-4, 0, 0])])


def two_grains(folder, source, dim):
    """Two equal layers across x, with TURNS. Gives the mesh, and the rest of its table."""
    block(folder / "m.msh", rectangle(0, 2, 1), (2, 1, 1), depth=dim - 2)
    raw = meshio.gmsh.read(folder / "m.msh")
    points, cells = raw.points, raw.cells[-1:]
    grains = 1 + (points[cells[0].data, 0].mean(axis=1) > 1)
    if source == "table":
        meshio.write_points_cells(folder / "m.vtu", points, cells, cell_data={"poly": [grains]})
        angles = TURNS.as_euler("ZXZ")
        np.savetxt(folder / "g.csv", angles, delimiter=",", header="phi1 [rad],Phi,phi2")
        return "m.vtu", 'orientations = "g.csv"\n'
    if source == "neper":
        tags = {key: [grains] for key in ("gmsh:physical", "gmsh:geometrical")}
        meshio.write(folder / "m.msh", meshio.Mesh(points, cells, cell_data=tags), "gmsh22")
        quaternions = TURNS.as_quat(scalar_first=True)
        rows = "".join("{} {} {} {} {}\n".format(n + 1, *q) for n, q in enumerate(quaternions))
        with (folder / "m.msh").open("a") as file:
            file.write("$MeshVersion\n2.3\n$EndMeshVersion\n$ElsetOrientations\n")
            file.write(f"2 quaternion:passive\n{rows}$EndElsetOrientations\n")
        return "m.msh", ""
    ends = TURNS.as_matrix().mT[grains - 1, :2].reshape(2, 6)
    np.savetxt(folder / "m.ori", np.column_stack([[1, 2], ends]), ", ".join(["%d"] + ["%.16f"] * 6))
    nodes = "".join("{}, {}, {}, {}\n".format(n + 1, *x) for n, x in enumerate(points))
    rows = "".join(f"{n + 1}, {str((c + 1).tolist())[1:-1]}\n" for n, c in enumerate(cells[0].data))
    (folder / "m.inp").write_text(
        f"*Node\n{nodes}*Element, type={'C3D8' if dim == 3 else 'CPE4'}, elset=All\n{rows}"
        "*Distribution, name=D, location=ELEMENT, input=m.ori\n*Orientation, name=O\nD\n"
        "*Solid Section, elset=All, orient=O\n"
    )
    return "m.inp", ""


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("source", ["deck", "neper", "table"])
def test_the_grains_of_a_mesh_are_voxels_of_turned_crystals(tmp_path, source, dim):
    turned = [COPPER | {"orientation": q.tolist()} for q in TURNS.as_quat(scalar_first=True)]
    case = write_case(tmp_path, np.arange(2).reshape(2, 1, 1), turned, STRETCH)
    voxels = generate(case, tmp_path, steps=1)
    name, table = two_grains(tmp_path, source, dim)
    case = write_case(tmp_path, name, {"all": COPPER}, table + STRETCH)
    assert_close((meshed := generate(case, tmp_path, steps=1)).S, voxels.S)
    for data in (voxels, meshed):
        grains = GrainMap.parse(data.provenance["grain_map"], "")
        for half, axes in zip(np.split(grains.grid, 2), TURNS.as_matrix(), strict=True):
            assert np.abs(grains.axes[half] - axes).max() < 1e-4


@pytest.mark.parametrize("other", [STIFF, {"law": "void"}])
def test_only_a_cell_that_is_all_crystal_has_a_map_of_grains(tmp_path, other):
    case = write_case(tmp_path, np.arange(27).reshape(3, 3, 3) // 26, [COPPER, other], STRETCH)
    assert "grain_map" not in generate(case, tmp_path, steps=1).provenance


def test_the_map_of_many_voxels_keeps_their_shares(tmp_path):
    turned = [COPPER | {"orientation": q.tolist()} for q in TURNS.as_quat(scalar_first=True)]
    case = write_case(tmp_path, (np.arange(40) >= 10).reshape(1, 40, 1) * 1, turned, STRETCH)
    grains = GrainMap.parse(generate(case, tmp_path, steps=1).provenance["grain_map"], "")
    expected = TURNS.as_matrix().repeat([4, 12], axis=0)
    np.testing.assert_allclose(grains.axes[grains.grid[0, :, 0]], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("source", "files"), [("deck", ["m.inp", "m.ori"]), ("table", ["m.vtu", "g.csv"])]
)
def test_a_cell_lists_the_files_that_it_was_read_from(tmp_path, source, files):
    name, table = two_grains(tmp_path, source, 3)
    micro = Microstructure(file=name, **({"orientations": "g.csv"} if table else {}))
    assert micro.build(tmp_path, ["all"], "").sources == [tmp_path / file for file in files]


def test_a_table_s_phases_go_to_the_grains_of_a_mesh(tmp_path):
    name, _ = two_grains(tmp_path, "table", 3)
    (tmp_path / "g.csv").write_text("poly,phase,phi1,Phi,phi2\n2,a,0,0,0\n1,b,0,0,0\n")
    micro = Microstructure(file=name, orientations="g.csv")
    cell = micro.build(tmp_path, ["a", "b"], "")
    assert cell.file.points[cell.file.cells[cell.phases == 0], 0].min() == pytest.approx(1)
    with pytest.raises(duhem.InputError, match=r"g\.csv has no group 'c'"):
        micro.build(tmp_path, ["all", "c"], "")


@pytest.mark.parametrize("element", ["CPS4", "CAX4"])
def test_a_plane_cell_is_neither_thin_nor_a_ring(tmp_path, element):
    deck = tmp_path / two_grains(tmp_path, "deck", 2)[0]
    deck.write_text(deck.read_text().replace("CPE4", element))
    refused(tmp_path, deck, {"all": SOFT}, f"its {element} elements .* If CPE is meant")


def test_the_case_s_size_wins_over_the_spacing_of_a_file(tmp_path):
    with h5py.File(tmp_path / "m.h5", "w") as file:
        file["v/data/ids"], file["v"].attrs["_SPACING"] = np.zeros((2, 2, 2), int), [4, 1, 1]
    for size, sides in (None, [4, 1, 1]), ((2, 2, 6), [1, 1, 3]):
        grid = Microstructure(file="m.h5", size=size).build(tmp_path, ["all"], "")
        assert grid.spacing.tolist() == sides


def test_orientations_are_among_the_inputs_that_a_resumed_run_must_share(tmp_path):
    name, table = two_grains(tmp_path, "table", 3)
    case = write_case(tmp_path, name, {"all": COPPER}, table + STRETCH)
    before = generate(case, tmp_path, steps=1).provenance["inputs"]
    (tmp_path / "g.csv").write_text("phi1,Phi,phi2\n10,0,0\n20,0,0\n")
    assert generate(case, tmp_path, steps=1).provenance["inputs"] != before
