"""L-BFGS, for models with thousands of weights. An iteration costs about one reverse sweep."""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from duhem.base.arrays import Array
from duhem.material.training.fitting.objective import Objective
from duhem.material.training.fitting.optimisers import Search
from duhem.material.training.fitting.preconditioner import Preconditioner

_PRIOR = 1e-3
"""What a unit of squared distance from the first weights costs, as a share of the loss."""
_MEMORY = 100
_LONGEST_MOVE = 0.5
_WINDOW, _STALL, _ITERATIONS = 200, 0.04, 5000
"""It has converged when this many iterations gain less than this share, or after the last."""
_NEGLIGIBLE = 0.004
"""Or less than this many percentage points of error."""
_OUTDATED = 4.0
"""The curvature is sketched again when the loss has fallen by this factor."""
_ROUGH, _FINE, _ROUGH_ABOVE = 200, 500, 3.0
"""The columns of a sketch, above and below this error in percent. The first are soon outdated."""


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
    curvature, sketched = _Curvature(gradient), np.inf
    while not search.converged:
        if loss < sketched / _OUTDATED:
            columns = _ROUGH if search.error > _ROUGH_ABOVE else _FINE
            sketch = objective.sketch(objective.initial + steps * u, min(columns, len(u)))
            sketch *= steps[:, None]
            curvature.start_from(Preconditioner(sketch))
            sketched = loss
        # Rank 0 decides, so that ranks on different processors cannot drift apart.
        move = objective.comm.bcast(curvature.move())
        share, found = min(1, _LONGEST_MOVE / (np.abs(move).max() or 1)), False
        for _ in range(12):
            trial = merit_at(u + share * move)
            if found := objective.comm.bcast(trial[0] <= merit + 1e-4 * share * gradient @ move):
                break
            share *= 0.3
        stuck = not found and not curvature.count
        if found:
            curvature.add(share * move, trial[1])
            u, (merit, gradient, loss) = u + share * move, trial
        else:
            curvature.count = 0
        search.record(objective.initial + steps * u, loss)
        # The loss is the square of the error.
        stall = max(_STALL, 2 * _NEGLIGIBLE / max(search.error, _NEGLIGIBLE * 4))
        search.converged = stuck or search.finished(_WINDOW, stall, _ITERATIONS)
        yield


class _Curvature:
    """The last moves s and the changes y of the gradient, in the compact form of Byrd et al.

    What is `shaped` is multiplied by the preconditioner, which they correct.
    """

    def __init__(self, gradient: Array) -> None:
        self.count, self._gradient = 0, gradient
        self._s, self._y = np.zeros((2, _MEMORY, len(gradient)))
        self._sy = np.zeros((_MEMORY, _MEMORY))
        self.start_from(Preconditioner(np.zeros((len(gradient), 0))))

    def start_from(self, shape: Preconditioner) -> None:
        self._shape, self._shaped, self._shaped_y = shape, shape(self._gradient), shape(self._y)
        self._yy = self._y @ self._shaped_y.T

    def add(self, s: Array, gradient: Array) -> None:
        """A move, and the gradient at its end."""
        y, before = gradient - self._gradient, self._shaped
        self._gradient, self._shaped = gradient, self._shape(gradient)
        # A yield point can put a kink in the loss, across which the curvature is not positive.
        if s @ y <= 1e-10 * np.linalg.norm(s) * np.linalg.norm(y):
            return
        slot, self.count = self.count % _MEMORY, self.count + 1
        self._s[slot], self._y[slot], self._shaped_y[slot] = s, y, self._shaped - before
        self._sy[:, slot] = self._s @ y
        self._yy[:, slot] = self._yy[slot] = self._y @ self._shaped_y[slot]

    def move(self) -> Array:
        """To the minimum, as far as the curvature is known."""
        shaped = self._shaped
        if not self.count:
            return np.asarray(-0.1 * shaped / (np.linalg.norm(shaped) or 1))
        order = np.arange(max(self.count - _MEMORY, 0), self.count) % _MEMORY
        R, yy = np.triu(self._sy[np.ix_(order, order)]), self._yy[np.ix_(order, order)]
        scale, (along_s, along_y) = R[-1, -1] / yy[-1, -1], np.zeros((2, _MEMORY))
        first = scipy.linalg.solve_triangular(R, (self._s @ self._gradient)[order])
        inner = np.diag(R) * first + scale * (yy @ first - (self._y @ shaped)[order])
        along_s[order], along_y[order] = scipy.linalg.solve_triangular(R, inner, "T"), first
        return np.asarray(scale * (along_y @ self._shaped_y - shaped) - along_s @ self._s)
