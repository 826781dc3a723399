"""L-BFGS, for models with thousands of weights. An iteration costs about one reverse sweep."""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from duhem.base.arrays import Array
from duhem.material.training.fitting.objective import Objective
from duhem.material.training.fitting.optimisers import Search

_PRIOR = 1e-3
"""What a unit of squared distance from the first weights costs, as a share of the loss."""
_MEMORY = 100
_LONGEST_MOVE = 0.5
_WINDOW, _STALL, _ITERATIONS = 200, 0.04, 5000
"""It has converged when this many iterations gain less than this share, or after the last."""
_NEGLIGIBLE = 0.004
"""Or less than this many percentage points of error."""


def lbfgs(objective: Objective, search: Search, patience: int = 1) -> Iterator[None]:
    """Minimise ln(loss) + prior. A resumed search starts with no memory of the curvature.

    Its window is long enough for any `patience`.
    """
    steps = objective.steps

    def merit_at(u: Array) -> tuple[float, Array, float]:
        """u is the distance from the first weights, in units of `steps`."""
        loss, gradient = objective.gradient(objective.initial + steps * u)
        loss = max(loss, 1e-300)
        return np.log(loss) + _PRIOR * u @ u, steps * gradient / loss + 2 * _PRIOR * u, loss

    u = (search.best - objective.initial) / steps
    merit, gradient, loss = merit_at(u)
    curvature = _Curvature(len(u))
    while not search.converged:
        # Rank 0 decides, so that ranks on different processors cannot drift apart.
        move = objective.comm.bcast(-curvature.solve(gradient))
        share, found = min(1, _LONGEST_MOVE / (np.abs(move).max() or 1)), False
        for _ in range(12):
            trial = merit_at(u + share * move)
            if found := objective.comm.bcast(trial[0] <= merit + 1e-4 * share * gradient @ move):
                break
            share *= 0.3
        stuck = not found and not curvature.count
        if found:
            curvature.add(share * move, trial[1] - gradient)
            u, (merit, gradient, loss) = u + share * move, trial
        else:
            curvature = _Curvature(len(u))
        search.record(objective.initial + steps * u, loss)
        # The loss is the square of the error.
        stall = max(_STALL, 2 * _NEGLIGIBLE / max(search.error, _NEGLIGIBLE * 4))
        search.converged = stuck or search.finished(_WINDOW, stall, _ITERATIONS)
        yield


class _Curvature:
    """The last moves s and the changes y of the gradient, in the compact form of Byrd et al."""

    def __init__(self, size: int) -> None:
        self.count = 0
        self._s, self._y = np.zeros((2, _MEMORY, size))
        self._sy, self._yy = np.zeros((2, _MEMORY, _MEMORY))

    def add(self, s: Array, y: Array) -> None:
        # A yield point can put a kink in the loss, across which the curvature is not positive.
        if s @ y <= 1e-10 * np.linalg.norm(s) * np.linalg.norm(y):
            return
        slot, self.count = self.count % _MEMORY, self.count + 1
        self._s[slot], self._y[slot] = s, y
        self._sy[:, slot] = self._s @ y
        self._yy[:, slot] = self._yy[slot] = self._y @ y

    def solve(self, gradient: Array) -> Array:
        """The estimate of the inverse Hessian, times `gradient`."""
        if not self.count:
            return np.asarray(0.1 * gradient / (np.linalg.norm(gradient) or 1))
        order = np.arange(max(self.count - _MEMORY, 0), self.count) % _MEMORY
        R, yy = np.triu(self._sy[np.ix_(order, order)]), self._yy[np.ix_(order, order)]
        scale, (along_s, along_y) = R[-1, -1] / yy[-1, -1], np.zeros((2, _MEMORY))
        first = scipy.linalg.solve_triangular(R, (self._s @ gradient)[order])
        inner = np.diag(R) * first + scale * (yy @ first - (self._y @ gradient)[order])
        along_s[order], along_y[order] = scipy.linalg.solve_triangular(R, inner, "T"), first
        return np.asarray(scale * (gradient - along_y @ self._y) + along_s @ self._s)
