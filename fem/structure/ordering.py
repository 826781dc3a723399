"""Values on cells and nodes, in an order that does not depend on the number of ranks."""

from typing import Any

import numpy as np
from dolfinx import fem
from numpy.typing import NDArray

from duhem.base.arrays import Indices
from duhem.base.parallel import Comm
from duhem.fem.structure.domain import Domain


class GlobalRows:
    """Where each rank's rows lie in a global array on rank 0. Every method is collective."""

    def __init__(self, comm: Comm, rows: Indices) -> None:
        """Ranks may share a row, if they have the same values in it."""
        self._comm, self.rows, self._everyone = comm, rows, comm.gather(rows)
        self.size: int = max(comm.allgather(int(rows.max(initial=-1)))) + 1

    def gather(self, values: NDArray[Any]) -> NDArray[Any]:
        """The whole array on rank 0, and an empty one on the others."""
        shape, comm = values.shape[1:], self._comm
        if comm.rank:
            comm.Send(np.ascontiguousarray(values), 0)
            return np.empty((0, *shape), values.dtype)
        whole = np.empty((self.size, *shape), values.dtype)
        whole[self.rows] = values
        # One piece at a time, through one buffer: fresh memory costs more than the copying.
        buffer = np.empty((max(map(len, self._everyone[1:]), default=0), *shape), values.dtype)
        for rank, rows in enumerate(self._everyone[1:], 1):
            comm.Recv(buffer[: len(rows)], rank)
            whole[rows] = buffer[: len(rows)]
        return whole

    def scatter(self, whole: NDArray[Any] | None) -> NDArray[Any]:
        """This rank's rows of the array that rank 0 gives."""
        pieces = None if whole is None else [whole[rows] for rows in self._everyone]
        return np.asarray(self._comm.scatter(pieces))


class Ordering:
    """Cells as in the mesh file, and the nodes of a space in the order of their first use."""

    def __init__(self, domain: Domain, space: fem.FunctionSpace) -> None:
        """Collective."""
        # The mesh's own communicator keeps these messages apart from the caller's.
        comm, shared = space.mesh.comm, space.dofmap.index_map
        self.cells = GlobalRows(comm, domain.cell_numbers)
        here = shared.local_to_global(np.arange(shared.size_local + shared.num_ghosts, dtype="i4"))
        first_use = np.unique(self.cells.gather(here[space.dofmap.list]), return_index=True)[1]
        numbers = None if comm.rank else np.argsort(np.argsort(first_use))
        self.nodes = GlobalRows(comm, GlobalRows(comm, here).scatter(numbers))
