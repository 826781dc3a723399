"""Reading a sweep of frequencies from the table of a dynamic mechanical analyser."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.base.errors import InputError
from duhem.base.tables import numbers
from duhem.base.units import UNITS, stress_factor
from duhem.material.data.coupons.coupon import Coupon
from duhem.material.data.coupons.curve_table import Table
from duhem.material.data.coupons.dma import STRAIN, Sweep
from duhem.material.data.coupons.headers import Header
from duhem.material.data.coupons.options import CouponOptions
from duhem.material.data.coupons.thermometer import Thermometer
from duhem.material.data.dataset import SAME_TEMPERATURE

_PRIME = "['′’]"
_NAMES = {
    "tangent": r"tan ?(?:delta|δ|d)\b|loss factor|verlustfaktor",
    "loss": rf"\bloss\b|verlustmodul|^[eg] ?(?:{_PRIME}{{2}}|[\"″”])",
    "storage": rf"\bstor(?:age)?\b|speichermodul|^[eg] ?{_PRIME}",
    "frequency": r"freq|^(?:f|w|ω|omega)\b",
}
_HERTZ = {"hz": 1, "1/s": 1, "khz": 1e3, "mhz": 1e-3, "rad/s": 0.5 / np.pi}
_MOST_DECADES = 40
_GAP = 1.0
"""Kelvin. Temperatures that lie further apart, with none between them, are of two sweeps."""


def role(header: Header) -> str | None:
    name = header.stem.casefold().replace("_", " ")
    if "compliance" in name:
        return None
    return next((key for key, pattern in _NAMES.items() if re.search(pattern, name)), None)


def is_sweep(table: Table) -> bool:
    return "storage" in map(role, table.headers)


def read_sweeps(
    path: Path, table: Table, options: CouponOptions, heat: Thermometer | None
) -> list[Coupon]:
    """One for each temperature."""
    places = _places(table, options)
    if heat is None:
        return [_sweep(path, table, places)]
    found = []
    for rows in _isotherms(table, table.rows.iloc[:, places["frequency"]].to_numpy(), heat):
        test = _sweep(path, replace(table, rows=table.rows.iloc[rows]), places)
        columns = test.columns | {"temperature": str(heat[0])}
        found.append(replace(test, temperature=float(heat[1][rows].mean()), columns=columns))
    return found


def _isotherms(table: Table, frequencies: Any, heat: Thermometer) -> list[Indices]:
    """The rows of each sweep. On a slow ramp, the next one starts where a frequency comes again."""
    header, temperature = heat
    if np.ptp(temperature) <= SAME_TEMPERATURE:
        return [np.arange(len(temperature))]
    order = np.argsort(temperature, kind="stable")
    groups = [
        *map(np.sort, np.split(order, np.flatnonzero(np.diff(temperature[order]) > _GAP) + 1))
    ]
    if any(len(rows) < 2 or np.ptp(temperature[rows]) > SAME_TEMPERATURE for rows in groups):
        groups = np.split(np.arange(len(order)), np.flatnonzero(frequencies == frequencies[0])[1:])
    for rows in groups:
        if len(rows) < 2 or np.ptp(temperature[rows]) > SAME_TEMPERATURE:
            raise InputError(
                f"{table.source}, line {table.rows.index[rows[0]]}: {header} varies, and this is "
                f"no sweep of several frequencies within {SAME_TEMPERATURE:g} K. Give such sweeps "
                "or, for a master curve, --columns temperature=none."
            )
    return groups


def _sweep(path: Path, table: Table, places: dict[str, int]) -> Coupon:
    """As a test of relaxation, in tension or, if the moduli are named G or shear, in shear."""
    headers = {key: table.headers[place] for key, place in places.items()}
    cells = {
        str(headers[key]): table.rows.iloc[:, place].fillna("") for key, place in places.items()
    }
    optional = [str(headers[key]) for key in headers.keys() & {"loss", "tangent"}]
    values = dict(zip(places, numbers(cells, table.source, optional).values(), strict=True))
    storage, unit = values["storage"], headers["storage"].unit
    loss: Array = storage * values.get("tangent", np.nan)
    if "loss" in values:
        loss = values["loss"] * stress_factor(table.source, headers["loss"].unit, unit)
    frequency, lines = values["frequency"] * _hertz(table, headers["frequency"]), table.rows.index
    if (bad := (frequency <= 0) | (storage <= 0) | (loss < -0.05 * storage)).any():
        raise InputError(
            f"{table.source}, line {lines[np.argmax(bad)]}: a frequency or a modulus is not "
            "positive. If they are logarithms, convert them. Else remove the row."
        )
    if not 0 < (sweep := Sweep(frequency, storage, loss)).decades <= _MOST_DECADES:
        raise table.refusal(
            f"its frequencies span {sweep.decades:.3g} decades",
            f"Give a sweep of several frequencies, within {_MOST_DECADES} decades",
        )
    shear = bool(re.search(r"(?i)^g(?![a-z])|shear|schub", headers["storage"].stem))
    time, modulus = sweep.relaxation()
    return Coupon(
        name=str(path),
        lines=np.linspace(lines[0], lines[-1], len(time)).astype(int),
        time=time,
        stretch=np.full(len(time), np.exp(STRAIN)),
        stress=STRAIN * modulus,
        strain_measure="true",
        stress_measure="true",
        unit=unit if unit in UNITS["stress"] else "",
        columns={key: str(header) for key, header in headers.items()},
        notes=(
            f"The moduli are taken as those of {'shear' if shear else 'tension'}, at a strain of "
            f"{100 * STRAIN:g} %.",
        ),
        lead=float(time[0]),
        mode="shear" if shear else "uniaxial",
        sweep=sweep,
    )


def _places(table: Table, options: CouponOptions) -> dict[str, int]:
    named = {k: table.position_of(v) for k, v in (options.columns or {}).items() if k in _NAMES}
    mend = "Pick them with --columns frequency=NAME,storage=NAME,loss=NAME"
    places: dict[str, int] = {}
    for key in _NAMES:
        found = [i for i, h in enumerate(table.headers) if role(h) == key]
        if len(found) > 1 and key not in named and not (named and key != "frequency"):
            names = " or ".join(str(table.headers[i]) for i in found)
            raise table.refusal(f"the {key} could be {names}", mend)
        places |= {key: found[0]} if len(found) == 1 else {}
    if missing := {"frequency", "storage"} - (places | named).keys():
        raise table.refusal(f"no column of this DMA test is known as the {min(missing)}", mend)
    return places | named


def _hertz(table: Table, header: Header) -> float:
    """What turns the frequency into Hz."""
    text = f"{header.name} {header.unit}"
    if "MHz" in text:
        return 1e6
    stated = re.search(r"(?i)(?<![a-z])(rad/s|[km]?hz|1/s)", text)
    angular = header.says("angular|w|ω|omega|kreisfrequenz")
    if stated:
        return _HERTZ["rad/s" if angular and stated[1] == "1/s" else stated[1].casefold()]
    if not angular:
        raise table.refusal(f"{header} has no unit", "Add [Hz] or [rad/s] to its name")
    return _HERTZ["rad/s"]
