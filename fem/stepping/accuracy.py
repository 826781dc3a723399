"""The error of time integration: its estimate, and how much of it an increment may leave.

The estimate is by step doubling. Two successive increments are taken again as one, from the state
before them. The materials are integrated to first order, so the difference measures the error of
each. That costs two evaluations of the forces and a rough linear solve, and needs no knowledge of
any material's state.

Errors add up over a run, so half of the accuracy is divided among the increments as their
allowance. An error in a force fades as the material flows, so its allowance is in proportion to the
part of the stored energy that the increment dissipates. An error in a displacement stays, so its
allowance is in proportion to the increment's part of all the work so far. The other half of the
accuracy is a reserve. What the increments take from it is summed with its sign, so errors cost
nothing if they cancel over a cycle, or if the peak outgrows them.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from duhem.base.arrays import Array
from duhem.fem.stepping.problem import AT_REST, ESTIMATE_ACCURACY, Problem
from duhem.fem.stepping.state import ConvergedState, Snapshot

_ALLOWANCE = (0.55, 1.2)
_RESERVE = (0.6, 0.8)
"""The total allowance and the reserve, each for displacements and for forces, in units of the
accuracy. They are more than halves, since the estimate is about twice the true error."""
_PEAK_FLOOR = (0.25, 0.1)
"""A displacement or a force is judged against its own peak, but at least against this fraction of
the largest peak of its kind."""
_LEAST_FORCE = 1e-4
"""Nor is a force judged against less than this fraction of the cells' forces."""
_NOISE = 0.02
"""The error that the estimate's own linear solve may leave in a force, in units of the accuracy."""
_MIN_ALLOWANCE = 1e-4
"""Every increment is allowed at least this fraction of the total error."""
_LEAST_DRAW = 0.03
"""However short an increment is, it may take this share of what is left of the reserve. Errors come
in bursts, as when a point meets a tool, and they do not shrink with the increment at first."""
_COMPARABLE_RATIO = 4.0
"""Two increments can be compared if their lengths and their dissipation are within this factor."""


@dataclass(frozen=True)
class Error:
    """An estimated error of x and of the reactions."""

    x: Array
    reactions: Array

    def times(self, factor: float) -> "Error":
        return Error(factor * self.x, factor * self.reactions)


def dissipates(now: ConvergedState, accuracy: float) -> bool:
    """Whether the last increment dissipated enough to leave an error that could matter."""
    return now.last_dissipated > _MIN_ALLOWANCE * accuracy * now.peak_energy


def length_ratio(here: ConvergedState, now: ConvergedState) -> float:
    """The length of the increment that ends at `now`, over that of the one that ends at `here`."""
    if here.last_dt:
        return now.last_dt / here.last_dt
    return float(np.linalg.norm(now.load_change) / (np.linalg.norm(here.load_change) or np.inf))


def same_load_rate(here: ConvergedState, now: ConvergedState) -> bool:
    """Whether two successive increments have about the same load rate, and comparable lengths."""
    if (
        bool(here.last_dt) != bool(now.last_dt)
        or not 1 / _COMPARABLE_RATIO <= length_ratio(here, now) <= _COMPARABLE_RATIO
    ):
        return False
    first, second = here.load_change * length_ratio(here, now), now.load_change
    return bool(np.linalg.norm(first - second) <= 0.3 * np.linalg.norm(second))


def flow_starts(here: ConvergedState, now: ConvergedState) -> bool:
    """Whether the dissipation rose so much that the increment before says nothing of the error."""
    return now.last_dissipated > _COMPARABLE_RATIO * here.last_dissipated * length_ratio(here, now)


def flow_stops(here: ConvergedState, now: ConvergedState, accuracy: float) -> bool:
    """Whether a significant viscous flow ended within the increment, unseen by its end state."""
    expected = here.last_dissipated * now.last_dt / here.last_dt if here.last_dt else 0.0
    return (
        now.last_dissipated < expected / _COMPARABLE_RATIO and expected > 0.05 * accuracy * now.work
    )


