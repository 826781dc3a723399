"""The derivatives of an update of `Copies`, kept as the small Jacobians of its parts.

No copy reads another's state, so chaining these takes a share of the work of dense ones.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from duhem.base.arrays import Array, Flags
from duhem.material.equations.autodiff import pullback
from duhem.material.equations.differentiable import PullbackLayout, propagate
from duhem.material.equations.expr import ZERO, Expr, Sym, evaluate, flatten, inputs
from duhem.material.equations.variables import Layout


class ParameterJacobian:
    """The derivatives of the copies' parameters by the trained weights, for any weights."""

    def __init__(self, parameters: Sym, trained: list[Expr]) -> None:
        self._size, self._shape = parameters.shape[1], (parameters.size, len(trained))
        table = np.array([pullback(row, inputs("seed", self._size), trained) for row in parameters])
        self._copies, self._weights = np.nonzero(table != ZERO)
        self._blocks = flatten(table[self._copies, self._weights])

    def __call__(self, weights: dict[str, Array]) -> Any:
        # SciPy would double the time that it takes to load a material.
        from scipy.sparse import csc_array

        units = np.fromiter(np.eye(self._size), object, self._size)
        values = np.ravel(evaluate(self._blocks, weights | {"seed": units}))
        rows = self._size * self._copies[:, None] + np.arange(self._size)
        return csc_array((values, (rows.ravel(), self._weights.repeat(self._size))), self._shape)


@dataclass(frozen=True)
class CopyJacobians:
    """At n points, for g copies with f forces, k states and c parameters each, and p weights."""

    of_stress: Array
    """(n, 6, 6 + f + p) by the strain, the copies' whole force, and the weights."""
    of_copies: Array
    """(n, g, f + k, f + k + c) of each one's force and new state, by its strain, state
    and parameters."""
    of_parameters: Any
    """(g × c, p) by the weights, as a dense or a sparse array."""
    converged: Flags
    state: Layout

    @property
    def _sizes(self) -> tuple[int, int]:
        """f, and f + k."""
        return self.of_stress.shape[2] - 6 - self.of_parameters.shape[1], self.of_copies.shape[2]

    def pullback(self, seeds: Array) -> Array:
        """See `Differentiable`."""
        (f, size), (n, d, _), count = self._sizes, seeds.shape, self.of_copies.shape[1]
        at = PullbackLayout(self.state)
        direct = seeds[..., at.tensor] @ self.of_stress
        forces = np.broadcast_to(direct[:, None, :, 6 : 6 + f], (n, count, d, f))
        states = seeds[..., at.internal].reshape(n, d, count, size - f).swapaxes(1, 2)
        inner = (np.concatenate([forces, states], axis=3) @ self.of_copies).swapaxes(1, 2)
        # The stress does the work of the force, so this is the slope of the copies' strain too.
        by_strain = self.of_stress[:, :, 6 : 6 + f].mT * [1, 1, 1, 2, 2, 2]
        numbers = inner[..., size:].reshape(n * d, -1) @ self.of_parameters
        parts = [
            direct[..., :6] + seeds[..., at.green] + inner[..., :f].sum(axis=2) @ by_strain,
            np.zeros((n, d, 6)),
            inner[..., f:size].reshape(n, d, -1),
            direct[..., 6 + f :] + numbers.reshape(n, d, numbers.shape[1]),
        ]
        return np.where(self.converged[:, None, None], np.concatenate(parts, axis=2), 0)

    def advance(self, lengths: list[int], sensitivity: Array | None) -> tuple[Array, Array]:
        """Follow paths whose steps these points are, in turn, with so many paths in each.

        `sensitivity`, (paths, g, k, c), is that of each copy's state to its parameters. The results
        are the (n, 6, p) stress by the weights, and the last sensitivity. The rare point that
        needed substeps has no slopes, so its path forgets its sensitivity there. That only makes a
        search's direction less exact.
        """
        n, f = len(self.of_stress), self._sizes[0]
        forces, sensitivity = propagate(self.of_copies[..., f:], lengths, f, sensitivity)
        force = forces.swapaxes(1, 2).reshape(n * f, -1) @ self.of_parameters
        by_force, by_weights = self.of_stress[:, :, 6 : 6 + f], self.of_stress[:, :, 6 + f :]
        return by_weights + by_force @ force.reshape(n, f, -1), sensitivity
