"""Displacement gradients at fixed points of a space's cells, always as 3 × 3 tensors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from dolfinx import fem

from duhem.base.arrays import Array, Indices
from duhem.fem.core.cofactor import determinant


@dataclass(frozen=True)
class Section:
    """The body that a 2-D mesh stands for. By default it is in plane strain, so F33 is 1."""

    axisymmetric: bool = False
    """Whether x is the radius, and F33 the hoop stretch."""
    prism: bool = False
    """Whether the nodes move along all three axes, while nothing varies along z. Each cell then has
    one extra node, whose three values are the third column of F − I."""
    thickness: float = 1.0


class Basis:
    """The shape functions of a vector Lagrange space at the same reference points of many cells.

    A cell's values are ordered node by node, as (cells, nodes × dim).
    """

    def __init__(
        self, space: fem.FunctionSpace, cells: Indices, points: Array, section: Section
    ) -> None:
        dim, self._section = int(space.mesh.topology.dim), section
        self.dim = 3 if section.prism else dim
        """The number of values at a node."""
        table = space.element.basix_element.tabulate(1, points)[..., 0]
        self.numbers: Indices = space.dofmap.list[cells]
        """(cells, nodes) the nodes' numbers in the space."""
        self.nodes: Array = space.tabulate_dof_coordinates()[self.numbers, :dim]
        """(cells, nodes, dim) reference positions of the nodes."""
        self.values: Array = table[0]
        """(points, nodes) the values of the shape functions."""
        self.slopes: Array = table[1:].transpose(1, 0, 2)
        """(points, dim, nodes) their gradients in the reference cell."""
        self.size = self.dim * (len(self.values.T) + section.prism)
        """The number of a cell's values."""

    @property
    def dofs(self) -> Indices:
        """(cells, nodes × dim) where each cell's values lie in a function's array."""
        cells, nodes, dim = self.nodes.shape
        return np.reshape(self.numbers[..., None] * dim + np.arange(dim), (cells, nodes * dim))

    @cached_property
    def positions(self) -> Array:
        """(cells, points, dim) the undeformed positions of the points."""
        return self.values @ self.nodes

    def inverse_jacobian(self) -> Array:
        """(cells, points, dim, dim) ∂ξ_j/∂X_i at [i, j], with ξ in the reference cell."""
        return np.linalg.inv(self.slopes @ self.nodes[:, None])

    def measure(self) -> Array:
        """(cells, points) the undeformed volume per volume of the reference cell. It includes the
        thickness, or the full circumference under axisymmetry."""
        sizes = np.abs([determinant(slopes @ self.nodes) for slopes in self.slopes]).T
        around = 2 * np.pi * self.positions[..., 0] if self._section.axisymmetric else 1.0
        return np.ascontiguousarray(sizes * self._section.thickness * around)

    @cached_property
    def gradients(self) -> Array:
        """(cells, points, dim, nodes) those of the shape functions, in the undeformed body."""
        gradients: Array = self.inverse_jacobian() @ self.slopes
        if self._section.prism:
            gradients = np.pad(gradients, [(0, 0), (0, 0), (0, 1), (0, 1)])
            gradients[..., 2, -1] = 1
        return gradients

    @cached_property
    def hoop(self) -> Array | None:
        """(cells, points, nodes) the shape functions divided by the radius, if axisymmetric."""
        if not self._section.axisymmetric:
            return None
        radius = self.positions[..., :1]
        room = np.zeros_like(radius * self.values)
        return np.asarray(np.divide(self.values, radius, out=room, where=radius > 0))

    def deformation(self, u: Array, part: Indices | slice = slice(None)) -> Array:
        """(cells, points, 3, 3) F for the displacements u of the cells, or of a part of them."""
        gradients = self.gradients[part]
        cells, points, dim, nodes = gradients.shape
        u = u.reshape(cells, nodes, dim)
        gradient = gradients.reshape(cells, points * dim, nodes) @ u
        F = np.zeros((cells, points, 3, 3))
        F[..., :dim, :dim] = gradient.reshape(cells, points, dim, dim).mT
        if self.hoop is not None:
            F[..., 2, 2] = (self.hoop[part] @ u[..., :1])[..., 0]
        return F + np.eye(3)

    def forces(self, P: Array) -> Array:
        """(cells, nodes × dim) the sum over points of P : ∂F/∂u, for P (cells, points, 3, 3)."""
        cells, points, dim, nodes = self.gradients.shape
        stress = P[..., :dim, :dim].mT.reshape(cells, points * dim, dim)
        forces = self.gradients.reshape(cells, points * dim, nodes).mT @ stress
        if self.hoop is not None:
            forces[..., :1] += self.hoop.mT @ P[..., 2, 2:]
        return forces.reshape(cells, nodes * dim)

    def operator(self, part: slice = slice(None)) -> Array:
        """(cells, points, 9, nodes × dim) ∂F/∂u, in all cells or in a part of them."""
        gradients, dim = self.gradients[part], self.dim
        B = np.zeros((*gradients.shape[:2], 9, self.size))
        for i in range(dim):
            B[:, :, 3 * i : 3 * i + dim, i::dim] = gradients
        if self.hoop is not None:
            B[:, :, 8, ::dim] = self.hoop[part]
        return B
