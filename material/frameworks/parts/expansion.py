"""Learned thermal strain: that of the whole material, and that of each coupled point."""

import numpy as np

from duhem.material.data.scales import Scales
from duhem.material.equations.expansion import START, ThermalStrain
from duhem.material.equations.expr import Sym, inputs, tanh
from duhem.material.frameworks.networks.registry import Registry

EXPANSION = "expansion"
"""It is in the name of each of their weights."""
_LARGEST = 0.5
"""No thermal strain reaches this, so no size vanishes. A tensor's entries have a third of it."""
_BEND = 0.2
_OF_POINTS = 2
"""How many of the `rises` a point's own strain reads."""


def rises(registry: Registry, start: Sym, end: Sym) -> Sym:
    """How much the functions of temperature change between these two."""
    basis = registry.basis
    bends = _BEND * (basis.at(end).bends - basis.at(start).bends)
    return np.append(basis.straight(end) - basis.straight(start), bends)


def learned_expansion(registry: Registry, scales: Scales, isotropic: bool) -> ThermalStrain:
    assert scales.thermal
    knots, size = scales.thermal.knots, scales.elastic_share * scales.range.shape
    first = np.zeros((1 if isotropic else 6, len(knots) - 1))
    first[:3, 0] = scales.thermal.expansion * (knots[-1] - knots[0]) / (2 * size)
    slopes = registry.fixed("thermal_scale", size) * registry.free(EXPANSION, first)
    bound = _LARGEST / (1 if isotropic else 3)
    return lambda start, end: bound * tanh(slopes @ rises(registry, start, end) * (1 / bound))


def point_rises(registry: Registry) -> Sym:
    return rises(registry, START, inputs("external", 1)[0])[:_OF_POINTS]


def point_expansion(own: Registry, scales: Scales, risen: Sym, strains: int) -> Sym:
    """What one point expands by beyond the whole. This leaves a stress in it after cooling."""
    slopes = own.free(EXPANSION, np.zeros((strains, len(risen))))
    return own.fixed("thermal_scale", scales.elastic_share) * (slopes @ risen)
