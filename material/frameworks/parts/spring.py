"""The equilibrium energy of an isotropic model, with its mechanisms, as a part in parallel."""

from dataclasses import replace

import numpy as np

from duhem.material.data.scales import Scales
from duhem.material.equations.autodiff import pullback
from duhem.material.equations.expr import Sym, flatten, inputs, substitute
from duhem.material.equations.softening import strength_loss
from duhem.material.equations.step import STRAIN, Equations, stress_from
from duhem.material.equations.strain_measures import Kinematics
from duhem.material.equations.variables import Declarations
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.frameworks.parts.equilibrium import (
    bulk_energy,
    equilibrium_parts,
    volume_energy,
)
from duhem.material.frameworks.parts.mullins import Mullins
from duhem.material.frameworks.parts.stiffening import stiffening_energy
from duhem.material.record.architecture import Architecture
from duhem.material.tensors import pack


class Spring:
    """It starts with these shares of the shear and the bulk modulus."""

    def __init__(
        self,
        registry: Registry,
        architecture: Architecture,
        scales: Scales,
        share: float,
        bulk_share: float = 1,
    ) -> None:
        now = Kinematics(STRAIN)
        self.shape, self.volume = (
            _neo_hooke(registry, scales, now)
            if architecture.linear
            else equilibrium_parts(registry, scales, now, share, bulk_share)
        )
        """The energy of volume alone never softens."""
        if "stiffening" in architecture.mechanisms:
            more, bulk = stiffening_energy(registry, scales, now, share)
            self.shape += more
            self.volume += 0 if scales.poisson is None else bulk * volume_energy(now)
        self._warmth = registry.factor("equilibrium")
        self.volume *= self._warmth if scales.poisson is not None else registry.factor("bulk")
        self._mullins = Mullins(registry) if "mullins" in architecture.mechanisms else None
        if self._mullins:
            size = share * scales.shear * scales.range.shape**2 / 2
            self._unit = registry.fixed("peak_scale", size)

    @property
    def shear_at_rest(self) -> Sym:
        """2G, which reads no strain."""
        slope = pullback(stress_from(self._warmth * self.shape)[0, 1], 1, STRAIN[3:4])
        return substitute(slope, STRAIN, np.zeros(6))[0]

    def beside(self, other: Equations, factor: Sym = 1) -> Equations:
        """With this many times the spring."""
        warmth, volume = self._warmth, factor * self.volume
        shape = factor * warmth * self.shape
        equilibrium = sum(other.equilibrium_energy, shape + volume)
        other = replace(other, equilibrium_energy=flatten(equilibrium))
        if not (mullins := self._mullins):
            return _plus(other, stress_from(shape + volume), shape + volume)

        # The peak is that of the strain, so a change of temperature does not soften the spring.
        declared = Declarations(other.state.variables)
        stored = self._unit
        unit = warmth * self._unit
        old = declared.internal("peak_energy") * (1 / stored)
        work = factor * self.shape * (1 / stored)
        peak = mullins.new_peak(work, old)
        loss = strength_loss(declared, mullins.weakening(old, peak))
        stress = stress_from([shape, volume], [mullins.factor(work, peak), 1])
        whole = _plus(other, stress, unit * mullins.energy(work, peak) + volume)
        excess = inputs("force", declared.state.size)[
            other.state.size
        ] / warmth - mullins.threshold(old)
        rule = {"potential": flatten(0), "excess": []} | other.flow_rule
        return replace(
            whole,
            state=declared.state,
            new_state=flatten(other.new_state, stored * peak, *loss.values()),
            dissipation=flatten(other.dissipation[0] + unit * mullins.dissipation(old, peak)),
            flow_rule=rule | {"excess": flatten(rule["excess"], excess)},
        )


def _neo_hooke(registry: Registry, scales: Scales, now: Kinematics) -> tuple[Sym, Sym]:
    shear = registry.fixed("shear_scale", scales.shear) * registry.positive("long_term", 0.03)
    return shear * now.polyconvex()[0][0], bulk_energy(registry, scales, now, shear)


def _plus(equations: Equations, stress: Sym, energy: Sym) -> Equations:
    return replace(
        equations,
        stress=flatten(np.array(equations.stress) + pack(stress)),
        energy=flatten(equations.energy[0] + energy),
    )
