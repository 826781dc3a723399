"""A material as equations: all that a runtime needs in order to meet the contract."""

from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from duhem.base.arrays import Array
from duhem.material.contract import Material
from duhem.material.equations.autodiff import pullback
from duhem.material.equations.copy_jacobians import Slopes
from duhem.material.equations.expr import Expr, Sym, flatten, inputs
from duhem.material.equations.monitor import CLOCKED, PREFIX, Watch
from duhem.material.tensors import pack, unpack

TOLERANCE = 1e-12
"""The local solve ends when the residual's 2-norm is below this, so residuals are of order 1."""

YIELD_MARGIN = 1e-9
"""Flow starts this far past a threshold, so that a repeated update is elastic despite rounding."""

STRAIN = inputs("strain", 6)
"""The Green strain at the end of the step: 11, 22, 33, 12, 13, 23, with tensor shears."""

DT = inputs("dt", 1)[0]

PREVIOUS_STRAIN = inputs("state", 6)
"""Every state starts with the Green strain at the start of the step."""


def internal_state(size: int) -> Sym:
    """The rest of the state at the start of the step."""
    return inputs("state", 6 + size)[6:]


def unknowns(size: int) -> Sym:
    return inputs("unknown", size)


def stress_from(outputs: Sym, forces: Sym = 1) -> Sym:
    """The second Piola-Kirchhoff stress, (3, 3), of an energy, or of forces on strain measures."""
    # A shear component stands for two entries of the tensor.
    return unpack(pullback(outputs, forces, STRAIN) * np.array([1, 1, 1, 0.5, 0.5, 0.5]))


@dataclass(frozen=True)
class Equations:
    """One discrete step. A runtime solves residual(unknown) = 0 and evaluates the rest there."""

    guess: list[Expr]
    """A first value of the unknowns, which does not read them."""
    residual: list[Expr]
    stress: list[Expr]
    """The six components of the second Piola-Kirchhoff stress."""
    new_state: list[Expr]
    energy: list[Expr]
    dissipation: list[Expr]
    equilibrium_energy: list[Expr]
    """The part of a learned model's energy that reads the strain alone. Updates do not use it."""
    drive: list[Expr] = field(default_factory=list)
    own: list[Expr] = field(default_factory=list)
    shares: list[Expr] = field(default_factory=list)
    """These three mark where `Copies` join the equations, if there are any."""

    @classmethod
    def of(
        cls,
        *,
        stress: Sym,
        energy: Sym,
        internal: Sym = (),
        dissipation: Sym = 0,
        guess: Sym = (),
        residual: Sym = (),
        equilibrium: Sym = (),
    ) -> "Equations":
        """From a (3, 3) stress, and the new values of `internal_state`."""
        state = flatten(STRAIN, internal)
        parts = (guess, residual, pack(stress), state, energy, dissipation, equilibrium)
        return cls(*map(flatten, parts))

    @classmethod
    def hyperelastic(cls, energy: Sym, **rest: Sym) -> "Equations":
        """From an energy that reads the strain alone."""
        return cls.of(stress=stress_from(energy), energy=energy, **rest)


@dataclass(frozen=True)
class Program:
    """Equations, and the numbers in them."""

    equations: Equations
    weights: dict[str, Array]
    rate_independent: bool
    symmetric_tangent: bool
    description: dict[str, Any] = field(default_factory=dict)
    """What the material is and where it came from, as JSON values."""
    watch: Watch = field(default_factory=Watch)
    """On a learned model's range."""

    @property
    def state_size(self) -> int:
        return len(self.equations.new_state) + len(self.watch.entries)

    def without_clock(self) -> "Program":
        """For loading that has no time: its range leaves rate and time open."""
        open_ended = {PREFIX + name: np.array(1e100) for name in CLOCKED}
        return replace(self, weights=self.weights | open_ended)


def symmetry_of(description: dict[str, Any]) -> str:
    """A learned model is isotropic unless it says otherwise."""
    return "general" if description.get("symmetry") == "general" else "isotropic"


def branches_of(description: dict[str, Any]) -> int:
    """How many of a learned model's states come first, as branches or scalars."""
    return int(description.get("branches", description["states"]))


class Differentiable(Material, Protocol):
    """A material that can be trained: what training needs from a runtime."""

    program: Program
    copies: Any
    """The `Copies` in its equations, or None."""

    def with_weights(self, weights: dict[str, Array]) -> "Differentiable":
        """The same equations with other numbers."""

    def slopes(self, F: Array, state: Array, dt: Array) -> Slopes:
        """For a material with `copies`, the derivatives of one update in their compact form."""

    def pullback(self, F: Array, state: Array, dt: Array, seeds: Array) -> Array:
        """Derivatives of one update at n points, along d directions.

        `seeds`, (n, d, 6 + state_size), weigh the stress components and the new state. The
        result, (n, d, 6 + state_size + p), differentiates each weighted sum by the Green strain
        components, the old state and the p trained weights.
        """


MAX_EVALUATIONS = 60
"""How many residuals one local solve may evaluate, those of its line search included."""
SHORTEST_MOVE = 2.0**-10
"""A line search that has shrunk to this share of Newton's move takes it, to get off a kink."""
