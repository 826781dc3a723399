"""The runtime on onnxruntime, which needs no compiler."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from duhem.base.arrays import Array, Flags, Indices
from duhem.export.compiler import derivatives
from duhem.export.file.header import input_shapes
from duhem.export.runtimes.base import Runtime, nominal_tangent
from duhem.export.runtimes.onnx_assembly import AssemblySolver
from duhem.export.runtimes.onnx_solver import SCALARS, Arrays, Solved, Solver, finite, session
from duhem.material.contract import Step
from duhem.material.equations.differentiable import PullbackLayout
from duhem.material.equations.program import Program
from duhem.material.equations.variables import GREEN
from duhem.material.tensors import green_strain, pack, unpack

_CHUNK = 1024
"""Points per call: enough to hide the cost of starting a node, few enough to stay in cache."""


class _Plain:
    def __init__(self, program: Program) -> None:
        self._solver = Solver(program.equations, program.weights)

    def solve(self, given: Arrays) -> Solved:
        return Solved(
            *self._solver.solve(given),
            stiffness=lambda: self._solver.stiffness(given),
            pullback=lambda seeds: self._history(given, seeds),
        )

    @cached_property
    def _history(self) -> Callable[[Arrays, Array], Array]:
        e = self._solver.equations
        return self._solver.sweeps(derivatives.history(e), PullbackLayout(e.state).size)


class OnnxRuntime(Runtime):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._solver = (
            AssemblySolver(program, program.assembly) if program.assembly else _Plain(program)
        )
        shapes = input_shapes(
            state=self.state_size, external=program.equations.inputs.size, dissipation=1
        )
        self._monitor = session({"monitor": program.monitor.outputs}, shapes, program.weights)

    @np.errstate(all="ignore")
    def _step(self, F: Array, state: Array, given: Array, tangent: bool) -> Step:
        n = len(F)
        S, P, new_state = np.zeros((n, 3, 3)), np.zeros((n, 3, 3)), state.copy()
        dP_dF = np.zeros((n, 3, 3, 3, 3)) if tangent else None
        scalars, converged = np.zeros((3, n)), np.zeros(n, dtype=bool)
        for points, solved in self._solved(F, self._own(state), given, finite(state)):
            results, stress = solved.results, unpack(solved.results["stress"])
            strain = self.program.own_state.split(results["new_state"])[GREEN.name]
            feed = results | _feed(strain, state[points], given[points])
            monitored = self._monitor(feed)["monitor"]
            good = solved.good & finite(monitored)
            if dP_dF is not None:
                good = good & finite(dS_dE := solved.stiffness())
                dP_dF[points[good]] = nominal_tangent(F[points], stress, dS_dE)[good]
            points = points[good]
            S[points], P[points] = stress[good], F[points] @ stress[good]
            new_state[points] = np.hstack([results["new_state"], monitored[:, 1:]])[good]
            found = np.hstack([*(results[k] for k in SCALARS), monitored[:, :1]])
            scalars[:, points] = found[good].T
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
    ) -> Iterator[tuple[Indices, Solved]]:
        """Each chunk of sound points."""
        strain = pack(green_strain(F))
        sound = np.flatnonzero((np.linalg.det(F) > 0) & finite(strain) & finite(given) & usable)
        for start in range(0, len(sound), _CHUNK):
            points = sound[start : start + _CHUNK]
            yield points, self._solver.solve(_feed(strain[points], state[points], given[points]))


def _feed(strain: Array, state: Array, given: Array) -> Arrays:
    """The inputs of the graph, by its names."""
    return {"strain": strain, "state": state, "dt": given[:, :1], "external": given[:, 1:]}
