"""Seeded histories of temperature, to go with the families of loading paths."""

from collections.abc import Callable

import numpy as np
import scipy

from duhem.base.arrays import Array

_SAMPLES = 5
"""The temperatures at which the free expansion is found."""
_COOLING = 0.2
"""The share of a path that cools it before it is loaded."""


class Heating:
    """The paths take turns: one stays at a temperature, one goes through cycles of it, and one
    cools freely from the highest before it is loaded, as a part does after it is made."""

    def __init__(
        self,
        temperatures: list[float],
        isothermal: bool,
        seed: int,
        expansion: Callable[[float], Array],
    ) -> None:
        self._listed, self._seed = temperatures, seed
        self._low, self._high = min(temperatures), max(temperatures)
        self._steady = isothermal or self._low == self._high
        if not self._steady:
            at = np.linspace(self._low, self._high, _SAMPLES)
            strains = scipy.integrate.cumulative_trapezoid(
                [*map(expansion, at)], at, axis=0, initial=0
            )
            self._free = scipy.interpolate.make_interp_spline(at, strains)

    def along(self, F: Array, number: int) -> tuple[Array, Array]:
        """The F of the path with this number once it is heated, and its temperatures."""
        steps, (turn, kind) = len(F), divmod(number, 3)
        if self._steady:
            # Paths take their four kinds of loading in turn, and each kind gets every temperature.
            count = len(self._listed)
            place = (number + number // np.lcm(4, count)) % count
            return F, np.full(steps, self._listed[place], dtype=float)
        clock, rng = np.linspace(0, 1, steps), np.random.default_rng([self._seed, number, 1])
        # Both ends come first, and then a low-discrepancy sequence.
        share = np.full(steps, float(turn) if turn < 2 else (turn - 1) * (np.sqrt(2) - 1) % 1)
        if kind == 1:
            angle = 2 * np.pi * (rng.uniform(0.7, 2) * clock + rng.random())
            size = 1 if turn % 2 == 0 else rng.uniform(0.4, 1)
            share = rng.uniform(0, 1 - size) + size * (1 + np.sin(angle)) / 2
        if kind == 2:
            share = 1 - (1 - turn * (np.sqrt(3) - 1) % 1) * np.minimum(clock / _COOLING, 1)
            late = np.maximum(clock - _COOLING, 0) / (1 - _COOLING)
            rows = np.concatenate([np.eye(3)[None], F])
            F = scipy.interpolate.make_interp_spline(np.linspace(0, 1, steps + 1), rows, k=1)(late)
        temperature = self._low + share * (self._high - self._low)
        return F @ (np.eye(3) + self._free(temperature) - self._free(temperature[0])), temperature
