"""The checkpoint of a solve, from which any number of ranks can go on."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.base.errors import InputError
from duhem.base.outputs import remove_if_empty, require_writable, writing
from duhem.base.parallel import on_root, together
from duhem.fem.core.exchange import GlobalRows
from duhem.fem.core.shared_files import Table, write_hdf5, write_tables
from duhem.fem.stepping.state import ConvergedState, Snapshot
from duhem.fem.structure.ordering import Ordering
from duhem.fem.structure.structure_problem import StructureProblem

FORMAT = "duhem-solve-checkpoint"
VERSION = 2
FOLDER = "checkpoint"
MESH = "converted-mesh.h5"

_STATE, _LOGS, _EARLIER = "state.h5", ("displacements.f64", "modes.f64"), "earlier_state"
_OF_POINTS = ("state", "energy", "dissipated", "range_ratio")
_INELASTIC = "inelastic_strain"
"""It is also a value at each point, which version 1 lacks."""
_PREDICTOR_ERRORS = ("first_miss", "second_miss")
# The keys below are names in the file, and must stay. The values are fields of `ConvergedState`.
_OF_NODES = {"x": "x", "last_x": "x_change", "drawn_x": "x_error_sum"}
_HEAD_OF_VERSION_1 = {
    "drive": "load_factors",
    "last_drive": "load_change",
    "share": "next_fraction",
    "peak_force": "peak_force",
}
_HEAD = _HEAD_OF_VERSION_1 | {
    "peak_energy": "peak_energy",
    "peak_motions": "peak_displacements",
    "peak_reactions": "peak_reactions",
    "accurate_share": "accurate_fraction",
    "last_dt": "last_dt",
    "last_dissipated": "last_dissipated",
    "drawn_reactions": "reaction_error_sum",
    "loose": "may_have_neutral_mode",
}
_WAIT_FACTOR = 50
"""The next checkpoint is due after this many times as long as the last one took to write. That
is about Young's best interval if it takes ten seconds, and a run is stopped every few hours."""


@dataclass
class Record:
    """What a solve has done so far, on every rank. The field names are keys in the file."""

    steps: list[dict[str, Any]] = field(default_factory=list)
    """The summary's entry for each requested step."""
    rows: list[dict[str, float]] = field(default_factory=list)
    """The rows of history.csv."""
    curves: list[list[tuple[float, float]]] = field(default_factory=list)
    """A point of each force–displacement curve, for each increment."""
    times: list[float] = field(default_factory=list)
    """The end of each increment."""
    bifurcations: list[dict[str, Any]] = field(default_factory=list)
    """The summary's entry for each time that the body left a path that had become unstable."""
    unchecked_steps: int = 0
    """How many steps came from a checkpoint of version 1."""


@dataclass(frozen=True)
class RunIdentity:
    """The inputs and the elements of a checkpoint's run. The field names are HDF5 attributes."""

    inputs: str
    """The digest of the inputs."""
    raised: bool
    """Whether the order of the cells was raised for their taper."""
    enhanced: bool = True
    """Whether linear cells may have enhanced strains. Those of version 1 had none."""


def read_identity(place: Path) -> RunIdentity | None:
    """The identity of the checkpoint in a folder of results, or None if it has none."""
    if not (path := place / FOLDER / _STATE).exists():
        return None
    with _readable(path), h5py.File(path, "r", locking=False) as file:
        if file.attrs["format"] != FORMAT or file.attrs["version"] > VERSION:
            raise InputError(
                f"{path}: this checkpoint has version {file.attrs['version']}, and this duhem "
                f"reads up to {VERSION}. Upgrade duhem, or choose another output."
            )
        flags = (bool(file.attrs.get(name, False)) for name in ("raised", "enhanced"))
        return RunIdentity(str(file.attrs["inputs"]), *flags)


def discard(place: Path) -> None:
    """Remove the checkpoint of a folder of results."""
    for name in (_STATE, *_LOGS, MESH):
        (place / FOLDER / name).unlink(missing_ok=True)
    remove_if_empty(place / FOLDER)


