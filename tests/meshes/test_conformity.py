"""Cells that touch or overlap without being joined are refused, and sound meshes are not."""

import itertools
from pathlib import Path

import gmsh
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from duhem import InputError
from duhem.fem.mesh.checks import check_geometry
from duhem.fem.mesh.conformity import check_conforming
from duhem.fem.rve.meshed.periodic_mesh import PeriodicMesh
from duhem.meshes.generators.gmsh_session import gmsh_session
from duhem.meshes.readers.building import build_mesh
from duhem.meshes.readers.formats import read_mesh

CORNERS = np.array([(x, y, z) for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))])
SIMPLICES = {
    2: [(0, 1, 2), (0, 2, 3)],
    3: [(0, 1, 2, 6), (0, 2, 3, 6), (0, 3, 7, 6), (0, 7, 4, 6), (0, 4, 5, 6), (0, 5, 1, 6)],
}
TYPES = {(2, 3): "triangle", (2, 4): "quad", (2, 9): "quad9", (3, 4): "tetra", (3, 8): "hexahedron"}
EACH_SHAPE = pytest.mark.parametrize(
    ("dim", "simplices"), list(itertools.product([2, 3], [False, True]))
)


def box(low, high, counts, dim, simplices=False):
    """(cells, vertices, dim) the positions of the vertices of a structured block."""
    low, high, counts = (np.array(each)[:dim] for each in (low, high, counts))
    steps = np.indices(counts).reshape(dim, -1).T[:, None] + CORNERS[: 2**dim, :dim]
    cells = low + steps * (high - low) / counts
    return cells[:, SIMPLICES[dim]].reshape(-1, dim + 1, dim) if simplices else cells


def mesh_of(*parts, merged=lambda x: True, warp=lambda x: x):
    """Each part shares its own nodes, and those of other parts where `merged` says so."""
    keys = []
    for number, cells in enumerate(parts):
        x = cells.reshape(-1, cells.shape[2]).round(12) + 0.0
        keys.append(np.column_stack([x, number * ~np.broadcast_to(merged(x.T), len(x))]))
    points, cells = np.unique(np.concatenate(keys), axis=0, return_inverse=True)
    _, width, dim = parts[0].shape
    blocks = [(TYPES[dim, width], cells.reshape(-1, width))]
    return build_mesh(Path("m"), warp(points[:, :-1]), blocks, [])


def check(mesh):
    check_geometry(mesh, "3d" if mesh.dim == 3 else "plane-strain")
    check_conforming(mesh)


def slanted(x):
    turn = Rotation.from_rotvec([0.4, -0.3, 0.7] if x.shape[1] == 3 else [0, 0, 0.7])
    return 100 + x @ turn.as_matrix()[: x.shape[1], : x.shape[1]]


def bent(x):
    """x becomes the radius, and y the angle."""
    radius, angle = 1 + x[:, 0], 1.2 * x[:, 1]
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle), x[:, 2:]])


def rounded(x):
    return slanted(x).astype(np.float32).astype(float)


WARPS = pytest.mark.parametrize("warp", [lambda x: x, slanted, bent, rounded])


@EACH_SHAPE
@WARPS
@pytest.mark.parametrize("counts", [(2, 4), (4, 2), (2, 3), (1, 5)])
@pytest.mark.parametrize("merged", [True, False])
def test_blocks_whose_faces_do_not_match(dim, simplices, warp, counts, merged):
    left = box((0, 0, 0), (1, 1, 1), (2, counts[0], 2), dim, simplices)
    right = box((1, 0, 0), (2, 1, 1), (2, counts[1], 2), dim, simplices)
    with pytest.raises(InputError, match="hanging node" if merged else "two pieces touch"):
        check(mesh_of(left, right, merged=lambda x: merged, warp=warp))


@EACH_SHAPE
@WARPS
@pytest.mark.parametrize("start", [1, 0.9, 0.1])
def test_a_block_that_touches_or_enters_another_with_no_common_node(dim, simplices, warp, start):
    large = box((0, 0, 0), (1, 1, 1), (3, 3, 3), dim, simplices)
    small = box((start, 0.21, 0.21), (start + 0.5, 0.71, 0.71), (2, 2, 2), dim, simplices)
    with pytest.raises(InputError, match="hanging node"):
        check(mesh_of(large, small, warp=warp))


