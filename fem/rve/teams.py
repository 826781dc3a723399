"""How the ranks divide an RVE job: into teams, each of which holds one cell."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mpi4py import MPI

from duhem.base.parallel import Comm
from duhem.fem.mesh.partition import start_of


@contextmanager
def team_of(comm: Comm, teams: int, usable: Callable[[int], int]) -> Iterator[Comm | None]:
    """This rank's team of consecutive ranks, or None if it is left over.

    `usable` says how many of so many ranks can share a cell.
    """
    number = comm.rank * teams // comm.size
    first, end = (start_of(each, teams, comm.size) for each in (number, number + 1))
    team = comm.Split(number if comm.rank - first < usable(end - first) else MPI.UNDEFINED)
    yield team or None
    if team:
        team.Free()
