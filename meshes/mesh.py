"""A mesh with its groups, whatever file it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

Numbers = NDArray[np.int64]
Block = tuple[str, NDArray[np.integer[Any]]]
"""A cell type, by its name in meshio, and (cells, nodes) node numbers in VTK's order."""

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
"""The shape and order of each cell type that a `MeshFile` may have."""

_SHAPES = {
    "vertex": (0, 1), "line": (1, 2), "triangle": (2, 3), "quad": (2, 4),
    "tetra": (3, 4), "pyramid": (3, 5), "wedge": (3, 6), "hexahedron": (3, 8),
}  # fmt: skip
"""The dimension and the number of vertices of each shape of cell."""

FACETS: dict[tuple[int, int], list[tuple[int, ...]]] = {
    (2, 3): [(0, 1), (1, 2), (2, 0)],
    (2, 4): [(0, 1), (1, 2), (2, 3), (3, 0)],
    (3, 4): [(0, 1, 2), (0, 3, 1), (1, 3, 2), (2, 3, 0)],
    (3, 5): [(0, 1, 2, 3), (0, 4, 1), (1, 4, 2), (2, 4, 3), (3, 4, 0)],
    (3, 6): [(0, 1, 2), (3, 5, 4), (0, 3, 4, 1), (1, 4, 5, 2), (2, 5, 3, 0)],
    (3, 8): [(0, 1, 2, 3), (4, 7, 6, 5), (0, 4, 5, 1), (1, 5, 6, 2), (2, 6, 7, 3), (3, 7, 4, 0)],
}
"""The vertices of a cell's faces (edges in 2-D), by its dimension and number of vertices.

They are oriented consistently, and in the order of Abaqus's S1, S2 and so on.
"""

EDGES: dict[tuple[int, int], list[tuple[int, ...]]] = {
    **{shape: FACETS[shape] for shape in ((2, 3), (2, 4))},
    (3, 4): [*FACETS[2, 3], (0, 3), (1, 3), (2, 3)],
    (3, 5): [*FACETS[2, 4], (0, 4), (1, 4), (2, 4), (3, 4)],
    (3, 6): [*FACETS[2, 3], (3, 4), (4, 5), (5, 3), (0, 3), (1, 4), (2, 5)],
    (3, 8): [*FACETS[2, 4], (4, 5), (5, 6), (6, 7), (7, 4), (0, 4), (1, 5), (2, 6), (3, 7)],
}
"""The ends of a cell's edges, in the order of a quadratic cell's mid-side nodes."""

DECK_AXES, GRAIN_AXES = "*ORIENTATION", "$Orientations"
"""Keys of `MeshFile.fields`: the material x and y axes that an Abaqus deck or a Neper mesh gives.

They are NaN for a cell whose orientation is of a kind that is not read.
"""

POSITION_TOLERANCE = 1e-6
"""Positions that differ by less than this fraction of the mesh's size are the same."""


@dataclass(frozen=True)
class Group:
    """Some cells, faces, edges or points."""

    name: str
    """Stripped of spaces. Empty if the group has only a number."""
    number: int | None
    dim: int
    vertices: Numbers
    """(entities, vertices) node numbers. −1 stands for a node that no cell uses."""
    node_set: bool = False
    """Whether these points also stand for each edge and face that has all its nodes among them."""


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
    fields: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    """(cells, components) the file's vectors on cells, by name."""
    skipped: list[str] = field(default_factory=list)
    """The keywords of a deck's cards that were not read, but could affect the results."""
    sources: list[Path] = field(default_factory=list)
    """Every file that was read for it, `path` first."""
    kinds: dict[str, str] = field(default_factory=dict)
    """The analysis that each element type of a 2-D deck is for, as {"CPE4": "plane-strain"}."""
    thickness: float | None = None
    """The thickness of all cells of a plane deck, if its sections give one."""
    axes_fault: str = ""
    """Why the file's material axes cannot be used for some cells, as a message. Else empty."""
    node_fields: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    """(nodes,) the file's scalars on nodes, by name. NaN is where it has none."""
    parents: Numbers | None = None
    """(cells,) the file's cell that each is part of, if those were split into simplices."""
    ties: list[tuple[str, str]] = field(default_factory=list)
    """The names of each pair of surfaces that are bonded, and do not share their nodes."""

    @property
    def rows(self) -> Numbers:
        """(cells,) the position of each among the cells of the file."""
        return np.arange(len(self.cells)) if self.parents is None else self.parents

    def tied_nodes(self) -> list[Numbers]:
        """The vertices on both sides of each tie."""
        sides = ([x.vertices.ravel() for x in self.groups if x.name in tie] for tie in self.ties)
        return [nodes[nodes >= 0] for nodes in map(np.concatenate, sides)]

    @property
    def vertices(self) -> Numbers:
        """(cells, vertices)"""
        return self.cells[:, : shape_of(self.cell_type)[1]]

    def pieces(self) -> Numbers:
        """(nodes,) the connected piece of the mesh that each node is in, numbered from 0."""
        pieces = components(self.cells, len(self.points))
        for nodes in self.tied_nodes():
            pieces[np.isin(pieces, pieces[nodes])] = pieces[nodes[0]]
        return np.unique(pieces, return_inverse=True)[1]


