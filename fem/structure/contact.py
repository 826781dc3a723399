"""Frictionless contact with a rigid tool, by a penalty at the quadrature points of a surface."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.base.errors import InputError
from duhem.fem.elements.body import Body
from duhem.fem.mesh.geometry import point_text
from duhem.fem.structure.case import Contact
from duhem.fem.structure.surface import FacetGroup

_PENALTY = 200.0
"""A pressure squeezes the cell at the surface this many times more than it enters the tool."""
_OVERLAP = 0.05
"""A tool may start this far inside a cell, as a share of its depth, since facets cut curves."""
_SKIPPED = 0.1
"""Within an increment, a point may pass unseen through this share of a tool's radius. An inelastic
material would remember it, so there the limit is also `_OVERLAP`."""
_WIDEST_GAP = 1.5
"""A tool sinks a third of its radius between points that are this many radii apart."""

Pose = tuple[Array, Array]
"""The displacements of the nodes, and the values of the schedule's curves."""


@dataclass(frozen=True)
class _Shape:
    """The points whose distance from `centre`, within the directions of `across`, is under the
    radius. With a `normal`, it is the half-space behind the centre instead."""

    centre: Array
    across: Array
    radius: float = 0.0
    normal: Array | None = None

    def gaps(self, points: Array) -> tuple[Array, Array, Array]:
        """The distance from it, the gradient of that, and its second derivative."""
        offsets = (points - self.centre) @ self.across
        if self.normal is not None:
            normals = np.broadcast_to(self.normal, points.shape)
            flat = np.broadcast_to(0.0, (*points.shape, len(self.across)))
            return offsets @ self.normal, normals, flat
        distances = np.linalg.norm(offsets, axis=-1, keepdims=True) + 1e-12 * self.radius
        normals = offsets / distances
        bend = (self.across - normals[..., None] * normals[..., None, :]) / distances[..., None]
        return distances[..., 0] - self.radius, normals, bend

    def least_gaps(self, start: Array, end: Array) -> Array:
        """The least distance from a round shape on the straight ways between these points."""
        offsets, ways = (start - self.centre) @ self.across, (end - start) @ self.across
        nearest = np.clip(-np.vecdot(offsets, ways) / (np.vecdot(ways, ways) + 1e-300), 0, 1)
        distances: Array = np.linalg.norm(offsets + nearest[..., None] * ways, axis=-1)
        return distances - self.radius


@dataclass(frozen=True)
class Touch:
    """A tool as the points of a group of facets meet it. Arrays begin with (cells, points)."""

    group: FacetGroup
    springs: Array
    gaps: Array
    normals: Array
    bend: Array
    """The derivative of the normals."""

    @property
    def pushes(self) -> Array:
        """The force of the tool at each point."""
        return np.maximum(-self.springs * self.gaps, 0)

    def forces_after(self, motion: Array) -> Array:
        """Those of springs that can also pull, to first order in a motion of all nodes."""
        basis = self.group.basis
        opening: Array = np.vecdot(self.normals, basis.values @ motion[basis.numbers])
        return -self.springs * (self.gaps + opening)

    def nodal(self, pushes: Array | None = None) -> tuple[Indices, Array]:
        """The cells and the forces on their nodes, from these at the points or the true ones."""
        forces = (self.pushes if pushes is None else pushes)[..., None] * self.normals
        return self.group.cells, (self.group.basis.values.T @ forces).reshape(len(forces), -1)

    def stiffness(self, springs: Array, pushes: Array) -> tuple[Indices, Array]:
        """The cells that have any of these springs, and their matrices under these forces."""
        some, shapes, size = springs.any(axis=1), self.group.basis.values, self.group.basis.size
        normals = self.normals[some]
        own = springs[some, :, None, None] * normals[..., None] * normals[..., None, :]
        own -= pushes[some, :, None, None] * self.bend[some]
        K = np.einsum("qab,cqij->caibj", shapes[:, :, None] * shapes[:, None], own)
        return self.group.cells[some], K.reshape(-1, size, size)


