"""How the ranks divide an RVE job: into teams, each of which holds one cell."""

from collections.abc import Iterator
from contextlib import contextmanager

from mpi4py import MPI

from duhem.base.parallel import Comm


@contextmanager
def team_of(comm: Comm, teams: int, most: int) -> Iterator[Comm | None]:
    """This rank's team, of at most `most` consecutive ranks, or None if it is left over."""
    active = min(comm.size, teams * most)
    team = comm.Split(comm.rank * teams // active if comm.rank < active else MPI.UNDEFINED)
    yield team or None
    if team:
        team.Free()
