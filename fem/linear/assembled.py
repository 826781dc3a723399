"""A stiffness as one of PETSc's matrices, and the preconditioners that PETSc makes from that."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from petsc4py import PETSc
from scipy import sparse
from scipy.linalg import lapack

from duhem.base.arrays import Array
from duhem.base.parallel import Comm
from duhem.fem.core.krylov import default_options
from duhem.fem.linear.stiffness import Stiffness

_PREFIX = "duhem_factors_"
_LEAST_COST, _FLOPS_PER_ENTRY = 7.0, 36.0
"""Factorising takes as long as so many iterations, and one more for so many operations on each
entry of the factors. This is within a tenth or so for blocks, beams and plates."""


class Assembled:
    """The nodes' part of a stiffness, or of its symmetric part. Collective, `close` included."""

    def __init__(self, of: Stiffness, symmetric_part: bool = True) -> None:
        self._of, blocks = of, of.matrix
        self._symmetric = symmetric_part or blocks.symmetric
        width, numbers = blocks.width, blocks.nodes.numbers.astype(PETSc.IntType)
        own = np.arange(width, dtype=PETSc.IntType)
        rows, columns = np.broadcast_arrays(
            width * numbers[blocks.graph.rows, None, None] + own[:, None],
            width * numbers[blocks.graph.columns, None, None] + own,
        )
        self._untied = self.matrix = PETSc.Mat().create(of.comm)
        self.matrix.setSizes([(of.nodal, None)] * 2, width)
        self.matrix.setType("aij")
        self.matrix.setPreallocationCOO(np.append(rows, columns), np.append(columns, rows))
        if of.ties:
            self.matrix = self._untied.ptap(of.ties.matrix)
        self.matrix.setOption(PETSc.Mat.Option.SYMMETRIC, self._symmetric)
        self.matrix.setOption(PETSc.Mat.Option.SYMMETRY_ETERNAL, True)
        self.load, self.solution = self.matrix.createVecs()

    def update(self) -> None:
        of, halves = self._of, self._of.matrix.halves(self._symmetric)
        self._untied.setValuesCOO(halves.ravel(), PETSc.InsertMode.INSERT_VALUES)
        if of.ties:
            self._untied.ptap(of.ties.matrix, self.matrix)
        rows = of.fixed + of.matrix.width * of.matrix.nodes.first
        self.matrix.zeroRowsColumns(rows.astype(PETSc.IntType), of.scale)
        self.load.array[:] = of.nodal_springs().ravel()
        self.matrix.setDiagonal(self.load, PETSc.InsertMode.ADD_VALUES)

    def solver(self, method: str, prefix: str) -> PETSc.KSP:
        """With MUMPS's LDLᵀ factors if the method is "direct", and else with GAMG."""
        solver = PETSc.KSP().create(self._of.comm)
        solver.setOperators(self.matrix)
        solver.setOptionsPrefix(prefix)
        with preconditioner(solver) as pc:
            if method == "direct":
                pc.setType("cholesky")
                pc.setFactorSolverType("mumps")
            else:
                pc.setType("gamg")
                self.load.array[:] = self._of.positions[:, : self._of.matrix.width].ravel()
                modes = PETSc.NullSpace().createRigidBody(self.load)
                self.matrix.setNearNullSpace(modes)
                modes.destroy()
        return solver

    def close(self) -> None:
        for each in (self.load, self.solution, self.matrix, self._untied):
            each.destroy()


class PetscPreconditioner:
    """A `Preconditioner` by factors, which need not be positive definite, or by GAMG."""

    def __init__(self, of: Stiffness, method: str, single: bool = False) -> None:
        self._comm, self._direct, self._assembled = of.comm, method == "direct", Assembled(of)
        self._solver = self._assembled.solver(method, _PREFIX)
        self._options = mumps_options(of.comm) | ({"pc_precision": "single"} if single else {})
        self._pc = self._solver.getPC()
        self.cost = 0.0
        """That of the last factors, in iterations with them."""

    def update(self) -> bool | None:
        self._assembled.update()
        with default_options(_PREFIX, self._options):
            self._pc.setUp()
        if any(self._comm.allgather(self._pc.getFailedReason() != 0)):
            return None
        if not self._direct:
            return _coarse_is_positive(self._pc)
        factor = self._pc.getFactorMatrix()
        negative, entries = factor.getMumpsInfog(12), factor.getMumpsInfog(29)
        entries = max(entries, -1e6 * entries, 1)  # MUMPS gives a large count as negative millions.
        self.cost = _LEAST_COST + factor.getMumpsRinfog(3) / entries / _FLOPS_PER_ENTRY
        factor.destroy()
        return not negative

    def apply(self, load: Array) -> Array:
        self._assembled.load.array[:] = load
        self._pc.apply(self._assembled.load, self._assembled.solution)
        return np.array(self._assembled.solution.array_r)

    def close(self) -> None:
        self._pc.destroy()
        self._solver.destroy()
        self._assembled.close()


@contextmanager
def preconditioner(solver: PETSc.KSP) -> Iterator[PETSc.PC]:
    """The solver's preconditioner. The reference is dropped afterwards, or it would leak."""
    pc = solver.getPC()
    try:
        yield pc
    finally:
        pc.destroy()


def mumps_options(comm: Comm) -> dict[str, object]:
    """MUMPS reads them when it first analyses a matrix."""
    options: dict[str, object] = {
        "mat_mumps_icntl_7": 5,  # METIS, whose ordering is the same in every run
        "mat_mumps_icntl_14": 100,  # memory for the pivoting that a soft tangent needs
        "mat_mumps_icntl_13": 1,  # or the last front's negative pivots are not counted in parallel
    }
    # Its analysis by blocks can deadlock between two machines.
    return options | ({"mat_mumps_icntl_15": 0} if comm.size > 1 else {})


def _coarse_is_positive(pc: PETSc.PC) -> bool:
    """Whether GAMG's coarsest matrix is positive definite. If not, nor is the fine one."""
    coarse = pc.getMGCoarseSolve()
    references = coarse.getOperators()
    matrix = references[1]
    starts, columns, values = matrix.getValuesCSR()
    rows = sparse.csr_array((values, columns, starts), (len(starts) - 1, matrix.size[1]))
    dense = np.vstack(matrix.getComm().tompi4py().allgather(rows.toarray()))
    for each in (*references, coarse):
        each.destroy()
    return bool(lapack.dpotrf(dense)[1] == 0)
