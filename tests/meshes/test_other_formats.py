"""Files as gmsh writes them for other programs, partitioned or parametric, and Exodus's."""

import gmsh
import netCDF4
import numpy as np
import pytest

from duhem import InputError
from duhem.meshes.generators.gmsh_session import gmsh_session
from duhem.meshes.readers.formats import read_mesh


def boxes(path, order=1, partitions=0, **options):
    """Two unit cubes along x, "soft" (1) and "hard" (2), with the face "end" (1) at x = 2."""
    with gmsh_session():
        occ, model = gmsh.model.occ, gmsh.model
        occ.fragment([(3, occ.addBox(0, 0, 0, 1, 1, 1))], [(3, occ.addBox(1, 0, 0, 1, 1, 1))])
        occ.synchronize()
        ((_, end),) = model.getEntitiesInBoundingBox(1.9, -1, -1, 3, 2, 2, dim=2)
        for dim, tag, number, name in ((3, 1, 1, "soft"), (3, 2, 2, "hard"), (2, end, 1, "end")):
            model.addPhysicalGroup(dim, [tag], number, name)
        for key, value in ({"MeshSizeMin": 0.5} | options).items():
            gmsh.option.setNumber(f"Mesh.{key}", value)
        model.mesh.generate(3)
        model.mesh.setOrder(order)
        if partitions:
            model.mesh.partition(partitions)
        gmsh.write(str(path))
    return read_mesh(path)


def measure(mesh, name, dim):
    """The volume or the area of a group, with its sign in 3-D, and its mean x."""
    (group,) = (one for one in mesh.groups if (one.name, one.dim) == (name, dim))
    corners = mesh.points[group.vertices]
    sides = corners[:, 1:] - corners[:, :1]
    sizes = (
        np.linalg.det(sides) / 6
        if dim == 3
        else np.linalg.norm(np.cross(*sides.swapaxes(0, 1)), axis=1) / 2
    )
    return sizes.sum(), np.average(corners[..., 0].mean(axis=1), weights=sizes)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(("m.msh4", {"partitions": 3, "Binary": binary}) for binary in (0, 1)),
        ("m.msh", {"partitions": 3, "PartitionCreateGhostCells": 1}),
        *(
            (f"m.msh{version}", {"SaveParametric": 1, "Binary": binary})
            for version in (2, 4)
            for binary in (0, 1)
        ),
        *(("m.bdf", {"BdfFieldFormat": fields, "SaveElementTagType": 2}) for fields in (0, 1, 2)),
        ("m.med", {}),
    ],
)
def test_the_cells_and_the_groups_are_those_that_gmsh_had(tmp_path, name, options, order):
    mesh = boxes(tmp_path / name, order, **options)
    soft, hard, end = (
        ("property=1", "property=2", "property=1") if name == "m.bdf" else ("soft", "hard", "end")
    )
    found = [measure(mesh, *group) for group in ((soft, 3), (hard, 3), (end, 2))]
    np.testing.assert_allclose(found, [[1, 0.5], [1, 1.5], [1, 2]], rtol=1e-5)
    assert len({(one.name, one.dim) for one in mesh.groups}) == 3
    if order == 2:
        middles = mesh.points[mesh.cells[:, [[0, 1], [1, 2], [2, 0], [0, 3], [1, 3], [2, 3]]]].mean(
            2
        )
        np.testing.assert_allclose(mesh.points[mesh.cells[:, 4:]], middles, atol=1e-5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ENDDATA", "", "may be cut short"),
        ("ENDDATA", "INCLUDE 'more.bdf'\nENDDATA", "its INCLUDE is not read"),
        ("ENDDATA", "CQUADX,900,1,1,2,3,4\nENDDATA", "its CQUADX is not read"),
        ("GRID,1,0,", "GRID,1,7,", "coordinate system of its own"),
    ],
)
def test_bulk_data_that_would_be_misread_is_refused(tmp_path, old, new, message):
    boxes(path := tmp_path / "m.bdf", BdfFieldFormat=0)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        read_mesh(path)


