"""A periodic grid, dealt out to the ranks of a team."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from duhem.base.arrays import Flags
from duhem.fem.rve.voids import VOID
from duhem.fem.rve.voxels.fourier import CORNERS
from duhem.fem.rve.voxels.pencils import arrangement, share
from duhem.meshes.voxels import Grid


@dataclass(frozen=True)
class GridPart:
    grid: Grid
    """One rank's pencil."""
    shape: tuple[int, ...]
    """That of the whole grid."""
    held: Flags | None
    """(planes, 1, rows, nz) the nodes that touch a solid voxel, if the grid has any void."""


def grid_parts(grid: Grid, count: int) -> Iterator[GridPart]:
    shape, solid, held = grid.phases.shape, grid.phases != VOID, None
    if not solid.all():
        held = np.any([np.roll(solid, corner, (0, 1, 2)) for corner in CORNERS], axis=0)
    counts = arrangement(count, shape)
    for places in np.ndindex(counts):
        own = tuple(map(share, shape, places, counts))
        grains = None if grid.grains is None else grid.grains[own]
        pencil = replace(grid, phases=grid.phases[own], grains=grains)
        yield GridPart(pencil, shape, None if held is None else held[own][:, None])
