"""The approximate inverses of the symmetric part of a stiffness."""

from typing import Protocol

import numpy as np

from duhem.base.arrays import Array
from duhem.fem.core.reductions import sum_in_place
from duhem.fem.linear.assembled import PetscPreconditioner
from duhem.fem.linear.multigrid import Multigrid
from duhem.fem.linear.stiffness import Stiffness


class Preconditioner(Protocol):
    """Every method is collective."""

    def update(self) -> bool | None:
        """Adapt to the stiffness as it is now. Return False if that shows it not to be positive
        definite, and None on a failure."""

    def apply(self, load: Array) -> Array: ...

    def close(self) -> None: ...


def preconditioner_for(of: Stiffness, method: str, single: bool) -> Preconditioner:
    """`method` is "direct" or "multigrid", and `single` the precision of any factors."""
    assembled = method == "direct" or of.ties
    nodal = PetscPreconditioner(of, method, single) if assembled else Multigrid(of)
    return _Bordered(of, nodal) if len(of.border) else nodal


class _Bordered:
    """Eliminates the nodes by their own preconditioner, and inverts what that leaves."""

    def __init__(self, of: Stiffness, nodal: Preconditioner) -> None:
        self._of, self._nodal = of, nodal

    def update(self) -> bool | None:
        of, count = self._of, len(self._of.border)
        if (positive := self._nodal.update()) is None:
            return None
        units = np.eye(count, of.size, of.nodal)
        columns = np.array([of.multiply(unit, symmetric_part=True) for unit in units])
        coupling = columns[:, : of.nodal]
        self._relief = np.array([self._nodal.apply(column) for column in coupling])
        left = np.array([*map(of.sizes, columns)])
        left -= sum_in_place(of.comm, coupling @ self._relief.T)
        if not np.isfinite(left).all():
            return None
        self._compliance = np.linalg.pinv(left, hermitian=True)
        return positive and bool(np.linalg.eigvalsh(left)[0] > 0)

    def apply(self, load: Array) -> Array:
        of, own = self._of, load[: self._of.nodal]
        sizes = self._compliance @ (of.sizes(load) - sum_in_place(of.comm, self._relief @ own))
        return np.append(self._nodal.apply(own) - sizes @ self._relief, sizes[: of.size - of.nodal])

    def close(self) -> None:
        self._nodal.close()