@pytest.mark.parametrize("dim", [2, 3])
def test_bars_that_cross_with_no_node_in_each_other(dim):
    bars = box((0, 1, 0), (9, 3, 1), (1, 1, 1), dim), box((1, 0, 0), (3, 9, 1), (1, 1, 1), dim)
    with pytest.raises(InputError, match=r"the face at .* lies on or in another cell"):
        check(mesh_of(*bars))


@pytest.mark.parametrize("twist", [0, 0.1, -0.1])
def test_a_face_that_is_split_along_both_diagonals(twist):
    left = box((0, 0, 0), (1, 1, 1), (1, 1, 1), 3, True)
    right = (left * [1, -1, 1] + [1, 1, 0])[:, [0, 2, 1, 3]]

    def warp(x):
        return x + twist * np.outer(x[:, 1] * x[:, 2], [1, 0, 0])

    with pytest.raises(InputError, match=r"the face (at|near) \(.* joined"):
        check(mesh_of(left, right, warp=warp))


def test_solid_cells_on_one_side_of_their_face():
    tetrahedron = np.vstack([np.zeros(3), np.eye(3)])[None]
    with pytest.raises(InputError, match="cells overlap at the face"):
        check(mesh_of(tetrahedron, tetrahedron * [1, 1, 2]))


@EACH_SHAPE
@WARPS
def test_a_crack_is_sound_but_a_seam_through_the_body_is_not(dim, simplices, warp):
    halves = [box((x, 0, 0), (x + 1, 1, 1), (2, 4, 2), dim, simplices) for x in (0, 1)]
    check(mesh_of(*halves, merged=lambda x: x[1] > 0.4, warp=warp))
    check(mesh_of(*halves, merged=lambda x: abs(x[1] - 0.5) > 0.2, warp=warp))
    with pytest.raises(InputError, match="two pieces touch"):
        check(mesh_of(*halves, merged=lambda x: x[1] % 1 == 0, warp=warp))


@EACH_SHAPE
@pytest.mark.parametrize("opening", [1e-8, 1e-6, 1e-5, 1e-3, 1e-2, 0.1])
def test_a_notch_of_any_opening_is_sound(dim, simplices, opening):
    left, right = (box((x, 0, 0), (x + 1, 1, 1), (2, 8, 2), dim, simplices) for x in (0, 1))
    right[..., 0] += opening * np.maximum(right[..., 1] - 0.25, 0)
    check(mesh_of(left, right, merged=lambda x: x[1] <= 0.25))


@EACH_SHAPE
@pytest.mark.parametrize("cells", [2, 3, 4])
def test_a_thin_gap_is_sound(dim, simplices, cells):
    left = box((0, 0, 0), (1, 1, 1), (2, 2, 2), dim, simplices)
    check(mesh_of(left, box((1 + 1e-5, 0, 0), (2, 1, 1), [cells] * 3, dim, simplices)))


@EACH_SHAPE
@WARPS
def test_pores_of_missing_cells_are_sound(dim, simplices, warp):
    cells = box((0, 0, 0), (1, 1, 1), (7, 7, 7), dim, simplices)
    check(mesh_of(cells[np.random.default_rng(0).random(len(cells)) < 0.6], warp=warp))


@EACH_SHAPE
def test_very_thin_and_very_small_cells_are_sound(dim, simplices):
    cells = box((0, 0, 0), (1, 1, 1), (8, 3, 3), dim, simplices)
    check(mesh_of(cells, warp=lambda x: slanted(np.column_stack([x[:, 0] ** 8, x[:, 1:]])) - 100))


def inclusion(path, dim, order, sizes):
    """A disc or a ball in a shell. With two sizes, each is meshed by itself."""
    with gmsh_session():
        occ = gmsh.model.occ

        def ball(r):
            return [(dim, occ.addSphere(0, 0, 0, r) if dim == 3 else occ.addDisk(0, 0, 0, r, r))]

        shell, core = occ.cut(ball(2), ball(1))[0], ball(1)
        if len(sizes) == 1:
            occ.fragment(shell, core)
        else:
            occ.rotate(core, 0, 0, 0, 0, 0, 1, 0.123)
        occ.synchronize()
        gmsh.model.mesh.setSizeCallback(
            lambda d, tag, *_: sizes[-1 if tag == gmsh.model.getEntities(d)[-1][1] else 0]
        )
        gmsh.model.mesh.generate(dim)
        gmsh.model.mesh.setOrder(order)
        gmsh.write(str(path))
    return read_mesh(path)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("dim", [2, 3])
