"""Loads on the boundary: dead tractions, and pressures that follow the surface."""

from collections.abc import Iterator

import basix
import numpy as np
from dolfinx import fem

from duhem.base.arrays import Array, Flags, Indices
from duhem.fem.core.basis import Basis, Section
from duhem.fem.core.cofactor import cofactor, cofactor_derivative

_BATCH = 512
"""Points whose derivatives are formed at once. Each takes several kB."""


class FacetGroup:
    """Boundary facets that have the same local number in their cells, and so share a quadrature.

    Their forces are ordered as those of the cells.
    """

    def __init__(
        self, space: fem.FunctionSpace, cells: Indices, facet: int, section: Section
    ) -> None:
        cell, dim = space.mesh.basix_cell(), space.mesh.topology.dim
        corners = basix.geometry(cell)[basix.topology(cell)[dim - 1][facet]]
        edges = corners[1:dim] - corners[0]
        degree = 2 * space.element.basix_element.degree + 1
        points, weights = basix.make_quadrature(basix.cell.subentity_types(cell)[-2][facet], degree)
        self.cells = cells
        self.basis = basis = Basis(space, cells, corners[0] + points @ edges, section)

        normal = basix.cell.facet_outward_normals(cell)[facet]
        weights = weights * np.sqrt(np.linalg.det(edges @ edges.T))
        # Nanson's formula takes the reference cell's vector area to the undeformed body's.
        self._areas = np.zeros((len(cells), len(weights), 3))
        self._areas[..., :dim] = basis.inverse_jacobian() @ normal
        self._areas *= (basis.measure() * weights)[..., None]
        self.sizes: Array = np.linalg.norm(self._areas, axis=-1)
        """(cells, points) the undeformed area that each point stands for."""

    def normal_load(self) -> Array:
        """(cells, nodes × dim) the forces of a unit pressure on the undeformed surface."""
        return -self._nodal(self._areas)

    def traction(self, axis: int) -> Array:
        """(cells, nodes × dim) the forces of a unit traction per undeformed area along `axis`."""
        return self._nodal(self.sizes[..., None] * np.eye(3)[axis])

    def pressure(self, u: Array) -> Array:
        """(cells, nodes × dim) the forces of a unit pressure, at the cells' displacements u."""
        return -self._nodal((cofactor(self.basis.deformation(u)) @ self._areas[..., None])[..., 0])

    def pressure_derivatives(self, u: Array) -> Iterator[tuple[Indices, Array]]:
        """Batches of cells, and the derivative of their `pressure`, (cells, n, n)."""
        basis, size = self.basis, max(1, _BATCH // len(self.basis.values))
        for part in (slice(start, start + size) for start in range(0, len(u), size)):
            F = basis.deformation(u[part], part)
            derivative = cofactor_derivative(F).reshape(*F.shape, 9)[:, :, : basis.dim]
            by_area = np.einsum("cqiJm,cqJ->cqim", derivative, self._areas[part])
            K = np.einsum("qa,cqin->cain", basis.values, by_area @ basis.operator(part))
            yield self.cells[part], -K.reshape(len(F), basis.size, basis.size)

    def _nodal(self, forces: Array) -> Array:
        basis = self.basis
        return (basis.values.T @ forces[..., : basis.dim]).reshape(len(forces), basis.size)


def facet_groups(space: fem.FunctionSpace, facets: Flags, section: Section) -> list[FacetGroup]:
    """The surface that `facets`, (cells, facets), marks on this rank."""
    return [
        FacetGroup(space, np.flatnonzero(marks), facet, section)
        for facet, marks in enumerate(facets.T)
        if marks.any()
    ]
