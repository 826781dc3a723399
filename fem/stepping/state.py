"""Where load stepping stands after an increment."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from duhem.base.arrays import Array


@dataclass(frozen=True)
class LoadSegment:
    """The end of a stretch along which the drive is linear in time."""

    load_factors: Array
    duration: float


@dataclass(frozen=True)
class ConvergedState:
    """All that the next increment takes from those before."""

    x: Array
    x_change: Array
    """The change of x in the last increment."""
    load_factors: Array
    load_change: Array
    """The change of the drive in it."""
    peak_displacements: Array
    peak_reactions: Array
    """The largest that each of the problem's `displacement_sizes` and `reactions` has been."""
    x_error_sum: Array
    reaction_error_sum: Array
    """The sums of the errors that increments have left beyond their own share."""
    peak_force: float = 0.0
    peak_energy: float = 0.0
    segment: int = 0
    """The position of the stop that comes next."""
    fraction_done: float = 0.0
    """The share of the way to it."""
    next_fraction: float = 1.0
    """The share of that way that is tried next."""
    accurate_fraction: float = 1.0
    """The one that accuracy alone would allow."""
    last_dt: float = 0.0
    dissipated: float = 0.0
    last_dissipated: float = 0.0
    """The part of it that the last increment added."""
    may_have_neutral_mode: bool = False
    """Whether the body may have a neutral mode."""
    saved: Any = None
    """The problem's own state."""
    newton_error: Array | None = None
    """The problem's estimate of what Newton's tolerance left in x."""
    predictor_errors: list[Array] = field(default_factory=list)
    """How far the last increments were from repeating those before them."""

    @property
    def corrected_x(self) -> Array:
        return self.x if self.newton_error is None else self.x - self.newton_error

    @property
    def work(self) -> float:
        """A measure of all the work that has been done on the body."""
        return 2 * self.peak_energy + self.dissipated


def same_direction(change: Array, last: Array) -> bool:
    """Whether a change of the drive keeps roughly to the direction of the last one."""
    return bool(change @ last > 0.7 * np.linalg.norm(change) * np.linalg.norm(last))
