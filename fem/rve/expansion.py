"""The homogenised thermal expansion of a periodic cell."""

import numpy as np

from duhem.base.arrays import Array
from duhem.fem.rve.cell import Cell
from duhem.fem.rve.homogenisation import follow
from duhem.material.data.control import UPPER
from duhem.material.data.loading import LoadPath

_WARMER = 0.125
"""Kelvin: too little for anything to flow, and enough to stand clear of rounding."""
_TOLERANCE = 1e-8


def cell_expansion(cell: Cell, temperature: float) -> Array:
    """(3, 3) the strain per kelvin of the free cell, when it is suddenly warmed. Collective."""
    rest, temperatures = np.tile(np.eye(3), (2, 1, 1)), temperature + np.array([0, _WARMER])
    path = LoadPath(np.zeros(2), rest, UPPER, temperature=temperatures)
    strain = follow(cell, path, _TOLERANCE, 0, lambda done: None).data.F[-1] - np.eye(3)
    return np.asarray((strain + strain.T) / (2 * _WARMER))