@pytest.mark.parametrize("form", ["NETCDF3_64BIT_OFFSET", "NETCDF4"])
def test_exodus_gives_its_blocks_side_sets_and_node_sets(tmp_path, form):
    """A brick, and a wedge whose tip is at x = 2."""
    plan = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [2, 0]])
    arrays = {
        "coord": np.column_stack([np.vstack([plan, plan]), np.repeat([0.0, 1], 5)]).T,
        "connect1": [[1, 2, 3, 4, 6, 7, 8, 9]],
        "connect2": [[2, 5, 3, 7, 10, 8]],
        "eb_prop1": [10, 20],
        "eb_names": np.array([b"brick", b""], "S33").view("S1").reshape(2, 33),
        "elem_ss1": [1, 2],
        "side_ss1": [1, 1],
        "ss_prop1": [7],
        "node_ns1": [5, 10],
    }
    with netCDF4.Dataset(tmp_path / "m.exo", "w", format=form) as file:
        for name, values in arrays.items():
            array = np.asarray(values, "i4" if isinstance(values, list) else None)
            sizes = [file.createDimension(f"{name}{i}", n).name for i, n in enumerate(array.shape)]
            file.createVariable(name, array.dtype, sizes)[:] = array
        file["connect1"].elem_type, file["connect2"].elem_type = "HEX8", "WEDGE"
    mesh = read_mesh(tmp_path / "m.exo")
    found = [measure(mesh, *group) for group in (("brick", 3), ("block=20", 3), ("sideset=7", 2))]
    np.testing.assert_allclose(found, [[1, 0.5], [0.5, 4 / 3], [2, 1]])
    (tip,) = (one for one in mesh.groups if one.name == "nodeset=1")
    assert mesh.points[tip.vertices, 0].ravel().tolist() == [2, 2]


def test_nepers_node_sets_are_groups(tmp_path):
    mesh = boxes(path := tmp_path / "m.msh2")
    lines = path.read_text().partition("$Nodes\n")[2].partition("$EndNodes")[0].splitlines()[1:]
    far = [line.split()[0] for line in lines if float(line.split()[1]) == 2]
    path.write_text(f"{path.read_text()}$NSets\n1\nx1\n{len(far)}\n{' '.join(far)}\n$EndNSets\n")
    (nodes,) = (one.vertices for one in read_mesh(path).groups if one.name == "x1")
    assert nodes.ravel().tolist() == np.flatnonzero(mesh.points[:, 0] == 2).tolist()


@pytest.mark.parametrize("name", ["m.med", "m.exo", "m.bdf"])
def test_a_file_of_something_else_gets_a_message(tmp_path, name):
    (tmp_path / name).write_text("GRID,x\nENDDATA\n")
    with pytest.raises(InputError, match=r"duhem does not read\. Export it again"):
        read_mesh(tmp_path / name)


def test_bulk_data_as_it_is_typed(tmp_path):
    """Large fields, an exponent with no E, blank zeros, and an element with an angle."""
    (tmp_path / "m.nas").write_text(
        "SOL 101\nCEND\nBEGIN BULK\n$ a plate\nGRID,1\ngrid,2,,.2+1\n"
        f"GRID*   {3:<16}{'':16}{'2.':>16}{'15.-1':>16}\n*\nGRID\t4\t\t0.\t1.5D0\n"
        "CQUAD4,1,5,1,2,3,4,30.\nPSHELL,5,1,.25\nMAT1,1,2.+5,,.3\nENDDATA\n"
    )
    mesh = read_mesh(tmp_path / "m.nas")
    assert mesh.points[mesh.cells[0], :2].tolist() == [[0, 0], [2, 0], [2, 1.5], [0, 1.5]]
    assert (mesh.thickness, mesh.skipped) == (0.25, ["MAT1"])
