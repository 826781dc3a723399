"""MPI where it is installed, and errors that reach every rank."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, TypeVar

from duhem.base.errors import InputError, WorkError

T = TypeVar("T")

Comm = Any
"""An mpi4py communicator, or `Alone`."""

_SIZES = (
    "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "FLUX_JOB_SIZE",
    "SLURM_STEP_NUM_TASKS",
)  # fmt: skip
"""Where launchers tell how many tasks they started. One that runs inside another comes first."""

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

    def gather(self, value: T) -> list[T]:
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


def require_joined() -> None:
    """Refuse to be one of several tasks that a launcher started, but that MPI has not joined."""
    env = os.environ
    told = [int(env[name]) for name in _SIZES if env.get(name, "").isdecimal()]
    # Under `srun --pty` only the first task runs. A batch script is task 0, whatever SLURM_NTASKS.
    tasks = told[0] if told and "SLURM_PTY_PORT" not in env else 1
    if not told and env.get("SLURM_PROCID", "0") != "0":
        tasks = int(env.get("SLURM_NTASKS", 2))
    if tasks > 1 and not env.get("DUHEM_ALONE") and world().size == 1:
        raise InputError(
            f"A launcher started {tasks} tasks, but MPI has not joined them, so each would do the "
            "whole job on the same output. Start them with the mpiexec of duhem's environment, or "
            "with `srun --mpi=pmi2`. If each task has an output of its own, set DUHEM_ALONE=1."
        )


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


def dealt(comm: Comm, pieces: Iterable[T]) -> T:
    """Give each rank one of rank 0's pieces, in their order. Rank 0 has two at a time."""
    if comm.rank:
        own: T = comm.recv(source=0)
        return own
    own = next(others := iter(pieces))
    for rank, piece in enumerate(others, 1):
        comm.send(piece, rank)
    return own


def on_root(comm: Comm, job: Callable[[], T]) -> T:
    """Run `job` on rank 0 alone, and give every rank its result or its error."""
    result = None
    with together(comm):
        if comm.rank == 0:
            result = job()
    shared: T = comm.bcast(result, root=0)
    return shared
