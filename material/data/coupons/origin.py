"""Where a test is undeformed, if it starts at a preload, with an offset or with a toe.

A model has no stress at zero strain. Even a small gap there is fitted as a very stiff start.
"""

from dataclasses import replace

import numpy as np

from duhem.base.units import UNITS
from duhem.material.data.coupons.coupon import Coupon
from duhem.material.data.coupons.rise import DIAMOND, LARGE_STRAIN, Line, Rise

_SLIGHT, _CLEAR = 1e-3, 0.02
"""Shares of the stress at the curve's knee: an error that is mended, and one that must be."""
_SHORT_TOE, _STIFF = 0.01, 3e3
"""A shorter toe, or one before a higher modulus in MPa, is not that of a tissue."""
_ELASTIC = 0.003
"""A straight line that meets zero stress within this strain is no line of hardening."""
_MOST_PRELOAD, _MOST_GUESSED = 0.8, 0.004
"""Limits on a preload's share of the knee's stress, and on that share times the strain it hides."""
_LEAST_ROWS, _LEAST_SIDE, _AT_REST = 3, 0.05, 0.1
"""The rows that a side of a curve must have, the share of the other's strain that the first must
reach, and the share of the stress at either end that may be left at zero strain."""
_DISORDER = 2.5
"""The rows of a digitised curve may go back by so many of its longest steps."""


def sides(coupon: Coupon, origin: str | None) -> list[Coupon]:
    """A test from rest for each side, if it tabulates compression and tension as one curve.

    As a history, that would reach its first end in one step, and come back with no hysteresis.
    """
    seen, way = np.isfinite(coupon.stress), np.sign(coupon.deformation[-1])
    x, y = way * coupon.deformation[seen], way * coupon.stress[seen]
    if coupon.time is not None or min(np.sum(x < 0), np.sum(x >= 0)) < _LEAST_ROWS:
        return []
    travel, order = np.maximum.accumulate(x), np.argsort(x, kind="stable")
    backward = (travel - x).max() > _DISORDER * max(np.diff(x[order]).max(), np.ptp(x) / 200)
    through_rest = abs(np.interp(0, x[order], y[order])) < _AT_REST * min(-y[0], y[-1])
    if backward or not through_rest or -x[0] < _LEAST_SIDE * x[-1]:
        return []
    note = "It is one side of a curve through rest, and a test of its own."
    if origin != "zero":
        rest = np.interp(0, np.maximum.accumulate(y[order]), x[order])
        # The bend of the curve between two rows may explain a part of their distance.
        if abs(rest) > (x[x >= 0].min() - x[x < 0].max()) / 4:
            coupon = coupon.with_deformation(coupon.deformation - way * rest)
            note += f" The strain is counted from {way * rest:.4g}, where the stress is zero."
    along = way * coupon.deformation
    outward = np.argsort(np.abs(along), kind="stable")
    return [coupon.take(outward[(along[outward] >= 0) == last]).noting(note) for last in (0, 1)]


def from_origin(coupon: Coupon, origin: str | None) -> Coupon:
    """With its strain counted from zero stress. `origin` is the option of that name."""
    if origin == "zero" or not np.nan_to_num(coupon.stress).any():
        return coupon
    if origin == "first":
        row = np.argmax(np.isfinite(coupon.stress))
        unloaded = replace(coupon, stress=coupon.stress - coupon.stress[row])
        note = "The first row is taken as undeformed and unloaded."
        return unloaded.with_deformation(coupon.deformation - coupon.deformation[row]).noting(note)
    rise = Rise.of(coupon.deformation, coupon.stress)
    line = rise.line
    toe: bool | None = False
    if line and rise.starts_soft(line):
        toe = origin == "slope" or _is_toe(coupon, rise, line)
    if line and toe:
        return _without_toe(coupon, rise, line)
    if taut := rise.after_slack():
        return _without_toe(coupon, rise, taut)
    if line and toe is None and _matters(coupon, rise, line):
        return _toe_in_doubt(coupon, rise, line)
    coarse = line is None or (rise.gap(line) < 0 and not rise.passes(line))
    if coarse and (step := rise.late_step()) and _is_stiff(coupon, step.slope):
        if origin == "slope":
            return _without_toe(coupon, rise, step)
        if _matters(coupon, rise, step):
            return _toe_in_doubt(coupon, rise, step)
    return _from_first_load(coupon, rise, forced=origin == "slope")


