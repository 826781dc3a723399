"""What a flow rule needs of tensor-valued internal variables, whatever they are attached to.

Each of the n variables has an elastic strain a_i = ε_i − κ_i, and may accumulate a slip p_i.
Strains are in units of the data's largest, and a force is divided by its modulus, which makes it a
strain too.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from duhem.material.equations.expr import Sym, inputs
from duhem.material.equations.step import Equations
from duhem.material.equations.variables import Layout
from duhem.material.frameworks.networks.registry import Registry
from duhem.material.frameworks.parts.flow import Flow
from duhem.material.frameworks.parts.hardening import Hardening


class TensorVariables(ABC):
    size: int
    moduli: Sym
    kappa: Sym
    """(n, components) at the start of the step."""
    slip: Sym
    flow: Flow
    now: Any
    before: Any
    """The strain at the end of the step and at its start, for `strains` and `invariants`."""
    layout: Layout
    strain_unit: Sym
    energy_unit: Sym
    """What the state and ψ are divided by here."""
    _hardening: Hardening | None = None

    @abstractmethod
    def strains(self, at: Any) -> Sym:
        """(n, components) the ε_i."""

    @abstractmethod
    def invariants(self, at: Any) -> tuple[Sym, Sym]:
        """The change of volume and the square of the change of shape, both of order 1."""

    @abstractmethod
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

        `radii` are the new |a_i|, and `stored` is the energy besides that of the strains.
        """

    def forces(self) -> tuple[Sym, Sym]:
        """The input `force` of a rule of flow, on the κ_i and on the p_i."""
        tensors, slips = self._parts("force")
        unit = self.strain_unit / self.energy_unit
        return unit * tensors, unit * slips

    def slip_rates(self) -> Sym:
        """The ṗ_i of its input `rate`."""
        return self._parts("rate")[1] / self.strain_unit

    def _parts(self, name: str) -> tuple[Sym, Sym]:
        given = inputs(name, self.layout.size)
        parts = {key: given[place] for key, place in self.layout.slices.items()}
        tensors = [one for key, one in parts.items() if key.startswith(("branch", "kappa"))]
        return np.array(tensors), parts.get("slip", np.zeros(self.size))

    def stiffness(self, radii: Sym) -> Sym:
        """(n,) the force over the elastic strain, at |a_i| = radii. It is at least 1."""
        return np.ones(self.size)

    def hardening(self, slip: Sym) -> Sym:
        """(n,) the rise ∂H/∂p_i of the thresholds."""
        return self._hardening.rise(slip) if self._hardening else np.zeros(self.size)

    def hardening_energy(self, slip: Sym) -> Sym:
        return self._hardening.energy(slip) if self._hardening else 0

    def history(self, slip: Sym) -> Sym:
        """The mean slip, of order 1 on the data."""
        return self.moduli @ slip / self._hardening.slip_unit if self._hardening else 0

    def recall(self, registry: Registry) -> Callable[[Sym], Sym]:
        """Dynamic recovery, as in Armstrong and Frederick: from the slips of a step, the ratio
        by which each a_i relaxes. It is not normal to any threshold, so GSM has none."""
        if not self._hardening:
            return lambda slip: 0
        rates = registry.positive("recall", np.full(self.size, 0.2)) * registry.factor("recall")
        return lambda slip: rates * (self.moduli / self.moduli.sum() @ slip)
