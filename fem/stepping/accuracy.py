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
from duhem.fem.stepping.problem import ESTIMATE, Problem
from duhem.fem.stepping.state import Footing

_SHARED = (0.55, 1.2)
_RESERVE = (0.6, 0.8)
"""Both for displacements and for forces, in units of the accuracy. They are more than halves,
since the estimate is about twice the error."""
_MINOR = (0.25, 0.1)
"""A displacement or a force is judged against its own peak, or this share of the largest."""
_LEAST_SHARE = 1e-4
"""No increment is asked for less than this share of the error."""
_ALIKE = 4.0
"""Two increments can be compared if their lengths, and their flow, differ by less than this."""


@dataclass(frozen=True)
class Error:
    x: Array
    reactions: Array

    def times(self, factor: float) -> "Error":
        return Error(factor * self.x, factor * self.reactions)


def flows(now: Footing, accuracy: float) -> bool:
    """Whether the last increment dissipated enough to leave an error that could matter."""
    return now.last_dissipated > _LEAST_SHARE * accuracy * now.peak_energy


def proportion(here: Footing, now: Footing) -> float:
    """The length of the increment to `now`, over that of the one to `here`."""
    if here.last_dt:
        return now.last_dt / here.last_dt
    return float(np.linalg.norm(now.last_drive) / (np.linalg.norm(here.last_drive) or np.inf))


def in_line(here: Footing, now: Footing) -> bool:
    """Whether those two increments keep one pace of loading, and are of like length."""
    if bool(here.last_dt) != bool(now.last_dt) or not 1 / _ALIKE <= proportion(here, now) <= _ALIKE:
        return False
    first, second = here.last_drive * proportion(here, now), now.last_drive
    return bool(np.linalg.norm(first - second) <= 0.3 * np.linalg.norm(second))


def sets_in(here: Footing, now: Footing) -> bool:
    """Whether so much more flows that the increment before tells nothing of this one's error."""
    return now.last_dissipated > _ALIKE * here.last_dissipated * proportion(here, now)


def dies_away(here: Footing, now: Footing, accuracy: float) -> bool:
    """Whether a viscous flow that matters stopped within the increment, whose end cannot see it."""
    expected = here.last_dissipated * now.last_dt / here.last_dt if here.last_dt else 0.0
    return now.last_dissipated < expected / _ALIKE and expected > 0.05 * accuracy * now.work


def difference(
    problem: Problem,
    before: Footing,
    here: Footing,
    now: Footing,
    residual: Array,
    reactions: Array,
) -> Error | None:
    """What one increment in place of the last two would change, or None if that one fails.

    `residual` and `reactions` are those of `now`, whose stiffness the problem must have. It is left
    in the state of `before` or of `here`.
    """
    problem.restore(before.saved)
    if (coarse := problem.probe(now.x, now.drive, here.last_dt + now.last_dt)) is None:
        return None
    direct, step, nudge = (
        problem.reactions() - reactions,
        problem.resolve(coarse - residual, ESTIMATE),
        1e-3,
    )
    problem.restore(here.saved)
    if step is None or problem.probe(now.x + nudge * step, now.drive, now.last_dt) is None:
        return None
    return Error(step, direct + (problem.reactions() - reactions) / nudge)


def charged(
    problem: Problem,
    error: Error,
    of: Footing,
    peaks: Footing,
    parts: tuple[float, float],
    accuracy: float,
) -> tuple[float, Footing]:
    """An increment's error over what it may leave, and its footing with the reserve drawn on.

    `peaks` is the latest footing. `parts` are its share of the whole run, and of what was left
    of the way to its stop.
    """
    flow, (of_run, of_way) = of.last_dissipated, parts
    flowed = flow / (of.work or 1.0), min(1.0, flow / (2 * of.peak_energy or flow or 1.0))

    def motion(x: Array) -> float:
        return (
            _relative(problem.motions(x), peaks.peak_motions, _MINOR[0], 1e-12 * problem.length)
            / accuracy
        )

    def force(reactions: Array) -> float:
        return (
            _relative(reactions, peaks.peak_reactions, _MINOR[1], 1e-4 * peaks.peak_force)
            / accuracy
        )

    kinds = [(motion, error.x, of.drawn_x), (force, error.reactions, of.drawn_reactions)]
    excess, drawn = 0.0, []
    for kind, (size_of, own, earlier) in enumerate(kinds):
        size, used = size_of(own), size_of(earlier)
        steady = _SHARED[kind] * (flowed[kind] + of_run / 2 + _LEAST_SHARE)
        beyond = own * max(0.0, 1 - steady / size) if size else own
        room = _RESERVE[kind] - used * (size_of(earlier + own * (0.1 / (size or 1.0))) > used)
        excess = max(excess, size / (steady + max(room, 0.0) * of_way / 2))
        drawn.append(earlier + beyond)
    return excess, replace(of, drawn_x=drawn[0], drawn_reactions=drawn[1])


def _relative(change: Array, peaks: Array, minor: float, least: float) -> float:
    scale = np.maximum(peaks, max(minor * peaks.max(initial=0.0), least, 1e-300))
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
