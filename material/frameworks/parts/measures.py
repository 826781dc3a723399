"""The units of a learned model, and its choice of a measure of strain."""

from duhem.material.data.scales import Scales
from duhem.material.equations.expr import Sym
from duhem.material.frameworks.networks.registry import Registry


def strain_unit(registry: Registry, scales: Scales) -> Sym:
    return registry.fixed("strain_scale", scales.range.shape)


def energy_unit(registry: Registry, scales: Scales) -> Sym:
    return registry.fixed("energy_scale", scales.shear * scales.range.shape**2)


def strain_mixture(registry: Registry, name: str = "strain_mixture") -> Sym:
    """The learned shares of Green's and of Almansi's strain. The logarithm has the rest."""
    mixture = registry.positive(name, [0.1, 0.1])
    return mixture / (1 + mixture.sum())
