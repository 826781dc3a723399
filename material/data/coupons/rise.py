"""The first loading of a test, and the straight part of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from duhem.base.arrays import Array, Indices
from duhem.material.data.coupons.signals import noise, noise_along, turning_points

_WINDOW, _STEP, _WINDOWS = 0.6, 0.85, 36
"""A window reaches down to this share of its stress, and the next one ends at that share."""
_LOOSEST, _ALIKE = 0.25, 0.02
"""The relative uncertainty of a slope that is of use, and the spread of a straight part's."""
LARGE_STRAIN = 0.05
"""No elastic range of a stiff material, and no toe that its grips make, is longer."""
DIAMOND = 1.5e6
"""A modulus in MPa that no material has."""


def _wander(x: Array) -> float:
    """How far it ever goes back. A toe only goes on, and a sensor that wanders returns."""
    return float(np.max(np.maximum.accumulate(x) - x))


@dataclass(frozen=True)
class Line:
    slope: float
    origin: float
    """The strain at which it meets zero stress."""
    first: int
    last: int
    doubt: float
    """The relative uncertainty of the slope."""
    scatter: float
    """Of the strain about it, from row to row."""

    def strain_at(self, stress: Array | float) -> Array:
        return np.asarray(self.origin + stress / self.slope)


@dataclass(frozen=True)
class Rise:
    """From where the strain moves to the first reversal of the stress, with signs that rise."""

    rows: Indices
    x: Array
    y: Array
    sign: float
    x_noise: float
    y_noise: float
    stuck: Indices
    """The rows in which the load rose and the strain did not, up to the first of `rows`."""

    @classmethod
    def of(cls, strain: Array, stress: Array) -> "Rise":
        """Some stress must be observed. The strain is zero when undeformed."""
        rows = np.flatnonzero(np.isfinite(stress))
        x, y = strain[rows], stress[rows]
        end = turning_points(y, 0.1)[:2][-1]
        sign = float(np.sign(y[end] - y[0]) or np.sign(y[0]) or 1)
        rows, x, y, scatter = rows[: end + 1], sign * x, sign * y, (noise(x), noise_along(x, y))
        x, y = x[: end + 1], y[: end + 1]
        # A machine may write a row of zeros, or raise the load before the sensor follows.
        start = int(np.flatnonzero(x <= x[0] + 3 * scatter[0])[-1])
        gained = y[start] - y[0]
        then = x[min(np.searchsorted(np.maximum.accumulate(y), y[start] + gained), end)] - x[start]
        stuck = gained > max(10 * scatter[1], 0.01 * np.ptp(y)) and x[start] - x[0] < 0.25 * then
        if start > end - 2 or not stuck:
            start = 0
        return cls(rows[start:], x[start:], y[start:], sign, *scatter, rows[: start and start + 1])

    @cached_property
    def _highest(self) -> Array:
        return np.maximum.accumulate(self.y)

    @cached_property
    def _distinct(self) -> Indices:
        steps = [np.abs(np.diff(v, prepend=np.inf)) > 1e-9 * np.ptp(v) for v in (self.x, self.y)]
        return np.flatnonzero(steps[0] | steps[1])

    def _fit(self, first: int, last: int) -> Line | None:
        rows = self._distinct[slice(*np.searchsorted(self._distinct, [first, last + 1]))]
        x, y = self.x[rows], self.y[rows]
        if len(rows) < 3 or np.ptp(y) <= max(5 * self.y_noise, 1e-9 * np.abs(y).max()):
            return None
        # A load cell resolves the elastic range much better than an extensometer does.
        centred = y - y.mean()
        compliance = float(centred @ (x - x.mean()) / (centred @ centred))
        if compliance * np.ptp(y) <= 1e-12:
            return None
        misfit = x - x.mean() - compliance * centred
        error = np.sqrt(misfit @ misfit / (len(rows) - 2) / (centred @ centred))
        return Line(
            slope=1 / compliance,
            origin=float(x.mean() - compliance * y.mean()),
            first=int(rows[0]),
            last=int(rows[-1]),
            doubt=float(scipy.special.stdtrit(len(rows) - 2, 0.975) * error / compliance),
            scatter=float(np.std(np.diff(misfit)) / 2**0.5),
        )

    def window(self, top: float) -> Line | None:
        """The fit to the rows just below a stress, and to at least three."""
        low = self.y[0] + _WINDOW * (top - self.y[0])
        first, end = np.searchsorted(self._highest, [low, top], side="right")
        three = self._distinct[: np.searchsorted(self._distinct, end)][-3:]
        return self._fit(min(int(first), *three), int(end) - 1) if len(three) else None

    @cached_property
    def line(self) -> Line | None:
        """The steepest straight part, before any plateau that a later stiffening ends."""
        rise = self._highest[-1] - self.y[0]
        windows: list[Line] = []
        steepest = 0.0
        for top in self._highest[-1] - rise * (1 - _STEP ** np.arange(_WINDOWS)[::-1]):
            if (one := self.window(top)) is None:
                continue
            reached, run = self.y[one.last], self.x[one.last] - self.x[0]
            if run > LARGE_STRAIN and one.slope < 0.7 * steepest:
                break
            if run > 10 * self.x_noise and reached - self.y[0] > 20 * self.y_noise:
                steepest = max(steepest, (reached - self.y[0]) / run)
            if one.doubt < _LOOSEST:
                windows.append(one)
                steepest = max(steepest, one.slope)
        if not windows:
            return None
        # A sensor that sticks for a moment makes a slope that is steeper still.
        floor = self.y[0] + 0.05 * (reached - self.y[0])
        windows = [one for one in windows if self.y[one.last] >= floor] or windows[-1:]
        # Among so many, some short and noisy one is steep by chance.
        best = max(windows, key=lambda one: one.slope / (1 + 3 * one.doubt))
        alike = [
            abs(one.slope / best.slope - 1) < _ALIKE + min(one.doubt + best.doubt, 3 * _ALIKE)
            and abs(one.strain_at(self.y[best.first]) - best.strain_at(self.y[best.first]))
            < 0.05 * (self.y[best.last] - self.y[0]) / best.slope
            for one in windows
        ]
        low = high = windows.index(best)
        while low and alike[low - 1]:
            low -= 1
        while (
            high + 1 < len(windows)
            and alike[high + 1]
            and windows[high + 1].doubt < 2 * (best.doubt + _ALIKE / 10)
        ):
            high += 1
        return self._fit(windows[low].first, windows[high].last) or best

    def bend(self, line: Line, share: float) -> int:
        """The last row before the secant falls below a share of the line's slope."""
        soft = self.y < share * line.slope * (self.x - line.origin)
        soft[: line.last + 1] = False
        return int(np.argmax(soft)) - 1 if soft.any() else len(soft) - 1

    def gap(self, line: Line) -> float:
        """By how much strain the first row comes before the line."""
        return float(line.strain_at(self.y[0]) - self.x[0])

    def starts_soft(self, line: Line) -> bool:
        """Whether the curve bends up into the line, by more than noise could make it seem."""
        x, y = self.x[: line.last] - self.x[0], self._highest[: line.last] - self.y[0]
        height = self.y[line.last] - self.y[0]
        late = x - y / line.slope
        wander = _wander(late[: line.first + 1])
        least = max(4 * line.scatter, 1.5 * wander, (0.01 + line.doubt) * height / line.slope)
        # Steps of load with creep between them fall behind too, but start as steep as they go on.
        steep = (y > 0.1 * height) & (late < 0.1 * self.gap(line))
        soft = (late > least) & (y < 0.75 * line.slope * x)
        return self.gap(line) > least and bool(soft.any()) and not steep.any()

    def stiffens_throughout(self, line: Line) -> bool:
        """Whether a curve that starts soft never gets straight, as a J does not."""
        height = self.y[line.last] - self.y[0]
        lower = self.window(self.y[0] + _WINDOW * height)
        start = int(np.argmax(self._highest >= self.y[0] + 0.03 * height))
        first = (self.y[start] - self.y[0]) / max(self.x[start] - self.x[0], 1e-12)
        return lower is None or line.slope - lower.slope > 0.15 * (line.slope - first)

    def passes(self, line: Line) -> bool:
        """Whether the line goes through the first row, or near it."""
        length = (self.y[line.last] - self.y[0]) / line.slope
        return bool(abs(self.gap(line)) < max(4 * line.scatter, 0.05 * length))

    def late_step(self) -> Line | None:
        """In a record too coarse for a fit: a long step much steeper than the way to it."""
        dx, dy = np.diff(self.x), np.diff(self.y)
        long = (dy > 0.15 * np.ptp(self.y)) & (dx > 0) & (self.x[1:] - self.x[0] < LARGE_STRAIN)
        if not long.any():
            return None
        row = int(np.argmax(np.where(long, dy, 0) / np.where(long, dx, 1)))
        slope = float(dy[row] / dx[row])
        step = Line(slope, self.x[row] - self.y[row] / slope, row, row + 1, 0, 0)
        return step if self.gap(step) > 0.15 * np.ptp(self.y) / slope else None

    def after_slack(self) -> Line | None:
        """The start of a curve that carries no load at first, and then at once has its slope."""
        x, y = np.maximum.accumulate(self.x), self.y - self.y[0]
        dead = 3 * self.y_noise + 2e-3 * np.ptp(y)
        last = int(np.argmax(y > dead)) - 1
        if not 2 <= last < len(x) - 2 or x[last] - x[0] <= 2 * _wander(self.x[: last + 1]):
            return None
        span = max(x[last] - x[0], x[last + 2] - x[last])
        start, half, end = np.interp(x[last] + span * np.array([0, 0.5, 1]), x, y)
        idle = max(abs(np.mean(y[: last + 1])), 0.1 * dead, self.y_noise)
        if end < 30 * idle or half - start < 0.75 * (end - half):
            return None
        if (slope := self.first_slope(last + 1)) is None:
            return None
        meets = max(x[last + 1] - y[last + 1] / slope, x[last] - dead / slope)
        return Line(slope, float(meets - self.y[0] / slope), last + 1, last + 2, 0, 0)

    def first_slope(self, start: int) -> float | None:
        """The secant from a row to the first that is clear of noise."""
        x, y = self.x[start:] - self.x[start], self.y[start:] - self.y[start]
        least = min(0.25 * abs(self.y[start]), 0.1 * y.max())
        clear = (x > max(10 * self.x_noise, 1e-12)) & (y > max(10 * self.y_noise, least))
        return float(y[np.argmax(clear)] / x[np.argmax(clear)]) if clear.any() else None
