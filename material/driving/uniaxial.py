"""Uniaxial stress along the first axis: the rest of F follows from faces that are free."""

import numpy as np

from duhem.base.arrays import Array
from duhem.material.contract import Material

FREE = np.array([[False, True, True], [False, True, True], [False, False, True]])
"""The entries of F that are solved for. The axis of the load does not turn, and when the same
entries of P vanish, S11 is the only stress. An isotropic material leaves F diagonal."""


def young_modulus(material: Material) -> float:
    """The first slope of uniaxial stress, in no time."""
    step = material.update(np.eye(3)[None], material.initial_state(1), 0)
    moving = np.append(0, np.flatnonzero(FREE))
    return float(1 / np.linalg.inv(step.dP_dF.reshape(9, 9)[np.ix_(moving, moving)])[0, 0])


def next_guess(before: Array, stretch: Array) -> Array:
    """F at these (n,) stretches, from the (n, 3, 3) F of the step before at the same volume."""
    return before * ((stretch / before[:, 0, 0])[:, None] ** [1, -0.5, -0.5])[:, None]
