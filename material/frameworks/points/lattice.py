"""One backward-Euler step of a small crystal with a face-centred cubic lattice.

    ψ = c (|s|²/2 + H(p)),    s = Q ε/y − κ,    Φ = (Σ (m_k·s)^n)^(1/n)
    φ = c G f(⟨Φ − 1 − H′⟩/G),    G = 1 + θ H′,    f′(o) = r ((1 + o/d)^m − 1)

The m_k are the twelve slip systems, Q turns the strain into their axes, y is the strain at which
the crystal starts to flow, and H is the network of the other points. With G, hardening raises the
viscous stress too, as it does in a metal. φ is still convex in the forces on κ and p, since it is
the perspective of a convex function.
Without time, Φ ≤ 1 + H′ takes its place. `dp` and `mp` add dynamic recovery, b ṗ s, to κ̇.
"""

import numpy as np

from duhem.material.data.scales import Scales
from duhem.material.equations.expr import (
    Expr,
    Sym,
    exp,
    flatten,
    frozen,
    infinitesimal,
    inputs,
    maximum,
    minimum,
    power,
    select,
    sqrt,
)
from duhem.material.equations.step import DT, STRAIN, YIELD_MARGIN, Equations, unknowns
from duhem.material.equations.strain_measures import components, deviator_of
from duhem.material.equations.variables import Declarations, numbered
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.frameworks.parts.flow import typical_rate
from duhem.material.frameworks.parts.hardening import Hardening
from duhem.material.record.architecture import Architecture

TURN = "turn"
"""The name of the weights of Q, a rotation vector that starts at zero."""
_SIDES = np.array([[3**-0.5, -1], [3**-0.5, 1], [-2 * 3**-0.5, 0]])
"""The three differences of normal stresses, weighted so that the m_k are isotropic together."""
_SHEARS = ((2, 3), (2, 4), (3, 4))
"""The two shears that are resolved along with each."""
_MEAN_GAUGE = 1.526
"""Over all unit vectors. The m_k are these sums, divided by it."""
_FLOOR = 1 / 8
"""The share of the first yield strain that is fixed, which leaves a real elastic range."""
_STEEPEST = 64
"""No exponent reaches this."""
_SMALL = 0.02
"""Shorter stresses than this are not scaled up to unit length."""
_NOTHING = 1e-60
"""The least of a divisor that vanishes with dt or with the stress. The square of its inverse is in
derivatives."""
_AT_REST = 1e-9
"""The same for one that is a difference of numbers near 1."""
_RESIDUAL_SCALE = 0.01
"""About the strain of the data, in which other models' residuals are held to the same tolerance."""


