"""The choice of a linear solver for a structure, and how long its preconditioner is kept."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from petsc4py import PETSc
from scipy import sparse
from scipy.linalg import lapack

from duhem.base.parallel import Comm
from duhem.fem.core.krylov import probe_curvature
from duhem.fem.core.memory import Resources
from duhem.fem.core.sparse import direct_solver, negative_pivots
from duhem.fem.stepping.problem import ESTIMATE_ACCURACY
from duhem.fem.structure.linear.matrices import Matrices
from duhem.fem.structure.linear.options import Solver
from duhem.fem.structure.linear.petsc_options import PREFIX, case_options, read_options

DIRECT_LIMIT = {2: 2_000_000, 3: 30_000}
"""The most unknowns that are factorised by default, by the mesh's dimension."""

_MAX_ITERATIONS = 2000
_INDEFINITE = (
    PETSc.KSP.ConvergedReason.DIVERGED_INDEFINITE_MAT,
    PETSc.KSP.ConvergedReason.DIVERGED_INDEFINITE_PC,
)
_SMALL = 8000
"""With fewer unknowns than this, factors are cheap and are not reused for later matrices."""
_SLOW_ITERATIONS_PER_DIGIT = 15
"""More iterations than this for each digit indicate a slender or a nearly incompressible body."""
_TIGHT_ACCURACY = 1e-5
"""The relative residual for such bodies, whose stiff modes dominate it and hide the soft ones."""
_MULTIGRID_SETUP = 12
"""The cost of forming the coarse matrices again, in iterations."""


@dataclass(frozen=True)
class Plan:
    """The method that a structure's linear solver starts with: "direct" or "multigrid"."""

    method: str
    may_factorise: bool
    """Whether multigrid that stalls gives way to factors."""
    factorisation_cost: float
    """The cost of factorising, in iterations with the factors, or zero if reuse gains little."""

    @classmethod
    def of(cls, comm: Comm, size: int, dim: int, settings: Solver) -> "Plan":
        """Collective."""
        resources, method = Resources.of(comm), settings.method
        factor_bytes = 8 * (40 * size ** (4 / 3) if dim == 3 else 300 * size)
        fits = factor_bytes < resources.ranks * resources.memory
        if method == "auto":
            method = "direct" if fits and size <= DIRECT_LIMIT[dim] else "multigrid"
        cost = size ** (2 / 3) / 30 if dim == 3 and size > _SMALL else 0.0
        return cls(method, settings.method == "auto" and fits and not settings.petsc, cost)


