"""Load stepping: increments that converge, stay on the stable path, and are short enough."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import WorkError
from duhem.fem.stepping import accuracy as errors
from duhem.fem.stepping import stability
from duhem.fem.stepping.newton import MAX_ITERATIONS, Effort, Equilibrium, Increment, Rejected
from duhem.fem.stepping.problem import Problem
from duhem.fem.stepping.state import Footing, Stop, continues

MAX_HALVINGS = 12
"""Of a step in which no equilibrium is found."""
_SHORTEST = 2.0**-36
"""An increment of this share of a step takes no time, so what it leaves is no error of time."""
_MOST_INSTANTS = 50
"""More of those in one step mean that the flow runs away."""
_RESOLUTION = 0.002
"""The share of the load, or of the time, to which a loss of stability is located."""


class Stalled(WorkError):
    """Even the shortest increment failed. The problem is left at the last one that was accepted."""


@dataclass(frozen=True)
class Reached:
    """An increment that has been accepted for good."""

    footing: Footing
    before: Footing | None
    """The one before it, against which the error of the next is measured."""
    effort: Effort
    """What it took, with the rejected ones before it."""
    mode: Array | None = None
    """The motion in which it left a path that had become unstable."""


class _Room(Enum):
    """What is to be gained by cutting an increment back."""

    AMPLE = auto()
    LITTLE = auto()
    """It already locates a loss of stability well enough."""
    NONE = auto()
    """It is the shortest."""


@dataclass(frozen=True)
class _Try:
    footing: Footing
    found: Equilibrium
    reactions: Array
    mode: Array | None


@dataclass(frozen=True)
class _Held:
    """An increment whose error is not known yet, and what it takes to try it again."""

    reached: Reached
    before: Footing | None
    share: float


def unloaded(problem: Problem, size: int, stops: Sequence[Stop]) -> Footing:
    """The start. The peak displacements are at least those that will be prescribed."""
    largest = np.abs([stop.drive for stop in stops]).max(axis=0)
    x, drive = np.zeros(size), 0 * largest
    motions, reactions = problem.motions(problem.constrain(x, largest)), problem.reactions()
    return Footing(x, x, drive, drive, motions, reactions, x, reactions, saved=problem.save())


class Stepper:
    """Takes a problem through one stop after another. `accuracy` is 0 for no control of errors."""

    def __init__(
        self, problem: Problem, stops: Sequence[Stop], tolerance: float, accuracy: float
    ) -> None:
        self._problem, self._stops = problem, stops
        self._tolerance, self._accuracy = tolerance, accuracy
        self._effort = Effort()
        """What has been spent since the last increment that was accepted."""
        self._instants = Counter[int]()

    def follow(self, here: Footing, before: Footing | None = None) -> Iterator[Reached]:
        """Each increment from `here` to the last stop, while the problem is at its end.

        An increment whose error the one before cannot show is held back until the next one has.
        """
        problem, retry = self._problem, ""
        held: _Held | None = None
        while here.stop < len(self._stops):
            share = self._fitted(here)
            try:
                tried = self._attempt(here, share, retry)
            except Rejected as reason:
                problem.restore(here.saved)
                if share <= self._least(here):
                    yield from [held.reached] if held else []
                    raise Stalled(f"{reason}, even in 1/{1 / share:.0f} of a step") from None
                here, retry = replace(here, share=share / 2), str(reason)
                self._effort.cutbacks += 1
                continue

            change = self._change(before, here, tried, held is not None)
            if held:
                assert before is not None
                factor = 1 / errors.proportion(here, tried.footing)
                excess, here = self._charged(change, factor, before, here, tried.footing)
                earlier, held = held, None
                excess = 4.0 if self._dies_away(here, tried.footing) else excess
                if self._is_too_long(earlier.share, excess, here):
                    self._effort.add(replace(earlier.reached.effort, residuals=[]))
                    here, before = (
                        self._shortened(before, earlier.share, max(excess, 1.6)),
                        earlier.before,
                    )
                    continue
                problem.restore(here.saved)
                yield replace(earlier.reached, footing=here)
                problem.reported(here.saved)

            now = replace(tried.footing, drawn_x=here.drawn_x, drawn_reactions=here.drawn_reactions)
            known = not (self._accuracy and errors.flows(now, self._accuracy))
            excess = 0.0 if known or self._has_sequel(now) else 1.6
            if self._dies_away(here, now):
                excess = 4.0
            elif not known and self._is_comparable(before, here, now):
                known = True
                excess, now = self._charged(change, errors.proportion(here, now), here, now, now)
            if self._is_too_long(share, excess, here):
                here = self._shortened(here, share, excess)
                continue

            easy = not retry and len(tried.found.norms) <= MAX_ITERATIONS // 3
            now = self._planned(here, now, share, excess if known else None, easy)
            self._effort.residuals.append(tried.found.norms)
            reached = Reached(now, here if self._accuracy else None, self._effort, tried.mode)
            held = None if known else _Held(reached, before, share)
            before, here, retry, self._effort = reached.before, now, "", Effort()
            problem.restore(now.saved)
            if known:
                yield reached
                problem.reported(now.saved)

    def _fitted(self, here: Footing) -> float:
        """The share of equal increments that fill the rest of the way to the stop."""
        left = 1 - here.done
        if self._accuracy and here.share >= left and errors.flows(here, self._accuracy):
            whole = self._after(here, left)
            if not (errors.in_line(here, whole) or self._has_sequel(whole)):
                return left / 2
        return left / math.ceil(left / here.share * (1 - 1e-9))

    def _least(self, here: Footing) -> float:
        return min(0.5**MAX_HALVINGS, here.accurate_share / 16)

    def _after(self, here: Footing, share: float) -> Footing:
        """`here`, with the place and the drive of an increment of this share."""
        stop, done = self._stops[here.stop], here.done + share
        if done > 1 - 1e-3 * share:
            drive, place = stop.drive, {"stop": here.stop + 1, "done": 0.0}
        else:
            start = self._stops[here.stop - 1].drive if here.stop else 0 * stop.drive
            drive, place = start + done * (stop.drive - start), {"done": done}
        dt = share * stop.duration
        return replace(here, drive=drive, last_drive=drive - here.drive, last_dt=dt, **place)  # type: ignore[arg-type]

    def _has_sequel(self, now: Footing) -> bool:
        """Whether an increment can follow that is in line with the last one."""
        if now.done or now.stop == len(self._stops):
            return bool(now.done)
        following = self._after(
            now, min(1.0, now.last_dt / (self._stops[now.stop].duration or np.inf))
        )
        return bool(now.last_dt) and errors.in_line(now, following)

    def _stable(
        self,
        increment: Increment,
        here: Footing,
        guess: Array,
        springs: Increment | None,
        room: _Room,
    ) -> tuple[Equilibrium, Array | None]:
        """The stable equilibrium that the path leads to, and the motion with which it branched.

        An instability is a reason to cut back until it has been located. Raises `Rejected`.
        """
        problem, work = self._problem, here.work
        try:
            found = stability.settle(springs, guess) if springs else increment.solve(guess)
        except Rejected:
            if room is _Room.AMPLE or not (near := stability.if_unstable(increment, guess)):
                raise
            found, motion = near, 0 * guess
        else:
            if not problem.may_buckle(increment.dt):
                return found, None
            stability.require_no_jump(increment, found, here, guess, room is not _Room.NONE)
            if (away := stability.unstable_motion(increment, found, here.x, work)) is None:
                return found, None
            if room is _Room.AMPLE:
                raise Rejected(stability.UNSTABLE)
            motion = away
        motion, left = stability.first_to_buckle(increment, found, here, motion), found.x
        found = stability.descend(increment, left + motion, work)
        stability.require_no_jump(increment, found, here, guess, strictly=False)
        return found, motion if increment.largest(motion) else found.x - left

    def _attempt(self, here: Footing, share: float, retry: str) -> _Try:
        """Take an increment, and commit it. `retry` is why the last try failed, if it did."""
        problem, now = self._problem, self._after(here, share)
        increment = Increment(
            problem, now.drive, now.last_dt, self._tolerance, here.peak_force, self._effort
        )
        # Springs would act as an imperfection, and hide a bifurcation that is being located.
        careful = (here.loose or retry not in ("", stability.UNSTABLE)) and here.work > 0
        springs = stability.on_springs(increment, here.x, here.work) if careful else None
        guess, repeated = _predict(springs or increment, here, extrapolate=not retry)
        room = _Room.LITTLE if self._is_resolved(now) else _Room.AMPLE
        room = _Room.NONE if share <= self._least(here) else room
        found, mode = self._stable(increment, here, guess, springs, room)

        reactions, error = problem.reactions(), problem.commit()
        best = found.x if error is None else found.x - error
        energy, dissipated = problem.energies()
        now = replace(
            now,
            x=found.x,
            loose=here.loose or mode is not None or bool(found.drift),
            last_x=best - here.best,
            peak_motions=np.maximum(here.peak_motions, problem.motions(found.x)),
            peak_reactions=np.maximum(here.peak_reactions, np.abs(reactions)),
            peak_force=found.force,
            peak_energy=max(here.peak_energy, energy),
            dissipated=dissipated,
            last_dissipated=dissipated - here.dissipated,
            saved=problem.save(),
            error=error,
            misses=[] if repeated is None else [*here.misses[-1:], best - repeated],
        )
        return _Try(now, found, reactions, mode)

    def _is_resolved(self, now: Footing) -> bool:
        """Whether an increment is a small part of the load, and of the time, so far."""
        moving = now.last_drive != 0
        if np.linalg.norm(now.last_drive) > _RESOLUTION * np.linalg.norm(now.drive[moving]):
            return False
        time = sum(stop.duration for stop in self._stops[: now.stop])
        time += now.done * self._stops[now.stop].duration if now.done else 0.0
        return self._problem.rate_independent or now.last_dt <= _RESOLUTION * time

    def _is_comparable(self, before: Footing | None, here: Footing, now: Footing) -> bool:
        """Whether the increment before can show the error of the one to `now`."""
        return before is not None and errors.in_line(here, now) and not errors.sets_in(here, now)

    def _dies_away(self, here: Footing, now: Footing) -> bool:
        viscous = self._accuracy and not self._problem.rate_independent
        return bool(viscous) and errors.dies_away(here, now, self._accuracy)

    def _change(
        self, before: Footing | None, here: Footing, tried: _Try, held: bool
    ) -> errors.Error | None:
        """The `difference` of the last two increments, if it says anything of either."""
        now = tried.footing
        own = errors.flows(now, self._accuracy) and self._is_comparable(before, here, now)
        if before is None or not (own or held):
            return None
        found = tried.found.residual, tried.reactions
        return errors.difference(self._problem, before, here, now, *found)

    def _charged(
        self,
        change: errors.Error | None,
        factor: float,
        start: Footing,
        end: Footing,
        last: Footing,
    ) -> tuple[float, Footing]:
        """`accuracy.charged` for the increment between two footings."""
        if change is None:
            return 1.6, end
        share = (end.done or 1.0) - start.done
        parts = share / len(self._stops), share / (1 - start.done)
        return errors.charged(self._problem, change.times(factor), end, last, parts, self._accuracy)

    def _is_too_long(self, share: float, excess: float, here: Footing) -> bool:
        if excess > 1 and share < _SHORTEST:
            self._instants[here.stop] += 1
            if self._instants[here.stop] > _MOST_INSTANTS:
                self._problem.restore(here.saved)
                raise Stalled("the flow runs away faster than any increment can follow")
        return excess > 1 and share >= _SHORTEST

    def _shortened(self, here: Footing, share: float, excess: float) -> Footing:
        """Go back to `here`, since an increment of this share left too much error."""
        self._problem.restore(here.saved)
        self._effort.refinements += 1
        share *= max(0.8 / excess, 0.1)
        return replace(here, share=share, accurate_share=share)

    def _planned(
        self, here: Footing, now: Footing, share: float, excess: float | None, easy: bool
    ) -> Footing:
        """`now`, with the share that the next increment tries. `excess` is None if not known."""
        accurate = share if excess is None else share * 0.85 / min(excess or 1e-12, 1.0)
        following = min(accurate, max(here.share, 2 * share if easy else 0.0))
        if not now.done and now.stop < len(self._stops) and (excess is None or following < 1):
            this, then = (self._stops[each.stop].duration for each in (here, now))
            scale = this / then if this and then else 1.0
            following, accurate = following * scale, accurate * scale
        return replace(now, share=min(following, 1.0), accurate_share=min(accurate, 1.0))


def _predict(increment: Increment, here: Footing, extrapolate: bool) -> tuple[Array, Array | None]:
    """Repeat the last increment as far as the load repeats it, and linearise the rest.

    After a reversal nothing is repeated. The linearisation is then at the committed state, where
    the tangent is the elastic one that unloading needs. While the repetition misses in the same
    way from one increment to the next, that miss is added too. Gives x, and the bare repetition.
    """
    change, last = increment.drive - here.drive, here.last_drive
    repeat = 0.0
    if extrapolate and continues(change, last):
        repeat = min(2.0, float(change @ last / (last @ last)))
    elif extrapolate and here.last_dt and not (change.any() or last.any()):
        repeat = min(2.0, increment.dt / here.last_dt)
    guess, repeated = here.x, None
    if repeat:
        guess = repeated = here.best + repeat * here.last_x
        if len(here.misses) == 2:
            older, newer = here.misses
            trend = increment.dot(older, newer) / (increment.dot(older, older) or 1.0)
            smooth = here.error is not None or increment.norm(newer) < 0.15 * increment.norm(
                here.last_x
            )
            guess = guess + smooth * min(max(trend, 0.0), 1.0) * newer
    x = increment.problem.constrain(guess, increment.drive)
    if np.linalg.norm(change - repeat * last) > 1e-9 * np.linalg.norm(change):
        x = x + increment.correction(increment.balance(guess), x - guess)
    return x, repeated
