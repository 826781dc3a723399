"""The linear system of a Newton iteration, in PETSc."""

from typing import Protocol

import numpy as np
from petsc4py import PETSc

from duhem.material.contract import Array, Indices
from duhem.material.parallel import Comm

_KRYLOV_TOLERANCE = 1e-3
_KRYLOV_ITERATIONS = 2000


class Preconditioner(Protocol):
    def update(self, stiffness: Array) -> None:
        """Adapt to new cell matrices."""

    def apply(self, pc: PETSc.PC, residual: PETSc.Vec, correction: PETSc.Vec) -> None:
        """PETSc's hook for an approximate, symmetric and positive inverse."""


class LinearSystem:
    """Sums cell matrices and solves with them: by MUMPS, or by Krylov with a preconditioner."""

    def __init__(
        self,
        comm: Comm,
        equations: Indices,
        owned: int,
        symmetric: bool,
        preconditioner: Preconditioner | None = None,
    ) -> None:
        """`equations`, (cells, n), gives the global row of each cell value, or −1 to drop it.

        Rows are numbered rank by rank, and this rank has `owned` of them.
        """
        self._comm, self._symmetric = comm, symmetric
        self._empty = comm.allreduce(owned) == 0
        self._preconditioner = preconditioner
        self._matrix = PETSc.Mat().create(comm)
        self._matrix.setSizes(((owned, None), (owned, None)))
        self._matrix.setType("aij")
        numbers, n = equations.astype(PETSc.IntType), equations.shape[1]
        self._matrix.setPreallocationCOO(np.repeat(numbers, n), np.tile(numbers, n).ravel())
        self._matrix.setOption(PETSc.Mat.Option.SYMMETRIC, symmetric)
        self._matrix.setOption(PETSc.Mat.Option.SYMMETRY_ETERNAL, True)
        self._solution, self._load = self._matrix.createVecs()
        self._solver = self._new_solver()

    def solve(self, stiffness: Array, load: Array) -> Array | None:
        """This rank's rows of the solution, for cell matrices (cells, n, n) and its rows of load.

        Collective. None, on all ranks, if the solver failed.
        """
        if self._empty:
            return load
        if not all(self._comm.allgather(bool(np.isfinite(stiffness).all()))):
            return None
        self._matrix.setValuesCOO(stiffness.ravel(), PETSc.InsertMode.INSERT_VALUES)
        if self._preconditioner is not None:
            self._preconditioner.update(stiffness)
        self._load.array[:] = load
        self._solver.solve(self._load, self._solution)
        solution: Array = self._solution.array_r.copy()
        solved = self._solver.getConvergedReason() > 0 and np.isfinite(solution).all()
        if all(self._comm.allgather(bool(solved))):
            return solution
        # PETSc remembers most failures of a factorisation, and would fail the retry too.
        self._solver.destroy()
        self._solver = self._new_solver()
        return None

    def _new_solver(self) -> PETSc.KSP:
        solver = PETSc.KSP().create(self._comm)
        solver.setOperators(self._matrix)
        pc = solver.getPC()
        if self._preconditioner is None:
            solver.setType("preonly")
            pc.setType("cholesky" if self._symmetric else "lu")
            pc.setFactorSolverType("mumps")
            pc.setFactorSetUpSolverType()
            factor = pc.getFactorMatrix()
            factor.setMumpsIcntl(7, 5)  # METIS, whose ordering is the same in every run
            factor.setMumpsIcntl(14, 100)  # room for the pivoting that a soft tangent needs
        else:
            # Not conjugate gradients: perfect plasticity can make the tangent indefinite.
            solver.setType("minres" if self._symmetric else "bcgs")
            solver.setTolerances(rtol=_KRYLOV_TOLERANCE, atol=0, max_it=_KRYLOV_ITERATIONS)
            pc.setType("python")
            pc.setPythonContext(self._preconditioner)
        return solver
