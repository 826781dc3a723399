"""A coarse picture of a polycrystal, which a dataset's provenance carries to the training."""

from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from duhem.base.arrays import Array, Indices
from duhem.base.settings import Settings

GRAINS = "grain_map"
"""Its key in the provenance."""
EDGE = 16
"""The most sites along a side."""

_Side = Annotated[int, Field(ge=1, le=EDGE)]


class GrainMap(Settings):
    """The lattice at each site of a grid over a periodic cell."""

    shape: tuple[_Side, _Side, _Side]
    sides: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    """Of the cell. Only their ratios matter."""
    sites: list[NonNegativeInt]
    """Positions in `orientations`, with z running fastest."""
    orientations: list[tuple[float, float, float, float]]
    """Unit quaternions (w, x, y, z) that turn the cell's axes into a lattice's."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if len(self.sites) != np.prod(self.shape) or max(self.sites) >= len(self.orientations):
            raise ValueError("some site has no orientation")
        if not np.allclose(np.linalg.norm(self.orientations, axis=1), 1, atol=1e-2):
            raise ValueError("some orientation is not a quaternion of length 1")
        return self

    @classmethod
    def of(cls, axes: Array, sides: Array) -> Self:
        """From the (nx, ny, nz, 3, 3) axes of the lattices, as columns."""
        from scipy.spatial.transform import Rotation

        turns = Rotation.from_matrix(axes.reshape(-1, 3, 3))
        quaternions = turns.as_quat(canonical=True, scalar_first=True).round(5)
        orientations, sites = np.unique(quaternions, axis=0, return_inverse=True)
        given = {"sides": sides, "sites": sites, "orientations": orientations}
        return cls(shape=axes.shape[:3], **{key: one.tolist() for key, one in given.items()})

    @property
    def grid(self) -> Indices:
        """(nx, ny, nz) the `sites`."""
        return np.reshape(self.sites, self.shape)

    @cached_property
    def axes(self) -> Array:
        """(orientations, 3, 3) as columns."""
        from scipy.spatial.transform import Rotation

        return np.asarray(Rotation.from_quat(self.orientations, scalar_first=True).as_matrix())