class Tool:
    def __init__(
        self,
        name: str,
        table: Contact,
        curves: dict[int, int],
        surface: list[FacetGroup],
        body: Body,
    ) -> None:
        """`curves` has the schedule's curve of each axis along which it moves."""
        self.name, self.curves, self._surface, self._dim = name, curves, surface, body.basis.dim
        self._shape = _shape(table, self._dim)
        self._depths = [
            body.volumes[x.cells].sum(axis=1, keepdims=True)
            / (x.sizes.sum(axis=1, keepdims=True) + 1e-300)
            for x in surface
        ]
        self._inelastic = body.material.width > 0
        self._degree = body.space.element.basix_element.degree
        self._springs = [
            _PENALTY * body.softest[x.cells, None] / depth * x.sizes
            for x, depth in zip(surface, self._depths, strict=True)
        ]

    def require_outside(self, source: str) -> None:
        """Refuse a tool that starts inside this rank's part of the surface."""
        for group, depths in zip(self._surface, self._depths, strict=True):
            gaps = self._shape.gaps(group.basis.positions)[0]
            if (inside := gaps < -_OVERLAP * depths).any():
                raise InputError(
                    f"{source}: the tool starts {-gaps[inside][0]:.3g} inside the body, at "
                    f"{point_text(group.basis.positions[inside][0])}. Move it back, and point a "
                    "plane's normal towards the body."
                )

    def touches(self, u: Array, values: Array) -> Iterator[Touch]:
        """Each part of its surface, from the values of all cells and curves."""
        for group, springs in zip(self._surface, self._springs, strict=True):
            moved = u[group.cells, : group.basis.size].reshape(group.basis.nodes.shape)
            yield Touch(group, springs, *self._shape.gaps(self._places(group, moved, values)))

    def passage(self, start: Pose, end: Pose) -> tuple[float, str]:
        """`Problem.overstep` on this rank, and the fault if the tool could slip between points.

        Only the ends of an increment feel the tool. Points that it passed in between, or whose far
        side it has reached, would be in a false equilibrium.
        """
        shape, ratio, fault = self._shape, 0.0, ""
        if shape.normal is not None:
            return ratio, fault
        for group, depths in zip(self._surface, self._depths, strict=True):
            first, last = (
                self._places(group, u.reshape(-1, self._dim)[group.basis.numbers], values)
                for u, values in (start, end)
            )
            least = shape.least_gaps(first, last)
            spread = (last - last.mean(axis=1, keepdims=True)) @ shape.across
            apart = 2 * np.linalg.norm(spread, axis=-1).max(axis=1, keepdims=True) / self._degree
            if (slips := apart > _WIDEST_GAP * (least + shape.radius)).any():
                place = point_text(group.basis.positions[slips][0])
                fault = f'the tool "{self.name}" is too small for the cells at {place}'
            felt = np.minimum(np.minimum(shape.gaps(first)[0], shape.gaps(last)[0]), 0)
            allowed = np.minimum(
                _SKIPPED * shape.radius, _OVERLAP * depths if self._inelastic else np.inf
            )
            # The depth of a chord grows as the square of its length.
            ratio = max(ratio, float(np.sqrt(((felt - least) / allowed).max(initial=0))))
        return ratio, fault

    def _places(self, group: FacetGroup, moved: Array, values: Array) -> Array:
        """Where its points are, as seen from the tool, if their cells' nodes have moved so."""
        shift = np.zeros(self._dim)
        shift[list(self.curves)] = values[list(self.curves.values())]
        return group.basis.positions + group.basis.values @ moved - shift


def _shape(table: Contact, dim: int) -> _Shape:
    def unit(vector: list[float]) -> Array:
        return np.asarray(np.array(vector[:dim]) / np.linalg.norm(vector))

    if table.plane:
        return _Shape(np.array(table.plane.at[:dim]), np.eye(dim), normal=unit(table.plane.normal))
    ball = table.sphere or table.cylinder
    assert ball
    along = unit(table.cylinder.axis) if table.cylinder else np.zeros(dim)
    return _Shape(np.array(ball.centre[:dim]), np.eye(dim) - np.outer(along, along), ball.radius)
