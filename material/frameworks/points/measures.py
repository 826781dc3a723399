"""The twelve measures of strain that points read: ln U, and what the Green strain has beyond it.

A metal flows in the first, and a stiff fibre stays inextensible in the second. Each half has five
components of shape and then the trace, in units of the data's largest strain.
"""

import numpy as np

from duhem.base.arrays import Array
from duhem.material.data.scales import Scales
from duhem.material.equations.expr import Sym
from duhem.material.equations.strain_measures import Kinematics, components
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.frameworks.parts.measures import strain_unit
from duhem.material.tensors import MANDEL, trace, unpack

MEASURES = 12


def strain_measures(registry: Registry, scales: Scales, now: Kinematics) -> Sym:
    logarithm = np.append(now.shape(), now.volume)
    beyond = np.append(components(now.E), now.E.trace()) - logarithm
    return np.append(logarithm, beyond) * (1 / strain_unit(registry, scales))


def stiff_strains(scales: Scales) -> Array:
    """(modes, 12) the strains whose halved squares are the energy of the data's stiff modes."""
    tensors = unpack(scales.stiff / MANDEL) / np.sqrt(scales.shear)
    green = np.vstack([components(tensors.transpose(1, 2, 0)), trace(tensors) / 3]).T
    return np.tile(green, 2)
