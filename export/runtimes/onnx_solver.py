"""One set of equations in onnxruntime: it evaluates the graphs, and NumPy runs the local solve."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnxruntime

from duhem.base.arrays import Array, Flags
from duhem.export.compiler import derivatives
from duhem.export.file.graph import Shape, encode, weights_read
from duhem.export.file.header import input_shapes
from duhem.material.equations.expr import Expr
from duhem.material.equations.step import MAX_EVALUATIONS, SHORTEST_MOVE, TOLERANCE, Equations

SCALARS = ("energy", "dissipation")

Arrays = dict[str, Array]
Graph = Callable[[Arrays], Arrays]


def session(outputs: dict[str, list[Expr]], shapes: dict[str, Shape], weights: Arrays) -> Graph:
    """A function that works out these outputs, from inputs of these shapes."""
    options = onnxruntime.SessionOptions()
    # Its own thread pool would fight MPI, and its fused kernels are float32.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    weights = weights_read(outputs, weights)
    named = {f"out.{name}": values for name, values in outputs.items()}
    model = encode(named, shapes, weights).SerializeToString()
    opened = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def run(inputs: Arrays) -> Arrays:
        feed = {name: np.ascontiguousarray(inputs[name]) for name in shapes}
        return dict(zip(outputs, opened.run(None, feed), strict=True))

    return run


class Solver:
    """`more` gives the sizes of inputs that do not follow from the equations."""

    def __init__(self, equations: Equations, weights: Arrays, **more: int) -> None:
        e, self._weights, self._unknowns = equations, weights, len(equations.residual)
        self.equations = equations
        sizes = {"strain": len(e.stress), "state": e.state.size, "unknown": self._unknowns}
        self._shapes = input_shapes(**sizes | more, external=e.inputs.size)
        self._finish = self.graph({k: getattr(e, k) for k in ("stress", "new_state", *SCALARS)})
        if self._unknowns:
            self._guess = self.graph({"z": e.guess})
            self._residual = self.graph({"R": e.residual})
            row = derivatives.jacobian_row(e)
            self._rows = self.graph({"row": row}, multiplier=self._unknowns)

    def graph(self, outputs: dict[str, list[Expr]], **seeded: int) -> Graph:
        """With `seeded` inputs, the outputs have a first axis of directions."""
        shapes: dict[str, Shape] = {k: ["directions", "points", n] for k, n in seeded.items() if n}
        return session(outputs, shapes | self._shapes, self._weights)

    def solve(self, inputs: Arrays) -> tuple[Arrays, Flags]:
        """The results, and where they hold. The unknowns are left in `inputs`."""
        inputs["unknown"] = np.zeros((len(inputs["dt"]), self._unknowns))
        good = self._newton(inputs) if self._unknowns else True
        results = self._finish(inputs)
        return results, good & finite(np.hstack(list(results.values())))

    def sweeps(self, adjoint: derivatives.Adjoint, size: int) -> Callable[[Arrays, Array], Array]:
        """From solved inputs and seeds on `size` outputs, to (points, directions, leaves)."""
        last = self.graph({"x": adjoint.by_inputs}, seed=size, multiplier=self._unknowns)
        first = self.graph({"z": adjoint.by_unknown}, seed=size) if self._unknowns else None

        def run(inputs: Arrays, seeds: Array) -> Array:
            seeds = np.broadcast_to(seeds, (len(inputs["dt"]), *seeds.shape[-2:]))
            seeded = inputs | {"seed": seeds.swapaxes(0, 1)}
            if first:
                by_unknown = first(seeded)["z"].transpose(1, 2, 0)
                multipliers = -solve_each(self._jacobian(inputs).mT, by_unknown)
                seeded["multiplier"] = multipliers.transpose(2, 0, 1)
            return last(seeded)["x"].swapaxes(0, 1)

        return run

    def stiffness(self, inputs: Arrays) -> Array:
        """The stress by the strain's components, at solved inputs."""
        return self._tangent(inputs, np.eye(len(self.equations.stress)))

    @cached_property
    def _tangent(self) -> Callable[[Arrays, Array], Array]:
        return self.sweeps(derivatives.tangent(self.equations), len(self.equations.stress))

    def _jacobian(self, inputs: Arrays) -> Array:
        n, size = inputs["unknown"].shape
        units = np.broadcast_to(np.eye(size)[:, None], (size, n, size))
        return self._rows(inputs | {"multiplier": units})["row"].swapaxes(0, 1)

    def _newton(self, inputs: Arrays) -> Flags:
        """Solve for inputs["unknown"] in place, with the line search of solver.c."""
        z = inputs["unknown"] = self._guess(inputs)["z"]
        base, move = z.copy(), np.zeros_like(z)
        share, best = np.ones(len(z)), np.full(len(z), np.inf)
        done, busy = np.zeros(len(z), dtype=bool), np.arange(len(z))
        for evaluation in range(MAX_EVALUATIONS):
            residual = self._residual({k: v[busy] for k, v in inputs.items()})["R"]
            merit = np.sum(residual**2, axis=1)
            done[busy] = merit <= TOLERANCE**2
            going = ~done[busy] & (np.isfinite(merit) | (evaluation > 0))
            busy, residual, merit = busy[going], residual[going], merit[going]
            if not len(busy):
                break
            better = merit < (1 - 1e-4 * share[busy]) * best[busy]
            accept = np.isfinite(merit) & (better | (share[busy] <= SHORTEST_MOVE))
            share[busy] = np.where(accept, 1, share[busy] / 2)
            if len(moved := busy[accept]):
                jacobian = self._jacobian({k: v[moved] for k, v in inputs.items()})
                move[moved] = -solve_each(jacobian, residual[accept, :, None])[..., 0]
                base[moved], best[moved] = z[moved], merit[accept]
            z[busy] = base[busy] + share[busy, None] * move[busy]
        return done


def finite(values: Array) -> Flags:
    return np.asarray(np.isfinite(values).all(axis=tuple(range(1, values.ndim))))


def solve_each(matrices: Array, sides: Array) -> Array:
    """Batched solves in which a singular matrix spoils only its own result."""
    singular = ~(np.abs(np.linalg.det(matrices)) > 0)[:, None, None]
    regular = np.where(singular, np.eye(matrices.shape[-1]), matrices)
    return np.where(singular, np.nan, np.linalg.solve(regular, sides))


@dataclass(frozen=True)
class Solved:
    results: Arrays
    good: Flags
    stiffness: Callable[[], Array]
    pullback: Callable[[Array], Array]
