"""From the strains and stresses that a code wrote, in its own measures, to a dataset."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from duhem.base.arrays import Array, Flags
from duhem.base.errors import InputError
from duhem.material.data.control import UPPER, Control, Measure, second_piola
from duhem.material.data.dataset import Dataset
from duhem.material.tensors import norm, pack, unpack

_DIAGONAL = np.eye(3, dtype=bool)
_THROUGH = UPPER & (np.arange(3) == 2)
"""The components that a plane leaves out: 13, 23 and 33."""
_NO_STRESS = 1e-3
"""A stress below this share of its path's largest is that of a free face."""
_SKEW = 0.05


@dataclass(frozen=True)
class Tensors:
    """NaN is an empty cell, or an absent column. A symmetric tensor is given above its diagonal."""

    strain: Array
    """(rows, 3, 3) F, or else ln U if `logarithmic`."""
    stress: Array
    has_strain: Flags
    """(3, 3) which columns there are."""
    logarithmic: bool
    measure: Measure


def with_tensors(
    data: Dataset, given: Tensors, plane: str | None, source: str, places: Any
) -> Dataset:
    """`data` has all but F and S. Errors name the `source` and one of the `places` of its rows."""

    def refuse(bad: Flags, cause: str) -> None:
        if bad.any():
            row, i, j = np.argwhere(bad)[0]
            raise InputError(f"{source} {places[row]}: {cause.format(f'{i + 1}{j + 1}')}.")

    rest = np.eye(3) * (not given.logarithmic)
    strain, stress = np.where(given.has_strain, given.strain, rest), given.stress.copy()
    free = np.isnan(strain)
    if given.measure != Measure.NOMINAL:
        stress = np.where(free & ~UPPER, stress.mT, stress)
    refuse(free & np.isnan(stress), "neither the strain nor the stress {} is given. Fill one in")
    unloaded = _unloaded(data, stress)
    absent = _absent_and_free(data, given, strain, unloaded, plane, source)
    free, strain = free | absent, np.where(absent, np.nan, strain)
    stress = np.where(absent & (unloaded | np.isnan(stress)), 0, stress)
    if plane and not given.has_strain[:2, 2].any():
        there = np.isfinite(given.stress)
        if plane == "stress":
            refuse(
                _THROUGH & there & ~unloaded, "the stress {} is not zero, as --plane stress says"
            )
            free, stress = free | _THROUGH, np.where(_THROUGH, 0, stress)
            strain = np.where(_THROUGH & ~given.has_strain, np.nan, strain)
        else:
            refuse(free & _THROUGH, "the stress {} is zero, as on a free face. Drop --plane strain")
    refuse(
        free & free.mT & ~_DIAGONAL, "F{} and its transpose are both empty, so the body may spin"
    )

    control = Control.of(free, strain, stress, given.measure, given.logarithmic)
    F = control.deformation(_guess(control))
    refuse(
        (np.linalg.det(F) <= 0)[:, None, None],
        "det F is not positive. F is the deformation gradient, the identity when undeformed",
    )
    S, exact = _converted(control, F)
    if given.measure == Measure.NOMINAL:
        whole = second_piola(F, stress, Measure.NOMINAL)
        skew = norm(whole - whole.mT) > _SKEW * np.nanmax(norm(whole), initial=0)
        refuse(
            (skew & exact)[:, None, None],
            "P and F give no symmetric stress. Is one transposed? Pij is along i on the face j",
        )
    solved = np.zeros(len(data), dtype=bool)
    for rows in data.paths:
        solved[rows] = not exact[rows].all()
    if solved.any():
        close = pack(second_piola(F, _filled(control, 0), given.measure))
        S = np.where(
            solved[:, None], np.where(pack(control.loaded | control.loaded.mT), close, np.nan), S
        )
    plain = given.measure == Measure.SECOND and not solved.any()
    return replace(data, F=F, S=S, control=None if plain else replace(control, solved=solved))


