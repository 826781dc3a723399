"""Finding the cells that many points lie in, at a cost close to linear in cells and points."""

from collections.abc import Iterator

import basix
import numpy as np

from duhem.base.arrays import Array, Indices, extremes
from duhem.meshes.mesh import FACETS

_PAIRS = 1 << 16
"""How many pairs of a cell and a box are tested at once."""


class PointTree:
    """A complete binary tree of boxes. Box n holds the boxes 2n and 2n + 1 of the next level."""

    def __init__(self, points: Array) -> None:
        depth = (len(points) - 1).bit_length()
        self._order = np.arange(1 << depth) % len(points)
        self._boxes: list[tuple[Array, Array]] = []
        """For each level, the centres and the half sides."""
        sorted_points = points.T[:, self._order]
        for level in range(depth + 1):
            boxes = sorted_points.reshape(len(sorted_points), 1 << level, -1)
            low, high = boxes.min(axis=2), boxes.max(axis=2)
            self._boxes.append(((high + low).T.copy() / 2, (high - low).T.copy() / 2))
            if (size := boxes.shape[2]) > 1:
                along = boxes[(high - low).argmax(axis=0), np.arange(1 << level)]
                halves = np.argpartition(along, size // 2) + size * np.arange(1 << level)[:, None]
                self._order = self._order[halves.ravel()]
                sorted_points = sorted_points[:, halves.ravel()]

    def near(self, vertices: Array, margins: Array) -> Iterator[tuple[Indices, Indices]]:
        """Batches of cells and points: all points within a margin of a cell's hull, and few more.

        `vertices` is (cells, vertices, dim) in VTK's order. The planes of a cell's own facets
        bound it as well as its box does, so that thin and slanted cells find no more than others.
        """
        low, high = extremes(vertices, 1)
        middle, reach = (high + low) / 2, (high - low) / 2 + margins[:, None]
        normals = outward_normals(vertices)
        limits = extremes(vertices @ normals.mT, 1)[1] + margins[:, None]
        waiting = [(0, np.arange(len(vertices)), np.zeros(len(vertices), dtype=np.intp))]
        while waiting:
            level, cells, boxes = waiting.pop()
            centre, half = (each.take(boxes, axis=0) for each in self._boxes[level])
            meets = np.abs(centre - middle.take(cells, axis=0)) <= half + reach.take(cells, axis=0)
            (kept,) = np.nonzero(np.logical_and.reduce(list(meets.T)))
            cells, boxes = cells[kept], boxes[kept]
            # The planes cost more, and matter only where a cell meets ever more boxes.
            is_leaf = level + 1 == len(self._boxes)
            if is_leaf or len(cells) > 2 * np.count_nonzero(np.diff(cells, prepend=-1)):
                own = normals.take(cells, axis=0)
                nearest = np.einsum("nki,ni->nk", own, centre[kept])
                nearest -= np.einsum("nki,ni->nk", np.abs(own), half[kept])
                inside = (nearest <= limits.take(cells, axis=0)).all(axis=1)
                cells, boxes = cells[inside], boxes[inside]
            if is_leaf:
                yield cells, self._order[boxes]
                continue
            cells, boxes = cells.repeat(2), 2 * boxes.repeat(2) + np.arange(2 * len(boxes)) % 2
            for start in range(0, len(cells), _PAIRS):
                batch = slice(start, start + _PAIRS)
                waiting.append((level + 1, cells[batch], boxes[batch]))


def outward_normals(vertices: Array) -> Array:
    """(cells, facets, dim) of length 1, in the order of `FACETS`."""
    _, count, dim = vertices.shape
    rings = np.array(FACETS[dim, count])
    if dim == 2:
        normals = (vertices[:, rings[:, 1]] - vertices[:, rings[:, 0]]) @ [[0, -1], [1, 0]]
    else:
        a, b, c, d = (vertices[:, rings[:, corner]] for corner in (0, 1, 2, -1))
        normals = np.cross(c - a, d - b)
    outward = (np.eye(count)[rings].mean(axis=1) - 1 / count) @ vertices
    sizes = np.sqrt(np.einsum("nki,nki->nk", normals, normals)) + np.finfo(float).tiny
    sizes = np.copysign(sizes, np.einsum("nki,nki->nk", normals, outward))
    return np.asarray(normals / sizes[..., None])


def pull_back(
    element: basix.finite_element.FiniteElement, nodes: Array, points: Array
) -> tuple[Array, Array]:
    """Reference coordinates within each cell that come close to its point, and the distance left.

    `nodes` is (cells, nodes, dim) in the element's order, and `points` (cells, dim) or (dim,).
    """
    corners, dim = basix.geometry(element.cell_type), nodes.shape[2]
    offsets = nodes - points[..., None, :]
    reference = np.tile(corners.mean(axis=0), (len(nodes), 1))
    moving = np.arange(len(nodes))
    for _ in range(20):
        if not len(moving):
            break
        before = reference[moving]
        table = element.tabulate(1, before)[..., 0].transpose(1, 0, 2) @ offsets[moving]
        # A quarter-point cell is singular at its tip.
        gradients = table[:, 1:]
        metric = gradients @ gradients.mT
        metric += np.eye(dim) * (1e-15 * np.trace(metric, axis1=1, axis2=2)[:, None, None] + 1e-300)
        after = np.clip(before - np.linalg.solve(metric, gradients @ table[:, :1].mT)[..., 0], 0, 1)
        if len(corners) == dim + 1:
            after /= np.maximum(1, after.sum(axis=1, keepdims=True))
        reference[moving] = after
        moving = moving[np.abs(after - before).max(axis=1) > 1e-9]
    left = np.einsum("ca,cai->ci", element.tabulate(0, reference)[0, :, :, 0], offsets)
    return reference, np.linalg.norm(left, axis=1)
