"""A learned model's free energy and its rule of flow, as functions that can be evaluated.

The rule reads the strain, the state, and two inputs that are laid out like the state: the `force`
k = −∂ψ/∂κ, and the `rate` of the state. It is either of

    κ̇ = ∂φ/∂k + Σ λ_i ∂f_i/∂k     from `potential` φ and `excess` f. Without time, λ_i ≥ 0 keeps
                                   f_i ≤ 0, and with time it is zero
    κ̇_i = Σ A_ij k_j               from the `operator` A = L + M on the tensors of the state
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.material.equations.assembly import MAPS, SPRING, totals
from duhem.material.equations.autodiff import pullback
from duhem.material.equations.expr import Expr, evaluate_rows, flatten, inputs, substitute
from duhem.material.equations.inputs import input_columns
from duhem.material.equations.program import Program
from duhem.material.equations.step import DT, Equations, unknowns
from duhem.material.tensors import green_strain, pack


def free_energy(e: Equations) -> list[Expr]:
    """ψ of the strain and the state: the energy after a step with no time and no slip."""
    still = flatten(DT, unknowns(len(e.residual)))
    return flatten(substitute(e.energy, still, [0] * len(still)))


def forces_on_state(e: Equations) -> list[Expr]:
    """−∂ψ by each entry of the state."""
    return flatten(pullback(free_energy(e), -1, inputs("state", e.state.size)))


@dataclass(frozen=True)
class Potentials:
    """Of a learned model. Each method takes n values of F, (n, state size) arrays, and the
    temperature if the model depends on it."""

    program: Program

    def free_energy(
        self, F: ArrayLike, state: ArrayLike, temperature: ArrayLike | None = None
    ) -> Array:
        """(n,) ψ per reference volume."""
        program, given = self.program, self._given(F, temperature, state=state)
        if points := program.assembly:
            own = self._of_points(free_energy(points.law), given).sum(axis=(1, 2))
            own += SPRING / 2 * np.sum(self._shared(given["state"]) ** 2, axis=1)
            given["totals"] = np.outer(own, np.eye(len(points.measures) + 2)[-2])
        return evaluate_rows(free_energy(program.equations), given, program.weights)[:, 0]

    def forces(self, F: ArrayLike, state: ArrayLike, temperature: ArrayLike | None = None) -> Array:
        """(n, state size) k = −∂ψ/∂κ. The shared unknowns are in equilibrium, and have none."""
        program, given = self.program, self._given(F, temperature, state=state)
        e = program.assembly.law if program.assembly else program.equations
        by_state = forces_on_state(e)
        if program.assembly:
            found = self.unit_of_points(given) * self._of_points(by_state, given).reshape(
                len(given["state"]), -1
            )
        else:
            found = evaluate_rows(by_state, given, program.weights)[:, program.internal]
        forces, first = np.zeros_like(given["state"]), program.internal.start
        forces[:, first : first + found.shape[1]] = found
        return forces

    def flow(
        self,
        force: ArrayLike,
        F: ArrayLike,
        state: ArrayLike,
        rate: ArrayLike,
        temperature: ArrayLike | None = None,
    ) -> dict[str, Array]:
        """The (n,) `potential` and the (n, parts) `excess`, or else the (n, parts, parts)
        `operator`. The parts are the branches or the points."""
        program = self.program
        given = self._given(F, temperature, state=state, force=force, rate=rate)
        e = program.assembly.law if program.assembly else program.equations
        if not e.flow_rule:
            raise InputError(
                "This model has no rule of flow to evaluate: it is elastic, has scalar state, or "
                "comes from a file of version 1."
            )
        if program.assembly:
            given["force"] = given["force"] / (unit := self.unit_of_points(given))
            found = {k: self._of_points(v, given)[..., 0] for k, v in e.flow_rule.items()}
            if "operator" in found:
                diagonal = found["operator"] / unit
                return {"operator": diagonal[..., None] * np.eye(diagonal.shape[1])}
            return found | {"potential": unit[:, 0] * found["potential"].sum(axis=1)}
        found = {k: evaluate_rows(v, given, program.weights) for k, v in e.flow_rule.items()}
        if "operator" in found:
            size = round(found["operator"].shape[1] ** 0.5)
            return {"operator": found["operator"].reshape(-1, size, size)}
        return found | {"potential": found["potential"][:, 0]}

    def _given(
        self, F: ArrayLike, temperature: ArrayLike | None, **arrays: ArrayLike
    ) -> dict[str, Array]:
        F, size = np.asarray(F, dtype=float), self.program.state.size
        given = {name: np.asarray(one, dtype=float) for name, one in arrays.items()}
        if F.shape[1:] != (3, 3) or any(one.shape != (len(F), size) for one in given.values()):
            raise InputError(
                f"F must have the shape (n, 3, 3), and {', '.join(given)} the shape (n, {size})."
            )
        columns = input_columns(self.program.equations.inputs, {"temperature": temperature}, len(F))
        external = np.hstack([np.zeros((len(F), 0)), *columns])
        return given | {"strain": pack(green_strain(F)), "external": external}

    def unit_of_points(self, given: Mapping[str, Array]) -> Array:
        """(n, 1) the unit of energy of coupled points, at these inputs."""
        assert self.program.assembly
        energy = totals(len(self.program.assembly.measures))[1]
        slope = pullback(self.program.equations.energy, 1, [energy])
        return np.asarray(evaluate_rows(flatten(slope), given, self.program.weights))

    def _shared(self, state: Array) -> Array:
        assert self.program.assembly
        end = self.program.internal.stop
        return state[:, end - self.program.assembly.shared : end]

    def _of_points(self, outputs: list[Expr], given: Mapping[str, Array]) -> Array:
        """(n, points, outputs) expressions of the law."""
        program, points, n = self.program, self.program.assembly, len(given["strain"])
        assert points
        measures = evaluate_rows(points.measures, given, program.weights)
        x = np.hstack([self._shared(given["state"]), measures])
        own = slice(program.internal.start, program.internal.stop - points.shared)
        each = {
            name: one[:, own] for name, one in given.items() if name in ("state", "force", "rate")
        }
        if points.conditions:
            conditions = evaluate_rows(list(points.conditions), given, program.weights)
            each["external"] = conditions.repeat(points.points, axis=0)
        each["strain"] = np.tensordot(x, program.weights[MAPS], (1, 1))
        each["parameters"] = np.tile(points.parameter_values(program.weights), (n, 1))
        rows = {name: one.reshape(n * points.points, -1) for name, one in each.items()}
        return evaluate_rows(outputs, rows, {}).reshape(n, points.points, -1)
