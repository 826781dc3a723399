"""The temperature in a test machine's table."""

import re

import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.base.tables import numbers
from duhem.base.units import degrees, degrees_in, kelvin
from duhem.material.data.coupons.curve_table import Table
from duhem.material.data.coupons.headers import Header
from duhem.material.data.coupons.options import CouponOptions
from duhem.material.data.dataset import SAME_TEMPERATURE

_NAME = r"temp|\w*temperat\w+"
_NOT_THE_SPECIMEN = r"rate|set\w*|soll\w*|command|ambient|room|umgebung\w*|raum\w*|oil|cj|delta"

Thermometer = tuple[Header, Array]
"""A column's header, and its values in kelvin."""


def temperature_column(table: Table, options: CouponOptions) -> Thermometer | None:
    """Gaps in it are filled from the rows about them."""
    named = (options.columns or {}).get("temperature", "")
    if named.lower() == "none":
        return None
    places = [table.position_of(named)] if named else _candidates(table, options)
    found = [(table.headers[i], _values(table, i, options)) for i in places]
    for header, values in found[1:]:
        if np.abs(values - found[0][1]).max() > SAME_TEMPERATURE:
            raise table.refusal(
                f"the temperature could be {found[0][0]} or {header}",
                "Pick one with --columns temperature=NAME, or give temperature=none",
            )
    return found[0] if found else None


def _unit(header: Header) -> str:
    return degrees(header.unit) or degrees_in(header.name) or ""


def _candidates(table: Table, options: CouponOptions) -> list[int]:
    def is_one(header: Header) -> bool:
        if header.says(_NOT_THE_SPECIMEN) or (header.unit and not degrees(header.unit)):
            return False
        # In a sweep of frequencies, a bare T cannot be a time.
        if _unit(header) or (options.mode == "dma" and header.name == "T"):
            return header.says(_NAME) or bool(re.match(r"(?i)tc?(?![a-z])|θ", header.name))
        # A test that is told its temperature has no need of a column without a unit.
        return header.says(_NAME) and options.temperature is None

    filled = (table.rows.fillna("") != "").any().to_numpy()
    return [i for i, header in enumerate(table.headers) if filled[i] and is_one(header)]


def _values(table: Table, place: int, options: CouponOptions) -> Array:
    header = table.headers[place]
    name, cells = f"the temperature {header}", table.rows.iloc[:, place].fillna("")
    values = numbers({name: cells}, table.source, optional=[name])[name]
    values = kelvin(values, _unit(header), options.temperature_unit, table.source)
    if not (seen := np.isfinite(values)).any() or values[seen].min() <= 0:
        raise InputError(
            f"{table.source}: {name} is empty, or not above absolute zero. Check its unit, or give "
            "--columns temperature=none."
        )
    return np.asarray(np.interp(np.arange(len(values)), np.flatnonzero(seen), values[seen]))
