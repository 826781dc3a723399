"""Telling creep, where the machine holds the stress, from a material that flows or necks."""

import numpy as np

from duhem.base.arrays import Array
from duhem.material.data.coupons.coupon import Coupon
from duhem.material.data.coupons.signals import course, noise
from duhem.material.data.dataset import Dataset

APART = 1.05
"""Tests whose stresses differ by less than this factor are repeats of one."""
_LEVEL = 0.01
"""A stress that is held drifts by less than this share."""
_SLOWER, _MUCH_SLOWER = 0.2, 0.02
"""The speed of a hold over that of its loading. A plastic that draws keeps its speed."""


def holds_stress(test: Coupon) -> bool:
    """Whether the strain grows at a constant stress in the file's own measure, as no neck does.

    All its stress must be observed.
    """
    size = np.abs(test.stress)
    if test.stress_measure == "true" and (rows := _hold(test.strain, size)):
        stress = course(size[rows], test.strain[rows])
        if np.ptp(stress[2:-1]) < _LEVEL * size.max() + 6 * noise(size):
            return True
    return test.time is not None and _creeps(test.strain, size, test.time, _SLOWER)


def coupons_creep(data: Dataset) -> bool:
    """Whether some test surely creeps, which no rate-independent material does."""
    for path in data.coupon_paths if data.time is not None else ():
        strain, stress = (x[:, :1].ravel() for x in data.curves(path))
        if (seen := np.isfinite(stress)).any():
            time = np.asarray(data.time)[path][seen]
            if _creeps(strain[seen], np.abs(stress[seen]), time, _MUCH_SLOWER):
                return True
    return False


def held_stresses(load: Array, dt: Array) -> list[float]:
    """The levels, over a tenth of its peak, at which a test spends a twentieth of its time."""
    levels, left = [], load > 0.1 * load.max()
    while left.any():
        near = left & (APART * load >= (top := load[left].max()))
        levels += [float(top)] * bool(dt[near].sum() > 0.05 * dt.sum())
        left &= ~near
    return levels


def _hold(strain: Array, size: Array) -> slice | None:
    """From where the stress nears its peak to the furthest strain under load."""
    start = int(np.argmax(size >= 0.97 * size.max() - 3 * noise(size)))
    end = int(np.argmax(np.where(size >= 0.3 * size.max(), np.abs(strain), 0)))
    moved = abs(strain[end] - strain[start]) > max(10 * noise(strain), 0.05 * abs(strain[end]))
    return slice(start, end + 1) if end - start >= 3 and moved else None


def _creeps(strain: Array, size: Array, time: Array, slower: float) -> bool:
    if (rows := _hold(strain, size)) is None:
        return False
    # The median passes over a step down to a lower load.
    drift = np.diff(course(size[rows], strain[rows]))
    if abs(np.median(drift)) > 3 * _LEVEL * size.max() / len(drift) + noise(size):
        return False
    pace = np.median(np.diff(course(time[rows], strain[rows]))) * len(drift) / np.ptp(strain[rows])
    # The loading may have come before the first row.
    strain, size, time = np.append(0, strain), np.append(0, size), np.append(time[0], time)
    low, high = (int(np.argmax(size >= share * size.max())) for share in (0.1, 0.6))
    low = min(low, high - 1)
    return bool(time[high] - time[low] < slower * pace * abs(strain[high] - strain[low]))