def law(
    registry: Registry, architecture: Architecture, scales: Scales, recovers: bool
) -> Equations:
    """On five components of strain. The state is κ and p.

    The unknown is a point v on the ray through the new s, whose distance from the old yield
    surface stands for the slip. On a round surface it would be the trial s itself, so Newton's
    method starts there and takes about four iterations.
    """
    crystal, declared, v = _Crystal(registry, architecture, scales), Declarations(()), unknowns(5)
    # The state is in units of a yield strain that temperature does not change.
    warmth = crystal.warmth
    kappa = declared.internal("kappa", numbered(5)) * (1 / warmth)
    p = declared.internal("slip") * (1 / warmth)
    recall = registry.positive("recall", 0.02) if recovers else 0
    trial, n = crystal.scaling @ STRAIN[:5] - kappa, crystal.n

    # The derivatives by v are at hand, and cheaper than derived ones.
    size = _size(v)
    unit, move = frozen(v) * (1 / size), infinitesimal(v) * (1 / size)
    moments = crystal.moments(unit)
    normal = moments @ unit
    total = normal @ unit + n * (normal @ move) + _NOTHING
    root = power(total, 1 / n) * (1 / _MEAN_GAUGE)
    gauge = size * root

    excess = gauge - 1 - crystal.rise(p)
    if architecture.rate_independent:
        relief = flow = _flowing(excess)
        over = mean = 0
    else:
        swelling = 1 + crystal.share * crystal.rise(p)
        over, relief, flow = _flow(excess, DT * crystal.rate, crystal.drag * swelling, crystal.m)
        over = maximum(over, 0) * (1 / swelling)
        mean = crystal.over_rate(over)
    slip = flow * (1 + crystal.share * (over - mean))
    risen = crystal.rise(p + slip)
    shrink = 1 - (relief + (crystal.rise(p) - risen) * (1 + crystal.share * over)) * (1 / gauge)
    factor, recovery = flow * root * (1 / total), recall * slip

    def flowed(factor: Sym) -> Sym:
        return factor * normal + (frozen((n - 1) * factor) * moments) @ move

    change, scale = flowed(factor) + (recovery * shrink) * v, _RESIDUAL_SCALE
    residual = (scale * shrink * (1 + recovery)) * v + flowed(scale * factor) - scale * trial
    lost = (1 + over + crystal.share * risen * mean) * flow + recovery * shrink**2 * (v @ v)
    elastic = trial - change
    return Equations(
        guess=flatten(trial),
        residual=flatten(residual),
        stress=flatten(crystal.modulus * shrink * (v @ crystal.scaling)),
        new_state=declared.in_order(
            {"kappa": warmth * (kappa + change), "slip": warmth * (p + slip)}
        ),
        energy=flatten(crystal.modulus * (elastic @ elastic / 2 + crystal.stored(p + slip))),
        dissipation=flatten(crystal.modulus * lost),
        equilibrium_energy=[],
        state=declared.state,
        flow_rule=crystal.rule(recall),
    )


class _Crystal:
    """Its weights and its potentials."""

    def __init__(self, registry: Registry, architecture: Architecture, scales: Scales) -> None:
        self.warmth = registry.factor("threshold")
        unit = registry.fixed("yield_scale", 0.4 * scales.elastic_share) * self.warmth
        self._yields = yields = unit * (_FLOOR + registry.positive("threshold", 1 - _FLOOR))
        self.modulus = registry.varying("modulus", 1.5) * yields * yields
        # Most cubic metals are softer in stretch than in shear.
        scaling = np.repeat([registry.positive("softness", 0.6), 1], [2, 3])
        turn = turning(_rotation(registry.free(TURN, np.zeros(3))))
        self.scaling = scaling[:, None] * turn * (1 / yields)
        self._sides = registry.positive("stretch", 1.0) * _SIDES
        self._hardening = Hardening(registry, scales, np.ones(1), width=2)
        self._viscous = not architecture.rate_independent
        # Viscosity rounds the corners of a yield surface.
        self.n = _exponent(registry, "gauge", 2, 20 if self._viscous else 44)
        self.share: Sym = 0
        """θ"""
        if self._viscous:
            self.share = registry.positive("share", 0.5)
            self.m = _exponent(registry, "flow", 3, 16)
            rate = registry.fixed("rate_scale", typical_rate(scales)) * registry.clock()
            self.rate = rate * registry.positive("rate", 1e-4) / yields
            self.drag = registry.varying("drag", 0.8)

    def rise(self, slip: Sym) -> Sym:
        """H′"""
        return self._hardening.rise(np.array([self._yields * slip]))[0] * (1 / self._yields)

    def stored(self, slip: Sym) -> Sym:
        return self._hardening.energy(np.array([self._yields * slip])) * (1 / self._yields**2)

    def over_rate(self, over: Sym) -> Sym:
        """f/f′, in a form that holds where both vanish."""
        b, m = 1 + over * (1 / self.drag), self.m
        return self.drag / (m + 1) * (b - m * (b - 1 + _AT_REST) / (power(b, m) - 1 + m * _AT_REST))

    def rule(self, recall: Sym) -> dict[str, list[Expr]]:
        force = inputs("force", 6) * self.warmth / self.modulus
        s, on_slip = force[:5], force[5]
        unit = s / _size(s)
        total = unit @ self.moments(unit) @ unit + _NOTHING
        excess = _size(s) * power(total, 1 / self.n) / _MEAN_GAUGE + on_slip - 1
        potential = recall * inputs("rate", 6)[5] / self.warmth * (s @ s) / 2
        if self._viscous:
            swelling = 1 - self.share * on_slip
            over = maximum(excess, 0) / swelling
            rate = self.rate * (power(1 + over / self.drag, self.m) - 1)
            potential += swelling * rate * self.over_rate(over)
        return {"potential": flatten(self.modulus * potential), "excess": flatten(excess)}

    def moments(self, v: Sym) -> Sym:
        """(5, 5) Σ (m·v)^(n − 2) m ⊗ m over the twelve sums m, with few products."""
        result = np.zeros((5, 5), dtype=object)
        for side, (j, k) in zip(self._sides, _SHEARS, strict=True):
            normal, plus, minus = side @ v[:2], v[j] + v[k], v[j] - v[k]
            q = np.array([normal + plus, normal - plus, normal + minus, normal - minus])
            powers = power(q * q, self.n / 2 - 1)
            sums, gaps = powers[::2] + powers[1::2], powers[::2] - powers[1::2]
            result[:2, :2] += np.outer(side, side) * sums.sum()
            result[[j, k], [j, k]] += sums.sum()
            result[:2, [j, k]] += np.outer(side, [gaps.sum(), gaps[0] - gaps[1]])
            result[j, k] = sums[0] - sums[1]
        upper = np.triu_indices(5)
        result[upper[::-1]] = result[upper]
        return result


