"""Grains: the small crystals of lattice.py in parallel, each on a learned map of the strain.

The yield surface of a few real grains has too many features to be learned from fifty paths. With
the lattice given, those features follow from a few orientations.
"""

import numpy as np
import torch

from duhem.material.data.scales import Scales
from duhem.material.equations.copies import Copies, copy_parameters
from duhem.material.equations.expr import Sym, exp, flatten
from duhem.material.equations.step import STRAIN, Equations
from duhem.material.equations.strain_measures import Kinematics, components
from duhem.material.equations.variables import Variable, numbered
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.frameworks.parts.equilibrium import elastic_share, linear_energy
from duhem.material.frameworks.parts.flow import typical_rate
from duhem.material.frameworks.tensor import lattice
from duhem.material.record.architecture import Architecture
from duhem.material.tensors import MANDEL, unpack

MODULI = "grains.modulus_offsets"
"""The weights that are the logarithms of the grains' shares of the stiffness."""
_DISTORTION, _SCATTER = 0.2, 0.3
"""The factors on weights that set grains apart. Under training's prior, turns are then cheapest."""
_FLOOR = 1 / 8
"""The share of the first yield strain that is fixed, which leaves a real elastic range."""


def copies(registry: Registry, architecture: Architecture, scales: Scales) -> Copies:
    count, now = architecture.grains, Kinematics(STRAIN)
    equilibrium = linear_energy(registry, scales, now, elastic_share(architecture.flow, scales))
    registry = registry.part("grains")

    def scattered(name: str, first: float, freedom: float = _SCATTER) -> Sym:
        offsets = registry.free(f"{name}_offsets", np.zeros(count))
        return registry.positive(name, [first]) * exp(freedom * offsets)

    axes = torch.nn.functional.normalize(torch.randn(count, 4, dtype=torch.float64)).numpy()
    turns = registry.fixed("axes", axes) + 0.5 * registry.free("turns", np.zeros((count, 4)))
    maps = np.eye(5) + _DISTORTION * registry.free("distortions", np.zeros((count, 5, 5)))
    maps = maps @ np.array([_turn(quaternion) for quaternion in turns])
    # Most cubic metals are softer in stretch than in shear.
    maps[:, :2] *= registry.positive("softness", [0.8])

    strain = registry.fixed("strain_scale", 0.4 * scales.range.shape * scales.elastic_share)
    yields = strain * (_FLOOR + scattered("threshold", 1 - _FLOOR))
    shear = registry.fixed("shear_scale", scales.shear / count)
    rate = registry.fixed("rate_scale", typical_rate(scales) * scales.range.shape)
    numbers = {
        "modulus": shear * scattered("modulus", 1.2, freedom=1) * yields * yields,
        "limit": scattered("hardening", 3),
        "pace": registry.positive("pace", [0.07]) * yields,
        "rate": rate * registry.positive("rate", [1e-4]) / yields,
        "drag": scattered("drag", 0.2),
    }
    numbers["pace"] /= registry.fixed("slip_scale", scales.path_length)
    parameters = np.column_stack(
        [maps.reshape(count, 25) * (1 / yields)[:, None], *numbers.values()]
    )
    leaves = copy_parameters(parameters.shape[1])
    one = lattice.step(leaves[:25].reshape(5, 5), **dict(zip(numbers, leaves[25:], strict=True)))
    rest = Equations.hyperelastic(equilibrium, equilibrium=equilibrium)
    names = (Variable(f"grain_{i}", (*numbered(5), "slip")) for i in numbered(count))
    return Copies(rest, one, flatten(now.shape()), parameters, rest.state + names)


def _turn(quaternion: Sym) -> Sym:
    """(5, 5) how the rotation of a quaternion of any length turns a deviator's components."""
    w, v = quaternion[0], quaternion[1:]
    R = (w * w - v @ v) * np.eye(3) + 2 * np.outer(v, v)
    R += 2 * w * np.array([[0, -v[2], v[1]], [v[2], 0, -v[0]], [-v[1], v[0], 0]])
    R = R * (1 / (quaternion @ quaternion))
    units = unpack(np.eye(6) / MANDEL)
    basis = np.tensordot([components(unit) for unit in units], units, (0, 0))
    return np.array([components(R @ unit @ R.T) for unit in basis]).T
