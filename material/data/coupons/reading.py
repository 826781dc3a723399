"""From the table of a test machine to a coupon test. See docs/reference/coupons.md."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from duhem.base.errors import InputError
from duhem.base.units import IMPERIAL, INCH, POUND, UNITS
from duhem.material.data.coupons.channels import channels, with_lateral
from duhem.material.data.coupons.columns import Column, choose_columns
from duhem.material.data.coupons.coupon import Coupon
from duhem.material.data.coupons.curve_table import Table
from duhem.material.data.coupons.dma_table import read_sweeps
from duhem.material.data.coupons.failure import failure_note
from duhem.material.data.coupons.modes import (
    by_marks,
    column_kind,
    mode_of,
    refuse_other_columns,
    signs,
)
from duhem.material.data.coupons.options import CouponOptions
from duhem.material.data.coupons.origin import from_origin, sides
from duhem.material.data.coupons.plausibility import refuse_misread_strain, with_doubts
from duhem.material.data.coupons.sensors import followed_rows, tared
from duhem.material.data.coupons.signals import leaps_back
from duhem.material.data.coupons.thermometer import Thermometer, temperature_column
from duhem.material.data.coupons.values import read_values, without_totals


def read_coupons(path: Path, table: Table, options: CouponOptions) -> list[Coupon]:
    """One test, or one for each mode that the rows are marked with, each side or each sweep."""
    found = []
    for part, given in by_marks(table, options.mode):
        mode = mode_of(part, path, given)
        own = options.model_copy(update={"mode": mode if given or mode != "uniaxial" else None})
        heat = temperature_column(part, own)
        picked = {role: name for role, name in (own.columns or {}).items() if role != "temperature"}
        own = own.model_copy(update={"columns": picked or None})
        if mode == "dma":
            found += read_sweeps(path, part, own, heat)
        else:
            found += _coupons(path, part, own, heat)
    return found


def _coupons(
    path: Path, table: Table, options: CouponOptions, heat: Thermometer | None
) -> list[Coupon]:
    mode = "uniaxial" if options.mode in (None, "compression") else str(options.mode)
    parts = [(part, choose_columns(part, own), own) for part, own in channels(table, options, mode)]
    used = [column.header for _, columns, _ in parts for column in columns.values()]
    refuse_other_columns(table, used, mode)
    if not options.columns:
        _refuse_several_tests(table)
    axes = [_as_written(path, *part) for part in parts]
    if mode == "shear":
        axes[0] = _in_shear(axes[0])
    coupon = replace(_joined(axes[0], axes[1], mode) if len(axes) > 1 else axes[0], mode=mode)
    coupon = _under_control(coupon, options.control)
    if not np.isnan(coupon.stretch).any():
        for axis, (_, columns, _) in zip(axes, parts, strict=True):
            refuse_misread_strain(axis, columns["strain"], by_its_curve=mode == "uniaxial")
    # The axes of a biaxial test need not be a history: an elastic material's states are separate.
    if len(axes) == 1 or coupon.time is not None:
        _refuse_second_test(coupon, table, picked=bool(options.columns))
    names, tests = {header.name for header in used}, []
    if heat:
        temperature = np.interp(coupon.lines, table.rows.index, heat[1])
        read = coupon.columns | {"temperature": str(heat[0])}
        coupon = replace(coupon, temperature=temperature, columns=read)
        names.add(heat[0].name)
    for test in _from_rest(coupon, options):
        test = with_lateral(test, table, options)
        lateral = test.columns.get("lateral", "")
        others = [str(h) for h in table.headers if h.name not in names and str(h) not in lateral]
        if others:
            test = test.noting(f"Not used: {', '.join(others[:40])}.")
        tests.append(replace(test, notes=(*test.notes, *failure_note(test))))
    return tests


def _from_rest(coupon: Coupon, options: CouponOptions) -> list[Coupon]:
    """The test with its strain counted from rest, or each side of a curve through rest."""
    if coupon.second or np.isnan(coupon.stretch).any():
        return [coupon]
    origin = options.origin or ("zero" if options.tare is False else None)
    if origin != "first" and (halves := sides(coupon, origin)):
        return [with_doubts(half) for half in halves]
    coupon = with_doubts(coupon)
    return [coupon if coupon.doubt else from_origin(coupon, origin)]


def _in_shear(axis: Coupon) -> Coupon:
    """Its strain is an engineering shear, whatever the header calls it."""
    shear = axis.deformation
    columns = {role: re.sub(", as .*", "", text) for role, text in axis.columns.items()}
    return replace(axis, strain_measure="true", columns=columns).with_deformation(shear)


def _joined(first: Coupon, second: Coupon, mode: str) -> Coupon:
    if mode == "tension-torsion":
        second = replace(_in_shear(second), stress_measure=first.stress_measure)
    if second.stress_measure != first.stress_measure:
        raise InputError(
            f"{first.name}: one stress is true and the other nominal. Convert one of them."
        )
    rows = np.arange(min(len(first), len(second)))
    second = replace(second, stress=second.stress * second.factor_to(first.unit), unit=first.unit)
    columns = first.columns | {f"{k}2": v for k, v in second.columns.items() if k != "time"}
    return replace(first.take(rows), second=second.take(rows), columns=columns)


def _under_control(coupon: Coupon, control: str | None) -> Coupon:
    """Without a strain, the stress is the loading."""
    if control != "stress" and not any(np.isnan(axis.stretch).any() for axis in coupon.axes):
        return coupon
    for axis in coupon.axes:
        if (empty := np.isnan(axis.stress)).any():
            raise InputError(
                f"{coupon.name}, line {coupon.lines[np.argmax(empty)]}: it has no stress, which is "
                "the loading of a test under stress control. Fill it in."
            )
    return replace(coupon, control="stress")


def _as_written(
    path: Path, table: Table, columns: dict[str, Column], options: CouponOptions
) -> Coupon:
    """The columns as a strain and a stress, with tension positive."""
    table, values = without_totals(table, read_values(table, columns))
    notes = list(table.notes)
    strain, stress = columns.get("strain"), columns.get("stress")
    x = np.full(len(table.rows), np.nan)
    if strain:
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
    x_sign, y_sign = signs(table, path, options.mode, headers, x if strain else y, y)
    if turned := [role for role, sign in (("strain", x_sign), ("stress", y_sign)) if sign < 0]:
        notes.append(f"The file counts a compressive {' and '.join(turned)} as positive.")
    for role in columns.keys() & {"strain", "stress"}:
        if getattr(options, role) not in (None, columns[role].measure) and not column_kind(
            columns[role].header
        ):
            notes.append(f"The file itself gives the measure of {role}, so --{role} is not used.")
    if strain and options.strain_unit not in (None, strain.unit):
        notes.append("The file itself gives the unit of strain, so --strain-unit is not used.")
    if strain and options.gauge_length and strain.quantity == "strain":
        notes.append("The file has a strain of its own, so --gauge-length is not used.")
    lines, rows = table.rows.index.to_numpy(), len(x)
    if strain and (rows := followed_rows(x, y, table, strain.position)) < len(x):
        notes.append(
            f"{strain.header} stops at line {lines[rows - 1]} while the crosshead goes on, so the "
            f"{len(x) - rows:,} rows after it were left out."
        )
    strain_measure, stress_measure = _measures(strain, stress, options)
    coupon = Coupon(
        name=str(path),
        lines=lines,
        time=values.get("time"),
        stretch=np.ones(len(x)),
        stress=y_sign * y,
        strain_measure=strain_measure,
        stress_measure=stress_measure,
        unit=unit,
        sign=y_sign,
        columns={role: _reading(role, one, options) for role, one in columns.items()},
        notes=tuple(notes),
        from_crosshead=bool(strain and strain.header.source == "machine"),
    )
    return coupon.with_deformation(x_sign * x).take(np.arange(rows))


def _measures(
    strain: Column | None, stress: Column | None, options: CouponOptions
) -> tuple[str, str]:
    """Of the strain and the stress. One that the file lacks is true if the other is."""
    true = any(column and column.measure == "true" for column in (strain, stress))
    return (
        strain.measure if strain else options.strain or ("true" if true else "engineering"),
        stress.measure if stress else options.stress or ("true" if true else "nominal"),
    )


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
    if np.isnan(coupon.stretch).any():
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
