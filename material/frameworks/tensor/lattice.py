"""One backward-Euler step of a small crystal with a face-centred cubic lattice.

    ψ = c (|s|²/2 + H(p)),    s = A e − κ,    κ̇ = ṗ ∂Φ/∂s,    Φ = (Σ (m_k·s)^16)^(1/16)

The m_k are the twelve slip systems. The overstress is o = Φ − 1 − H′(p), and where that is positive
ṗ = r ((1 + o/d)^8 − 1). Strains are in units of the one at which the crystal starts to flow.
"""

from functools import reduce

import numpy as np

from duhem.material.equations.expr import (
    Sym,
    flatten,
    frozen,
    infinitesimal,
    maximum,
    minimum,
    power,
    select,
    sqrt,
)
from duhem.material.equations.step import DT, STRAIN, YIELD_MARGIN, Equations, unknowns
from duhem.material.equations.variables import Declarations, numbered

_SIDES = np.array([[3**-0.5, -1], [3**-0.5, 1], [-2 * 3**-0.5, 0]])
"""The three differences of normal stresses, weighted so that the m_k are isotropic together."""
_SHEARS = ((2, 3), (2, 4), (3, 4))
"""The two shears that are resolved along with each."""
_MEAN_GAUGE = 1.526
"""Over all unit vectors. The m_k are these sums, divided by it."""
_NO_TIME = 1e-60
"""Added to divisors that vanish with dt. The square of its inverse is in their derivatives."""
_RESIDUAL_SCALE = 0.01
"""About the strain of the data, in which other models' residuals are held to the same tolerance."""


def step(A: Sym, modulus: Sym, limit: Sym, pace: Sym, rate: Sym, drag: Sym) -> Equations:
    """On the five components of e. The state is κ and p, and H′ rises to `limit`.

    The unknown is a point v on the ray through the new s, whose distance from the old yield
    surface stands for the slip. On a round surface it would be the trial s itself, so Newton's
    method starts there and takes about four iterations.
    """
    declared, v = Declarations(start=()), unknowns(5)
    kappa, p = declared.internal("kappa", numbered(5)), declared.internal("slip")
    trial = A @ STRAIN[:5] - kappa

    def left(slip: Sym) -> Sym:
        return 1 / (1 + pace * slip)

    # The derivatives by v are at hand, and cheaper than derived ones.
    moments, move = _moments(frozen(v)), infinitesimal(v)
    normal = moments @ frozen(v)
    total = normal @ frozen(v) + 1e-30 + 16 * (normal @ move)
    gauge = _root(total, 4) * (1 / _MEAN_GAUGE)

    room = limit * left(p) ** 2
    excess = gauge - (1 + limit - room)
    relief, slip = _flow(excess, DT * rate, drag)
    shrink = 1 - (relief - room + limit * left(p + slip) ** 2) * (1 / gauge)
    factor = slip * gauge * (1 / total)

    def flowed(factor: Sym) -> Sym:
        return factor * normal + (frozen(15 * factor) * moments) @ move

    scale, elastic = _RESIDUAL_SCALE, trial - flowed(factor)
    stored = limit * pace * (p + slip) ** 2 * left(p + slip)
    return Equations(
        guess=flatten(trial),
        residual=flatten(scale * shrink * v + flowed(scale * factor) - scale * trial),
        stress=flatten(modulus * shrink * (v @ A)),
        new_state=declared.in_order({"kappa": kappa + flowed(factor), "slip": p + slip}),
        energy=flatten(modulus * (elastic @ elastic / 2 + stored)),
        dissipation=flatten(modulus * (1 + maximum(excess - relief, 0)) * slip),
        equilibrium_energy=[],
        state=declared.state,
    )


def _flow(excess: Sym, creep: Sym, drag: Sym) -> tuple[Sym, Sym]:
    """How far the overstress lies below `excess`, and the slip. `creep` is r dt.

    Up to a knee the overstress is the excess itself. From there on the slip would grow faster than
    it, and is linear in the excess instead, which keeps the residual's slope near 1.
    """
    height = maximum(power(drag / (8 * creep + _NO_TIME), 1 / 7), 1)
    # A long hold ends on the threshold, where rounding must not choose the tangent.
    flowing = select(excess - YIELD_MARGIN, excess, frozen(maximum(excess, 0)))
    knee = drag * (height - 1)
    beyond = maximum(flowing - knee, 0)
    below = reduce(lambda x, _: x * x, range(3), 1 + minimum(flowing, knee) * (1 / drag))
    above = _root(1 + beyond * (1 / (creep * height**8 + _NO_TIME)), 3)
    return beyond - drag * height * (above - 1), creep * (below - 1) + beyond


def _root(x: Sym, halvings: int) -> Sym:
    """x^(2^−halvings). Its derivative takes one division, and not one for each square root."""
    root = reduce(lambda y, _: sqrt(y), range(halvings), frozen(x))
    return root + root * (0.5**halvings * (1 / frozen(x))) * infinitesimal(x)


def _moments(v: Sym) -> Sym:
    """(5, 5) Σ (m·v)^14 m ⊗ m over the twelve sums m, with few products."""
    result = np.zeros((5, 5), dtype=object)
    for side, (j, k) in zip(_SIDES, _SHEARS, strict=True):
        normal, plus, minus = side @ v[:2], v[j] + v[k], v[j] - v[k]
        q2 = np.array([normal + plus, normal - plus, normal + minus, normal - minus]) ** 2
        q4 = q2 * q2
        q14 = (q4 * q4) * (q4 * q2)
        sums, differences = q14[::2] + q14[1::2], q14[::2] - q14[1::2]
        result[:2, :2] += np.outer(side, side) * sums.sum()
        result[[j, k], [j, k]] += sums.sum()
        result[:2, [j, k]] += np.outer(side, [differences.sum(), differences[0] - differences[1]])
        result[j, k] = sums[0] - sums[1]
    upper = np.triu_indices(5)
    result[upper[::-1]] = result[upper]
    return result
