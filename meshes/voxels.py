"""Periodic microstructures as grids of phase numbers, with axes x, y, z."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Voxels = NDArray[np.int64]

MAX_EDGE = 256
MAX_VOXELS = MAX_EDGE**3


@dataclass(frozen=True)
class Grid:
    phases: Voxels
    """(nx, ny, nz)"""
    spacing: NDArray[np.float64] = field(default_factory=lambda: np.ones(3))
    """(3,) the sides of a voxel. Only their ratios matter."""
    grains: Voxels | None = None
    """(nx, ny, nz) each voxel's index into `rotations`. None means 0 for all."""
    rotations: NDArray[np.float64] = field(default_factory=lambda: np.eye(3)[None])
    """(grains, 3, 3) the axes of each grain's material, as columns."""
    sources: list[Path] = field(default_factory=list)
    """Every file that was read for it."""
    zero_is_empty: bool = False
    """Whether its format gives the label 0 to a void, or to what was not measured."""
