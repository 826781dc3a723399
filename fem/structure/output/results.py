"""Writing the files of a solve. They are readable, up to the last good step, at any moment."""

import csv
import json
import re
from collections.abc import Iterable
from io import StringIO
from pathlib import Path
from typing import Any

from duhem.base.outputs import append, atomic_write, spreadsheet_text

HISTORY, FIELDS, SUMMARY = "history.csv", "fields.pvd", "summary.json"
PLOT, PATHS = "force_displacement.png", "out_of_range.csv"

# fields.pvd is extended in place, before its closing tags. Writing it whole after each step would
# put 3 GB on the disk over 10,000 steps. `is_own` recognises the file by this exact layout.
_PVD_START = '<?xml version="1.0"?>\n<VTKFile type="Collection" version="0.1">\n<Collection>\n'
_PVD_END = "</Collection>\n</VTKFile>\n"


class ResultWriter:
    """Writes the history, the list of the fields and the summary. Only one rank uses it."""

    def __init__(self, place: Path) -> None:
        self._place, self._steps = place, 0

    def start(self, rows: list[dict[str, float]]) -> None:
        """Continue after these rows of the history, whose fields are already in the folder."""
        self._steps = len(rows)
        if rows:
            self._write_lists(rows)

    def add_row(self, row: dict[str, float]) -> None:
        self._steps += 1
        if self._steps == 1:
            self._write_lists([row])
            return
        append(self._place / FIELDS, _pvd_entry(self._steps, row).encode(), _PVD_END.encode())
        append(self._place / HISTORY, _csv_lines([row.values()]))

    def write_summary(self, summary: dict[str, Any]) -> None:
        with atomic_write(self._place / SUMMARY) as temporary:
            temporary.write_text(json.dumps(summary, indent=2) + "\n")

    def _write_lists(self, rows: list[dict[str, float]]) -> None:
        """Write fields.pvd and history.csv anew, with these rows."""
        with atomic_write(self._place / FIELDS) as temporary:
            entries = (_pvd_entry(number, row) for number, row in enumerate(rows, 1))
            temporary.write_text(_PVD_START + "".join(entries) + _PVD_END)
        with atomic_write(self._place / HISTORY) as temporary:
            temporary.write_bytes(
                _csv_lines([map(_as_text, rows[0]), *(row.values() for row in rows)])
            )


def step_file(number: int) -> str:
    return f"fields/step-{number:06}.vtu"


def _pvd_entry(number: int, row: dict[str, float]) -> str:
    return f'<DataSet timestep="{row["time"]!r}" file="{step_file(number)}"/>\n'


def _csv_lines(rows: Iterable[Iterable[object]]) -> bytes:
    csv.writer(text := StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _as_text(name: str) -> str:
    """A header that stays on its line, and that a spreadsheet does not run as a formula."""
    return spreadsheet_text(re.sub(r"[\x00-\x1f]", " ", name))
