"""The equations of one step of a material, and the symbols that they all read."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from duhem.material.equations.autodiff import pullback
from duhem.material.equations.expr import Expr, Sym, flatten, inputs
from duhem.material.equations.variables import GREEN, Declarations, Layout
from duhem.material.tensors import pack, unpack

TOLERANCE = 1e-12
"""The local solve ends when the residual's 2-norm is below this, so residuals are of order 1."""
MAX_EVALUATIONS = 60
"""How many residuals one local solve may evaluate, those of its line search included."""
SHORTEST_MOVE = 2.0**-10
"""A line search that has shrunk to this share of Newton's move takes it, to get off a kink."""
SUBSTEPS = (2, 4, 16, 64)
"""The numbers of equal substeps that are tried in turn where a whole step fails."""

YIELD_MARGIN = 1e-9
"""Flow starts this far past a threshold, so that a repeated update is elastic despite rounding."""

STRAIN = inputs("strain", GREEN.size)
"""The Green strain at the end of the step: 11, 22, 33, 12, 13, 23, with tensor shears."""

PREVIOUS_STRAIN = inputs("state", GREEN.size)
"""The one at its start."""

DT = inputs("dt", 1)[0]

OUTPUTS = (
    "guess",
    "residual",
    "stress",
    "new_state",
    "energy",
    "dissipation",
    "equilibrium_energy",
)
"""The fields of `Equations` that are expressions."""


def unknowns(size: int) -> Sym:
    """The variables of the local solve."""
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
    state: Layout
    inputs: Layout = field(default_factory=Layout)
    """What the caller gives besides F and dt."""
    flow_rule: dict[str, list[Expr]] = field(default_factory=dict)
    """The rule that the step integrates, as potentials.py describes it. Updates do not use it."""

    @classmethod
    def of(
        cls,
        declared: Declarations | None = None,
        *,
        stress: Sym,
        energy: Sym,
        internal: Mapping[str, Sym] | None = None,
        dissipation: Sym = 0,
        guess: Sym = (),
        residual: Sym = (),
        equilibrium: Sym = (),
    ) -> "Equations":
        """From a (3, 3) stress, and the new value of each `internal` variable by its name."""
        declared = declared or Declarations()
        state = declared.in_order({GREEN.name: STRAIN, **(internal or {})})
        parts = (guess, residual, pack(stress), state, energy, dissipation, equilibrium)
        outputs = dict(zip(OUTPUTS, map(flatten, parts), strict=True))
        return cls(**outputs, state=declared.state, inputs=declared.inputs, flow_rule={})

    @classmethod
    def hyperelastic(cls, energy: Sym, **rest: Sym) -> "Equations":
        """From an energy that reads no internal variable."""
        return cls.of(stress=stress_from(energy), energy=energy, **rest)

    @property
    def outputs(self) -> dict[str, list[Expr]]:
        return {name: getattr(self, name) for name in OUTPUTS}
