"""The equilibrium energy: polyconvex, stress-free at rest and never negative, for any weights."""

import numpy as np

from duhem.material.data.scales import Scales
from duhem.material.equations.expr import Sym
from duhem.material.equations.strain_measures import Kinematics
from duhem.material.frameworks.networks.isnn import ISNN
from duhem.material.frameworks.networks.registry import Registry


def volume_scale(scales: Scales) -> float:
    # Energies of smaller strains are lost in rounding, which a network would amplify.
    return max(scales.range.expansion, -scales.range.compression, 1e-3)


def linear_energy(
    registry: Registry, scales: Scales, now: Kinematics, share: float, bulk_share: float = 1
) -> Sym:
    """A positive combination of the polyconvex functions, which starts with these shares of the
    shear and the bulk modulus."""
    return sum(_linear_parts(registry, scales, now, share, bulk_share))


def _linear_parts(
    registry: Registry, scales: Scales, now: Kinematics, share: float, bulk_share: float
) -> tuple[Sym, Sym]:
    shape, mixed, volume = now.polyconvex()
    shear = registry.fixed("shear_scale", scales.shear)
    bulk = registry.fixed("bulk_scale", scales.bulk)
    energy = shear * (registry.positive("shape_moduli", [0.6 * share, 0.2 * share]) @ shape)
    energy += shear * (registry.positive("mixed_moduli", [0.05 * share] * 2) @ mixed)
    return energy, bulk * (registry.positive("volume_moduli", [bulk_share / 3] * 3) @ volume)


def bulk_energy(registry: Registry, scales: Scales, now: Kinematics, shear: Sym) -> Sym:
    """The energy of volume that makes the given Poisson's ratio, beside 2G = `shear`."""
    bulk = registry.fixed("bulk_ratio", scales.bulk / scales.shear) * shear
    return bulk * volume_energy(now)


def volume_energy(now: Kinematics) -> Sym:
    """With a bulk modulus of 1."""
    return now.polyconvex()[2].sum() / 3


def equilibrium_energy(
    registry: Registry, scales: Scales, now: Kinematics, share: float, bulk_share: float = 1
) -> Sym:
    """`linear_energy`, and a convex, monotone network of the same functions."""
    return sum(equilibrium_parts(registry, scales, now, share, bulk_share))


def equilibrium_parts(
    registry: Registry, scales: Scales, now: Kinematics, share: float, bulk_share: float
) -> tuple[Sym, Sym]:
    """That energy without its terms that read the volume alone, and those terms.

    With a given Poisson's ratio, only the functions of shape are learned.
    """
    shape, volume = max(scales.range.shape, 1e-3) ** 2, volume_scale(scales) ** 2
    unit = registry.fixed("equilibrium_scale", share * scales.shear * shape)
    if scales.poisson is not None:
        size = registry.fixed("invariant_scale", shape)
        functions = now.polyconvex()[0] / size
        moduli = registry.positive("shape_moduli", [0.6, 0.2])
        network = ISNN(convex_monotone=2, width=4, layers=1, gain=0.1)
        potential = registry.potential("equilibrium", network)
        at_rest = unit / size * (moduli + potential.gradient(0, 0)).sum()
        energy = unit * (moduli @ functions + potential(functions))
        return energy, bulk_energy(registry, scales, now, at_rest)
    sizes = registry.fixed(
        "invariant_scales", np.repeat([shape, shape + volume, volume], [2, 2, 3])
    )
    network = ISNN(convex_monotone=7, width=4, layers=1, gain=0.1)
    nonlinear = registry.potential("equilibrium", network)(np.concatenate(now.polyconvex()) / sizes)
    linear, of_volume = _linear_parts(registry, scales, now, share, bulk_share)
    return linear + unit * nonlinear, of_volume


def elastic_share(flow: str, scales: Scales) -> float:
    """The share of the stiffness that the equilibrium energy starts with."""
    # Its stress never levels off, so coupons start it at a small part of their peak stress.
    share = 0.02 if scales.poisson is None else 0.03 * scales.elastic_share
    return {"elastic": 1.0, "viscous": 0.3}.get(flow, share)
