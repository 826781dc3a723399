"""Curves that no material has, and what was probably misread."""

import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.base.units import UNITS
from duhem.material.data.coupons.columns import Column
from duhem.material.data.coupons.coupon import Coupon
from duhem.material.data.coupons.modes import directions
from duhem.material.data.coupons.rise import DIAMOND, Rise

_STRETCHES = (0.02, 50.0)
"""No coupon is deformed past these, so a strain that is has been misread."""
_RUBBER_STRETCH = 13.0
"""Few rubbers go further."""
_HARD, _STRONG = 20.0, 120.0
"""In MPa: a stress that a rubber's first slope does not reach, and one that no plastic bears."""
_SOFTEST_PLASTIC, _STIFFEST_METAL = 400.0, 220e3
"""Moduli in MPa. A strain in per cent makes them seem a hundred times smaller."""
_ELASTIC, _RUBBERY = 0.08, 0.6
"""The strains up to which a hard material, and any but the softest, can have a straight curve."""


def refuse_misread_strain(coupon: Coupon, strain: Column, by_its_curve: bool) -> None:
    """The shape of a curve can only tell in a uniaxial test."""
    low, high = _STRETCHES
    bare = strain.quantity == "strain" and not strain.unit and strain.measure != "stretch"
    if (bad := (coupon.stretch < low) | (coupon.stretch > high)).any():
        row = np.argmax(bad)
        mend = "Check --gauge-length" if strain.quantity == "extension" else "Check --strain"
        raise InputError(
            f"{coupon.name}, line {coupon.lines[row]}: {coupon.columns['strain']}, gives a "
            f"stretch of {coupon.stretch[row]:.4g}, outside {low:g} to {high:g}. "
            f"{'If it is in per cent, give --strain-unit percent. ' * bare}{mend}."
        )
    if bare and by_its_curve and (found := _sign_of_per_cent(coupon)):
        raise InputError(
            f"{coupon.name}, line {found[0]}: {strain.header} has no unit, and may "
            f"be in per cent: {found[1]}. Give --strain-unit percent, or --strain-unit ratio if 1 "
            "means 100 %."
        )


def _sign_of_per_cent(coupon: Coupon) -> tuple[int, str] | None:
    """The line at which the strain is too large for its curve, and why."""
    if coupon.stretch.max() > _RUBBER_STRETCH:
        row = np.argmax(coupon.stretch)
        return coupon.lines[row], f"it gives a stretch of {coupon.stretch[row]:.3g}"
    if not np.nan_to_num(coupon.stress).any():
        return None
    # Small cycles may settle the specimen before the loading that shows its elastic range.
    load = np.nan_to_num(coupon.stress) / np.nanmax(np.abs(coupon.stress))
    half = int(np.argmax(np.abs(load) >= 0.5))
    opposed = np.flatnonzero(load[:half] * np.sign(load[half]) < -0.05)
    if len(opposed):
        coupon = coupon.take(np.arange(opposed[-1], len(coupon)))
    rise = Rise.of(coupon.deformation, coupon.stress)
    size = UNITS["stress"].get(coupon.unit)
    x, y = np.maximum.accumulate(rise.x - rise.x[0]), rise.y - rise.y[0]
    x = x - x[np.flatnonzero(np.maximum.accumulate(y) <= 2e-3 * y.max() + 3 * rise.y_noise)[-1]]
    for reach in _ELASTIC * 1.25 ** np.arange(15):
        if reach > x[-1] or not _is_straight(x, y, reach, rise.y_noise):
            continue
        stress = float(np.interp(reach, x, y))
        steeper = rise.y[0] / rise.x[0] * reach / stress if rise.x[0] > 0 else 0
        if rise.y[0] > stress or (rise.y[0] > 0.2 * stress and steeper > 10):
            # The first row is past yield, and this is the line of hardening.
            continue
        if size:
            stiff = reach > _RUBBERY and 100 * size * stress / reach > _SOFTEST_PLASTIC
            odd = stiff or (reach < _RUBBERY and size * stress > _HARD)
        else:
            # Rubber bends over gently. Only a foam, in compression, yields at such a strain.
            yields = x[-1] > 3 * reach and np.interp(3 * reach, x, y) < 1.6 * stress
            odd = reach > 2.5 * _RUBBERY or (yields and rise.sign > 0)
        if odd:
            row = rise.rows[np.searchsorted(x, reach)]
            where = f"{coupon.deformation[row]:.3g}, at {coupon.stress[row]:.3g} {coupon.unit}"
            return coupon.lines[row], f"it is still straight at a strain of {where.rstrip()}"
    # A soft metal yields early, and then hardens.
    if size and rise.sign > 0 and size * np.nanmax(coupon.nominal_stress) > _STRONG and len(x) > 9:
        secant = np.max(y[x > 0] / x[x > 0], initial=0)
        first = rise.y[0] / rise.x[0] if rise.x[0] > 0 else 0
        modulus = max(first, secant, rise.line.slope if rise.line else 0)
        if 0 < 100 * size * modulus < _STIFFEST_METAL and y[-1] < 0.5 * modulus * x[-1]:
            cause = f"it is as strong as a metal, with a modulus of {modulus:.3g} {coupon.unit}"
            return coupon.lines[rise.rows[-1]], cause
    return None


def _is_straight(x: Array, y: Array, reach: float, scatter: float) -> bool:
    """Whether a curve from zero has neither bent over by this strain, nor still stiffens there."""
    rows = (x > 0) & (x <= reach)
    half, late, top = np.interp(reach * np.array([0.5, 0.75, 1]), x, y)
    # A toe may come first, but not the long one of a tendon that soon tears.
    if np.count_nonzero(rows) < 2 or half < (0.2 if x[-1] > 3 * reach else 0.46) * top:
        return False
    bent = y[rows] > top * (1.15 * x[rows] / reach + 0.01) + 4 * scatter
    return bool(bent.mean() < 0.1 and 0 < top - late < 1.1 * (late - half) + 2 * scatter)


def with_doubts(coupon: Coupon) -> Coupon:
    """In doubt if its modulus is negative, or above that of any material."""
    if not np.nan_to_num(coupon.stress).any() or not np.ptp(coupon.stretch):
        return coupon
    if np.prod(directions(coupon.deformation, coupon.stress)) < 0:
        return coupon.doubting(
            int(np.nanargmax(np.abs(coupon.stress))),
            "the stress opposes the strain, and tension must be positive in both. If this is a "
            "compression test, give --mode compression.",
        )
    rise = Rise.of(coupon.deformation, coupon.stress)
    # Over a good part of the rise, so that a sensor that sticks is not blamed on its unit.
    line = rise.line
    modulus = line.slope if line and rise.y[line.last] > 0.3 * rise.y[-1] else 0
    if modulus * UNITS["stress"].get(coupon.unit, 0) > DIAMOND and rise.y[-1] > abs(rise.y[0]):
        return coupon.doubting(
            rise.rows[-1],
            f"the first slope is {modulus:.3g} {coupon.unit}, which is stiffer than diamond. "
            "Check the units of the strain and the stress, --area and --gauge-length.",
        )
    return coupon
