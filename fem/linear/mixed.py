"""A solver for a stiffness with stiff constraints on volume, which multigrid alone is slow on.

The stiffness is K₀ + Vᵀ D V, where each row of V is a constraint and K₀ is that of a compressible
solid. With the pressures p = D V u as further unknowns, multigrid has only K₀ to invert, and the
iterations hardly depend on D.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from duhem.base.arrays import Array
from duhem.fem.core.krylov import LONG_GMRES, Krylov
from duhem.fem.linear.blocks import BlockMatrix
from duhem.fem.linear.preconditioners import preconditioner_for
from duhem.fem.linear.stiffness import Stiffness


@dataclass
class Constraints:
    """Those of one rank. Their owner renews them with the stiffness."""

    softened: BlockMatrix
    """It need only be like K₀."""
    gradients: Any
    """V, a sparse array on the values of all this rank's nodes."""
    stiffness: Array
    """(constraints,) D, which may be zero."""
    resistance: Array
    """(constraints,) about how stiff K₀ is against each."""


class Mixed:
    """GMRES on displacements and pressures, with its own `Preconditioner`. Collective."""

    met_indefinite = False

    def __init__(self, of: Stiffness, constraints: Constraints) -> None:
        self._of, self._constraints, self.iterations = of, constraints, 0
        self._soft = Stiffness(constraints.softened, of.positions, of.fixed, border=of.border)
        self._inverse = preconditioner_for(self._soft, "multigrid", True)
        size = of.size + len(constraints.stiffness)
        self._gmres = Krylov(of.comm, size, "fgmres", self._multiply, self._apply, LONG_GMRES)

    def update(self) -> bool | None:
        """It cannot tell whether the stiffness is positive definite."""
        self._soft.springs = self._of.springs
        return True if self._soft.renew() and self._inverse.update() is not None else None

    def apply(self, load: Array) -> Array:
        return self._inverse.apply(load)

    def solve(self, load: Array, accuracy: float, limit: int) -> tuple[Array, bool]:
        """As in `Krylov`."""
        V = self._constraints.gradients
        # A pressure's equation is weighed by its forces, so the residual is about the stiffness's.
        self._transposed, self._weights = V.T, np.sqrt(V.power(2).sum(axis=1))
        solution, solved = self._gmres.solve(np.append(load, 0 * self._weights), accuracy, limit)
        self.iterations = self._gmres.iterations
        return solution[: len(load)], solved

    def close(self) -> None:
        self._inverse.close()
        self._gmres.close()

    def _multiply(self, x: Array) -> Array:
        of, constraints = self._of, self._constraints
        u, p = x[: of.size], x[of.size :]
        miss = constraints.stiffness * (constraints.gradients @ of.moved(u).ravel()) - p
        return np.append(of.multiply(u) - self._forces(miss), self._weights * miss)

    def _apply(self, x: Array) -> Array:
        constraints, size = self._constraints, self._of.size
        p = -x[size:] / (self._weights * (1 + constraints.stiffness / constraints.resistance))
        return np.append(self.apply(x[:size] - self._forces(p)), p)

    def _forces(self, p: Array) -> Array:
        forces = self._of.conjugate((self._transposed @ p).reshape(-1, self._of.matrix.width))
        forces[self._of.fixed] = 0
        return forces
