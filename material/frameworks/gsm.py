"""Generalised standard material: κ̇ = ∂φ/∂k, where φ reads the forces and nothing else.

Each step minimises a convex function, so it has one solution and a symmetric tangent. With tensor
state, ψ is in tensor/branches.py or points/, φ in parts/flow.py, and the step in tensor/radial.py.
"""

from dataclasses import replace

import numpy as np

from duhem.material.data.scales import Scales
from duhem.material.equations.algebra import contract, deviator
from duhem.material.equations.expr import flatten
from duhem.material.equations.step import DT, Equations
from duhem.material.frameworks.networks.isnn import isnn_of_size
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.frameworks.scalar.energy import Scalars, normality, strain_rate
from duhem.material.frameworks.tensor.radial import radial_return
from duhem.material.frameworks.tensor.variables import TensorVariables
from duhem.material.record.architecture import Architecture
from duhem.material.record.mechanisms import OF_EQUILIBRIUM
from duhem.material.tensors import pack

SYMMETRIC_TANGENT = True
ALLOWS = OF_EQUILIBRIUM | {"kinematic", "pressure", "lode"}


def tensor(model: TensorVariables, registry: Registry, scales: Scales) -> Equations:
    return radial_return(model)


def scalar(registry: Registry, architecture: Architecture, scales: Scales) -> Equations:
    """φ = φ₁(k) + φ₂(Ċ). The second adds a viscous stress, except at dt = 0."""
    model = Scalars(registry, architecture, scales, accumulates=architecture.has_thresholds)
    step = normality(model, isnn_of_size(1200, convex_monotone=model.size, layers=2, gain=0.05))
    if architecture.rate_independent:
        return step
    rate = strain_rate(registry, scales)
    parts = deviator(rate), rate - deviator(rate)
    squares = np.array([contract(part, part) for part in parts])
    first = 0.03
    linear = registry.positive("viscosities", [first, first])
    network = isnn_of_size(345, convex_monotone=2, layers=2, gain=0.1)
    potential = registry.potential("viscosity", network)
    unit = registry.fixed("viscous_scale", scales.shear * scales.range.shape * scales.elastic_share)
    viscosities = unit * linear * (1 + potential.gradient(linear / first * squares / 2))
    stress = viscosities[0] * parts[0] + viscosities[1] * parts[1]
    power = viscosities @ squares * registry.fixed("range.rate", scales.range.rate)
    return replace(
        step,
        stress=flatten(np.array(step.stress) + pack(stress)),
        dissipation=flatten(step.dissipation[0] + DT * power),
    )
