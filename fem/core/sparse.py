"""PETSc's sparse matrices and their factorisation."""

from petsc4py import PETSc

from duhem.base.arrays import Indices
from duhem.base.parallel import Comm


def sparse_matrix(comm: Comm, owned: int, rows: Indices, columns: Indices) -> PETSc.Mat:
    """A symmetric matrix preallocated for these entries, which `setValuesCOO` takes in order."""
    matrix = PETSc.Mat().create(comm)
    matrix.setSizes(((owned, None), (owned, None)))
    matrix.setType("aij")
    matrix.setPreallocationCOO(rows, columns)
    matrix.setOption(PETSc.Mat.Option.SYMMETRIC, True)
    matrix.setOption(PETSc.Mat.Option.SYMMETRY_ETERNAL, True)
    return matrix


def negative_pivots(pc: PETSc.PC) -> int:
    """How many eigenvalues of the matrix that `direct_solver` factorised are negative."""
    factor = pc.getFactorMatrix()
    count = factor.getMumpsInfog(12)
    factor.destroy()
    return int(count)


def direct_solver(matrix: PETSc.Mat) -> PETSc.KSP:
    """A solver by the LDLᵀ factors of a symmetric matrix, which need not be positive definite."""
    solver = PETSc.KSP().create(matrix.getComm())
    solver.setOperators(matrix)
    solver.setType("preonly")
    pc = solver.getPC()
    pc.setType("cholesky")
    pc.setFactorSolverType("mumps")
    pc.setFactorSetUpSolverType()
    factor = pc.getFactorMatrix()
    factor.setMumpsIcntl(7, 5)  # METIS, whose ordering is the same in every run
    factor.setMumpsIcntl(14, 100)  # memory for the pivoting that a soft tangent needs
    factor.setMumpsIcntl(13, 1)  # or the last front's negative pivots are not counted in parallel
    # It is a new reference, which would keep the factors alive after the solver is destroyed.
    factor.destroy()
    pc.destroy()
    return solver
