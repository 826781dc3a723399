"""Reading XDMF files."""

from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, parse

import h5py
import numpy as np
from meshio._common import num_nodes_per_cell
from meshio.xdmf.common import xdmf_idx_to_meshio_type, xdmf_to_meshio_type
from numpy.typing import NDArray

from duhem.base.errors import InputError
from duhem.meshes.mesh import MAX_MESH_BYTES, Block, Group, MeshFile
from duhem.meshes.readers.building import build_mesh
from duhem.meshes.readers.damage import damaged
from duhem.meshes.readers.tags import Arrays, cell_groups, node_sets

_TOPOLOGIES = {name.casefold(): kind for name, kind in xdmf_to_meshio_type.items()}


def read_xdmf(path: Path) -> MeshFile:
    """meshio reads only files of one grid, and dolfinx writes another for each set of tags."""
    with damaged(path, "XDMF mesh", "Export it again, and keep its .h5 file beside it."):
        root = parse(path).getroot()
        _refuse_unread(path, root)
        places = {"".join(each.itertext()).strip(): each for each in root.iter("Geometry")}
        if len(places) != 1:
            raise InputError(f"{path}: it has {len(places)} sets of nodes. Export a single mesh.")
        (geometry,) = places.values()
        layout = geometry.get("GeometryType") or geometry.get("Type") or "XYZ"
        points = _values(geometry, path).reshape(-1, {"XY": 2, "XYZ": 3}[layout.upper()])
        blocks: list[Block] = []
        groups: list[Group] = []
        fields: list[Arrays] = []
        changing = _changing(path, root)
        for grid in root.iter("Grid"):
            if (topology := grid.find("Topology")) is None:
                continue
            groups += node_sets(_attributes(grid, "Node", len(points), path, changing))
            own, start = _blocks(topology, path), 0
            arrays = _attributes(grid, "Cell", sum(len(cells) for _, cells in own), path, changing)
            for block in own:
                fields.append({k: v[start : start + len(block[1])] for k, v in arrays.items()})
                groups += cell_groups(block, fields[-1])
                start += len(block[1])
            blocks += own
        mesh = build_mesh(path, points, blocks, groups, fields)
    stored = (each for each in root.iter("DataItem") if each.get("Format") == "HDF")
    files = (path.parent / (each.text or "").strip().rpartition(":")[0] for each in stored)
    return replace(mesh, sources=list(dict.fromkeys([path, *files])))


def _refuse_unread(path: Path, root: Element) -> None:
    """Refuse cells that are kept where they would not be found."""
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


def _changing(path: Path, root: Element) -> set[str]:
    """The names of the arrays that change in a series of times. The cells must not."""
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
    """One that is made of other data gives no groups."""
    return [each for each in grid.findall("Attribute") if each.find("DataItem/DataItem") is None]


def _attributes(grid: Element, centre: str, count: int, path: Path, but: set[str]) -> Arrays:
    return {
        each.get("Name", ""): _values(each, path).reshape(count, -1)
        for each in _plain_attributes(grid)
        if count and each.get("Center", "Node") == centre and each.get("Name") not in but
    }


def _blocks(topology: Element, path: Path) -> list[Block]:
    name = topology.get("TopologyType") or topology.attrib["Type"]
    data = _values(topology, path).astype(np.int64)
    if name.casefold() != "mixed":
        if (kind := _TOPOLOGIES.get(name.casefold())) is None:
            raise InputError(f"{path}: its topology is {name}. Export an unstructured mesh.")
        width = num_nodes_per_cell[kind]
        if kind == "line" and (listed := topology.get("NodesPerElement", "2")) != "2":
            raise InputError(f"{path}: its lines have {listed} nodes each. Split them.")
        if len(data) != width * int(topology.get("NumberOfElements", len(data) // width)):
            raise ValueError(f"a Topology has not its NumberOfElements of {width} nodes")
        return [(kind, data.reshape(-1, width))]
    cells, at = [], 0
    while at < len(data):
        kind = xdmf_idx_to_meshio_type[data[at]]
        # Points and lines give their number of nodes too.
        start = at + 1 + (kind in ("vertex", "line"))
        at = start + num_nodes_per_cell[kind]
        if at > len(data) or (kind in ("vertex", "line") and data[start - 1] != at - start):
            raise ValueError(f"a {kind} has not {at - start} nodes")
        cells.append((kind, data[start:at]))
    runs = groupby(cells, key=lambda cell: cell[0])
    return [(kind, np.array([nodes for _, nodes in run])) for kind, run in runs]
