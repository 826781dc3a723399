"""PETSc's sparse matrices and their factorisation."""

from petsc4py import PETSc

from duhem.base.arrays import Indices
from duhem.base.parallel import Comm

_NEGATIVE_CURVATURE = PETSc.KSP.ConvergedReason.DIVERGED_INDEFINITE_MAT


def sparse_matrix(comm: Comm, owned: int, rows: Indices, columns: Indices) -> PETSc.Mat:
    """A symmetric one with room for this rank's entries, which `setValuesCOO` takes in order."""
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


def probe_curvature(
    matrix: PETSc.Mat, pc: PETSc.PC, noise: PETSc.Vec, result: PETSc.Vec, limit: int
) -> bool | None:
    """Whether a symmetric matrix is positive definite, or None if this preconditioner cannot tell.

    Conjugate gradients cannot reduce the part of a load that lies along a negative mode, unless
    they meet a direction of negative curvature. A random load has a part along every mode. `pc`
    must be positive itself.
    """
    solver = PETSc.KSP().create(matrix.getComm())
    solver.setType("cg")
    solver.setNormType(PETSc.KSP.NormType.NATURAL)
    solver.setTolerances(rtol=1e-3, atol=0, divtol=1e20, max_it=limit)
    solver.setOperators(matrix)
    own = solver.getPC()
    own.setType("python")
    own.setPythonContext(_Borrowed(pc))
    solver.solve(noise, result)
    reason = solver.getConvergedReason()
    own.destroy()
    solver.destroy()
    return True if reason > 0 else False if reason == _NEGATIVE_CURVATURE else None


class _Borrowed:
    """Another solver's preconditioner, which PETSc must not set up again."""

    def __init__(self, pc: PETSc.PC) -> None:
        self._pc = pc

    def apply(self, _: object, x: PETSc.Vec, y: PETSc.Vec) -> None:
        self._pc.apply(x, y)


def direct_solver(matrix: PETSc.Mat) -> PETSc.KSP:
    """LDLᵀ of a symmetric matrix, which need not be positive."""
    solver = PETSc.KSP().create(matrix.getComm())
    solver.setOperators(matrix)
    solver.setType("preonly")
    pc = solver.getPC()
    pc.setType("cholesky")
    pc.setFactorSolverType("mumps")
    pc.setFactorSetUpSolverType()
    factor = pc.getFactorMatrix()
    factor.setMumpsIcntl(7, 5)  # METIS, whose ordering is the same in every run
    factor.setMumpsIcntl(14, 100)  # room for the pivoting that a soft tangent needs
    factor.setMumpsIcntl(13, 1)  # or the last front's negative pivots are not counted in parallel
    # It is a new reference, which would keep the factors alive after the solver is destroyed.
    factor.destroy()
    pc.destroy()
    return solver
