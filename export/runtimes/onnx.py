"""The runtime on onnxruntime, which needs no compiler."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from duhem.base.arrays import Array, Flags, Indices
from duhem.export.compiler import derivatives
from duhem.export.file.model import input_shapes
from duhem.export.runtimes.base import Runtime, nominal_tangent
from duhem.export.runtimes.onnx_solver import SCALARS, Arrays, Solver, finite, session
from duhem.material.contract import Step
from duhem.material.equations.copies import Copies, copy_parameters
from duhem.material.equations.copy_jacobians import CopyJacobians
from duhem.material.equations.differentiable import PullbackLayout
from duhem.material.equations.expr import evaluate, flatten, inputs, substitute
from duhem.material.equations.program import Program
from duhem.material.equations.variables import GREEN
from duhem.material.tensors import green_strain, pack, unpack

_CHUNK = 1024
"""Points per call: enough to hide the cost of starting a node, few enough to stay in cache."""


@dataclass(frozen=True)
class _Solved:
    results: Arrays
    good: Flags
    stiffness: Callable[[], Array]
    pullback: Callable[[Array], Array]


class _Plain:
    def __init__(self, program: Program) -> None:
        self._solver = Solver(program.equations, program.weights)

    def solve(self, given: Arrays) -> _Solved:
        return _Solved(
            *self._solver.solve(given),
            stiffness=lambda: self._solver.stiffness(given),
            pullback=lambda seeds: self._history(given, seeds),
        )

    @cached_property
    def _history(self) -> Callable[[Arrays, Array], Array]:
        e = self._solver.equations
        return self._solver.sweeps(derivatives.history(e), PullbackLayout(e.state).size)


class _Parallel:
    """Each copy at each point is a point of one small solver."""

    def __init__(self, program: Program, copies: Copies) -> None:
        count, width = copies.parameters.shape
        self._size = size = len(copies.strain)
        self._parameters = np.reshape(
            evaluate(flatten(copies.parameters), program.weights), (count, width)
        )
        old, new = copy_parameters(width), inputs("parameters", width)
        parts: dict[str, Any] = {
            k: flatten(substitute(part, old, new)) for k, part in copies.one.outputs.items()
        }
        self._one = Solver(replace(copies.one, **parts), {}, parameters=width)
        self._state, self._internal = copies.state, program.internal
        self._totals = size + 2 + size * size
        sizes = {"totals": self._totals, "state": len(program.equations.new_state)}
        self._whole = Solver(copies.around(tangent=True), program.weights, **sizes)
        self._strain = self._whole.graph({"strain": copies.strain})

    def solve(self, given: Arrays) -> _Solved:
        n, count, size = len(given["dt"]), len(self._parameters), self._size
        whole = given | {"totals": np.zeros((n, self._totals))}
        each = {
            "strain": np.repeat(self._strain(whole)["strain"], count, axis=0),
            "state": given["state"][:, self._internal].reshape(n * count, -1),
            "dt": np.repeat(given["dt"], count, axis=0),
            "parameters": np.tile(self._parameters, (n, 1)),
        }

        def summed(values: Array) -> Array:
            return np.asarray(values.reshape(n, count, -1).sum(axis=1))

        parts, solved = self._one.solve(each)
        contributions = np.hstack([parts[name] for name in ("stress", "energy", "dissipation")])
        whole["totals"][:, : size + 2] = summed(contributions)
        results, good = self._whole.solve(whole)
        results["new_state"] = np.hstack([given["strain"], parts["new_state"].reshape(n, -1)])
        good &= solved.reshape(n, count).all(axis=1)

        def stiffness() -> Array:
            totals = np.hstack([summed(contributions), summed(self._one.stiffness(each))])
            return self._whole.stiffness(whole | {"totals": totals})

        def pullback(seeds: Array) -> Array:
            outputs = size + each["state"].shape[1]
            of_copies = self._history(each, np.eye(outputs)).reshape(n, count, outputs, outputs)
            jacobians = CopyJacobians(
                self._by_force(whole, np.eye(6)), of_copies, np.empty((0, 0)), good, self._state
            )
            return jacobians.pullback(seeds)

        return _Solved(results, good, stiffness, pullback)

    @cached_property
    def _history(self) -> Callable[[Arrays, Array], Array]:
        e = self._one.equations
        return self._one.sweeps(derivatives.history(e), self._size + len(e.new_state))

    @cached_property
    def _by_force(self) -> Callable[[Arrays, Array], Array]:
        return self._whole.sweeps(derivatives.by_force(self._whole.equations, self._size), 6)


class OnnxRuntime(Runtime):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._solver = _Parallel(program, self.copies) if self.copies else _Plain(program)
        shapes = input_shapes(self.state_size, 0, program.equations.inputs.size)
        shapes["dissipation"] = shapes["dt"]
        self._monitor = session({"monitor": program.monitor.outputs}, shapes, program.weights)

    @np.errstate(all="ignore")
    def _step(self, F: Array, state: Array, given: Array, tangent: bool) -> Step:
        n = len(F)
        S, P, new_state = np.zeros((n, 3, 3)), np.zeros((n, 3, 3)), state.copy()
        dP_dF = np.zeros((n, 3, 3, 3, 3)) if tangent else None
        scalars, converged = np.zeros((3, n)), np.zeros(n, dtype=bool)
        for points, solved in self._solved(F, self._own(state), given, finite(state)):
            results, stress = solved.results, unpack(solved.results["stress"])
            strain = self.program.equations.state.split(results["new_state"])[GREEN.name]
            monitored = self._monitor(results | _feed(strain, state[points], given[points]))[
                "monitor"
            ]
            good = solved.good & finite(monitored)
            if dP_dF is not None:
                good = good & finite(dS_dE := solved.stiffness())
                dP_dF[points[good]] = nominal_tangent(F[points], stress, dS_dE)[good]
            points = points[good]
            S[points], P[points] = stress[good], F[points] @ stress[good]
            new_state[points] = np.hstack([results["new_state"], monitored[:, 1:]])[good]
            scalars[:, points] = np.hstack([*(results[k] for k in SCALARS), monitored[:, :1]])[
                good
            ].T
            converged[points] = True
        return Step(S, P, dP_dF, new_state, scalars[0], scalars[1], converged, scalars[2])

    @np.errstate(all="ignore")
    def _pullback(self, F: Array, state: Array, given: Array, seeds: Array) -> tuple[Array, Any]:
        result, converged = np.zeros(seeds.shape), np.zeros(len(F), dtype=bool)
        for points, solved in self._solved(F, state, given, finite(state)):
            good = solved.good
            result[points[good]], converged[points[good]] = (
                solved.pullback(seeds[points])[good],
                True,
            )
        return result, converged

    def _solved(
        self, F: Array, state: Array, given: Array, usable: Flags
    ) -> Iterator[tuple[Indices, _Solved]]:
        """Each chunk of sound points."""
        strain = pack(green_strain(F))
        sound = np.flatnonzero((np.linalg.det(F) > 0) & finite(strain) & finite(given) & usable)
        for start in range(0, len(sound), _CHUNK):
            points = sound[start : start + _CHUNK]
            yield points, self._solver.solve(_feed(strain[points], state[points], given[points]))


def _feed(strain: Array, state: Array, given: Array) -> Arrays:
    """The inputs of the graph, by its names."""
    return {"strain": strain, "state": state, "dt": given[:, :1], "external": given[:, 1:]}
