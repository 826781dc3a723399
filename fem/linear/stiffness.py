"""The stiffness that a linear solver sees: a body's matrix, with its supports, ties and springs."""

from typing import Protocol

import numpy as np
from petsc4py import PETSc

from duhem.base.arrays import Array, Indices
from duhem.fem.core.reductions import sum_in_place
from duhem.fem.linear.blocks import BlockMatrix


class Tied(Protocol):
    """A linear map T from the owned entries that are free to those that follow them too."""

    matrix: PETSc.Mat

    def spread(self, x: Array) -> Array: ...

    def collect(self, forces: Array) -> Array: ...


class Stiffness:
    """Its vectors are the entries of this rank's own nodes, and on rank 0 then those of `border`.

    A fixed entry keeps its row, and is coupled to no other. Every method is collective.
    """

    def __init__(
        self,
        matrix: BlockMatrix,
        positions: Array,
        fixed: Indices,
        ties: Tied | None = None,
        border: Array | None = None,
    ) -> None:
        """`positions`, (owned, 3), are those at rest. They are NaN for a node that a rigid motion
        does not move.

        `border`, (unknowns, nodes, width), are motions of all this rank's nodes whose sizes are
        further unknowns.
        """
        self.matrix, self.positions, self.fixed, self.ties = matrix, positions, fixed, ties
        self._at_rest = positions
        self.comm, self.symmetric = matrix.nodes.comm, matrix.symmetric
        self.nodal = matrix.nodes.owned * matrix.width
        self.border = np.zeros((0, matrix.nodes.size, matrix.width)) if border is None else border
        self.size = self.nodal + len(self.border) * (self.comm.rank == 0)
        self.springs: Array | float = 0.0
        """What is added to the diagonal."""
        self.scale = 1.0
        """The mean size of the diagonal, which the fixed entries have."""
        self.version = 0
        """It rises with each change."""
        self.is_wild = False
        """Whether it is that of an iterate far from equilibrium. It holds until `renew`."""

    def displace(self, u: Array) -> None:
        """Put the `positions` at these displacements of this rank's own nodes, (owned, width)."""
        self.positions = self._at_rest.copy()
        self.positions[:, : self.matrix.width] += u

    def renew(self) -> bool:
        """Take note that the matrix was assembled again, and return whether it is finite."""
        self.version, self.is_wild = self.version + 1, False
        if not self.matrix.is_finite():
            return False
        total = self.comm.allreduce(np.abs(np.einsum("nii->ni", self.matrix.diagonal())).sum())
        self.scale = total / (self.matrix.width * self.matrix.nodes.total) or 1.0
        return True

    def set_springs(self, springs: Array | float) -> None:
        if any(self.comm.allgather(bool(np.any(springs != self.springs)))):
            self.version += 1
        self.springs = springs

    def multiply(self, v: Array, symmetric_part: bool = False) -> Array:
        result = self.conjugate(self.matrix.product(self.moved(v), symmetric_part))
        result[self.fixed] = self.scale * v[self.fixed]
        return result + self.springs * v if np.any(self.springs) else result

    def unsupported(self, v: Array, symmetric_part: bool = False) -> Array:
        """The product without the supports and the springs."""
        return self.conjugate(self.matrix.product(self._spread(v), symmetric_part))

    def moved(self, v: Array) -> Array:
        """(nodes, width) the displacements of all this rank's nodes, with fixed entries held."""
        free = v.copy()
        free[self.fixed] = 0
        return self._spread(free)

    def _spread(self, v: Array) -> Array:
        matrix, own = self.matrix, v[: self.nodal]
        own = self.ties.spread(own) if self.ties else own
        u = matrix.nodes.everywhere(own.reshape(-1, matrix.width))
        if len(self.border):
            u += np.tensordot(self.sizes(v), self.border, 1)
        return u

    def conjugate(self, forces: Array) -> Array:
        """From the forces on all this rank's nodes, which it overwrites, those on the unknowns."""
        matrix, bordered = self.matrix, len(self.border)
        moments = sum_in_place(self.comm, np.tensordot(self.border, forces)) if bordered else None
        own = matrix.nodes.collect(forces).ravel()
        own = self.ties.collect(own) if self.ties else own
        return own if moments is None or self.comm.rank else np.append(own, moments)

    def sizes(self, v: Array) -> Array:
        """The entries of a vector that belong to the border, on every rank."""
        return np.asarray(self.comm.bcast(v[self.nodal :]))

    def nodal_springs(self) -> Array:
        """(owned, width)"""
        return np.broadcast_to(self.springs, self.size)[: self.nodal].reshape(-1, self.matrix.width)
