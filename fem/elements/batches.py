"""The cells of a material, in batches that each go through one call of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from duhem.base.arrays import Array, Indices
from duhem.base.errors import InputError
from duhem.fem.mesh.axes import rotations
from duhem.material.contract import Material

Cells = Indices | slice

_BATCH = 2048
"""Points in one call of a material: few enough for their tangents to stay in the cache."""
_CHEAP = 24, 3
"""A material with no larger a state, and no more unknowns, works out its tangent again in about the
time that it takes to fetch one from memory."""


@dataclass(frozen=True)
class Region:
    material: Material
    cells: Indices
    """This rank's cells of the region. There may be none. Ghosts may be listed or not."""
    axes: ArrayLike | None = None
    """(2, 3), or (cells, 2, 3): the material's x axis, and a direction in its x-y plane."""


@dataclass(frozen=True)
class Batch:
    """Cells that go through one call of their material."""

    material: Material
    members: Indices
    count: int
    """The number of points in a cell."""
    turns: Array | None
    """(cells, 3, 3)"""

    @cached_property
    def cells(self) -> Cells:
        """The members, as a slice if they follow each other, since that saves a copy."""
        first, last = self.members[[0, -1]].tolist()
        return slice(first, last + 1) if (np.diff(self.members) == 1).all() else self.members

    @property
    def points(self) -> Indices:
        return (self.members[:, None] * self.count + np.arange(self.count)).ravel()

    @property
    def place(self) -> Cells:
        """The points, in the form of `cells`."""
        if isinstance(cells := self.cells, slice):
            return slice(cells.start * self.count, cells.stop * self.count)
        return self.points

    @property
    def rotations(self) -> Array | None:
        return None if self.turns is None else self.turns.repeat(self.count, axis=0)

    @cached_property
    def is_cheap(self) -> bool:
        program = getattr(self.material, "program", None)
        unknowns = np.inf if program is None else len(program.equations.guess)
        return self.material.state_size <= _CHEAP[0] and unknowns <= _CHEAP[1]


def split(region: Region, count: int, own: int) -> list[Batch]:
    """Of the cells that are among the first `own`. Each has `count` points."""
    cells = np.asarray(region.cells, dtype=np.intp)
    owned = cells < own
    R = None
    if region.axes is not None:
        shaped = np.shape(region.axes) in ((2, 3), (len(cells), 2, 3))
        if not shaped or not np.isfinite(turns := rotations(region.axes)).all():
            raise InputError(
                f"axes must be two directions that span a plane, with the shape (2, 3) or "
                f"({len(cells)}, 2, 3). Theirs is {np.shape(region.axes)}."
            )
        R = np.ascontiguousarray(np.broadcast_to(turns, (len(cells), 3, 3))[owned])
    size, cells = max(1, _BATCH // count), cells[owned]
    parts = [slice(start, start + size) for start in range(0, len(cells), size)]
    return [Batch(region.material, cells[p], count, None if R is None else R[p]) for p in parts]
