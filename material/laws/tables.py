"""Parameters that are tables over temperature, and a material's `expansion`.

A table is a list of [temperature, value] pairs in kelvin. It is level beyond its ends.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Real
from typing import Any, Self

import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.material.equations.assembly import with_leaves
from duhem.material.equations.expansion import expanding, with_temperature
from duhem.material.equations.expr import Sym, exp, flatten, log, maximum, minimum, weights
from duhem.material.equations.program import Program
from duhem.material.laws.base import Law

MOST_ROWS = 200
_LARGEST_EXPANSION = 5e-3
"""Per kelvin. A rubber has a twentieth of it."""
_INSIDE = (1e-3, 0.5, 1 - 1e-3)
"""The shares of each interval at which the parameters are checked, besides its ends."""


@dataclass(frozen=True)
class Table:
    name: str
    """That of its weights."""
    temperatures: Array
    values: Array
    geometric: bool = False
    """Whether the logarithm of the value is what is linear between the rows."""

    @classmethod
    def of(cls, rows: Any, name: str, source: str, geometric: bool = False) -> Self:
        pairs = all(_is_list(row) and len(row) == 2 and all(map(_is_number, row)) for row in rows)
        if not pairs or not 0 < len(rows) <= MOST_ROWS:
            raise InputError(
                f"{source}: {name} = {rows!r:.80}: give a finite number, or a table of up to "
                f"{MOST_ROWS} [temperature, value] pairs, as [[293.15, 2.0], [600, 1.0]]."
            )
        temperatures, values = np.array(rows, dtype=float).T
        if temperatures[0] <= 0 or (np.diff(temperatures) <= 0).any():
            raise InputError(
                f"{source}: the temperatures of {name} are {temperatures.tolist()!r:.80}. They "
                "come first in each pair, are in kelvin, and must rise."
            )
        return cls(name, temperatures, values, geometric and bool((values > 0).all()))

    @property
    def weights(self) -> dict[str, Array]:
        return {f"{self.name}.temperatures": self.temperatures, f"{self.name}.values": self.values}

    def at(self, temperature: float) -> float:
        if self.geometric:
            return float(np.exp(np.interp(temperature, self.temperatures, np.log(self.values))))
        return float(np.interp(temperature, self.temperatures, self.values))

    def value(self, temperature: Sym) -> Sym:
        first, slopes, covered = self._pieces(temperature)
        return (exp if self.geometric else np.sum)(first + (slopes * covered).sum())

    def integral(self, temperature: Sym) -> Sym:
        """From zero kelvin, of a table that is not geometric."""
        first, slopes, covered = self._pieces(temperature)
        past = temperature - weights(f"{self.name}.temperatures", self.values.shape)[:-1]
        return first * temperature + (slopes * covered * (past - covered / 2)).sum()

    def _pieces(self, temperature: Sym) -> tuple[Sym, Sym, Sym]:
        """The first value, and the slope of each interval with how much of it is covered."""
        knots, values = (weights(name, self.values.shape) for name in self.weights)
        values, lengths = log(values) if self.geometric else values, np.diff(knots)
        return (
            values[0],
            np.diff(values) / lengths,
            minimum(maximum(temperature - knots[:-1], 0), lengths),
        )


def tabulated(kind: type[Law], parameters: Mapping[str, Any], source: str) -> Program:
    """The law with these parameters, any of which may be a table."""
    tables: dict[tuple[str, int], Table] = {}
    for name, value in parameters.items():
        for index, entry in _entries(kind, name, value):
            label = name if entry is value else f"{name}[{index // 2 + 1}][{index % 2 + 1}]"
            if _is_list(entry):
                slow = name in kind.times and (entry is value or index % 2 == 1)
                tables[name, index] = Table.of(entry, label, source, slow)
    if not tables:
        return kind.parse(dict(parameters), source).program()

    def at(temperature: float) -> Law:
        own = dict(parameters)
        for name in {name for name, _ in tables}:
            values = [
                tables[name, index].at(temperature) if (name, index) in tables else entry
                for index, entry in _entries(kind, name, parameters[name])
            ]
            own[name] = (
                [*zip(values[::2], values[1::2], strict=True)] if name in kind.pairs else values[0]
            )
        return kind.parse(own, f"{source}, at {temperature:g} K")

    knots = np.unique(np.concatenate([table.temperatures for table in tables.values()])).tolist()
    laws = [*map(at, knots), *(at(a + x * (b - a)) for a, b in pairwise(knots) for x in _INSIDE)]
    general = max(laws, key=lambda law: law.generality).with_tables(name for name, _ in tables)
    program, temperature = with_temperature(general.program())
    leaves = [flatten(weights(name, program.weights[name].shape))[index] for name, index in tables]
    values = [table.value(temperature) for table in tables.values()]
    given = {name: _plain(parameters[name]) for name, _ in tables}
    return replace(
        program,
        equations=with_leaves(program.equations, leaves, values),
        weights=program.weights | {k: v for one in tables.values() for k, v in one.weights.items()},
        symmetric_tangent=all(law.symmetric_tangent for law in laws),
    ).noting(parameters=program.record.parameters | given, temperatures=(knots[0], knots[-1]))


def with_expansion(program: Program, expansion: Any, source: str) -> Program:
    """`expansion` is None, a coefficient, a table of it, or three of these along its axes."""
    if expansion is None:
        return program
    if program.expands:
        raise InputError(
            f"{source}: the material has an expansion of its own, which would count twice. Remove "
            "'expansion'."
        )
    directed = _is_list(expansion) and len(expansion) == 3 and not all(map(_is_row, expansion))
    tables = [
        Table.of(
            one if _is_list(one) else [[1, one]], "expansion" + f"[{i + 1}]" * directed, source
        )
        for i, one in enumerate(expansion if directed else [expansion])
    ]
    if (largest := max(np.abs(table.values).max() for table in tables)) > _LARGEST_EXPANSION:
        raise InputError(
            f"{source}: expansion = {largest:g} is far more than any solid has. Give it per "
            "kelvin, as 1.2e-5 for steel."
        )

    def between(start: Sym, end: Sym) -> list[Sym]:
        shears = [0, 0, 0] * directed
        return [table.integral(end) - table.integral(start) for table in tables] + shears

    numbers = {name: value for table in tables for name, value in table.weights.items()}
    stated = program.record.parameters | {"expansion": _plain(expansion)}
    return expanding(program, between, numbers).noting(parameters=stated)


def _entries(kind: type[Law], name: str, value: Any) -> list[tuple[int, Any]]:
    """The places of a parameter that may hold a table, by their index in its weights."""
    if name in kind.pairs and _is_list(value) and all(_is_list(x) and len(x) == 2 for x in value):
        return list(enumerate(entry for pair in value for entry in pair))
    field = kind.model_fields.get(name)
    return [(0, value)] if field and field.annotation is float else []


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and abs(float(value)) < 1e300


def _is_row(value: Any) -> bool:
    return _is_list(value) and not any(map(_is_list, value))


def _plain(value: Any) -> Any:
    """As JSON values."""
    return [*map(_plain, value)] if _is_list(value) else float(value)
