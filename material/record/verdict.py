"""When a model is poor, and what it must tell everyone who uses it."""

import re
from collections.abc import Mapping
from numbers import Real
from typing import Any, Self

from pydantic import BaseModel, field_validator

from duhem.base.errors import InputError
from duhem.material.record.record import ErrorKind, Record

MAX_ERROR = 15.0
"""In percent. A model with a larger `error` or `deviatoric_error` is a poor one."""
MEASURES = {"error": "error", "deviatoric_error": "deviatoric error"}

_LONGEST_NOTE, _MOST_NOTES = 500, 20


def error_limit(max_error: object, command: str) -> float:
    if isinstance(max_error, bool) or not isinstance(max_error, Real) or not float(max_error) > 0:
        raise InputError(f"{command}: --max-error is {max_error!r}. Give a percentage above 0.")
    return float(max_error)


def worst(scores: Mapping[str, Any]) -> float:
    return float(max((scores[key] for key in MEASURES if key in scores), default=0))


class Facts(BaseModel):
    """What is repeated from a record. That may come from anyone, so its text is made plain."""

    error: float | None = None
    deviatoric_error: float | None = None
    error_kind: ErrorKind | None = None
    stress_unit: str | None = None
    misfit: list[str] = []
    undetermined: list[str] = []

    @classmethod
    def of(cls, record: Record) -> Self:
        return cls.model_validate(record.fit.as_json() | {"stress_unit": record.unit or None})

    @field_validator("misfit", "undetermined")
    @classmethod
    def _plain(cls, notes: list[str]) -> list[str]:
        """No line break, escape code, markup or link."""
        return [re.sub(r"[^\w .,:;%'-]", " ", note[:_LONGEST_NOTE]) for note in notes[:_MOST_NOTES]]

    @property
    def errors(self) -> dict[str, float]:
        found = {key: getattr(self, key) for key in MEASURES if self.error_kind}
        return {key: value for key, value in found.items() if value is not None}
