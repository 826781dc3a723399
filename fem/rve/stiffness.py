"""The homogenised stiffness of a periodic cell."""

import numpy as np

from duhem.base.arrays import Array
from duhem.fem.rve.cell import Cell
from duhem.material.tensors import pack, unpack

_ACCURACY = 1e-5


def cell_stiffness(cell: Cell, temperature: float) -> Array | None:
    """(6, 6) at rest and in a step of no time, by engineering shears. Collective.

    None if the solver fails, as it may where a porous cell is a mechanism.
    """
    held, columns = np.zeros(9, dtype=bool), []
    with cell.loading(held, temperature) as solver:
        if cell.forces(np.zeros(cell.size), 0.0, temperature, True) is None:
            return None
        for strain in unpack(np.diag([1, 1, 1, 0.5, 0.5, 0.5])):
            x = np.append(np.zeros(cell.size - 9), strain)
            change = solver.solve(-cell.multiply(x)[cell.unknowns(held)], _ACCURACY, 0.0)
            if change is None:
                return None
            columns.append(pack(cell.multiply(x + change)[-9:].reshape(3, 3)) / cell.volume)
    return np.transpose(columns)
