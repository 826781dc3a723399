"""Which rows of a table make up each path, and the rows that only seem to."""

import re
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.base.tables import Cells
from duhem.base.totals import SUMMARY, summarises
from duhem.material.data.coupons.signals import leaps_back
from duhem.material.data.dataset import Dataset

_MOST_SUSPECTS = 20


def labels(table: Cells, path: Path) -> Any:
    if "path" not in table:
        return np.zeros(len(table), dtype=np.int64)
    cells = table["path"]
    if (cells == "").any():
        raise InputError(f"{path}, line {(cells == '').idxmax()}: path is empty. Fill it in.")
    if cells.str.fullmatch(r"(0|-?[1-9]\d{0,17})(\.0)?").all():
        return cells.str.removesuffix(".0").to_numpy(dtype=np.int64)
    return cells.to_numpy(dtype=str)


def refuse_totals(table: Cells, values: dict[str, Array], path: Path) -> None:
    """A row that sums up the whole table, or the path above it."""
    grid, rows = np.column_stack(list(values.values())), np.arange(len(table))
    names = table["path"] if "path" in table else table.iloc[:, 0].map(lambda _: "")
    alone = ~names.duplicated(keep=False).to_numpy()
    words = {name for name in names.unique() if SUMMARY.fullmatch(name)}
    named = (names.isin(words) & (names != names.shift()) & (names != names.shift(-1))).to_numpy()
    suspects = np.flatnonzero(named | alone | (rows == rows[-1]))
    for row in np.unique([*suspects[:_MOST_SUSPECTS], *suspects[-_MOST_SUSPECTS:]]):
        plain = (rows != row) & ~named
        above = plain & (rows < row) & (names == names.iloc[row - 1]).to_numpy()
        if any(summarises(grid[row], grid[others], named[row]) for others in (plain, above)):
            raise InputError(
                f"{path}, line {table.index[row]}: this row holds totals or means of the others, "
                "and is no step of a path. Remove it."
            )


def refuse_false_paths(data: Dataset, table: Cells, path: Path) -> None:
    """One path under two spellings, or several under none."""
    if "path" not in table and data.time is None:
        size = np.linalg.norm(data.F.mT @ data.F - np.eye(3), axis=(1, 2))
        if (again := leaps_back(size)).any():
            raise InputError(
                f"{path}, line {table.index[np.argmax(again) + 1]}: F leaps back to the start, as "
                "if another history began. Add a column `path`, with one label for each history."
            )
    if data.path.dtype.kind != "U":
        return
    spellings: dict[str, Any] = {}
    for rows in data.paths:
        other = spellings.setdefault(_plain(data.path[rows[0]]), rows)
        if other is rows:
            continue
        # Two clocks prove two paths.
        if data.time is None or (np.diff(data.time[np.union1d(other, rows)]) >= 0).all():
            first, second = (ascii(str(data.path[one[0]])) for one in (other, rows))
            raise InputError(
                f"{path}, line {table.index[rows[0]]}: the path {second} differs from {first} on "
                f"line {table.index[other[0]]} only in case, spacing or Unicode form. Spell them "
                "alike if they are one path, and else give one another label."
            )


def _plain(label: str) -> str:
    text = unicodedata.normalize("NFKC", label.casefold()).casefold()
    return re.sub(r"\s+", " ", "".join(c for c in text if unicodedata.category(c) != "Cf")).strip()


def on_own_clocks(data: Dataset) -> Array | None:
    """The time of each row since its path began, if one clock runs on from path to path."""
    if data.time is None or len(data.paths) < 2 or min(map(len, data.paths)) < 2:
        return data.time
    first, second, last = (data.time[[rows[i] for rows in data.paths]] for i in (0, 1, -1))
    gap, step = first[1:] - last[:-1], (second - first)[1:]
    deformed = (data.F[[rows[0] for rows in data.paths[1:]]] != np.eye(3)).any()
    if not deformed or not ((gap > 0) & (gap < 2 * step) & (first[1:] > 5 * step)).all():
        return data.time
    time = data.time.copy()
    for rows, start in zip(data.paths[1:], last, strict=False):
        time[rows] -= start
    return time