def test_a_round_inclusion_must_be_meshed_with_its_matrix(tmp_path, dim, order):
    check(whole := inclusion(tmp_path / "m.msh", dim, order, [0.6]))
    if dim == 3:
        kept = whole.cells[np.random.default_rng(0).random(len(whole.cells)) < 0.8]
        check(build_mesh(whole.path, whole.points, [(whole.cell_type, kept)], []))
    for sizes in (0.6, 0.35), (0.35, 0.6):
        with pytest.raises(InputError, match=r"hanging node|two pieces touch"):
            check(inclusion(tmp_path / "m.msh", dim, order, sizes))


def test_quadratic_cells_must_share_their_middle_nodes():
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    middles = [(0.5, 0), (1, 0.5), (0.5, 0.5), (0.5, 0.5), (0.5, 1), (0, 0.5)]
    cells = np.array([[0, 1, 2, 4, 5, 6], [0, 2, 3, 7, 8, 9]])
    with pytest.raises(InputError, match=r"\(0.5, 0.5\), but not its other nodes"):
        check(build_mesh(Path("m"), np.vstack([corners, middles]), [("triangle6", cells)], []))


def periodic(mesh):
    return PeriodicMesh.of(mesh, np.zeros(len(mesh.cells), dtype=int))


@pytest.mark.parametrize("dim", [2, 3])
def test_a_periodic_cell_may_have_a_crack_but_no_hanging_node(dim):
    left, right = (box((x, 0, 0), (x + 1, 1, 1), (2, 8, 8), dim) for x in (0, 1))
    periodic(mesh_of(left, right, merged=lambda x: (abs(x[1:] - 0.5) > 0.3).any(axis=0)))
    fine = box((2, 0, 0), (3, 1, 1), (2, 16, 8), dim)
    with pytest.raises(InputError, match=r"the node at \([23], 0.\d+5.* is a hanging node"):
        periodic(mesh_of(left, right, fine, left + np.eye(dim)[0] * 3))


@pytest.mark.parametrize("counts", [(2, 2), (2, 4), (4, 2), (2, 3)])
def test_curved_quadratic_blocks_must_match(counts):
    def quadratic(cells):
        middles = (cells + np.roll(cells, -1, axis=1)) / 2
        return np.concatenate([cells, middles, cells.mean(axis=1, keepdims=True)], axis=1)

    blocks = [quadratic(box((x, 0), (x + 1, 1), (2, n), 2)) for x, n in enumerate(counts)]
    if counts[0] == counts[1]:
        check(mesh_of(*blocks, warp=bent))
    else:
        with pytest.raises(InputError, match="hanging node"):
            check(mesh_of(*blocks, warp=bent))


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("dim", [2, 3])
def test_a_crack_that_gmsh_opens_is_sound(tmp_path, dim, order):
    with gmsh_session():
        occ, model = gmsh.model.occ, gmsh.model
        if dim == 3:
            body, crack = occ.addBox(-1, -1, -1, 2, 2, 2), occ.addRectangle(-0.5, -0.5, 0, 1, 1)
        else:
            body, crack = occ.addRectangle(-1, -1, 0, 2, 2), occ.addCircle(0, 0, 0, 0.6, -1, 0, 3)
        _, made = occ.fragment([(dim, body)], [(dim - 1, crack)])
        occ.synchronize()
        for number, entities in enumerate(made, 1):
            model.addPhysicalGroup(entities[0][0], [entities[0][1]], number)
        if dim == 3:
            # Two corners then have a triangle with every vertex on the front.
            model.mesh.setTransfiniteSurface(made[1][0][1])
        gmsh.option.setNumber("Mesh.MeshSizeMax", 0.25)
        model.mesh.generate(dim)
        model.mesh.setOrder(order)
        before = len(model.mesh.getNodes()[0])
        gmsh.plugin.setNumber("Crack", "Dimension", dim - 1)
        gmsh.plugin.setNumber("Crack", "PhysicalGroup", 2)
        gmsh.plugin.run("Crack")
        gmsh.write(str(tmp_path / "m.msh"))
    check(cracked := read_mesh(tmp_path / "m.msh"))
    assert len(cracked.points) > before