def _is_stiff(coupon: Coupon, modulus: float) -> bool:
    return modulus * UNITS["stress"].get(coupon.unit, 0) > _STIFF


def _matters(coupon: Coupon, rise: Rise, line: Line) -> bool:
    """The first loading may be a small one, that only settles the specimen."""
    near = np.abs(coupon.deformation - rise.sign * rise.x[line.last]) < LARGE_STRAIN
    return bool(rise.gap(line) * line.slope > 2 * _CLEAR * np.nanmax(np.abs(coupon.stress[near])))


def _toe_in_doubt(coupon: Coupon, rise: Rise, line: Line) -> Coupon:
    return coupon.doubting(
        rise.rows[line.first],
        f"the curve stiffens up to here, at the cost of a strain of {rise.gap(line):.2g}. That "
        "may be the grips or the material. Give --origin slope to remove it as a toe, or "
        "--origin zero to keep it.",
    )


def _is_toe(coupon: Coupon, rise: Rise, line: Line) -> bool | None:
    """Whether a soft start is the machine's, or None if it could be either's."""
    gap, length = rise.gap(line), rise.x[line.last] - rise.x[0]
    stiff = _is_stiff(coupon, line.slope)
    # Past its steepest part a tissue soon tears, and other things yield or bend over.
    yields = rise.x[-1] - rise.x[line.last] > length
    if rise.stiffens_throughout(line):
        return None if stiff or (yields and gap < LARGE_STRAIN) else False
    if stiff or gap < _SHORT_TOE / 2 or (yields and gap < LARGE_STRAIN):
        return True
    # A tendon bears a good part of its load before it is straight. Grips are soon seated.
    borne = rise.y[np.argmax(rise.x >= rise.x[0] + gap)] - rise.y[0] > 0.04 * rise.y[line.last]
    if gap < _SHORT_TOE:
        return None if borne else True
    return None if yields or (gap < LARGE_STRAIN and not borne) else False


def _without_toe(coupon: Coupon, rise: Rise, line: Line) -> Coupon:
    """The straight part is extended to zero stress, and the toe's rows are moved onto it."""
    ahead = (line.strain_at(rise.y) - rise.x)[: line.last] > 1e-3 * rise.gap(line)
    count = int(np.argmin(np.append(ahead, False)))
    strain = coupon.deformation - rise.sign * line.origin
    rows = np.arange(rise.rows[count])
    seen = np.flatnonzero(np.isfinite(coupon.stress))
    strain[rows] = np.interp(rows, seen, coupon.stress[seen]) / line.slope
    return _timed(coupon.with_deformation(strain), rise, line.last).noting(
        f"The rows before line {coupon.lines[rise.rows[count]]} are a toe. They were moved onto "
        f"the straight part, and the strain is counted from {rise.sign * line.origin:.4g}, where "
        "that meets zero stress. --origin zero keeps the toe."
    )


