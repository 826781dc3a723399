"""Reading gmsh's .msh files, versions 2.2 and 4.1, as text or binary."""

import mmap
import re
import struct
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import meshio
import numpy as np
from meshio.gmsh._gmsh41 import _read_entities
from numpy.typing import NDArray

from duhem.meshes.errors import MeshError

Numbers = NDArray[np.int64]

MAX_MESH_BYTES = 1 << 30

CELL_TYPES = {
    "triangle": ("triangle", 1),
    "triangle6": ("triangle", 2),
    "quad": ("quadrilateral", 1),
    "quad9": ("quadrilateral", 2),
    "tetra": ("tetrahedron", 1),
    "tetra10": ("tetrahedron", 2),
    "hexahedron": ("hexahedron", 1),
    "hexahedron27": ("hexahedron", 2),
}
"""The shape and order of each supported cell type, by its name in meshio."""

_VERTICES = {"vertex": 1, "line": 2, "triangle": 3, "quad": 4, "tetra": 4, "hexahedron": 8}


@dataclass(frozen=True)
class Group:
    """A physical group: cells, faces, edges or points."""

    name: str
    """Without padding, and empty if the group has only a number."""
    number: int
    dim: int
    vertices: Numbers
    """(entities, vertices) node numbers. −1 is a node that no cell uses."""


@dataclass(frozen=True)
class MeshFile:
    """Cells of one type, each listed once, and the nodes that they use."""

    path: Path
    points: NDArray[np.float64]
    """(nodes, 3)"""
    cell_type: str
    """A key of `CELL_TYPES`."""
    dim: int
    cells: Numbers
    """(cells, nodes) in VTK's order, which puts the vertices first."""
    groups: list[Group]

    @property
    def vertices(self) -> Numbers:
        """(cells, vertices)"""
        return self.cells[:, : _vertex_count(self.cell_type)]


def read_msh(path: Path) -> MeshFile:
    if path.suffix.lower() != ".msh":
        raise MeshError(f"{path}: only gmsh .msh meshes are supported. Convert it with gmsh.")
    try:
        entity_groups = _survey(path)
        raw = meshio.gmsh.read(path)
        members = _members(raw, entity_groups)
    except (
        meshio.ReadError, ValueError, LookupError, TypeError, AttributeError, AssertionError,
        OverflowError, MemoryError, UnboundLocalError, OSError, struct.error,
    ) as error:  # fmt: skip
        raise MeshError(
            f"{path}: not a whole gmsh mesh of version 2.2 or 4.1 ({error!s:.100}). "
            "Save it again from gmsh, with Mesh.SaveAll off."
        ) from None

    blocks = [block for block in raw.cells if len(block.data)]
    dim = max((block.dim for block in blocks), default=0)
    types = sorted({block.type for block in blocks if block.dim == dim})
    if dim < 2:
        raise MeshError(f"{path}: it has no cells. Put the volumes or surfaces in physical groups.")
    if len(types) > 1 or types[0] not in CELL_TYPES:
        raise MeshError(
            f"{path}: its cells are {' and '.join(types)}. "
            f"Mesh it with one of these types alone: {', '.join(CELL_TYPES)}."
        )
    cells = np.concatenate([block.data for block in blocks if block.dim == dim]).astype(np.int64)
    if cells.min() < 0:
        raise MeshError(f"{path}: a cell uses a node that is not listed. Save it again from gmsh.")
    # Version 2.2 repeats a cell for each group that it is in.
    cells = cells[np.sort(np.unique(np.sort(cells), axis=0, return_index=True)[1])]
    used = np.unique(cells)
    points = np.array(raw.points[used], dtype=float)
    if (bad := ~np.isfinite(points).all(axis=1)).any():
        raise MeshError(f"{path}: a node lies at {points[bad][0].tolist()}. Make it finite.")
    renumber = np.full(len(raw.points) + 1, -1)
    renumber[used] = np.arange(len(used))

    names = {(int(d), int(n)): name.strip() for name, (n, d) in raw.field_data.items()}
    groups = []
    for (d, number), parts in sorted(members.items()):
        if len({part.shape[1] for part in parts}) > 1:
            raise MeshError(f"{path}: group {number} mixes element types. Mesh it with one type.")
        groups.append(Group(names.get((d, number), ""), number, d, renumber[np.concatenate(parts)]))
    return MeshFile(path, points, types[0], dim, renumber[cells], groups)


def among(entities: NDArray[np.integer[Any]], group: Group) -> NDArray[np.bool_]:
    """(...) which of the `entities`, (..., vertices), are in the group, in any vertex order."""
    count = entities.shape[-1]
    if count != group.vertices.shape[1]:
        return np.zeros(entities.shape[:-1], dtype=bool)
    rows = np.sort(np.concatenate([group.vertices, entities.reshape(-1, count)]))
    labels = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
    listed = len(group.vertices)
    return np.isin(labels[listed:], labels[:listed]).reshape(entities.shape[:-1])


def _vertex_count(cell_type: str) -> int | None:
    return _VERTICES.get(cell_type.rstrip("0123456789"))


def _survey(path: Path) -> Any:
    """The groups of each geometric entity, by dimension, or None for version 2.2.

    This makes up for two habits of meshio: it reads a truncated file as far as it goes, and it
    keeps only the first group of an entity that is in several.
    """
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        header = re.search(rb"\$MeshFormat\s+(2\S*|4\.1) +([01]) +(\d)", content[:65536])
        if header is None:
            raise ValueError("it has no such header")
        if content.rfind(b"$EndElements") < 0:
            raise ValueError("it ends before its elements do")
        if header[1] != b"4.1" or (start := content.find(b"$Entities")) < 0:
            return None
        file.seek(start)
        file.readline()
        return _read_entities(file, header[2] == b"0", int(header[3]))[0]


def _members(raw: Any, entity_groups: Any) -> dict[tuple[int, int], list[Numbers]]:
    """The vertices of each group's entities, by its dimension and number."""
    members = defaultdict(list)
    physical = raw.cell_data.get("gmsh:physical", [])
    for index, (block, tags) in enumerate(zip(raw.cells, physical, strict=False)):
        vertices = block.data[:, : _vertex_count(block.type)]
        if entity_groups is None:
            for number in np.unique(tags[tags != 0]):
                members[block.dim, int(number)].append(vertices[tags == number])
        elif len(vertices):
            entity = raw.cell_data["gmsh:geometrical"][index][0]
            # A negative number only marks a reversed orientation.
            for number in entity_groups[block.dim][entity]:
                members[block.dim, abs(int(number))].append(vertices)
    return members
