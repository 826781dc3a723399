"""The loading programme, and the state that one increment hands to the next."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from duhem.base.arrays import Array

Snapshot = Any
"""What `Problem.save` gives."""


@dataclass(frozen=True)
class LoadSegment:
    """A span of time in which the load factors go linearly to these values."""

    load_factors: Array
    duration: float


@dataclass(frozen=True)
class ConvergedState:
    """An equilibrium, with all that the next increment needs to know of the earlier ones.

    Checkpoints store some of these fields under other names: see structure/output/checkpoint.py.
    """

    x: Array
    x_change: Array
    """The change of x in the last increment."""
    load_factors: Array
    load_change: Array
    """The change of the load factors in the last increment."""
    peak_displacements: Array
    peak_reactions: Array
    """The largest that each of the problem's `displacement_sizes` and `reactions` has been."""
    x_error_sum: Array
    reaction_error_sum: Array
    """The signed sums of the errors that increments have left beyond their own allowance."""
    peak_force: float = 0.0
    peak_energy: float = 0.0
    segment: int = 0
    """The index of the load segment in which the next increment lies."""
    fraction_done: float = 0.0
    """The fraction of that segment that has been covered. It is zero at the end of a segment."""
    next_fraction: float = 1.0
    """The length of the next increment, as a fraction of its segment."""
    accurate_fraction: float = 1.0
    """The length that the control of accuracy alone would allow."""
    last_dt: float = 0.0
    dissipated: float = 0.0
    last_dissipated: float = 0.0
    """The part of `dissipated` that the last increment added."""
    may_have_neutral_mode: bool = False
    """Whether the body may be able to move at no cost in energy, as after it has buckled."""
    saved: Snapshot = None
    newton_error: Array | None = None
    """The problem's estimate of the error that Newton's tolerance left in x."""
    predictor_errors: list[Array] = field(default_factory=list)
    """For up to two of the last increments, x less its linear extrapolation. The older is first."""

    @property
    def corrected_x(self) -> Array:
        """x without its estimated error, which extrapolation would amplify."""
        return self.x if self.newton_error is None else self.x - self.newton_error

    @property
    def work(self) -> float:
        """A measure of all the work that has been done on the body."""
        return 2 * self.peak_energy + self.dissipated


def same_direction(change: Array, last: Array) -> bool:
    """Whether two changes of the load factors are within about 45° of each other."""
    return bool(change @ last > 0.7 * np.linalg.norm(change) * np.linalg.norm(last))
