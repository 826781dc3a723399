"""An extensometer's mishaps: being zeroed during the test, and being taken off before its end."""

import numpy as np

from duhem.base.arrays import Array
from duhem.material.data.coupons.columns import crossheads
from duhem.material.data.coupons.curve_table import Table
from duhem.material.data.coupons.signals import noise


def tared(x: Array, table: Table, notes: list[str]) -> Array:
    """Counted from the first row, or from zero again after the machine has zeroed the sensor."""
    # The sign of that is a jump from a resting value to next to nothing, and no way back.
    moved = int(np.argmax(np.abs(x - x[0]) > 0.05 * abs(x[0])))
    steps = np.abs(np.diff(x[moved : moved + 6]))
    if moved and len(steps) and max(abs(x[moved]), steps.max()) < 0.1 * abs(x[0]):
        notes.append(f"The sensor was zeroed before line {table.rows.index[moved]}.")
        return np.concatenate([x[:moved] - x[0], x[moved:] + (x[moved - 1] - x[0])])
    if x[0]:
        notes.append("The strain is counted from the first row.")
    return np.asarray(x - x[0])


def followed_rows(x: Array, stress: Array, table: Table, position: int) -> int:
    """How many rows come before the column at `position` stops, while the crosshead pulls on."""
    load = np.abs(np.nan_to_num(stress))
    if not load.any():
        return len(x)
    loaded = x[: np.flatnonzero(load >= 0.5 * load.max())[-1] + 1]
    slack = 1e-3 * np.ptp(loaded) + 6 * noise(loaded)
    moving = np.flatnonzero(np.abs(loaded - loaded[-1]) > slack)
    if not len(moving):
        return len(x)
    stopped = moving[-1] + 1
    furthest = np.abs(loaded[: stopped + 1] - x[0])
    for other in crossheads(table):
        travel = table.signal(other)
        if other == position or travel is None:
            continue
        # In a hold at one strain the crosshead moves too, but back, as the load relaxes.
        onward = np.abs(travel[stopped : len(loaded)] - travel[0])
        if onward[-1] - onward[0] > 0.1 * np.ptp(travel[: len(loaded)]) and len(onward) > 3:
            return int(np.argmax(furthest)) + 1
    return len(x)
