"""PETSc's Krylov solvers, for operators that are functions."""

from collections.abc import Callable

import numpy as np
from petsc4py import PETSc

from duhem.base.arrays import Array
from duhem.base.parallel import Comm
from duhem.fem.core.sparse import probe_curvature

Operator = Callable[[Array], Array]
"""A linear map of this rank's entries of a vector. It is called on all ranks together."""


class _Shell:
    """The hooks of a PETSc matrix, and of a preconditioner."""

    def __init__(self, operator: Operator) -> None:
        self._operator = operator

    def mult(self, _: object, x: PETSc.Vec, y: PETSc.Vec) -> None:
        y.array_w[:] = self._operator(x.array_r)

    apply = mult


class Krylov:
    """Every method is collective, and `close` must be called: PETSc frees nothing on its own."""

    def __init__(
        self, comm: Comm, owned: int, method: str, multiply: Operator, precondition: Operator
    ) -> None:
        self._comm = comm
        self._matrix = PETSc.Mat().createPython(((owned, None),) * 2, _Shell(multiply), comm)
        self._solution, self._load = self._matrix.createVecs()
        self._solver = PETSc.KSP().create(comm)
        self._solver.setOperators(self._matrix)
        self._solver.setType(method)
        self._pc = self._solver.getPC()
        self._pc.setType("python")
        self._pc.setPythonContext(_Shell(precondition))
        self.iterations = 0
        """Those of the last solve."""

    def solve(self, load: Array, accuracy: float, limit: int) -> tuple[Array, bool]:
        """An approximate solution, and whether its residual fell to `accuracy` of the load's."""
        # A load of order one keeps single-precision operators clear of underflow.
        scale = max(self._comm.allgather(np.abs(load).max(initial=0.0))) or 1.0
        self._load.array[:] = load / scale
        self._solver.setTolerances(rtol=accuracy, atol=1e-30, max_it=limit)
        self._solver.solve(self._load, self._solution)
        self.iterations = self._solver.getIterationNumber()
        return scale * self._solution.array_r, self._solver.getConvergedReason() > 0

    def is_positive(self, noise: Array, limit: int) -> bool | None:
        """See `probe_curvature`."""
        self._load.array[:] = noise
        self._solver.setUp()
        return probe_curvature(self._matrix, self._pc, self._load, self._solution, limit)

    def close(self) -> None:
        for part in (self._pc, self._solver, self._matrix, self._solution, self._load):
            part.destroy()
