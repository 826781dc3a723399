"""How the prescribed displacements and the loads of a case vary in time."""

from itertools import pairwise

import numpy as np

from duhem.base.arrays import Array
from duhem.fem.structure.case import Curve, tabulate


class Schedule:
    """The curves of a case. Each, divided by its largest absolute value, is one load factor."""

    def __init__(self, end: float) -> None:
        self.end = end
        self.tables: list[Array] = []
        self.scales: list[float] = []

    def add(self, curve: Curve) -> int:
        """Add a curve, and return its index among the load factors."""
        self.tables.append(tabulate(curve, self.end))
        self.scales.append(float(np.abs(self.tables[-1][1]).max()) or 1.0)
        return len(self.tables) - 1

    def load_factors(self, time: float) -> Array:
        values = [np.interp(time, *table) for table in self.tables]
        return np.asarray(np.array(values) / self.scales)

    def values(self, load_factors: Array) -> Array:
        """(curves,) the displacements, tractions and pressures at these load factors."""
        return np.asarray(load_factors * self.scales)

    def moves(self, curve: int) -> bool:
        """Whether the curve of this index is ever other than zero."""
        return bool(self.tables[curve][1].any())

    def knots(self) -> Array:
        """The times within the run at which some curve may bend."""
        times = np.unique(np.concatenate([times for times, _ in self.tables]))
        return np.asarray(times[(times > 0) & (times < self.end)])

    def segment_ends(self, steps: int) -> tuple[list[float], list[int]]:
        """The end time of each load segment, and how many segments each step has completed.

        Segments end at the steps and at the knots, so that no peak is stepped over. A load that is
        present at time zero is applied in a first segment of no duration.
        """
        knots, times, ends = self.knots(), [0.0] * bool(self.load_factors(0.0).any()), []
        margin = 1e-9 * self.end / steps
        for start, end in pairwise(self.end * (np.arange(steps + 1) / steps)):
            first, last = np.searchsorted(knots, [start + margin * bool(start), end - margin])
            times += [*knots[first:last].tolist(), float(end)]
            ends.append(len(times))
        return times, ends

    def agree(self, a: int, b: int) -> bool:
        """Whether two curves have the same values throughout the run."""
        times = np.concatenate([[0.0, self.end], self.knots()])
        first, second = (np.interp(times, *self.tables[curve]) for curve in (a, b))
        return bool(np.abs(first - second).max() <= 1e-9 * np.abs([first, second]).max())
