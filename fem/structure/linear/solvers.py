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

from duhem.base.errors import InputError
from duhem.base.parallel import Comm
from duhem.fem.core.memory import Room
from duhem.fem.core.sparse import direct_solver, negative_pivots, probe_curvature
from duhem.fem.stepping.problem import ESTIMATE
from duhem.fem.structure.linear.matrices import Matrices
from duhem.fem.structure.linear.options import Solver

DIRECT_LIMIT = {2: 2_000_000, 3: 30_000}
"""The most unknowns that are factorised by default, by the mesh's dimension."""

_PREFIX = "duhem_"
_MOST_ITERATIONS = 2000
_INDEFINITE = (
    PETSc.KSP.ConvergedReason.DIVERGED_INDEFINITE_MAT,
    PETSc.KSP.ConvergedReason.DIVERGED_INDEFINITE_PC,
)
_GMRES = {"ksp_gmres_restart": 300, "ksp_gmres_cgs_refinement_type": "refine_ifneeded"}
"""Near a bifurcation, GMRES stalls if it restarts soon or its vectors drift from orthogonal."""
_SMALL = 8000
"""Below so many unknowns, factors are not worth keeping."""
_SLOW_PACE = 15
"""More iterations than this for each digit are the sign of a slender or a rubbery body."""
_CAREFUL = 1e-5
"""The accuracy for those: stiff modes fill a residual and hide the soft ones."""
_MULTIGRID_SETUP = 12
"""The cost of forming the coarse matrices again, in iterations."""


@dataclass(frozen=True)
class Plan:
    method: str
    may_factorise: bool
    """Whether multigrid that stalls gives way to factors."""
    factorisation: float
    """Its cost, in iterations with its factors, or zero where keeping them gains little."""

    @classmethod
    def of(cls, comm: Comm, size: int, dim: int, settings: Solver) -> "Plan":
        """Collective."""
        room, method = Room.of(comm), settings.method
        fits = 8 * (40 * size ** (4 / 3) if dim == 3 else 300 * size) < room.ranks * room.memory
        if method == "auto":
            method = "direct" if fits and size <= DIRECT_LIMIT[dim] else "multigrid"
        cost = size ** (2 / 3) / 30 if dim == 3 and size > _SMALL else 0.0
        return cls(method, settings.method == "auto" and fits and not settings.petsc, cost)


