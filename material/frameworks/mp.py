"""Metriplectic: κ̇ = (L + M) k, with L skew and M positive semi-definite on the branch index.

M's diagonal is each branch's mobility. L and M also join neighbours in the spectrum, by learned
shares of a mobility that is less than either one's, so M is diagonally dominant. Hardening
belongs to M here, and stores no energy.
"""

import numpy as np

from duhem.material.frameworks.architecture import Architecture
from duhem.material.frameworks.branches import Branches
from duhem.material.frameworks.flow import first_moduli, first_thresholds, first_times, typical_rate
from duhem.material.frameworks.kinematics import Kinematics, length
from duhem.material.frameworks.scalars import Scalars
from duhem.material.isnn import isnn_of_size
from duhem.material.program import DT, PREVIOUS_STRAIN, STRAIN, Equations, unknowns
from duhem.material.registry import Registry
from duhem.material.scales import Scales
from duhem.material.symbolic import Sym, frozen, maximum, sqrt, tanh

SYMMETRIC_TANGENT = False

_COUPLING = 0.24
"""Two neighbours, each at up to twice the implicit share of the step, must sum to under 1."""


def tensor(registry: Registry, architecture: Architecture, scales: Scales) -> Equations:
    model = Branches(registry, architecture, scales)
    flow, n = model.flow, model.size
    skew = _COUPLING * tanh(registry.free("skew", np.zeros(n - 1)))
    metric = _COUPLING * tanh(registry.free("metric", np.zeros(n - 1)))

    def threshold(slip: Sym) -> Sym:
        return flow.thresholds + model.hardening(slip)

    old = model.strains(model.before) - model.kappa
    start = flow.start(length(old) - threshold(model.slip), 1, threshold(model.slip))
    early, begun = (start.slip / length(old))[:, None] * old, model.slip + start.slip
    trial = model.strains(model.now) - model.kappa - early

    excess, slip, compliance = flow.finish(unknowns(n), start)
    limit = threshold(begun + slip)
    radii = limit + excess
    moduli = model.moduli * model.stiffness(radii)
    if flow.kind == "viscous":
        diagonal, shared = compliance, _harmonic(compliance / start.rest / moduli)
    else:
        flowing = maximum(radii, limit)
        forces = moduli * flowing
        diagonal = slip / flowing
        shared = _harmonic(slip / start.rest) / (forces[:-1] + forces[1:])
    above, below = shared * (metric + skew) * moduli[1:], shared * (metric - skew) * moduli[:-1]
    elastic = _tridiagonal(below, 1 + diagonal, above, trial)

    k = moduli[:, None] * elastic
    exchange = 2 * (shared * metric * (k[:-1] * k[1:]).sum(axis=1)).sum()
    return model.equations(
        guess=flow.guess(length(trial) - threshold(begun), 1, start),
        residual=(length(elastic) - radii) * (1 + diagonal),
        change=early + (trial - elastic),
        slip=start.slip + slip,
        radii=radii,
        stored=0,
        dissipation=moduli @ flow.dissipation(limit, excess, slip, start) + exchange,
    )


def scalar(registry: Registry, architecture: Architecture, scales: Scales) -> Equations:
    """κ̇ = P_g L P_g h + P_h M P_h g, with h = ∂ε/∂κ, g = ∂η/∂κ and the paper's fixed L and M.

    Flow conserves the internal energy ε, so the last variable q is heat: ε = ψ + q, and the
    entropy is η = q − B(κ, q) with B convex and never negative. Without time, the length of the
    strain path is the clock.
    """
    model, n = Scalars(registry, architecture, scales, tally=True), architecture.states
    if architecture.rate_independent:
        unit = registry.fixed("strain_scale", scales.range.shape)
        move = (Kinematics(STRAIN).shape() - Kinematics(PREVIOUS_STRAIN).shape()) * (1 / unit)
        clock, speeds = move @ move / length(move), 1 / first_thresholds(n - 1, scales)
    else:
        clock = DT * registry.fixed("rate_scale", typical_rate(scales))
        speeds = 1 / (first_times(n - 1, scales) * typical_rate(scales))
    # L and M are fixed, so each variable's unit is learned: it sets how fast that one relaxes.
    metric = registry.positive("metric", 100 * speeds.max())
    units = np.append(
        registry.positive("units", np.sqrt(speeds / (200 * speeds.max()))) / sqrt(model.moduli), 1
    )
    scaling = np.append(np.ones(n - 1), 1 / (model.force_unit * model.slip_unit))
    B = registry.potential("entropy", isnn_of_size(1550, convex=n, layers=2, gain=0.02))

    stiffness = 1 + clock * metric * (0.01 + 2 * units**2 * np.append(model.moduli, 0))

    change = unknowns(n)
    state = np.append(model.kappa, model.tally) + change
    h = units * np.append(model.gradient(state[:-1]), 1)
    g = units * (np.eye(n)[-1] - model.force_unit * scaling * B.rise(scaling * state))
    L, driving = np.sign(np.subtract.outer(range(n), range(n))), _project(h, g)
    flow = _project(g, L @ _project(g, h)) + metric * _project(h, driving + driving.sum())
    if architecture.has_thresholds:
        first = np.sqrt(speeds / (200 * speeds.max()) * first_moduli(model.springs, scales))
        threshold = registry.positive(
            "threshold", 0.3 * np.linalg.norm(first * first_thresholds(n - 1, scales))
        )
        clock = clock * maximum(1 - threshold / length(driving), 0)
    return model.equations(
        guess=np.zeros(n),
        residual=(change - clock * units * flow) / frozen(stiffness),
        kappa=state[:-1],
        tally=state[-1:],
        stored=model.force_unit * B.above_tangent(scaling * state),
        dissipation=clock * metric * (driving @ driving + driving.sum() ** 2),
    )


def _project(normal: Sym, x: Sym) -> Sym:
    """x less its part along `normal`. The result is exactly orthogonal to it, however small."""
    return ((normal @ normal) * x - (normal @ x) * normal) * (1 / (normal @ normal + 1e-4))


def _harmonic(x: Sym) -> Sym:
    """For each pair of neighbours, a smooth value below both."""
    return x[:-1] * x[1:] / (x[:-1] + x[1:] + 1e-100)


def _tridiagonal(below: Sym, diagonal: Sym, above: Sym, right: Sym) -> Sym:
    pivots, x = diagonal.copy(), right.copy()
    for i in range(1, len(x)):
        factor = below[i - 1] * (1 / pivots[i - 1])
        pivots[i], x[i] = pivots[i] - factor * above[i - 1], x[i] - factor * x[i - 1]
    for i in reversed(range(len(x))):
        x[i] = (x[i] - (above[i] * x[i + 1] if i < len(above) else 0)) * (1 / pivots[i])
    return x
