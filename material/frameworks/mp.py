"""Metriplectic: κ̇ = (L + M) k, with L skew and M positive semi-definite on the branch index.

M's diagonal is each branch's mobility. L and M also join neighbours in the spectrum, by learned
shares of a mobility that is less than either one's, so M is diagonally dominant. Hardening
and dynamic recovery belong to M here, and store no energy.
"""

from dataclasses import replace

import numpy as np

from duhem.material.data.scales import Scales
from duhem.material.equations.expr import Sym, flatten, maximum, tanh
from duhem.material.equations.linear import solve
from duhem.material.equations.step import Equations, unknowns
from duhem.material.equations.strain_measures import length
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.frameworks.scalar.energy import Scalars
from duhem.material.frameworks.scalar.projections import projected_flow
from duhem.material.frameworks.tensor.variables import TensorVariables
from duhem.material.record.architecture import Architecture

SYMMETRIC_TANGENT = False
ALLOWS = frozenset({"stiffening"})

_COUPLING = 0.24
"""Two neighbours, each at up to twice the implicit share of the step, must sum to under 1."""


def tensor(model: TensorVariables, registry: Registry, scales: Scales) -> Equations:
    flow, n = model.flow, model.size
    skew = _COUPLING * tanh(registry.free("skew", np.zeros(n - 1)))
    metric = _COUPLING * tanh(registry.free("metric", np.zeros(n - 1)))

    def threshold(slip: Sym) -> Sym:
        return flow.thresholds + model.hardening(slip)

    def mobilities(ease: Sym, slip: Sym, radii: Sym, moduli: Sym, rest: Sym) -> tuple[Sym, Sym]:
        """M's diagonal times the moduli, and the mobility that neighbours share."""
        if flow.kind == "viscous":
            return ease, _harmonic(ease / rest / moduli)
        forces = moduli * radii
        return slip / radii, _harmonic(slip / rest) / (forces[:-1] + forces[1:])

    def coupling(shared: Sym) -> Sym:
        return np.diag(shared * (metric - skew), -1) + np.diag(shared * (metric + skew), 1)

    def operator() -> Sym:
        """L + M."""
        moduli = model.moduli * model.stiffness(length(model.strains(model.now) - model.kappa))
        radii, rates = length(model.forces()[0]) / moduli, model.slip_rates()
        ease = flow.mobility(radii) if flow.kind == "viscous" else None
        diagonal, shared = mobilities(ease, rates, radii, moduli, 1)
        unit = model.strain_unit**2 / model.energy_unit
        return unit * (np.diag((diagonal + recall(rates)) / moduli) + coupling(shared))

    recall = model.recall(registry)
    old = model.strains(model.before) - model.kappa
    start = flow.start(length(old) - threshold(model.slip), 1, threshold(model.slip))
    early, begun = (start.slip / length(old))[:, None] * old, model.slip + start.slip
    trial = model.strains(model.now) - model.kappa - early

    excess, slip, compliance = flow.finish(unknowns(n), start)
    limit = threshold(begun + slip)
    radii = limit + excess
    moduli = model.moduli * model.stiffness(radii)
    diagonal, shared = mobilities(compliance, slip, maximum(radii, limit), moduli, start.rest)
    recovery = recall(start.slip + slip)
    diagonal = diagonal + recovery
    elastic = solve(np.diag(1 + diagonal) + coupling(shared) * moduli, trial)

    k = moduli[:, None] * elastic
    exchange = 2 * (shared * metric * (k[:-1] * k[1:]).sum(axis=1)).sum()
    dissipation = flow.dissipation(limit, excess, slip, start) + recovery * radii * radii
    step = model.equations(
        guess=flow.guess(length(trial) - threshold(begun), 1, start),
        residual=(length(elastic) - radii) * (1 + diagonal),
        change=early + (trial - elastic),
        slip=start.slip + slip,
        radii=radii,
        stored=0,
        dissipation=moduli @ dissipation + exchange,
    )
    return replace(step, flow_rule={"operator": flatten(operator())})


def scalar(registry: Registry, architecture: Architecture, scales: Scales) -> Equations:
    """The paper's fixed L and M, with its projections."""
    return projected_flow(Scalars(registry, architecture, scales, accumulates=True))


def _harmonic(x: Sym) -> Sym:
    """For each pair of neighbours, a smooth value below both."""
    return x[:-1] * x[1:] / (x[:-1] + x[1:] + 1e-100)
