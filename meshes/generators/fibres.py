"""A unidirectional fibre composite, as one periodic layer of voxels."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from duhem.base.errors import InputError
from duhem.meshes.voxels import Voxels

_CLEARANCE = 1.1
"""The least distance between two fibres' centres, in diameters."""
_LEAST_DIAMETER = 3
"""In voxels."""


def parallel_fibres(edge: int, fibres: int, fraction: float, seed: int, source: str) -> Voxels:
    """An (edge, edge, 1) grid of phase 0, with equal round fibres of phase 1 along z.

    They lie at random, clear of each other, and take `fraction` of the voxels, to the nearest
    voxel. A seed gives the same centres for every `edge`. Nothing varies along a fibre, so one
    layer is the whole cell, under any loading.
    """
    diameter = 2 * np.sqrt(fraction / (np.pi * fibres))
    if diameter * edge < _LEAST_DIAMETER:
        raise InputError(
            f"{source}: a fibre would be under {_LEAST_DIAMETER} voxels wide. Use fewer fibres, or "
            f"at least {np.ceil(_LEAST_DIAMETER / diameter):.0f} voxels."
        )
    rng = np.random.default_rng(seed)
    tries = (_spread(rng.random((fibres, 2)), _CLEARANCE * diameter) for _ in range(10))
    if (centres := next((found for found in tries if found is not None), None)) is None:
        raise InputError(
            f"{source}: {fibres} fibres do not fit a fraction of {fraction:g} without touching. "
            "Up to about 0.6 they do."
        )
    voxels = (np.moveaxis(np.indices((edge, edge)), 0, -1) + 0.5) / edge
    distances = KDTree(centres, boxsize=1.0).query(voxels)[0]
    phases = np.zeros(edge**2, dtype=np.int64)
    phases[np.argsort(distances, axis=None, kind="stable")[: round(fraction * edge**2)]] = 1
    return phases.reshape(edge, edge, 1)


def _spread(centres: NDArray[np.float64], gap: float) -> NDArray[np.float64] | None:
    """Push points of the periodic unit square apart until no two are within `gap`."""
    for _ in range(2000 if gap < 1 else 0):
        pairs = KDTree(centres, boxsize=1.0).query_pairs(gap, output_type="ndarray")
        if not len(pairs):
            return centres
        apart = (centres[pairs[:, 0]] - centres[pairs[:, 1]] + 0.5) % 1 - 0.5
        push = apart * (1.005 * gap / np.linalg.norm(apart, axis=1, keepdims=True) - 1) / 2
        np.add.at(centres, pairs, np.stack([push, -push], axis=1))
        # Twice, because a tiny negative number wraps to 1 itself.
        centres = centres % 1 % 1
    return None
