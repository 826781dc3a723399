"""Where load stepping stands after an increment."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from duhem.base.arrays import Array


@dataclass(frozen=True)
class Stop:
    """The end of a stretch along which the drive is linear in time."""

    drive: Array
    duration: float


@dataclass(frozen=True)
class Footing:
    """All that the next increment takes from those before."""

    x: Array
    last_x: Array
    """The change of x in the last increment."""
    drive: Array
    last_drive: Array
    """The change of the drive in it."""
    peak_motions: Array
    peak_reactions: Array
    """The largest that each of the problem's `motions` and `reactions` has been."""
    drawn_x: Array
    drawn_reactions: Array
    """The sums of the errors that increments have left beyond their own share."""
    peak_force: float = 0.0
    peak_energy: float = 0.0
    stop: int = 0
    """The position of the stop that comes next."""
    done: float = 0.0
    """The share of the way to it."""
    share: float = 1.0
    """The share of that way that is tried next."""
    accurate_share: float = 1.0
    """The one that accuracy alone would allow."""
    last_dt: float = 0.0
    dissipated: float = 0.0
    last_dissipated: float = 0.0
    """The part of it that the last increment added."""
    loose: bool = False
    """Whether the body may have a neutral mode."""
    saved: Any = None
    """The problem's own state."""
    error: Array | None = None
    """The problem's estimate of what Newton's tolerance left in x."""
    misses: list[Array] = field(default_factory=list)
    """How far the last increments were from repeating those before them."""

    @property
    def best(self) -> Array:
        return self.x if self.error is None else self.x - self.error

    @property
    def work(self) -> float:
        """A measure of all the work that has been done on the body."""
        return 2 * self.peak_energy + self.dissipated


def continues(change: Array, last: Array) -> bool:
    """Whether a change of the drive keeps roughly to the direction of the last one."""
    return bool(change @ last > 0.7 * np.linalg.norm(change) * np.linalg.norm(last))
