"""Moving the rows of arrays between ranks. Every function and method is collective."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from duhem.base.arrays import Array, Indices
from duhem.base.parallel import Comm

_TAG = 29_101
_ROWS = 1 << 16
"""How many rows of random numbers are drawn at once."""


class Route:
    """Takes each of this rank's rows to the rank that `ranks` names for it.

    Once it is made, only ranks that have rows for each other exchange messages.
    """

    def __init__(self, comm: Comm, ranks: Indices) -> None:
        self._comm, self._order = comm, np.argsort(ranks, kind="stable")
        self._place = np.argsort(self._order)
        sent = np.bincount(ranks, minlength=comm.size)
        comm.Alltoall(sent, received := np.empty_like(sent))
        self._sent, self._received, self._counts = _spans(sent), _spans(received), received
        self.arriving = int(received.sum())

    @property
    def senders(self) -> Indices:
        """The rank from which each row arrives. They arrive in that order."""
        return np.repeat(np.arange(self._comm.size), self._counts)

    def send(self, rows: NDArray[Any]) -> NDArray[Any]:
        return self._swap(rows.take(self._order, 0), self._sent, self._received, self.arriving)

    def reply(self, rows: NDArray[Any]) -> NDArray[Any]:
        """From an answer to each row that arrived, the answers to this rank's own."""
        given = np.ascontiguousarray(rows), self._received, self._sent, len(self._order)
        return self._swap(*given).take(self._place, 0)

    def _swap(
        self, rows: NDArray[Any], sent: dict[int, slice], received: dict[int, slice], count: int
    ) -> NDArray[Any]:
        arrived, comm = np.empty((count, *rows.shape[1:]), rows.dtype), self._comm
        requests = [comm.Irecv(arrived[span], rank, _TAG) for rank, span in received.items()]
        requests += [comm.Isend(rows[span], rank, _TAG) for rank, span in sent.items()]
        MPI.Request.Waitall(requests)
        return arrived


class GlobalRows:
    """Where each rank's rows lie in an array that no rank holds.

    For reading and writing, that array is cut into blocks of consecutive rows, one for each rank.
    """

    def __init__(self, comm: Comm, rows: Indices) -> None:
        """Ranks may share a row, if they have the same values in it."""
        self.comm, self.rows = comm, rows
        self.size: int = comm.allreduce(int(rows.max(initial=-1)), MPI.MAX) + 1
        self.block_size = each = -(-self.size // comm.size) or 1
        """That of all but the last blocks."""
        self.block = slice(*(min(self.size, each * (comm.rank + n)) for n in (0, 1)))
        self._route = Route(comm, rows // each)
        self._places = self._route.send(rows) - self.block.start

    def to_block(self, values: NDArray[Any]) -> NDArray[Any]:
        """This rank's block, from its own rows."""
        return _placed(self._route.send(values), self._places, self.block.stop - self.block.start)

    def to_slabs(
        self, values_at: Callable[[Indices | slice], NDArray[Any]], count: int
    ) -> Iterator[tuple[NDArray[Any], int]]:
        """`to_block` in so many runs of rows, each with the number of its first row.

        `values_at` gives some of this rank's own rows, in rising order. Each is asked for once.
        """
        if count == 1:
            yield self.to_block(values_at(slice(None))), self.block.start
            return
        length = -(-self.block_size // count)
        slabs = self.rows % self.block_size // length
        for slab in range(count):
            (own,), first = np.nonzero(slabs == slab), self.block.start + slab * length
            route = Route(self.comm, self.rows[own] // self.block_size)
            places, left = route.send(self.rows[own]) - first, max(0, self.block.stop - first)
            yield _placed(route.send(values_at(own)), places, min(length, left)), first

    def from_block(self, block: NDArray[Any]) -> NDArray[Any]:
        """This rank's own rows, from its block."""
        return self._route.reply(block[self._places])

    def random(self, seed: int, width: int) -> Array:
        """This rank's rows of normally distributed numbers."""
        generator, values = np.random.default_rng(seed), np.empty((len(self.rows), width))
        for start in range(0, self.rows.max(initial=-1) + 1, _ROWS):
            wanted = (self.rows >= start) & (self.rows < start + _ROWS)
            values[wanted] = generator.normal(size=(_ROWS, width))[self.rows[wanted] - start]
        return values


def ranks_among_all(comm: Comm, keys: Indices) -> Indices:
    """How many of the keys of all ranks are below each of these. None may be negative."""
    span = comm.allreduce(int(keys.max(initial=0)), MPI.MAX) // comm.size + 1
    route = Route(comm, keys // span)
    arrived = route.send(keys)
    return route.reply(np.argsort(np.argsort(arrived)) + comm.scan(len(arrived)) - len(arrived))


class Nodes:
    """The nodes of a rank: those that it owns, and after them copies of any rank's.

    A copy is a ghost, or a periodic image. The nodes of all ranks are numbered rank by rank.
    """

    def __init__(self, comm: Comm, owned: int, originals: Indices) -> None:
        """`originals` are the numbers of the nodes that are copied."""
        self.comm, self.owned, self.size = comm, owned, owned + len(originals)
        starts = np.cumsum([0, *comm.allgather(owned)])
        self.originals, self.first, self.total = originals, int(starts[comm.rank]), int(starts[-1])
        self.owners: Indices = np.searchsorted(starts, originals, "right") - 1
        """The rank that has the original of each copy."""
        self.route = Route(comm, self.owners)
        self.copied: Indices = self.route.send(originals) - self.first
        """The owned node of each copy that arrives by `route`."""
        self._is_alone = not (len(originals) or len(self.copied))
        # A node may have several copies, and each round takes one of them.
        self._rounds, left = list[tuple[Indices, Indices]](), np.arange(len(self.copied))
        while len(left):
            nodes, first = np.unique(self.copied[left], return_index=True)
            self._rounds.append((nodes, left[first]))
            left = np.delete(left, first)

    @property
    def numbers(self) -> Indices:
        return np.concatenate([self.first + np.arange(self.owned), self.originals])

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """Give the copies the rows of their originals, in place."""
        if not self._is_alone:
            values[self.owned :] = self.route.reply(values.take(self.copied, 0))
        return values

    def collect(self, values: NDArray[Any], join: np.ufunc = np.add) -> NDArray[Any]:
        """Add the rows of the copies to their originals, in place, and return the owned rows."""
        if not self._is_alone:
            arrived = self.route.send(values[self.owned :])
            for nodes, places in self._rounds:
                values[nodes] = join(values.take(nodes, 0), arrived.take(places, 0))
        return values[: self.owned]

    def everywhere(self, own: NDArray[Any]) -> NDArray[Any]:
        """From the owned rows, a new array of all."""
        values = np.empty((self.size, *own.shape[1:]), own.dtype)
        values[: self.owned] = own
        return self.spread(values)


def _placed(rows: NDArray[Any], places: Indices, count: int) -> NDArray[Any]:
    placed = np.empty((count, *rows.shape[1:]), rows.dtype)
    placed[places] = rows
    return placed


def _spans(counts: Indices) -> dict[int, slice]:
    """The rows of each rank that has any."""
    ends = np.cumsum(counts)
    return {int(k): slice(ends[k] - counts[k], ends[k]) for k in np.flatnonzero(counts)}
