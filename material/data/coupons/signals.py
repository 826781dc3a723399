"""Telling the motion in a measured signal from its noise."""

from itertools import pairwise

import numpy as np

from duhem.base.arrays import Array, Flags, Indices

_LEAST_ROWS = 200
"""In a shorter record, noise cannot be told from the bends of the curve."""


def noise(x: Array) -> float:
    """The standard deviation of the scatter from row to row."""
    x = x[np.append(True, np.diff(x) != 0)]
    if len(x) < _LEAST_ROWS:
        return 0.0
    # Fourth differences of a smooth curve vanish. Those of noise have 70 times its variance.
    return float(np.median(np.abs(np.diff(x, 4))) / (0.6745 * 70**0.5))


def noise_along(x: Array, y: Array) -> float:
    """The `noise` of y, without what uneven steps of x add to it."""
    before, after = np.diff(x)[:-1], np.diff(x)[1:]
    onward = before * after > 0
    if not onward.any():
        return noise(y)
    share = before[onward] / (before + after)[onward]
    off = np.abs(np.diff(y)[:-1][onward] - share * (y[2:] - y[:-2])[onward])
    # Rows that were interpolated lie exactly between their neighbours, so the median will not do.
    return min(noise(y), float(np.quantile(off, 0.75) / (1.15 * 1.5**0.5)))


def moves(x: Array) -> bool:
    """Whether it follows a course. An idle channel is constant, or scatters about one value."""
    return bool(np.ptp(x) > 0 and (len(x) < 8 or np.mean(np.diff(x) ** 2) < np.var(x)))


def proportion(x: Array, y: Array) -> float | None:
    """The slope of y over x, if one is the other in another unit or from another zero."""
    if not np.ptp(x) or not np.ptp(y):
        return None
    slope, start = np.polyfit(x - x[0], y, 1)
    return float(slope) if np.std(y - start - slope * (x - x[0])) < 1e-3 * np.ptp(y) else None


def leaps_back(size: Array) -> Flags:
    """The steps that go from a large deformation to next to none, unlike any other step."""
    steps = np.abs(np.diff(size))
    back = (size[:-1] > 0.3 * size.max()) & (size[1:] < 0.2 * size[:-1])
    usual = steps[~back].max(initial=0)
    # An unloading in one step at the very end, or before a rest, starts nothing.
    again = np.maximum.accumulate(size[::-1])[::-1][1:] > 0.3 * size.max()
    return np.asarray(back & again & (usual > 0) & (steps > 5 * usual) & (size[1:] <= 2 * usual))


def turning_points(x: Array, least: float) -> Indices:
    """The first row, the last, and each peak or valley that x then leaves by more than noise.

    `least` is the smallest reversal that counts, as a share of the whole range.
    """
    gate = min(max(10 * noise(x), least * np.ptp(x)), 0.2 * np.ptp(x))
    moving = np.flatnonzero(np.diff(x)) + 1
    rising = x[moving] > x[moving - 1]
    candidates = moving[np.append(rising[1:] != rising[:-1], True)] if len(moving) else moving
    turns, direction, extreme, furthest = [0], 0.0, 0, float(x[0])
    for row, value in zip(candidates.tolist(), x[candidates].tolist(), strict=True):
        change = value - furthest
        if direction * change > 0:
            extreme, furthest = row, value
        elif abs(change) > gate:
            turns.append(extreme)
            direction, extreme, furthest = change, row, value
    return np.unique([*turns, len(x) - 1])


def course(values: Array, strain: Array) -> Array:
    """The values at twenty equal steps of the furthest strain so far, and at the start."""
    furthest = np.maximum.accumulate(np.abs(strain - strain[0]))
    return np.asarray(np.interp(np.linspace(0, furthest[-1], 21), furthest, values))


def travel(x: Array, turns: Indices) -> Array:
    """How far x has moved by each row, without the to and fro between its turning points."""
    steady = x.copy()
    for start, end in pairwise(turns):
        sign = 1 if x[end] >= x[start] else -1
        steady[start : end + 1] = sign * np.minimum(
            np.maximum.accumulate(sign * x[start : end + 1]), sign * x[end]
        )
    return np.cumsum(np.abs(np.diff(steady, prepend=x[0])))
