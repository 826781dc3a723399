"""Newton's method for one increment, with a line search.

Every decision rests on numbers that are the same on all ranks, so no rank takes another branch.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import WorkError
from duhem.fem.core.reductions import global_dot, global_max_norm, global_norm
from duhem.fem.stepping.problem import Evaluation, Problem

MAX_ITERATIONS = 25
_LINE_SEARCHES = 6
_ROUNDING = 1e-13
"""A correction this small, relative to the body, is lost in the digits of F."""
_NEARLY_CONVERGED = 1e-3
"""Below this relative residual, the stiffness can stand in for that at the equilibrium."""
_MAX_TRUSTED_STEP = 0.3
"""The longest step, relative to the body's size, that may be taken though the residual grows."""
_POINT_FAILED = "a cell turned inside out or a material update failed"
SINGULAR = "the stiffness matrix is singular, or its solver did not converge"


class Rejected(Exception):
    """An increment failed, for the reason given."""


class TooCoarse(Rejected, WorkError):
    """An increment failed for want of cells, and so would a shorter one."""


@dataclass
class SolverCounts:
    """The iterations and the rejected increments that it took to reach a load."""

    residuals: list[list[float]] = field(default_factory=list)
    """The relative residual norms of each accepted increment, from the predictor on."""
    solves: int = 0
    """Newton's linear solves, those of rejected increments included."""
    cutbacks: int = 0
    """Increments that were rejected since they found no stable equilibrium."""
    refinements: int = 0
    """Increments that were rejected as too long to be accurate."""

    def add(self, other: "SolverCounts") -> None:
        self.residuals += other.residuals
        self.solves += other.solves
        self.cutbacks += other.cutbacks
        self.refinements += other.refinements


@dataclass(frozen=True)
class Equilibrium:
    x: Array
    residual: Array
    force: float
    """The norm of the forces, by which the residual is divided."""
    norms: list[float]
    """The relative residual before each iteration, and after the last."""
    drift: float = 0.0
    """How far the body would still move along a neutral mode."""

    @property
    def linearised(self) -> bool:
        """Whether the stiffness of the last iteration can stand in for that at x."""
        return len(self.norms) > 1 and self.norms[-2] < _NEARLY_CONVERGED


