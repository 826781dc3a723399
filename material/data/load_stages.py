"""A loading path of the user's own, in which each entry of F or of P is prescribed."""

import itertools
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from duhem.base.arrays import Array, Flags
from duhem.base.errors import InputError
from duhem.base.settings import Settings
from duhem.material.data.loading import LoadPath

_Entry = list[float] | float | None
_Kelvin = Annotated[float, Field(gt=0)]
_PLACES = [f"{i}{j}" for i in "123" for j in "123"]


class History(Settings):
    """A `[[history]]` table. It starts at rest at time zero, and is linear between its times.

    An entry has a value for each time, or is one number, which is reached at the last time. Where
    neither F nor P is named, F keeps the identity's entry.
    """

    time: list[Annotated[float, Field(gt=0)]] = Field(min_length=1)
    temperature: list[_Kelvin] | _Kelvin | None = None
    start_temperature: _Kelvin | None = None
    """Where there is no thermal strain. Without it, the temperature is one fixed number."""
    F11: _Entry = None
    F12: _Entry = None
    F13: _Entry = None
    F21: _Entry = None
    F22: _Entry = None
    F23: _Entry = None
    F31: _Entry = None
    F32: _Entry = None
    F33: _Entry = None
    P11: _Entry = None
    P12: _Entry = None
    P13: _Entry = None
    P21: _Entry = None
    P22: _Entry = None
    P23: _Entry = None
    P31: _Entry = None
    P32: _Entry = None
    P33: _Entry = None

    @model_validator(mode="after")
    def _is_well_posed(self) -> Self:
        if (np.diff(self.time) <= 0).any():
            raise ValueError("time must rise. Give the end of each stage, in order")
        given = self.model_dump(exclude_none=True)
        for name, values in given.items():
            if isinstance(values, list) and len(values) != len(self.time):
                raise ValueError(f"{name} needs one value for each of the {len(self.time)} times")
        if isinstance(self.temperature, list) and self.start_temperature is None:
            raise ValueError("add start_temperature, which is the one at time zero")
        for place in _PLACES:
            if f"F{place}" in given and f"P{place}" in given:
                raise ValueError(f"F{place} and P{place} cannot both be prescribed. Remove one")
        for i, j in itertools.combinations("123", 2):
            if f"P{i}{j}" in given and f"P{j}{i}" in given:
                raise ValueError(f"P{i}{j} and P{j}{i} leave the cell free to spin. Remove one")
        return self

    def path(self, steps: int, source: str) -> LoadPath:
        """The stages share `steps` evenly, and each has at least one, so no corner is missed."""
        knots = np.array([0.0, *self.time])
        ends = np.arange(len(knots)) * max(steps, len(self.time)) // len(self.time)
        time = np.interp(np.arange(1, ends[-1] + 1), ends, knots)

        first = self.start_temperature or (
            None if isinstance(self.temperature, list) else self.temperature
        )
        if self.start_temperature and self.temperature:
            # A dataset's first row is what says where there is no thermal strain.
            time = np.append(0.0, time)

        def column(entry: _Entry, start: float) -> Array:
            if isinstance(entry, list):
                return np.asarray(np.interp(time, knots, [start, *entry]))
            end = start if entry is None else entry
            return np.asarray(np.interp(time, knots[[0, -1]], [start, end]))

        def tensor(letter: str, rest: Array) -> tuple[Array, Flags]:
            entries: list[Any] = [getattr(self, letter + place) for place in _PLACES]
            columns = list(map(column, entries, rest.flat))
            named = np.array([entry is not None for entry in entries])
            return np.stack(columns, axis=1).reshape(-1, 3, 3), named.reshape(3, 3)

        (F, _), (P, free) = tensor("F", np.eye(3)), tensor("P", np.zeros((3, 3)))
        if (flat := np.linalg.det(F) <= 0).any():
            raise InputError(
                f"{source}: det F is not positive at time {time[flat][0]:g}. F is the deformation "
                "gradient, whose diagonal is 1 when undeformed."
            )
        return LoadPath(time, F, free, P, column(self.temperature, first) if first else None)
