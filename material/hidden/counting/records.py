"""The part of a dataset that is searched for mechanisms, in the layout that the search uses.

A tensor field is (..., 6, rows): the packed components, then the rows, path after path.
"""

import heapq
from collections.abc import Callable
from functools import cached_property

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.base.errors import InputError
from duhem.material.data.dataset import Dataset
from duhem.material.tensors import green_strain, log_strain, norm, pack, trace, unpack

_ROWS, _ENTRIES, _LEAST_PATHS, _PATH_ROWS = 6400, 24_000, 6, 1000
"""More rows than these cost time, and hardly sharpen the count."""
_MOST_PRESSURE = 10


def field(tensors: Array) -> Array:
    """(..., rows, 3, 3) to (..., 6, rows)."""
    return np.ascontiguousarray(pack(tensors).swapaxes(-1, -2))


def apply(maps: Array, fields: Array) -> Array:
    """Each row's (6, 6) linear map, on (k, 6, rows) fields."""
    return np.asarray(np.einsum("ijn,kjn->kin", maps, fields))


class Records:
    def __init__(self, data: Dataset) -> None:
        paths = [_thinned(data, rows) for rows in _chosen(data)]
        self.rows = np.concatenate(paths)
        self.lengths = np.array([len(rows) for rows in paths])
        self.step = np.concatenate([np.arange(n) for n in self.lengths])
        """(rows,) the place of each in its path."""
        self.path = np.repeat(np.arange(len(paths)), self.lengths)
        self.timed = data.time is not None
        self.dt = self.change(np.concatenate([_clock(data, rows) for rows in paths]))
        self.durations = np.bincount(self.path, self.dt)

        F, S = data.F[self.rows], data.S[self.rows]
        self.axial = _is_axial(F, S)
        """Whether the only stress is S11, under stretch along that axis."""
        if self.axial and _sides_respond(F, S):
            # Then the lateral stretch gives the stress away, and would hide any memory.
            F = F[:, :1, :1] ** np.array([1, -0.5, -0.5]) * np.eye(3)
        if self.axial:
            S = np.where(np.arange(6) == 0, S, np.nan)
        self.F, self.green, self.log = F, green_strain(F), log_strain(F)
        self.C = np.eye(3) + 2 * self.green
        self.inverse = np.linalg.inv(self.C)
        self.J = np.exp(trace(self.log))[:, None, None]
        self.size = float(norm(self.log).max())
        if self.size < 1e-9:
            raise InputError("no row is deformed. F must differ from the identity.")

        # Where the volume is fixed, the pressure is whatever the supports make it.
        fixed = np.abs(trace(self.log)).max() < 1e-4 * self.size
        self._without_pressure = bool(fixed and np.isfinite(S[:, :3]).all())
        self._either_way = bool(fixed and np.isnan(S[:, 2]).all())
        self._damping = None if fixed else self._pressure_damping(S)
        self.seen = np.isfinite(S.T)
        self._places = np.flatnonzero(self.seen)
        self._pressure = field(self.inverse / self.inverse[:, 2:, 2:])
        stress = self.observe(np.nan_to_num(S.T)[None])[0]
        if not np.abs(stress).max() > 0:
            raise InputError("no row has a stress other than zero. Fill in S11 to S23.")
        self.stress = stress / np.linalg.norm(stress)
        """The observed entries, scaled to a norm of 1."""

    def change(self, values: Array) -> Array:
        """The increments along the last axis. Paths start from zero."""
        return np.where(self.step == 0, values, values - np.roll(values, 1, axis=-1))

    def observe(self, fields: Array) -> Array:
        """(k, 6, rows) stresses as (k or 2k, entries), laid out like `stress`.

        If an incompressible body's S33 is unobserved, that face may or may not be free. Both
        readings are returned.
        """
        if self._without_pressure or self._either_way:
            freed = fields - fields[:, 2:3] * self._pressure
            fields = np.concatenate([fields, freed]) if self._either_way else freed
        if self._damping is not None:
            fields = apply(self._damping, fields)
        flat = fields.reshape(len(fields), -1)
        return flat if self.seen.all() else flat[:, self._places]

    def spread(self, entries: Array) -> Array:
        """Entries back as a (6, rows) field, with zeros where nothing was observed."""
        result = np.zeros(self.seen.shape)
        result[self.seen] = entries
        return result

    def maps(self, linear: Callable[[Array], Array]) -> Array:
        """(6, 6, rows) the matrices of a linear function of (rows, 3, 3) tensors."""
        return np.stack([field(linear(unit + 0 * self.C)) for unit in unpack(np.eye(6))], axis=1)

    def _pressure_damping(self, S: Array) -> Array | None:
        """Maps that scale the pressure down, where it would bury the rest of the stress."""
        if not np.isfinite(S).all():
            return None
        pressure = self.maps(lambda A: trace(A @ self.C)[:, None, None] / 3 * self.inverse)
        part = apply(pressure, S.T[None])[0]
        size, rest = np.linalg.norm(part), np.linalg.norm(S.T - part)
        if size <= _MOST_PRESSURE * rest:
            return None
        kept = max(_MOST_PRESSURE * float(rest / size), 1e-3)
        return np.eye(6)[:, :, None] - (1 - kept) * pressure

    @cached_property
    def neighbours(self) -> tuple[Indices, Indices]:
        """The pairs of entries that follow each other in one component of one path."""
        component, row = np.nonzero(self.seen)
        same = (np.diff(component) == 0) & (np.diff(self.path[row]) == 0)
        return np.flatnonzero(same), np.flatnonzero(same) + 1

    @cached_property
    def multiaxial(self) -> bool:
        """Whether the strain takes many directions. Then it takes more data to tell laws apart."""
        spread = np.linalg.svd(field(self.log), compute_uv=False)
        return bool(np.count_nonzero(spread > 0.01 * spread[0]) > 2)

    @cached_property
    def speeds(self) -> Array:
        """(rows,) the strain rate of each step, NaN for a jump."""
        travel = np.linalg.norm(self.change(field(self.log)), axis=0)
        return np.asarray(travel / np.where(self.dt > 0, self.dt, np.nan))


