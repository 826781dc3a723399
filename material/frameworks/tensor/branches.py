"""The free energy of the tensor-state frameworks.

    ψ = ψ_eq(C) + Ψ(|a_1|², …, |a_n|²) + H(p_1, …, p_n),    a_i = (e, ω_i ln J) − κ_i

e is a deviatoric strain measure, and p_i is the slip that branch i has accumulated. Ψ and H are
convex and monotone. Here strains are in units of the data's largest, and a branch's force is
divided by its modulus, which makes it a strain too. anisotropy.py has the general a_i, and
sliders.py what may stand beside the branches.
"""

from collections.abc import Callable

import numpy as np

from duhem.material.data.scales import Scales
from duhem.material.equations.expr import Sym, flatten, substitute
from duhem.material.equations.step import PREVIOUS_STRAIN, STRAIN, Equations, stress_from, unknowns
from duhem.material.equations.strain_measures import Kinematics
from duhem.material.equations.variables import Declarations, numbered
from duhem.material.frameworks.networks.isnn import ISNN
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.frameworks.parts.anisotropy import MODES, Attachment, directed_energy
from duhem.material.frameworks.parts.equilibrium import (
    bulk_energy,
    elastic_share,
    equilibrium_energy,
    linear_energy,
)
from duhem.material.frameworks.parts.flow import Flow, first_moduli
from duhem.material.frameworks.parts.hardening import Hardening
from duhem.material.frameworks.tensor.sliders import SHARE, Sliders
from duhem.material.record.architecture import Architecture


