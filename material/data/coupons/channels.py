"""The columns of each loaded axis of a test, and those of its lateral strain."""

import re
from dataclasses import replace

import numpy as np

from duhem.base.arrays import Array
from duhem.base.units import UNITS
from duhem.material.data.coupons.coupon import Coupon
from duhem.material.data.coupons.curve_table import Table
from duhem.material.data.coupons.headers import Header
from duhem.material.data.coupons.modes import axis_of, column_kind
from duhem.material.data.coupons.options import CouponOptions
from duhem.material.data.coupons.signals import moves

_SHEAR_WORDS = r"shear|schub|scher|cisaillement"
_SYMBOLS = {"gamma": "strain", "γ": "strain", "tau": "stress", "τ": "stress"}
_WIDTH, _THICKNESS = "lateral|transverse|width|radial|hoop|querdehnung", "thickness"
_POISSON = (-0.05, 1.2)
"""A first ratio of lateral to axial strain outside these has the wrong sign or the wrong unit."""


def channels(table: Table, options: CouponOptions, mode: str) -> list[tuple[Table, CouponOptions]]:
    """For each axis that has columns of its own, a table and options that read it as uniaxial."""
    if mode not in ("shear", "biaxial", "tension-torsion"):
        headers = [_as_axial(header, "planar") for header in table.headers]
        return [(replace(table, headers=headers), _picking(options, ""))]
    # A shear strain is the engineering one, and simple shear has only one stress.
    shear = {"strain": "true", "stress": options.stress or "nominal"}
    placed = list(enumerate(table.headers))
    plain = replace(table, headers=[_as_axial(header, "shear") for header in table.headers])
    clocks = [i for i, h in placed if h.named_quantity in ("time", "stamp")]
    sheared = [i for i, h in placed if column_kind(h) == "shear"]
    groups = {
        "shear": [sheared or [i for i, _ in placed]],
        "tension-torsion": [[i for i, h in placed if not column_kind(h)], sheared],
        "biaxial": [[i for i, h in placed if axis_of(h) == axis] for axis in (0, 1)],
    }[mode]
    found = []
    for suffix, group in zip(("", "2"), groups, strict=False):
        own = _picking(options, suffix)
        if mode == "shear" or (mode == "tension-torsion" and suffix):
            own = own.model_copy(update=shear)
        if not own.columns and not set(group) - set(clocks):
            raise table.refusal(
                f"the columns of the {'second' if suffix else 'first'} axis of this {mode} test "
                "are not known",
                "Pick them with --columns strain=NAME,stress=NAME,strain2=NAME,stress2=NAME",
            )
        found.append((plain if own.columns else plain.only(sorted({*group, *clocks})), own))
    return found


def _picking(options: CouponOptions, suffix: str) -> CouponOptions:
    """With the `columns` of the first axis, or those of the second, whose keys end in 2."""
    named = {
        k.removesuffix("2"): v
        for k, v in (options.columns or {}).items()
        if k.endswith("2") == bool(suffix)
    }
    named.pop("lateral", None)
    return options.model_copy(update={"columns": named or None})


def _as_axial(header: Header, kind: str) -> Header:
    """Without its words for shear, if it belongs to this kind of test."""
    if column_kind(header) != kind:
        return header
    words = (re.sub(f"^(?:{_SHEAR_WORDS})", "", _SYMBOLS.get(word, word)) for word in header.words)
    idle = r"eng\w*|nominal|true" if kind == "shear" else "pure"
    kept = [word for word in words if word and not re.fullmatch(idle, word)]
    return replace(header, words=tuple(kept))


def with_lateral(coupon: Coupon, table: Table, options: CouponOptions) -> Coupon:
    """With the strains of its free faces, if the file has them, counted from the same zero."""
    faces = {1: _WIDTH, 2: _THICKNESS} if coupon.mode == "uniaxial" else {2: _THICKNESS}
    lateral, rows = np.full((len(coupon), 2), np.nan), table.rows.index.get_indexer(coupon.lines)
    named, used = (options.columns or {}).get("lateral"), []
    for axis, words in faces.items() if coupon.mode != "shear" else ():
        found = [i for i, h in enumerate(table.headers) if h.says(words) and _is_strain(h)]
        if named:
            found = [table.position_of(named)] if axis == min(faces) else []
        signals = [(i, x) for i in found if (x := table.signal(i)) is not None and moves(x)]
        if not signals or np.isnan(coupon.stretch).any():
            continue
        strain = np.mean([_true(table.headers[i], x[rows], coupon, options) for i, x in signals], 0)
        names = " and ".join(str(table.headers[i]) for i, _ in signals)
        slope, offset = _first_line(coupon, strain)
        if not _POISSON[0] < -slope / (1 + (coupon.mode != "uniaxial")) < _POISSON[1]:
            coupon = coupon.noting(
                f"{names} is not used, since it starts at {slope:.3g} times the axial strain. A "
                "contraction must be negative, and in the same unit unless it states its own."
            )
            continue
        lateral[:, axis - 1] = np.exp(strain - offset)
        used.append(names)
    if not used:
        return coupon
    return replace(
        coupon, lateral=lateral, columns=coupon.columns | {"lateral": " and ".join(used)}
    )


def _is_strain(header: Header) -> bool:
    return header.says("strain|stretch|querdehnung|e|eps") and header.unit in ("", *UNITS["strain"])


def _true(header: Header, values: Array, coupon: Coupon, options: CouponOptions) -> Array:
    """Unless it says otherwise, it has the measure of the axial strain."""
    measure = header.measure or coupon.strain_measure
    if measure == "stretch" and not header.measure and header.says("strain"):
        measure = "engineering"
    if measure != "stretch":
        values = values * UNITS["strain"].get(header.unit or options.strain_unit or "", 1)
    with np.errstate(invalid="ignore", divide="ignore"):
        return values if measure == "true" else np.log(values + (measure != "stretch"))


def _first_line(coupon: Coupon, lateral: Array) -> tuple[float, float]:
    """Its slope and offset against the axial strain, up to half the largest stress."""
    load = np.abs(np.nan_to_num(coupon.stress))
    end = max(int(np.argmax(load >= 0.5 * load.max())) + 1, 2)
    x, y = coupon.strain[:end], lateral[:end]
    if not np.isfinite(lateral).all() or not x.any():
        return np.nan, np.nan
    if np.ptp(x) < 0.3 * np.abs(x).max():
        return float(x @ y / (x @ x)), 0.0
    slope, offset = np.polyfit(x, y, 1)
    # The curve may bend, so the offset is taken at the first row.
    return float(slope), float(y[0] - slope * x[0] if abs(offset) > 0.02 * np.ptp(y) else 0)
