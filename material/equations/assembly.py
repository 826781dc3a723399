"""Many small material points that are coupled by a few shared unknowns.

    ε_i = B_i x,    x = (w, e)       the strain of point i, from the shared w and the measures e
    (σ_i, κ_i⁺) = law(ε_i, κ_i, θ_i, dt)
    (Σ B_iᵀ σ_i)_w + k w = 0         the equilibrium of w, which puts the points in series

The law is compiled once, and a runtime loops over the points. The equations of the whole material
read the result as their input `totals`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from duhem.base.arrays import Array
from duhem.material.equations.autodiff import pullback
from duhem.material.equations.expr import (
    Expr,
    Sym,
    evaluate,
    flatten,
    infinitesimal,
    inputs,
    substitute,
    weights,
)
from duhem.material.equations.step import OUTPUTS, STRAIN, Equations
from duhem.material.equations.variables import Layout, Variable, numbered

MAPS = "points.maps"
"""The name of the weights that are the B_iᵀ: (points, shared + measures, strains of a point)."""
SPRING = 3e-4
"""k, which keeps w determined where every point flows. The points' own stiffness is of order 1."""
TOLERANCE, MAX_EVALUATIONS = 1e-11, 80
"""Of the solve for w. Each evaluation solves every point, to a finer tolerance."""


def point_parameters(size: int) -> Sym:
    """θ_i, which is all that the law has for weights."""
    return weights("parameters", (size,))


def conditions_of(size: int) -> Layout:
    """The inputs of a law that reads this many `conditions`."""
    return Layout((Variable("condition", numbered(size)),) if size else ())


def totals(measures: int) -> tuple[Sym, Sym, Sym]:
    """The points' force on the measures, their energy with that of w, and their dissipation."""
    given = inputs("totals", measures + 2)
    return given[:measures], given[measures], given[measures + 1]


@dataclass(frozen=True)
class Assembly:
    law: Equations
    """One point. Its stress is the force on its strain, and its state is internal alone."""
    measures: list[Expr]
    """e, which are functions of the Green strain, less any thermal strain."""
    parameters: Sym
    """(points, size) the θ_i, as functions of the weights."""
    variables: tuple[Variable, ...]
    """What it adds to the state: that of each point in turn, and then w."""
    radial: bool = False
    """Whether the law is linear in its sixth strain, and a radial return in the other five. Its
    stiffness is then known from few numbers."""
    conditions: tuple[Expr, ...] = ()
    """The inputs of the law: functions of temperature, which read no trained weight."""

    def with_leaves(self, old: Sym, new: Sym) -> "Assembly":
        """With these leaves of the whole material replaced. The law has its own."""
        measures, conditions = (
            flatten(substitute(x, old, new)) for x in (self.measures, self.conditions)
        )
        return replace(self, measures=measures, conditions=tuple(conditions))

    @cached_property
    def sixth_modulus(self) -> list[Expr]:
        return flatten(pullback(self.law.stress[5:], 1, STRAIN[5:]))

    @property
    def points(self) -> int:
        return len(self.parameters)

    @property
    def shared(self) -> int:
        """The size of w."""
        return sum(one.size for one in self.variables) - self.points * self.law.state.size

    def parameter_values(self, named: Mapping[str, Array]) -> Array:
        return np.reshape(evaluate(flatten(self.parameters), named), self.parameters.shape)

    def law_of_inputs(self) -> Equations:
        """The law, with θ_i as the input `parameters` in place of weights."""
        size = self.parameters.shape[1]
        return with_leaves(self.law, point_parameters(size), inputs("parameters", size))

    def with_stiffness(self, whole: Equations) -> Equations:
        """The whole material for a tangent: `totals` goes on with the force's slope by e."""
        size = len(self.measures)
        force = totals(size)[0]
        stiffness = inputs("totals", size + 2 + size * size)[size + 2 :].reshape(size, size)
        moving = force + stiffness @ infinitesimal(np.array(self.measures))
        return replace(whole, stress=flatten(substitute(whole.stress, force, moving)))


def with_leaves(equations: Equations, old: Sym, new: Sym) -> Equations:
    parts: dict[str, Any] = {
        name: flatten(substitute(getattr(equations, name), old, new)) for name in OUTPUTS
    }
    rule = {name: flatten(substitute(one, old, new)) for name, one in equations.flow_rule.items()}
    return replace(equations, **parts, flow_rule=rule)
