"""Optimisers. Each advances a `Search` by one iteration at a time, so that it can be resumed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import scipy.linalg
import torch

from duhem.material.contract import Array
from duhem.material.training.objective import Objective

_EXACT = 1e-4**2
"""A loss below this, 0.01 %, is not worth lowering."""
_PRIOR = 3e-4
"""What a unit of distance from the first weights costs, as a share of the loss. It keeps the
weights that the data does not determine where they started."""
_LONGEST_MOVE = 2.0
_WINDOW, _STALL = 10, 0.01
"""Levenberg-Marquardt has converged when this many iterations gain less than this share."""
_ITERATIONS = 300


@dataclass
class Search:
    """Where an optimiser stands."""

    best: Array
    losses: list[float]
    """The lowest loss at the start and after each iteration."""
    memory: dict[str, Array] = field(default_factory=dict)
    """What else the optimiser needs in order to go on."""
    converged: bool = False

    @classmethod
    def at(cls, x: Array, objective: Objective) -> "Search":
        return cls(x, [objective.loss(x)])

    @property
    def iterations(self) -> int:
        return len(self.losses) - 1

    @property
    def error(self) -> float:
        """The weighted relative error, in percent."""
        return float(100 * np.sqrt(self.losses[-1]))


Optimiser = Callable[[Objective, Search], Iterator[None]]


def levenberg_marquardt(objective: Objective, search: Search) -> Iterator[None]:
    while not search.converged:
        x, loss = search.best, search.losses[-1]
        matrix, gradient = objective.normal_equations(x)
        # This is Gauss-Newton on ln(loss) + prior, so the damping has no scale to adapt to.
        offset, floor = x - objective.initial, max(loss, 1e-300)
        matrix, gradient = matrix / floor, gradient / floor + _PRIOR * offset
        merit = np.log(floor) + _PRIOR * offset @ offset
        damping, moved = float(search.memory.get("damping", 0.1)), False
        while not moved and damping < 1e8:
            trial = objective.comm.bcast(x - _solve(matrix, gradient, damping + _PRIOR))
            offset = trial - objective.initial
            if np.abs(trial - x).max() <= _LONGEST_MOVE:
                reached = objective.loss(trial)
                moved = np.log(max(reached, 1e-300)) + _PRIOR * offset @ offset < merit
            damping = max(damping / 4, _PRIOR / 10) if moved else damping * 3
        if moved:
            search.best = trial
            search.losses.append(reached)
            search.memory["damping"] = np.array(damping)
        recent = search.losses[-_WINDOW - 1 :]
        stalled = len(recent) > _WINDOW and recent[-1] > (1 - _STALL) * recent[0]
        finished = recent[-1] < _EXACT or search.iterations >= _ITERATIONS
        search.converged = bool(not moved or stalled or finished)
        yield


def _solve(matrix: Array, side: Array, shift: float) -> Array:
    """NaN if the shifted matrix is not positive definite, which calls for more damping."""
    try:
        factors = scipy.linalg.cho_factor(matrix + shift * np.eye(len(side)))
        return np.asarray(scipy.linalg.cho_solve(factors, side))
    except (ValueError, scipy.linalg.LinAlgError):
        return np.full(len(side), np.nan)


def adam(objective: Objective, search: Search) -> Iterator[None]:
    """The frameworks paper's settings: a rate of 0.001, 80,000 epochs, a patience of 8,000."""
    x = torch.tensor(search.memory.pop("x", search.best))
    optimiser = torch.optim.Adam([x], lr=1e-3)
    optimiser.state[x] = {name: torch.tensor(value) for name, value in search.memory.items()}
    while not search.converged:
        current = objective.comm.bcast(x.numpy().copy())
        loss, gradient = objective.loss_and_gradient(current)
        if loss < search.losses[-1]:
            search.best = current
        search.losses.append(min(loss, search.losses[-1]))
        x.grad = torch.from_numpy(gradient)
        optimiser.step()
        search.memory = {k: v.numpy().copy() for k, v in ({"x": x} | optimiser.state[x]).items()}
        stalled = search.iterations > 8000 and search.losses[-1] >= search.losses[-8001]
        search.converged = stalled or search.iterations >= 80_000 or search.losses[-1] < _EXACT
        yield


OPTIMISERS: dict[str, Optimiser] = {"lm": levenberg_marquardt, "adam": adam}
