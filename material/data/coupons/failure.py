"""Where a coupon necks or breaks. Past that its strain is not uniform, and says little."""

import numpy as np

from duhem.base.arrays import Array
from duhem.material.data.coupons.coupon import Coupon
from duhem.material.data.coupons.creep import holds_stress
from duhem.material.data.coupons.signals import course, noise, turning_points

_DROP = 0.03
"""The share of the peak load that must be lost, while the strain goes on."""
_SLACK = 0.05
"""A coupon that carries less than this share of the peak load is broken or slack."""
_SUDDEN = 10
"""A load that vanishes within this many rows has not relaxed."""


def intact_rows(coupon: Coupon) -> int:
    """How many rows come before necking or fracture: all, if there is no sign of either."""
    return _rows(coupon, certain=False)


def sound_rows(coupon: Coupon) -> int:
    """How many come before a failure that cannot be the material's own softening."""
    return _rows(coupon, certain=True)


def _rows(coupon: Coupon, certain: bool) -> int:
    seen = np.flatnonzero(np.isfinite(coupon.stress))
    # Only a specimen that is pulled along one axis, or alike along two, shows a neck by its load.
    if len(seen) < 3 or coupon.second is not None or coupon.mode == "shear" or coupon.sweep:
        return len(coupon)
    if np.isnan(coupon.stretch).any():
        return len(coupon)
    test = coupon.take(seen)
    strain, load, creeps = test.strain, test.nominal_stress, holds_stress(test)
    broken = _break(strain, load, creeps)
    neck = None if creeps else _neck(strain, load)
    if certain and neck is not None and not _gives_way(test, neck, broken):
        neck = None
    ends = [end for end in (neck, broken) if end is not None]
    return int(seen[min(ends)]) + 1 if ends else len(coupon)


def _gives_way(test: Coupon, peak: int, broken: int | None) -> bool:
    """Whether the stated stress goes on falling after the peak, unless the test breaks first.

    A true stress that rises may have been measured in the neck, and an upper yield point or a
    slower speed make the load fall only once.
    """
    end = int(np.argmax(np.abs(test.strain))) if broken is None else broken
    if end <= peak:
        return False
    stress = course(np.abs(test.stress[peak : end + 1]), test.strain[peak : end + 1])
    lost = stress.max() - stress[-1]
    falls = lost > _DROP * stress.max() and stress[len(stress) // 2] - stress[-1] > 0.25 * lost
    if broken is not None or not falls:
        return bool(falls)
    # A viscous stress falls as the strain slows down, before a reversal.
    unloaded = abs(test.stress[-1]) < 0.5 * stress[-1] and len(test) - end > 3
    if unloaded or test.time is None:
        return not unloaded
    time = course(test.time[: end + 1], test.strain[: end + 1])
    return bool(time[-1] - time[-2] < 2 * np.median(np.diff(time)))


def _neck(strain: Array, load: Array) -> int | None:
    """The peak, if the load then falls for good while the last loading goes on."""
    sign = np.sign(strain[np.argmax(np.abs(strain))])
    strain, load = sign * strain, sign * load
    peak, furthest = int(np.argmax(load)), int(np.argmax(strain))
    # One reversal may follow: the spring back.
    last = np.count_nonzero(turning_points(strain, 0.005) > furthest) <= 2
    if peak >= furthest or not last or load[peak:furthest].min() < -_SLACK * load[peak]:
        return None
    if furthest == peak + 1 < len(load) - 2:
        # The reversal came between these two rows.
        return None
    moved = strain[furthest] - strain[peak] > max(10 * noise(strain), 1e-3 * np.ptp(strain))
    lost = load[peak] - load[furthest] > max(10 * noise(load), _DROP * load[peak])
    return peak if moved and lost else None


def _break(strain: Array, load: Array, creeps: bool) -> int | None:
    """The last row under load, if that vanishes with no unloading, or the strain goes on alone."""
    size = np.abs(load)
    if size[-1] >= _SLACK * size.max():
        return None
    strong, loaded = (int(np.flatnonzero(size >= s * size.max())[-1]) for s in (0.5, _SLACK))
    onward = np.sign(load[strong]) * (strain[loaded + 1] - strain[strong])
    if loaded - strong < _SUDDEN and onward > -10 * noise(strain):
        return strong
    alone = np.ptp(strain[loaded + 1 :]) > 0.5 * np.ptp(strain)
    recovers = creeps and abs(strain[-1]) < abs(strain[loaded])
    return loaded if alone and not recovers else None


def failure_note(coupon: Coupon) -> list[str]:
    if (rows := intact_rows(coupon)) == len(coupon):
        return []
    mend = "`train --cut` leaves them out."
    if sound_rows(coupon) == rows:
        mend = "`train` leaves them out, as with --cut, unless --no-cut is given."
    return [
        f"The {len(coupon) - rows:,} rows after line {coupon.lines[rows - 1]} lose load as in "
        f"necking or fracture. {mend}"
    ]
