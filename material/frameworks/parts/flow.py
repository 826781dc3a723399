"""How fast the internal variables slip: the dissipation potential.

With o_i the force of branch i beyond its threshold, and c_i its modulus,

    φ = Σ c_i (o_i²/2τ_i + r s_i (o_i/s_i)^(m_i + 1)/(m_i + 1)) + N(c_1 o_1²/2τ_1, …)

where N is a convex, monotone network and r is a typical rate of the data. Viscous branches have
no threshold. Plastic ones are the limit in which no force can exceed it.
"""

from dataclasses import dataclass

import numpy as np

from duhem.base.arrays import Array
from duhem.material.data.scales import Scales
from duhem.material.equations.expr import Sym, absolute, frozen, maximum, minimum, power, select
from duhem.material.equations.step import DT, YIELD_MARGIN
from duhem.material.equations.time_rule import explicit_share
from duhem.material.frameworks.networks.isnn import ISNN
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.frameworks.parts.equilibrium import elastic_share
from duhem.material.record.architecture import Architecture

_STEEPEST = 48.0
"""The most that an exponent can exceed 2 by."""
_FLOOR, _LONE_FLOOR, _COUPON_FLOOR = 1 / 8, 1 / 200, 0.4
"""The share of the first threshold that is fixed. A lone point must reach the true yield strain,
which is far below the first if the steps are coarse or the metal hardens much. With coupons it is
larger, or a sensor's lag at reversals is learned as a stiff branch that yields early."""
_RESERVE, _RESERVE_STRESS = 2.5, 0.2
"""With coupons, the last branch starts to yield at this multiple of the largest strain, and has
this share of the peak stress at that strain. It takes the hardening that has not levelled off
within the data, and ends it beyond."""


def _has_reserve(count: int, scales: Scales) -> bool:
    return scales.poisson is not None and count > 2


def first_thresholds(count: int, scales: Scales) -> Array:
    share = min(scales.elastic_share, 0.3)
    if _has_reserve(count, scales):
        # A coupon is often pulled to a hundred times its yield strain.
        return np.append(
            np.geomspace(0.5 * share, max(3 * share, 0.2), count - 1),
            _RESERVE / (1 - _COUPON_FLOOR),
        )
    return np.geomspace(0.5, 3, count) * share


def first_times(count: int, scales: Scales) -> Array:
    fast, slow = np.array([scales.range.rate, scales.slow_rate]) / scales.range.shape
    return np.geomspace(0.1 / fast, min(3 / slow, scales.range.duration), count)


def typical_rate(scales: Scales) -> float:
    """In units of the largest strain."""
    return float(np.sqrt(scales.range.rate * scales.slow_rate) / scales.range.shape)


def first_moduli(architecture: Architecture, scales: Scales) -> Array:
    """The internal variables' shares of the stiffness."""
    n = architecture.states
    spectrum = first_thresholds(n, scales) ** (-1.5 * architecture.has_thresholds)
    moduli = (1 - elastic_share(architecture.flow, scales)) * spectrum / spectrum.sum()
    if architecture.has_thresholds and _has_reserve(n, scales):
        # A test that hardly yields has nearly all its stiffness left at the end.
        reserve = scales.elastic_share * np.clip(scales.elastic_share**2, _RESERVE_STRESS, 0.7)
        moduli = np.append((1 - reserve) * moduli[:-1], reserve)
    return np.asarray(moduli)


@dataclass(frozen=True)
class Start:
    """The explicit part of a step, which only viscous flow has. Entries are per branch."""

    slip: Sym = 0
    dissipation: Sym = 0
    """Per unit modulus."""
    rest: Sym = 1
    """The share of dt that is left for the implicit part."""
    rest_of_squares: Sym = 1
    """The same for the dissipation of the overstress."""


