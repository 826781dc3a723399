"""Fewer rows for training, with every reversal and without the sensors' noise."""

from dataclasses import replace

import numpy as np

from duhem.base.arrays import Array, Flags, Indices
from duhem.material.data.coupons.coupon import Coupon
from duhem.material.data.coupons.signals import noise, travel, turning_points
from duhem.material.data.dataset import SAME_TEMPERATURE

_LEAST_ROWS, _AMPLE_ROWS = 300, 4000
_ROWS_A_LEG, _LEAST_ROWS_A_LEG = 40, 8
"""A leg runs from one reversal to the next. Its rows get fewer once a record has ample."""
DECADES = 100
"""A test whose steps of time differ by this factor is one of creep or relaxation."""


def thinned(coupon: Coupon) -> Coupon:
    """Means over equal lengths of the curve, in strain, stress and time.

    A reversal of strain or stress is kept apart. Rows that are far apart stay as they are.
    """
    if coupon.sweep:
        return coupon
    columns = [x for axis in coupon.axes for x in (axis.time, axis.stretch, axis.stress)]
    columns += [coupon.temperature] if isinstance(coupon.temperature, np.ndarray) else []
    repeated = (np.diff([x for x in columns if x is not None], prepend=np.nan) == 0).all(axis=0)
    coupon = coupon.take(np.flatnonzero(~repeated))
    rows = np.arange(len(coupon))

    def filled(stress: Array) -> Array:
        seen = np.isfinite(stress)
        return np.interp(rows, rows[seen], stress[seen]) if seen.any() else np.zeros(len(rows))

    signals = [one for x in coupon.axes for one in ((x.strain, 0.005), (filled(x.stress), 0.05))]
    heat = np.ravel(0 if coupon.temperature is None else coupon.temperature)
    if np.ptp(heat) > SAME_TEMPERATURE:
        signals.append((heat, 0.05))
    length, starts, legs = np.zeros(len(rows)), rows == 0, 1
    for signal, least in signals:
        if np.ptp(signal):
            turns = turning_points(signal, least)
            moved = travel(signal, turns)
            length += moved / np.ptp(signal)
            starts |= _around(turns, len(rows), noise(signal) * len(rows) / moved[-1])
            legs = max(legs, len(turns) - 1)
    if coupon.time is not None and np.ptp(coupon.time):
        time, steps = coupon.time - coupon.time[0], np.diff(coupon.time)
        length += time / time[-1]
        # Creep and relaxation are recorded at ever longer intervals, and each decade counts.
        if np.quantile(steps, 0.9) > DECADES * (least := np.quantile(steps[steps > 0], 0.1)):
            length += np.log1p(time / least) / np.log1p(time[-1] / least)
    count = max(np.clip(_ROWS_A_LEG * legs, _LEAST_ROWS, _AMPLE_ROWS), _LEAST_ROWS_A_LEG * legs)
    starts[1:] |= np.diff(np.floor(count * length / (length[-1] or 1))) > 0
    first = np.flatnonzero(starts)

    def mean(values: Array) -> Array:
        # About the first row of each, so that equal values come back exactly.
        sizes = np.diff(first, append=len(rows))
        return values[first] + np.add.reduceat(values - values[first].repeat(sizes), first) / sizes

    def averaged(axis: Coupon) -> Coupon:
        seen = np.logical_or.reduceat(np.isfinite(axis.stress), first)
        return replace(
            axis,
            lines=axis.lines[first],
            time=None if axis.time is None else mean(axis.time),
            stretch=mean(axis.stretch),
            stress=np.where(seen, mean(filled(axis.stress)), np.nan),
            lateral=None if axis.lateral is None else np.column_stack([*map(mean, axis.lateral.T)]),
            temperature=mean(axis.temperature)
            if isinstance(axis.temperature, np.ndarray)
            else axis.temperature,
            second=None if axis.second is None else averaged(axis.second),
        )

    return averaged(coupon)


def _around(turns: Indices, rows: int, blur: float) -> Flags:
    """Where the means about turning points start and end.

    The furthest row of a noisy signal overshoots, so it is averaged with the `blur` rows on
    each side in which the signal moves no more than its noise.
    """
    edges, half = np.zeros(rows + 1, dtype=bool), int(blur)
    edges[np.clip([turns - half, turns + half + 1], 0, rows)] = True
    return edges[:-1]
