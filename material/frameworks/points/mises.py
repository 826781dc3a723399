"""A point with a von Mises threshold, or none: ψ = c (|ε − κ|²/2 + H(p)).

The first five components of its strain can flow, by the rule of the model's framework. The sixth
is elastic, as the volume of a metal is. H and the dissipation potential are those of the branches.
"""

from dataclasses import replace

import numpy as np

from duhem.material.data.scales import Scales
from duhem.material.equations.expr import Sym, flatten
from duhem.material.equations.step import STRAIN, Equations
from duhem.material.equations.variables import Declarations, numbered
from duhem.material.frameworks.networks.isnn import ISNN
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.frameworks.parts.flow import Flow
from duhem.material.frameworks.parts.hardening import Hardening
from duhem.material.frameworks.tensor.variables import TensorVariables
from duhem.material.record.architecture import Architecture


class MisesPoint(TensorVariables):
    def __init__(self, registry: Registry, architecture: Architecture, scales: Scales) -> None:
        self.size, self.moduli = 1, np.ones(1)
        self._sixth = registry.positive("modulus", 1.0)
        self.strain_unit, self.energy_unit = 1, self._sixth * registry.factor("modulus")
        self._volume_unit = registry.fixed("volume_scale", scales.elastic_share)
        declared = self._declared = Declarations(start=())
        self.kappa, self.slip = declared.internal("kappa", numbered(5))[None], np.zeros(1)
        if architecture.has_thresholds:
            self._hardening = Hardening(registry, scales, self.moduli, width=2)
            self.slip = np.array([declared.internal("slip")])
        self.now = self.before = STRAIN
        if not architecture.rate_independent:
            # The time rule of viscous flow reads the start of the step too.
            self.before = declared.internal("strain", numbered(6))
        self.layout = declared.state
        network = ISNN(convex_monotone=1, width=1, layers=1, gain=0.05)
        self.flow = Flow(registry, replace(architecture, states=1), scales, self.moduli, network)

    def strains(self, at: Sym) -> Sym:
        return at[None, :5]

    def invariants(self, at: Sym) -> tuple[Sym, Sym]:
        return at[5] / self._volume_unit, at[:5] @ at[:5]

    def equations(
        self,
        *,
        guess: Sym,
        residual: Sym,
        change: Sym,
        slip: Sym,
        radii: Sym,
        stored: Sym,
        dissipation: Sym,
    ) -> Equations:
        new = {"kappa": (self.kappa + change)[0], "slip": self.slip + slip, "strain": STRAIN}
        elastic, state = STRAIN - np.append(new["kappa"], 0), self._declared.state
        stress = np.append(self.energy_unit * elastic[:5], self._sixth * elastic[5])
        return Equations(
            guess=flatten(guess),
            residual=flatten(residual),
            stress=flatten(stress),
            new_state=self._declared.in_order({name: new[name] for name in state.slices}),
            energy=flatten(stress @ elastic / 2 + self.energy_unit * stored),
            dissipation=flatten(self.energy_unit * dissipation),
            equilibrium_energy=[],
            state=state,
        )
