"""The linear system of a Newton iteration, in PETSc."""

import numpy as np
from petsc4py import PETSc

from duhem.material.contract import Array, Indices
from duhem.material.parallel import Comm


class LinearSystem:
    """Sums cell matrices and solves with them."""

    def __init__(self, comm: Comm, equations: Indices, owned: int, symmetric: bool) -> None:
        """`equations`, (cells, n), gives the global row of each cell value, or −1 to drop it.

        Rows are numbered rank by rank, and this rank has `owned` of them.
        """
        self._comm, self._symmetric = comm, symmetric
        self._empty = comm.allreduce(owned) == 0
        numbers, n = equations.astype(PETSc.IntType), equations.shape[1]
        rows, columns = np.repeat(numbers, n), np.tile(numbers, n).ravel()
        self._matrix = sparse_matrix(comm, owned, rows, columns, symmetric)
        self._solution, self._load = self._matrix.createVecs()
        self._solver = direct_solver(self._matrix, self._symmetric)

    def solve(self, stiffness: Array, load: Array) -> Array | None:
        """This rank's rows of the solution, for cell matrices (cells, n, n) and its rows of load.

        Collective. None, on all ranks, if the solver failed.
        """
        if self._empty:
            return load
        if not all(self._comm.allgather(bool(np.isfinite(stiffness).all()))):
            return None
        self._matrix.setValuesCOO(stiffness.ravel(), PETSc.InsertMode.INSERT_VALUES)
        self._load.array[:] = load
        self._solver.solve(self._load, self._solution)
        solution: Array = self._solution.array_r.copy()
        solved = self._solver.getConvergedReason() > 0 and np.isfinite(solution).all()
        if all(self._comm.allgather(bool(solved))):
            return solution
        # PETSc remembers most failures of a factorisation, and would fail the retry too.
        self._solver.destroy()
        self._solver = direct_solver(self._matrix, self._symmetric)
        return None


def sparse_matrix(
    comm: Comm, owned: int, rows: Indices, columns: Indices, symmetric: bool
) -> PETSc.Mat:
    """A matrix with room for this rank's entries, which `setValuesCOO` takes in the same order."""
    matrix = PETSc.Mat().create(comm)
    matrix.setSizes(((owned, None), (owned, None)))
    matrix.setType("aij")
    matrix.setPreallocationCOO(rows, columns)
    matrix.setOption(PETSc.Mat.Option.SYMMETRIC, symmetric)
    matrix.setOption(PETSc.Mat.Option.SYMMETRY_ETERNAL, True)
    return matrix


def direct_solver(matrix: PETSc.Mat, symmetric: bool) -> PETSc.KSP:
    solver = PETSc.KSP().create(matrix.getComm())
    solver.setOperators(matrix)
    solver.setType("preonly")
    pc = solver.getPC()
    pc.setType("cholesky" if symmetric else "lu")
    pc.setFactorSolverType("mumps")
    pc.setFactorSetUpSolverType()
    factor = pc.getFactorMatrix()
    factor.setMumpsIcntl(7, 5)  # METIS, whose ordering is the same in every run
    factor.setMumpsIcntl(14, 100)  # room for the pivoting that a soft tangent needs
    # It is a new reference, which would keep the factors alive after the solver is destroyed.
    factor.destroy()
    pc.destroy()
    return solver
