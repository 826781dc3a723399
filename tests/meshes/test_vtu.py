"""Every piece and cell of a VTU file is read, or the file is refused."""

import meshio
import numpy as np
import pytest

from duhem.base.errors import InputError
from duhem.meshes.readers.formats import read_mesh

QUAD = [0, 1, 2, 3]


def array(name, values, kind="Int32", components=1):
    text = " ".join(map(str, np.ravel(values)))
    attributes = f'type="{kind}" Name="{name}" NumberOfComponents="{components}"'
    return f"<DataArray {attributes}>{text}</DataArray>"


def square(x, y=0):
    return [(x, y, 0), (x + 1, y, 0), (x + 1, y + 1, 0), (x, y + 1, 0)]


def piece(points, cells, types=9, ids=None, **on_cells):
    nodes = "" if ids is None else f'<PointData GlobalIds="id">{array("id", ids)}</PointData>'
    return f"""<Piece NumberOfPoints="{len(points)}" NumberOfCells="{len(cells)}">
        <Points>{array("Points", points, "Float64", 3)}</Points><Cells>
        {array("connectivity", [node for cell in cells for node in cell])}
        {array("offsets", np.cumsum([len(cell) for cell in cells]))}
        {array("types", np.broadcast_to(types, len(cells)))}</Cells>{nodes}
        <CellData>{"".join(array(*each) for each in on_cells.items())}</CellData></Piece>"""


def read(folder, *pieces):
    text = f"<VTKFile><UnstructuredGrid>{''.join(pieces)}</UnstructuredGrid></VTKFile>"
    (folder / "m.vtu").write_text(text)
    return read_mesh(folder / "m.vtu")


def test_pieces_share_the_nodes_that_they_repeat(tmp_path):
    corners = [(0, 0), (1 + 1e-9, 0), (0, 1), (1, 1)]
    pieces = [piece(square(*at), [QUAD], part=[n % 2]) for n, at in enumerate(corners)]
    file = read(tmp_path, piece([], []), *pieces)
    assert (len(file.points), len(file.cells), file.pieces().max()) == (9, 4, 0)
    middles = {g.name: file.points[g.vertices, 0].mean().round(6) for g in file.groups}
    assert middles == {"part=0": 0.5, "part=1": 1.5}


def test_a_ghost_cell_counts_once_with_its_owner_s_values(tmp_path):
    points, cells = [*square(0), (2, 0, 0), (2, 1, 0)], [QUAD, [1, 4, 5, 2]]
    left = piece(points, cells, part=[1, 0], vtkGhostType=[0, 1])
    file = read(tmp_path, left, piece(points, cells, part=[0, 2], vtkGhostType=[1, 0]))
    assert (len(file.points), len(file.cells)) == (6, 2)
    assert [group.name for group in file.groups] == ["part=1", "part=2"]
    with pytest.raises(InputError, match=r"cell at \[1.5, 0.5, 0.0\] is a ghost"):
        read(tmp_path, left)


def test_a_crack_stays_open_and_needs_numbers_where_it_meets_another_piece(tmp_path):
    cracked, cells = square(0) + square(1), [QUAD, [4, 5, 6, 2]]
    file = read(tmp_path, piece(cracked, cells), piece(square(2), [QUAD]))
    assert len(file.points) == 9
    with pytest.raises(InputError, match=r"two nodes at \[1.0, 0.0, 0.0\]"):
        read(tmp_path, piece(cracked, cells), piece(square(0, -1), [QUAD]))
    below = piece(square(0, -1), [QUAD], ids=[8, 9, 1, 0])
    assert len(read(tmp_path, piece(cracked, cells, ids=range(8)), below).points) == 9


def test_a_pixel_is_a_quadrilateral_and_a_chain_of_lines_is_a_tag(tmp_path):
    points = [*square(0), (2, 0, 0), (2, 1, 0)]
    cells = [QUAD, [1, 4, 2, 5], [0, 1, 4]]
    file = read(tmp_path, piece(points, cells, [9, 8, 4], part=[1, 1, 2]))
    assert file.cells.tolist() == [QUAD, [1, 4, 5, 2]]
    assert file.groups[-1].vertices.tolist() == [[0, 1], [1, 4]]


@pytest.mark.parametrize(
    ("number", "nodes", "message"),
    [
        (41, QUAD, "cell 1 is of VTK's type 41"),
        (42, QUAD, r"type 42 \(polyhedron\)"),
        (7, QUAD, r"type 7 \(polygon\)"),
        (9, [0, 1, 2], "cell 1 is a quad of 3 nodes"),
        (9, [0, 1, 2, 4], "a node that is not listed"),
        (3, [0, 2], "the line at .* would carry no load"),
    ],
)
def test_no_cell_is_passed_over(tmp_path, number, nodes, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, piece(square(0), [QUAD, nodes], [9, number]), piece(square(1), [QUAD]))


def test_a_hidden_cell_is_refused(tmp_path):
    with pytest.raises(InputError, match="cell 0 is marked as hidden"):
        read(tmp_path, piece(square(0), [QUAD], vtkGhostType=[32]))


@pytest.mark.parametrize(
    "options", [{"binary": False}, {"compression": None}, {"compression": "lzma"}], ids=str
)
def test_every_encoding_that_meshio_writes(tmp_path, options):
    on_nodes = {"held": np.array([1, 0, 0, 1]), "u": np.ones((4, 3))}
    mesh = meshio.Mesh(np.array(square(0), float), [("quad", [QUAD])], on_nodes)
    meshio.vtu.write(tmp_path / "m.vtu", mesh, **options)
    file = read_mesh(tmp_path / "m.vtu")
    assert np.array_equal(file.points[file.cells[0]], square(0))
    assert [g.vertices.ravel().tolist() for g in file.groups] == [[1, 2], [0, 3]]
