"""The parts of a dataset that trials are fitted to, and those that judge them."""

from dataclasses import dataclass

import numpy as np

from duhem.base.arrays import Indices
from duhem.material.data.coupons.creep import APART, coupons_creep
from duhem.material.data.dataset import Dataset

_JUDGES, _MOST_JUDGES = 0.2, 32
_STEPS, _WIDEST, _LONGEST = 100, 4, 2000
"""A trial sees about this many steps of a path, by leaving out up to three in four, and never
more than the last number."""


@dataclass(frozen=True)
class Samples:
    """The paths in a random order. Coupon tests come first, and only those of creep may judge."""

    fitted: Dataset
    judges: Dataset | None

    @classmethod
    def of(cls, data: Dataset, seed: int, least_judges: int = 1) -> "Samples":
        order = np.random.default_rng(seed).permutation(len(data.paths)).tolist()
        tests = [i for i in order if data.coupon_rows[data.paths[i][0]]]
        driven = [i for i in order if not data.coupon_rows[data.paths[i][0]]]
        count = min(int(_JUDGES * len(driven)), _MOST_JUDGES)
        if not driven and (middle := _middle_creep_test(data)) is not None:
            return cls(data.select([i for i in tests if i != middle]), data.select([middle]))
        if count < least_judges:
            return cls(data.select(tests + driven), None)
        return cls(data.select(tests + driven[count:]), data.select(driven[:count]))

    def first(self, paths: int) -> Dataset:
        return self.fitted.select(range(min(paths, len(self.fitted.paths))))

    def coarse(self, rows: int) -> Dataset:
        """About this many rows at most, from as many paths as can be."""
        data, kept = self.fitted, list[Indices]()
        for path in data.paths:
            if sum(map(len, kept)) < rows or data.coupon_rows[path[0]]:
                kept.append(path if data.coupon_rows[path[0]] else _thinned(data, path))
        return data.rows(np.concatenate(kept))


def _middle_creep_test(data: Dataset) -> int | None:
    """One whose stress lies between those of two others. Each shows the rate at a single stress,
    which many forms can fit, so this tells which of them is right between the stresses."""
    peaks = np.array([np.nanmax(np.abs(data.curves(rows)[1])) for rows in data.paths])
    inner = np.flatnonzero((peaks > APART * peaks.min()) & (APART * peaks < peaks.max()))
    if not len(inner) or not coupons_creep(data):
        return None
    return int(inner[np.argsort(peaks[inner])[len(inner) // 2]])


def _thinned(data: Dataset, rows: Indices) -> Indices:
    """Every few rows, and those at which the path turns, stops or starts."""
    moves = np.diff(data.F[rows].reshape(-1, 9), axis=0, prepend=np.eye(3).reshape(1, 9))
    ways = moves / (np.linalg.norm(moves, axis=1, keepdims=True) + 1e-300)
    kept = np.append(np.linalg.norm(np.diff(ways, axis=0), axis=1) > 0.5, True)
    kept[:: int(np.clip(round(len(rows) / _STEPS), 1, _WIDEST))] = True
    return np.asarray(rows[kept][:_LONGEST])
