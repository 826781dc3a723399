"""A periodic grid cut along x and y into pencils, one for each rank. Few ranks take whole slabs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duhem.base.arrays import Array
from duhem.base.parallel import Comm


def arrangement(ranks: int, shape: Sequence[int]) -> tuple[int, int]:
    """How many pencils lie along x and along y: as many as can, with the least work in each."""
    nx, ny, nz = shape

    def cost(counts: tuple[int, int]) -> tuple[int, int]:
        x, y = counts
        nodes = (math.ceil(nx / x) + 1) * (math.ceil(ny / y) + (y > 1)) * nz
        return -x * y, nodes + nx * math.ceil(ny / x) * math.ceil((nz // 2 + 1) / y)

    return min(((x, min(ranks // x, ny)) for x in range(min(ranks, nx), 0, -1)), key=cost)


def share(length: int, place: int, count: int) -> slice:
    """One of `count` nearly equal parts of an axis."""
    return slice(length * place // count, length * (place + 1) // count)


class Pencils:
    """A rank's field is (planes, 3, rows, nz). Every method is collective.

    A padded field has one more plane, and one more row if y is cut. Those are ghosts of the next
    pencils' first.
    """

    def __init__(self, comm: Comm, shape: tuple[int, ...]) -> None:
        """Pencils are numbered along y first. Their `arrangement` must have all the ranks."""
        self.comm, self.shape, (nx, ny, _) = comm, shape, shape
        ranks = np.arange(comm.size).reshape(arrangement(comm.size, shape))
        i, j = divmod(comm.rank, ranks.shape[1])
        self.x, self.y = Line(comm, ranks[:, j]), Line(comm, ranks[i])
        """The ranks that share each of those axes with this one."""
        self.planes, self.rows = self.x.own(nx), self.y.own(ny)
        """This rank's voxels, and its nodes."""
        self.ghost_rows = int(self.y.count > 1)

    def owned(self, padded: Array) -> Array:
        return padded[:-1, :, : self.rows.stop - self.rows.start]

    def fill_ghosts(self, padded: Array) -> None:
        if self.ghost_rows:
            padded[:, :, -1] = self.y.shifted(padded[:, :, 0], -1)
        padded[-1] = self.x.shifted(padded[0], -1)

    def add_ghosts(self, padded: Array) -> None:
        """Add them to the nodes that they stand for."""
        padded[0] += self.x.shifted(padded[-1], 1)
        if self.ghost_rows:
            padded[:, :, 0] += self.y.shifted(padded[:, :, -1], 1)


class Line:
    """The ranks whose pencils lie in a row with this one's."""

    def __init__(self, comm: Comm, ranks: NDArray[np.integer]) -> None:
        self._comm, self._ranks, self.count = comm, ranks.tolist(), len(ranks)
        self._place = self._ranks.index(comm.rank)

    def own(self, length: int) -> slice:
        return share(length, self._place, self.count)

    def shifted(self, values: Array, step: int) -> Array:
        """Send them so many ranks on, round the ring, and return those that arrive."""
        if self.count == 1:
            return values
        target, source = (self._ranks[(self._place + each) % self.count] for each in (step, -step))
        arrived = np.empty(values.shape)
        self._comm.Sendrecv(np.ascontiguousarray(values), target, recvbuf=arrived, source=source)
        return arrived

    def turned(self, spectrum: Any, cut: int, joined: int, length: int) -> Any:
        """With the axis `cut` shared out, and the axis `joined` at its whole `length`."""
        if self.count == 1:
            return spectrum
        ends = np.arange(self.count + 1)
        parts = np.split(spectrum, ends[1:-1] * spectrum.shape[cut] // self.count, cut)
        shapes = np.tile(parts[self._place].shape, (self.count, 1))
        shapes[:, joined] = np.diff(ends * length // self.count)
        # A rank's own part stays where it is.
        own, parts[self._place], shapes[self._place] = parts[self._place], spectrum[:0], 0
        sent, received = np.zeros((2, self._comm.size), dtype=int)
        sent[self._ranks], received[self._ranks] = [x.size for x in parts], shapes.prod(axis=1)
        leaving, arrived = (np.empty(x.sum(), spectrum.dtype) for x in (sent, received))
        for part, place in zip(parts, np.split(leaving, sent[self._ranks].cumsum()), strict=False):
            place.reshape(part.shape)[:] = part
        self._comm.Alltoallv([leaving, sent], [arrived, received])
        pieces = [*map(np.reshape, np.split(arrived, received[self._ranks].cumsum()), shapes)]
        pieces[self._place] = own
        return np.concatenate(pieces, axis=joined)
