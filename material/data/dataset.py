"""Stress histories: the table that RVEs and tests produce and that training reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duhem.base.arrays import Array, Flags, Indices
from duhem.base.units import stress_factor

NOMINAL, TRUE = 1, 2
"""Values of `Dataset.uniaxial`: the measure of the stress that a coupon's row has."""


@dataclass(frozen=True)
class Dataset:
    """One row per step. Each path starts from the undeformed state at time zero."""

    path: NDArray[Any]
    """(rows,) the label of each row's path: integers or text."""
    time: Array | None
    """(rows,) or None if the material is rate-independent and no time was recorded."""
    F: Array
    """(rows, 3, 3) deformation gradient."""
    S: Array
    """(rows, 6) second Piola-Kirchhoff stress in the order 11, 22, 33, 12, 13, 23.

    NaN is unobserved.
    """
    energy: Array | None = None
    """(rows,) free energy per reference volume, where known."""
    dissipation: Array | None = None
    """(rows,) energy dissipated in each step per reference volume, where known."""
    rate_independent: bool = False
    """True if the source is known to ignore time, though time was recorded."""
    provenance: dict[str, Any] = field(default_factory=dict)
    """Inputs and versions that made the data, as JSON values."""
    uniaxial: Indices | None = None
    """(rows,) `NOMINAL` or `TRUE` in a coupon test and 0 elsewhere, or None if there is none.

    There only F11 is prescribed, and the rest of F is a guess until a material frees the lateral
    faces of stress. S11 is the nominal stress over F11, or the true stress over F11².
    """
    stress_unit: str = ""
    """As a file states it, or empty. A CSV file is written without it."""

    def __len__(self) -> int:
        return len(self.F)

    @cached_property
    def paths(self) -> list[Indices]:
        """The rows of each path, with the paths in order of first appearance."""
        _, first, group = np.unique(self.path, return_index=True, return_inverse=True)
        rows = np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group))[:-1])
        return [rows[i] for i in np.argsort(first)]

    @cached_property
    def previous(self) -> Indices:
        """(rows,) the row before each in its path, and −1 for a path's first."""
        before = np.full(len(self), -1)
        for rows in self.paths:
            before[rows[1:]] = rows[:-1]
        return before

    @cached_property
    def coupon_rows(self) -> Flags:
        return np.zeros(len(self), dtype=bool) if self.uniaxial is None else self.uniaxial > 0

    @cached_property
    def coupon_paths(self) -> list[Indices]:
        return [rows for rows in self.paths if self.coupon_rows[rows[0]]]

    @cached_property
    def driven_paths(self) -> list[Indices]:
        """Those whose whole F is prescribed."""
        return [rows for rows in self.paths if not self.coupon_rows[rows[0]]]

    @cached_property
    def driven_steps(self) -> list[Indices]:
        return schedule(self.driven_paths)

    @cached_property
    def dt(self) -> Array:
        """(rows,) the duration of each step. Without time, every step lasts 1."""
        if self.time is None:
            return np.ones(len(self))
        start = np.where(self.previous < 0, np.minimum(self.time, 0), self.time[self.previous])
        return self.time - start

    def defining_bytes(self) -> Iterator[bytes]:
        """What a fit depends on, for a digest. Stored checkpoints are named after these."""
        for column in (self.F, self.S, self.dt, self.previous, np.array(self.rate_independent)):
            yield column.tobytes()

    def in_unit(self, unit: str, source: object) -> "Dataset":
        """With its stress and its energies in that unit, if both are stated."""
        if (factor := stress_factor(source, self.stress_unit, unit)) == 1:
            return self
        columns = {name: getattr(self, name) for name in ("S", "energy", "dissipation")}
        scaled = {name: factor * one for name, one in columns.items() if one is not None}
        return replace(self, stress_unit=unit, **scaled)

    def select(self, paths: Sequence[int] | Indices) -> "Dataset":
        """The paths at these positions of `paths`."""
        return self.rows(np.concatenate([self.paths[i] for i in paths]))

    def rows(self, rows: Indices) -> "Dataset":
        columns = {name: getattr(self, name) for name in (*COLUMNS, "uniaxial")}
        return replace(self, **{k: v[rows] for k, v in columns.items() if v is not None})


COLUMNS = ("path", "time", "F", "S", "energy", "dissipation")
"""The fields of a `Dataset` that have one entry per row, and that its files hold."""


def schedule(paths: list[Indices]) -> list[Indices]:
    """The rows of each step, over all paths that are that long. Longer paths come first."""
    if not paths:
        return []
    paths = sorted(paths, key=len, reverse=True)
    rows, steps = np.concatenate(paths), np.concatenate([np.arange(len(p)) for p in paths])
    return np.split(rows[np.argsort(steps, kind="stable")], np.cumsum(np.bincount(steps))[:-1])


def concatenate(parts: Sequence[Dataset]) -> Dataset:
    """All paths of all parts, numbered from zero. A column stays if every part has it."""
    parts = [part.select(range(len(part.paths))) for part in parts]
    lengths = [len(rows) for part in parts for rows in part.paths]
    columns: dict[str, Any] = {"path": np.repeat(np.arange(len(lengths)), lengths)}
    for name in COLUMNS[1:]:
        values = [getattr(part, name) for part in parts]
        columns[name] = None if any(v is None for v in values) else np.concatenate(values)
    if any(part.uniaxial is not None for part in parts):
        kinds = [np.zeros(len(p), dtype=int) if p.uniaxial is None else p.uniaxial for p in parts]
        columns["uniaxial"] = np.concatenate(kinds)
    return Dataset(**columns, rate_independent=all(part.rate_independent for part in parts))