class Flow:
    """`network` is N. Its free inputs, if it has any, are `context`."""

    def __init__(
        self,
        registry: Registry,
        architecture: Architecture,
        scales: Scales,
        moduli: Sym,
        network: ISNN | None,
        context: Sym = (),
    ) -> None:
        n, self.kind, self._context = architecture.states, architecture.flow, context
        first, self._linear = first_thresholds(n, scales), architecture.linear
        self._exponents: Sym = 1
        self.thresholds: Sym = np.zeros(n)
        if architecture.has_thresholds:
            # The floor leaves a real elastic range, whatever the weights are.
            lone = architecture.surface and architecture.symmetry == "isotropic"
            share = (_FLOOR, _LONE_FLOOR)[lone] if scales.poisson is None else _COUPON_FLOOR
            floor = registry.fixed("least_threshold", share * first[0])
            self.thresholds = floor + registry.positive("thresholds", (1 - share) * first)
            self.thresholds = self.thresholds * registry.factor("thresholds", n)
        if network is None or architecture.rate_independent:
            return
        rate, exponent = typical_rate(scales), 3.0
        times, drags = first / rate, 0.3 * first
        if self.kind == "viscous":
            times = first_times(n, scales)
            drags = (30 * times * rate) ** (1 / exponent)
        self._rate = registry.fixed("rate_scale", rate) * (clock := registry.clock())
        self._inverse_times = self._rate / registry.positive("times", times * rate)
        self._moduli = moduli
        if self._linear:
            return
        self._drags = registry.varying("drags", drags)
        # An exponent of 2 or more keeps the tangent continuous where the overstress vanishes.
        # The upper bound keeps the power finite in a step of no time, where nothing relaxes.
        above = registry.positive("exponents", np.full(n, exponent - 2))
        above = above * registry.factor("exponents")
        self._exponents = 2 + above / (1 + above / _STEEPEST)
        self._unit = registry.fixed("power_scale", rate * scales.elastic_share) * clock
        self._powers = moduli * self._inverse_times / (2 * self._unit)
        self._network = registry.potential("dissipation", network)

    def potential(self, excess: Sym, resistance: Sym = 1) -> Sym:
        """φ, where the forces are this far beyond their thresholds."""
        if self.kind == "plastic":
            return 0
        if self._linear:
            return self._moduli @ (self._inverse_times * maximum(excess, 0) ** 2 / resistance) / 2
        overstress, m = maximum(excess, 0), self._exponents + 1
        powers = self._powers * (overstress * overstress) / resistance
        steep = self._rate * self._drags * power(overstress / self._drags, m) / (m * resistance)
        return (
            self._unit * (powers.sum() + self._network(powers, self._context))
            + self._moduli @ steep
        )

    def mobility(self, overstress: Sym) -> Sym:
        return sum(self._mobilities(overstress, 1, 0.5))

    def _mobilities(self, overstress: Sym, resistance: Sym, share: Sym) -> tuple[Sym, Sym]:
        """∂φ/∂o_i over c_i o_i, from the quadratic terms and from the power law. In this form it
        stays finite where the overstress vanishes."""
        # Branches differ in their `share` of the step, which is a half in a short one. With it
        # inside N, the slips are still the gradient of one potential.
        ease = 1 / resistance
        if self._linear:
            return self._inverse_times * ease, 0
        powers = 2 * share * self._powers * (overstress * overstress) * ease
        slopes = self._network.gradient(powers, self._context)
        linear = 1 + slopes[: len(overstress)]
        steep = power(absolute(overstress) * (1 / self._drags), self._exponents - 1)
        return self._inverse_times * linear * ease, self._rate / self._drags * steep * ease

    def start(self, excess: Sym, stiffness: Sym, threshold: Sym, resistance: Sym = 1) -> Start:
        """The explicit part, from the force beyond `threshold` at the start of the step."""
        if self.kind == "plastic":
            return Start()
        overstress = maximum(excess, 0)
        linear, steep = self._mobilities(overstress, resistance, 0.5)
        # The tangent mobility keeps the explicit slip from removing more than the overstress.
        h = DT * stiffness * (linear + self._exponents * steep)
        share, of_squares = explicit_share(h), explicit_share(2 * h)
        whole = DT * (linear + steep) * overstress
        dissipation = (share * threshold + of_squares * overstress) * whole
        return Start(share * whole, dissipation, 1 - share, 1 - of_squares)

    def finish(self, z: Sym, start: Start, resistance: Sym = 1) -> tuple[Sym, Sym, Sym]:
        """The implicit part, for the unknowns z: the excess force, the slip, and their ratio.

        A negative z is the excess itself. A positive one is close to the excess that was there
        before the slip, so that the residual has about the same slope on both sides.
        """
        if self.kind == "plastic":
            # The margin is given up gradually as slip starts. A jump would leave a hardening
            # branch with no solution just past it, which is where a pause in the loading ends.
            past = z - YIELD_MARGIN
            excess = select(past, maximum(YIELD_MARGIN - 0.25 * past, 0), z)
            return excess, maximum(past, 0), None
        dt = DT * start.rest
        flowing = z
        if self.kind == "viscoplastic":
            # A long hold ends on the threshold, where rounding must not choose the tangent.
            flowing = select(z - YIELD_MARGIN, z, frozen(maximum(z, 0)))
        overstress = flowing * (1 / self._stiffening(dt, resistance))
        excess = overstress + (z - flowing) if self.kind == "viscoplastic" else overstress
        compliance = dt * sum(self._mobilities(overstress, resistance, start.rest))
        return excess, compliance * overstress, compliance

    def guess(self, excess: Sym, stiffness: Sym, start: Start, resistance: Sym = 1) -> Sym:
        """z, from the excess force before the implicit slip."""
        if self.kind == "plastic":
            return select(excess - YIELD_MARGIN, excess / stiffness + YIELD_MARGIN, excess)
        dt = DT * start.rest
        linear = excess / (1 + dt * stiffness * self._inverse_times / resistance)
        if self._linear:
            return linear * self._stiffening(dt, resistance)
        reach = dt * stiffness * self._rate / resistance + 1e-100
        steep = self._drags * power(excess / reach, 1 / self._exponents)
        return select(excess, minimum(linear, steep) * self._stiffening(dt, resistance), excess)

    def dissipation(self, threshold: Sym, excess: Sym, slip: Sym, start: Start) -> Sym:
        """Per branch and unit modulus, for the whole step."""
        overstress = maximum(excess, 0) * (start.rest_of_squares / start.rest)
        return start.dissipation + (threshold + overstress) * maximum(slip, 0)

    def _stiffening(self, dt: Sym, resistance: Sym) -> Sym:
        return frozen(1 + dt * self._inverse_times / resistance)