def _unloaded(data: Dataset, stress: Array) -> Flags:
    """(rows, 3, 3) the stresses that are given, and zero all along their path."""
    flags = np.zeros(stress.shape, dtype=bool)
    for rows in data.paths:
        size = np.abs(np.nan_to_num(stress[rows])).max(axis=0)
        flags[rows] = np.isfinite(stress[rows]).any(axis=0) & (size < _NO_STRESS * size.max())
    return flags


def _absent_and_free(
    data: Dataset, given: Tensors, strain: Array, unloaded: Flags, plane: str | None, source: str
) -> Flags:
    """The strains that have no column, and are solved for. The others stay at rest."""
    absent, stressed = ~given.has_strain, np.isfinite(given.stress).any(axis=0)
    if not given.logarithmic:
        # Where the volume stays, as in shear, holding a face changes next to nothing.
        swells, F = np.zeros(len(data), dtype=bool), np.where(np.isnan(strain), np.eye(3), strain)
        for rows in data.paths if (absent & _DIAGONAL).any() else ():
            change = np.abs(np.linalg.det(F[rows]) - 1).max()
            swells[rows] = change > 0.01 * np.abs(F[rows] - np.eye(3)).max()
        return np.asarray(absent & _DIAGONAL & unloaded & swells[:, None, None])
    if absent.all():
        return UPPER
    for axis in np.flatnonzero(np.diag(absent & ~stressed)):
        if axis < 2 or not plane:
            name = f"{axis + 1}" * 2
            raise InputError(
                f"{source.rsplit(',', 1)[0]}: it has neither the strain nor the stress {name}. "
                + ("Give --plane stress or --plane strain." if axis == 2 else "Add one of them.")
            )
    # Beside both strains of a plane, a stress through it is that of plane strain.
    held = _THROUGH & ~unloaded & given.has_strain[0, 0] & given.has_strain[1, 1]
    return np.asarray(absent & stressed & ~held)


def _guess(control: Control) -> Array:
    """The coordinates, where free faces keep the volume and other unknowns are at rest."""
    unknown = np.isnan(control.strain)
    strain, faces = np.where(unknown, control.rest, control.strain), unknown & _DIAGONAL
    if not faces.any():
        return strain
    count = np.maximum(faces.sum(axis=(1, 2), keepdims=True), 1)
    if control.logarithmic.any():
        return np.where(faces, -np.trace(strain, axis1=1, axis2=2)[:, None, None] / count, strain)
    volume = np.abs(np.linalg.det(strain))[:, None, None] + 1e-300
    return np.where(faces, volume ** (-1 / count), strain)


def _filled(control: Control, unknown: Array | float) -> Array:
    """A whole stress, with this in place of what was not observed."""
    stress = control.stress
    if control.measure[0] != Measure.NOMINAL:
        stress = np.where(np.isnan(stress), stress.mT, stress)
    return np.where(np.isnan(stress), unknown, stress)


def _converted(control: Control, F: Array) -> tuple[Array, Flags]:
    """The components of S that follow from those observed, and the rows where they say all."""
    measure, fixed = Measure(control.measure[0]), ~control.free.any(axis=(1, 2))
    if measure == Measure.SECOND:
        return pack(control.stress), fixed
    size = np.nanmax(np.abs(control.stress), initial=0) or 1
    other = size * unpack(np.sqrt([2, 3, 5, 7, 11, 13]))

    def settled(first: Array, second: Array) -> Array:
        """NaN where a value depends on what stood in for the unknown ones."""
        return np.where(np.abs(first - second) <= 1e-10 * size, first, np.nan)

    S = settled(*(second_piola(F, _filled(control, x), measure) for x in (0, other)))
    S = np.where(np.isnan(S), S.mT, np.where(np.isnan(S.mT), S, (S + S.mT) / 2))
    back = settled(*(control.stated(F, F @ np.where(np.isnan(S), x, S)) for x in (0, other)))
    return pack(S), fixed & ~(np.isnan(back) & np.isfinite(control.stress)).any(axis=(1, 2))
