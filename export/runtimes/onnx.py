"""The portable runtime, which needs no compiler."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from duhem.base.arrays import Array, Flags, Indices
from duhem.export.compiler import derivatives
from duhem.export.file.model import input_shapes
from duhem.export.runtimes.base import Runtime, nominal_tangent
from duhem.export.runtimes.onnx_solver import SCALARS, Arrays, Solver, finite, session
from duhem.material.contract import Step
from duhem.material.equations.copies import Copies, own_numbers
from duhem.material.equations.copy_jacobians import Slopes
from duhem.material.equations.expr import evaluate, flatten, inputs, substitute
from duhem.material.equations.program import Equations, Program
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
        return self._solver.sweeps(derivatives.history(e), 6 + len(e.new_state))


class _Parallel:
    """Each copy at each point is a point of one small solver."""

    def __init__(self, program: Program, copies: Copies) -> None:
        count, numbers = copies.own.shape
        self._size = size = len(copies.drive)
        self._own = np.reshape(evaluate(flatten(copies.own), program.weights), (count, numbers))
        old, new = own_numbers(numbers), inputs("own", numbers)
        one = Equations(
            *(flatten(substitute(part, old, new)) for part in vars(copies.one).values())
        )
        self._one = Solver(one, {}, own=numbers)
        self._sums = size + 2 + size * size
        sizes = {"sums": self._sums, "state": len(program.equations.new_state)}
        self._whole = Solver(copies.whole(tangent=True), program.weights, **sizes)
        self._drive = self._whole.graph({"drive": copies.drive})

    def solve(self, given: Arrays) -> _Solved:
        n, count, size = len(given["dt"]), len(self._own), self._size
        whole = given | {"sums": np.zeros((n, self._sums))}
        each = {
            "strain": np.repeat(self._drive(whole)["drive"], count, axis=0),
            "state": given["state"][:, 6:].reshape(n * count, -1),
            "dt": np.repeat(given["dt"], count, axis=0),
            "own": np.tile(self._own, (n, 1)),
        }

        def summed(values: Array) -> Array:
            return np.asarray(values.reshape(n, count, -1).sum(axis=1))

        parts, solved = self._one.solve(each)
        shares = np.hstack([parts[name] for name in ("stress", "energy", "dissipation")])
        whole["sums"][:, : size + 2] = summed(shares)
        results, good = self._whole.solve(whole)
        results["new_state"] = np.hstack([given["strain"], parts["new_state"].reshape(n, -1)])
        good &= solved.reshape(n, count).all(axis=1)

        def stiffness() -> Array:
            sums = np.hstack([summed(shares), summed(self._one.stiffness(each))])
            return self._whole.stiffness(whole | {"sums": sums})

        def pullback(seeds: Array) -> Array:
            outputs = size + each["state"].shape[1]
            of_copies = self._history(each, np.eye(outputs)).reshape(n, count, outputs, outputs)
            slopes = Slopes(self._by_force(whole, np.eye(6)), of_copies, np.empty((0, 0)), good)
            return slopes.pullback(seeds)

        return _Solved(results, good, stiffness, pullback)

    @cached_property
    def _history(self) -> Callable[[Arrays, Array], Array]:
        e = self._one.equations
        return self._one.sweeps(derivatives.history(e), self._size + len(e.new_state))

    @cached_property
    def _by_force(self) -> Callable[[Arrays, Array], Array]:
        return self._whole.sweeps(derivatives.by_force(self._whole.equations, self._size), 6)


class Portable(Runtime):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._solver = _Parallel(program, self.copies) if self.copies else _Plain(program)
        shapes = input_shapes(self.state_size, 0)
        shapes["dissipation"] = shapes["dt"]
        self._watch = session({"watch": program.watch.outputs}, shapes, program.weights)

    @np.errstate(all="ignore")
    def _step(self, F: Array, state: Array, dt: Array, tangent: bool) -> Step:
        n = len(F)
        S, P, new_state = np.zeros((n, 3, 3)), np.zeros((n, 3, 3)), state.copy()
        dP_dF = np.zeros((n, 3, 3, 3, 3)) if tangent else None
        scalars, converged = np.zeros((3, n)), np.zeros(n, dtype=bool)
        for points, solved in self._solved(F, self._own(state), dt, finite(state)):
            results, stress = solved.results, unpack(solved.results["stress"])
            given = {"strain": results["new_state"][:, :6], "state": state[points]}
            watched = self._watch(results | given | {"dt": dt[points, None]})["watch"]
            good = solved.good & finite(watched)
            if dP_dF is not None:
                good = good & finite(dS_dE := solved.stiffness())
                dP_dF[points[good]] = nominal_tangent(F[points], stress, dS_dE)[good]
            points = points[good]
            S[points], P[points] = stress[good], F[points] @ stress[good]
            new_state[points] = np.hstack([results["new_state"], watched[:, 1:]])[good]
            scalars[:, points] = np.hstack([*(results[k] for k in SCALARS), watched[:, :1]])[good].T
            converged[points] = True
        return Step(S, P, dP_dF, new_state, scalars[0], scalars[1], converged, scalars[2])

    @np.errstate(all="ignore")
    def _pullback(self, F: Array, state: Array, dt: Array, seeds: Array) -> tuple[Array, Any]:
        result, converged = np.zeros(seeds.shape), np.zeros(len(F), dtype=bool)
        for points, solved in self._solved(F, state, dt, finite(state)):
            good = solved.good
            result[points[good]], converged[points[good]] = (
                solved.pullback(seeds[points])[good],
                True,
            )
        return result, converged

    def _solved(
        self, F: Array, state: Array, dt: Array, usable: Flags
    ) -> Iterator[tuple[Indices, _Solved]]:
        """Each chunk of sound points."""
        strain = pack(green_strain(F))
        sound = np.flatnonzero((np.linalg.det(F) > 0) & finite(strain) & usable)
        for start in range(0, len(sound), _CHUNK):
            points = sound[start : start + _CHUNK]
            given = {"strain": strain[points], "state": state[points], "dt": dt[points, None]}
            yield points, self._solver.solve(given)
