"""The units that files state, and their sizes."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Annotated

from pydantic import BeforeValidator

from duhem.base.arrays import Array
from duhem.base.errors import InputError

INCH = 25.4
POUND = 4.4482216152605
IMPERIAL = ("in", "mil", "lbf", "kip")
"""For a column in one of these, the specimen's size is given in inches."""

UNITS: dict[str, dict[str, float]] = {
    "time": {"s": 1, "ms": 1e-3, "min": 60, "h": 3600, "d": 86400},
    "strain": dict.fromkeys(("-", "1", "mm/mm", "m/m", "in/in", "ratio", "dimensionless"), 1.0)
    | dict.fromkeys(("%", "pct", "percent", "prozent"), 1e-2)
    | dict.fromkeys(("‰", "mm/m"), 1e-3)
    | dict.fromkeys(("μm/m", "um/m", "με", "ue", "μstrain", "ustrain", "microstrain"), 1e-6),
    "extension": {"mm": 1, "μm": 1e-3, "um": 1e-3, "cm": 10, "m": 1e3, "in": INCH}
    | {"mil": INCH / 1e3},
    "force": {"N": 1, "kN": 1e3, "MN": 1e6, "mN": 1e-3, "cN": 1e-2, "daN": 10, "kgf": 9.80665}
    | {"gf": 9.80665e-3, "lbf": POUND, "kip": 1e3 * POUND},
    "stress": {"MPa": 1, "N/mm2": 1, "MN/m2": 1, "GPa": 1e3, "kN/mm2": 1e3, "kPa": 1e-3}
    | {"kN/m2": 1e-3, "Pa": 1e-6, "N/m2": 1e-6, "kgf/mm2": 9.80665}
    | {"hPa": 1e-4, "bar": 0.1, "kbar": 100, "kgf/cm2": 0.0980665, "dyn/cm2": 1e-7, "N/cm2": 1e-2}
    | {"psi": POUND / INCH**2, "ksi": 1e3 * POUND / INCH**2},
}
"""For each quantity, its units in s, mm, N and MPa."""

ZERO_CELSIUS = 273.15
_DEGREES = {
    "K": ("kelvin", 0, 1),
    "C": ("celsius", ZERO_CELSIUS, 1),
    "F": ("fahrenheit", 459.67, 5 / 9),
}
"""The name of each scale, how far its zero lies above the absolute one, and its degree in K."""

_SPELLINGS = {unit: unit for table in UNITS.values() for unit in table}
_SPELLINGS |= {unit.casefold(): unit for unit in _SPELLINGS if unit.casefold() != "mn"}
_ALIASES = {
    "s": "sec secs sek second seconds sekunden", "ms": "msec", "min": "mins minute minutes",
    "h": "hr hrs hour hours", "d": "day days",
    "mm": "millimeter millimeters millimetre millimetres",
    "μm": "micron microns", "in": "inch inches", "mil": "mils", "N": "newton newtons", "kgf": "kg",
    "lbf": "lb lbs", "kip": "kips", "MPa": "N/mm2 n/mm2", "psi": "lbf/in2 lb/in2",
    "kgf/mm2": "kg/mm2", "kgf/cm2": "kg/cm2",
}  # fmt: skip
_SPELLINGS |= {alias: unit for unit, aliases in _ALIASES.items() for alias in aliases.split()}


def known_unit(text: str) -> str | None:
    text = re.sub(r"[][(){}^\s]", "", unicodedata.normalize("NFKC", text)).replace("–", "-")
    return _SPELLINGS.get(text) or _SPELLINGS.get(text.casefold())


def stress_factor(source: object, unit: str, to: str) -> float:
    """What turns a stress into another unit. It is 1 if either is not stated."""
    sizes = UNITS["stress"]
    if not unit or not to or unit == to:
        return 1.0
    if not {unit, to} <= sizes.keys():
        raise InputError(
            f"{source}: its stress is in {unit!r}, which cannot be converted to {to!r}. State "
            f"both in one unit, or in any of: {', '.join(sizes)}."
        )
    return sizes[unit] / sizes[to]


def named_stress_unit(text: object) -> str:
    """The usual spelling of a unit that a user typed. Raises ValueError if it is not known."""
    if (unit := known_unit(str(text))) not in UNITS["stress"]:
        raise ValueError(f"{text!r} is no unit of stress. Choose from {', '.join(UNITS['stress'])}")
    return str(unit)


def same_unit(first: str, second: str) -> bool:
    return UNITS["stress"][first] == UNITS["stress"][second]


def common_unit(units: Mapping[str, str], source: object) -> str:
    """The unit of stress of materials that work together, if any of them states it."""
    stated = [(name, unit) for name, unit in units.items() if unit]
    for name, unit in stated[1:]:
        if not same_unit(unit, stated[0][1]):
            raise InputError(
                f"{source}: the stress of '{stated[0][0]}' is in {stated[0][1]}, and that of "
                f"'{name}' in {unit}. Give all materials one unit: train on data in that unit, "
                "or convert the law's parameters."
            )
    return stated[0][1] if stated else ""


def degrees(text: str) -> str | None:
    """The key of `_DEGREES` that a unit of temperature stands for."""
    text = re.sub(
        r"[][(){}\s°ºo_]|deg(?:rees?)?|grad", "", unicodedata.normalize("NFKC", text).casefold()
    )
    return next(
        (unit for unit, (name, _, _) in _DEGREES.items() if text in (unit.lower(), name)), None
    )


def degrees_in(header: str) -> str | None:
    """The unit of temperature at the end of a column's name, as in `Temp (°C)` or `T_K`."""
    parts = re.split(r"[\[(/_,\s]+|(?=[°℃])", header.strip(), maxsplit=8)
    return degrees(parts[-1]) if len(parts) > 1 else None


def _scale(text: object) -> str:
    if (unit := degrees(str(text))) not in ("K", "C"):
        raise ValueError("give K or C")
    return str(unit)


TemperatureUnit = Annotated[str, BeforeValidator(_scale)]
"""As an option."""


def kelvin(values: Array, stated: str, given: str | None, source: object) -> Array:
    """From the unit that a file has `stated`, or else the one that was `given` as an option."""
    if (unit := degrees(stated or given or "")) is None:
        cause = (
            f"is in {stated or given!r:.40}, which is not known"
            if stated or given
            else "has no unit"
        )
        raise InputError(
            f"{source}: its temperature {cause}. Name the column temperature [K] or temperature "
            "[C], or give --temperature-unit K or C."
        )
    _, zero, size = _DEGREES[unit]
    return (values + zero) * size


def are_units(cells: Iterable[str | None]) -> bool:
    """Whether these cells are a row of units."""
    filled = [cell for cell in cells if cell]
    units = [
        c
        for c in filled
        if (known_unit(c) and c != "1") or degrees(c) or re.fullmatch(r"[\[(].*[])]", c)
    ]
    return bool(filled) and 2 * len(units) >= len(filled)
