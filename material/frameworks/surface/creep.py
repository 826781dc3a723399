"""A point with no threshold, in which steady and primary creep add up.

    ψ = c |ε − κ|²/2,    κ̇ = ṗ s/|s|,    s = dev (ε − κ)
    ṗ = Σ A_i x^n_i + xᵃ H′(q) q̇,    q̇ = xᵏ,    H = c₀ (τ₀ + q)^β − Σ c_j exp(−q/τ_j)

x is |s| over its peak in the data, and time is in units of the longest test. With a = 0 this is
strain hardening, and with k = 0 time hardening. H has Bailey's power of time and two of McVetty's
exponentials. A step follows H exactly, so a constant stress needs no short steps.
"""

import numpy as np

from duhem.material.data.scales import Scales
from duhem.material.equations.autodiff import pullback
from duhem.material.equations.expr import Expr, Sym, exp, flatten, inputs, log
from duhem.material.equations.step import DT, unknowns
from duhem.material.equations.strain_measures import length
from duhem.material.equations.variables import Declarations, numbered
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.frameworks.surface.point import Outcome
from duhem.material.record.architecture import Architecture

_LINEAR = 0.02
"""Below about this x, all rates are linear in it. So material does not age at rest."""
_STEEPEST = 30.0
"""The bound of the exponents, which keeps their powers finite in a step of no time."""
_DEAR = 0.1
"""A factor on some weights, which makes their change dear. Otherwise each steady term would follow
one test, with any rate between them."""


def _bounded(exponents: Sym) -> Sym:
    return exponents / (1 + exponents / _STEEPEST)


class CreepPoint:
    """It has the units and the methods of a `SurfacePoint`."""

    def __init__(
        self,
        registry: Registry,
        architecture: Architecture,
        scales: Scales,
        declared: Declarations,
        strain_unit: Sym,
        energy_unit: Sym,
    ) -> None:
        self._declared, self._unit = declared, strain_unit
        self.modulus = energy_unit * registry.varying("modulus", 1.0)
        self._peak = registry.fixed("force_scale", scales.elastic_share)
        self._speed = registry.fixed("creep_speed", 1 / scales.range.duration) * registry.clock()
        share = 0.003 * exp(_DEAR * registry.free("slow_share", 0.0))
        self._steady = registry.positive("steady_rate", 0.5) * np.array([1, share])
        growths = exp(_DEAR * registry.free("steady_exponents", [0.0, 0.0]))
        self._orders = 1 + _bounded(np.array([4, 1]) * growths)
        self._kappa = declared.internal("plastic", numbered(5)) * (1 / strain_unit)
        self._primary = "primary" in architecture.mechanisms
        if self._primary:
            sizes = registry.varying("primary_sizes", [0.2, 0.05, 0.05])
            self._sizes = registry.gate("primary") * sizes
            self._times = registry.positive("primary_times", [1e-7, 0.01, 0.2])
            self._power = 1 / (1 + registry.positive("primary_odds", 1.5))
            # Constant stresses may not tell the two apart, and strain hardening is the sounder.
            orders = _bounded(registry.positive("primary_exponents", [0.5, 5.0]))
            self._size_order, self._speed_order = orders
            self._age = declared.internal("age")

    def step(self, strain: Sym, stiffness_beside: Sym = 0) -> Outcome:
        """The unknown is the logarithm of the share of the trial stress that is left, in which
        powers are straight lines."""
        trial = strain[:5] - self._kappa
        reach, (left,) = length(trial), unknowns(1)
        compliance, aged = self._crept(reach * exp(left))
        elastic = np.append(trial / (1 + compliance), strain[5])
        new = {"plastic": self._unit * (self._kappa + compliance * elastic[:5])}
        if self._primary:
            # `length` is not quite zero at rest.
            new["age"] = self._age + aged * (trial @ trial) / reach**2
        return Outcome(
            guess=[-log(1 + self._crept(reach)[0]) / self._orders[0]],
            residual=[self._peak * (left + log(1 + compliance))],
            force=self.modulus * elastic,
            internal=new,
            energy=self.modulus * (elastic @ elastic) / 2,
            dissipation=self.modulus * compliance * (elastic[:5] @ elastic[:5]),
        )

    def rule(self, strain: Sym) -> dict[str, list[Expr]]:
        """After `step`. q stores no energy, and the potential is linear in its force."""
        places, forces = self._declared.state.slices, inputs("force", self._declared.state.size)
        size = length(forces[places["plastic"]] * (self._unit / self.modulus))
        factors, orders, drift = self._steady, self._orders, 0
        if self._primary:
            slope = pullback(self._sizes @ self._curves(self._age), 1, [self._age])[0]
            factors = np.append(factors, slope)
            orders = np.append(orders, self._size_order + self._speed_order)
            drift = forces[places["age"]][0] * self._ageing(length(strain[:5] - self._kappa))
        works = (self._raised(size, orders + 1) - self._raised(0, orders + 1)) / (orders + 1)
        potential = self.modulus * self._speed * self._peak * (factors @ works) + drift
        return {"potential": flatten(potential), "excess": flatten(size)}

    def _crept(self, size: Sym) -> tuple[Sym, Sym]:
        """The slip of a step at this |s|, over |s|, and its change of q."""
        steady = self._steady @ self._raised(size, self._orders - 1)
        compliance = DT * self._speed / self._peak * steady
        if not self._primary:
            return compliance, 0
        aged = DT * self._ageing(size)
        gain = self._sizes @ (self._curves(self._age + aged) - self._curves(self._age))
        return compliance + self._raised(size, self._size_order) * gain / size, aged

    def _ageing(self, size: Sym) -> Sym:
        return self._speed / self._peak * size * self._raised(size, self._speed_order - 1)

    def _raised(self, size: Sym, exponent: Sym) -> Sym:
        return exp(exponent / 2 * log((size / self._peak) ** 2 + _LINEAR**2))

    def _curves(self, age: Sym) -> Sym:
        return np.append(exp(self._power * log(self._times[0] + age)), -exp(-age / self._times[1:]))
