"""Fewer rows for training, with every reversal and without the sensors' noise."""

from dataclasses import replace

import numpy as np

from duhem.base.arrays import Array, Flags, Indices
from duhem.material.data.coupons.coupon import Coupon
from duhem.material.data.coupons.signals import noise, travel, turning_points

_LEAST_ROWS, _AMPLE_ROWS = 300, 4000
_ROWS_A_LEG, _LEAST_ROWS_A_LEG = 40, 8
"""A leg runs from one reversal to the next. Its rows get fewer once a record has ample."""


def thinned(coupon: Coupon) -> Coupon:
    """Means over equal lengths of the curve, in strain, stress and time.

    A reversal of strain or stress is kept apart. Rows that are far apart stay as they are.
    """
    columns = [x for x in (coupon.time, coupon.stretch, coupon.stress) if x is not None]
    repeated = (np.diff(columns, prepend=np.nan) == 0).all(axis=0)
    coupon = coupon.take(np.flatnonzero(~repeated))
    seen = np.isfinite(coupon.stress)
    rows = np.arange(len(coupon))
    strain, stress = coupon.strain, np.interp(rows, rows[seen], coupon.stress[seen])
    length, starts, legs = np.zeros(len(rows)), rows == 0, 1
    for signal, least in ((strain, 0.005), (stress, 0.05)):
        if np.ptp(signal):
            turns = turning_points(signal, least)
            moved = travel(signal, turns)
            length += moved / np.ptp(signal)
            starts |= _around(turns, len(rows), noise(signal) * len(rows) / moved[-1])
            legs = max(legs, len(turns) - 1)
    if coupon.time is not None and np.ptp(coupon.time):
        length += (coupon.time - coupon.time[0]) / np.ptp(coupon.time)
    count = max(np.clip(_ROWS_A_LEG * legs, _LEAST_ROWS, _AMPLE_ROWS), _LEAST_ROWS_A_LEG * legs)
    starts[1:] |= np.diff(np.floor(count * length / (length[-1] or 1))) > 0
    first = np.flatnonzero(starts)

    def mean(values: Array) -> Array:
        # About the first row of each, so that equal values come back exactly.
        sizes = np.diff(first, append=len(rows))
        return values[first] + np.add.reduceat(values - values[first].repeat(sizes), first) / sizes

    return replace(
        coupon,
        lines=coupon.lines[first],
        time=None if coupon.time is None else mean(coupon.time),
        stretch=mean(coupon.stretch),
        stress=np.where(np.logical_or.reduceat(seen, first), mean(stress), np.nan),
    )


def _around(turns: Indices, rows: int, blur: float) -> Flags:
    """Where the means about turning points start and end.

    The furthest row of a noisy signal overshoots, so it is averaged with the `blur` rows on
    each side in which the signal moves no more than its noise.
    """
    edges, half = np.zeros(rows + 1, dtype=bool), int(blur)
    edges[np.clip([turns - half, turns + half + 1], 0, rows)] = True
    return edges[:-1]
