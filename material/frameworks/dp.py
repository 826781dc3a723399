"""Dissipation potential: κ̇ = ∂φ/∂k, where φ may also read the strain, the state and its rate.

That allows softening, dynamic recovery and flow that depends on pressure, and makes the tangent
unsymmetric.
"""

from typing import Any

import numpy as np

from duhem.material.data.scales import Scales
from duhem.material.equations.algebra import contract
from duhem.material.equations.expr import Sym, exp, tanh
from duhem.material.equations.step import Equations
from duhem.material.frameworks.networks.isnn import ISNN, isnn_of_size
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.frameworks.scalar.energy import Scalars, normality, strain_rate
from duhem.material.frameworks.tensor.radial import radial_return
from duhem.material.frameworks.tensor.variables import TensorVariables
from duhem.material.record.architecture import Architecture
from duhem.material.record.mechanisms import MECHANISMS

SYMMETRIC_TANGENT = False
ALLOWS = frozenset(MECHANISMS) - {"dilatancy"}


def tensor(model: TensorVariables, registry: Registry, scales: Scales) -> Equations:
    networks = [ISNN(free=3, width=2, layers=1, gain=1) for _ in range(2)]
    features = [registry.potential(f"resistance{i}", net) for i, net in enumerate(networks)]
    # The small factor makes this freedom dear under training's prior: it overfits few paths.
    mixing = 0.1 * registry.free("resistance_mixing", np.zeros((model.size, len(features))))

    def resistance(at: Any, slip: Sym) -> Sym:
        volume, shape = model.invariants(at)
        # Bounded features keep the factor bounded far from the data.
        bounded = tanh(np.array([f(volume, shape, model.history(slip)) for f in features]))
        return exp(mixing @ bounded)

    return radial_return(model, resistance, model.recall(registry))


def scalar(registry: Registry, architecture: Architecture, scales: Scales) -> Equations:
    """φ(k; I_C, I_Ċ, κ). Without time, the network sets the thresholds."""
    model = Scalars(registry, architecture, scales, accumulates=architecture.has_thresholds)
    n = architecture.states
    if architecture.rate_independent:
        feature = registry.potential("resistance", isnn_of_size(1606, free=n + 3, layers=2, gain=1))
        mixing = registry.free("resistance_mixing", np.zeros(model.size))
        return normality(
            model,
            None,
            resistance=lambda *state: exp(mixing * tanh(feature(model.invariants, *state))),
        )
    rate = strain_rate(registry, scales)
    rates = [rate.trace(), contract(rate, rate) / 2, contract(rate, rate @ rate) / 3]
    network = isnn_of_size(1606, convex_monotone=model.size, free=n + 6, layers=2, gain=0.05)
    return normality(
        model, network, context=[*model.invariants, *rates, *model.kappa, *model.accumulated]
    )
