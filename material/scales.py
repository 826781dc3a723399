"""The sizes of things in a dataset. They make training the same in any units."""

from dataclasses import dataclass

import numpy as np

from duhem.material.contract import Array
from duhem.material.dataset import Dataset
from duhem.material.errors import InputError
from duhem.material.tensors import deviator, log_strain, norm, pack, stretch, trace

_MARGIN = 1.02
"""The range reaches a little past the data, so that rounding leaves no training row outside."""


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


def measure(data: Dataset) -> Scales:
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
    shear, bulk = _moduli(data, basis, norm(strain))
    deviatoric = np.abs(data.S - bulk * basis[..., 1])
    peak = np.sqrt(1.5) * np.nanquantile(np.fmax.reduce(deviatoric, axis=1), 0.95)
    length = norm(deviator(change)).sum() / len(data.paths)
    return Scales(
        range=covered,
        shear=shear,
        bulk=bulk,
        elastic_share=float(np.clip(peak / (shear * covered.shape), 1e-3, 1)),
        path_length=float(max(length, covered.shape)),
        slow_rate=float(min(peaks)),
    )


def _moduli(data: Dataset, basis: Array, size: Array) -> tuple[float, float]:
    """2G and K that fit the start of the paths. What those leave open follows from ν = 0.3."""
    loaded = (size > 1e-3 * size.max()) & (np.nan_to_num(data.S) != 0).any(axis=1)
    first = [rows[loaded[rows]][0] for rows in data.paths if loaded[rows].any()]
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
