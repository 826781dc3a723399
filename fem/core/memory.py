"""How much memory a job has, and how many ranks it takes to hold a problem."""

import math
from dataclasses import dataclass

import psutil
from mpi4py import MPI

from duhem.base.errors import InputError
from duhem.base.parallel import Comm


@dataclass(frozen=True)
class Need:
    """An upper estimate of a cell's memory, in bytes."""

    shared: float
    """What a team divides among its ranks."""
    each: float
    """What every rank holds, and uses while it reads the microstructure."""


@dataclass(frozen=True)
class Room:
    """The ranks of a job, and the free memory of the one that has least."""

    ranks: int
    memory: float

    @classmethod
    def of(cls, comm: Comm) -> "Room":
        """Collective."""
        machine = comm.Split_type(MPI.COMM_TYPE_SHARED)
        share = psutil.virtual_memory().available / machine.size
        machine.Free()
        return cls(comm.size, min(comm.allgather(share)))

    def ranks_for(self, need: Need, most: int, source: str) -> int:
        """The fewest ranks that can hold a cell, where at most `most` can share it."""
        ranks = min(self.ranks, most)
        if (total := need.shared + ranks * need.each) >= ranks * self.memory:
            raise InputError(
                f"{source}: this cell needs about {total / 1e9:,.1f} GB of memory, and "
                f"{ranks * self.memory / 1e9:,.1f} GB is free for it. Make it smaller, or split it "
                "over more machines with mpiexec."
            )
        return math.ceil(need.shared / (self.memory - need.each))