class Branches:
    def __init__(self, registry: Registry, architecture: Architecture, scales: Scales) -> None:
        n, share = architecture.branches, elastic_share(architecture.flow, scales)
        self.size, self.hardens = n, architecture.has_thresholds
        self.now, self.before = Kinematics(STRAIN), Kinematics(PREVIOUS_STRAIN)
        general = architecture.symmetry == "general"
        # The maps of an anisotropic metal do the work of two networks, for less.
        nonlinear = not (general and self.hardens)
        energy = equilibrium_energy if nonlinear else linear_energy
        self._equilibrium = energy(registry, scales, self.now, share)
        if general and not self.hardens:
            self._equilibrium += directed_energy(registry, scales, self.now, share)

        self.strain_unit = registry.fixed("strain_scale", scales.range.shape)
        self._energy_unit = registry.fixed("energy_scale", scales.shear * scales.range.shape**2)
        self._force_unit = registry.fixed("force_scale", scales.elastic_share)
        moduli = first_moduli(architecture, scales) * (1 - SHARE if architecture.sliders else 1)
        self.moduli = registry.positive("moduli", moduli)
        self._volume_share: Sym = np.zeros(n)
        if scales.poisson is None and not general:
            self._volume_share = registry.free("volume_share", np.full(n, 0.05))
        mixture = registry.positive("strain_mixture", [0.1, 0.1])
        self._mixture = mixture / (1 + mixture.sum())
        network = ISNN(convex_monotone=n, width=3, layers=1, gain=0.05)
        self._network = registry.potential("branch_energy", network) if nonlinear else None
        if scales.poisson is not None:
            shear = self._energy_unit / self.strain_unit**2
            at_rest = shear * (self.moduli @ self.stiffness(np.zeros(n)))
            self._equilibrium += bulk_energy(registry, scales, self.now, at_rest)
        if self.hardens:
            self._hardening = Hardening(registry, scales, self.moduli, width=2 if general else 4)
        network = ISNN(convex_monotone=n, width=2, layers=1, gain=0.05)
        self.flow = Flow(registry, architecture, scales, self.moduli, network)

        self._attachment = Attachment(registry, n, spring=self.hardens) if general else None
        self._sliders = None
        if architecture.sliders:
            self._sliders = Sliders(registry.part("sliders"), architecture, scales)

        declared = self._declared = Declarations()
        names = [f"branch_{number}" for number in numbered(n)]
        self._old = {name: declared.internal(name, (*numbered(5), "volume")) for name in names}
        self.kappa = np.array(list(self._old.values())) * (1 / self.strain_unit)
        self.slip: Sym = np.zeros(n)
        if self.hardens:
            self._old["slip"] = declared.internal("slip", numbered(n))
            self.slip = self._old["slip"] * (1 / self.strain_unit)
        if general:
            self._modes = unknowns(n + MODES)[n:]
            self._old_modes = declared.internal("mode", numbered(MODES)) * (1 / self.strain_unit)
        if architecture.sliders:
            self._old["slider"] = declared.internal("slider", numbered(architecture.sliders))
            self._old["sliders_slip"] = declared.internal("sliders_slip")

    def strains(self, at: Kinematics) -> Sym:
        """(n, 6) what each branch is attached to."""
        if self._attachment:
            modes = self._modes if at is self.now else self._old_modes
            return self._attachment.strains(self._strain(at), modes)
        volume = self._volume_share / self.strain_unit * at.volume
        return np.column_stack([np.tile(self._strain(at)[:5], (self.size, 1)), volume])

    def _strain(self, at: Kinematics) -> Sym:
        return np.append(at.shape(*self._mixture), at.volume) * (1 / self.strain_unit)

    def _energies(self, radii: Sym) -> Sym:
        return self.moduli / (2 * self._force_unit**2) * (radii * radii)

    def stiffness(self, radii: Sym) -> Sym:
        """(n,) the force over the elastic strain, at |a_i| = radii. It is at least 1."""
        return (
            1 + self._network.gradient(self._energies(radii))
            if self._network
            else np.ones(self.size)
        )

    def hardening(self, slip: Sym) -> Sym:
        """(n,) the rise ∂H/∂p_i of the thresholds."""
        return self._hardening.rise(slip) if self.hardens else np.zeros(self.size)

    def hardening_energy(self, slip: Sym) -> Sym:
        return self._hardening.energy(slip) if self.hardens else 0

    def history(self, slip: Sym) -> Sym:
        """The branches' mean slip, of order 1 on the data."""
        return self.moduli @ slip / self._hardening.slip_unit if self.hardens else 0

    def recall(self, registry: Registry) -> Callable[[Sym], Sym]:
        """Dynamic recovery, as in Armstrong and Frederick: from the slips of a step, the ratio
        by which each branch relaxes. It is not normal to any threshold, so GSM has none."""
        if not self.hardens:
            return lambda slip: 0
        rates = registry.positive("recall", np.full(self.size, 0.2))
        return lambda slip: rates * (self.moduli / self.moduli.sum() @ slip)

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
        """The end of a step in which κ moves by `change`, and p by `slip`.

        `radii` are the new |a_i|, and `stored` is the energy besides ψ_eq and Ψ.
        """
        strains = self.strains(self.now)
        elastic = strains - self.kappa - change
        forces = (self.moduli * self.stiffness(radii))[:, None] * elastic
        energies = self.moduli / (2 * self._force_unit**2) * (elastic * elastic).sum(axis=1)
        nonlinear = self._network(energies) if self._network else 0
        stored = stored + self._force_unit**2 * (energies.sum() + nonlinear)
        moves = dict(zip(self._old, change, strict=False)) | {"slip": slip}
        internal, equilibrium = {}, self._equilibrium
        if attachment := self._attachment:
            strain, modes = self._strain(self.now), self._modes
            equilibrium = equilibrium + self._energy_unit * attachment.energy(strain, modes)
            at_rest = self.moduli * self.stiffness(np.zeros(self.size))
            move = attachment.elastic_move(at_rest, strain - self._strain(self.before))
            first = self._old_modes + move
            guess = flatten(substitute(guess, modes, first), first)
            residual = flatten(residual, attachment.imbalance(strain, modes, forces))
            internal["mode"] = self.strain_unit * modes
        if self._sliders:
            shape = self._strain(self.now)[:5]
            old = np.append(self._old["slider"], self._old["sliders_slip"])
            z = unknowns(len(residual) + 1)[-1:]
            sliders = self._sliders.step(shape, old * (1 / self.strain_unit), z)
            guess, residual = flatten(guess, sliders.guess), flatten(residual, sliders.residual)
            strains, forces = np.append(strains, shape), np.append(forces, sliders.force)
            moves |= {"slider": sliders.change[:-1], "sliders_slip": sliders.change[-1]}
            stored, dissipation = stored + sliders.energy, dissipation + sliders.dissipation
        internal |= {name: old + self.strain_unit * moves[name] for name, old in self._old.items()}
        return Equations.of(
            self._declared,
            guess=guess,
            residual=residual,
            stress=stress_from(
                [equilibrium, *strains.flat], [1, *(self._energy_unit * forces).flat]
            ),
            internal=internal,
            energy=equilibrium + self._energy_unit * stored,
            dissipation=self._energy_unit * dissipation,
            equilibrium=self._equilibrium,
        )
