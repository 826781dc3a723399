"""More polyconvex terms of an equilibrium energy, for rubber and soft tissue.

Functions of tr C̄ and tr C̄⁻¹ cannot tell tension from compression until the strain is large. Norms
of higher powers of C̄ can, as Ogden's terms with large exponents do.
"""

import numpy as np

from duhem.material.data.scales import Scales
from duhem.material.equations.expr import Sym, evaluate, flatten
from duhem.material.equations.step import STRAIN
from duhem.material.equations.strain_measures import Kinematics
from duhem.material.frameworks.networks.isnn import ISNN
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.tensors import green_strain, pack, stretch

_ROOT_BULK = np.array([1 / 6, 2 / 3, 0, 1 / 3])
"""The bulk moduli of `Kinematics.roots`, beside 2G = 1."""
_ONSETS = (1.0, 3.0, 6.0)
"""A unit that is shifted this far grows like an exponential, and then goes on straight."""


def stiffening_energy(
    registry: Registry, scales: Scales, now: Kinematics, share: float
) -> tuple[Sym, Sym]:
    """The energy, and the bulk modulus that it lacks at rest to have the data's Poisson's ratio."""
    shear = registry.fixed("stiffening_scale", share * scales.shear) * registry.gate("stiffening")
    roots = registry.positive("root_moduli", [0.05, 0.05, 0.15, 0.15])
    lacking = np.maximum(scales.bulk / scales.shear - _ROOT_BULK, 0)
    energy, bulk = roots @ now.roots(), roots @ registry.fixed("root_bulk_ratios", lacking)
    for side, name in enumerate(("stretch", "area")):
        sizes = registry.fixed(f"{name}_scales", _largest(scales, side))
        functions = now.norms()[side]
        moduli = registry.positive(f"{name}_moduli", np.full(len(functions), 0.02))
        potential = registry.potential(name, _network(len(functions)))
        unit = registry.fixed("stiffening_unit", max(scales.range.shape, 1e-3) ** 2 / 2)
        # Beyond the data the network goes on straight, and a rubber does not.
        scaled, growth = functions / sizes, registry.positive(f"{name}_growth", [0.1, 0.1])
        nonlinear = potential(scaled) + (growth[0] + growth[1] * scaled[0]) * scaled[0] ** 2
        energy += moduli @ functions + unit * nonlinear
        at_rest = (moduli + unit * potential.gradient(np.zeros(len(sizes))) / sizes).sum()
        bulk += registry.fixed("bulk_ratio", scales.bulk / scales.shear) * at_rest
    return shear * energy, shear * bulk


def _largest(scales: Scales, side: int) -> list[float]:
    """The norms at the data's longest stretch, or at its shortest."""
    extreme = max(scales.principal[side], 0.4 * scales.range.shape, 1e-3) * (1 - 2 * side)
    strain = pack(green_strain(stretch(extreme * np.diag([1, -0.5, -0.5]))))
    return evaluate(flatten(Kinematics(STRAIN).norms()[side]), {"strain": strain})


def _network(inputs: int) -> ISNN:
    network = ISNN(convex_monotone=inputs, width=len(_ONSETS), layers=1, gain=0.03)
    network.spread(_ONSETS, _ONSETS)
    return network
