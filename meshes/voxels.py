"""Periodic microstructures as grids of phase numbers, with axes x, y, z."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from duhem.meshes.errors import MeshError

Voxels = NDArray[np.int64]

MAX_EDGE = 64
MAX_VOXELS = MAX_EDGE**3


def gaussian_field(edge: int, fraction: float, correlation: float, seed: int) -> Voxels:
    """An (edge, edge, edge) grid of phase 0, with phase 1 where a random field is highest.

    The field is Gaussian and periodic, with covariance exp(−r²/correlation²) at a distance r
    in units of the cell's side. Phase 1 takes `fraction` of the voxels, to the nearest voxel.
    A cell holds few particles, so most draws have a direction that the material has not. This
    is the most isotropic of many, among those with the fewest open planes.
    """
    rng, draws = np.random.default_rng(seed), min(1000, 4_000_000 // edge**3)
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


def read_voxels(path: Path) -> Voxels:
    """The phase of each voxel, from a three-dimensional integer array in a `.npy` file."""
    if path.suffix.lower() != ".npy":
        raise MeshError(
            f"{path}: only .npy microstructures are supported. "
            "Save an integer array of phases, with axes x, y, z, with numpy.save."
        )
    try:
        # Mapped, so that the shape is known before anything is read.
        grid = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        raise MeshError(f"{path}: not a whole .npy array of integers: {error}.") from None
    if grid.ndim != 3 or grid.size == 0:
        raise MeshError(
            f"{path}: the array has shape {grid.shape}. Give it three axes, x, y and z; "
            "a plane microstructure is one voxel thick."
        )
    if math.prod(grid.shape) > MAX_VOXELS:
        raise MeshError(
            f"{path}: {grid.shape} is past the limit of {MAX_VOXELS:,} voxels. Coarsen the grid."
        )
    if grid.dtype.kind not in "biu":
        raise MeshError(f"{path}: phases are integers, not {grid.dtype}. Save it with astype(int).")
    return np.array(grid, dtype=np.int64, order="C")
