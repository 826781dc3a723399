"""What a user says about a coupon file, where the file itself does not."""

import re
from typing import Any, Literal

from pydantic import Field, field_validator

from duhem.base.settings import Settings, suggestion
from duhem.base.units import UNITS, TemperatureUnit, known_unit, named_stress_unit

ROLES = {"time": "time", "strain": "strain", "stress": "stress"}
ROLES |= {"stretch": "strain", "extension": "strain", "force": "stress"}
"""The keys of `columns`, and the part that each plays."""
_MORE_ROLES = ("strain2", "stress2", "lateral", "frequency", "storage", "loss", "temperature")
MODES = (
    "uniaxial",
    "compression",
    "equibiaxial",
    "planar",
    "biaxial",
    "shear",
    "tension-torsion",
    "dma",
)


class CouponOptions(Settings):
    """docs/reference/coupons.md describes them."""

    strain: Literal["true", "engineering", "stretch"] | None = None
    stress: Literal["true", "nominal"] | None = None
    columns: dict[str, str] | None = None
    area: float | None = Field(None, gt=0)
    gauge_length: float | None = Field(None, gt=0)
    sheet: str | None = None
    tare: bool | None = None
    origin: Literal["slope", "first", "zero"] | None = None
    strain_unit: str | None = None
    mode: str | None = None
    control: Literal["strain", "stress"] | None = None
    plane: Literal["strain", "stress"] | None = None
    temperature: float | None = Field(None, gt=0)
    """In kelvin, of a file that has none."""
    temperature_unit: TemperatureUnit | None = None

    @field_validator("mode")
    @classmethod
    def _mode(cls, mode: str | None) -> str | None:
        if mode not in (None, *MODES):
            raise ValueError(f"unknown mode. {suggestion(str(mode), MODES)}")
        return mode

    @field_validator("strain_unit", mode="before")
    @classmethod
    def _strain_unit(cls, unit: Any) -> str | None:
        if unit is None:
            return None
        if (known := known_unit(str(unit))) not in UNITS["strain"]:
            raise ValueError("it is no unit of strain. Use percent, ratio, mm/m or microstrain")
        return known

    @field_validator("columns", mode="before")
    @classmethod
    def _pairs(cls, columns: Any) -> Any:
        if not isinstance(columns, str):
            return columns
        # A name may hold commas.
        pairs = [pair.partition("=") for pair in re.split(r",(?=\s*\w+\s*=)", columns)]
        found = {key.strip().lower(): name.strip().strip("\"'") for key, _, name in pairs}
        if len(found) < len(pairs) or not all(found.values()):
            raise ValueError("write it as time=NAME,strain=NAME,stress=NAME, with each key once")
        return found

    @field_validator("columns")
    @classmethod
    def _roles(cls, columns: dict[str, str] | None) -> dict[str, str] | None:
        if columns is None:
            return None
        for key in columns:
            if key not in (known := (*ROLES, *_MORE_ROLES)):
                raise ValueError(f"unknown key {key!r}. {suggestion(key, known)}")
        roles = [ROLES.get(key, key) for key in columns]
        lacking = roles != ["temperature"] and not set(roles) - {"time", "temperature"}
        if lacking or len(set(roles)) < len(roles):
            raise ValueError("name one column for the strain, and at most one for the stress")
        return columns


class SourceOptions(CouponOptions):
    """With those that only training reads."""

    poisson: float | None = Field(None, gt=-1, le=0.5)
    cut: bool | None = None
    stress_unit: str | None = None
    """That of the files that state none."""

    @field_validator("stress_unit")
    @classmethod
    def _known_unit(cls, unit: str | None) -> str | None:
        return None if unit is None else named_stress_unit(unit)