def _chosen(data: Dataset) -> list[Indices]:
    """Paths of all durations, with the most strained and the most stressed among them."""
    observed = np.isfinite(data.S).any(axis=1)
    paths = [rows for rows in data.paths if observed[rows].any()]
    if not paths:
        raise InputError("it has no stress. Give at least one of S11 to S23.")
    typical = np.mean([min(len(rows), _PATH_ROWS) for rows in paths])
    max_rows = min(_ROWS, _ENTRIES / np.isfinite(data.S).any(axis=0).sum())
    count = max(int(max_rows / typical), _LEAST_PATHS)
    if len(paths) <= count:
        return paths
    sizes = norm(green_strain(data.F)), np.abs(np.nan_to_num(data.S)).max(axis=1)
    extremes = [np.argmax([size[rows].max() for rows in paths]) for size in sizes]
    # Shuffled first, or equal durations would keep step with a repeating pattern of loadings.
    order = np.random.default_rng(0).permutation(len(paths))
    order = order[np.argsort([data.dt[paths[i]].sum() for i in order], kind="stable")]
    spread = order[np.linspace(0, len(paths) - 1, count - 2).round().astype(int)]
    return [paths[i] for i in np.union1d(spread, extremes)]


def _clock(data: Dataset, rows: Indices) -> Array:
    """The time since the path's start. Without time, it counts the rows."""
    if data.time is None:
        whole = np.flatnonzero(data.path == data.path[rows[0]])
        return np.asarray(np.searchsorted(whole, rows) + 1, dtype=float)
    return np.asarray(data.time[rows] - data.time[rows[0]] + data.dt[rows[0]])


def _thinned(data: Dataset, rows: Indices) -> Indices:
    """Evenly spaced rows, and then those furthest from the polyline through the ones kept."""
    if len(rows) <= _PATH_ROWS:
        return rows
    strain = pack(green_strain(data.F[rows]))
    parts = strain, np.nan_to_num(data.S[rows])
    curve = np.hstack([part / max(np.abs(part).max(), 1e-300) for part in parts])
    clock = _clock(data, rows)

    def furthest(a: int, b: int) -> tuple[float, int, int, int]:
        fraction = (clock[a:b, None] - clock[a]) / max(clock[b] - clock[a], 1e-300)
        gaps = np.abs(curve[a:b] - curve[a] - fraction * (curve[b] - curve[a])).max(axis=1)
        return -float(gaps.max()), a + int(gaps.argmax()), a, b

    kept = np.linspace(0, len(rows) - 1, _PATH_ROWS // 2).astype(int).tolist()
    heap = sorted(map(furthest, kept, kept[1:]))
    while len(kept) < _PATH_ROWS and heap[0][0] < 0:
        _, middle, a, b = heapq.heappop(heap)
        kept.append(middle)
        heapq.heappush(heap, furthest(a, middle))
        heapq.heappush(heap, furthest(middle, b))
    return np.asarray(rows[np.sort(kept)])


def _is_axial(F: Array, S: Array) -> bool:
    size = np.abs(F - np.eye(3)).max()
    skew = max(np.abs(F * (1 - np.eye(3))).max(), np.abs(F[:, 1, 1] - F[:, 2, 2]).max())
    squares = np.nansum(S**2, axis=0)
    # Sides that are free of stress show only noise, which does not carry over from row to row.
    correlation = np.nansum(S[1:, 1:] * S[:-1, 1:])
    free = correlation <= 1e-10 * squares[0] + 4 * squares[1:].sum() / np.sqrt(5 * len(S))
    return bool(skew <= 1e-6 * size and free and squares[1:].sum() < 0.1 * squares[0])


def _sides_respond(F: Array, S: Array) -> bool:
    """Whether the lateral stretch was solved for, as opposed to set by the axial one or at will."""
    seen = np.isfinite(S[:, 0])
    axial, lateral = np.log(np.abs(F[seen, :2, :2].diagonal(axis1=1, axis2=2))).T
    if _misfit(axial, lateral, 6) < 1e-5:
        return False
    stress = S[seen, 0] * np.exp(2 * axial)
    return bool(np.isfinite(S[:, 1]).any() or _misfit(axial + 2 * lateral, stress, 3) < 0.1)


def _misfit(x: Array, y: Array, degree: int) -> float:
    basis = np.vander(x / max(np.abs(x).max(), 1e-300), degree + 1)
    left = y - basis @ np.linalg.lstsq(basis, y)[0]
    return float(np.linalg.norm(left) / max(float(np.linalg.norm(y)), 1e-300))
