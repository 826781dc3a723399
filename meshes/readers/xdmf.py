"""Reading XDMF files.

They are read by hand, since meshio reads only files of one grid, and dolfinx writes a further grid
for each set of mesh tags.
"""

from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, parse

import h5py
import numpy as np
from numpy.typing import NDArray

from duhem.base.errors import InputError
from duhem.meshes.mesh import MAX_MESH_BYTES, Block, Group, MeshFile, node_count
from duhem.meshes.readers.array_groups import cell_groups, node_sets
from duhem.meshes.readers.building import Arrays, build_mesh, fields_by_block
from duhem.meshes.readers.corrupt import CorruptError, refuse_corrupt

_TOPOLOGY_TYPES = [
    ("vertex", 0x1, "Polyvertex"),
    ("line", 0x2, "Polyline"),
    ("triangle", 0x4, "Triangle"),
    ("quad", 0x5, "Quadrilateral"),
    ("tetra", 0x6, "Tetrahedron"),
    ("pyramid", 0x7, "Pyramid"),
    ("wedge", 0x8, "Wedge"),
    ("hexahedron", 0x9, "Hexahedron"),
    ("line3", 0x22, "Edge_3"),
    ("quad9", 0x23, "Quadrilateral_9 Quad_9"),
    ("triangle6", 0x24, "Triangle_6 Tri_6"),
    ("quad8", 0x25, "Quadrilateral_8 Quad_8"),
    ("tetra10", 0x26, "Tetrahedron_10 Tet_10"),
    ("pyramid13", 0x27, "Pyramid_13"),
    ("wedge15", 0x28, "Wedge_15"),
    ("wedge18", 0x29, "Wedge_18"),
    *(
        (f"hexahedron{nodes}", code, f"Hexahedron_{nodes} Hex_{nodes}")
        for code, nodes in zip(
            [*range(0x30, 0x3A), 0x40], [20, 24, *(n**3 for n in range(3, 12))], strict=True
        )
    ),
]
"""Each cell type, with its code in a mixed topology and its names in XDMF."""
_BY_CODE = {code: cell_type for cell_type, code, _ in _TOPOLOGY_TYPES}
_BY_NAME = {
    name: cell_type for cell_type, _, names in _TOPOLOGY_TYPES for name in names.casefold().split()
}


def read_xdmf(path: Path) -> MeshFile:
    with refuse_corrupt(path, "XDMF mesh", "Export it again, and keep its .h5 file beside it."):
        root = parse(path).getroot()
        _refuse_unsupported(path, root)
        geometries = {"".join(each.itertext()).strip(): each for each in root.iter("Geometry")}
        if len(geometries) != 1:
            raise InputError(
                f"{path}: it has {len(geometries)} sets of nodes. Export a single mesh."
            )
        (geometry,) = geometries.values()
        layout = geometry.get("GeometryType") or geometry.get("Type") or "XYZ"
        points = _values(geometry, path).reshape(-1, {"XY": 2, "XYZ": 3}[layout.upper()])
        blocks: list[Block] = []
        groups: list[Group] = []
        fields: list[Arrays] = []
        on_nodes: dict[str, NDArray[Any]] = {}
        time_dependent = _time_dependent_arrays(path, root)
        for grid in root.iter("Grid"):
            if (topology := grid.find("Topology")) is None:
                continue
            groups += node_sets(
                at_nodes := _attributes(grid, "Node", len(points), path, time_dependent)
            )
            on_nodes |= at_nodes
            own = _blocks(topology, path)
            arrays = _attributes(
                grid, "Cell", sum(len(cells) for _, cells in own), path, time_dependent
            )
            for block, on_block in zip(own, fields_by_block(arrays, own), strict=True):
                fields.append(on_block)
                groups += cell_groups(block, on_block)
            blocks += own
        mesh = build_mesh(path, points, blocks, groups, fields, on_nodes)
    stored = (each for each in root.iter("DataItem") if each.get("Format") == "HDF")
    files = (path.parent / (each.text or "").strip().rpartition(":")[0] for each in stored)
    return replace(mesh, sources=list(dict.fromkeys([path, *files])))


