"""Isotropic hardening: a convex, monotone energy H of the accumulated slips."""

from duhem.material.data.scales import Scales
from duhem.material.equations.expr import Sym
from duhem.material.frameworks.networks.isnn import ISNN
from duhem.material.frameworks.networks.registry import Registry


class Hardening:
    """Slips are in units of the data's largest strain. Each counts by its modulus.

    The network's slope levels off. An `unbounded` H has a quadratic term too.
    """

    def __init__(
        self, registry: Registry, scales: Scales, moduli: Sym, width: int, unbounded: bool = False
    ) -> None:
        self._linear = registry.positive("linear_hardening", 0.05) if unbounded else 0
        self._force_unit = registry.fixed("force_scale", scales.elastic_share)
        self._force_unit *= registry.factor("hardening")
        self.slip_unit = registry.fixed("slip_scale", scales.path_length / scales.range.shape / 4)
        self._weights = moduli / self.slip_unit
        network = ISNN(convex_monotone=len(moduli), width=width, layers=1, gain=0.3)
        self._network = registry.potential("hardening", network)

    def rise(self, slip: Sym) -> Sym:
        """∂H/∂p_i over the modulus: how far each threshold has risen."""
        x = self._weights * slip
        return self._force_unit * (self._network.rise(x) + self._linear * x)

    def energy(self, slip: Sym) -> Sym:
        x = self._weights * slip
        excess = self._network.above_tangent(x) + self._linear * (x @ x) / 2
        return self._force_unit * self.slip_unit * excess