def _from_first_load(coupon: Coupon, rise: Rise, forced: bool) -> Coupon:
    """The first slope is followed from the first row to zero stress."""
    line, x, y = rise.line, rise.x[0], rise.y[0]
    knee = abs(rise.y[rise.bend(line, 0.5) if line else -1])
    knee = max(knee, abs(y), 0.02 * np.abs(rise.y).max()) or 1.0
    slope, straight, x_noise, y_noise = rise.first_slope(0), False, rise.x_noise, rise.y_noise
    if line and rise.passes(line):
        slope = line.slope
        straight = rise.y[line.last] > 3 * abs(y) or abs(y) / slope < _ELASTIC
        # Uneven steps look like noise in each column, but stay on the line.
        x_noise, y_noise = min(x_noise, line.scatter), min(y_noise, slope * line.scatter)
    share = max(abs(y) - 3 * y_noise, 0) / knee
    if not share and abs(x) <= 3 * x_noise:
        return coupon
    if line and rise.passes(line) and (len(rise.stuck) or abs(rise.gap(line)) < 4 * line.scatter):
        x = float(line.strain_at(y))
    hidden = y / slope if slope and (share or straight) else 0.0
    # A first row that is deformed and loaded may simply lie on a bent curve.
    on_curve = x * y > 0 and abs(x) > max(4 * x_noise, 2e-3 * abs(hidden)) and not straight
    on_curve = on_curve and y / x * UNITS["stress"].get(coupon.unit, 0) < DIAMOND
    if share < 0.1 and abs(x) < 0.25 * abs(hidden):
        on_curve = False
    if not share and abs(x) > 3 * abs(rise.x[:2][-1] - rise.x[0]) and not straight:
        return _shifted(coupon, rise, np.inf, x)
    if slope:
        blur = 3 * (x_noise + y_noise / slope)
        if share > _CLEAR:
            blur = min(blur, abs(hidden) / 2)
        if abs(x - hidden) < max(_SLIGHT * knee / slope, blur):
            return coupon
        safe = share < _MOST_PRELOAD and share * abs(hidden) < _MOST_GUESSED
        # Where a J is nearly flat, a little scatter in the stress would stand for much strain.
        safe = safe and (share > _CLEAR or abs(hidden) < 0.01 * np.ptp(rise.x) or straight)
        if forced or (safe and not on_curve):
            return _shifted(coupon, rise, slope, x - hidden)
    return _unmoved(coupon, rise, share, on_curve)


def _shifted(coupon: Coupon, rise: Rise, slope: float, origin: float) -> Coupon:
    strain = coupon.deformation - rise.sign * origin
    strain[rise.stuck] = coupon.stress[rise.stuck] / slope
    row, last = rise.rows[0], rise.line.last if rise.line else len(rise.x) - 1
    return _timed(coupon.with_deformation(strain), rise, last).noting(
        f"On line {coupon.lines[row]} the strain is {coupon.deformation[row] + 0:.4g} and the "
        f"stress {coupon.stress[row] + 0:.4g}. The strain is counted from "
        f"{rise.sign * origin:.4g}, where the first slope meets zero stress. --origin zero keeps "
        "it as it is."
    )


def _unmoved(coupon: Coupon, rise: Rise, share: float, on_curve: bool) -> Coupon:
    """It is in doubt if it starts loaded with no strain, or strained with no load."""
    strain, row = coupon.deformation, rise.rows[0]
    size, step = abs(strain[row]), abs(strain[row : row + 2][-1] - strain[row])
    if share > _CLEAR and not on_curve:
        slope = "--origin slope to follow the first slope to zero stress, "
        return coupon.doubting(
            row,
            f"the stress starts at {coupon.stress[row]:.4g}, and the curve does not show "
            f"the strain that this preload made. Give {slope * bool(rise.first_slope(0))}"
            "--origin first if the load cell was not zeroed, or --no-tare to keep the rows.",
        )
    far = size / (np.abs(strain).max() or 1)
    if far > 0.01 and size > 3 * step and share < 0.2 * far:
        return coupon.doubting(
            row,
            f"the strain starts at {coupon.stated_strain[row]:.4g} with next to no stress. Give "
            "--tare to take that row as undeformed, or --no-tare to keep it.",
        )
    return coupon


def _timed(coupon: Coupon, rise: Rise, last: int) -> Coupon:
    """The preload is taken to have come at the speed of the loading that follows it."""
    if coupon.time is None:
        return coupon
    rows = rise.rows[: last + 1]
    strain, time = rise.sign * coupon.deformation[rows], coupon.time[rows]
    moved = strain[-1] - strain[0]
    # Only the second half counts, as the machine may rest at first.
    half = min(int(np.argmax(strain >= strain[0] + moved / 2)), len(rows) - 2)
    if (run := strain[-1] - strain[half]) <= 0:
        return coupon
    return replace(coupon, lead=float(abs(strain[0]) * (time[-1] - time[half]) / run))
