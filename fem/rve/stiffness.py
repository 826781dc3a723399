"""The homogenised stiffness of a periodic cell."""

import numpy as np

from duhem.base.arrays import Array
from duhem.fem.core.reductions import sum_in_place
from duhem.fem.rve.cell import Cell
from duhem.material.tensors import unpack

_ACCURACY = 1e-5


def cell_stiffness(cell: Cell, temperature: float) -> Array | None:
    """(6, 6) at rest and in a step of no time, by engineering shears. Collective.

    None if the solver fails, as it may where a porous cell is a mechanism.
    """
    held, fields = np.zeros(9, dtype=bool), []
    with cell.loading(held, temperature) as solver:
        if cell.forces(np.zeros(cell.size), 0.0, temperature, True) is None:
            return None
        for strain in unpack(np.diag([1, 1, 1, 0.5, 0.5, 0.5])):
            x = np.append(np.zeros(cell.size - 9), strain)
            change = solver.solve(-cell.multiply(x)[cell.unknowns(held)], _ACCURACY, 0.0)
            if change is None:
                return None
            fields.append(x + change)
        # The work between two fields has only the square of their errors. Each rank has all of F̄.
        own = slice(None if cell.comm.rank == 0 else -9)
        work = [[x[own] @ forces[own] for x in fields] for forces in map(cell.multiply, fields)]
    return sum_in_place(cell.comm, np.array(work)).T / cell.volume
