"""What holds for several formats: the same mesh from each, and no truncated file."""

import gmsh
import meshio
import numpy as np
import pytest
from mesh_support import places

from duhem.base.errors import InputError
from duhem.meshes.generators.gmsh_session import gmsh_session
from duhem.meshes.readers.formats import read_mesh


def write_ring(folder, dim, simplices, order, incomplete):
    """A quarter of a ring, as m.msh and m.inp, with the groups "body" and "bore"."""
    with gmsh_session():
        geo, recombine = gmsh.model.geo, not simplices
        start = [(1, geo.addLine(geo.addPoint(1, 0, 0), geo.addPoint(2, 0, 0)))]
        _, body, _, bore = geo.revolve(start, 0, 0, 0, 0, 0, 1, np.pi / 2, [4], recombine=recombine)
        if dim == 3:
            _, body, *_, bore = geo.extrude([body], 0, 0, 1, [2], recombine=recombine)
        geo.mesh.setTransfiniteCurve(1, 3)
        geo.synchronize()
        for name, (d, tag) in {"body": body, "bore": bore}.items():
            gmsh.model.addPhysicalGroup(d, [abs(tag)], name=name)
        gmsh.option.setNumber("Mesh.SecondOrderIncomplete", incomplete)
        gmsh.model.mesh.generate(dim)
        gmsh.model.mesh.setOrder(order)
        for name in ("m.msh", "m.inp"):
            gmsh.write(str(folder / name))


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("cells", [(1, 1, 0), (1, 2, 0), (0, 1, 0), (0, 2, 0), (0, 2, 1)], ids=str)
def test_every_format_gives_the_same_cells_and_groups(tmp_path, dim, cells):
    write_ring(tmp_path, dim, *cells)
    raw = meshio.gmsh.read(tmp_path / "m.msh")
    raw.cell_sets = {}
    meshio.write(tmp_path / "m.vtu", raw)
    meshio.write(tmp_path / "m.xdmf", raw)
    meshio.write(tmp_path / "text.xdmf", raw, data_format="XML")
    first = read_mesh(tmp_path / "m.msh")
    for name in ("m.inp", "m.vtu", "m.xdmf", "text.xdmf"):
        other = read_mesh(tmp_path / name)
        assert other.cell_type == first.cell_type
        np.testing.assert_allclose(other.points[other.cells], first.points[first.cells], 0, 1e-12)
        for group in first.groups:
            key = group.name if name == "m.inp" else f"gmsh:physical={group.number}"
            found = places(other)[key, group.dim]
            np.testing.assert_allclose(found, first.points[group.vertices], 0, 1e-12)


@pytest.mark.parametrize("dim", [2, 3])
def test_serendipity_cells_get_the_nodes_that_gmsh_would_give_them(tmp_path, dim):
    files = []
    for incomplete in (0, 1):
        write_ring(tmp_path, dim, False, 2, incomplete)
        files.append(read_mesh(tmp_path / "m.inp"))
    full, completed = files
    assert completed.points.shape == full.points.shape
    np.testing.assert_allclose(completed.points[completed.cells], full.points[full.cells], 0, 1e-6)


@pytest.mark.parametrize(("name", "options"), [("m.vtu", {}), ("m.xdmf", {"data_format": "XML"})])
def test_a_truncated_file_is_refused(tmp_path, name, options):
    path = tmp_path / name
    meshio.write_points_cells(path, np.eye(3), [("triangle", [[0, 1, 2]])], **options)
    content = path.read_bytes().strip()
    for length in range(0, len(content), 17):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=name):
            read_mesh(path)
