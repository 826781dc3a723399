"""Every grid of an XDMF file is read, or the file is refused."""

import pytest
from dolfinx import io, mesh
from mesh_support import places
from mpi4py import MPI

from duhem.base.errors import InputError
from duhem.meshes.readers.formats import read_mesh


def test_xdmf_with_the_tags_that_dolfinx_writes(tmp_path):
    cube = mesh.create_unit_cube(MPI.COMM_SELF, 2, 2, 2, mesh.CellType.hexahedron)
    cube.topology.create_connectivity(2, 3)
    with io.XDMFFile(cube.comm, tmp_path / "m.xdmf", "w") as file:
        file.write_mesh(cube)
        for dim, name, chosen in (
            (3, "cells", lambda x: x[0] < 0.6),
            (2, "top", lambda x: x[2] > 0.9),
        ):
            tags = mesh.meshtags(cube, dim, mesh.locate_entities(cube, dim, chosen), 7)
            tags.name = name
            file.write_meshtags(tags, cube.geometry)
    file = read_mesh(tmp_path / "m.xdmf")
    groups = places(file)
    assert [len(each) for each in (file.cells, groups["cells=7", 3], groups["top=7", 2])] == [
        8,
        4,
        4,
    ]
    assert (groups["cells=7", 3][..., 0].max(), groups["top=7", 2][..., 2].min()) == (0.5, 1)
    assert file.sources == [tmp_path / "m.xdmf", tmp_path / "m.h5"]
    (tmp_path / "m.h5").unlink()
    with pytest.raises(InputError, match=r"its data file m\.h5 is missing"):
        read_mesh(tmp_path / "m.xdmf")


def grid(cells="0 1 2", tag=1, options=""):
    return f"""<Grid><Topology TopologyType="Triangle" {options}><DataItem>{cells}</DataItem>
        </Topology><Geometry GeometryType="XY"><DataItem>0 0 1 0 1 1 0 1</DataItem></Geometry>
        <Attribute Name="part" Center="Cell"><DataItem>{tag}</DataItem></Attribute></Grid>"""


def read_grids(folder, collection, *grids):
    (folder / "m.xdmf").write_text(
        '<Xdmf xmlns:xi="http://www.w3.org/2001/XInclude"><Domain><Grid GridType="Collection" '
        f'CollectionType="{collection}">{"".join(grids)}</Grid></Domain></Xdmf>'
    )
    return read_mesh(folder / "m.xdmf")


def test_grids_in_space_are_joined_and_tags_that_change_in_time_are_no_groups(tmp_path):
    file = read_grids(tmp_path, "Spatial", grid(), grid("0 2 3", 2))
    assert (len(file.cells), [group.name for group in file.groups]) == (2, ["part=1", "part=2"])
    assert len(read_grids(tmp_path, "Temporal", grid(), grid()).groups) == 1
    assert read_grids(tmp_path, "Temporal", grid(), grid(tag=2)).groups == []


@pytest.mark.parametrize(
    ("collection", "second", "message"),
    [
        ("Temporal", grid("0 2 3"), "its cells change with time"),
        ("Spatial", '<xi:include href="other.xdmf"/>', "it includes other.xdmf"),
        ("Spatial", grid("<DataItem>0 2 3</DataItem>"), "a Topology is made of other data"),
        ("Spatial", grid("1 2 3", options='BaseOffset="1"'), "has a BaseOffset"),
        ("Spatial", grid("0 2 3", options='NumberOfElements="2"'), "not its NumberOfElements"),
        ("Spatial", grid().replace("0 0 1 0", "0 0 2 0"), "2 sets of nodes"),
    ],
    ids=lambda text: text[:12],
)
def test_no_grid_is_passed_over(tmp_path, collection, second, message):
    with pytest.raises(InputError, match=message):
        read_grids(tmp_path, collection, grid(), second)
