"""MPI where it is installed, and errors that reach every rank."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, TypeVar

from duhem.material.errors import InputError, WorkError

T = TypeVar("T")

Comm = Any
"""An mpi4py communicator, or `Alone`."""

Progress = Callable[[float, str], None]
"""Told the fraction of a job that is done, and a few words on where it stands."""


def silent(fraction: float, status: str) -> None:
    """The `Progress` that shows nothing."""


class Alone:
    """The communicator of a single process, for installations without mpi4py."""

    rank = 0
    size = 1

    def allgather(self, value: T) -> list[T]:
        return [value]

    def allreduce(self, value: T) -> T:
        return value

    def bcast(self, value: T, root: int = 0) -> T:
        return value


def world() -> Comm:
    if find_spec("mpi4py") is None:
        return Alone()
    from mpi4py import MPI

    return MPI.COMM_WORLD


@contextmanager
def together(comm: Comm) -> Iterator[None]:
    """Run a block that does not communicate. If it fails on one rank, it fails on all."""
    failure: Exception | None = None
    try:
        yield
    except (InputError, WorkError) as error:
        failure = error
    except OSError as error:
        failure = WorkError(str(error))
    for first in comm.allgather(failure):
        if first is not None:
            raise first


def on_root(comm: Comm, job: Callable[[], T]) -> T:
    """Run `job` on rank 0 alone, and give every rank its result or its error."""
    result = None
    with together(comm):
        if comm.rank == 0:
            result = job()
    shared: T = comm.bcast(result, root=0)
    return shared