def components(links: NDArray[np.integer[Any]], size: int) -> Numbers:
    """(size,) the connected component of each item. Each row of `links` joins its items."""
    ends = np.repeat(links[:, 0], links.shape[1]), links.ravel()
    graph = coo_array((np.ones(links.size), ends), shape=(size, size))
    return np.asarray(connected_components(graph, directed=False)[1], dtype=np.int64)


def shape_of(cell_type: str) -> tuple[int, int]:
    """The dimension and the number of vertices. An unknown type gives (3, 0)."""
    return _SHAPES.get(cell_type.rstrip("0123456789"), (3, 0))


def node_count(cell_type: str) -> int:
    """The name of a cell type ends in its number of nodes, unless those are only the vertices."""
    return int(cell_type.lstrip(ascii_lowercase) or shape_of(cell_type)[1])


def split_by_block(values: NDArray[Any], blocks: Sequence[Block]) -> list[NDArray[Any]]:
    """Views of each block's rows, in an array that has a row for every element of the blocks."""
    starts = np.cumsum([0, *(len(cells) for _, cells in blocks)])
    return [values[start:end] for start, end in pairwise(starts)]


def are_cells(blocks: Sequence[Block]) -> NDArray[np.bool_]:
    """(elements,) which have the blocks' highest dimension, unlike faces, edges and points."""
    dims = np.array([shape_of(cell_type)[0] for cell_type, _ in blocks])
    return np.repeat(dims == dims.max(), [len(cells) for _, cells in blocks])


def group_of(name: str, number: int | None, block: Block) -> Group:
    dim, vertices = shape_of(block[0])
    return Group(name, number, dim, block[1][:, :vertices].astype(np.int64))


def node_set(name: str, nodes: NDArray[np.integer[Any]]) -> Group:
    return Group(name, None, 0, nodes.astype(np.int64)[:, None], node_set=True)


def labels(entities: NDArray[np.integer[Any]]) -> Numbers:
    """(n,) a number for each of the (n, nodes) entities, equal where the sets of nodes are."""
    # Packing two nodes into each sort key halves the time of the sort.
    rows = np.sort(entities).astype(np.int64, copy=False).T
    keys = rows[::2] << 32
    keys[: len(rows) // 2] += rows[1::2]
    order = np.lexsort(keys[::-1])
    numbers = np.zeros(len(entities), dtype=np.int64)
    numbers[order[1:]] = np.cumsum(np.diff(keys[:, order]).any(axis=0))
    return numbers


def in_group(entities: NDArray[np.integer[Any]], group: Group) -> NDArray[np.bool_]:
    """(...) which of the `entities`, (..., vertices), are in the group, in any vertex order."""
    if entities.shape[-1] != group.vertices.shape[1]:
        return np.zeros(entities.shape[:-1], dtype=bool)
    found = np.asarray(np.isin(entities, group.vertices).all(axis=-1))
    numbers, listed = labels(np.concatenate([group.vertices, entities[found]])), len(group.vertices)
    found[found] = np.isin(numbers[listed:], numbers[:listed])
    return found
