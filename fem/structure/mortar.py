"""How the nodes of one surface follow another, whose mesh is different.

On each of its facets, the follower takes the L2 projection of the leader's displacement. A node
takes the mean of its facets, weighted as a uniform traction would load it. So a linear displacement
and a uniform stress both cross the tie exactly, and each node depends only on its neighbourhood.
"""

from dataclasses import dataclass

import basix
import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from duhem.base.arrays import Array, Indices

_LARGEST_GAP = 0.25
"""A share of the larger facet's radius. Two meshes of one curved surface leave gaps."""
_LEAST_COVER = 0.2
"""A facet that the other surface covers less of is not tied."""


@dataclass(frozen=True)
class Facets:
    corners: Array
    """(facets, corners, dim) in basix's order."""
    nodes: Indices
    """(facets, nodes) in the order of `element`."""
    normals: Array
    """(facets, dim) outward."""

    @property
    def radii(self) -> Array:
        offsets = self.corners - self.corners.mean(axis=1, keepdims=True)
        return np.asarray(np.linalg.norm(offsets, axis=2).max(axis=1))


def following(
    own: Facets, other: Facets, element: basix.finite_element.FiniteElement, size: int
) -> sparse.csr_array:
    """(size, size) the weights by which each node of `own` follows. A free one has none."""
    centres, far = own.corners.mean(axis=1), other.corners.mean(axis=1)
    near = KDTree(far).query_ball_point(centres, 1.2 * (own.radii + other.radii.max()))
    a, b = np.repeat(np.arange(len(near)), [*map(len, near)]), np.concatenate(near).astype(np.intp)
    facing = np.einsum("ni,ni->n", own.normals[a], other.normals[b]) < -0.5
    facing &= np.linalg.norm(centres[a] - far[b], axis=1) <= 1.2 * (own.radii[a] + other.radii[b])
    a, b = a[facing], b[facing]

    # Both facets of a pair are drawn in the plane of the first.
    axes = np.linalg.svd(own.normals[:, None])[2][:, 1:]
    flat = (own.corners - centres[:, None]) @ axes.mT
    first, second = flat[a], (other.corners[b] - centres[a, None]) @ axes[a].mT
    points, weights = _overlap(first, second)
    some = weights.any(axis=1)
    a, b = a[some], b[some]
    first, second, points, weights = first[some], second[some], points[some], weights[some]
    here, there = (_reference(element, corners, points) for corners in (first, second))
    linear = basix.create_element(basix.ElementFamily.P, element.cell_type, 1)
    apart = _table(linear, here) @ own.corners[a] - _table(linear, there) @ other.corners[b]
    gaps = np.einsum("nq,nq->n", weights, np.linalg.norm(apart, axis=2))
    reach = _LARGEST_GAP * np.maximum(own.radii[a], other.radii[b])
    weights *= (gaps <= reach * weights.sum(axis=1))[:, None]

    shapes, count = _table(element, here), own.nodes.shape[1]
    loads, masses = shapes * weights[..., None], np.zeros((len(centres), count, count))
    np.add.at(masses, a, loads.mT @ shapes)
    areas = masses.sum(axis=(1, 2))
    tied = areas >= _LEAST_COVER * _overlap(flat, flat)[1].sum(axis=1)
    kept = tied[a] & weights.any(axis=1)
    a, b = a[kept], b[kept]
    projections = np.linalg.solve(masses[a], (loads.mT @ _table(element, there))[kept])
    # The corners of a quadratic triangle carry no load, and any weights will do for them.
    shares = masses.sum(axis=2)
    shares = np.where(np.abs(shares) > 1e-9 * areas[:, None], shares, 1e-9 * areas[:, None])
    totals = np.bincount(own.nodes[tied].ravel(), shares[tied].ravel(), size)
    values = projections * (shares[a] / totals[own.nodes[a]])[..., None]
    rows, columns = np.broadcast_arrays(own.nodes[a, :, None], other.nodes[b, None])
    return sparse.csr_array((values.ravel(), (rows.ravel(), columns.ravel())), (size, size))


def _table(element: basix.finite_element.FiniteElement, points: Array, slopes: int = 0) -> Array:
    """(pairs, points, nodes) its functions, or with `slopes`, (1 + dim, pairs, points, nodes)."""
    table = element.tabulate(slopes, points.reshape(-1, points.shape[2]))
    table = table.reshape(len(table), *points.shape[:2], element.dim)
    return np.asarray(table if slopes else table[0])


def _reference(element: basix.finite_element.FiniteElement, corners: Array, points: Array) -> Array:
    """The coordinates of the points in the facets that have these corners."""
    linear = basix.create_element(basix.ElementFamily.P, element.cell_type, 1)
    found = np.full(points.shape, 0.4)
    for _ in range(5 if corners.shape[1] == 4 else 1):
        place, *tangents = _table(linear, found, 1) @ corners
        move = np.linalg.solve(np.stack(tangents, axis=-1), (points - place)[..., None])
        found = (found + move[..., 0]).clip(-0.2, 1.2)
    return found


def _overlap(first: Array, second: Array) -> tuple[Array, Array]:
    """A quadrature on what each pair of segments or polygons has in common."""
    if first.shape[2] == 1:
        low = np.maximum(first.min(axis=1), second.min(axis=1))
        lengths = np.maximum(np.minimum(first.max(axis=1), second.max(axis=1)) - low, 0)
        places, weights = basix.make_quadrature(basix.CellType.interval, 4)
        return low[:, None] + lengths[:, None] * places, lengths * weights
    ring = [0, 1, 3, 2] if first.shape[1] == 4 else [0, 1, 2]
    polygon, border = second[:, ring], first[:, ring]
    sense = np.sign(_cross(border[:, 1] - border[:, 0], border[:, 2] - border[:, 0]))[:, None]
    for start, end in zip(
        border.swapaxes(0, 1), np.roll(border, -1, 1).swapaxes(0, 1), strict=True
    ):
        polygon = _clipped(
            polygon, sense * _cross((end - start)[:, None], polygon - start[:, None])
        )
    places, weights = basix.make_quadrature(basix.CellType.triangle, 2 * len(ring))
    sides = np.stack([polygon[:, 1:-1], polygon[:, 2:]], axis=2) - polygon[:, :1, None]
    areas = np.abs(_cross(sides[:, :, 0], sides[:, :, 1]))
    shape = len(areas), areas.shape[1] * len(weights)
    points = polygon[:, :1] + (places @ sides).reshape(*shape, 2)
    return points, (areas[..., None] * weights).reshape(shape)


def _clipped(polygon: Array, heights: Array) -> Array:
    """The part of each convex polygon where a linear function is positive, with one more corner."""
    ahead, next_heights = np.roll(polygon, -1, axis=1), np.roll(heights, -1, axis=1)
    crosses = (heights >= 0) != (next_heights >= 0)
    share = np.divide(heights, heights - next_heights, out=np.zeros_like(heights), where=crosses)
    count = polygon.shape[1]
    corners = np.stack([polygon, polygon + share[..., None] * (ahead - polygon)], axis=2)
    kept = np.stack([heights >= 0, crosses], axis=2).reshape(-1, 2 * count)
    # The last corner that is kept repeats, to fill the row.
    slots = np.minimum(np.arange(count + 1), np.maximum(kept.sum(axis=1, keepdims=True) - 1, 0))
    order = np.take_along_axis(np.argsort(~kept, axis=1, kind="stable"), slots, axis=1)
    return np.take_along_axis(corners.reshape(-1, 2 * count, 2), order[..., None], axis=1)


def _cross(a: Array, b: Array) -> Array:
    return np.asarray(a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0])
