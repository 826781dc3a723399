"""Displacement gradients at fixed points of a space's cells, always as 3 × 3 tensors."""

import numpy as np
from dolfinx import fem

from duhem.material.contract import Array, Indices

_PERMUTATION = np.cross(np.eye(3)[:, None], np.eye(3))
_COFACTOR_SLOPE = np.einsum("ikm,JLN->mNiJkL", _PERMUTATION, _PERMUTATION).reshape(9, 81)
_NEXT, _LAST = np.array([1, 2, 0]), np.array([2, 0, 1])


def cofactor(F: Array) -> Array:
    """(..., 3, 3) cof F = det F · F⁻ᵀ."""
    a, b = F[..., _NEXT, :], F[..., _LAST, :]
    return np.asarray(a[..., _NEXT] * b[..., _LAST] - a[..., _LAST] * b[..., _NEXT])


def cofactor_slope(F: Array) -> Array:
    """(..., 9, 9) ∂(cof F)_iJ/∂F_kL, which is linear in F."""
    return np.asarray(F.reshape(-1, 9) @ _COFACTOR_SLOPE).reshape(*F.shape[:-2], 9, 9)


class Basis:
    """The shape functions of a vector Lagrange space at the same reference points of many cells.

    A cell's values are ordered node by node, as (cells, nodes × dim). In a plane, F33 is 1;
    in axisymmetry, x is the radius and F33 the hoop stretch. A `prism` is a plane that does not
    vary along z: its nodes move along all three axes, and one more node holds the third column
    of F − I.
    """

    def __init__(
        self,
        space: fem.FunctionSpace,
        cells: Indices,
        points: Array,
        axisymmetric: bool,
        prism: bool = False,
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
        """(points, nodes)"""
        self.positions = self.values @ self.nodes
        """(cells, points, dim)"""
        slopes = table[1:].transpose(1, 0, 2)
        jacobian = slopes @ self.nodes[:, None]
        self.inverse_jacobian = np.linalg.inv(jacobian)
        """(cells, points, dim, dim) ∂ξ_j/∂X_i at [i, j], with ξ in the reference cell."""
        self.measure: Array = np.abs(np.linalg.det(jacobian))
        """(cells, points) volume per volume of the reference cell; for a full turn if any."""
        self._slopes: Array = self.inverse_jacobian @ slopes
        if prism:
            self.dim, self._slopes = 3, np.pad(self._slopes, [(0, 0), (0, 0), (0, 1), (0, 1)])
            self._slopes[..., 2, -1] = 1
        self.size = self.dim * int(self._slopes.shape[3])
        """The number of a cell's values."""
        self._hoop: Array | None = None
        if axisymmetric:
            radius = self.positions[..., :1]
            self.measure *= 2 * np.pi * radius[..., 0]
            self._hoop = np.divide(
                self.values, radius, out=np.zeros_like(radius * self.values), where=radius > 0
            )

    def deformation(self, u: Array) -> Array:
        """(cells, points, 3, 3) F for the cells' displacements u."""
        cells, points, dim, nodes = self._slopes.shape
        u = u.reshape(cells, nodes, dim)
        gradient = self._slopes.reshape(cells, points * dim, nodes) @ u
        F = np.zeros((cells, points, 3, 3))
        F[..., :dim, :dim] = gradient.reshape(cells, points, dim, dim).mT
        if self._hoop is not None:
            F[..., 2, 2] = (self._hoop @ u[..., :1])[..., 0]
        return F + np.eye(3)

    def forces(self, P: Array) -> Array:
        """(cells, nodes × dim) the sum over points of P : ∂F/∂u, for P (cells, points, 3, 3)."""
        cells, points, dim, nodes = self._slopes.shape
        stress = P[..., :dim, :dim].mT.reshape(cells, points * dim, dim)
        forces = self._slopes.reshape(cells, points * dim, nodes).mT @ stress
        if self._hoop is not None:
            forces[..., :1] += self._hoop.mT @ P[..., 2, 2:]
        return forces.reshape(cells, nodes * dim)

    def operator(self, cells: slice = slice(None), rows: int = 9) -> Array:
        """(cells, points, rows, nodes × dim) ∂F/∂u in the first nine rows, and zero in any more."""
        slopes, dim = self._slopes[cells], self.dim
        B = np.zeros((*slopes.shape[:2], rows, self.size))
        for i in range(dim):
            B[:, :, 3 * i : 3 * i + dim, i::dim] = slopes
        if self._hoop is not None:
            B[:, :, 8, ::dim] = self._hoop[cells]
        return B
