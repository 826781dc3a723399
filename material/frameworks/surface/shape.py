"""The learned yield function g(ρ(s), m) of a force with the deviator s and the mean m.

It is convex and homogeneous for any weights. Without its two mechanisms it is von Mises' |s|.
"""

import numpy as np

from duhem.material.equations.algebra import invariants
from duhem.material.equations.autodiff import pullback
from duhem.material.equations.expr import Sym, inputs, maximum, substitute
from duhem.material.equations.strain_measures import deviator_of, length
from duhem.material.frameworks.networks.gauge import Meridian, Section
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.record.architecture import Architecture

_TIP, _TIP_FLOW = 0.03, 0.15
"""Where ρ is below this share of m, flow keeps at least this share of its change of volume. With
none, nothing could bring a stress back from beyond the tip."""
_LEAST_OF_POINTS = 0.2
"""Coupled points keep this share everywhere. With less, their equilibrium can have several
solutions, as a granular sample's has."""


class YieldShape:
    def __init__(self, registry: Registry, architecture: Architecture) -> None:
        has = architecture.mechanisms
        self.is_round, self.is_cylinder = "lode" not in has, "pressure" not in has
        s = self._deviator = inputs("deviator", 5)
        self._size = radius = length(s)
        if not self.is_round:
            cosine = 54**0.5 * invariants(deviator_of(s))[2] * (1 / radius) ** 3
            section = registry.potential("section", Section()).whole(cosine)
            self._size = radius * (1 + registry.gate("lode") * (section - 1))
        self._normal = pullback(self._size, 1, s)
        if not self.is_cylinder:
            self._meridian = registry.potential("meridian", Meridian())
            self._gate = registry.gate("pressure")
        self._normality: Sym = 1
        if "dilatancy" in has:
            # A square reaches flow at constant volume, where a logarithm would only approach it.
            odds = registry.free("normality", 1.0) ** 2
            most = 1 - _LEAST_OF_POINTS * (architecture.symmetry == "general")
            self._normality = 1 - most * registry.gate("dilatancy") / (1 + odds)

    def size(self, deviator: Sym) -> Sym:
        """ρ"""
        return substitute(self._size, self._deviator, deviator)[0]

    def normal(self, deviator: Sym) -> Sym:
        """∂ρ/∂s"""
        return substitute(self._normal, self._deviator, deviator)

    def gauge(self, size: Sym, mean: Sym) -> Sym:
        """g, which is ρ where there is no pressure."""
        if self.is_cylinder:
            return size
        return size + self._gate * (self._meridian(size, mean) / self._meridian(1, 0) - size)

    def slopes(self, size: Sym, mean: Sym) -> Sym:
        """Those of g by ρ and by m."""
        plain = np.array([1, 0])
        if self.is_cylinder:
            return plain
        own = self._meridian.gradient(size, mean) * (self._gate / self._meridian(1, 0))
        return own + (1 - self._gate) * plain

    def normality(self, size: Sym, mean: Sym) -> Sym:
        """The share of the normal's change of volume that flow has, between 0 and 1."""
        if isinstance(self._normality, int):
            return 1
        near = (_TIP * mean) ** 2
        return maximum(self._normality, _TIP_FLOW * near / (near + size * size + 1e-30))
