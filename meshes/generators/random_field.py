"""Two phases on voxels, from a Gaussian random field."""

import numpy as np
from numpy.typing import NDArray

from duhem.meshes.voxels import Voxels


def gaussian_field(edge: int, fraction: float, correlation: float, seed: int) -> Voxels:
    """An (edge, edge, edge) grid of phase 0, with phase 1 where a random field is highest.

    The field is Gaussian and periodic, with covariance exp(−r²/correlation²) at a distance r
    in units of the cell's side. Phase 1 takes `fraction` of the voxels, to the nearest voxel.
    A cell holds few particles, so most draws are anisotropic, though the material is not. Of many
    draws, this is the most isotropic among those with the fewest `open_planes`.
    """
    rng, draws = np.random.default_rng(seed), np.clip(4_000_000 // edge**3, 1, 1000)
    noises = (rng.standard_normal((edge, edge, edge)) for _ in range(draws))
    grids = (_threshold(noise, fraction, correlation) for noise in noises)
    return min(grids, key=lambda grid: (open_planes(grid), anisotropy(grid)))


def open_planes(phases: Voxels) -> int:
    """How many layers of voxels have no phase 1. Periodicity makes each an endless slip plane."""
    return sum(int(np.sum(~phases.any(axis=pair))) for pair in ((0, 1), (0, 2), (1, 2)))


def anisotropy(phases: Voxels) -> float:
    """How much a cubic grid's two-point correlation varies between shifts of equal length."""
    edge = len(phases)
    shifts = np.minimum(np.arange(edge), edge - np.arange(edge)) ** 2
    shell = (shifts[:, None, None] + shifts[:, None] + shifts).ravel()
    pairs = np.rint(np.fft.ifftn(np.abs(np.fft.fftn(phases)) ** 2).real).ravel()
    mean = np.bincount(shell, pairs)[shell] / np.bincount(shell)[shell]
    return float(np.sum((pairs - mean) ** 2))


def _threshold(noise: NDArray[np.float64], fraction: float, correlation: float) -> Voxels:
    edge = len(noise)
    waves = 2 * np.pi * np.fft.fftfreq(edge, 1 / edge)
    damping = np.exp(-((waves * correlation) ** 2) / 8)
    spectrum = np.fft.fftn(noise) * np.einsum("i,j,k->ijk", damping, damping, damping)
    highest = np.argsort(-np.fft.ifftn(spectrum).real, axis=None, kind="stable")
    phases = np.zeros(edge**3, dtype=np.int64)
    phases[highest[: round(fraction * edge**3)]] = 1
    return phases.reshape(edge, edge, edge)
