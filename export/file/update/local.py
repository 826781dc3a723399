"""The local solve of one set of equations, and its exact derivatives."""

from collections.abc import Callable
from typing import Any

import numpy as np

from duhem.export.file.update.builder import Value
from duhem.export.file.update.rows import Scope
from duhem.material.equations.autodiff import pushforward
from duhem.material.equations.expr import Expr, flatten, inputs
from duhem.material.equations.step import MAX_EVALUATIONS, SHORTEST_MOVE, TOLERANCE, Equations

Changes = dict[str, tuple[Value, int]]
"""Those of some inputs along each direction, with their sizes."""
Attempt = tuple[Value, Value, Callable[[], Value]]
"""The residual at a trial, where it could be evaluated, and a function for Newton's move."""


def divided(matrix: Value, sides: Value, size: int, columns: int) -> Value:
    """Gauss-Jordan elimination with no pivoting, for reasons that solver.c gives. The columns of
    both are their directions."""
    if size == 1:
        return sides / matrix
    builder = matrix.builder

    def eliminate(k: Value, both: Value) -> list[Any]:
        k = k.reshape(1)
        row, column = both[k], both("Gather", k, axis=1)
        unit = builder.constant(np.eye(size)[..., None, None, None])[k.reshape()]
        return [True, both - (column - unit) * (row / row("Gather", k, axis=1))]

    (both,) = builder.loop(size, [builder.joined([matrix, sides], axis=1)], eliminate)
    return both("Slice", [size], [size + columns], [1])


def newton(
    start: Value, attempt: Callable[[Value], Attempt], tolerance: float, most: int, convex: bool
) -> tuple[Value, Value]:
    """The solution, and where it was found. The line search is that of solver.c or, for the
    gradient of a `convex` function, that of points.c. A point that is done stands still."""
    builder = start.builder
    nothing = start("Shape")("ConstantOfShape").number()
    ones = nothing[0:1] + 1.0

    def turn(number: Value, z: Value, *memory: Value) -> list[Any]:
        residual, good, direction = attempt(z)
        _, sound, base, move, share, best, descent = memory
        merit = (residual * residual).sum()
        good, later = good & merit.finite(), number > 0
        solved, sound = good & (merit <= tolerance**2), sound & (good | later)
        busy = sound & ~solved

        def search() -> list[Value]:
            step, shorter, gain = direction(), share * 0.5, descent
            better = merit < (ones - share * 1e-4) * best
            if convex:
                slope, gain = (residual * move).sum(), (residual * step).sum()("Abs")
                better = (slope <= descent * 0.5) | (merit < best * 0.25)
                secant = descent / (descent + slope)
                shorter = share * (good & (secant > 0.1)).where(secant, 0.1)
            accept = good & (better | (share <= SHORTEST_MOVE))
            lowest = merit("Min", best) if convex else merit
            pairs = (z, base), (step, move), (ones, shorter), (lowest, best), (gain, descent)
            new = [accept.where(*pair) for pair in pairs]
            return [busy.where(new[0] + new[2] * new[1], z), *new]

        z, *rest = builder.branch(going := busy.any(), search, lambda: [z, *memory[2:]])
        return [going, z, solved, sound, *rest]

    carried = [start, ones < 0.0, ones > 0.0, start, nothing, ones, ones * 1e300, ones * 1e300]
    z, solved, *_ = builder.loop(most, carried, turn)
    return z, solved


class Local:
    """`scope` has all the inputs of the equations but their unknowns."""

    def __init__(self, scope: Scope, e: Equations) -> None:
        self._e, self._size, self.scope = e, len(e.residual), scope.given()
        self.solved = scope.zeros < 1.0
        if not self._size:
            return
        slopes = pushforward(e.residual, *_leaves(unknown=self._size))
        self.scope.prepare(e.guess + e.residual + slopes, "unknown", "change_unknown")

        def attempt(z: Value) -> Attempt:
            inner = self.scope.given(unknown=(z, self._size))
            residual = inner.rows(e.residual)
            return (
                residual,
                self.solved,
                lambda: -divided(self._jacobian(inner), residual, self._size, 1),
            )

        z, solved = newton(self.scope.rows(e.guess), attempt, TOLERANCE, MAX_EVALUATIONS, False)
        self.scope, self.solved = self.scope.given(unknown=(z, self._size)), solved

    def stiffness(self) -> Value:
        """The stress by the strain's components."""
        size = len(self._e.stress)
        return self.along(self._e.stress, {"strain": (units(self.scope, size), size)}, size)

    def along(self, outputs: list[Expr], changes: Changes, directions: int) -> Value:
        """How they change with these inputs, while the unknowns keep the residual at zero."""
        scope = self.scope.given()
        if self._size:
            matrix, sides = self._jacobian(scope), changed(scope, self._e.residual, changes)
            changes = changes | {
                "unknown": (-divided(matrix, sides, self._size, directions), self._size)
            }
        return changed(scope, outputs, changes)

    def _jacobian(self, scope: Scope) -> Value:
        return changed(scope, self._e.residual, {"unknown": (units(scope, self._size), self._size)})


def units(scope: Scope, size: int) -> Value:
    """A unit change of each entry, with one in each direction."""
    return scope.zeros + np.eye(size)[..., None, None]


def changed(scope: Scope, outputs: list[Expr], changes: Changes) -> Value:
    """The changes of some outputs that follow from those of their inputs."""
    slopes = pushforward(outputs, *_leaves(**{name: size for name, (_, size) in changes.items()}))
    named = {f"change_{name}": given for name, given in changes.items()}
    scope.prepare(slopes, *named)
    first = next(iter(changes.values()))[0][0:1]
    return scope.given(True, **named).rows(slopes, first("Shape")("ConstantOfShape").number())


def _leaves(**sizes: int) -> list[list[Expr]]:
    """Those of these inputs, and those of their changes."""
    return [
        flatten(*(inputs(prefix + name, size) for name, size in sizes.items()))
        for prefix in ("", "change_")
    ]
