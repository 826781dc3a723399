"""The error that an increment's length leaves, and how much of it can be afforded.

Two increments in a row are taken again as one, from the state before them. The materials are
integrated to first order, so the difference measures the error of each. It costs two evaluations
of the forces and a rough linear solve, and needs no knowledge of any material's state.

Errors add up over a run, so an increment may only leave its share of the whole. An error in a
force fades as the material flows, so that share is the part of the stored energy that the
increment dissipates. An error in a displacement stays, so there it is the increment's part of all
the work so far. Each increment also gets its part of the run, for when little flows.
"""

import numpy as np

from duhem.fem.footing import Footing
from duhem.fem.problem import Problem
from duhem.material.contract import Array

_SAFETY = 0.6
_MINOR = 0.1
"""A result is judged against its own peak, or this share of the largest of its kind."""
_LEAST_SHARE = 1e-4
"""No increment is asked for less than this share of the error."""
_ALIKE = 4.0
"""Two increments can be compared if their lengths, and their flow, differ by less than this."""


def flows(now: Footing) -> bool:
    """Whether the last increment dissipated more than rounding could."""
    return now.last_dissipated > 1e-10 * now.work


def in_line(first: tuple[Array, float], second: tuple[Array, float]) -> bool:
    """Whether two changes of the drive, each with its duration, are of one pace and of like size."""
    (a, dt_a), (b, dt_b) = first, second
    if not (dt_a and dt_b):
        return not (dt_a or dt_b) and 1 / _ALIKE <= proportion(first, second) <= _ALIKE
    a, b = a / dt_a, b / dt_b
    steady = np.linalg.norm(a - b) <= 0.3 * max(np.linalg.norm(a), np.linalg.norm(b))
    return bool(steady) and 1 / _ALIKE <= dt_b / dt_a <= _ALIKE


def proportion(first: tuple[Array, float], second: tuple[Array, float]) -> float:
    """The length of the second over that of the first."""
    if first[1]:
        return second[1] / first[1]
    return float(np.linalg.norm(second[0]) / (np.linalg.norm(first[0]) or np.inf))


def span(footing: Footing) -> tuple[Array, float]:
    return footing.last_drive, footing.last_dt


def sets_in(here: Footing, now: Footing) -> bool:
    """Whether so much more flows that the increment before tells nothing of this one's error."""
    return now.last_dissipated > _ALIKE * here.last_dissipated * proportion(span(here), span(now))


def is_trifling(now: Footing, accuracy: float) -> bool:
    """Whether all that flowed in the last increment is far below the error that is allowed."""
    return now.last_dissipated < 10 * _LEAST_SHARE * accuracy * now.peak_energy


def dies_away(here: Footing, now: Footing, accuracy: float) -> bool:
    """Whether a viscous flow that matters stopped within the increment, whose end cannot see it."""
    expected = here.last_dissipated * now.last_dt / here.last_dt if here.last_dt else 0.0
    return now.last_dissipated < expected / _ALIKE and expected > 0.05 * accuracy * now.work


def difference(
    problem: Problem, before: Footing, here: Footing, now: Footing, residual: Array, reactions: Array
) -> tuple[float, float]:
    """What one increment in place of the last two changes: displacements and forces, over peaks.

    `residual` and `reactions` are those of `now`. The problem is left in no particular state.
    """
    problem.restore(before.saved)
    dt = here.last_dt + now.last_dt
    if (coarse := problem.probe(now.x, now.drive, dt)) is None:
        return np.inf, np.inf
    step = problem.resolve(coarse - residual, 1e-2)
    if step is None or problem.probe(now.x + step, now.drive, dt) is None:
        return np.inf, np.inf
    return (
        _relative(problem.motions(step), now.peak_motions, 1e-12 * problem.length),
        _relative(problem.reactions() - reactions, now.peak_reactions, 1e-4 * now.peak_force),
    )


def excess(errors: tuple[float, float], of: Footing, part_of_run: float, accuracy: float) -> float:
    """The larger of an increment's errors, over what it may leave."""
    flow, base = of.last_dissipated, part_of_run + _LEAST_SHARE
    shares = flow / (of.work or 1.0), min(1.0, flow / (2 * of.peak_energy or flow or 1.0))
    worst = max(error / (base + share) for error, share in zip(errors, shares, strict=True))
    return worst / (_SAFETY * accuracy)


def _relative(change: Array, peaks: Array, least: float) -> float:
    scale = np.maximum(peaks, max(_MINOR * peaks.max(initial=0.0), least, 1e-300))
    return float((np.abs(change) / scale).max(initial=0.0))
