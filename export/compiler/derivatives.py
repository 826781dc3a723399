"""The derivatives that a runtime needs, derived from a material's equations.

With R(z, x) = 0 solved for z, a weighted sum y = s·outputs(z, x) of the outputs has the
derivative ∂y/∂x + λ·∂R/∂x, where (∂R/∂z)ᵀ λ = −∂y/∂z. The input "seed" is s, and "multiplier"
is λ.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from duhem.material.equations.assembly import totals
from duhem.material.equations.autodiff import pullback
from duhem.material.equations.expr import Expr, flatten, inputs
from duhem.material.equations.step import STRAIN, Equations, unknowns


@dataclass(frozen=True)
class Adjoint:
    by_unknown: list[Expr]
    """∂y/∂z, for the seeds."""
    by_inputs: list[Expr]
    """The whole derivative of y, for the seeds and their multipliers."""


def jacobian_row(equations: Equations) -> list[Expr]:
    """λ·∂R/∂z, which is a row of the Jacobian for a unit λ."""
    size = len(equations.residual)
    return flatten(pullback(equations.residual, inputs("multiplier", size), unknowns(size)))


def tangent(equations: Equations) -> Adjoint:
    """The stress, by the strain."""
    return _adjoint(equations, equations.stress, strain_of(equations))


def history(equations: Equations, trained: Sequence[Expr] = ()) -> Adjoint:
    """The stress and the new state, by the strain, the old state and the `trained` weights."""
    leaves = flatten(strain_of(equations), inputs("state", len(equations.new_state)), trained)
    return _adjoint(equations, equations.stress + equations.new_state, leaves)


def around_points(whole: Equations, measures: list[Expr], trained: Sequence[Expr] = ()) -> Adjoint:
    """The stress and an assembly's measures, by the strain, its force and the `trained` weights."""
    leaves = flatten(STRAIN, totals(len(measures))[0], trained)
    return _adjoint(whole, whole.stress + measures, leaves)


def strain_of(equations: Equations) -> list[Expr]:
    """A point of an assembly may have fewer than six components."""
    return flatten(STRAIN[: len(equations.stress)])


def _adjoint(equations: Equations, outputs: list[Expr], leaves: list[Expr]) -> Adjoint:
    size = len(equations.residual)
    seeds = flatten(inputs("seed", len(outputs)), inputs("multiplier", size))
    return Adjoint(
        flatten(pullback(outputs, seeds[: len(outputs)], unknowns(size))),
        flatten(pullback(outputs + equations.residual, seeds, leaves)),
    )
