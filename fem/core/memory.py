"""How much memory a job has, and how many ranks it takes to hold a problem."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

import psutil
from mpi4py import MPI

from duhem.base.errors import InputError
from duhem.base.parallel import Comm

_GROUPS, _MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""Those of control groups, by the controller's name. Version 2 names none."""


@dataclass(frozen=True)
class Resources:
    """The number of a job's ranks, and the free bytes of the rank that has least."""

    ranks: int
    memory: float

    @classmethod
    def of(cls, comm: Comm) -> "Resources":
        """Collective."""
        machine = comm.Split_type(MPI.COMM_TYPE_SHARED)
        used = machine.allreduce(psutil.Process().memory_info().rss)
        free = min(psutil.virtual_memory().available, _job_limit() - used) / machine.size
        machine.Free()
        return cls(comm.size, max(0.0, min(comm.allgather(free))))

    def ranks_for(self, total: float, most: int, source: str) -> int:
        """The fewest ranks that hold a cell of so many bytes. Raises InputError past `most`."""
        if total >= (ranks := min(self.ranks, most)) * self.memory:
            raise InputError(
                f"{source}: this cell needs about {total / 1e9:,.1f} GB of memory, and "
                f"{ranks * self.memory / 1e9:,.1f} GB is free for it. Make it smaller, ask for "
                "more, or split it over more machines with mpiexec."
            )
        return math.ceil(total / self.memory)


def _job_limit() -> float:
    """The bytes that Slurm, or a container or any other control group, allows on this machine."""
    env = os.environ
    by_core = int(env.get("SLURM_MEM_PER_CPU", 0)) * int(env.get("SLURM_CPUS_ON_NODE", 0))
    limits = [2**20 * (by_core or int(env.get("SLURM_MEM_PER_NODE", 0))) or math.inf]
    for line in _GROUPS.read_text().splitlines() if _GROUPS.exists() else []:
        _, controller, name = line.split(":", 2)
        if controller in _LIMIT_FILES:
            group = Path(name.lstrip("/"))
            for place in (group, *group.parents):
                file = _MOUNT / controller / place / _LIMIT_FILES[controller]
                if os.access(file, os.R_OK) and (text := file.read_text().strip()).isdecimal():
                    limits.append(int(text))
    return min(limits)
