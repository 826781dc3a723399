"""Optimisers. Each advances a `Search` by one iteration at a time, so that it can be resumed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import scipy.linalg
import torch

from duhem.base.arrays import Array
from duhem.material.training.fitting.objective import Objective, Rollout

_EXACT = 5e-5**2
"""A loss below this, 0.005 %, is not worth lowering."""
_LEAST_PRIOR, _MOST_PRIOR = 3e-5, 1e-3
"""What a unit of distance from the first weights costs, as a share of the loss. It keeps the
weights that the data does not determine where they started. It grows with the error, because
spare weights would chase a misfit that the model's form cannot remove."""
_LONGEST_MOVE = 2.0
_CLIMB = 0.1
"""A step may raise the loss by this share. Yield points put kinks in it, on which a search that
only descends gets stuck."""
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

    def record(self, x: Array, loss: float) -> None:
        if loss < self.losses[-1]:
            self.best = x
        self.losses.append(min(loss, self.losses[-1]))

    def finished(self, window: int, stall: float, most: int) -> bool:
        """Whether the last `window` iterations gained less than the share `stall`, the loss is
        negligible, or `most` iterations are done."""
        recent = self.losses[-window - 1 :]
        stalled = len(recent) > window and recent[-1] > (1 - stall) * recent[0]
        return bool(stalled or recent[-1] < _EXACT or self.iterations >= most)

    @property
    def iterations(self) -> int:
        return len(self.losses) - 1

    @property
    def error(self) -> float:
        """The weighted relative error, in percent."""
        return float(100 * np.sqrt(self.losses[-1]))


Optimiser = Callable[[Objective, Search, int], Iterator[None]]
"""It yields after each iteration. The integer multiplies how long it waits for a gain."""


def levenberg_marquardt(
    objective: Objective, search: Search, patience: int = 1, held: Array | None = None
) -> Iterator[None]:
    """Gauss-Newton on ln(loss) + prior, which leaves the damping no scale to adapt to.

    A weight stays where it is if it has a 1 in `held`.
    """
    here = objective.rollout(search.memory.get("x", search.best))
    while not search.converged:
        matrix, gradient = objective.normal_equations(here)
        if held is not None:
            matrix = matrix + np.diag(1e12 * here.loss * held)
        damping, there = float(search.memory.get("damping", 0.1)), None
        while there is None and damping < 1e8:
            there = _attempt(objective, here, matrix, gradient, damping)
            damping = damping * 3 if there is None else max(damping / 4, _LEAST_PRIOR / 10)
        if there is not None:
            here = there
            search.record(here.x, here.loss)
            search.memory = {"x": here.x, "damping": np.array(damping)}
        search.converged = there is None or search.finished(patience * _WINDOW, _STALL, _ITERATIONS)
        yield


def _attempt(
    objective: Objective, here: Rollout, matrix: Array, gradient: Array, damping: float
) -> Rollout | None:
    """The next point, if a step with this damping finds one."""
    prior = np.clip(0.1 * np.sqrt(here.loss), _LEAST_PRIOR, _MOST_PRIOR)

    def merit(rollout: Rollout) -> float:
        offset = rollout.x - objective.initial
        return float(np.log(max(rollout.loss, 1e-300)) + prior * offset @ offset)

    shift, pull = (damping + prior) * here.loss, prior * here.loss * (here.x - objective.initial)
    solve = _solver(matrix + shift * np.eye(len(gradient)))
    # Rank 0 decides, so that ranks on different processors cannot drift apart.
    move = objective.comm.bcast(-solve(gradient + pull))
    if not np.abs(move).max() <= _LONGEST_MOVE:
        return None
    trials = [objective.rollout(here.x + move)]
    if np.isfinite(trials[0].loss):
        # The valleys of these models are narrow and curved. What the straight step missed bends
        # it back into them, for the price of one backward pass.
        missed = objective.transposed(here, trials[0].residuals) - gradient - matrix @ move
        correction = objective.comm.bcast(-solve(missed))
        if np.linalg.norm(correction) <= np.linalg.norm(move):
            trials.append(objective.rollout(here.x + move + correction))
    best = min(trials, key=merit)
    return best if merit(best) < merit(here) + _CLIMB else None


def _solver(matrix: Array) -> Callable[[Array], Array]:
    """It gives NaN if the matrix is not positive definite, which calls for more damping."""
    try:
        factors = scipy.linalg.cho_factor(matrix)
    except (ValueError, scipy.linalg.LinAlgError):
        return lambda side: np.full(len(side), np.nan)
    return lambda side: scipy.linalg.cho_solve(factors, side, check_finite=False)


def adam(objective: Objective, search: Search, patience: int = 1) -> Iterator[None]:
    """The frameworks paper's settings: a rate of 0.001, 80,000 epochs, a patience of 8,000."""
    x = torch.tensor(search.memory.pop("x", search.best))
    optimiser = torch.optim.Adam([x], lr=1e-3)
    optimiser.state[x] = {name: torch.tensor(value) for name, value in search.memory.items()}
    while not search.converged:
        loss, gradient = objective.gradient(here := objective.comm.bcast(x.numpy().copy()))
        search.record(here, loss)
        x.grad = torch.from_numpy(gradient)
        optimiser.step()
        search.memory = {k: v.numpy().copy() for k, v in ({"x": x} | optimiser.state[x]).items()}
        wait = patience * 8000
        stalled = search.iterations > wait and search.losses[-1] >= search.losses[-wait - 1]
        search.converged = stalled or search.iterations >= 80_000 or search.losses[-1] < _EXACT
        yield
