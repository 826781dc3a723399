"""Cells of any mixture of shapes as triangles or tetrahedra, which fit as those cells did.

Each face is a fan about its first vertex, and each cell a cone from its own first vertex. "First"
is by position, so neighbours agree on their face, and so do the opposite faces of a periodic cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.meshes.mesh import EDGES, FACETS, Block, Group, Numbers, labels, node_count, shape_of

_SLANT = np.array([1, 0.0731927, 0.0053187])
"""No edge of a real mesh is normal to it."""
_MIRRORS = {4: [0, 2, 1, 3], 5: [0, 3, 2, 1, 4], 6: [0, 2, 1, 3, 5, 4], 8: [0, 3, 2, 1, 4, 7, 6, 5]}


def needs_splitting(cells: Sequence[Block]) -> bool:
    """Whether they are mixed, collapsed, wedges or pyramids."""
    names = {name for name, _ in cells}
    collapsed = any((np.diff(np.sort(nodes)) == 0).any() for _, nodes in cells)
    return collapsed or len(names) > 1 or shape_of(min(names)) in ((3, 5), (3, 6))


def right_handed(block: Block, points: Array) -> Block:
    """Formats disagree on the way round that a solid's nodes go. Mirror these, if all need it."""
    name, nodes = block
    shape = shape_of(name)
    edges = EDGES.get(shape, [])
    if shape[0] < 3 or nodes.shape[1] not in (shape[1], shape[1] + len(edges)):
        return block
    corners = points[nodes[:, : shape[1]]]
    corners -= corners.mean(axis=1, keepdims=True)
    fans = [[face[0], *face[i : i + 2]] for face in FACETS[shape] for i in range(1, len(face) - 1)]
    if (np.linalg.det(corners[:, fans]).sum(axis=1) < 0).any():
        return block
    order = _MIRRORS[shape[1]]
    middles = [shape[1] + [*map(set, edges)].index({order[a], order[b]}) for a, b in edges]
    return name, nodes[:, (order + middles)[: nodes.shape[1]]]


@dataclass(frozen=True)
class _Centres:
    """New nodes, each from the corners and the mid-side nodes of a face or of a cell."""

    nodes: Numbers
    weights: Array


class Splitting:
    def __init__(self, path: Path, points: Array, cells: Sequence[Block]) -> None:
        self._rank = np.argsort(np.argsort(points @ _SLANT[: points.shape[1]], kind="stable"))
        self._count, self._centres = len(points), list[_Centres]()
        quadratic = {node_count(name) > shape_of(name)[1] for name, _ in cells}
        if len(quadratic) > 1:
            raise InputError(
                f"{path}: its cells are {' and '.join(sorted(dict(cells)))}, and linear cells do "
                "not fit quadratic ones. Give them all one order."
            )
        self._middles = self._middle_nodes(cells) if quadratic.pop() else None

    def extended(self, values: Array) -> Array:
        """Values on the nodes, with those of the nodes that quadratic cells gain."""
        more = (np.tensordot(values[x.nodes], x.weights, (1, 0)) for x in self._centres)
        return np.concatenate([values, *more])

    def cells(self, block: Block) -> tuple[Block, Numbers]:
        """The simplices, and the row of the block that each is part of."""
        dim, count = shape_of(block[0])
        simplices, rows = self._simplices(dim, np.array(block[1][:, :count], dtype=np.int64))
        if self._middles is None:
            return (("triangle", "tetra")[dim - 2], simplices), rows
        keys, nodes = self._middles
        middles = nodes[np.searchsorted(keys, _keys(simplices[:, EDGES[dim, dim + 1]]))]
        return (("triangle6", "tetra10")[dim - 2], np.hstack([simplices, middles])), rows

    def faces(self, block: Block) -> Block:
        if shape_of(block[0]) != (2, 4):
            return block
        return "triangle", self._simplices(2, np.array(block[1][:, :4], dtype=np.int64))[0]

    def group(self, group: Group) -> Group:
        if group.node_set and self._centres:
            inside = [np.isin(x.nodes, group.vertices).all(axis=1) for x in self._centres]
            more = self._count + np.argwhere(np.concatenate(inside))
            return replace(group, vertices=np.concatenate([group.vertices, more]))
        if (group.dim, group.vertices.shape[1]) not in FACETS:
            return group
        return replace(group, vertices=self._simplices(group.dim, group.vertices)[0])

    def _simplices(self, dim: int, vertices: Numbers) -> tuple[Numbers, Numbers]:
        if dim == 2:
            parts = self._fans(vertices)
        else:
            faces = [self._fans(vertices[:, face]) for face in FACETS[3, vertices.shape[1]]]
            first = np.take_along_axis(vertices, self._rank[vertices].argmin(axis=1)[:, None], 1)
            # A face that has the apex is a fan about it, so its cones have no volume.
            parts = np.concatenate(faces, axis=1)
            parts = np.concatenate([parts, np.repeat(first[:, None], parts.shape[1], 1)], axis=2)
        whole = (np.diff(np.sort(parts)) != 0).all(axis=2)
        # A cell with nothing left stays as it is, to be refused as flat.
        whole[:, 0] |= ~whole.any(axis=1)
        return parts[whole], np.nonzero(whole)[0]

    def _fans(self, rings: Numbers) -> Numbers:
        """(rings, triangles, 3)"""
        count = rings.shape[1]
        turn = self._rank[rings].argmin(axis=1)[:, None] + np.arange(count)
        rings = np.take_along_axis(rings, turn % count, axis=1)
        return rings[:, [[0, i, i + 1] for i in range(1, count - 1)]]

    def _middle_nodes(self, cells: Sequence[Block]) -> tuple[Numbers, Numbers]:
        """The sorted keys of all edges and diagonals, and the node in the middle of each."""
        ends, middles, quads, bricks = [], [], [], []
        for name, nodes in cells:
            dim, count = shape = shape_of(name)
            edges = [*map(set, EDGES[shape])]
            ends.append(nodes[:, EDGES[shape]].reshape(-1, 2))
            middles.append(nodes[:, count : count + len(edges)].ravel())
            for face in FACETS[shape] if dim == 3 else [tuple(range(count))]:
                sides = zip(face, face[1:] + face[:1], strict=True)
                if len(face) == 4:
                    quads.append(nodes[:, [*face, *(count + edges.index({*x}) for x in sides)]])
            bricks += [nodes[:, :20]] * (count == 8)
        # The weights are the serendipity shape functions at the centre.
        for found, corners, weight, diagonals in (
            (quads, 4, 0.5, [(0, 2), (1, 3)]),
            (bricks, 8, 0.25, [(0, 6), (1, 7), (2, 4), (3, 5)]),
        ):
            if found:
                own = np.concatenate(found).astype(np.int64)
                own = own[np.unique(labels(own[:, :corners]), return_index=True)[1]]
                first = self._count + sum(len(x.nodes) for x in self._centres)
                weights = np.where(np.arange(own.shape[1]) < corners, -0.25, weight)
                self._centres.append(_Centres(own, weights))
                ends.append(own[:, diagonals].reshape(-1, 2))
                middles.append(np.repeat(first + np.arange(len(own)), len(diagonals)))
        # In a collapsed cell a diagonal may be an edge, and the edges come first.
        keys, firsts = np.unique(_keys(np.concatenate(ends)), return_index=True)
        return keys, np.concatenate(middles)[firsts].astype(np.int64)


def _keys(pairs: Numbers) -> Numbers:
    pairs = np.sort(pairs).astype(np.int64)
    return np.asarray((pairs[..., 0] << 32) + pairs[..., 1])
