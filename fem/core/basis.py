"""Displacement gradients at fixed points of a space's cells, always as 3 × 3 tensors."""

from dataclasses import dataclass

import numpy as np
from dolfinx import fem

from duhem.base.arrays import Array, Indices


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
        self.dim = dim = int(space.mesh.topology.dim)
        table = space.element.basix_element.tabulate(1, points)[..., 0]
        nodes = space.dofmap.list[cells].astype(np.intp)
        self.dofs: Indices = (nodes[..., None] * dim + np.arange(dim)).reshape(
            len(cells), nodes.shape[1] * dim
        )
        """(cells, nodes × dim) where each cell's values lie in a function's array."""
        self.nodes: Array = space.tabulate_dof_coordinates()[nodes, :dim]
        """(cells, nodes, dim) reference positions of the nodes."""
        self.values: Array = table[0]
        """(points, nodes) the values of the shape functions."""
        self.positions = self.values @ self.nodes
        """(cells, points, dim) the undeformed positions of the points."""
        gradients = table[1:].transpose(1, 0, 2)
        """(cells, points, dim, nodes) the shape functions' gradients in the undeformed body."""
        jacobian = gradients @ self.nodes[:, None]
        self.inverse_jacobian = np.linalg.inv(jacobian)
        """(cells, points, dim, dim) ∂ξ_j/∂X_i at [i, j], with ξ in the reference cell."""
        self.measure: Array = np.abs(np.linalg.det(jacobian)) * section.thickness
        """(cells, points) the undeformed volume per volume of the reference cell. It includes the
        thickness, or the full circumference under axisymmetry."""
        self.gradients: Array = self.inverse_jacobian @ gradients
        """(cells, points, dim, nodes) those of the shape functions."""
        if section.prism:
            self.dim, self.gradients = 3, np.pad(self.gradients, [(0, 0), (0, 0), (0, 1), (0, 1)])
            self.gradients[..., 2, -1] = 1
        self.size = self.dim * int(self.gradients.shape[3])
        """The number of a cell's values."""
        self.hoop: Array | None = None
        """(cells, points, nodes) the shape functions divided by the radius, if axisymmetric."""
        if section.axisymmetric:
            radius = self.positions[..., :1]
            self.measure *= 2 * np.pi * radius[..., 0]
            self.hoop = np.divide(
                self.values, radius, out=np.zeros_like(radius * self.values), where=radius > 0
            )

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

    def operator(self) -> Array:
        """(cells, points, 9, nodes × dim) ∂F/∂u."""
        gradients, dim = self.gradients, self.dim
        B = np.zeros((*gradients.shape[:2], 9, self.size))
        for i in range(dim):
            B[:, :, 3 * i : 3 * i + dim, i::dim] = gradients
        if self.hoop is not None:
            B[:, :, 8, ::dim] = self.hoop
        return B
