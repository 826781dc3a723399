"""A text file or a workbook as a grid of text cells, and those cells as numbers."""

import csv
import io
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import lazy_loader
import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.base.files import require_file

# Most solves read no table, and these take a third of a second to import.
pd, bs4 = lazy_loader.load("pandas"), lazy_loader.load("bs4")

MAX_BYTES = 1 << 30
MAX_WORKBOOK_BYTES = 64 << 20
MAX_ROWS = 2_000_000
MAX_COLUMNS = 500
_SPARE_ROWS = 1000
"""Room for titles and headers."""
_SAMPLE = 400
_ENCODINGS = ("utf-8", "cp1252", "latin-1")
"""Tried in turn on a file with no byte-order mark. Statistical detectors misread short files."""

Cells = Any
"""A DataFrame or Series of stripped text, indexed by line. None marks a row that ended early."""

_GROUPING = "[ '’\u00a0\u202f\u2009]"
NUMBER = re.compile(rf"[-+−]?[.,]?\d(?:[\d.,]|{_GROUPING}(?=\d{{3}}))*(?:[eE][-+−]?\d+)?\s?%?")
"""What looks like a number, with either decimal mark."""
_FORMS = {
    mark: rf"[-+]?(?:\d*|[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"
    for mark, group in ((".", ","), (",", "."))
}
"""What is one, for each decimal mark."""


def read_sheets(path: Path) -> dict[str, Cells]:
    """Each sheet without its empty rows and columns. A text file is one sheet, named ''."""
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods"):
        raise InputError(f"{path}: {suffix} cannot be read. Save it as .xlsx or .csv.")
    if suffix in (".xlsx", ".xlsm"):
        sheets = _read_workbook(require_file(path, MAX_WORKBOOK_BYTES))
    else:
        sheets = {"": _read_text(require_file(path, MAX_BYTES))}
    sheets = {name: cells for name, cells in sheets.items() if len(cells)}
    if not sheets:
        raise InputError(f"{path}: it is empty. It needs a header and rows of numbers.")
    return sheets


