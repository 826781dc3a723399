"""The isotropic model that is one such point, in the logarithmic strain."""

from dataclasses import replace

import numpy as np

from duhem.material.data.scales import Scales
from duhem.material.equations.expr import exp
from duhem.material.equations.step import STRAIN, Equations, stress_from
from duhem.material.equations.strain_measures import Kinematics
from duhem.material.equations.variables import Declarations
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.frameworks.parts.equilibrium import elastic_share
from duhem.material.frameworks.parts.measures import energy_unit, strain_mixture, strain_unit
from duhem.material.frameworks.parts.spring import Spring
from duhem.material.frameworks.surface.creep import CreepPoint
from duhem.material.frameworks.surface.point import SurfacePoint
from duhem.material.record.architecture import Architecture


def solid(registry: Registry, architecture: Architecture, scales: Scales) -> Equations:
    """Only `stiffening` puts an equilibrium energy beside the point."""
    now, declared, unit = Kinematics(STRAIN), Declarations(), strain_unit(registry, scales)
    kind = SurfacePoint if architecture.has_thresholds else CreepPoint
    point = kind(registry, architecture, scales, declared, unit, energy_unit(registry, scales))
    ratio = np.sqrt(scales.bulk / scales.shear)
    if scales.poisson is None:
        grow, shrink = strain_mixture(registry, "volume_mixture")
        J = exp(now.volume)
        volume = (1 - grow - shrink) * now.volume + grow * (J - 1) + shrink * (1 - 1 / J)
        volume = registry.varying("volume_share", ratio) * volume
    else:
        volume = registry.fixed("volume_share", ratio) * now.volume
    strain = np.append(now.shape(*strain_mixture(registry)), volume) * (1 / unit)

    spring, beside = None, 0
    if "stiffening" in architecture.mechanisms:
        share = elastic_share(architecture.flow, scales)
        spring, gate = (
            Spring(registry, architecture, scales, share, share),
            registry.gate("stiffening"),
        )
        beside = gate * spring.shear_at_rest * unit**2 / point.modulus
    step = point.step(strain, beside)
    equations = Equations.of(
        declared,
        guess=step.guess,
        residual=step.residual,
        stress=stress_from(strain, step.force),
        internal=step.internal,
        energy=step.energy,
        dissipation=step.dissipation,
    )
    equations = replace(equations, flow_rule=point.rule(strain))
    return spring.beside(equations, gate) if spring else equations
