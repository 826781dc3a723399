"""Stress histories: the table that RVEs and tests produce and that training reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duhem.base.arrays import Array, Flags, Indices
from duhem.base.units import stress_factor
from duhem.material.data.control import Control
from duhem.material.data.grain_map import GRAINS

SAME_TEMPERATURE = 3.0
"""Kelvin. Rooms differ by this much."""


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
    control: Control | None = None
    """What was prescribed and observed, and in which measures, unless that is F and S themselves.

    In a row that it marks as `solved`, F and S are only close to the truth. They serve to size
    things up, and a fit reads the control.
    """
    stress_unit: str = ""
    """As a file states it, or empty. A CSV file is written without it."""
    free: Flags | None = None
    """(rows, 3, 3) the entries of F that `rve` or `sample` solved for, since their P was given."""
    temperature: Array | None = None
    """(rows,) in kelvin. A path has no thermal strain at that of its first row."""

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
    def start_temperature(self) -> Array:
        """(rows,) that of the first row of each row's path, in data that has a temperature."""
        assert self.temperature is not None
        start = np.empty(len(self))
        for rows in self.paths:
            start[rows] = self.temperature[rows[0]]
        return start

    @cached_property
    def isothermal(self) -> "Dataset | None":
        """The paths that keep their temperature for most of the way, up to where it changes."""
        if self.temperature is None:
            return self
        moved = np.abs(self.temperature - self.start_temperature) > SAME_TEMPERATURE
        kept = [rows[: np.argmax(np.append(moved[rows], True))] for rows in self.paths]
        # A path that is heated from the start has a thermal strain in its first rows already.
        kept = [a for a, b in zip(kept, self.paths, strict=True) if 2 * len(a) > len(b)]
        if not kept:
            return None
        return self.rows(np.concatenate(kept)) if moved.any() else self

    @cached_property
    def controls(self) -> Control:
        """The control of any dataset."""
        return self.control or Control.plain(self.F, self.S)

    @cached_property
    def controlled_rows(self) -> Flags:
        return np.zeros(len(self), dtype=bool) if self.control is None else self.control.solved

    @cached_property
    def controlled_paths(self) -> list[Indices]:
        return [rows for rows in self.paths if self.controlled_rows[rows[0]]]

    @cached_property
    def driven_paths(self) -> list[Indices]:
        """Those whose whole F is prescribed, and whose S is known."""
        return [rows for rows in self.paths if not self.controlled_rows[rows[0]]]

    @cached_property
    def coupon_paths(self) -> list[Indices]:
        """Those under mixed control that load one or two axes, as a test machine does."""
        return [rows for rows in self.controlled_paths if len(self.loaded_axes(rows)) <= 2]

    @cached_property
    def coupon_rows(self) -> Flags:
        flags = np.zeros(len(self), dtype=bool)
        for rows in self.coupon_paths:
            flags[rows] = True
        return flags

    @property
    def only_coupons(self) -> bool:
        return len(self.coupon_paths) == len(self.paths)

    def loaded_axes(self, rows: Indices) -> Indices:
        """(n, 2) the entries whose stress one path observes or loads, the largest first."""
        control = self.controls[rows]
        entries = np.argwhere(control.loaded.any(axis=0))
        sizes = np.abs(np.nan_to_num(control.stress)).max(axis=0)[*entries.T]
        return np.asarray(entries[np.argsort(-sizes, kind="stable")])

    def curves(self, rows: Indices) -> tuple[Array, Array]:
        """(rows, axes) the true or the shear strain, and the stated stress, on `loaded_axes`."""
        i, j = self.loaded_axes(rows).T
        F = self.F[rows][:, i, j]
        return np.where(i == j, np.log(np.abs(F) + (i != j)), F), self.controls.stress[rows][
            :, i, j
        ]

    @cached_property
    def loaded_strains(self) -> Flags:
        """(rows, 3, 3) the coordinates that are known, on the axes that their path loads."""
        flags = np.zeros(self.F.shape, dtype=bool)
        for rows in self.controlled_paths:
            flags[rows] = self.controls[rows].loaded.any(axis=0)
        return flags & np.isfinite(self.controls.strain)

    @property
    def has_lateral_strain(self) -> bool:
        """Whether the strain of some free face was observed."""
        seen = self.controls.free & np.isfinite(self.controls.strain)
        return bool((seen & ~self.loaded_strains).any())

    @cached_property
    def by_strain(self) -> "Dataset":
        """With any load whose strain was observed turned into that strain, which a poor model can
        follow too. It is the same object if there is none."""
        if self.control is None or not (self.control.free & self.loaded_strains).any():
            return self
        return replace(self, control=self.control.by_strain(self.loaded_strains))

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
        if self.temperature is not None and np.ptp(self.temperature) > SAME_TEMPERATURE:
            yield self.temperature.tobytes()

    def in_unit(self, unit: str, source: object) -> "Dataset":
        """With its stress and its energies in that unit, if both are stated."""
        if (factor := stress_factor(source, self.stress_unit, unit)) == 1:
            return self
        columns = {name: getattr(self, name) for name in ("S", "energy", "dissipation")}
        scaled = {name: factor * one for name, one in columns.items() if one is not None}
        if self.control:
            scaled["control"] = replace(self.control, stress=factor * self.control.stress)
        return replace(self, stress_unit=unit, **scaled)

    def select(self, paths: Sequence[int] | Indices) -> "Dataset":
        """The paths at these positions of `paths`."""
        return self.rows(np.concatenate([self.paths[i] for i in paths]))

    def rows(self, rows: Indices) -> "Dataset":
        columns = {name: getattr(self, name) for name in (*COLUMNS, "control")}
        return replace(self, **{k: v[rows] for k, v in columns.items() if v is not None})


COLUMNS = ("path", "time", "F", "S", "energy", "dissipation", "free", "temperature")
"""The fields of a `Dataset` that have one entry per row, and that its files hold."""


def schedule(paths: list[Indices]) -> list[Indices]:
    """The rows of each step, over all paths that are that long. Longer paths come first."""
    if not paths:
        return []
    paths = sorted(paths, key=len, reverse=True)
    rows, steps = np.concatenate(paths), np.concatenate([np.arange(len(p)) for p in paths])
    return np.split(rows[np.argsort(steps, kind="stable")], np.cumsum(np.bincount(steps))[:-1])


def concatenate(parts: Sequence[Dataset]) -> Dataset:
    """All paths of all parts, numbered from zero. A column stays if every part has it, and a map of
    grains if no part has another."""
    parts = [part.select(range(len(part.paths))) for part in parts]
    lengths = [len(rows) for part in parts for rows in part.paths]
    columns: dict[str, Any] = {"path": np.repeat(np.arange(len(lengths)), lengths)}
    for name in COLUMNS[1:]:
        values = [getattr(part, name) for part in parts]
        columns[name] = None if any(v is None for v in values) else np.concatenate(values)
    if any(part.control for part in parts):
        columns["control"] = Control.joined([part.controls for part in parts])
    maps = [part.provenance[GRAINS] for part in parts if GRAINS in part.provenance]
    if maps and maps.count(maps[0]) == len(maps):
        columns["provenance"] = {GRAINS: maps[0]}
    return Dataset(**columns, rate_independent=all(part.rate_independent for part in parts))
