"""The sizes of things in a dataset. They make training the same in any units."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.base.errors import InputError
from duhem.material.data.dataset import Dataset
from duhem.material.tensors import deviator, log_strain, norm, pack, stretch, trace

_MARGIN = 1.02
"""The range reaches a little past the data, so that rounding leaves no training row outside."""
NEARLY_INCOMPRESSIBLE = 0.4995
"""The Poisson's ratio that stands for 0.5: the bulk modulus is 1,000 times the shear modulus."""


@dataclass(frozen=True)
class Range:
    """What the data covers, in logarithmic strain."""

    shape: float
    """The largest norm of the deviatoric strain."""
    compression: float
    """The smallest ln J, which is negative."""
    expansion: float
    """The largest ln J."""
    rate: float
    """The largest norm of the strain rate."""
    duration: float
    """The longest path. A longer step than this is slower than anything in the data."""


@dataclass(frozen=True)
class Scales:
    range: Range
    shear: float
    """2G of the first steps."""
    bulk: float
    elastic_share: float
    """The peak deviatoric stress, over that of an elastic body at the largest strain."""
    path_length: float
    """The mean of the paths' accumulated deviatoric strain."""
    slow_rate: float
    """The peak strain rate of the slowest path."""
    poisson: float | None = None
    """Given if all paths are coupon tests, which cannot tell how the volume changes."""
    stiff: Array = field(default_factory=lambda: np.zeros((0, 6)), compare=False)
    """The roots of any `StiffModes`. The moduli and the share are then those of the rest."""
    principal: tuple[float, float] = (0.0, 0.0)
    """The largest principal value of the deviatoric strain, and that of its negative."""


def measure(data: Dataset, poisson: float | None = None) -> Scales:
    """`poisson` counts only if all paths are coupon tests. Without it they are given 0.3."""
    strain = log_strain(data.F)
    shape, volume = norm(deviator(strain)), trace(strain)
    if max(shape.max(), np.abs(volume).max()) < 1e-9:
        raise InputError("no training row is deformed. F must differ from the identity.")
    change = strain - np.where(data.previous[:, None, None] < 0, 0, strain[data.previous])
    # A jump in no time has no rate.
    rate = norm(change) / np.where(data.dt > 0, data.dt, np.inf)
    peaks = [top for rows in data.paths if (top := float(rate[rows].max())) > 0] or [1.0]
    least = 1e-3 * max(shape.max(), np.abs(volume).max())
    covered = Range(
        shape=float(_MARGIN * max(shape.max(), least)),
        compression=float(_MARGIN * min(volume.min(), -least)),
        expansion=float(_MARGIN * max(volume.max(), least)),
        rate=float(_MARGIN * max(peaks)),
        duration=float(_MARGIN * max(data.dt[rows].sum() for rows in data.paths)) or 1.0,
    )

    # The stress of Hencky elasticity is linear in the two moduli, whatever was observed.
    inverse = stretch(-strain)
    parts = (deviator(strain), volume[:, None, None] * np.eye(3))
    basis = np.stack([pack(inverse @ part @ inverse) for part in parts], axis=-1)
    if data.driven_paths:
        shear, bulk = _moduli(data, basis, norm(strain))
    else:
        poisson = min(0.3 if poisson is None else poisson, NEARLY_INCOMPRESSIBLE)
        young = float(np.median([_young(data, rows) for rows in data.paths]))
        shear, bulk = young / (1 + poisson), young / (3 - 6 * poisson)
    deviatoric = np.abs(data.S - bulk * basis[..., 1])
    peak = np.sqrt(1.5) * np.nanquantile(np.fmax.reduce(deviatoric, axis=1), 0.95)
    if not data.driven_paths:
        peak = np.sqrt(2 / 3) * np.nanmax(np.abs(data.S[:, 0]) * data.F[:, 0, 0] ** 2)
    length = norm(deviator(change)).sum() / len(data.paths)
    principal = np.linalg.eigvalsh(deviator(strain))
    return Scales(
        range=covered,
        shear=shear,
        bulk=bulk,
        elastic_share=float(np.clip(peak / (shear * covered.shape), 1e-3, 1)),
        path_length=float(max(length, covered.shape)),
        slow_rate=float(min(peaks)),
        poisson=None if data.driven_paths else poisson,
        principal=(float(principal.max()), float(-principal.min())),
    )


def widened(covered: Mapping[str, float], F: Array) -> dict[str, float]:
    """A model's range, with the F that it found for its coupon tests.

    Their pressure is a third of their stress, and the range admits one as large as the stress.
    """
    strain = log_strain(F)
    volume = _MARGIN * float(np.abs(trace(strain)).max())
    volume = max(volume, min(3 * volume, 0.05))
    return {
        **covered,
        "shape": max(covered["shape"], _MARGIN * float(norm(deviator(strain)).max())),
        "compression": min(covered["compression"], -volume),
        "expansion": max(covered["expansion"], volume),
    }


def _young(data: Dataset, rows: Indices) -> float:
    """A coupon's first secant, from 5 % to 20 % of its peak load. Slack spoils the slope before."""
    rows = rows[np.isfinite(data.S[rows, 0])]
    stretch = np.append(1, data.F[rows, 0, 0])
    load = stretch * np.append(0, data.S[rows, 0])
    for share in (0.2, 0.5, 1):
        end = int(np.argmax(np.abs(load) >= share * np.abs(load).max()))
        start = np.flatnonzero(np.abs(load[: end + 1]) <= 0.05 * np.abs(load).max())[-1]
        rise, run = load[end] - load[start], stretch[end] - stretch[start]
        if rise * run > 0:
            return float(rise / run)
    raise InputError("the stress opposes the strain. Tension must be positive in both.")


def _moduli(data: Dataset, basis: Array, size: Array) -> tuple[float, float]:
    """2G and K that fit the start of the paths. What those leave open follows from ν = 0.3."""
    loaded = (size > 1e-3 * size.max()) & (np.nan_to_num(data.S) != 0).any(axis=1)
    first = [rows[loaded[rows]][0] for rows in data.driven_paths if loaded[rows].any()]
    if not first:
        raise InputError("no deformed training row has a stress. Fill in S11 to S23.")
    seen = np.isfinite(data.S[first])
    A, b = (basis[first] / size[first, None, None])[seen], (data.S[first] / size[first, None])[seen]
    usual = np.array([1, 1.3 / 1.2])
    usual *= np.linalg.norm(b) / max(float(np.linalg.norm(A @ usual)), 1e-3)
    moduli = usual + np.linalg.lstsq(A, b - A @ usual, rcond=1e-6)[0]
    if moduli.max() <= 0:
        raise InputError("the stress opposes the strain. Tension must be positive in both.")
    shear, bulk = np.where(moduli > 1e-6 * moduli.max(), moduli, usual)
    return float(shear), float(bulk)
