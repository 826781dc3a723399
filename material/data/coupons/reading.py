"""From the table of a test machine to a coupon test. See docs/reference/coupons.md."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from duhem.base.errors import InputError
from duhem.base.units import IMPERIAL, INCH, POUND, UNITS
from duhem.material.data.coupons.columns import Column, choose_columns
from duhem.material.data.coupons.coupon import Coupon
from duhem.material.data.coupons.curve_table import Table
from duhem.material.data.coupons.failure import failure_note
from duhem.material.data.coupons.modes import refuse_other_columns, refuse_other_modes, signs
from duhem.material.data.coupons.options import CouponOptions
from duhem.material.data.coupons.origin import from_origin
from duhem.material.data.coupons.plausibility import refuse_misread_strain, with_doubts
from duhem.material.data.coupons.sensors import followed_rows, tared
from duhem.material.data.coupons.signals import leaps_back
from duhem.material.data.coupons.values import read_values, without_totals


def read_coupon(path: Path, table: Table, options: CouponOptions) -> Coupon:
    refuse_other_modes(table, path, options.mode)
    columns = choose_columns(table, options)
    refuse_other_columns(table, [column.header for column in columns.values()])
    if not options.columns:
        _refuse_several_tests(table)
    coupon = _as_written(path, table, columns, options)
    refuse_misread_strain(coupon, columns["strain"])
    _refuse_second_test(coupon, table, picked=bool(options.columns))
    coupon = with_doubts(coupon)
    if not coupon.doubt:
        coupon = from_origin(coupon, options.origin or ("zero" if options.tare is False else None))
    used = {one.position for one in columns.values()}
    if others := [str(h) for i, h in enumerate(table.headers) if i not in used]:
        coupon = coupon.noting(f"Not used: {', '.join(others[:40])}.")
    return replace(coupon, notes=(*coupon.notes, *failure_note(coupon)))


def _as_written(
    path: Path, table: Table, columns: dict[str, Column], options: CouponOptions
) -> Coupon:
    """The columns as a strain and a stress, with tension positive."""
    table, values = without_totals(table, read_values(table, columns))
    notes = list(table.notes)
    strain, stress = columns["strain"], columns.get("stress")
    x = values["strain"] - (strain.measure == "stretch")
    if options.tare or (options.tare is None and strain.quantity == "extension"):
        x = tared(x, table, notes)
    if strain.quantity == "extension":
        x = x / (options.gauge_length or 1) / (INCH if _imperial(strain) else 1)
    y, unit = values.get("stress", np.full(len(x), np.nan)), ""
    if stress and stress.unit not in ("", "-", "1"):
        unit = stress.unit
    if stress and stress.quantity == "force":
        y = y / (options.area or 1) / (POUND if _imperial(stress) else 1)
        unit = unit and ("psi" if _imperial(stress) else "MPa")

    headers = [column.header for column in columns.values()]
    x_sign, y_sign = signs(table, path, options.mode, headers, x, y)
    if turned := [role for role, sign in (("strain", x_sign), ("stress", y_sign)) if sign < 0]:
        notes.append(f"The file counts a compressive {' and '.join(turned)} as positive.")
    for role in columns.keys() & {"strain", "stress"}:
        if getattr(options, role) not in (None, columns[role].measure):
            notes.append(f"The file itself gives the measure of {role}, so --{role} is not used.")
    if options.strain_unit not in (None, strain.unit):
        notes.append("The file itself gives the unit of strain, so --strain-unit is not used.")
    if options.gauge_length and strain.quantity == "strain":
        notes.append("The file has a strain of its own, so --gauge-length is not used.")
    lines = table.rows.index.to_numpy()
    if (rows := followed_rows(x, y, table, strain.position)) < len(x):
        notes.append(
            f"{strain.header} stops at line {lines[rows - 1]} while the crosshead goes on, so the "
            f"{len(x) - rows:,} rows after it were left out."
        )
    coupon = Coupon(
        name=str(path),
        lines=lines,
        time=values.get("time"),
        stretch=np.ones(len(x)),
        stress=y_sign * y,
        strain_measure=strain.measure,
        stress_measure=stress.measure if stress else options.stress or _usual_stress(strain),
        unit=unit,
        sign=y_sign,
        columns={role: _reading(role, one, options) for role, one in columns.items()},
        notes=tuple(notes),
        from_crosshead=strain.header.source == "machine",
    )
    return coupon.with_deformation(x_sign * x).take(np.arange(rows))


def _usual_stress(strain: Column) -> str:
    """The measure that is predicted for a file with no stress."""
    return "true" if strain.measure == "true" else "nominal"


def _imperial(column: Column) -> bool:
    """Then its geometry is given in inches, and else in millimetres."""
    return column.unit in IMPERIAL


def _reading(role: str, column: Column, options: CouponOptions) -> str:
    """How a column was read, in words."""
    text = str(column.header)
    if role == "time":
        return text + ", in seconds" * (column.header.unit in UNITS["time"])
    if column.unit != column.header.unit:
        text += f" in {column.unit}"
    length = column.header.unit and (" in" if _imperial(column) else " mm")
    if column.quantity == "extension":
        text += f" over a gauge length of {options.gauge_length:g}{length}"
    if column.quantity == "force":
        text += f" over an area of {options.area:g}{length and length + '²'}"
    return f"{text}, as {column.measure}" + f" {role}" * (column.measure != "stretch")


def _refuse_several_tests(table: Table) -> None:
    for position, header in enumerate(table.headers):
        name, count = " ".join(header.words), table.rows.iloc[:, position].nunique()
        # Under some of these names, a machine also numbers its rows.
        labels = re.fullmatch("(?:specimen|sample|test|probe|id)(?: id| no| name| number)?", name)
        sure = header.stem.casefold() in ("path", "specimen", "test")
        if count > 1 and (sure or (labels and 2 * count <= len(table.rows))):
            raise table.refusal(
                f"{header} tells several tests apart, and a coupon file holds one",
                "Save each in a file of its own or, if they are one history, pick its columns "
                "with --columns",
            )


def _refuse_second_test(coupon: Coupon, table: Table, picked: bool) -> None:
    """Its time starts again. Without time, it shows as a leap back to the start."""
    if coupon.time is not None:
        if (bad := np.diff(coupon.time) < 0).any():
            raise InputError(
                f"{table.source}, line {coupon.lines[np.argmax(bad) + 1]}: time runs backwards in "
                f"{coupon.columns['time']}. Give each test its own file, or give --columns the "
                "total time, or time=none."
            )
        return
    gaps, strain = np.diff(coupon.lines), np.abs(coupon.strain - coupon.strain[0])
    leaps = (strain[:-1] > 0.5 * strain.max()) & (strain[1:] < 0.02 * strain.max())
    parted = (leaps & (gaps > gaps.min(initial=coupon.lines[-1])))[:-1]
    for again, mend in (
        (parted, "remove the lines between them"),
        (leaps_back(strain) & (not picked), "pick its columns with --columns"),
    ):
        if again.any():
            raise InputError(
                f"{table.source}, line {coupon.lines[np.argmax(again) + 1]}: another test seems to "
                "start here, and a coupon file holds one. Save each in a file of its own or, if "
                f"they are one history, {mend}."
            )
