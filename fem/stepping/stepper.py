"""Load stepping: increments that converge, stay on the stable path, and are short enough."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import WorkError
from duhem.fem.stepping.accuracy import (
    Error,
    dissipates,
    flow_starts,
    flow_stops,
    judge_error,
    length_ratio,
    same_load_rate,
    step_doubling_error,
)
from duhem.fem.stepping.newton import (
    MAX_ITERATIONS,
    Equilibrium,
    Increment,
    Rejected,
    SolverCounts,
    TooCoarse,
)
from duhem.fem.stepping.predictor import predict
from duhem.fem.stepping.problem import Problem
from duhem.fem.stepping.stability import UNSTABLE, CutBack, stable_equilibrium, with_springs
from duhem.fem.stepping.state import ConvergedState, LoadSegment, Snapshot

MAX_HALVINGS = 12
"""How many times an increment is halved while it finds no equilibrium."""
_SHORTEST = 2.0**-36
"""An increment below this fraction of a segment counts as instantaneous, and is accepted whatever
its estimated error."""
_MAX_INSTANTS = 50
"""More instantaneous increments than this in one segment mean that the flow runs away."""
_RESOLUTION = 0.002
"""The fraction of the load, or of the time, to which a loss of stability is located."""
_UNKNOWN_ERROR = 1.6
"""The error ratio that is assumed where none can be measured. It halves the increment."""
_MISSED_FLOW_ERROR = 4.0
"""The error ratio that is assumed where a viscous flow ended within the increment."""


class Stalled(WorkError):
    """Even the shortest increment failed. The problem is left at the last one that was accepted."""


@dataclass(frozen=True)
class AcceptedIncrement:
    """An increment that will not be taken back."""

    state: ConvergedState
    before: Snapshot | None
    """That of its start, which is needed to estimate the error of the next increment."""
    counts: SolverCounts
    """What it cost, with the rejected increments before it."""
    mode: Array | None = None
    """The buckling mode, if the increment left a path that had become unstable."""


@dataclass(frozen=True)
class _Trial:
    """An increment that has converged, and whose accuracy has not been judged."""

    state: ConvergedState
    found: Equilibrium
    reactions: Array
    mode: Array | None
    overstep: float


@dataclass(frozen=True)
class _Pending:
    """An increment whose error only the next one can show."""

    accepted: AcceptedIncrement
    start: ConvergedState
    fraction: float


def unloaded_state(problem: Problem, size: int, segments: Sequence[LoadSegment]) -> ConvergedState:
    """The state at time zero, for an x of this size.

    The peak displacements start at the largest that will be prescribed.
    """
    largest = np.abs([segment.load_factors for segment in segments]).max(axis=0)
    x, load_factors = np.zeros(size), 0 * largest
    reactions = problem.reactions()
    return ConvergedState(
        x=x,
        x_change=x,
        load_factors=load_factors,
        load_change=load_factors,
        peak_displacements=problem.displacement_sizes(problem.constrain(x, largest)),
        peak_reactions=reactions,
        x_error_sum=x,
        reaction_error_sum=reactions,
        saved=problem.save(),
    )


class Stepper:
    """Takes a problem through its load segments. An `accuracy` of 0 turns error control off."""

    def __init__(
        self, problem: Problem, segments: Sequence[LoadSegment], tolerance: float, accuracy: float
    ) -> None:
        self._problem, self._segments = problem, segments
        self._tolerance, self._accuracy = tolerance, accuracy
        self._counts = SolverCounts()
        """What has been spent since the last increment that was accepted."""
        self._instants = Counter[int]()

    def follow(
        self, here: ConvergedState, before: Snapshot | None = None
    ) -> Iterator[AcceptedIncrement]:
        """Yield each increment from `here` on, with the problem in the state at its end.

        `before` is that of one increment before `here`, if it is known. An increment's error is
        estimated together with the increment before it. Where those two are not comparable, it is
        held back until the next increment gives an estimate. Raises `Stalled` or `TooCoarse`.
        """
        problem, retry = self._problem, ""
        pending: _Pending | None = None
        while here.segment < len(self._segments):
            # These would keep a copy of the materials' state alive.
            accepted = earlier = trial = now = change = None
            fraction = self._next_fraction(here)
            try:
                trial = self._attempt(here, fraction, retry)
            except Rejected as reason:
                problem.restore(here.saved)
                if (final := isinstance(reason, TooCoarse)) or fraction <= self._min_fraction(here):
                    yield from [pending.accepted] if pending else []
                    if final:
                        raise
                    raise Stalled(f"{reason}, even in 1/{1 / fraction:.0f} of a step") from None
                here, retry = replace(here, next_fraction=fraction / 2), str(reason)
                self._counts.cutbacks += 1
                continue
            if self._is_too_long(fraction, trial.overstep, here):
                here = self._shortened(here, fraction, trial.overstep)
                continue

            change = self._doubling_error(before, here, trial, pending is not None)
            if pending:
                earlier, pending, factor = pending, None, 1 / length_ratio(here, trial.state)
                error_ratio, here = self._judge_error(
                    change, factor, earlier.start, here, trial.state
                )
                if self._flow_stops(here, trial.state):
                    error_ratio = _MISSED_FLOW_ERROR
                if self._is_too_long(earlier.fraction, error_ratio, here):
                    self._counts.add(replace(earlier.accepted.counts, residuals=[]))
                    error_ratio = max(error_ratio, _UNKNOWN_ERROR)
                    here = self._shortened(earlier.start, earlier.fraction, error_ratio)
                    before = None  # To keep it would take a fourth copy of the materials' state.
                    continue
                problem.restore(here.saved)
                yield replace(earlier.accepted, state=here)

            now = replace(
                trial.state,
                x_error_sum=here.x_error_sum,
                reaction_error_sum=here.reaction_error_sum,
            )
            error_is_known = not (self._accuracy and dissipates(now, self._accuracy))
            error_ratio = (
                0.0 if error_is_known or self._can_be_checked_later(now) else _UNKNOWN_ERROR
            )
            if self._flow_stops(here, now):
                error_ratio = _MISSED_FLOW_ERROR
            elif not error_is_known and self._is_comparable(before, here, now):
                error_is_known = True
                error_ratio, now = self._judge_error(
                    change, length_ratio(here, now), here, now, now
                )
            if self._is_too_long(fraction, error_ratio, here):
                here = self._shortened(here, fraction, error_ratio)
                continue

            easy = not retry and len(trial.found.norms) <= MAX_ITERATIONS // 3
            ratio = max(error_ratio, trial.overstep) if error_is_known else None
            now = self._with_next_fraction(here, now, fraction, ratio, easy)
            self._counts.residuals.append(trial.found.norms)
            accepted = AcceptedIncrement(
                now, here.saved if self._accuracy else None, self._counts, trial.mode
            )
            pending = None if error_is_known else _Pending(accepted, here, fraction)
            before, here, retry, self._counts = accepted.before, now, "", SolverCounts()
            problem.restore(now.saved)
            if error_is_known:
                yield accepted

    def _next_fraction(self, here: ConvergedState) -> float:
        """The length of the next increment, such that equal ones fill the rest of the segment."""
        left = 1 - here.fraction_done
        if self._accuracy and here.next_fraction >= left and dissipates(here, self._accuracy):
            whole = self._advanced(here, left)
            if not (same_load_rate(here, whole) or self._can_be_checked_later(whole)):
                return left / 2
        return left / math.ceil(left / here.next_fraction * (1 - 1e-9))

    def _min_fraction(self, here: ConvergedState) -> float:
        return min(0.5**MAX_HALVINGS, here.accurate_fraction / 16)

    def _advanced(self, here: ConvergedState, fraction: float) -> ConvergedState:
        """`here`, with the load factors and the place in the segments of one increment later."""
        segment, fraction_done = self._segments[here.segment], here.fraction_done + fraction
        position = here.segment
        if fraction_done > 1 - 1e-3 * fraction:
            load_factors, position, fraction_done = segment.load_factors, position + 1, 0.0
        else:
            end = segment.load_factors
            start = self._segments[position - 1].load_factors if position else 0 * end
            load_factors = start + fraction_done * (end - start)
        return replace(
            here,
            segment=position,
            fraction_done=fraction_done,
            load_factors=load_factors,
            load_change=load_factors - here.load_factors,
            last_dt=fraction * segment.duration,
        )

    def _can_be_checked_later(self, now: ConvergedState) -> bool:
        """Whether an increment at the same load rate can follow, to show the last one's error."""
        if now.fraction_done or now.segment == len(self._segments):
            return bool(now.fraction_done)
        following = self._advanced(
            now, min(1.0, now.last_dt / (self._segments[now.segment].duration or np.inf))
        )
        return bool(now.last_dt) and same_load_rate(now, following)

    def _attempt(self, here: ConvergedState, fraction: float, retry: str) -> _Trial:
        """Solve and commit an increment. `retry` is why the last attempt failed, or is empty."""
        problem, now = self._problem, self._advanced(here, fraction)
        increment = Increment(
            problem, now.load_factors, now.last_dt, self._tolerance, here.peak_force, self._counts
        )
        # Springs would act as an imperfection, and hide a bifurcation that is being located.
        wandering = here.may_have_neutral_mode or retry not in ("", UNSTABLE)
        springs = None
        if wandering and here.work > 0:
            springs = with_springs(increment, here.x, here.work)
        guess, repeated = predict(springs or increment, here, extrapolate=not retry)
        cut_back = CutBack.NEEDLESS if self._locates_instability(now) else CutBack.USEFUL
        cut_back = CutBack.IMPOSSIBLE if fraction <= self._min_fraction(here) else cut_back
        found, mode = stable_equilibrium(increment, here, guess, springs, cut_back)

        overstep = problem.overstep(here.x, here.load_factors)
        reactions, error = problem.reactions(), problem.commit()
        corrected_x = found.x if error is None else found.x - error
        energy, dissipated = problem.energies()
        displacements = problem.displacement_sizes(found.x)
        neutral = here.may_have_neutral_mode or mode is not None or bool(found.drift)
        predictor_errors = []
        if repeated is not None:
            predictor_errors = [*here.predictor_errors[-1:], corrected_x - repeated]
        now = replace(
            now,
            x=found.x,
            may_have_neutral_mode=neutral,
            x_change=corrected_x - here.corrected_x,
            peak_displacements=np.maximum(here.peak_displacements, displacements),
            peak_reactions=np.maximum(here.peak_reactions, np.abs(reactions)),
            peak_force=found.force,
            peak_energy=max(here.peak_energy, energy),
            dissipated=dissipated,
            last_dissipated=dissipated - here.dissipated,
            saved=problem.save(),
            newton_error=error,
            predictor_errors=predictor_errors,
        )
        return _Trial(now, found, reactions, mode, overstep)

    def _locates_instability(self, now: ConvergedState) -> bool:
        """Whether an increment is a small part of the load, and of the time, so far."""
        moving = now.load_change != 0
        if np.linalg.norm(now.load_change) > _RESOLUTION * np.linalg.norm(now.load_factors[moving]):
            return False
        time = sum(segment.duration for segment in self._segments[: now.segment])
        if now.fraction_done:
            time += now.fraction_done * self._segments[now.segment].duration
        return self._problem.rate_independent or now.last_dt <= _RESOLUTION * time

    def _is_comparable(
        self, before: Snapshot | None, here: ConvergedState, now: ConvergedState
    ) -> bool:
        """Whether the increment that ends at `here` can show the error of the next, to `now`."""
        return before is not None and same_load_rate(here, now) and not flow_starts(here, now)

    def _flow_stops(self, here: ConvergedState, now: ConvergedState) -> bool:
        viscous = self._accuracy and not self._problem.rate_independent
        return bool(viscous) and flow_stops(here, now, self._accuracy)

    def _doubling_error(
        self, before: Snapshot | None, here: ConvergedState, trial: _Trial, pending: bool
    ) -> Error | None:
        """The `step_doubling_error` of the last two increments, if either can be judged by it."""
        now = trial.state
        own = dissipates(now, self._accuracy) and self._is_comparable(before, here, now)
        if before is None or not (own or pending):
            return None
        found = trial.found.residual, trial.reactions
        return step_doubling_error(self._problem, before, here, now, *found, self._accuracy)

    def _judge_error(
        self,
        change: Error | None,
        factor: float,
        start: ConvergedState,
        end: ConvergedState,
        last: ConvergedState,
    ) -> tuple[float, ConvergedState]:
        """`judge_error` for the increment from `start` to `end`, with `change` times `factor`."""
        if change is None:
            return _UNKNOWN_ERROR, end
        fraction = (end.fraction_done or 1.0) - start.fraction_done
        parts = fraction / len(self._segments), fraction / (1 - start.fraction_done)
        return judge_error(self._problem, change.times(factor), end, last, parts, self._accuracy)

    def _is_too_long(self, fraction: float, error_ratio: float, here: ConvergedState) -> bool:
        if error_ratio > 1 and fraction < _SHORTEST:
            self._instants[here.segment] += 1
            if self._instants[here.segment] > _MAX_INSTANTS:
                self._problem.restore(here.saved)
                raise Stalled("the flow runs away faster than any increment can follow")
        return error_ratio > 1 and fraction >= _SHORTEST

    def _shortened(
        self, here: ConvergedState, fraction: float, error_ratio: float
    ) -> ConvergedState:
        """Go back to `here`, since an increment of this length left too much error."""
        self._problem.restore(here.saved)
        self._counts.refinements += 1
        fraction *= max(0.8 / error_ratio, 0.1)
        return replace(here, next_fraction=fraction, accurate_fraction=fraction)

    def _with_next_fraction(
        self,
        here: ConvergedState,
        now: ConvergedState,
        fraction: float,
        error_ratio: float | None,
        easy: bool,
    ) -> ConvergedState:
        """`now`, with the length of the next increment. `error_ratio` is None if unknown."""
        accurate = fraction
        if error_ratio is not None:
            accurate = fraction * 0.85 / min(error_ratio or 1e-12, 1.0)
        following = min(accurate, max(here.next_fraction, 2 * fraction if easy else 0.0))
        starts_segment = not now.fraction_done and now.segment < len(self._segments)
        if starts_segment and (error_ratio is None or following < 1):
            # The next segment may last longer or shorter, and the increment keeps its duration.
            this, then = (self._segments[each.segment].duration for each in (here, now))
            scale = this / then if this and then else 1.0
            following, accurate = following * scale, accurate * scale
        return replace(now, next_fraction=min(following, 1.0), accurate_fraction=min(accurate, 1.0))
