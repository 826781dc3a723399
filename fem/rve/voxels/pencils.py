"""A periodic grid cut along x and y into pencils, one for each rank. Few ranks take whole slabs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from duhem.base.arrays import Array
from duhem.base.parallel import Comm

_TAG = 29_102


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
        parts = self._parts(spectrum, cut)
        shape = list(parts[self._place].shape)
        shape[joined] = length
        result = np.empty(shape, spectrum.dtype)
        places, requests, gapped = self._parts(result, joined), [], []
        for step in range(1, self.count):
            source, target = (self._place - step) % self.count, (self._place + step) % self.count
            if not (room := places[source]).flags.c_contiguous:
                gapped.append((places[source], room := np.empty(room.shape, room.dtype)))
            requests += [
                self._comm.Irecv(room, self._ranks[source], _TAG),
                self._comm.Isend(np.ascontiguousarray(parts[target]), self._ranks[target], _TAG),
            ]
        places[self._place][...] = parts[self._place]
        MPI.Request.Waitall(requests)
        for place, room in gapped:
            place[...] = room
        return result

    def _parts(self, array: Any, axis: int) -> list[Any]:
        """Each rank's view."""
        before, length = (slice(None),) * axis, array.shape[axis]
        return [array[*before, share(length, k, self.count)] for k in range(self.count)]
