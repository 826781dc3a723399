"""The paper's form: scalar internal variables, and networks of its sizes.

    ψ = ψ_lin(C) + ½ Σ c_j (J − 1 − κ_j)² + N(J, κ; I₁, I₂) − N's tangent plane in J and κ at rest

N is convex in all its inputs and monotone in the last two. So ψ is polyconvex at any κ, convex
in κ, and smallest in the undeformed state. Strains are in units of the data's largest.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from duhem.material.data.scales import Scales
from duhem.material.equations.autodiff import pullback
from duhem.material.equations.expr import Sym, exp, inputs, minimum, select, substitute
from duhem.material.equations.step import (
    DT,
    PREVIOUS_STRAIN,
    STRAIN,
    Equations,
    stress_from,
    unknowns,
)
from duhem.material.equations.strain_measures import Kinematics
from duhem.material.equations.variables import Declarations, numbered
from duhem.material.frameworks.networks.isnn import ISNN, isnn_of_size
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.frameworks.parts.equilibrium import elastic_share, linear_energy, volume_scale
from duhem.material.frameworks.parts.flow import Flow, Start, first_moduli
from duhem.material.frameworks.parts.measures import energy_unit
from duhem.material.record.architecture import Architecture
from duhem.material.tensors import pack, unpack


class Scalars:
    """The energy. If it `accumulates`, the last variable is not among the κ_j, and only grows."""

    def __init__(
        self, registry: Registry, architecture: Architecture, scales: Scales, accumulates: bool
    ) -> None:
        self.registry, self.scales = registry, scales
        n = self.size = architecture.states - accumulates
        self.springs = replace(architecture, states=n)
        now, self._declared = Kinematics(STRAIN), Declarations()
        state = self._declared.internal("internal", numbered(architecture.states))
        self.kappa, self.accumulated = state[:n], state[n:]
        self._unit = energy_unit(registry, scales)
        self.force_unit = registry.fixed("force_scale", scales.elastic_share)
        self.slip_unit = registry.fixed("slip_scale", scales.path_length / scales.range.shape / 4)
        self.moduli = registry.varying("moduli", first_moduli(self.springs, scales))
        size = max(scales.range.shape, 1e-3) ** 2 + volume_scale(scales) ** 2
        swelling = (exp(now.volume) - 1) / registry.fixed("volume_scale", volume_scale(scales))
        mixed = now.polyconvex()[1] / registry.fixed("invariant_scale", size)
        self.invariants = np.array([swelling, *mixed])

        network = isnn_of_size(345, convex=n + 1, convex_monotone=2, layers=2, gain=0.1)
        potential = registry.potential("free_energy", network)
        self._argument = inputs("variable", n)
        springs = self.moduli @ (swelling - self._argument) ** 2 / 2
        convex = np.array([swelling, *self._argument])
        self._stored = springs + self.force_unit * potential.above_tangent(convex, mixed)
        self._linear = registry.factor("equilibrium") * linear_energy(
            registry, scales, now, elastic_share(architecture.flow, scales)
        )

    def gradient(self, kappa: Sym) -> Sym:
        """∂ψ/∂κ, in the unit of energy."""
        return substitute(pullback(self._stored, 1, self._argument), self._argument, kappa)

    def equations(
        self, *, kappa: Sym, accumulated: Sym, stored: Sym, dissipation: Sym, **solve: Sym
    ) -> Equations:
        """The end of a step with these new variables. `stored` is any more energy of them."""
        energy = self._linear + self._unit * self._stored
        values = substitute([*pack(stress_from(energy)), energy], self._argument, kappa)
        return Equations.of(
            self._declared,
            stress=unpack(values[:6]),
            internal={"internal": [*kappa, *accumulated]},
            energy=values[6] + self._unit * stored,
            dissipation=self._unit * dissipation,
            equilibrium=substitute(energy, self._argument, np.zeros(self.size)),
            **solve,
        )


def strain_rate(registry: Registry, scales: Scales) -> Sym:
    """Ė over the data's largest rate, and zero at dt = 0."""
    per_time = select(DT, 1 / select(DT, DT, 1), 0)
    unit = registry.fixed("range.rate", scales.range.rate)
    return unpack((STRAIN - PREVIOUS_STRAIN) * (per_time / unit))


def normality(
    model: Scalars,
    network: ISNN | None,
    context: Sym = (),
    resistance: Callable[[Sym, Sym], Sym] = lambda kappa, accumulated: 1,
) -> Equations:
    """κ̇ = ∂φ/∂k by backward Euler. Any accumulated slip hardens the thresholds.

    `network` and `context` are those of `Flow`. `resistance`, of the new variables, is a factor
    on the forces that flow takes.
    """
    flow = Flow(model.registry, model.springs, model.scales, model.moduli, network, context)
    z, start = unknowns(model.size), Start()
    sign = select(z, 1, -1)
    excess, slip, _ = flow.finish(sign * z - flow.thresholds, start)
    # Slip counts by its threshold, so that hardening raises all thresholds by one factor.
    unit = model.force_unit * model.slip_unit
    kappa, accumulated = (
        model.kappa + sign * slip,
        model.accumulated + model.moduli * flow.thresholds @ slip / unit,
    )
    stored, hardened, hardening = 0, 0, 0
    if len(accumulated):
        network = ISNN(convex_monotone=1, width=4, layers=1, gain=1)
        H = model.registry.potential("hardening", network)
        stored, hardened, hardening = (
            unit * H.above_tangent(accumulated),
            H.rise(model.accumulated),
            H.rise(accumulated),
        )

    # Inside the elastic range z is the force over what hardening and resistance make of 1.
    factor, inside = resistance(kappa, accumulated), flow.thresholds + minimum(excess, 0)
    force = factor * (flow.thresholds + excess) + hardening * inside
    trial = -model.gradient(model.kappa) / model.moduli
    side, growth = select(trial, 1, -1), resistance(model.kappa, model.accumulated) + hardened
    over = side * trial - growth * flow.thresholds
    return model.equations(
        guess=side * (flow.thresholds + select(over, flow.guess(over, 1, start), over / growth)),
        residual=model.gradient(kappa) / model.moduli + sign * force,
        kappa=kappa,
        accumulated=accumulated,
        stored=stored,
        dissipation=(model.moduli * factor)
        @ flow.dissipation(flow.thresholds, excess, slip, start),
    )