class Checkpoint:
    """Each rank has a block of every field. Every method is collective, its errors included."""

    def __init__(
        self,
        place: Path,
        identity: RunIdentity,
        ordering: Ordering,
        structure: StructureProblem,
        logs: bool,
    ) -> None:
        """With `logs`, the displacements of every increment are kept too, for `logged`."""
        self._comm, self._identity, self._ordering = structure.comm, identity, ordering
        self._structure, self._material = structure, structure.body.material
        self._place, self._path = place, place / FOLDER / _STATE
        self._parts = [
            (ordering.nodes, structure.body.basis.dim),
            (ordering.cells, structure.body.modes),
        ]
        """The global rows and the row width of the nodes' part of x, and of the modes' part."""
        self._logs = [place / FOLDER / name for name in _LOGS] if logs else []
        self._due = 0.0

    def resume(self, start: ConvergedState) -> tuple[Record, ConvergedState, Snapshot | None]:
        """Restore the structure, and return the three arguments of the last `save`.

        Without a checkpoint of this run, it returns an empty record, `start` and None.
        """
        structure = self._structure
        if on_root(self._comm, lambda: read_identity(self._place)) != self._identity:
            on_root(
                self._comm, lambda: [require_writable(log).write_bytes(b"") for log in self._logs]
            )
            return Record(), start, None
        record, head, names = on_root(self._comm, self._read_head)

        def at_points(name: str) -> Array:
            values = self._read(name, self._ordering.cells)
            return values.reshape(-1, *values.shape[2:])

        def values(name: str) -> Array:
            nodes, modes = (
                self._read(name, self._ordering.nodes),
                np.zeros(structure.size - structure.nodal),
            )
            if f"{name}_modes" in names:
                modes = self._read(f"{name}_modes", self._ordering.cells)
            return np.concatenate([nodes.ravel(), modes.ravel()])

        fields, before = {name: at_points(name) for name in _OF_POINTS}, None
        if _INELASTIC in names:
            fields[_INELASTIC] = at_points(_INELASTIC)
        if _EARLIER in names:
            self._material.restore(**fields | {"state": at_points(_EARLIER)})
            before = structure.save()
        self._material.restore(**fields)
        energy, dissipated = structure.energies()
        known: dict[str, Any] = {"peak_energy": energy, "dissipated": dissipated} | head
        known |= {key: values(name) for name, key in _OF_NODES.items() if name in names}
        state = replace(
            start,
            **known,
            predictor_errors=[values(name) for name in _PREDICTOR_ERRORS if name in names],
        )
        structure.resume(state.x, state.load_factors, state.peak_force)
        return record, replace(state, saved=structure.save()), before

    def log(self, x: Array) -> None:
        """Add the displacement of an increment."""
        for log, table in zip(self._logs, self._tables(x), strict=False):
            end = on_root(self._comm, partial(_lengthen, log, table.row_bytes * table.rows.size))
            write_tables(self._comm, log, [(table, end)])

    def logged(self, cells: Indices, increments: int) -> Array:
        """(increments, cells, values) the logged x of some of this rank's cells."""
        places, found = (self._structure.body.basis.numbers[cells], cells[:, None]), []
        with together(self._comm):
            for log, (order, width), place in zip(self._logs, self._parts, places, strict=True):
                if width:
                    values = np.memmap(log, "<f8", "r", shape=(increments, order.size, width))
                    shape = increments, len(cells), place.shape[1] * width
                    found.append(values[:, order.rows[place]].reshape(shape))
        return np.concatenate(found, axis=2)

    def save(self, record: Record, state: ConvergedState, before: Snapshot | None) -> None:
        """Replace the checkpoint, unless that would take much of the time of the run."""
        start, material = time.monotonic(), self._material
        if not self._comm.bcast(start >= self._due):
            return

        cells, count = self._ordering.cells, len(material.points)
        contents = {name: getattr(state, key) for name, key in _HEAD.items()}
        contents["record"] = json.dumps(vars(record))
        for name, saved in {"state": state.saved, _EARLIER: before}.items():
            if saved is not None:
                self._structure.restore(saved)
                states = partial(material.state_of, material.committed)
                contents[name] = Table(cells, (count, material.width), states)
        self._structure.restore(state.saved)
        for name in (*_OF_POINTS[1:], _INELASTIC):
            contents[name] = Table.of(cells, getattr(material, name).reshape(-1, count))
        vectors = {name: getattr(state, key) for name, key in _OF_NODES.items()}
        vectors |= dict(zip(_PREDICTOR_ERRORS, state.predictor_errors, strict=False))
        for name, x in vectors.items():
            contents[name], contents[f"{name}_modes"] = self._tables(x)
        identity = {"format": FORMAT, "version": VERSION, **vars(self._identity)}
        write_hdf5(self._comm, self._path, identity, contents)
        self._due = time.monotonic() + _WAIT_FACTOR * (time.monotonic() - start)

    def _tables(self, x: Array) -> list[Table]:
        parts = zip(np.split(x, [self._structure.nodal]), self._parts, strict=True)
        return [Table.of(rows, x.reshape(len(rows.rows), width)) for x, (rows, width) in parts]

    def _read_head(self) -> tuple[Record, dict[str, Any], list[str]]:
        """The record, the values that are not fields on the mesh, and the names of all datasets.

        The logs are truncated to the record's increments. Version 1 has no modes, and nothing for
        the control of accuracy.
        """
        with _readable(self._path), h5py.File(self._path, "r", locking=False) as file:
            record, first = Record(**json.loads(file["record"][()])), file.attrs["version"] == 1
            if first:
                record.unchecked_steps = len(record.steps)
                record.steps = [step | {"refinements": 0} for step in record.steps]
            keys = _HEAD_OF_VERSION_1 if first else _HEAD
            head = {key: file[name][()] for name, key in keys.items()}
            for log, (order, width) in zip(self._logs, self._parts, strict=False):
                length = 8 * len(record.times) * order.size * width
                if not (first and log.name == _LOGS[1]) and log.stat().st_size < length:
                    raise ValueError(f"{log.name} is too short")
                with log.open("ab") as values:
                    values.truncate(length)
            return record, head, list(file)

    def _read(self, name: str, order: GlobalRows) -> Array:
        path = self._path
        with together(self._comm), _readable(path), h5py.File(path, "r", locking=False) as file:
            if len(file[name]) != order.size:
                raise ValueError(f"{name} has {len(file[name])} rows")
            block = file[name][order.block]
        return order.from_block(block)


def _lengthen(path: Path, size: int) -> int:
    """Add so many bytes to a file, and return where they start."""
    with writing(path):
        os.truncate(path, (start := path.stat().st_size) + size)
    return start


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError) as error:
        raise InputError(
            f"{path}: this checkpoint is damaged ({error!s:.100}). Delete it to start again."
        ) from None
