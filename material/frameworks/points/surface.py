"""A point with a learned yield surface, as the law of an assembly."""

from dataclasses import replace

from duhem.material.data.scales import Scales
from duhem.material.equations.expr import flatten
from duhem.material.equations.step import STRAIN, Equations
from duhem.material.equations.variables import Declarations
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.frameworks.surface.point import SurfacePoint
from duhem.material.record.architecture import Architecture


def surface_law(registry: Registry, architecture: Architecture, scales: Scales) -> Equations:
    """It has one back stress at most, since the points together give many."""
    declared, states = Declarations(start=()), 1 + ("kinematic" in architecture.mechanisms)
    point = SurfacePoint(registry, replace(architecture, states=states), scales, declared)
    step = point.step(STRAIN)
    return Equations(
        guess=flatten(step.guess),
        residual=flatten(step.residual),
        stress=flatten(step.force),
        new_state=declared.in_order(step.internal),
        energy=flatten(step.energy),
        dissipation=flatten(step.dissipation),
        equilibrium_energy=[],
        state=declared.state,
        flow_rule=point.rule(STRAIN),
    )
