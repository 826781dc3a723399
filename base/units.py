"""The units that files state, and their sizes."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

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


def are_units(cells: Iterable[str | None]) -> bool:
    """Whether these cells are a row of units."""
    filled = [cell for cell in cells if cell]
    units = [c for c in filled if (known_unit(c) and c != "1") or re.fullmatch(r"[\[(].*[])]", c)]
    return bool(filled) and 2 * len(units) >= len(filled)
