"""How much memory a job has, and how many ranks it takes to hold a problem."""

import math
from dataclasses import dataclass

import psutil
from mpi4py import MPI

from duhem.base.errors import InputError
from duhem.base.parallel import Comm


@dataclass(frozen=True)
class MemoryEstimate:
    """An upper estimate of a periodic cell's memory, in bytes."""

    divided: float
    """The part that the ranks of a team divide among themselves."""
    per_rank: float
    """The part that every rank holds in full, or needs while it reads the microstructure."""


@dataclass(frozen=True)
class Resources:
    """The number of a job's ranks, and the free bytes of the rank that has least."""

    ranks: int
    memory: float

    @classmethod
    def of(cls, comm: Comm) -> "Resources":
        """Collective."""
        machine = comm.Split_type(MPI.COMM_TYPE_SHARED)
        free = psutil.virtual_memory().available / machine.size
        machine.Free()
        return cls(comm.size, min(comm.allgather(free)))

    def ranks_for(self, estimate: MemoryEstimate, most: int, source: str) -> int:
        """The fewest ranks that can hold a cell. Raises InputError if `most` ranks cannot."""
        ranks = min(self.ranks, most)
        if (total := estimate.divided + ranks * estimate.per_rank) >= ranks * self.memory:
            raise InputError(
                f"{source}: this cell needs about {total / 1e9:,.1f} GB of memory, and "
                f"{ranks * self.memory / 1e9:,.1f} GB is free for it. Make it smaller, or split it "
                "over more machines with mpiexec."
            )
        return math.ceil(estimate.divided / (self.memory - estimate.per_rank))
