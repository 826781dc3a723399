"""Metriplectic flow of scalar variables: κ̇ = P_g L P_g h + P_h M P_h g.

h = ∂ε/∂κ and g = ∂η/∂κ, and L and M are the paper's fixed matrices. Flow conserves the internal
energy ε, so the last variable q is heat: ε = ψ + q. The entropy is η = q − B(κ, q), with B convex
and never negative. Without time, the length of the strain path is the clock.
"""

import numpy as np

from duhem.material.equations.expr import Sym, maximum, sqrt
from duhem.material.equations.step import DT, PREVIOUS_STRAIN, STRAIN, Equations, unknowns
from duhem.material.equations.strain_measures import Kinematics, length
from duhem.material.frameworks.networks.isnn import isnn_of_size
from duhem.material.frameworks.parts.flow import (
    first_moduli,
    first_thresholds,
    first_times,
    typical_rate,
)
from duhem.material.frameworks.scalar.energy import Scalars

_METRIC = 200
"""How much faster M starts than L, so that the variables relax and do not ring."""


def projected_flow(model: Scalars) -> Equations:
    registry, scales, architecture, n = model.registry, model.scales, model.springs, model.size
    if architecture.rate_independent:
        unit = registry.fixed("strain_scale", scales.range.shape)
        move = (Kinematics(STRAIN).shape() - Kinematics(PREVIOUS_STRAIN).shape()) * (1 / unit)
        # Rounding is no motion.
        clock, speeds = (
            maximum(move @ move - 1e-24, 0) / length(move),
            3 / first_thresholds(n, scales),
        )
    else:
        clock = DT * registry.fixed("rate_scale", typical_rate(scales)) * registry.clock()
        speeds = 1 / (first_times(n, scales) * typical_rate(scales))
        if architecture.has_thresholds:
            speeds = 3 / first_thresholds(n, scales)
    # With L and M fixed, it is each variable's learned unit that sets how fast it relaxes.
    first = np.sqrt(speeds / (_METRIC * speeds.max()))
    sizes = registry.positive("units", first)
    metric = registry.positive("metric", _METRIC / 2 * speeds.max())
    units, speeds = np.append(sizes / sqrt(model.moduli), 1), 2 * metric * sizes**2
    scaling = np.append(np.ones(n), 1 / (model.force_unit * model.slip_unit))
    B = registry.potential("entropy", isnn_of_size(1550, convex=n + 1, layers=2, gain=0.02))

    change = unknowns(n)
    force = model.gradient(model.kappa + change)
    # h is orthogonal to the flow, which gives the heat without an unknown of its own.
    state = np.append(model.kappa + change, model.accumulated - force @ change)
    h = units * np.append(force, 1)
    g = units * (np.eye(n + 1)[n] - model.force_unit * scaling * B.rise(scaling * state))
    L, driving = np.sign(np.subtract.outer(range(n + 1), range(n + 1))), _project(h, g)
    flow = _project(g, L @ _project(g, h)) + metric * _project(h, driving + driving.sum())

    running = clock
    if architecture.has_thresholds:
        # The clock runs only while the driving force is past a threshold. The cube keeps
        # Newton's method from jumping across it.
        forces = first * np.sqrt(first_moduli(architecture, scales)) * first_thresholds(n, scales)
        threshold = registry.varying("threshold", np.linalg.norm(forces) / 4)
        running = clock * maximum(1 - threshold / length(driving), 0) ** 3
    return model.equations(
        guess=np.zeros(n),
        residual=(change - running * (units * flow)[:n]) / (1 + clock * speeds),
        kappa=state[:n],
        accumulated=state[n:],
        stored=model.force_unit * B.above_tangent(scaling * state),
        dissipation=running * metric * (driving @ driving + driving.sum() ** 2),
    )


def _project(normal: Sym, x: Sym) -> Sym:
    """x less its part along `normal`. The result is exactly orthogonal to it, however small."""
    return ((normal @ normal) * x - (normal @ x) * normal) * (1 / (normal @ normal + 1e-4))
