"""How a material tells a solver that its strength is falling.

Where it falls, strain gathers in a band as narrow as the mesh allows, and the solution is no longer
unique. A material that can soften keeps count in its state, and solvers stop at `LIMIT`.
"""

import numpy as np

from duhem.base.arrays import Array
from duhem.material.equations.expr import Sym, frozen, maximum
from duhem.material.equations.variables import Declarations

NAME = "strength_loss"
LIMIT = 0.02
"""Until then, a band and a uniform flow carry the same load to within about this share."""


def strength_lost(material: object, state: Array) -> Array:
    """(n,) from the states of n points. It is zero if the material cannot soften."""
    place = getattr(material, "state_variables", {}).get(NAME)
    return np.zeros(len(state)) if place is None else state[:, place.start]


def strength_loss(declared: Declarations, fall: Sym) -> dict[str, Sym]:
    """Declare it, and give its new value: the share of its strength that the point has lost since
    it last hardened past its peak. `fall` is that of this step, and is negative if it hardens."""
    return {NAME: frozen(maximum(declared.internal(NAME) + fall, 0))}
