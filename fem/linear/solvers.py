"""The choice of a linear solver for a meshed body, and how long its preconditioner is kept."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from duhem.base.arrays import Array
from duhem.base.parallel import Comm
from duhem.fem.core.krylov import LONG_GMRES, MAX_ITERATIONS, Krylov
from duhem.fem.core.memory import Resources
from duhem.fem.core.reductions import global_norm
from duhem.fem.linear.ageing import Ageing
from duhem.fem.linear.assembled import PetscPreconditioner
from duhem.fem.linear.mixed import Constraints, Mixed
from duhem.fem.linear.preconditioners import Preconditioner, preconditioner_for
from duhem.fem.linear.recycling import Recycler
from duhem.fem.linear.stiffness import Stiffness
from duhem.fem.stepping.problem import ESTIMATE_ACCURACY

DIRECT_LIMIT = {2: 2_000_000, 3: 30_000}
"""The most unknowns that are factorised by default, by the mesh's dimension."""
_COMPRESSIBLE_LIMIT = 8000
"""The same in 3-D, unless a material is nearly incompressible, which makes multigrid slow."""
_MIXED_LIMIT = 15_000
"""The same where such a material's pressures can be taken as unknowns."""
_MIXED_PATIENCE = 300
"""Such a solver needs a tenth of these iterations on any sensible matrix."""
_CHANCES = 8
"""How often a `rough` solver's multigrid may fail, once it has worked, before it gives way. A
stepper cuts back more often than that."""
_WILD_PATIENCE, _WILD_FAILURES = 40, 6
"""The iterations that multigrid gets once a wild matrix has proved indefinite, and how often it may
fail so between two checks of stability. After that, such a matrix is treated like any other."""
_RECYCLED, _TINY = 24, 1000
"""How many solutions a `rough` solver keeps, and the unknowns below which that does not pay."""

_SMALL = 8000
"""With fewer unknowns than this, factors are cheap and are not reused for later matrices."""
_SLOW_ITERATIONS_PER_DIGIT = 15
"""More iterations than this for each digit indicate a slender or a nearly incompressible body."""
_TIGHT_ACCURACY = 1e-5
"""The relative residual for such bodies, whose stiff modes dominate it and hide the soft ones."""
_MULTIGRID_SETUP = 6
"""The cost of forming the coarse matrices again, in iterations."""


@dataclass(frozen=True)
class Plan:
    """The method that a linear solver starts with: "direct" or "multigrid"."""

    method: str
    may_factorise: bool
    """Whether multigrid that stalls gives way to factors."""
    patience: int
    """The iterations after which it has stalled."""
    factorisation_cost: float | None
    """The cost of factorising, in iterations with the factors, or zero if reuse gains little. With
    None it is the factors' own `cost`."""
    rough: bool
    """Whether many dear solves, of a digit or two each, follow a smooth path. Each then starts from
    the earlier solutions, and factors start in single precision."""

    @classmethod
    def of(
        cls,
        comm: Comm,
        size: int,
        dim: int,
        method: str,
        incompressible: bool,
        rough: bool = False,
        mixed: bool = False,
    ) -> "Plan":
        """For so many unknowns, and a `method` that may be "auto". Collective.

        `mixed` says whether the solver can be given `Constraints`.
        """
        resources, auto, most = Resources.of(comm), method == "auto", DIRECT_LIMIT[dim]
        fits = factor_bytes(size, dim) < resources.ranks * resources.memory
        if dim == 3 and not any(comm.allgather(incompressible)):
            most = min(most, _COMPRESSIBLE_LIMIT)
        if mixed:
            most = min(most, _MIXED_LIMIT)
        if auto:
            method = "direct" if fits and size <= most else "multigrid"
        dear = dim == 3 and size > _SMALL
        cost = size ** (2 / 3) / (10 if rough else 30) if dear or rough else 0.0
        # Multigrid suffers from thin parts and near incompressibility, and factors do not. But
        # their time grows as the square of the size, and a large cell needs them on every path.
        hasty = auto and fits and not (rough and size > DIRECT_LIMIT[3])
        patience = int(150 + 3 * cost) if hasty else MAX_ITERATIONS
        reuse = None if dear and not rough else cost
        return cls(method, auto and fits, patience, reuse, rough and dim == 3 and size > _TINY)


