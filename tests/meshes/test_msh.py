"""Reading what gmsh writes."""

import gmsh
import numpy as np
import pytest
from support import shared_data

from duhem.base.errors import InputError
from duhem.meshes.generators.gmsh_session import gmsh_session
from duhem.meshes.readers.gmsh.msh import read_msh


def write_square(path, **options):
    """A square whose surface and whose first side are each in two groups. Gives gmsh's count."""
    with gmsh_session():
        for name, value in options.items():
            gmsh.option.setNumber(f"Mesh.{name}", value)
        gmsh.model.occ.addRectangle(0, 0, 0, 1, 1)
        gmsh.model.occ.synchronize()
        for side in range(1, 5):
            gmsh.model.mesh.setTransfiniteCurve(side, 4)
        gmsh.model.addPhysicalGroup(2, [1], 1, "plate  ")
        gmsh.model.addPhysicalGroup(2, [1], 2)
        gmsh.model.addPhysicalGroup(1, [1], 1)
        gmsh.model.addPhysicalGroup(1, [1, 2], 2)
        gmsh.model.addPhysicalGroup(0, [3], 5, "corner")
        gmsh.model.mesh.generate(2)
        gmsh.write(str(path))
        return len(gmsh.model.mesh.getElements(2)[1][0])


@pytest.mark.parametrize("binary", [0, 1])
@pytest.mark.parametrize(("version", "every"), [(2.2, 0), (4.1, 0), (4.1, 1)])
def test_groups_may_overlap_and_need_no_name(tmp_path, version, binary, every):
    cells = write_square(tmp_path / "m.msh", MshFileVersion=version, Binary=binary, SaveAll=every)
    mesh = read_msh(tmp_path / "m.msh")
    assert len(mesh.cells) == cells
    assert [(g.dim, g.number, g.name, len(g.vertices)) for g in mesh.groups] == [
        (0, 5, "corner", 1),
        (1, 1, "", 3),
        (1, 2, "", 6),
        (2, 1, "plate", cells),
        (2, 2, "", cells),
    ]
    assert mesh.points[mesh.groups[0].vertices[0, 0]].tolist() == [1, 1, 0]


@pytest.mark.parametrize("binary", [0, 1])
@pytest.mark.parametrize("version", [2.2, 4.1])
def test_a_truncated_mesh_is_refused(tmp_path, version, binary):
    path = tmp_path / "m.msh"
    write_square(path, MshFileVersion=version, Binary=binary)
    content = path.read_bytes()
    for length in range(0, content.index(b"$EndElements") - 1, 13):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=r"m\.msh"):
            read_msh(path)


@pytest.mark.parametrize("binary", [0, 1])
@pytest.mark.parametrize("version", [2.2, 4.1])
def test_a_view_on_the_body_goes_to_its_cells_by_their_numbers(tmp_path, version, binary):
    path = tmp_path / "m.msh"
    write_square(path, MshFileVersion=version, Binary=binary)
    with gmsh_session():
        gmsh.open(str(path))
        gmsh.model.removePhysicalGroups([(1, 2), (2, 2)])
        for name, value in {"MshFileVersion": version, "Binary": binary}.items():
            gmsh.option.setNumber(f"Mesh.{name}", value)
        tags = gmsh.model.mesh.getElementsByType(2)[0]
        centres = gmsh.model.mesh.getBarycenters(2, -1, False, True).reshape(-1, 3)
        view = gmsh.view.add("fibre")
        gmsh.view.addModelData(view, 0, "", "ElementData", tags[1:], centres[1:])
        gmsh.view.write(view, str(path))
    mesh = read_msh(path)
    given = np.isfinite(mesh.fields["fibre"][:, 0])
    # Version 2.2 lists each cell twice, so there its twin has the value that is left out.
    assert given.sum() == len(mesh.cells) - (version == 4.1)
    np.testing.assert_allclose(
        mesh.fields["fibre"][given], mesh.points[mesh.cells[given]].mean(1), 0, 1e-12
    )


