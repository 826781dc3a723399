"""The numbers in a coupon test's columns."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.base.tables import Cells, numbers
from duhem.base.totals import SUMMARY, summarises
from duhem.base.units import UNITS
from duhem.material.data.coupons.columns import Column
from duhem.material.data.coupons.curve_table import CLOCK, Table


def without_totals(table: Table, values: dict[str, Array]) -> tuple[Table, dict[str, Array]]:
    """Closing rows of sums and means that are not told apart by a word in a column of numbers."""
    grid = np.column_stack(list(values.values()))
    named = [any(c and SUMMARY.fullmatch(c) for c in row) for row in table.rows.tail(8).to_numpy()]
    count = int(np.argmin([*named[::-1], False])) or 1
    if grid.shape[1] < 2 or not summarises(grid[-count], grid[:-count], named[-1]):
        return table, values
    note = f"The totals from line {table.rows.index[-count]} on were left out."
    table = replace(table, rows=table.rows.iloc[:-count], notes=[*table.notes, note])
    return table, {role: column[:-count] for role, column in values.items()}


def read_values(table: Table, columns: dict[str, Column]) -> dict[str, Array]:
    """The numbers of each role in s, mm and N. A stress keeps its unit."""
    cells: dict[str, Cells] = {}
    factors = {}
    for role, column in columns.items():
        text = table.rows.iloc[:, column.position]
        if (short := text.isna()).any():
            raise InputError(
                f"{table.source}, line {short.idxmax()}: it ends before {column.header}. "
                "Complete the row, or remove it."
            )
        factor: Any = (
            1 if column.quantity == "stress" else UNITS[column.quantity].get(column.unit, 1)
        )
        if column.quantity == "strain" and (percent := text.str.endswith("%")).any():
            text, factor = text.str.rstrip("% \u00a0"), np.where(percent, 0.01, factor)
        if role == "time" and text.str.fullmatch(CLOCK).all():
            text, factor = _seconds(text), 1
        cells[role], factors[role] = text, factor
    names = {role: f"the {role} {column.header}" for role, column in columns.items()}
    named = {names[role]: text for role, text in cells.items()}
    values = numbers(named, table.source, optional=[names.get("stress", "")])
    return {role: factors[role] * values[names[role]] for role in columns}


def _seconds(clock: Cells) -> Cells:
    """Times of day or dates as the seconds since the first. One that is neither stays as it is."""
    text = clock.str.replace(",", ".")
    if "-" in clock.iloc[0]:
        moments = pd.to_datetime(text, format="ISO8601", errors="coerce")
    else:
        moments = pd.to_timedelta(text, errors="coerce")
    return (moments - moments.iloc[0]).dt.total_seconds().map(repr).where(moments.notna(), clock)