def factor_bytes(size: int, dim: int) -> float:
    return float(8 * (40 * size ** (4 / 3) if dim == 3 else 300 * size))


def _digits(accuracy: float) -> float:
    return max(-math.log10(accuracy), 0.3)


class LinearSolver:
    """A Krylov method, preconditioned by factors or by multigrid. Every method is collective.

    A preconditioner is reused for later matrices until the extra iterations have cost as much as a
    new one. It is made from the symmetric part of the matrix, so that it also tells whether that is
    positive definite. All decisions rest on counts, not on clocks, so a run can be repeated
    exactly.
    """

    def __init__(self, of: Stiffness, plan: Plan, constraints: Constraints | None = None) -> None:
        """`close` must follow. With `constraints`, it must not be asked `is_positive_definite`."""
        self._constraints = constraints
        self._of, self._plan, self.method = of, plan, plan.method
        self.iterations, self._single = 0, plan.rough
        self._recycler = Recycler(of, _RECYCLED) if plan.rough else None
        self._inverse: Preconditioner | None = None
        self._ageing = Ageing()
        self._version, self._positive = -1, False
        """The version of the matrix from which the preconditioner was made, and what it showed."""
        self._indefinite, self._wild_failures = -1, 0
        """The former is the last version that was seen not to be positive definite."""
        self._iterations_per_digit, self._extra_iterations = 0.0, math.inf
        self._chances, self._first_solved = _CHANCES * plan.rough, math.inf
        """The latter is the version of the first matrix that was solved."""
        self._softness = math.inf
        """The largest ratio of the mean diagonal to the stiffness along any solution so far."""
        self._gmres = Krylov(of.comm, of.size, "fgmres", of.multiply, self._apply, LONG_GMRES)
        part = partial(of.multiply, symmetric_part=True)
        plain = {"ksp_norm_type": "unpreconditioned"}
        self._cg = Krylov(of.comm, of.size, "cg", part, self._apply, plain)

    def solve(self, load: Array, accuracy: float) -> Array | None:
        """A solution whose residual is at most `accuracy` times the load, or None."""
        if self._recycler is None:
            return self._solve(load, self._tightened(accuracy))
        guess, residual = self._recycler.guess(load)
        wanted, left = (global_norm(self._of.comm, each) for each in (accuracy * load, residual))
        if left <= wanted:
            return guess
        if (rest := self._solve(residual, wanted / left)) is None:
            return None
        self._recycler.add(solution := guess + rest)
        return solution

    def estimate(self, load: Array, accuracy: float) -> Array | None:
        """`solve`, but no more than a guess where solves are dear."""
        return self._recycler.guess(load)[0] if self._recycler else self.solve(load, accuracy)

    def _solve(self, load: Array, accuracy: float) -> Array | None:
        direct, digits = self.method == "direct", _digits(accuracy)
        if not direct and self._ageing.take_turn():
            self._forget()
        expected = 1 if direct and self._of.symmetric else self._iterations_per_digit * digits
        if self._can_reuse:
            solution, iterations = self._try(load, accuracy, int(2 * expected + self._setup_cost))
            if solution is not None:
                self._extra_iterations += max(0, iterations - expected)
                return solution
        if self._renew():
            solution, iterations = self._try(load, accuracy, self._limit)
            if solution is not None:
                self._iterations_per_digit = iterations / digits
                return solution
        if self._is_astray:
            self._wild_failures, self._extra_iterations = self._wild_failures + 1, math.inf
            return None
        if not direct and self._chances and self._first_solved < self._of.version:
            # The matrix is likely to be that of a wild iterate, which a shorter increment avoids.
            self._chances -= 1
            self._forget()
            return None
        return self._solve(load, accuracy) if self._give_way() else None

    def is_positive_definite(self, noise: Array) -> bool:
        """Whether the symmetric part is positive definite. `noise` is a random load."""
        self._wild_failures = 0
        if self._can_reuse and self._positive:
            limit = int(10 * self._iterations_per_digit + self._setup_cost)
            if (verdict := self._cg.is_positive_definite(noise, limit)) is not None:
                return verdict
        if self._renew():
            rounded = self.method == "direct" and self._single
            if not rounded and (self.method == "direct" or not self._positive):
                return self._positive
            if (verdict := self._cg.is_positive_definite(noise, self._limit)) is not None:
                return verdict
        return self._give_way() and self.is_positive_definite(noise)

    def close(self) -> None:
        self._forget()
        self._gmres.close()
        self._cg.close()

    def _tightened(self, accuracy: float) -> float:
        """The accuracy that it takes to get the soft modes right."""
        if self.method == "direct" and accuracy < ESTIMATE_ACCURACY:
            return min(accuracy, max(_TIGHT_ACCURACY, float(self._softness**-0.5)))
        slow = self.method != "direct" and self._iterations_per_digit > _SLOW_ITERATIONS_PER_DIGIT
        return min(accuracy, _TIGHT_ACCURACY) if slow else accuracy

    @property
    def _setup_cost(self) -> float:
        """The cost of a new preconditioner, in iterations."""
        if self.method != "direct":
            return _MULTIGRID_SETUP
        if self._plan.factorisation_cost is None and isinstance(self._inverse, PetscPreconditioner):
            return self._inverse.cost
        return self._plan.factorisation_cost or 0.0

    @property
    def _is_astray(self) -> bool:
        """Whether a shorter increment is likely to cost less than solving with this matrix."""
        wild = self._of.is_wild and self._indefinite == self._of.version
        return wild and self.method != "direct" and self._wild_failures < _WILD_FAILURES

    @property
    def _can_reuse(self) -> bool:
        """Whether the preconditioner of an earlier matrix is still worth a try."""
        return self._version != self._of.version and self._extra_iterations < self._setup_cost

    @property
    def _limit(self) -> int:
        """The iterations after which a new preconditioner has failed."""
        if self.method == "direct":
            return 10 if self._of.symmetric else 300
        if self._constraints and self._plan.may_factorise:
            return min(self._plan.patience, _MIXED_PATIENCE)
        return self._plan.patience

    def _renew(self) -> bool:
        """Bring the preconditioner up to date, and return whether that worked."""
        if self._version != self._of.version:
            self._inverse = self._inverse or self._new_inverse()
            if (positive := self._inverse.update()) is None:
                return False
            self._version, self._positive = self._of.version, positive
            self._indefinite = self._indefinite if positive else self._version
        self._extra_iterations = 0.0
        return True

    def _new_inverse(self) -> Preconditioner:
        if self._constraints and self.method != "direct":
            return Mixed(self._of, self._constraints)
        return preconditioner_for(self._of, self.method, self._single)

    def _give_way(self) -> bool:
        """After a failure, return whether there is another method to try."""
        # PETSc remembers most failures of a factorisation, and would fail the retry too.
        self._forget()
        if self.method == "direct":
            changes, self._single = self._single, False
        elif changes := self._plan.may_factorise:
            self.method = "direct"
        return changes

    def _forget(self) -> None:
        if self._inverse is not None:
            self._inverse.close()
        self._inverse, self._extra_iterations, self._version = None, math.inf, -1

    def _apply(self, load: Array) -> Array:
        assert self._inverse is not None
        return self._inverse.apply(load)

    def _try(self, load: Array, accuracy: float, limit: int) -> tuple[Array | None, int]:
        """The solution or None, and the number of iterations, which is at least one."""
        of, iterations = self._of, 0
        short = of.symmetric and self.method != "direct" and self._positive
        # An unstable equilibrium must be found before it can be left.
        usual: list[Krylov | Mixed] = [self._cg, self._gmres] if short else [self._gmres]
        for krylov in [self._inverse] if isinstance(self._inverse, Mixed) else usual:
            limit = min(limit, _WILD_PATIENCE) if self._is_astray else limit
            solution, solved = krylov.solve(load, accuracy, limit)
            iterations += krylov.iterations
            if not krylov.met_indefinite:
                break
            self._indefinite = of.version
        if self.method != "direct" and not self._plan.rough:
            # They would lie idle through the next trial of the materials, which takes most memory.
            for krylov in self._cg, self._gmres:
                krylov.release()
        self.iterations += iterations
        self._ageing.count(iterations, _digits(accuracy), solved)
        work, square = of.comm.allreduce(np.array([solution @ load, solution @ solution]))
        if not (solved and np.isfinite(square)):
            return None, iterations
        self._first_solved = min(self._first_solved, of.version)
        if work:
            softness = of.scale * square / abs(work)
            first = self._softness == math.inf
            self._softness = softness if first else max(softness, self._softness)
        return solution, max(1, iterations)
