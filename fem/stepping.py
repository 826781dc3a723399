"""Load stepping: increments that converge, stay on the stable path, and are short enough."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from duhem.fem import accuracy as errors
from duhem.fem import stability
from duhem.fem.footing import Footing, Stop, continues
from duhem.fem.newton import MAX_ITERATIONS, Effort, Equilibrium, Increment, Rejected
from duhem.fem.problem import Problem
from duhem.material.contract import Array
from duhem.material.errors import WorkError

MAX_HALVINGS = 12
"""Of a step in which no equilibrium is found."""
_SHORTEST = 2.0**-40
"""The share of a step below which accuracy is given up."""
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


@dataclass(frozen=True)
class _Try:
    footing: Footing
    found: Equilibrium
    reactions: Array
    mode: Array | None


class _Coarse(Exception):
    """An increment was too long, and this share of it should do."""

    def __init__(self, factor: float) -> None:
        self.factor = factor


def unloaded(problem: Problem, size: int, drives: int) -> Footing:
    x, drive = np.zeros(size), np.zeros(drives)
    peaks = 0 * problem.motions(x), 0 * problem.reactions()
    return Footing(x, x, drive, drive, *peaks, saved=problem.save())


class Stepper:
    """Takes a problem through one stop after another. `accuracy` is 0 for no control of errors."""

    def __init__(
        self, problem: Problem, stops: Sequence[Stop], tolerance: float, accuracy: float
    ) -> None:
        self._problem, self._stops = problem, stops
        self._tolerance, self._accuracy = tolerance, accuracy
        self.effort = Effort()
        """What has been spent since the last increment that was accepted."""

    def follow(self, here: Footing, before: Footing | None = None) -> Iterator[Reached]:
        """Each increment from `here` to the last stop, while the problem is at its end.

        An increment whose error the one before cannot show is held back until the next one has.
        """
        problem, share, retry = self._problem, here.share, False
        held: Reached | None = None
        while here.stop < len(self._stops):
            share = self._fitted(here, share)
            try:
                tried = self._attempt(here, share, extrapolate=not retry)
                held_excess, excess = self._excesses(before, here, tried, share, held is not None)
                if held and held_excess > 1:
                    assert before is not None
                    self.effort.add(replace(held.effort, residuals=[]))
                    here, before, held, share = before, held_before, None, held_share
                    raise _Coarse(0.8 / held_excess)
                if held:
                    problem.restore(here.saved)
                    yield held
                    held = None
                if excess is None and not self._has_sequel(tried.footing):
                    raise _Coarse(0.5)
                if excess is not None and excess > 1:
                    raise _Coarse(0.8 / excess)
            except _Coarse as coarse:
                problem.restore(here.saved)
                if share < _SHORTEST:
                    raise Stalled("the flow runs away faster than any increment follows") from None
                share *= min(max(coarse.factor, 0.1), 0.5 if excess is None else 0.8)
                here = replace(here, accurate_share=share)
                self.effort.refinements += 1
            except Rejected as reason:
                problem.restore(here.saved)
                if share <= self._least(here):
                    yield from [held] if held else []
                    raise Stalled(f"{reason}, even in 1/{1 / share:.0f} of a step") from None
                share, retry = 2.0 ** math.ceil(math.log2(share) - 1), True
                self.effort.cutbacks += 1
            else:
                now = self._planned(tried, here, share, excess, retry)
                self.effort.residuals.append(tried.found.norms)
                reached = Reached(now, here if self._accuracy else None, self.effort, tried.mode)
                problem.restore(now.saved)
                if excess is None:
                    held, held_before, held_share = reached, before, share
                before, here, share, retry = reached.before, now, now.share, False
                self.effort = Effort()
                if held is None:
                    yield reached

    def _fitted(self, here: Footing, share: float) -> float:
        """Equal increments of at most this share fill the rest of the way to the stop."""
        left = 1 - here.done
        if self._accuracy and errors.flows(here) and share >= left:
            whole = self._after(here, left)
            if not (errors.in_line(errors.span(here), errors.span(whole)) or self._has_sequel(whole)):
                return left / 2
        return left / math.ceil(left / share * (1 - 1e-9))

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
        following = self._after(now, min(1.0, now.last_dt / (self._stops[now.stop].duration or np.inf)))
        return bool(now.last_dt) and errors.in_line(errors.span(now), errors.span(following))

    def _attempt(self, here: Footing, share: float, extrapolate: bool) -> _Try:
        """Find the stable equilibrium that the path leads to. Raises `Rejected`."""
        problem, now = self._problem, self._after(here, share)
        increment = Increment(
            problem, now.drive, now.last_dt, self._tolerance, here.peak_force, self.effort
        )
        guess, repeated = _predict(increment, here, extrapolate)
        shortest = share <= self._least(here)
        located = shortest or self._is_resolved(now)
        mode = None
        try:
            found = increment.solve(guess)
        except Rejected:
            increment.balance(guess)
            if not (located and problem.may_buckle(now.last_dt) and problem.linearise(afresh=True)):
                raise
            if problem.is_positive(0.0):
                raise
            found = stability.descend(increment, guess, here.work)
            mode = found.x - guess
        if checked := problem.may_buckle(now.last_dt):
            if mode is None:
                mode = stability.unstable_motion(increment, found, here.x, here.work)
                if mode is not None and not located:
                    raise Rejected(stability.UNSTABLE)
                if mode is not None:
                    found = stability.descend(increment, found.x + mode, here.work)

        reactions, error = problem.reactions(), problem.commit()
        best = found.x if error is None else found.x - error
        energy, dissipated = problem.energies()
        now = replace(
            now,
            x=found.x,
            last_x=best - here.best,
            peak_motions=np.maximum(here.peak_motions, problem.motions(found.x)),
            peak_reactions=np.maximum(here.peak_reactions, np.abs(reactions)),
            peak_force=found.force,
            peak_energy=max(here.peak_energy, energy),
            dissipated=dissipated,
            last_dissipated=dissipated - here.dissipated,
            saved=problem.save(),
            error=error,
            # Without that estimate, the misses would be mostly what the tolerance let through.
            misses=[] if error is None or repeated is None else [*here.misses[-1:], best - repeated],
        )
        if checked:
            problem.restore(here.saved)
            reach = float(now.peak_motions.max())
            beyond, explained = stability.unexplained(
                increment, found, here.x, guess, now.last_drive, reach
            )
            if explained < 0.1 if shortest or mode is not None else beyond > 0.25:
                raise Rejected(stability.JUMP)
        return _Try(now, found, reactions, mode)

    def _is_resolved(self, now: Footing) -> bool:
        """Whether an increment is a small part of the load, and of the time, so far."""
        moving = now.last_drive != 0
        if np.linalg.norm(now.last_drive) > _RESOLUTION * np.linalg.norm(now.drive[moving]):
            return False
        time = sum(stop.duration for stop in self._stops[: now.stop])
        time += now.done * self._stops[now.stop].duration if now.done else 0.0
        return self._problem.rate_independent or now.last_dt <= _RESOLUTION * time

    def _excesses(
        self, before: Footing | None, here: Footing, tried: _Try, share: float, held: bool
    ) -> tuple[float, float | None]:
        """The errors of a held increment and of the new one, over what each may leave.

        The second is None if it cannot be told yet. Raises `_Coarse`.
        """
        now, accuracy = tried.footing, self._accuracy
        if not accuracy:
            return 0.0, 0.0
        if not self._problem.rate_independent and errors.dies_away(here, now, accuracy):
            return (2.0, None) if held else (0.0, 4.0)
        exact = not errors.flows(now) or errors.is_trifling(now, accuracy)
        comparable = before is not None and errors.in_line(errors.span(here), errors.span(now))
        own = not exact and comparable and not errors.sets_in(here, now)
        if not (own or held):
            return 0.0, 0.0 if exact else None
        assert before is not None
        change = errors.difference(
            self._problem, before, here, now, tried.found.residual, tried.reactions
        )
        ratio, part = errors.proportion(errors.span(here), errors.span(now)), share / len(self._stops)
        first = errors.excess((change[0] / ratio, change[1] / ratio), here, part / ratio, accuracy)
        second = errors.excess((change[0] * ratio, change[1] * ratio), now, part, accuracy)
        return first if held else 0.0, second if own else 0.0 if exact else None

    def _planned(
        self, tried: _Try, here: Footing, share: float, excess: float | None, retry: bool
    ) -> Footing:
        """The new footing, with the share that the next increment tries."""
        now = tried.footing
        easy = not retry and len(tried.found.norms) <= MAX_ITERATIONS // 3
        accurate = share if excess is None else share * min(0.85 / (excess or 1e-9), 2.0**20)
        following = min(accurate, 2 * share if easy else share)
        if not now.done and now.stop < len(self._stops):
            this, following_stop = self._stops[here.stop], self._stops[now.stop]
            scale = this.duration / following_stop.duration if following_stop.duration else 1.0
            if excess is None:
                following = accurate = share * scale
            elif following < 1 and this.duration:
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
            guess = guess + min(max(trend, 0.0), 1.0) * newer
    x = increment.problem.constrain(guess, increment.drive)
    if np.linalg.norm(change - repeat * last) > 1e-9 * np.linalg.norm(change):
        x = x + increment.correction(increment.balance(guess), x - guess)
    return x, repeated
