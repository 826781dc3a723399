"""Many copies of a small material that work in parallel, each with parameters of its own.

A runtime solves one after another in a loop, which is many times faster than solving their
equations written out.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from duhem.material.equations.expr import (
    Expr,
    Sym,
    flatten,
    infinitesimal,
    inputs,
    substitute,
    weights,
)
from duhem.material.equations.step import STRAIN, Equations, stress_from, unknowns
from duhem.material.equations.variables import GREEN, Layout
from duhem.material.tensors import pack


def copy_parameters(size: int) -> Sym:
    """All that one copy has for weights."""
    return weights("parameters", (size,))


def copy_leaves(strains: int, parameters: int, states: int, unknown: int) -> list[Expr]:
    """All that the equations of one copy read, besides dt."""
    return flatten(
        STRAIN[:strains], copy_parameters(parameters), inputs("state", states), unknowns(unknown)
    )


@dataclass(frozen=True)
class Copies:
    rest: Equations
    """A hyperelastic material that stands beside them."""
    one: Equations
    """It reads `strain`, and its stress is the force on that. Its state is internal alone."""
    strain: list[Expr]
    """Measures of the Green strain, with no weights."""
    parameters: Sym
    """(copies, size) functions of the weights."""
    state: Layout
    """Of the whole material: the Green strain, and then the state of each copy."""

    @property
    def count(self) -> int:
        return len(self.parameters)

    @property
    def contributions(self) -> Sym:
        """(copies, strains + 2) the force, the energy and the dissipation of each."""
        return self._each[-1]

    def written_out(self) -> Equations:
        guess, residual, new, contributions = self._each
        return replace(
            self._beside(contributions.sum(axis=0)),
            guess=flatten(guess),
            residual=flatten(residual),
            new_state=flatten(STRAIN, new),
            state=self.state,
        )

    def around(self, tangent: bool) -> Equations:
        """The rest, with the copies as the input `totals`.

        That is their force, energy and dissipation, and for a `tangent` their stiffness too.
        """
        size = len(self.strain)
        given = inputs("totals", size + 2 + size * size)
        totals, stiffness = given[: size + 2], given[size + 2 :].reshape(size, size)
        if tangent:
            totals[:size] += stiffness @ infinitesimal(np.array(self.strain))
        return self._beside(totals)

    @cached_property
    def _each(self) -> list[Sym]:
        """The guess, the residual, the new state and the contributions, with a row for each."""
        one, count = self.one, self.count
        state = inputs("state", self.state.size)[GREEN.size :].reshape(count, -1)
        unknown = unknowns(count * len(one.residual)).reshape(count, -1)
        leaves = copy_leaves(
            len(self.strain), *(x.shape[1] for x in (self.parameters, state, unknown))
        )
        parts = [one.guess, one.residual, one.new_state, one.stress + one.energy + one.dissipation]
        table = [
            substitute(flatten(*parts), leaves, flatten(self.strain, *given))
            for given in zip(self.parameters, state, unknown, strict=True)
        ]
        return list(np.hsplit(np.array(table), np.cumsum([*map(len, parts[:3])])))

    def _beside(self, totals: Sym) -> Equations:
        rest, (*force, energy, dissipation) = self.rest, totals
        return replace(
            rest,
            stress=flatten(np.array(rest.stress) + pack(stress_from(self.strain, force))),
            energy=flatten(rest.energy[0] + energy),
            dissipation=flatten(rest.dissipation[0] + dissipation),
        )