def step_doubling_error(
    problem: Problem,
    before: Snapshot,
    here: ConvergedState,
    now: ConvergedState,
    residual: Array,
    reactions: Array,
    accuracy: float,
) -> Error | None:
    """What one increment in place of the last two would change, or None if that one fails.

    `before`, `here` and `now` are three successive states. `residual` and `reactions` are those of
    `now`, whose stiffness the problem must have. The problem is left at `before` or at `here`.
    """
    problem.restore(before)
    load = problem.trial_residual(now.x, now.load_factors, here.last_dt + now.last_dt)
    if load is None:
        return None
    direct, load = problem.reactions() - reactions, load - residual
    needed = problem.accuracy_for(load, _NOISE * accuracy * _least_force(now))
    step = problem.solve_again(load, min(ESTIMATE_ACCURACY, needed))
    del load  # The next trial is the peak of memory.
    problem.restore(here.saved)
    if step is None:
        return None
    # A finite difference gives the change of the reactions along `step`.
    perturbation = 1e-3
    if problem.trial_residual(now.x + perturbation * step, now.load_factors, now.last_dt) is None:
        return None
    return Error(step, direct + (problem.reactions() - reactions) / perturbation)


def judge_error(
    problem: Problem,
    error: Error,
    state: ConvergedState,
    peaks: ConvergedState,
    fractions: tuple[float, float],
    accuracy: float,
) -> tuple[float, ConvergedState]:
    """An increment's error over what it may leave, and its `state` with the error sums updated.

    The ratio is above 1 if the increment is too long. `peaks` is the latest state, whose peak
    values set the scale. `fractions` are the increment's length over that of the whole run, and
    over what was left of its segment.
    """
    flow, (of_run, of_remainder) = state.last_dissipated, fractions
    flow_fractions = (
        flow / (state.work or 1.0),
        min(1.0, flow / (2 * state.peak_energy or flow or 1.0)),
    )

    def motion(x: Array) -> float:
        sizes, largest = problem.displacement_sizes(x), peaks.peak_displacements
        least = max(_PEAK_FLOOR[0] * largest.max(initial=0.0), AT_REST * problem.length)
        return _relative(sizes, largest, least) / accuracy

    def force(reactions: Array) -> float:
        return _relative(reactions, peaks.peak_reactions, _least_force(peaks)) / accuracy

    kinds = [
        (motion, error.x, state.x_error_sum),
        (force, error.reactions, state.reaction_error_sum),
    ]
    error_ratio, error_sums = 0.0, []
    for kind, (size_of, own, earlier) in enumerate(kinds):
        size, used = size_of(own), size_of(earlier)
        allowance = _ALLOWANCE[kind] * (flow_fractions[kind] + of_run / 2 + _MIN_ALLOWANCE)
        beyond = own * max(0.0, 1 - allowance / size) if size else own
        # An error that reduces the sum so far may use the whole reserve.
        reserve = _RESERVE[kind] - used * (size_of(earlier + own * (0.1 / (size or 1.0))) > used)
        draw = max(reserve, 0.0) * max(of_remainder / 2, _LEAST_DRAW)
        error_ratio = max(error_ratio, size / (allowance + draw))
        error_sums.append(earlier + beyond)
    return error_ratio, replace(state, x_error_sum=error_sums[0], reaction_error_sum=error_sums[1])


def _least_force(state: ConvergedState) -> float:
    """The smallest peak against which a reaction is judged."""
    largest = float(state.peak_reactions.max(initial=0.0))
    return max(_PEAK_FLOOR[1] * largest, _LEAST_FORCE * state.peak_force)


def _relative(change: Array, peaks: Array, least: float) -> float:
    """The largest ratio of `change` to its peak. Small peaks are raised to `least`."""
    scale = np.maximum(peaks, max(least, 1e-300))
    return float((np.abs(change) / scale).max(initial=0.0))


ACCURACY = 0.01


def _accuracy(value: float) -> float:
    if value and not 1e-5 <= value <= 0.5:
        raise ValueError(
            "give a share of the peak from 1e-5 to 0.5, as 0.01 for 1 %, or 0 for none"
        )
    return value


Accuracy = Annotated[float, AfterValidator(_accuracy)]
"""The error that time integration may leave, as a fraction of the peak value."""
