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

    def spread(self, values: Array, padded: Array) -> None:
        """Fill it from the values at each rank's own nodes."""
        own = self._owned(padded)
        own[...] = values.reshape(own.shape)
        if self.ghost_rows:
            self.y.shift(padded[:, :, 0], -1, padded[:, :, -1])
        self.x.shift(padded[0], -1, padded[-1])

    def collected(self, padded: Array) -> Array:
        """Its own nodes, to which the ghosts that stand for them are added in place."""
        padded[0] += self.x.shift(padded[-1], 1, np.empty_like(padded[0]))
        if self.ghost_rows:
            padded[:, :, 0] += self.y.shift(padded[:, :, -1], 1, np.empty_like(padded[:, :, 0]))
        return self._owned(padded)

    def _owned(self, padded: Array) -> Array:
        return padded[:-1, :, : self.rows.stop - self.rows.start]


class Line:
    """The ranks whose pencils lie in a row with this one's."""

    def __init__(self, comm: Comm, ranks: NDArray[np.integer]) -> None:
        self._comm, self._ranks, self.count = comm, ranks.tolist(), len(ranks)
        self.place = self._ranks.index(comm.rank)

    def own(self, length: int) -> slice:
        return share(length, self.place, self.count)

    def parts(self, array: Any, axis: int) -> list[Any]:
        """Each rank's view, if they share out this axis."""
        before, length = (slice(None),) * axis, array.shape[axis]
        return [array[*before, share(length, k, self.count)] for k in range(self.count)]

    def shift(self, values: Array, step: int, room: Array) -> Array:
        """Send them so many ranks on, round the ring, and return the `room` for those that come."""
        target, source = (self._ranks[(self.place + each) % self.count] for each in (step, -step))
        if self.count == 1:
            room[...] = values
        else:
            self._swap([(target, values)], [(source, room)])
        return room

    def exchange(self, parts: list[Any], places: list[Any]) -> None:
        """Send each rank its part, and put the one that it sends in its place."""
        order = [(self.place + step) % self.count for step in range(1, self.count)]
        places[self.place][...] = parts[self.place]
        self._swap(*([(self._ranks[k], each[k]) for k in order] for each in (parts, places)))

    def _swap(self, leaving: list[tuple[int, Any]], arriving: list[tuple[int, Any]]) -> None:
        """Ranks with their arrays. Only one with gaps is copied on the way."""
        rooms = [x if x.flags.c_contiguous else np.empty(x.shape, x.dtype) for _, x in arriving]
        pairs, comm = list(zip(arriving, rooms, strict=True)), self._comm
        requests = [comm.Irecv(room, rank, _TAG) for (rank, _), room in pairs]
        requests += [comm.Isend(np.ascontiguousarray(x), rank, _TAG) for rank, x in leaving]
        MPI.Request.Waitall(requests)
        for (_, place), room in pairs:
            place[...] = room
