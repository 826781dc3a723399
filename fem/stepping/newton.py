"""Newton's method for one increment, with a line search.

Every decision rests on numbers that all ranks share, so they take it together.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from duhem.base.arrays import Array
from duhem.fem.stepping.problem import Balance, Problem

MAX_ITERATIONS = 25
_LINE_SEARCHES = 6
_ROUNDING = 1e-13
"""A correction this small, relative to the body, is lost in the digits of F."""
_CLOSE = 1e-3
"""Below this relative residual, the stiffness is as good as that of the equilibrium."""
_TURN = 0.3
"""The longest step, relative to the body, that is taken on trust."""
_POINT_FAILED = "a cell turned inside out or a material update failed"
SINGULAR = "the stiffness matrix is singular, or its solver did not converge"


class Rejected(Exception):
    """An increment failed, for the reason given."""


@dataclass
class Effort:
    """What it took to reach a load."""

    residuals: list[list[float]] = field(default_factory=list)
    """The relative residual norms of each accepted increment, from the predictor on."""
    solves: int = 0
    """Newton's linear solves, those of rejected increments included."""
    cutbacks: int = 0
    """Increments that were rejected since they found no stable equilibrium."""
    refinements: int = 0
    """Those that were rejected as too long to be accurate."""

    def add(self, other: "Effort") -> None:
        self.residuals += other.residuals
        self.solves += other.solves
        self.cutbacks += other.cutbacks
        self.refinements += other.refinements


@dataclass(frozen=True)
class Equilibrium:
    x: Array
    residual: Array
    force: float
    """What the residual was judged against."""
    norms: list[float]
    """The relative residual before each iteration, and after the last."""
    drift: float = 0.0
    """How far the body would still move along a neutral mode."""

    @property
    def linearised(self) -> bool:
        """Whether the stiffness of the last iteration can stand for its own."""
        return len(self.norms) > 1 and self.norms[-2] < _CLOSE


@dataclass(frozen=True)
class Increment:
    """The equations of one step from a problem's committed state."""

    problem: Problem
    drive: Array
    dt: float
    tolerance: float
    peak_force: float
    """Judging against the largest forces so far keeps the test meaningful after unloading."""
    effort: Effort
    shift: float = 0.0
    """The stiffness, for each unit of mass, of springs that hold the unknowns to `anchor`."""
    anchor: Array | None = None

    def solve(self, x: Array) -> Equilibrium:
        """Iterate from x. The last try is then the equilibrium. Raises `Rejected`."""
        problem, balance, settled = self.problem, self.balance(x), False
        norms: list[float] = []
        while True:
            force = max(self.peak_force, math.sqrt(problem.comm.allreduce(balance.squares)))
            if not math.isfinite(force):
                raise Rejected("the forces overflow")
            norms.append(self.norm(balance.residual) / force if force else 0.0)
            # On springs, the forces that drive the motion may be below the tolerance.
            if settled or (norms[-1] <= self.tolerance and (len(norms) > 1 or not self.shift)):
                return Equilibrium(x, balance.residual, force, norms)
            # Near a bifurcation, rounding alone can keep the corrections large.
            stuck = len(norms) > 1 and norms[-2] / 2 < norms[-1] < _CLOSE**2
            if stuck and self._is_rounding(x, balance.residual, 1e-16):
                return Equilibrium(x, balance.residual, force, norms)
            if len(norms) > MAX_ITERATIONS:
                raise Rejected(f"Newton's method did not converge in {MAX_ITERATIONS} iterations")
            step = self.correction(balance, None)
            if settled := self.largest(step) <= _ROUNDING * problem.length:
                x = x + step
                balance = self.balance(x)
                # A tiny correction proves nothing: a solver that has broken down gives one too.
                if not self._is_rounding(x, balance.residual, _ROUNDING):
                    raise Rejected("the linear solver made no progress")
            else:
                x, balance = self._search(x, step, balance)

    def balance(self, x: Array) -> Balance:
        if (balance := self._try(x)) is None:
            raise Rejected(_POINT_FAILED)
        return balance

    def correction(self, balance: Balance, gap: Array | None) -> Array:
        self.effort.solves += 1
        if (step := self.problem.correction(balance.residual, gap, self.shift)) is None:
            raise Rejected(SINGULAR)
        return step

    def dot(self, a: Array, b: Array) -> float:
        return float(self.problem.comm.allreduce(float(a @ b)))

    def norm(self, a: Array) -> float:
        return math.sqrt(self.dot(a, a))

    def largest(self, a: Array) -> float:
        return float(max(self.problem.comm.allgather(np.abs(a).max(initial=0.0))))

    def _try(self, x: Array) -> Balance | None:
        problem = self.problem
        balance = problem.balance(x, self.drive, self.dt)
        if balance is None or self.anchor is None:
            return balance
        pull = self.shift * problem.masses * (x - self.anchor)[problem.unknowns]
        relaxed = balance.relaxed
        return Balance(
            balance.residual + pull, balance.squares, relaxed and (lambda: relaxed() + pull)
        )

    def _search(self, x: Array, step: Array, start: Balance) -> tuple[Array, Balance]:
        """Shorten the step until the residual falls, or the work along it is not far overshot."""
        direction = step[self.problem.unknowns]
        norm, slope = self.norm(start.residual), self.dot(start.residual, direction)
        length = 1.0
        for _ in range(_LINE_SEARCHES):
            trial = x + length * step
            balance = self._try(trial)
            shrink = 0.5
            if balance is not None:
                new_slope = self.dot(balance.residual, direction)
                if self.norm(balance.residual) < norm or (slope < 0 and new_slope < -slope / 2):
                    return trial, balance
                if length == 1 and balance.relaxed and self.norm(balance.relaxed()) < norm:
                    return trial, balance
                if length == 1 and self._only_stretches(x, step, start, balance):
                    return trial, self.balance(trial)
                if slope < 0:
                    shrink = max(0.1, slope / (slope - new_slope))
            length *= shrink
        raise Rejected(_POINT_FAILED if balance is None else "the residual stopped falling")

    def _only_stretches(self, x: Array, step: Array, start: Balance, end: Balance) -> bool:
        """Whether the residual grew as the square of the step.

        It does so where a straight step stretches a slender part that turns. The next iteration
        takes that out, and a shorter step would only crawl. At a kink it grows in proportion.
        """
        grown = self.norm(end.residual)
        if (
            grown < 4 * self.norm(start.residual)
            or self.largest(step) > _TURN * self.problem.length
        ):
            return False
        half = self._try(x + step / 2)
        return (
            half is not None and 3.5 < grown / self.norm(half.residual - start.residual / 2) < 4.5
        )

    def _is_rounding(self, x: Array, residual: Array, share: float) -> bool:
        """Whether noise in x, of this share of the body's size, could explain a residual.

        The last try is then at x again.
        """
        noise = np.random.default_rng(0).uniform(-4, 4, len(x)) * share * self.problem.length
        shaken = self.balance(self.problem.constrain(x + noise, self.drive))
        return self.norm(residual) <= self.norm(shaken.residual - self.balance(x).residual)