def _exponent(registry: Registry, name: str, least: float, first: float) -> Sym:
    """A learned one, between `least` and `_STEEPEST`."""
    odds = exp(registry.free(f"exponents.{name}", np.log((first - least) / (_STEEPEST - first))))
    return _STEEPEST - (_STEEPEST - least) / (1 + odds)


def _size(v: Sym) -> Sym:
    """A gauge is worked out on v over this, where its powers stay in range. It is homogeneous, so
    the factor needs no derivative."""
    return frozen(sqrt(v @ v + _SMALL**2))


def turning(R: Sym) -> Sym:
    """(5, 5) what takes the components of a deviator to those in the axes that are R's columns."""
    return np.array([components(R.T @ unit @ R) for unit in deviator_of(np.eye(5))]).T


def _rotation(vector: Sym) -> Sym:
    """About this vector, by nearly its length."""
    x, y, z = half = vector * 0.5
    W = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + (W + W @ W) * (2 / (1 + half @ half))


def _flowing(excess: Sym) -> Sym:
    """Its positive part. A pause ends at zero, where rounding must not choose the tangent."""
    return select(excess - YIELD_MARGIN, excess, frozen(maximum(excess, 0)))


def _flow(excess: Sym, creep: Sym, drag: Sym, m: Sym) -> tuple[Sym, Sym, Sym]:
    """The overstress, how far it lies below `excess`, and the slip. `creep` is r dt.

    Up to a knee the overstress is the excess itself. From there on the slip would grow faster than
    it, and is linear in the excess instead, which keeps the residual's slope near 1. In no time,
    all three are zero.
    """
    flowing, creep = select(creep - _NOTHING, _flowing(excess), 0), maximum(creep, _NOTHING)
    height = maximum(power(drag / (m * creep), 1 / (m - 1)), 1)
    knee = drag * (height - 1)
    beyond = maximum(flowing - knee, 0)
    below = power(1 + minimum(flowing, knee) * (1 / drag), m)
    # Past the knee, `below` is the m-th power of its height.
    above = power(1 + beyond * (1 / (creep * below)), 1 / m)
    relief = beyond - drag * height * (above - 1)
    return flowing - relief, relief, creep * (below - 1) + beyond