@pytest.mark.parametrize("binary", [0, 1])
@pytest.mark.parametrize("version", [2.2, 4.1])
def test_groups_of_two_dimensions_may_have_one_name(tmp_path, version, binary):
    write_square(path := tmp_path / "m.msh", MshFileVersion=version, Binary=binary)
    path.write_bytes(path.read_bytes().replace(b'"corner"', b'"plate"'))
    assert [group.dim for group in read_msh(path).groups if group.name == "plate"] == [0, 2]


SQUARE = """$MeshFormat\n2.2 0 8\n$EndMeshFormat
$Nodes\n5\n1 0 0 0\n2 1 0 0\n3 1 1 0\n4 0 1 0\n5 2 2 0\n$EndNodes
$Elements\n3\n1 1 2 0 1 3 5\n2 2 2 1 1 1 2 3\n3 2 2 1 1 1 3 4\n$EndElements
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("$Elements\n3", "$Elements\n2", "not the elements and nodes that it counts"),
        ("1 1 1 3 4", "1 1 3 4", "not the elements and nodes that it counts"),
        ("5 2 2 0", "4 2 2 0\n", "not a whole"),
        ("1 0 0 0", "0 0 0 0", "not listed|a number of its own"),
        ("$Nodes\n5", "$Nodes\n6\n4 0 3 0", "a number of its own"),
        ("1 1 2 0 1 3 5", "1 1 2 7 1 3 5", r"the line at \[1.5, 1.5, 0.0\] is joined"),
        ("1 1 2 0 1 3 5", "1 1 2 0 1 2 4", r"the line at \[0.5, 0.5, 0.0\] is joined"),
    ],
)
def test_no_element_is_passed_over_but_a_line_of_the_drawing(tmp_path, old, new, message):
    (path := tmp_path / "m.msh").write_text(SQUARE)
    assert len(read_msh(path).cells) == 2
    path.write_text(SQUARE.replace(old, new))
    with pytest.raises(InputError, match=message):
        read_msh(path)


def test_a_block_that_the_header_does_not_count_is_refused(tmp_path):
    write_square(path := tmp_path / "m.msh", MshFileVersion=4.1)
    path.write_text(path.read_text().replace("$Elements\n4 ", "$Elements\n3 "))
    with pytest.raises(InputError, match="more elements than it counts"):
        read_msh(path)


def test_spaces_at_the_ends_of_lines_lose_no_group(tmp_path):
    write_square(path := tmp_path / "m.msh", MshFileVersion=4.1)
    path.write_text(path.read_text().replace("\n", " \n"))
    assert [group.number for group in read_msh(path).groups] == [5, 1, 2, 1, 2]


def test_entities_with_no_end_are_refused(tmp_path):
    write_square(path := tmp_path / "m.msh", MshFileVersion=4.1)
    path.write_text(path.read_text().replace("$EndEntities\n", ""))
    with pytest.raises(InputError, match="Entities have no end"):
        read_msh(path)


def test_no_script_is_run_from_a_mesh_or_from_beside_it(tmp_path):
    script = f'Printf("ran") > "{tmp_path / "marker"}";\n'
    (tmp_path / "m.msh.opt").write_text(script)
    (path := tmp_path / "m.msh").write_text(SQUARE)
    assert len(read_msh(path).cells) == 2
    path.write_text(script)
    with pytest.raises(InputError, match="no such header"):
        read_msh(path)
    assert not (tmp_path / "marker").exists()


def test_mixed_cells_are_split_into_simplices(tmp_path):
    write_square(tmp_path / "m.msh", RecombineAll=1, RecombinationAlgorithm=0)
    mesh = read_msh(tmp_path / "m.msh")
    assert (mesh.cell_type, set(np.bincount(mesh.parents))) == ("triangle", {1, 2})


def test_the_public_notched_bar_has_its_published_counts():
    mesh = read_msh(shared_data("meshes/ssna303_3d.msh"))
    assert (mesh.points.shape, mesh.cells.shape) == ((9315, 3), (7072, 8))
    assert sum(len(group.vertices) for group in mesh.groups if group.dim == 2) == 2248
    (top,) = (group for group in mesh.groups if group.name == "UpperBoundary")
    np.testing.assert_allclose(mesh.points[top.vertices, 1], 0.03)
