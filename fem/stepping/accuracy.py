"""The error that an increment's length leaves, and how much of it can be afforded.

Two increments in a row are taken again as one, from the state before them. The materials are
integrated to first order, so the difference measures the error of each. That costs two evaluations
of the forces and a rough linear solve, and needs no knowledge of any material's state.

Errors add up over a run, so half of the accuracy is shared out among the increments. An error in a
force fades as the material flows, so there an increment's share is the part of the stored energy
that it dissipates. An error in a displacement stays, so there it is the increment's part of all the
work so far. The other half is a reserve. What an increment takes from it is added up with its sign,
so errors that cancel over a cycle, or that the peak outgrows, cost nothing.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from duhem.base.arrays import Array
from duhem.fem.stepping.problem import ESTIMATE_ACCURACY, Problem
from duhem.fem.stepping.state import ConvergedState

_ALLOWANCE = (0.55, 1.2)
_RESERVE = (0.6, 0.8)
"""Both for displacements and for forces, in units of the accuracy. They are more than halves,
since the estimate is about twice the error."""
_PEAK_FLOOR = (0.25, 0.1)
"""A displacement or a force is judged against its own peak, or this share of the largest."""
_MIN_ALLOWANCE = 1e-4
"""No increment is asked for less than this share of the error."""
_COMPARABLE_RATIO = 4.0
"""Two increments can be compared if their lengths, and their flow, differ by less than this."""


@dataclass(frozen=True)
class Error:
    x: Array
    reactions: Array

    def times(self, factor: float) -> "Error":
        return Error(factor * self.x, factor * self.reactions)


def dissipates(now: ConvergedState, accuracy: float) -> bool:
    """Whether the last increment dissipated enough to leave an error that could matter."""
    return now.last_dissipated > _MIN_ALLOWANCE * accuracy * now.peak_energy


def length_ratio(here: ConvergedState, now: ConvergedState) -> float:
    """The length of the increment to `now`, over that of the one to `here`."""
    if here.last_dt:
        return now.last_dt / here.last_dt
    return float(np.linalg.norm(now.load_change) / (np.linalg.norm(here.load_change) or np.inf))


def same_load_rate(here: ConvergedState, now: ConvergedState) -> bool:
    """Whether those two increments keep one pace of loading, and are of like length."""
    if (
        bool(here.last_dt) != bool(now.last_dt)
        or not 1 / _COMPARABLE_RATIO <= length_ratio(here, now) <= _COMPARABLE_RATIO
    ):
        return False
    first, second = here.load_change * length_ratio(here, now), now.load_change
    return bool(np.linalg.norm(first - second) <= 0.3 * np.linalg.norm(second))


def flow_starts(here: ConvergedState, now: ConvergedState) -> bool:
    """Whether so much more flows that the increment before tells nothing of this one's error."""
    return now.last_dissipated > _COMPARABLE_RATIO * here.last_dissipated * length_ratio(here, now)


def flow_stops(here: ConvergedState, now: ConvergedState, accuracy: float) -> bool:
    """Whether a viscous flow that matters stopped within the increment, whose end cannot see it."""
    expected = here.last_dissipated * now.last_dt / here.last_dt if here.last_dt else 0.0
    return (
        now.last_dissipated < expected / _COMPARABLE_RATIO and expected > 0.05 * accuracy * now.work
    )


def step_doubling_error(
    problem: Problem,
    before: ConvergedState,
    here: ConvergedState,
    now: ConvergedState,
    residual: Array,
    reactions: Array,
) -> Error | None:
    """What one increment in place of the last two would change, or None if that one fails.

    `residual` and `reactions` are those of `now`, whose stiffness the problem must have. It is left
    in the state of `before` or of `here`.
    """
    problem.restore(before.saved)
    if (
        coarse := problem.trial_residual(now.x, now.load_factors, here.last_dt + now.last_dt)
    ) is None:
        return None
    direct = problem.reactions() - reactions
    step = problem.solve_again(coarse - residual, ESTIMATE_ACCURACY)
    # The change of the reactions that `step` causes is found by a finite difference.
    perturbation = 1e-3
    problem.restore(here.saved)
    if (
        step is None
        or problem.trial_residual(now.x + perturbation * step, now.load_factors, now.last_dt)
        is None
    ):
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
    """An increment's error over what it may leave, and its footing with the reserve drawn on.

    `peaks` is the latest footing. `fractions` are its share of the whole run, and of what was left
    of the way to its stop.
    """
    flow, (of_run, of_remainder) = state.last_dissipated, fractions
    flow_fractions = (
        flow / (state.work or 1.0),
        min(1.0, flow / (2 * state.peak_energy or flow or 1.0)),
    )

    def motion(x: Array) -> float:
        return (
            _relative(
                problem.displacement_sizes(x),
                peaks.peak_displacements,
                _PEAK_FLOOR[0],
                1e-12 * problem.length,
            )
            / accuracy
        )

    def force(reactions: Array) -> float:
        return (
            _relative(reactions, peaks.peak_reactions, _PEAK_FLOOR[1], 1e-4 * peaks.peak_force)
            / accuracy
        )

    kinds = [
        (motion, error.x, state.x_error_sum),
        (force, error.reactions, state.reaction_error_sum),
    ]
    error_ratio, error_sums = 0.0, []
    for kind, (size_of, own, earlier) in enumerate(kinds):
        size, used = size_of(own), size_of(earlier)
        allowance = _ALLOWANCE[kind] * (flow_fractions[kind] + of_run / 2 + _MIN_ALLOWANCE)
        beyond = own * max(0.0, 1 - allowance / size) if size else own
        reserve = _RESERVE[kind] - used * (size_of(earlier + own * (0.1 / (size or 1.0))) > used)
        error_ratio = max(error_ratio, size / (allowance + max(reserve, 0.0) * of_remainder / 2))
        error_sums.append(earlier + beyond)
    return error_ratio, replace(state, x_error_sum=error_sums[0], reaction_error_sum=error_sums[1])


def _relative(change: Array, peaks: Array, floor: float, least: float) -> float:
    scale = np.maximum(peaks, max(floor * peaks.max(initial=0.0), least, 1e-300))
    return float((np.abs(change) / scale).max(initial=0.0))


ACCURACY = 0.01


def _accuracy(value: float) -> float:
    if value and not 1e-5 <= value <= 0.5:
        raise ValueError(
            "give a share of the peak from 1e-5 to 0.5, as 0.01 for 1 %, or 0 for none"
        )
    return value


Accuracy = Annotated[float, AfterValidator(_accuracy)]
"""The error that time steps may leave, over the peak."""
