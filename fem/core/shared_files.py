"""Files that all ranks write together, each its own rows. Every function is collective.

Rank 0 lays a file out under a temporary name, and it takes its own once all ranks have written.
"""

import io
import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.sax.saxutils import quoteattr

import h5py
import numpy as np
from numpy.typing import NDArray

from duhem.base.arrays import Indices
from duhem.base.outputs import atomic_write, writing
from duhem.base.parallel import Comm, on_root, together
from duhem.fem.core.exchange import GlobalRows
from duhem.meshes.readers.vtk.cell_types import CELL_NUMBERS

_SLAB_BYTES, _MOST_SLABS = 1 << 22, 16
"""A larger block is written in slabs, which take less memory and stay in the cache."""
_HOLE = 8192
"""So many zeros in a row are not written. Where a body is elastic, many of its fields are zero."""


@dataclass(frozen=True)
class Table:
    """An array of doubles or 64-bit integers, whose rows the ranks have between them."""

    rows: GlobalRows
    shape: tuple[int, ...]
    """That of one row."""
    values_at: Callable[[Indices | slice], NDArray[Any]]
    """Gives some of this rank's rows, so that they need not all be in memory."""
    integer: bool = False

    @classmethod
    def of(cls, rows: GlobalRows, values: NDArray[Any]) -> "Table":
        return cls(rows, values.shape[1:], values.__getitem__, values.dtype.kind == "i")

    @property
    def row_bytes(self) -> int:
        return 8 * math.prod(self.shape)

    def slabs(self, offset: int) -> Iterator[tuple[NDArray[Any], int]]:
        """This rank's block in parts, each with its place in a file that has the table there."""
        if self.row_bytes:
            count = min(-(-self.row_bytes * self.rows.block_size // _SLAB_BYTES), _MOST_SLABS)
            for slab, first in self.rows.to_slabs(self.values_at, count):
                kind = "<i8" if self.integer else "<f8"
                yield slab.astype(kind, copy=False), offset + self.row_bytes * first


def write_tables(
    comm: Comm, path: Path, placed: Iterable[tuple[Table, int]], name: Path | None = None
) -> None:
    """Over zeros that a file has at these offsets. `name` stands for its path in a message.

    A file system lets ranks take turns at a file. So they wait for each other only at the end, and
    one can gather its next rows while another writes.
    """
    slabs, failure = (slab for table, offset in placed for slab in table.slabs(offset)), None
    try:
        with open(os.open(path, os.O_WRONLY), "wb") as file:
            for values, offset in slabs:
                _put(values, file, offset)
    except OSError as error:
        failure = error
        deque(slabs, maxlen=0)  # The others still need this rank's rows.
    with together(comm), writing(name or path):
        if failure:
            raise failure


def write_hdf5(
    comm: Comm, path: Path, attributes: Mapping[str, Any], contents: Mapping[str, Any]
) -> None:
    """`contents` are `Table`s, or values that rank 0 has."""
    tables = {name: each for name, each in contents.items() if isinstance(each, Table)}

    def lay_out(target: io.BufferedWriter) -> list[int]:
        early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        # HDF5 crashes on a full disk, so it must not meet one.
        with h5py.File(draft := _Draft(), "w") as file:
            file.attrs.update(attributes)
            file.update({name: each for name, each in contents.items() if name not in tables})
            offsets = [
                file.create_dataset(
                    name, (each.rows.size, *each.shape), "<f8", dcpl=early, fill_time="never"
                ).id.get_offset()
                or 0
                for name, each in tables.items()
            ]
        draft.copy_to(target)
        return offsets

    _write(comm, path, lay_out, list(tables.values()))


def write_vtu(
    path: Path,
    cell_type: str,
    points: Table,
    cells: Table,
    point_data: Mapping[str, Table],
    cell_data: Mapping[str, Table],
) -> None:
    """`cells` has the numbers of their points, in VTK's order. Arrays are raw and appended."""
    own = cells.rows.rows
    shapes = {
        "connectivity": cells,
        "offsets": Table.of(cells.rows, (own + 1) * cells.shape[0]),
        "types": Table.of(cells.rows, np.full(len(own), CELL_NUMBERS[cell_type])),
    }
    sections = {
        "Points": {"Points": points},
        "Cells": shapes,
        "PointData": point_data,
        "CellData": cell_data,
    }
    # They are stored last first, since meshio can otherwise mistake one array for another.
    tables = [table for section in sections.values() for table in section.values()][::-1]
    lengths = [table.row_bytes * table.rows.size for table in tables]
    starts = np.cumsum([0, *(8 + length for length in lengths)]).tolist()

    def lay_out(target: io.BufferedWriter) -> list[int]:
        text, offsets = "", starts[:-1]
        for tag, section in sections.items():
            text += f"<{tag}>\n"
            for name, table in section.items():
                kind, width = "Int64" if table.integer else "Float64", table.row_bytes // 8
                size = f' NumberOfComponents="{width}"' * (bool(table.shape) and tag != "Cells")
                text += (
                    f'<DataArray type="{kind}" Name={quoteattr(name)}{size} format="appended" '
                    f'offset="{offsets.pop()}"/>\n'
                )
            text += f"</{tag}>\n"
        head = target.write(
            '<?xml version="1.0"?>\n<VTKFile type="UnstructuredGrid" version="1.0" '
            'byte_order="LittleEndian" header_type="UInt64">\n<UnstructuredGrid>\n'
            f'<Piece NumberOfPoints="{points.rows.size}" NumberOfCells="{cells.rows.size}">\n'
            f'{text}</Piece>\n</UnstructuredGrid>\n<AppendedData encoding="raw">\n_'.encode()
        )
        for length in lengths:
            target.write(length.to_bytes(8, "little"))
            target.seek(length, os.SEEK_CUR)
        target.write(b"\n</AppendedData>\n</VTKFile>\n")
        return [head + start + 8 for start in starts[:-1]]

    _write(cells.rows.comm, path, lay_out, tables)


def _write(
    comm: Comm, path: Path, lay_out: Callable[[io.BufferedWriter], list[int]], tables: list[Table]
) -> None:
    """`lay_out` writes all but the tables, and says where they go."""

    def start() -> tuple[Path, list[int]]:
        temporary = unfinished.enter_context(atomic_write(path))
        with writing(path), temporary.open("wb") as target:
            return temporary, lay_out(target)

    with ExitStack() as unfinished:
        temporary, offsets = on_root(comm, start)
        write_tables(comm, temporary, zip(tables, offsets, strict=True), path)
        on_root(comm, unfinished.close)


def _put(values: NDArray[Any], file: io.BufferedWriter, offset: int) -> None:
    """Write an array of 8-byte numbers over zeros."""
    words = values.reshape(-1).view(np.uint64)
    filled = np.bitwise_or.reduceat(words, np.arange(0, len(words), _HOLE)) != 0
    runs = _HOLE * np.flatnonzero(np.diff(filled, prepend=False, append=False)).reshape(-1, 2)
    for start, end in runs.tolist():
        file.seek(offset + 8 * start)
        file.write(words[start:end].data)


class _Draft(io.RawIOBase):
    """A file in memory, in which what is never written takes no room."""

    def __init__(self) -> None:
        self._pieces, self._place, self._size = list[tuple[int, bytes]](), 0, 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._place = offset + (0, self._place, self._size)[whence]
        return self._place

    def write(self, content: Any) -> int:
        self._pieces.append((self._place, content := bytes(content)))
        self._size = max(self._size, self.seek(len(content), os.SEEK_CUR))
        return len(content)

    def readinto(self, buffer: Any) -> int:
        found, start = bytearray(size := len(buffer)), self._place
        for place, content in self._pieces:
            if (low := max(place, start)) < (high := min(place + len(content), start + size)):
                found[low - start : high - start] = content[low - place : high - place]
        memoryview(buffer).cast("B")[:] = found
        self._place += size
        return size

    def truncate(self, size: int | None = None) -> int:
        self._size = size or 0
        return self._size

    def copy_to(self, target: io.BufferedWriter) -> None:
        for place, content in self._pieces:
            target.seek(place)
            target.write(content)
        target.truncate(self._size)
