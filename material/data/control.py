"""Mixed control: which components of each row were prescribed, and which were observed.

A row has nine coordinates: the entries of F, or those of ln U. Each has a stress, in the row's own
measure. Either the coordinate is prescribed and its stress may be observed, or the coordinate is
`free`: then its stress is prescribed, and the coordinate may be observed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np

from duhem.base.arrays import Array, Flags, Indices
from duhem.material.tensors import from_log_stress, log_stress, stretch, unpack

UPPER = np.triu(np.ones((3, 3), dtype=bool))
"""A symmetric tensor's shears count once, above the diagonal."""


class Measure(IntEnum):
    """Of stress. Files and the names of checkpoints hold these numbers."""

    SECOND = 0
    """The second Piola-Kirchhoff stress."""
    NOMINAL = 1
    """The first one."""
    TRUE = 2
    """Cauchy's."""
    CONJUGATE = 3
    """The one that does work on ln U."""


@dataclass(frozen=True)
class Control:
    """One entry for each row of a dataset."""

    solved: Flags
    """(rows,) whether a material is driven by this control. If not, the row's F and S are exact,
    and this only holds the measure in which errors are stated. It is the same all along a path."""
    logarithmic: Flags
    """(rows,) whether the coordinates are those of ln U."""
    measure: Indices
    free: Flags
    """(rows, 3, 3)"""
    strain: Array
    """(rows, 3, 3) the coordinates. NaN is unobserved."""
    stress: Array
    """(rows, 3, 3) NaN is unobserved."""

    @classmethod
    def plain(cls, F: Array, S: Array) -> Self:
        """Of rows whose F and (rows, 6) S are known."""
        no, stress = np.zeros(len(F), dtype=bool), np.where(UPPER, unpack(S), np.nan)
        return cls(no, no, no.astype(np.int64), np.zeros(F.shape, dtype=bool), F, stress)

    @classmethod
    def of(
        cls, free: Any, strain: Array, stress: Array, measure: Measure, logarithmic: bool = False
    ) -> Self:
        """Of rows that are solved, and have one kind of coordinates and of stress."""
        yes, free = np.ones(len(strain), dtype=bool), np.broadcast_to(free, strain.shape)
        return cls(
            yes, yes & logarithmic, np.full(len(yes), measure, np.int64), free, strain, stress
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(**{k: np.concatenate([vars(one)[k] for one in parts]) for k in vars(parts[0])})

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    @property
    def loaded(self) -> Flags:
        """(rows, 3, 3) the stresses that are observed, or prescribed and not zero."""
        return np.asarray(np.isfinite(self.stress) & ~(self.free & (self.stress == 0)))

    @property
    def rest(self) -> Array:
        """(rows, 3, 3) the coordinates of undeformed material."""
        return np.asarray(np.eye(3) * ~self.logarithmic[:, None, None])

    def by_strain(self, entries: Flags) -> Self:
        """With these free coordinates prescribed, wherever they were observed."""
        return replace(self, free=self.free & ~(entries & np.isfinite(self.strain)))

    def deformation(self, coordinates: Array) -> Array:
        """(…, rows, 3, 3) F"""
        if not self.logarithmic.any():
            return coordinates
        F, own = coordinates.copy(), coordinates[..., self.logarithmic, :, :]
        F[..., self.logarithmic, :, :] = stretch(np.where(UPPER, own, own.mT))
        return F

    def stated(self, F: Array, P: Array) -> Array:
        """(…, rows, 3, 3) the stress in each row's measure."""
        F, P = np.broadcast_arrays(F, P)
        result = np.array(P)
        for measure in set(np.unique(self.measure)) - {Measure.NOMINAL}:
            at = ..., self.measure == measure, slice(None), slice(None)
            result[at] = _stated(F[at], P[at], Measure(measure))
        return result


def _stated(F: Array, P: Array, measure: Measure) -> Array:
    if measure == Measure.TRUE:
        return np.asarray(P @ F.mT / np.linalg.det(F)[..., None, None])
    S = np.linalg.solve(F, P)
    return S if measure == Measure.SECOND else log_stress(F, S)


def second_piola(F: Array, stress: Array, measure: Measure) -> Array:
    """(…, 3, 3) from a whole stress in this measure. It is symmetric if that is a possible one."""
    if measure == Measure.CONJUGATE:
        return from_log_stress(F, stress)
    if measure == Measure.TRUE:
        stress = np.linalg.det(F)[..., None, None] * np.linalg.solve(F, stress).mT
    return stress if measure == Measure.SECOND else np.linalg.solve(F, stress)