class LinearSolver:
    """A Krylov method, preconditioned by factors or by multigrid. Every method is collective.

    A preconditioner is reused for later matrices until the extra iterations have cost as much as a
    new one. It is made from the symmetric part of the matrix, so that it also tells whether that is
    positive definite. All decisions rest on counts, not on clocks, so a run can be repeated
    exactly.
    """

    def __init__(
        self, matrices: Matrices, plan: Plan, options: Mapping[str, Any], source: str
    ) -> None:
        """`options` are PETSc's. `close` must follow."""
        self._matrices, self._symmetric = matrices, matrices.symmetric
        self._method, self._may_factorise = plan.method, plan.may_factorise
        self._factorisation_cost = plan.factorisation_cost
        self._options, self._source = options, source
        self._comm = matrices.full.getComm().tompi4py()
        self._solver: PETSc.KSP | None = None
        self._version = -1
        """The version of the matrix from which the preconditioner was made."""
        self._iterations, self._iterations_per_digit, self._extra_iterations = 0, 0.0, math.inf
        self._softness = math.inf
        """The largest ratio of the mean diagonal to the stiffness along any solution so far."""

    @property
    def description(self) -> dict[str, object]:
        return {
            "method": self._method,
            "symmetric": self._symmetric,
            "iterations": self._iterations,
        }

    def solve(self, load: PETSc.Vec, solution: PETSc.Vec, accuracy: float) -> bool:
        """Whether the residual fell to at most `accuracy` times the load."""
        direct = self._method == "direct"
        if direct and accuracy < ESTIMATE_ACCURACY:
            accuracy = min(accuracy, max(_TIGHT_ACCURACY, self._softness**-0.5))
        elif not direct and self._iterations_per_digit > _SLOW_ITERATIONS_PER_DIGIT:
            accuracy = min(accuracy, _TIGHT_ACCURACY)
        digits = -math.log10(accuracy)
        expected = 1 if direct and self._symmetric else self._iterations_per_digit * digits
        limit = int(2 * expected + self._setup_cost)
        if self._can_reuse and (iterations := self._try(load, solution, accuracy, limit, True)):
            self._extra_iterations += max(0, iterations - expected)
            return True
        if iterations := self._try(load, solution, accuracy, self._limit, False):
            self._iterations_per_digit, self._extra_iterations = iterations / digits, 0.0
            return True
        # PETSc remembers most failures of a factorisation, and would fail the retry too.
        self.close()
        if direct or not self._may_factorise:
            return False
        self._method = "direct"
        return self.solve(load, solution, accuracy)

    def is_positive_definite(self, noise: PETSc.Vec, scratch: PETSc.Vec) -> bool:
        """Whether the symmetric part is positive definite. `noise` is a random load."""
        direct = self._method == "direct"
        for renew in (False, True) if self._can_reuse else (True,):
            solver = self._solver = self._solver or self._start()
            with _preconditioner(solver) as pc:
                self._prepare(pc, reuse=not renew)
                pc.setUp()
                if any(self._comm.allgather(pc.getFailedReason() != 0)):
                    break
                positive = not negative_pivots(pc) if direct else _coarse_is_positive(pc)
                if renew and (direct or not positive):
                    self._extra_iterations = 0.0
                    return positive
                limit = (
                    self._limit
                    if renew
                    else int(10 * self._iterations_per_digit + self._setup_cost)
                )
                if not self._symmetric:
                    self._matrices.update_symmetric_part()
                matrix = self._matrices.full if self._symmetric else self._matrices.symmetric_part
                verdict = probe_curvature(matrix, pc, noise, scratch, limit) if positive else None
            if verdict is not None:
                return verdict
        self.close()
        if direct or not self._may_factorise:
            return False
        self._method = "direct"
        return self.is_positive_definite(noise, scratch)

    @property
    def _setup_cost(self) -> float:
        """The cost of a new preconditioner, in iterations."""
        return self._factorisation_cost if self._method == "direct" else _MULTIGRID_SETUP

    @property
    def _can_reuse(self) -> bool:
        """Whether the preconditioner of an earlier matrix is still worth a try."""
        old = self._version != self._matrices.version
        return old and self._extra_iterations < self._setup_cost and not self._options

    @property
    def _limit(self) -> int:
        """The iterations after which a new preconditioner has failed."""
        if self._method == "direct":
            return 10 if self._symmetric else 300
        # Multigrid suffers from thin parts and near incompressibility, and factors do not.
        return int(150 + 3 * self._factorisation_cost) if self._may_factorise else _MAX_ITERATIONS

    def close(self) -> None:
        if self._solver is not None:
            self._solver.destroy()
        self._solver, self._extra_iterations, self._version = None, math.inf, -1

    def _try(
        self, load: PETSc.Vec, solution: PETSc.Vec, accuracy: float, limit: int, reuse: bool
    ) -> int:
        """The number of iterations, at least one, or zero if they failed."""
        options, first = self._options, self._solver is None
        # The levels of multigrid read their options only when they are first used.
        with case_options(options if first else {}, f"{self._source}, [solver]"):
            solver = self._solver = self._solver or self._start()
            most = options.get("ksp_max_it", _MAX_ITERATIONS) if options else limit
            solver.setTolerances(
                rtol=options.get("ksp_rtol", accuracy), atol=0, divtol=1e20, max_it=most
            )
            with _preconditioner(solver) as pc:
                self._prepare(pc, reuse)
            solver.solve(load, solution)
        iterations, reason = solver.getIterationNumber(), solver.getConvergedReason()
        if solver.getType() == "cg" and reason in _INDEFINITE:
            # An unstable equilibrium must be found before it can be left.
            solver.setType("fgmres")
            solver.setPCSide(PETSc.PC.Side.RIGHT)
            read_options(solver)
            solver.solve(load, solution)
            iterations += solver.getIterationNumber()
            reason = solver.getConvergedReason()
            solver.setType("cg")
            solver.setPCSide(PETSc.PC.Side.LEFT)
        self._iterations += iterations
        solved = reason > 0 and np.isfinite(solution.array_r).all()
        if not all(self._comm.allgather(solved)):
            return 0
        if work := abs(solution.dot(load)):
            softness = self._matrices.scale * solution.dot(solution) / work
            self._softness = (
                softness if self._softness == math.inf else max(softness, self._softness)
            )
        return max(1, int(iterations))

    def _prepare(self, pc: PETSc.PC, reuse: bool) -> None:
        """Unless told to `reuse` the preconditioner, PETSc makes a new one for a new matrix."""
        pc.setReusePreconditioner(reuse)
        if not reuse:
            self._matrices.update_symmetric_part()
            self._version = self._matrices.version

    def _start(self) -> PETSc.KSP:
        full, symmetric_part = self._matrices.full, self._matrices.symmetric_part
        if self._method == "direct":
            solver = direct_solver(symmetric_part)
            solver.setType("fgmres")
        else:
            solver = PETSc.KSP().create(self._comm)
            solver.setType("cg" if self._symmetric else "gmres")
            solver.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)
            with _preconditioner(solver) as pc:
                pc.setType("gamg")
                pc.setUseAmat(self._symmetric)
        solver.setOperators(full, full if "pc_type" in self._options else symmetric_part)
        solver.setOptionsPrefix(PREFIX)
        read_options(solver)
        return solver


@contextmanager
def _preconditioner(solver: PETSc.KSP) -> Iterator[PETSc.PC]:
    """The solver's preconditioner. The reference is dropped afterwards, or it would leak."""
    pc = solver.getPC()
    try:
        yield pc
    finally:
        pc.destroy()


def _coarse_is_positive(pc: PETSc.PC) -> bool:
    """Whether multigrid's coarsest matrix is positive definite. If not, nor is the fine one."""
    coarse = pc.getMGCoarseSolve()
    references = coarse.getOperators()
    matrix = references[1]
    starts, columns, values = matrix.getValuesCSR()
    rows = sparse.csr_array((values, columns, starts), (len(starts) - 1, matrix.size[1]))
    dense = np.vstack(matrix.getComm().tompi4py().allgather(rows.toarray()))
    for each in (*references, coarse):
        each.destroy()
    return bool(lapack.dpotrf(dense)[1] == 0)
