"""An assembly in onnxruntime. Each of its points, at each material point, is a solver's row."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from duhem.base.arrays import Array, Flags
from duhem.export.compiler import derivatives
from duhem.export.runtimes.onnx_solver import Arrays, Solved, Solver, solve_each
from duhem.material.equations.assembly import MAPS, MAX_EVALUATIONS, SPRING, TOLERANCE, Assembly
from duhem.material.equations.differentiable import PullbackLayout
from duhem.material.equations.program import Program
from duhem.material.equations.step import SHORTEST_MOVE

Sweep = Callable[[Arrays, Array], Array]


class AssemblySolver:
    def __init__(self, program: Program, assembly: Assembly) -> None:
        self._program, self._assembly, self._maps = program, assembly, program.weights[MAPS]
        self._parameters = assembly.parameter_values(program.weights)
        self._law = Solver(assembly.law_of_inputs(), {}, parameters=self._parameters.shape[1])
        self._shared, self._measures = assembly.shared, len(assembly.measures)
        self._own = slice(program.internal.start, program.internal.stop - assembly.shared)
        """The points' part of the state. The shared unknowns follow it."""
        sizes = {
            "totals": 2 + self._measures * (1 + self._measures),
            "state": program.own_state.size,
        }
        self._whole = Solver(assembly.with_stiffness(program.equations), program.weights, **sizes)
        self._measure = self._whole.graph({"e": assembly.measures})

    def solve(self, given: Arrays) -> Solved:
        n, m, k = len(given["dt"]), self._shared, self._measures
        whole = given | {"totals": np.zeros((n, 2 + k * (1 + k)))}
        x = np.hstack([given["state"][:, self._own.stop :], self._measure(whole)["e"]])
        balanced = self._newton(given, x) if m else True
        each, parts, solved = self._points(given, x)
        sums = [parts[name].reshape(n, -1).sum(axis=1) for name in ("energy", "dissipation")]
        sums[0] += SPRING / 2 * np.sum(x[:, :m] ** 2, axis=1)
        whole["totals"][:, : k + 2] = np.column_stack([self._force(parts, x)[:, m:], *sums])
        results, good = self._whole.solve(whole)
        points = parts["new_state"].reshape(n, -1)
        results["new_state"] = np.hstack([results["new_state"], points, x[:, :m]])

        def stiffness() -> Array:
            H = self._stiffness(each)
            condensed = H[:, m:, m:] - H[:, m:, :m] @ solve_each(H[:, :m, :m], H[:, :m, m:])
            totals = np.hstack([whole["totals"][:, : k + 2], condensed.reshape(n, -1)])
            return self._whole.stiffness(whole | {"totals": totals})

        def pullback(seeds: Array) -> Array:
            return self._pullback(whole, each, seeds)

        return Solved(results, good & solved & balanced, stiffness, pullback)

    def _points(self, given: Arrays, x: Array) -> tuple[Arrays, Arrays, Flags]:
        """The inputs and the results of every point at x, and where all of them were solved."""
        n, count = len(x), len(self._maps)
        each = {
            "strain": np.tensordot(x, self._maps, (1, 1)).reshape(n * count, -1),
            "state": given["state"][:, self._own].reshape(n * count, -1),
            "dt": np.repeat(given["dt"], count, axis=0),
            "parameters": np.tile(self._parameters, (n, 1)),
        }
        parts, solved = self._law.solve(each)
        return each, parts, np.asarray(solved.reshape(n, count).all(axis=1))

    def _force(self, parts: Arrays, x: Array) -> Array:
        stress = parts["stress"].reshape(len(x), len(self._maps), -1)
        force = np.tensordot(stress, self._maps, ((1, 2), (0, 2)))
        force[:, : self._shared] += SPRING * x[:, : self._shared]
        return force

    def _stiffness(self, each: Arrays) -> Array:
        count, columns, size = self._maps.shape
        moduli = self._law.stiffness(each).reshape(-1, count, size, size)
        H = self._maps.swapaxes(0, 1).reshape(columns, -1) @ (moduli @ self._maps.mT).reshape(
            len(moduli), -1, columns
        )
        return np.asarray(H + SPRING * np.diag(np.arange(columns) < self._shared))

    def _newton(self, given: Arrays, x: Array) -> Flags:
        """Solve for the shared part of x in place, with the line search of points.c."""
        n, m, count = len(x), self._shared, len(self._maps)
        base, move, share = x[:, :m].copy(), np.zeros((n, m)), np.ones(n)
        descent, best = np.full((2, n), 1e300)
        done, busy = np.zeros(n, dtype=bool), np.arange(n)
        for evaluation in range(MAX_EVALUATIONS):
            each, parts, good = self._points({k: v[busy] for k, v in given.items()}, x[busy])
            residual = self._force(parts, x[busy])[:, :m]
            merit, slope = np.sum(residual**2, axis=1), np.sum(residual * move[busy], axis=1)
            done[busy] = good & (merit <= TOLERANCE**2)
            going = ~done[busy] & (good | (evaluation > 0))
            accept = (slope <= 0.5 * descent[busy]) | (merit < 0.25 * best[busy])
            accept = going & good & (accept | (share[busy] <= SHORTEST_MOVE))
            secant = descent[busy] / (descent[busy] + slope)
            share[busy] = np.where(
                accept, 1, share[busy] * np.where(good & (secant > 0.1), secant, 0.1)
            )
            if len(moved := busy[accept]):
                H = self._stiffness({k: v[accept.repeat(count)] for k, v in each.items()})
                move[moved] = -solve_each(H[:, :m, :m], residual[accept, :, None])[..., 0]
                descent[moved] = np.abs(np.sum(residual[accept] * move[moved], axis=1))
                base[moved], best[moved] = x[moved, :m], np.minimum(best[moved], merit[accept])
            if not len(busy := busy[going]):
                break
            x[busy, :m] = base[busy] + share[busy, None] * move[busy]
        return done

    def _pullback(self, whole: Arrays, each: Arrays, seeds: Array) -> Array:
        """As `pull_back` in points_adjoint.c."""
        (n, d, _), m, k = seeds.shape, self._shared, self._measures
        at, (count, _, size) = PullbackLayout(self._program.own_state), self._maps.shape
        outputs, on_state = size + each["state"].shape[1], seeds[..., at.whole_state]
        local = self._of_law(each, np.eye(outputs)).reshape(n, count, outputs, outputs)
        on_points = on_state[..., self._own].reshape(n, d, count, -1).swapaxes(1, 2)

        def through_points(x: Array) -> tuple[Array, Array]:
            """The derivatives by x and by the points' old state, for weights x on their force."""
            by = np.concatenate([x[:, None] @ self._maps, on_points], axis=3) @ local
            return (by[..., :size] @ self._maps.mT).sum(axis=1), by[..., size:]

        on_whole = np.concatenate([seeds[..., at.tensor], np.zeros((n, d, k))], axis=2)
        x = np.concatenate([np.zeros((n, d, m)), self._of_whole(whole, on_whole)[..., 6:]], axis=2)
        load = through_points(x)[0][..., :m] + on_state[..., self._own.stop :]
        x[..., :m] = -solve_each(self._stiffness(each)[:, :m, :m].mT, load.mT).mT
        by_x, by_state = through_points(x)
        on_whole[..., 6:] = by_x[..., m:]
        result = np.zeros(seeds.shape)
        result[..., at.tensor] = self._of_whole(whole, on_whole)[..., :6] + seeds[..., at.green]
        result[..., at.whole_state][..., self._own] = by_state.swapaxes(1, 2).reshape(n, d, -1)
        return result

    @cached_property
    def _of_law(self) -> Sweep:
        law = self._law.equations
        return self._law.sweeps(derivatives.history(law), len(law.stress) + law.state.size)

    @cached_property
    def _of_whole(self) -> Sweep:
        adjoint = derivatives.around_points(self._program.equations, self._assembly.measures)
        return self._whole.sweeps(adjoint, 6 + self._measures)
