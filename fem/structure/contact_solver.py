"""Newton's linear solves where tools may touch the body.

A penalty turns a small error in a gap into a large force. So each solve finds which points touch,
and how hard, from gaps that are linear in the motion. The next stiffness is built on those forces.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from duhem.base.arrays import Array, Flags, Indices
from duhem.fem.structure.contact import Touch
from duhem.fem.structure.system import LinearSystem

_SOLVES = 25
"""After so many, Newton's method goes on with the points that touch by then."""


class ContactSolver:
    """Each list has an entry for each `Touch` of all the tools, in the same order."""

    def __init__(self, system: LinearSystem) -> None:
        self._system = system
        self.expected: list[Array] = []
        """The force at each point that the last solve predicted."""
        self._held: list[Flags] = []
        """The points whose springs are in the system's matrix."""

    def matrices(self, touches: list[Touch], predicted: bool) -> Iterator[tuple[Indices, Array]]:
        """The tools' part of a new matrix, with the `expected` forces or with the true ones."""
        pushes = self.expected if predicted else [touch.pushes for touch in touches]
        pairs = list(zip(touches, pushes, strict=True))
        self._held = [(touch.gaps <= 0) | (push > 0) for touch, push in pairs]
        for (touch, push), held in zip(pairs, self._held, strict=True):
            yield touch.stiffness(held * touch.springs, push)

    def solve(
        self, touches: list[Touch], prescribed: Array | None, load: Array, accuracy: float
    ) -> Array | None:
        """`LinearSystem.solve`, where the load has the tools' true forces and the supports move by
        the change of x in `prescribed`. It leaves the matrix with the springs of the points that
        touch. Collective."""
        system, stiffness = self._system, self._system.stiffness
        pulls = [
            held * -touch.springs * touch.gaps - touch.pushes
            for touch, held in zip(touches, self._held, strict=True)
        ]
        load, solution = load + self._on_nodes(touches, pulls), np.zeros_like(load)
        for remaining in reversed(range(_SOLVES)):
            if (part := system.solve(load, accuracy)) is None:
                return None
            solution += part
            motion = stiffness.moved(solution)
            if prescribed is not None:
                motion += prescribed[: motion.size].reshape(motion.shape)
            forces = [touch.forces_after(motion) for touch in touches]
            self.expected = [np.maximum(force, 0) for force in forces]
            sides = zip(forces, self._held, strict=True)
            turns = [np.subtract(force > 0, held, dtype=np.float64) for force, held in sides]
            if not (remaining and any(stiffness.comm.allgather(any(x.any() for x in turns)))):
                break
            load += self._on_nodes(touches, map(np.multiply, turns, forces))
            load -= stiffness.multiply(part)
            self._held = [force > 0 for force in forces]
            pairs, wild = zip(touches, turns, strict=True), stiffness.is_wild
            system.add(touch.stiffness(turn * touch.springs, 0 * turn) for touch, turn in pairs)
            stiffness.is_wild = wild
        return solution

    def _on_nodes(self, touches: list[Touch], pushes: Iterable[Array]) -> Array:
        return self._system.summed(map(Touch.nodal, touches, pushes))
