"""Moving the rows of arrays between ranks. Every function and method is collective."""

import math
from functools import cache
from typing import Any

import numpy as np
from mpi4py import MPI
from mpi4py.util.dtlib import from_numpy_dtype
from numpy.typing import NDArray
from petsc4py import PETSc

from duhem.base.arrays import Array, Indices
from duhem.base.parallel import Comm

_COLUMNS, _ROWS = 16, 1 << 16
"""How much of a large array is worked on at once."""


class Route:
    """Takes each of this rank's rows to the rank that `ranks` names for it."""

    def __init__(self, comm: Comm, ranks: Indices) -> None:
        self._comm, self._order = comm, np.argsort(ranks, kind="stable")
        self._sent = np.bincount(ranks, minlength=comm.size)
        self._received = np.empty_like(self._sent)
        comm.Alltoall(self._sent, self._received)

    @property
    def senders(self) -> Indices:
        """The rank from which each row arrives. They arrive in that order."""
        return np.repeat(np.arange(self._comm.size), self._received)

    def send(self, rows: NDArray[Any]) -> NDArray[Any]:
        return self._swap(rows[self._order], self._sent, self._received)

    def reply(self, rows: NDArray[Any]) -> NDArray[Any]:
        """From an answer to each row that arrived, the answers to this rank's own."""
        answers = self._swap(np.ascontiguousarray(rows), self._received, self._sent)
        answers[self._order] = answers.copy()
        return answers

    def _swap(self, rows: NDArray[Any], sent: Indices, received: Indices) -> NDArray[Any]:
        arrived = np.empty((received.sum(), *rows.shape[1:]), rows.dtype)
        if unit := _row_type(rows):
            self._comm.Alltoallv([rows, sent, unit], [arrived, received, unit])
        return arrived


class GlobalRows:
    """Where each rank's rows lie in an array that no rank holds.

    For reading and writing, that array is cut into blocks of consecutive rows, one for each rank.
    """

    def __init__(self, comm: Comm, rows: Indices) -> None:
        """Ranks may share a row, if they have the same values in it."""
        self.comm, self.rows = comm, rows
        self.size: int = comm.allreduce(int(rows.max(initial=-1)), MPI.MAX) + 1
        each = -(-self.size // comm.size) or 1
        self.block = slice(*(min(self.size, each * (comm.rank + n)) for n in (0, 1)))
        self._route = Route(comm, rows // each)
        self._places = self._route.send(rows) - self.block.start

    def to_block(self, values: NDArray[Any]) -> NDArray[Any]:
        """This rank's block, from its own rows."""
        shape = values.shape[1:]
        flat = values.reshape(len(values), math.prod(shape))
        block = np.zeros((self.block.stop - self.block.start, flat.shape[1]), values.dtype)
        for start in range(0, flat.shape[1], _COLUMNS):
            part = slice(start, start + _COLUMNS)
            block[self._places, part] = self._route.send(flat[:, part])
        return block.reshape(len(block), *shape)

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
    `close` must be called.
    """

    def __init__(self, comm: Comm, owned: int, originals: Indices) -> None:
        """`originals` are the numbers of the nodes that are copied."""
        self.comm, self.owned, self.size = comm, owned, owned + len(originals)
        self.starts: Indices = np.cumsum([0, *comm.allgather(owned)])
        """The first number of each rank, and then the count of all."""
        self.originals, self.first = originals, int(self.starts[comm.rank])
        self.total = int(self.starts[-1])
        self.owners: Indices = np.searchsorted(self.starts, originals, "right") - 1
        """The rank that has the original of each copy."""
        self._forest = None
        if comm.allreduce(len(originals)):
            places = np.column_stack([self.owners, originals - self.starts[self.owners]])
            self._forest = PETSc.SF().create(comm)
            self._forest.setGraph(owned, None, places.astype(PETSc.IntType))

    @property
    def numbers(self) -> Indices:
        return np.concatenate([self.first + np.arange(self.owned), self.originals])

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """Give the copies the rows of their originals, in place."""
        if self._forest is not None:
            given = _row_type(values), values[: self.owned], values[self.owned :], MPI.REPLACE
            self._forest.bcastBegin(*given)
            self._forest.bcastEnd(*given)
        return values

    def collect(self, values: NDArray[Any], op: MPI.Op = MPI.SUM) -> NDArray[Any]:
        """Add the rows of the copies to their originals, in place, and return the owned rows."""
        if self._forest is not None:
            given = _row_type(values), values[self.owned :], values[: self.owned], op
            self._forest.reduceBegin(*given)
            self._forest.reduceEnd(*given)
        return values[: self.owned]

    def everywhere(self, own: NDArray[Any]) -> NDArray[Any]:
        """From the owned rows, a new array of all."""
        values = np.empty((self.size, *own.shape[1:]), own.dtype)
        values[: self.owned] = own
        return self.spread(values)

    def close(self) -> None:
        if self._forest is not None:
            self._forest.destroy()


def _row_type(rows: NDArray[Any]) -> MPI.Datatype | None:
    width = math.prod(rows.shape[1:])
    return _contiguous(rows.dtype, width) if width else None


@cache
def _contiguous(dtype: np.dtype[Any], width: int) -> MPI.Datatype:
    return from_numpy_dtype(dtype).Create_contiguous(width).Commit()