class LinearSolver:
    """A Krylov method, with factors or with multigrid. Every method is collective.

    A preconditioner serves later matrices too, until the extra iterations have cost as much as a
    new one. All decisions rest on counts, not on clocks, so a run can be repeated exactly. It is
    made from the symmetric part of the matrix, so that it also tells whether that is positive.
    """

    def __init__(
        self, matrices: Matrices, plan: Plan, options: Mapping[str, Any], source: str
    ) -> None:
        """`options` are PETSc's. `close` must follow."""
        self._matrices, self._symmetric = matrices, matrices.symmetric
        self._method, self._may_factorise = plan.method, plan.may_factorise
        self._factorisation, self._given, self._source = plan.factorisation, options, source
        self._comm = matrices.whole.getComm().tompi4py()
        self._solver: PETSc.KSP | None = None
        self._version = -1
        """That of the matrix from which the preconditioner was made."""
        self._iterations, self._pace, self._wasted = 0, 0.0, math.inf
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
        if direct and accuracy < ESTIMATE:
            accuracy = min(accuracy, max(_CAREFUL, self._softness**-0.5))
        elif not direct and self._pace > _SLOW_PACE:
            accuracy = min(accuracy, _CAREFUL)
        digits = -math.log10(accuracy)
        expected = 1 if direct and self._symmetric else self._pace * digits
        limit = int(2 * expected + self._setup)
        if self._is_kept and (spent := self._try(load, solution, accuracy, limit, True)):
            self._wasted += max(0, spent - expected)
            return True
        if spent := self._try(load, solution, accuracy, self._limit, False):
            self._pace, self._wasted = spent / digits, 0.0
            return True
        # PETSc remembers most failures of a factorisation, and would fail the retry too.
        self.close()
        if direct or not self._may_factorise:
            return False
        self._method = "direct"
        return self.solve(load, solution, accuracy)

    def is_positive(self, noise: PETSc.Vec, scratch: PETSc.Vec) -> bool:
        """Whether the symmetric part is positive definite. `noise` is a random load."""
        direct = self._method == "direct"
        for renew in (False, True) if self._is_kept else (True,):
            solver = self._solver = self._solver or self._start()
            with _preconditioner(solver) as pc:
                self._prepare(pc, reuse=not renew)
                pc.setUp()
                if any(self._comm.allgather(pc.getFailedReason() != 0)):
                    break
                positive = not negative_pivots(pc) if direct else _coarse_is_positive(pc)
                if renew and (direct or not positive):
                    self._wasted = 0.0
                    return positive
                limit = self._limit if renew else int(10 * self._pace + self._setup)
                if not self._symmetric:
                    self._matrices.renew_part()
                matrix = self._matrices.whole if self._symmetric else self._matrices.part
                verdict = probe_curvature(matrix, pc, noise, scratch, limit) if positive else None
            if verdict is not None:
                return verdict
        self.close()
        if direct or not self._may_factorise:
            return False
        self._method = "direct"
        return self.is_positive(noise, scratch)

    @property
    def _setup(self) -> float:
        """The cost of a new preconditioner, in iterations."""
        return self._factorisation if self._method == "direct" else _MULTIGRID_SETUP

    @property
    def _is_kept(self) -> bool:
        """Whether the preconditioner of an earlier matrix is still worth a try."""
        old = self._version != self._matrices.version
        return old and self._wasted < self._setup and not self._given

    @property
    def _limit(self) -> int:
        """The iterations after which a new preconditioner has failed."""
        if self._method == "direct":
            return 10 if self._symmetric else 300
        # Multigrid suffers from thin parts and near incompressibility, and factors do not.
        return int(150 + 3 * self._factorisation) if self._may_factorise else _MOST_ITERATIONS

    def close(self) -> None:
        if self._solver is not None:
            self._solver.destroy()
        self._solver, self._wasted, self._version = None, math.inf, -1

    def _try(
        self, load: PETSc.Vec, solution: PETSc.Vec, accuracy: float, limit: int, reuse: bool
    ) -> int:
        """The number of iterations, at least one, or zero if they failed."""
        given, first = self._given, self._solver is None
        # The levels of multigrid read their options only when they are first used.
        with _options(given if first else {}, f"{self._source}, [solver]"):
            solver = self._solver = self._solver or self._start()
            most = given.get("ksp_max_it", _MOST_ITERATIONS) if given else limit
            solver.setTolerances(
                rtol=given.get("ksp_rtol", accuracy), atol=0, divtol=1e20, max_it=most
            )
            with _preconditioner(solver) as pc:
                self._prepare(pc, reuse)
            solver.solve(load, solution)
        spent, reason = solver.getIterationNumber(), solver.getConvergedReason()
        if solver.getType() == "cg" and reason in _INDEFINITE:
            # An unstable equilibrium must be found before it can be left.
            solver.setType("fgmres")
            solver.setPCSide(PETSc.PC.Side.RIGHT)
            _configure(solver)
            solver.solve(load, solution)
            spent, reason = spent + solver.getIterationNumber(), solver.getConvergedReason()
            solver.setType("cg")
            solver.setPCSide(PETSc.PC.Side.LEFT)
        self._iterations += spent
        solved = reason > 0 and np.isfinite(solution.array_r).all()
        if not all(self._comm.allgather(solved)):
            return 0
        if work := abs(solution.dot(load)):
            softness = self._matrices.scale * solution.dot(solution) / work
            self._softness = (
                softness if self._softness == math.inf else max(softness, self._softness)
            )
        return max(1, int(spent))

    def _prepare(self, pc: PETSc.PC, reuse: bool) -> None:
        """Unless told to `reuse` the preconditioner, PETSc makes a new one for a new matrix."""
        pc.setReusePreconditioner(reuse)
        if not reuse:
            self._matrices.renew_part()
            self._version = self._matrices.version

    def _start(self) -> PETSc.KSP:
        whole, part = self._matrices.whole, self._matrices.part
        if self._method == "direct":
            solver = direct_solver(part)
            solver.setType("fgmres")
        else:
            solver = PETSc.KSP().create(self._comm)
            solver.setType("cg" if self._symmetric else "gmres")
            solver.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)
            with _preconditioner(solver) as pc:
                pc.setType("gamg")
                pc.setUseAmat(self._symmetric)
        solver.setOperators(whole, whole if "pc_type" in self._given else part)
        solver.setOptionsPrefix(_PREFIX)
        _configure(solver)
        return solver


def _configure(solver: PETSc.KSP) -> None:
    """Read the options, with `_GMRES` where the case has none."""
    database = PETSc.Options(_PREFIX)
    added = {key: value for key, value in _GMRES.items() if key not in database}
    for key, value in added.items():
        database[key] = value
    solver.setFromOptions()
    for key in added:
        del database[key]


@contextmanager
def _preconditioner(solver: PETSc.KSP) -> Iterator[PETSc.PC]:
    """A new reference, which would keep it alive after the solver is destroyed."""
    pc = solver.getPC()
    try:
        yield pc
    finally:
        pc.destroy()


def _coarse_is_positive(pc: PETSc.PC) -> bool:
    """Whether multigrid's coarsest matrix is. If not, nor is the one that it was made from."""
    coarse = pc.getMGCoarseSolve()
    references = coarse.getOperators()
    matrix = references[1]
    starts, columns, values = matrix.getValuesCSR()
    rows = sparse.csr_array((values, columns, starts), (len(starts) - 1, matrix.size[1]))
    whole = np.vstack(matrix.getComm().tompi4py().allgather(rows.toarray()))
    for each in (*references, coarse):
        each.destroy()
    return bool(lapack.dpotrf(whole)[1] == 0)


@contextmanager
def _options(values: Mapping[str, object], source: str) -> Iterator[None]:
    """Hold a case's options in PETSc's global table, and refuse those that it does not take."""
    database = PETSc.Options(_PREFIX)
    for key, value in values.items():
        database[key] = value
    try:
        yield
        if unused := [key for key in values if not PETSc.Options().used(_PREFIX + key)]:
            raise InputError(
                f"{source}: this PETSc solver has no option '{unused[0]}'. Check it, or remove it."
            )
    except PETSc.Error as error:
        if not values:
            raise
        cause = str(error).strip().splitlines()[-1]
        raise InputError(f"{source}: PETSc refuses these options ({cause}). Check them.") from None
    finally:
        for key in values:
            del database[key]