@dataclass(frozen=True)
class Increment:
    """The equations of one step from a problem's committed state."""

    problem: Problem
    load_factors: Array
    dt: float
    tolerance: float
    peak_force: float
    """Judging against the largest forces so far keeps the test meaningful after unloading."""
    counts: SolverCounts
    shift: float = 0.0
    """The stiffness per unit of mass of artificial springs that tie the unknowns to `anchor`."""
    anchor: Array | None = None

    def solve(self, x: Array) -> Equilibrium:
        """Iterate from x. The problem's last trial is then the equilibrium. Raises `Rejected`."""
        problem, evaluation, settled = self.problem, self.evaluate(x), False
        norms: list[float] = []
        while True:
            squares = problem.comm.allreduce(evaluation.force_squares)
            force = max(self.peak_force, math.sqrt(squares))
            if not math.isfinite(force):
                raise Rejected("the forces overflow")
            norms.append(self.norm(evaluation.residual) / force if force else 0.0)
            # With springs, iterate at least once: a slow drift has forces below the tolerance.
            if settled or (norms[-1] <= self.tolerance and (len(norms) > 1 or not self.shift)):
                return Equilibrium(x, evaluation.residual, force, norms)
            # Near a bifurcation, rounding alone can keep the corrections large.
            stuck = len(norms) > 1 and norms[-2] / 2 < norms[-1] < _NEARLY_CONVERGED**2
            if stuck and self._is_rounding(x, evaluation.residual, 1e-16):
                return Equilibrium(x, evaluation.residual, force, norms)
            if len(norms) > MAX_ITERATIONS:
                raise Rejected(f"Newton's method did not converge in {MAX_ITERATIONS} iterations")
            step = self.correction(evaluation, None)
            if settled := self.max_norm(step) <= _ROUNDING * problem.length:
                x = x + step
                evaluation = self.evaluate(x)
                # A tiny correction proves nothing: a solver that has broken down gives one too.
                if not self._is_rounding(x, evaluation.residual, _ROUNDING):
                    raise Rejected("the linear solver made no progress")
            else:
                x, evaluation = self._line_search(x, step, evaluation)

    def evaluate(self, x: Array) -> Evaluation:
        """Make a trial at x, with the forces of the springs added. Raises `Rejected`."""
        if (evaluation := self._try_evaluate(x)) is None:
            raise Rejected(_POINT_FAILED)
        return evaluation

    def correction(self, evaluation: Evaluation, prescribed_change: Array | None) -> Array:
        self.counts.solves += 1
        step = self.problem.correction(evaluation.residual, prescribed_change, self.shift)
        if step is None:
            raise Rejected(SINGULAR)
        return step

    def dot(self, a: Array, b: Array) -> float:
        return global_dot(self.problem.comm, a, b)

    def norm(self, a: Array) -> float:
        return global_norm(self.problem.comm, a)

    def max_norm(self, a: Array) -> float:
        return global_max_norm(self.problem.comm, a)

    def _try_evaluate(self, x: Array) -> Evaluation | None:
        problem = self.problem
        evaluation = problem.evaluate(x, self.load_factors, self.dt)
        if evaluation is None or self.anchor is None:
            return evaluation
        pull = self.shift * problem.masses * (x - self.anchor)[problem.unknowns]
        relaxed_residual = evaluation.relaxed_residual
        return Evaluation(
            evaluation.residual + pull,
            evaluation.force_squares,
            relaxed_residual and (lambda: relaxed_residual() + pull),
        )

    def _line_search(self, x: Array, step: Array, start: Evaluation) -> tuple[Array, Evaluation]:
        """Shorten the step until the residual falls, or the work along it is not far overshot."""
        direction = step[self.problem.unknowns]
        norm, slope = self.norm(start.residual), self.dot(start.residual, direction)
        length = 1.0
        for _ in range(_LINE_SEARCHES):
            trial = x + length * step
            evaluation = self._try_evaluate(trial)
            shrink = 0.5
            if evaluation is not None:
                new_slope = self.dot(evaluation.residual, direction)
                if self.norm(evaluation.residual) < norm or (slope < 0 and new_slope < -slope / 2):
                    return trial, evaluation
                relaxed = evaluation.relaxed_residual
                if length == 1 and relaxed and self.norm(relaxed()) < norm:
                    return trial, evaluation
                if length == 1 and self._only_stretches(x, step, start, evaluation):
                    return trial, self.evaluate(trial)
                if slope < 0:
                    shrink = max(0.1, slope / (slope - new_slope))
            length *= shrink
        raise Rejected(_POINT_FAILED if evaluation is None else "the residual stopped falling")

    def _only_stretches(self, x: Array, step: Array, start: Evaluation, end: Evaluation) -> bool:
        """Whether the residual grew as the square of the step.

        That happens where a slender part rotates, since a straight step also stretches it. The next
        iteration removes the stretch, whereas shorter steps would converge very slowly. At a kink
        in the response, the residual grows in proportion to the step.
        """
        grown = self.norm(end.residual)
        if (
            grown < 4 * self.norm(start.residual)
            or self.max_norm(step) > _MAX_TRUSTED_STEP * self.problem.length
        ):
            return False
        half = self._try_evaluate(x + step / 2)
        return (
            half is not None and 3.5 < grown / self.norm(half.residual - start.residual / 2) < 4.5
        )

    def _is_rounding(self, x: Array, residual: Array, fraction: float) -> bool:
        """Whether noise in x, of this fraction of the body's size, could explain a residual.

        The problem's last trial is at x again afterwards.
        """
        noise = np.random.default_rng(0).uniform(-4, 4, len(x)) * fraction * self.problem.length
        perturbed = self.evaluate(self.problem.constrain(x + noise, self.load_factors))
        return self.norm(residual) <= self.norm(perturbed.residual - self.evaluate(x).residual)