def _refuse_unsupported(path: Path, root: Element) -> None:
    """Refuse the features of XDMF with which cells would be missed or misread."""
    if other := [each.get("href") for each in root.iterfind(".//{*}include[@href]")]:
        cause = f"it includes {other[0]}"
    elif len(root.findall(".//Topology")) != len(root.findall(".//Grid[Topology]")):
        cause = "a Topology is not the only one of a Grid"
    elif any(
        each.get("BaseOffset", "0") != "0" or each.get("Order") for each in root.iter("Topology")
    ):
        cause = "a Topology has a BaseOffset or an Order"
    else:
        return
    raise InputError(f"{path}: {cause}, which is not read. Export a single mesh in a single grid.")


def _time_dependent_arrays(path: Path, root: Element) -> set[str]:
    """The names of the arrays that change in a time series. Cells that change are refused."""
    names = set()
    for series in root.iterfind(".//Grid[@CollectionType='Temporal']"):
        seen: dict[tuple[str, int], NDArray[Any]] = {}
        for step in series.findall("Grid"):
            for number, topology in enumerate(step.iter("Topology")):
                values = _values(topology, path)
                if not np.array_equal(seen.setdefault(("", number), values), values):
                    raise InputError(f"{path}: its cells change with time. Export a single time.")
            for number, grid in enumerate(step.iterfind(".//Topology/..")):
                for each in _plain_attributes(grid):
                    values, name = _values(each, path), each.get("Name", "?")
                    if not np.array_equal(seen.setdefault((name, number), values), values):
                        names.add(name)
    return names


def _values(parent: Element, path: Path) -> NDArray[Any]:
    """The numbers of an element's DataItem, flat."""
    item = parent.findall("DataItem")[0]
    text, storage = (item.text or "").strip(), item.get("Format", "XML")
    if len(item) or item.get("Reference"):
        raise InputError(f"{path}: a {parent.tag} is made of other data. List its values in it.")
    if storage == "XML":
        return np.array(text.split(), dtype=float)
    if storage == "HDF":
        name, _, inside = text.rpartition(":")
        if not (path.parent / name).is_file():
            raise InputError(f"{path}: its data file {name} is missing. Copy that beside it.")
        with h5py.File(path.parent / name, "r", locking=False) as file:
            if file[inside].nbytes > MAX_MESH_BYTES:
                raise InputError(f"{path}: {text} is past the limit of {MAX_MESH_BYTES >> 20} MiB.")
            return np.ravel(file[inside])
    raise InputError(f"{path}: its data is in the format {storage}. Export it as HDF or XML.")


def _plain_attributes(grid: Element) -> list[Element]:
    """Those that list their values. One that is computed from other DataItems gives no groups."""
    return [each for each in grid.findall("Attribute") if each.find("DataItem/DataItem") is None]


def _attributes(grid: Element, centre: str, count: int, path: Path, exclude: set[str]) -> Arrays:
    return {
        each.get("Name", ""): _values(each, path).reshape(count, -1)
        for each in _plain_attributes(grid)
        if count and each.get("Center", "Node") == centre and each.get("Name") not in exclude
    }


def _blocks(topology: Element, path: Path) -> list[Block]:
    name = topology.get("TopologyType") or topology.attrib["Type"]
    data = _values(topology, path).astype(np.int64)
    if name.casefold() != "mixed":
        if (cell_type := _BY_NAME.get(name.casefold())) is None:
            raise InputError(f"{path}: its topology is {name}. Export an unstructured mesh.")
        width = node_count(cell_type)
        if cell_type == "line" and (listed := topology.get("NodesPerElement", "2")) != "2":
            raise InputError(f"{path}: its lines have {listed} nodes each. Split them.")
        if len(data) != width * int(topology.get("NumberOfElements", len(data) // width)):
            raise CorruptError(f"a Topology has not its NumberOfElements of {width} nodes")
        return [(cell_type, data.reshape(-1, width))]
    cells, at = [], 0
    while at < len(data):
        cell_type = _BY_CODE[data[at]]
        # Points and lines give their number of nodes too.
        start = at + 1 + (cell_type in ("vertex", "line"))
        at = start + node_count(cell_type)
        if at > len(data) or (cell_type in ("vertex", "line") and data[start - 1] != at - start):
            raise CorruptError(f"a {cell_type} has not {at - start} nodes")
        cells.append((cell_type, data[start:at]))
    runs = groupby(cells, key=lambda cell: cell[0])
    return [(cell_type, np.array([nodes for _, nodes in run])) for cell_type, run in runs]
