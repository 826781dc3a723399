"""Krylov solvers, for operators that are functions."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
from petsc4py import PETSc
from scipy.linalg.blas import get_blas_funcs

from duhem.base.arrays import Array
from duhem.base.parallel import Comm
from duhem.fem.core.reductions import global_dot, global_max_norm

MAX_ITERATIONS = 2000
LONG_GMRES = {"ksp_gmres_restart": 300, "ksp_gmres_cgs_refinement_type": "refine_ifneeded"}
"""Near a bifurcation, GMRES stalls if it restarts soon or its vectors drift from orthogonal."""
_PREFIX = "duhem_krylov_"
_NEGATIVE_CURVATURE = PETSc.KSP.ConvergedReason.DIVERGED_INDEFINITE_MAT
_INDEFINITE = _NEGATIVE_CURVATURE, PETSc.KSP.ConvergedReason.DIVERGED_INDEFINITE_PC

Operator = Callable[[Array], Array | tuple[Array, ...]]
"""A linear map of this rank's entries of a vector, whose result may be in parts of any shape. It is
called on all ranks together."""


def joined(parts: Array | tuple[Array, ...], room: Array) -> Array:
    """The result of an `Operator`, in that room."""
    return np.concatenate(parts if isinstance(parts, tuple) else [parts], axis=None, out=room)


def conjugate_gradients(
    comm: Comm,
    multiply: Operator,
    precondition: Operator,
    load: Array,
    precision: type[np.floating],
    accuracy: float,
    limit: int,
) -> tuple[Array, Array] | None:
    """A solution and its residual, or None if the matrix is not positive or `limit` is reached.

    Its vectors may be in single precision, which PETSc's may not. `accuracy` is in the norm of the
    preconditioner. Collective.
    """
    scale = global_max_norm(comm, load) or 1.0
    x, residual, direction, room = np.zeros((4, len(load)), precision)
    np.divide(load, scale, out=residual)
    add, first, last = get_blas_funcs("axpy", [x]), None, math.inf
    for _ in range(limit):
        size = global_dot(comm, residual, joined(precondition(residual), room))
        first = size if first is None else first
        if abs(size) <= accuracy**2 * first < math.inf:
            return np.multiply(scale, x, dtype=float), np.multiply(scale, residual, dtype=float)
        direction, room, last = add(direction, room, a=size / last), direction, size
        curvature = global_dot(comm, direction, joined(multiply(direction), room))
        if not 0 < curvature < math.inf:
            break
        step = size / curvature
        x, residual = add(direction, x, a=step), add(room, residual, a=-step)
    return None


class _Shell:
    """The hooks of a PETSc matrix, and of a preconditioner."""

    def __init__(self, operator: Operator) -> None:
        self._operator = operator

    def mult(self, _: object, x: PETSc.Vec, y: PETSc.Vec) -> None:
        joined(self._operator(x.array_r), y.array_w)

    apply = mult


class Krylov:
    """A preconditioned Krylov method, of PETSc's type `method`, on `owned` entries of this rank.

    Every method is collective, and `close` must be called: PETSc frees nothing on its own.
    """

    def __init__(
        self,
        comm: Comm,
        owned: int,
        method: str,
        multiply: Operator,
        precondition: Operator,
        options: Mapping[str, object] | None = None,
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
        if options:
            self._solver.setOptionsPrefix(_PREFIX)
            with default_options(_PREFIX, options):
                self._solver.setFromOptions()
        self.iterations, self.met_indefinite = 0, False
        """Those of the last solve, and whether it gave up since a matrix was not definite."""

    def solve(self, load: Array, accuracy: float, limit: int) -> tuple[Array, bool]:
        """An approximate solution, and whether its residual fell to `accuracy` of the load's."""
        # A load of order one keeps single-precision operators clear of underflow.
        scale = global_max_norm(self._comm, load) or 1.0
        self._load.array[:] = load / scale
        self._solver.setTolerances(rtol=accuracy, atol=1e-30, divtol=1e20, max_it=limit)
        self._solver.solve(self._load, self._solution)
        self.iterations, reason = self._solver.its, self._solver.getConvergedReason()
        self.met_indefinite = reason in _INDEFINITE
        return scale * self._solution.array_r, reason > 0

    def is_positive_definite(self, noise: Array, limit: int) -> bool | None:
        """`_probe_curvature` with the random load `noise`, for at most `limit` iterations."""
        self._load.array[:] = noise
        self._solver.setUp()
        return _probe_curvature(self._matrix, self._pc, self._load, self._solution, limit)

    def release(self) -> None:
        """Free the method's vectors until the next solve."""
        self._solver.reset()
        self._solver.setOperators(self._matrix)

    def close(self) -> None:
        for part in (self._pc, self._solver, self._matrix, self._solution, self._load):
            part.destroy()


@contextmanager
def default_options(prefix: str, defaults: Mapping[str, object]) -> Iterator[None]:
    """Hold these in PETSc's global table, where it has none of the name with this prefix."""
    database = PETSc.Options(prefix)
    added = {key: value for key, value in defaults.items() if key not in database}
    for key, value in added.items():
        database[key] = value
    try:
        yield
    finally:
        for key in added:
            del database[key]


def _probe_curvature(
    matrix: PETSc.Mat, pc: PETSc.PC, noise: PETSc.Vec, result: PETSc.Vec, limit: int
) -> bool | None:
    """Whether a symmetric matrix is positive definite, or None if this preconditioner cannot tell.

    Conjugate gradients cannot reduce the part of a load that lies along a negative mode without
    meeting a direction of negative curvature. The random load `noise` has a part along every mode.
    `pc` must itself be positive definite. `result` is overwritten.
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
