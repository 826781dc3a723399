"""The files of a solve. They are readable, up to the last good step, at any moment."""

import csv
import json
import os
import re
from collections.abc import Iterable
from io import StringIO
from pathlib import Path
from typing import Any

import meshio

from duhem.base.locks import Claim
from duhem.base.outputs import (
    append,
    atomic_write,
    guard,
    is_own,
    remove_if_empty,
    require_writable,
    spreadsheet_text,
)
from duhem.base.resume import unfinished
from duhem.fem.structure.output import checkpoint
from duhem.fem.structure.output.measurements import Fields
from duhem.meshes.mesh import MeshFile

HISTORY, FIELDS, SUMMARY = "history.csv", "fields.pvd", "summary.json"
PLOT, PATHS = "force_displacement.png", "out_of_range.csv"
_FILES = (FIELDS, HISTORY, PLOT, PATHS, SUMMARY)
_INDEX_END = "</Collection>\n</VTKFile>\n"


class Results:
    """A folder of results, written by one rank.

    A run whose folder holds the results of another works beside it, and replaces them only when
    it has reached its last step.
    """

    def __init__(self, folder: Path, mesh: MeshFile, sources: list[Path]) -> None:
        """`sources` are the files that the solve has read."""
        self._folder = self._place = folder
        self._mesh, self._steps = mesh, 0
        self._sources, self._claim = sources, Claim(folder / ".solve.lock", folder, "solve")

    def open(self, inputs: str) -> Path:
        """The folder in which the run with this digest works. `close` must follow."""
        self._guard(self._folder)
        self._claim.acquire()
        self._place = self.place_for(inputs)
        if self._place != self._folder:
            self._guard(self._place)
        return self._place

    def place_for(self, inputs: str) -> Path:
        """The one that `open` would give now."""
        stored = checkpoint.stored(self._folder)
        taken = stored.inputs != inputs if stored else (self._folder / HISTORY).exists()
        return self._beside() / inputs[:12] if taken else self._folder

    def start(self, rows: list[dict[str, float]]) -> None:
        """Go back to these rows of the history, and their fields."""
        _clear(self._place, keep=len(rows))
        self._steps = len(rows)
        if rows:
            self._begin_lists(rows)

    def add_fields(self, fields: Fields) -> None:
        """Write the fields of the next step, which `add_row` then lists."""
        grid = meshio.Mesh(
            self._mesh.points,
            [(self._mesh.cell_type, self._mesh.cells)],
            point_data=fields.points,
            cell_data={key: [values] for key, values in fields.cells.items()},
        )
        with atomic_write(self._place / _step_file(self._steps + 1)) as temporary:
            # Compression would save a third of the space, and keep the other ranks waiting.
            meshio.vtu.write(temporary, grid, compression=None)

    def add_row(self, row: dict[str, float]) -> None:
        self._steps += 1
        if self._steps == 1:
            self._begin_lists([row])
            return
        append(self._place / FIELDS, _entry(self._steps, row).encode(), _INDEX_END.encode())
        append(self._place / HISTORY, _lines([row.values()]))

    def finish(self, summary: dict[str, Any]) -> None:
        """A run that converged takes the place of all earlier ones in the folder."""
        with atomic_write(self._place / SUMMARY) as temporary:
            temporary.write_text(json.dumps(summary, indent=2) + "\n")
        if not summary["converged"]:
            return
        if self._place != self._folder:
            # If this is cut short, the next run solves again and ends here again.
            self._guard(self._folder)
            checkpoint.discard(self._place)
            checkpoint.discard(self._folder)
            _clear(self._folder, keep=0)
            for name in (*map(_step_file, range(1, self._steps + 1)), *_FILES):
                if (self._place / name).exists():
                    (self._place / name).replace(require_writable(self._folder / name))
        checkpoint.discard(self._folder)
        for place in self._beside().glob("[0-9a-f]" * 12):
            checkpoint.discard(place)
            _clear(place, keep=0)
            remove_if_empty(place / "fields", place, place.parent)

    def close(self) -> None:
        self._claim.release()

    def _guard(self, place: Path) -> None:
        """All that a solve may replace or delete there must be its own."""
        files = [*(place / name for name in _FILES), *_step_files(place)]
        files += [place / _step_file(1)] * (place / "fields").exists()
        guard(_summarised(place), set(files) - set(_summarised(place)), self._sources)

    def _beside(self) -> Path:
        """Inside, if the folder's neighbours are none of this run's business."""
        folder = self._folder.resolve()
        alone = Path.cwd().is_relative_to(folder) or folder.is_mount()
        if alone or not os.access(folder.parent, os.W_OK):
            return self._folder / "unfinished"
        return unfinished(folder if self._folder.is_symlink() else self._folder)

    def _begin_lists(self, rows: list[dict[str, float]]) -> None:
        with atomic_write(self._place / FIELDS) as temporary:
            head = (
                '<?xml version="1.0"?>\n<VTKFile type="Collection" version="0.1">\n<Collection>\n'
            )
            entries = (_entry(number, row) for number, row in enumerate(rows, 1))
            temporary.write_text(head + "".join(entries) + _INDEX_END)
        with atomic_write(self._place / HISTORY) as temporary:
            temporary.write_bytes(_lines([map(_as_text, rows[0]), *(row.values() for row in rows)]))


def _step_file(number: int) -> str:
    return f"fields/step-{number:06}.vtu"


def _entry(number: int, row: dict[str, float]) -> str:
    return f'<DataSet timestep="{row["time"]!r}" file="{_step_file(number)}"/>\n'


def _lines(rows: Iterable[Iterable[object]]) -> bytes:
    csv.writer(text := StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _step_files(place: Path) -> list[Path]:
    return list(place.glob("fields/step-" + "[0-9]" * 6 + ".vtu"))


def _summarised(place: Path) -> list[Path]:
    """The plot, if the folder's summary says that a solve drew it."""
    drawn = is_own(place / SUMMARY) and b'"plot": "' in (place / SUMMARY).read_bytes()
    return [place / PLOT] * drawn


def _clear(place: Path, keep: int) -> None:
    """Remove the files of a solve, and nothing else. With steps to `keep`, their lists stay."""
    later = [file for file in _step_files(place) if int(file.stem.removeprefix("step-")) > keep]
    lists = (FIELDS, HISTORY) if keep else ()
    # What a killed run was in the middle of writing.
    scraps = [*place.glob("fields/.step-*.vtu"), *place.glob(f"{checkpoint.FOLDER}/.state.*.h5")]
    named = [place / name for name in _FILES if name not in lists]
    for file in [*_summarised(place), *filter(is_own, [*named, *later]), *scraps]:
        file.unlink(missing_ok=True)


def _as_text(name: str) -> str:
    """A header that stays on its line, and that a spreadsheet does not run as a formula."""
    return spreadsheet_text(re.sub(r"[\x00-\x1f]", " ", name))
