"""Reading VTU and XDMF files, whose groups are the values of whole-number arrays."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, parse

import h5py
import meshio
import numpy as np
from meshio._common import num_nodes_per_cell
from meshio._exceptions import CorruptionError
from meshio.xdmf.common import xdmf_idx_to_meshio_type, xdmf_to_meshio_type
from numpy.typing import NDArray

from duhem.meshes.building import build_mesh
from duhem.meshes.errors import MeshError, damaged
from duhem.meshes.mesh import (
    MAX_MESH_BYTES,
    Block,
    Group,
    MeshFile,
    group_of,
    node_set,
)

Arrays = Mapping[str, NDArray[Any]]

MAX_TAGS = 10_000
"""An array with more values than this numbers its cells or nodes, and does not group them."""
_BOOKKEEPING = ("gmsh:geometrical", "gmsh:dim_tags", "gmsh:bounding_entities", "vtk")
_TOPOLOGIES = {name.casefold(): kind for name, kind in xdmf_to_meshio_type.items()}


def read_vtu(path: Path) -> MeshFile:
    mend = "Export it again, as an unstructured grid."
    with damaged(path, "VTU file", mend, meshio.ReadError, CorruptionError):
        raw = meshio.vtu.read(path)
        blocks = [(block.type, block.data) for block in raw.cells]
        groups = list(_node_sets(raw.point_data))
        fields = [{k: v[index] for k, v in raw.cell_data.items()} for index in range(len(blocks))]
        for block, arrays in zip(blocks, fields, strict=True):
            groups += _cell_groups(block, arrays)
    return build_mesh(path, raw.points, blocks, groups, fields)


def read_xdmf(path: Path) -> MeshFile:
    """meshio reads only files of one grid, and dolfinx writes another for each set of tags."""
    with damaged(path, "XDMF mesh", "Export it again, and keep its .h5 file beside it."):
        root = parse(path).getroot()
        places = {"".join(each.itertext()).strip(): each for each in root.iter("Geometry")}
        if len(places) != 1:
            raise MeshError(f"{path}: it has {len(places)} sets of nodes. Export a single mesh.")
        (geometry,) = places.values()
        layout = geometry.get("GeometryType") or geometry.get("Type") or "XYZ"
        points = _values(geometry, path).reshape(-1, {"XY": 2, "XYZ": 3}[layout.upper()])
        blocks: list[Block] = []
        groups: list[Group] = []
        fields: list[Arrays] = []
        for grid in root.iter("Grid"):
            if (topology := grid.find("Topology")) is None:
                continue
            groups += _node_sets(_attributes(grid, "Node", len(points), path))
            own, start = _blocks(topology, path), 0
            arrays = _attributes(grid, "Cell", sum(len(cells) for _, cells in own), path)
            for block in own:
                fields.append({k: v[start : start + len(block[1])] for k, v in arrays.items()})
                groups += _cell_groups(block, fields[-1])
                start += len(block[1])
            blocks += own
        return build_mesh(path, points, blocks, groups, fields)


def _values(parent: Element, path: Path) -> NDArray[Any]:
    """The numbers of an element's DataItem, flat."""
    item = parent.findall("DataItem")[0]
    text, storage = (item.text or "").strip(), item.get("Format", "XML")
    if storage == "XML":
        return np.array(text.split(), dtype=float)
    if storage == "HDF":
        name, _, inside = text.rpartition(":")
        if not (path.parent / name).is_file():
            raise MeshError(f"{path}: its data file {name} is missing. Copy that beside it.")
        with h5py.File(path.parent / name, "r") as file:
            if file[inside].nbytes > MAX_MESH_BYTES:
                raise MeshError(f"{path}: {text} is past the limit of {MAX_MESH_BYTES >> 20} MiB.")
            return np.ravel(file[inside])
    raise MeshError(f"{path}: its data is in the format {storage}. Export it as HDF or XML.")


def _attributes(grid: Element, centre: str, count: int, path: Path) -> Arrays:
    return {
        each.get("Name", ""): _values(each, path).reshape(count, -1)
        for each in grid.findall("Attribute")
        if count and each.get("Center", "Node") == centre
    }


def _blocks(topology: Element, path: Path) -> list[Block]:
    name = topology.get("TopologyType") or topology.attrib["Type"]
    data = _values(topology, path).astype(np.int64)
    if name.casefold() != "mixed":
        if (kind := _TOPOLOGIES.get(name.casefold())) is None:
            raise MeshError(f"{path}: its topology is {name}. Export an unstructured mesh.")
        return [(kind, data.reshape(-1, num_nodes_per_cell[kind]))]
    cells, at = [], 0
    while at < len(data):
        kind = xdmf_idx_to_meshio_type[data[at]]
        # Points and lines give their number of nodes too.
        start = at + 1 + (kind in ("vertex", "line"))
        at = start + num_nodes_per_cell[kind]
        cells.append((kind, data[start:at]))
    runs = groupby(cells, key=lambda cell: cell[0])
    return [(kind, np.array([nodes for _, nodes in run])) for kind, run in runs]


def _tags(arrays: Arrays) -> Iterator[tuple[str, int, NDArray[np.intp]]]:
    """The name of each whole-number array, each of its values, and where it has that value."""
    for name, array in arrays.items():
        if name.startswith(_BOOKKEEPING) or array.size != len(array):
            continue
        values, counts = np.unique(array, return_counts=True)
        if 0 < len(values) <= MAX_TAGS and np.isfinite(values).all() and not (values % 1).any():
            places = np.split(np.argsort(array.ravel(), kind="stable"), np.cumsum(counts)[:-1])
            for value, where in zip(values, places, strict=True):
                yield name.strip(), int(value), where


def _cell_groups(block: Block, arrays: Arrays) -> Iterator[Group]:
    for name, value, cells in _tags(arrays):
        yield group_of(f"{name}={value}", value, (block[0], block[1][cells]))


def _node_sets(arrays: Arrays) -> Iterator[Group]:
    return (node_set(f"{name}={value}", nodes) for name, value, nodes in _tags(arrays))
