"""Finding the curve among the titles, results and other tables of a test machine's file."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from duhem.base.arrays import Array, Flags
from duhem.base.errors import InputError
from duhem.base.tables import NUMBER, Cells, numbers, refuse_long
from duhem.base.units import are_units
from duhem.material.data.coupons.headers import Header
from duhem.material.data.coupons.legend import legend

CLOCK = re.compile(r"(?:\d{4}-\d\d-\d\d[ T])?\d+:\d\d:\d\d(?:[.,]\d+)?")
_VALUE = re.compile(f"{NUMBER.pattern}|{CLOCK.pattern}")
_HEADER_ROWS, _PREAMBLE_ROWS = 5, 1000

Headers = list[Header | None]
"""None is past the end of the row of names."""


@dataclass(frozen=True)
class Table:
    source: str
    """The file, and the sheet if it has several."""
    headers: list[Header]
    rows: Cells
    """One column for each header."""
    notes: list[str]
    preamble: dict[int, list[str]]
    """The filled cells of each line above the table that does not name its columns."""
    sheet: str
    _signals: dict[int, Array | None] = field(default_factory=dict, init=False, repr=False)

    def signal(self, position: int) -> Array | None:
        """A column as it is written, or None unless it is all numbers."""
        if position not in self._signals:
            cells = self.rows.iloc[:, position].fillna("").str.rstrip("% ")
            try:
                self._signals[position] = numbers({"": cells}, self.source)[""]
            except InputError:
                self._signals[position] = None
        return self._signals[position]

    def only(self, positions: list[int]) -> "Table":
        headers = [self.headers[i] for i in positions]
        return replace(self, headers=headers, rows=self.rows.iloc[:, positions])

    def position_of(self, name: str) -> int:
        """Of the column that the user named."""
        wanted, numbered = Header.of(name), list(enumerate(self.headers))
        stems = [(i, h) for i, h in numbered if wanted.unit in ("", h.unit)]
        found = (
            [i for i, h in numbered if h.name == wanted.name]
            or [i for i, h in numbered if h.name.casefold() == wanted.name.casefold()]
            or [i for i, h in stems if h.stem.casefold() == wanted.stem.casefold()]
            or [i for i, _ in numbered if name == str(i + 1)]
        )
        if len(found) != 1:
            cause = f"{'several columns are' if found else 'no column is'} named {name!r}"
            raise self.refusal(cause, "Give --columns one of these names, or its number from 1")
        return found[0]

    def refusal(self, cause: str, mend: str) -> InputError:
        found = ", ".join(map(str, self.headers[:40]))
        return InputError(f"{self.source}: {cause}. Columns found: {found}. {mend}.")


def find_table(path: Path, sheets: dict[str, Cells], numbered: bool) -> Table:
    """If the columns are `numbered` by the user, the table needs no header."""
    numeric = {name: _numeric(cells) for name, cells in sheets.items()}
    sizes = {name: np.count_nonzero(flags.sum(axis=1) > 1) for name, flags in numeric.items()}
    name = only_sheet(path, [n for n, size in sizes.items() if 5 * size >= max(sizes.values())])
    source = f"{path}, sheet {name!r}" if len(sheets) > 1 else str(path)
    table = _table(source, name, sheets[name], numeric[name], numbered)
    refuse_long(path, len(table.rows))
    return table


def only_sheet(path: Path, names: list[str]) -> str:
    if len(names) > 1:
        raise InputError(
            f"{path}: the sheets {', '.join(map(repr, names))} all hold tables. "
            "Name one with --sheet."
        )
    return names[0]


def _numeric(cells: Cells) -> Flags:
    flags = [bool(cell and _VALUE.fullmatch(cell)) for cell in cells.to_numpy().flat]
    return np.reshape(flags, cells.shape)


def _table(source: str, sheet: str, cells: Cells, numeric: Flags, numbered: bool) -> Table:
    """The rows that have numbers where most rows do, and the header above them."""
    if not numeric.any():
        raise InputError(f"{source}: it has no rows of numbers. Check the export.")
    grid = cells.to_numpy()
    # Metadata has one number in a row, and a table of results has many numbers in few rows.
    patterns = Counter(map(bytes, numeric))
    commonest = max(patterns, key=lambda p: patterns[p] * min(sum(p), 3) ** 3)
    usual = np.frombuffer(commonest, dtype=bool)
    values = numeric[:, usual].sum(axis=1)
    words = (grid.astype(bool) & ~numeric)[:, usual].sum(axis=1)
    whole = np.flatnonzero(values == usual.sum())
    # A row with a spoilt cell belongs to the table, so that it is refused and not passed over.
    rowlike = (values > 0) & (values >= words)
    # A closing row of results starts with its label, and the next table's title is sparse.
    unlabelled = (words == 0) | numeric[:, usual][:, 0]
    goes_on = rowlike & unlabelled & (2 * (words + values) >= usual.sum())
    headings = np.flatnonzero((words > values) & (2 * (words + values) > usual.sum()))

    blocks = np.split(whole, np.flatnonzero(np.diff(np.searchsorted(headings, whole))) + 1)
    starts = []
    for block in blocks:
        first = block[0]
        while first > 1 and rowlike[first - 1] and not are_units(grid[first - 1, usual]):
            first -= 1
        starts.append((first, _headers(grid[max(first - _HEADER_ROWS, 0) : first], usual)))
    # Rows under a heading that names no columns, such as a row of "n/a", go on with the table.
    for i in range(1, len(blocks)):
        if not any(h and (h.named_quantity or h.unit) for h in starts[i][1]):
            starts[i] = blocks[i - 1][-1] + 1, starts[i - 1][1]

    # The table is the block with the most rows, and those that repeat its header.
    headers = starts[int(np.argmax(list(map(len, blocks))))][1]
    keep = np.zeros(len(grid), dtype=bool)
    for block, (first, own) in zip(blocks, starts, strict=True):
        if own == headers:
            end = block[-1] + 1
            while end < len(grid) and goes_on[end]:
                end += 1
            keep[first:end] = True
    # A remark on a line of its own is no row.
    keep &= (values > 0) | (grid.astype(bool).sum(axis=1) > 1) | (usual.sum() == 1)

    passed = cells.index[~keep & rowlike & (np.arange(len(grid)) > np.argmax(keep))]
    notes = []
    if len(passed):
        lines = f"line {passed[0]}" if len(passed) == 1 else f"lines {passed[0]} to {passed[-1]}"
        notes.append(f"The numbers on {lines} are not part of this table, and were left out.")
    rows = cells[keep]
    above = cells.iloc[: np.argmax(keep)].tail(_PREAMBLE_ROWS)
    preamble = {line: list(filter(None, row)) for line, row in above.fillna("").iterrows()}
    filled = np.flatnonzero(grid[keep].astype(bool).any(axis=0))
    listed = legend(preamble, len(filled))
    misaligned = _misaligned(source, rows, numeric[keep], headers)
    names_in_a_row = not misaligned and sum(bool(h and h.named_quantity) for h in headers) > 1
    if listed and (not names_in_a_row or max(preamble) in listed):
        by_position = dict(zip(filled.tolist(), listed.values(), strict=True))
        headers = [Header.of(by_position.get(i, "")) for i in range(len(headers))]
    elif misaligned and numbered and not numeric[keep][:, ~usual].any():
        headers = [None] * len(headers)
    elif misaligned:
        raise InputError(misaligned)
    stated = {h.name for h in headers if h and h.name}
    preamble = {
        line: row
        for line, row in preamble.items()
        if line not in listed and len(stated & {Header.of(cell).name for cell in row}) < 2
    }
    used = [i for i, h in enumerate(headers) if (h and h.name) or any(grid[keep, i])]
    names = [Header.of(str(n)) for n in range(1, len(used) + 1)]
    named = [h if (h := headers[i]) and h.name else n for i, n in zip(used, names, strict=True)]
    return Table(source, named, rows.iloc[:, used], notes, preamble, sheet)


def _misaligned(source: str, rows: Cells, numeric: Flags, headers: Headers) -> str | None:
    """The message, if the header does not fit the rows."""
    beyond = numeric[:, [header is None for header in headers]].any(axis=1)
    mend = "If that line is no header, give --columns by number."
    if beyond.any():
        return (
            f"{source}, line {rows.index[np.argmax(beyond)]}: it has more cells than the header. "
            "Name every column. If the numbers have commas, separate the cells by semicolons. "
        ) + mend
    for header, absent in zip(headers, rows.isna().all(), strict=True):
        if absent and header and header.named_quantity:
            return (
                f"{source}: the rows end before the column {header}. If the names have spaces, "
                f"separate the cells by tabs or commas. {mend}"
            )
    return None


def _known(row: Cells) -> int:
    return sum(bool(cell and Header.of(cell).named_quantity) for cell in row)


def _headers(above: Cells, usual: Flags) -> Headers:
    """From the nearest row of names, and the row of units if there is one."""
    names = units = [""] * len(usual)
    for row in above[::-1]:
        filled = [cell for cell in row[usual] if cell]
        # A title fills one cell, and a specimen's name is the same over all its columns.
        wide = 2 * len(filled) >= usual.sum() and len(set(filled)) >= min(int(usual.sum()), 2)
        if any(names):
            # What seemed to be names were units that are not known.
            if wide and not any(units) and _known(row) > 1 and not _known(names):
                names, units = row, names
            break
        if not any(units) and are_units(filled):
            units = row
        elif wide:
            names = row
    if not any(names):
        names, units = units, names
    if names[0] == "#":
        names = [*names[1:], ""]
    pairs = zip(names, units, strict=True)
    return [None if name is None else Header.of(name, unit or "") for name, unit in pairs]
