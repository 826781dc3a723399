"""The twelve measures of strain that points read: ln U, and what the Green strain has beyond it.

A metal flows in the first, and a stiff fibre stays inextensible in the second. Each half has five
components of shape and then the trace, in units of the data's largest strain.

A cell's phases turn and stretch by more than the whole does, which bends its response at second
order, and differently in each direction. So the shape of ln U gains a learned quadratic form of
itself, which levels off at large strains. The two halves still add up to the Green strain.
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
_PAIRS = np.triu_indices(5)


def strain_measures(registry: Registry, scales: Scales, now: Kinematics) -> Sym:
    shape = now.shape()
    products = np.outer(shape, shape * (1 / (1 + shape @ shape)))[_PAIRS]
    bent = shape + registry.free("measures.bending", np.zeros((5, len(products)))) @ products
    logarithm = np.append(bent, now.volume)
    beyond = np.append(components(now.E), now.E.trace()) - logarithm
    return np.append(logarithm, beyond) * (1 / strain_unit(registry, scales))


def stiff_strains(scales: Scales) -> Array:
    """(modes, 12) the strains whose halved squares are the energy of the data's stiff modes."""
    tensors = unpack(scales.stiff / MANDEL) / np.sqrt(scales.shear)
    green = np.vstack([components(tensors.transpose(1, 2, 0)), trace(tensors) / 3]).T
    return np.tile(green, 2)