def refuse_long(path: Path, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{path}: it is past the limit of {MAX_ROWS:,} rows. Thin or split it.")


def _grid(path: Path, rows: Iterable[tuple[int, list[str]]]) -> Cells:
    filled = {}
    for line, row in rows:
        if "".join(row).strip():
            if any(row[MAX_COLUMNS:]):
                raise InputError(f"{path}, line {line}: past the limit of {MAX_COLUMNS} columns.")
            filled[line] = [cell.strip() for cell in row[:MAX_COLUMNS]]
    cells = pd.DataFrame(list(filled.values()), index=list(filled), dtype=object)
    return cells.loc[:, cells.to_numpy().astype(bool).any(axis=0)]


def _read_text(path: Path) -> Cells:
    try:
        # Counting first refuses a long file before it takes any memory.
        with path.open("rb") as file:
            ends = sum(part.count(b"\n") for part in iter(lambda: file.read(1 << 20), b""))
        refuse_long(path, ends - _SPARE_ROWS)
        raw = path.read_bytes() or b"\n"
        text = bs4.UnicodeDammit(raw, user_encodings=_ENCODINGS).unicode_markup
        if text is None or "\0" in text:
            raise InputError(f"{path}: it is not text. Export the table as .csv or .xlsx.")
        lines = list(io.StringIO(text, newline=""))
        delimiter = _delimiter(lines[:: len(lines) // _SAMPLE + 1])
        if delimiter == " ":
            lines = [re.sub(r"(?<=\w) +(?=[\[(])", "", line.strip()) for line in lines]
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        return _grid(path, _numbered(path, reader))
    except (csv.Error, OSError) as error:
        raise InputError(f"{path}: cannot be read as a table: {error}.") from None


def _numbered(path: Path, reader: Any) -> Iterator[tuple[int, list[str]]]:
    line = 1
    for row in reader:
        # A remark may span lines, but not lines of numbers.
        if reader.line_num > line and any(
            re.search(r"[\r\n][-+\d.,;\t eE]{3,}\r?$", c, re.M) for c in row
        ):
            raise InputError(f"{path}, line {line}: a quotation mark is not closed. Remove it.")
        # A table that was copied from Markdown has a fence around it.
        if not (len(row) == 1 and row[0].startswith("```")):
            yield line, row
        line = reader.line_num + 1


def _delimiter(lines: list[str]) -> str:
    """The one that leaves the most numbers. `csv.Sniffer` falls for titles and decimal commas."""

    number = re.compile(rf"(?=.*\d\.?$)(?:{_FORMS['.']}|{_FORMS[',']})")

    def score(delimiter: str) -> float:
        total = 0.0
        for line in lines:
            row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if len(row) > 1 and (cells := [cell.strip() for cell in row if cell.strip()]):
                total += 0.01 + sum(bool(number.fullmatch(cell)) for cell in cells) / len(cells)
        return total

    return max("\t;|, ", key=score)


def _read_workbook(path: Path) -> dict[str, Cells]:
    from openpyxl import load_workbook

    def text(cell: Any) -> str:
        # A cell that shows 2 % holds 0.02, whatever its header says.
        if cell.data_type == "n" and cell.value is not None and cell.number_format.endswith("%"):
            return f"{100 * cell.value!r}%"
        return "" if cell.value is None else str(cell.value)

    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            sheets = {}
            for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
                # Many programs write a wrong size, which would cut the table short.
                sheet.reset_dimensions()
                rows = enumerate(islice(sheet.rows, MAX_ROWS), 1)
                cells = _grid(path, ((line, list(map(text, row))) for line, row in rows))
                sheets[sheet.title] = cells.fillna("")
            return sheets
    except InputError:
        raise
    except (BadZipFile, ParseError, OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not a whole .xlsx workbook: {error}. Save it again.") from None


def numbers(
    columns: Mapping[str, Cells], source: object, optional: Iterable[str] = ()
) -> dict[str, Array]:
    """The columns as finite numbers. Those named in `optional` have NaN for an empty cell.

    A column's decimal mark is the one that its cells prove, or else the one that the others do.
    """
    # Searching a column as one text is many times faster than cell by cell.
    texts = {name: _plain(cells) for name, cells in columns.items()}
    commas = any("," in text for text in texts.values())
    proofs = {name: _proofs(text) if commas else {} for name, text in texts.items()}
    values = {}
    for name, cells in columns.items():
        text, own = texts[name], proofs[name]
        marks = set(own) or {mark for found in proofs.values() for mark in found}
        doubt = max(own.values()) if len(own) > 1 else None
        if not own and len(marks) != 1 and "," in text:
            doubt = _find(f"(?=.*,){_FORMS['.']}", text)
        if doubt is not None:
            raise InputError(
                f"{source}, line {cells.index[doubt]}: {name} is {cells.iloc[doubt]!r:.40}, and "
                "the file leaves open whether its decimal mark is a point or a comma. Save all "
                "numbers with decimal points and no marks between thousands."
            )
        mark, group = ",." if marks == {","} else ".,"
        if group in text:
            text = re.sub(f"(?m)^(?!{_FORMS[mark]}$).*$", "?", text).replace(group, "")
        parts = np.array(text.replace(mark, ".").split("\n"), dtype=object)
        empty = parts == ""
        bad = ~np.isfinite(pd.to_numeric(parts, errors="coerce").astype(float))
        if (bad := bad & ~(empty & (name in optional))).any():
            line = cells.index[np.argmax(bad)]
            mend = ", or empty it if unobserved" if name in optional else ", or remove the row"
            raise InputError(
                f"{source}, line {line}: {name} is {cells[line]!r:.40}, not a finite number. "
                f"Mend the cell{mend}."
            )
        # Unlike pandas, Python reads the last digit exactly.
        values[name] = np.where(empty, "nan", parts).astype(float)
    return values


def _plain(cells: Cells) -> str:
    """One cell a line, with ASCII digits and signs, and no spaces between thousands."""
    text = "\0".join(cells.tolist()).replace("\n", "?").replace("\0", "\n")
    text = re.sub(rf"{_GROUPING}(?<=\d.)(?=\d{{3}}(?!\d))", "", text)
    return unicodedata.normalize("NFKC", text).replace("−", "-")


def _find(pattern: str, text: str) -> int | None:
    """The position of the first cell that matches."""
    found = re.search(f"(?m)^{pattern}$", text)
    return None if found is None else text.count("\n", 0, found.start())


def _proofs(text: str) -> dict[str, int]:
    """For each decimal mark, the first cell that is a number with that mark only."""
    found = {
        mark: _find(f"(?!{_FORMS[other]}$){_FORMS[mark]}", text)
        for mark, other in ((".", ","), (",", "."))
        if mark in text or re.search(rf"[{other}]\d{{3}}[{other}]", text)
    }
    return {mark: position for mark, position in found.items() if position is not None}
