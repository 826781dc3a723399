"""Values on cells and nodes, in an order that does not depend on the number of ranks."""

import numpy as np
from dolfinx import fem

from duhem.fem.core.exchange import GlobalRows, Nodes, ranks_among_all
from duhem.fem.structure.domain import Domain


class Ordering:
    """Cells as in the mesh file, and the nodes of a space in the order of their first use."""

    def __init__(self, domain: Domain, space: fem.FunctionSpace) -> None:
        """Collective."""
        # The mesh's own communicator keeps these messages apart from the caller's.
        comm, layout, cells = space.mesh.comm, space.dofmap.index_map, space.dofmap.list
        self.shared = Nodes(comm, layout.size_local, np.array(layout.ghosts))
        self.cells = GlobalRows(comm, domain.cell_numbers)
        uses = domain.cell_numbers[:, None] * cells.shape[1] + np.arange(cells.shape[1])
        first_use = np.full(self.shared.size, np.iinfo(np.int64).max)
        np.minimum.at(first_use, cells.ravel(), uses.ravel())
        numbers = ranks_among_all(comm, self.shared.collect(first_use, np.minimum))
        self.nodes = GlobalRows(comm, self.shared.everywhere(numbers))
