"""The isotropic form: n branches in parallel, beside the equilibrium spring.

    ψ = Ψ(|a_1|², …, |a_n|²) + H(p_1, …, p_n),    a_i = (e, ω_i ln J) − κ_i

e is a deviatoric strain measure, and p_i is the slip that branch i has accumulated. Ψ and H are
convex and monotone.
"""

import numpy as np

from duhem.material.data.scales import Scales
from duhem.material.equations.expr import Sym
from duhem.material.equations.step import PREVIOUS_STRAIN, STRAIN, Equations, stress_from
from duhem.material.equations.strain_measures import Kinematics
from duhem.material.equations.variables import Declarations, numbered
from duhem.material.frameworks.networks.isnn import ISNN
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.frameworks.parts.equilibrium import bulk_energy, volume_scale
from duhem.material.frameworks.parts.flow import Flow, first_moduli
from duhem.material.frameworks.parts.hardening import Hardening
from duhem.material.frameworks.parts.measures import energy_unit, strain_mixture, strain_unit
from duhem.material.frameworks.tensor.variables import TensorVariables
from duhem.material.record.architecture import Architecture


class Branches(TensorVariables):
    def __init__(self, registry: Registry, architecture: Architecture, scales: Scales) -> None:
        n = self.size = architecture.states
        self.now, self.before = Kinematics(STRAIN), Kinematics(PREVIOUS_STRAIN)
        self._bulk: Sym = 0
        self._registry, self._scales = registry, scales
        self.strain_unit = strain_unit(registry, scales)
        self.energy_unit = energy_unit(registry, scales)
        self._force_unit = registry.fixed("force_scale", scales.elastic_share)
        self.moduli = registry.varying("moduli", first_moduli(architecture, scales))
        self._volume_share: Sym = np.zeros(n)
        if scales.poisson is None:
            self._volume_share = registry.free("volume_share", np.full(n, 0.05))
        self._mixture, self._network = (0, 0), None
        if not architecture.linear:
            self._mixture = strain_mixture(registry)
            network = ISNN(convex_monotone=n, width=3, layers=1, gain=0.05)
            self._network = registry.potential("branch_energy", network)
        if scales.poisson is not None:
            shear = self.energy_unit / self.strain_unit**2
            at_rest = shear * (self.moduli @ self.stiffness(np.zeros(n)))
            self._bulk = bulk_energy(registry, scales, self.now, at_rest)
        if architecture.has_thresholds:
            self._hardening = Hardening(registry, scales, self.moduli, width=4)
        network = ISNN(convex_monotone=n, width=2, layers=1, gain=0.05)
        self.flow = Flow(registry, architecture, scales, self.moduli, network)

        declared = self._declared = Declarations()
        names = [f"branch_{number}" for number in numbered(n)]
        self._old = {name: declared.internal(name, (*numbered(5), "volume")) for name in names}
        self.kappa = np.array(list(self._old.values())) * (1 / self.strain_unit)
        self.slip = np.zeros(n)
        if architecture.has_thresholds:
            self._old["slip"] = declared.internal("slip", numbered(n))
            self.slip = self._old["slip"] * (1 / self.strain_unit)
        self.layout = declared.state

    def strains(self, at: Kinematics) -> Sym:
        shape = at.shape(*self._mixture) * (1 / self.strain_unit)
        volume = self._volume_share / self.strain_unit * at.volume
        return np.column_stack([np.tile(shape, (self.size, 1)), volume])

    def invariants(self, at: Kinematics) -> tuple[Sym, Sym]:
        unit = self._registry.fixed("volume_scale", volume_scale(self._scales))
        # Coupons cannot tell the effect of pressure from that of the sign of the load.
        volume = at.volume / unit if self._scales.poisson is None else 0
        return volume, at.shape() @ at.shape() / self.strain_unit**2

    def stiffness(self, radii: Sym) -> Sym:
        if self._network is None:
            return super().stiffness(radii)
        return 1 + self._network.gradient(self._energies(radii * radii))

    def _energies(self, squares: Sym) -> Sym:
        return self.moduli / (2 * self._force_unit**2) * squares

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
        strains, unit = self.strains(self.now), self.energy_unit
        elastic = strains - self.kappa - change
        forces = (self.moduli * self.stiffness(radii))[:, None] * elastic
        energies = self._energies((elastic * elastic).sum(axis=1))
        nonlinear = self._network(energies) if self._network else 0
        stored = stored + self._force_unit**2 * (energies.sum() + nonlinear)
        moves = dict(zip(self._old, change, strict=False)) | {"slip": slip}
        return Equations.of(
            self._declared,
            guess=guess,
            residual=residual,
            stress=stress_from([self._bulk, *strains.flat], [1, *(unit * forces).flat]),
            internal={k: old + self.strain_unit * moves[k] for k, old in self._old.items()},
            energy=self._bulk + unit * stored,
            dissipation=unit * dissipation,
            equilibrium=self._bulk,
        )
