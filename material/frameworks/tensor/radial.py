"""The step of a flow rule that derives from a potential: κ̇_i = ∂φ/∂k_i.

φ reads only the norms of the forces, so each κ_i moves along its own elastic strain a_i. The
local problem then has one unknown per branch, where a dense one would have seven.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from duhem.material.equations.expr import Expr, Sym, flatten
from duhem.material.equations.step import Equations, unknowns
from duhem.material.equations.strain_measures import length
from duhem.material.frameworks.tensor.variables import TensorVariables

Resistance = Callable[[Any, Sym], Sym]
"""A positive factor on each branch's threshold and viscosity, from the strain and the slips."""


def radial_return(
    model: TensorVariables,
    resistance: Resistance = lambda strain, slip: 1,
    recall: Callable[[Sym], Sym] = lambda slip: 0,
) -> Equations:
    flow = model.flow

    def excess(radii: Sym, slip: Sym, at: Any) -> Sym:
        threshold = flow.thresholds * resistance(at, slip) + model.hardening(slip)
        return model.stiffness(radii) * radii - threshold

    old = model.strains(model.before) - model.kappa
    radii, factor = length(old), resistance(model.before, model.slip)
    over = excess(radii, model.slip, model.before)
    start = flow.start(over, model.stiffness(radii), flow.thresholds * factor, factor)
    early, begun = (start.slip / radii)[:, None] * old, model.slip + start.slip

    trial = model.strains(model.now) - model.kappa - early
    reach, factor = length(trial), resistance(model.now, begun)
    overstress, slip, compliance = flow.finish(unknowns(model.size), start, factor)
    recovery = recall(start.slip + slip)
    radii = (reach - slip) / (1 + recovery)
    if flow.kind == "viscous":
        # The same ratio, in a form that holds where the force vanishes.
        share = 1 - 1 / (1 + compliance * model.stiffness(radii))
    else:
        share = (slip + recovery * radii) / reach

    threshold = flow.thresholds * resistance(model.now, begun + slip)
    recovered = recovery * model.stiffness(radii) * radii * radii
    step = model.equations(
        guess=flow.guess(excess(reach, begun, model.now), model.stiffness(reach), start, factor),
        residual=excess(radii, begun + slip, model.now) - overstress,
        change=early + share[:, None] * trial,
        slip=start.slip + slip,
        radii=radii,
        stored=model.hardening_energy(begun + slip),
        dissipation=model.moduli
        @ (flow.dissipation(threshold, overstress, slip, start) + recovered),
    )
    return replace(step, flow_rule=_rule(model, resistance, recall))


def _rule(
    model: TensorVariables, resistance: Resistance, recall: Callable[[Sym], Sym]
) -> dict[str, list[Expr]]:
    (k, on_slip), factor = model.forces(), resistance(model.now, model.slip)
    excess = (length(k) + on_slip) / model.moduli - model.flow.thresholds * factor
    moduli = model.moduli * model.stiffness(length(model.strains(model.now) - model.kappa))
    recovery = (recall(model.slip_rates()) * (k * k).sum(axis=1) / (2 * moduli)).sum()
    potential = model.energy_unit * (model.flow.potential(excess, factor) + recovery)
    return {"potential": flatten(potential), "excess": flatten(excess)}
