"""What a dataset shows of temperature, and the first guesses that follow from it."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from duhem.base.arrays import Array
from duhem.material.data.coupons.dma import Sweep
from duhem.material.data.dataset import SAME_TEMPERATURE, Dataset
from duhem.material.tensors import log_strain, trace, unpack

_MOST_KNOTS, _MOST_SWEEP_KNOTS = 5, 16
_SHORTEST_BEND = 20.0
"""Kelvin between knots, where the data has all temperatures."""
_USUAL_SLOPE, _USUAL_SHIFT, _STEEPEST = 0.1, 7.0, 1.0
"""First guesses at the rise of the logarithm of a rate: per kelvin, over all the data, and the most
per kelvin between two sweeps."""
_SELF_HEATING = 25.0
"""Kelvin. A specimen warms by its own work, which cannot be told from the effect of its strain."""


@dataclass(frozen=True)
class Thermal:
    knots: tuple[float, ...]
    """The temperatures at which learned curves may bend, from the lowest to the highest."""
    expands: bool
    """Whether the temperature changes along some path, so that a thermal strain could show."""
    expansion: float
    """A first guess at it, per kelvin."""
    speeds: tuple[float, ...]
    """One at the logarithm of how fast the material flows at each knot."""

    def reduced(self, data: Dataset) -> Dataset:
        """The same loading, without the guessed thermal strain and on the material's own clock."""
        assert data.temperature is not None
        stretch = 1 + self.expansion * (data.temperature - data.start_temperature)
        time = data.time
        if time is not None:
            time = time.copy()
            dt = data.dt * np.exp(np.interp(data.temperature, self.knots, self.speeds))
            for rows in data.paths:
                time[rows] = np.cumsum(dt[rows])
        return replace(data, F=data.F / stretch[:, None, None], time=time)


def shows_temperature(data: Dataset) -> bool:
    """Whether a model should learn the effect of temperature from it."""
    if data.temperature is None:
        return False
    return bool(np.ptp(data.start_temperature) > SAME_TEMPERATURE or _is_heated(data))


def thermal(data: Dataset) -> Thermal | None:
    if data.temperature is None or not shows_temperature(data):
        return None
    low, high = data.temperature.min(), data.temperature.max()
    heated = _is_heated(data)
    means = levels(np.array([data.temperature[x].mean() for x in data.paths]))
    if heated or len(means) < 2:
        means = np.linspace(low, high, int((high - low) // _SHORTEST_BEND) + 2)
    knots = _spread(means, _MOST_KNOTS)
    # Flow is thermally activated. A fit that starts without that may explain it by the moduli.
    coldness = np.interp(1 / np.array(knots), [1 / high, 1 / low], [-0.5, 0.5])
    speeds = -min(_USUAL_SLOPE * (high - low), _USUAL_SHIFT) * coldness
    return Thermal(knots, heated, _expansion(data) if heated else 0.0, tuple(speeds.tolist()))


def of_sweeps(data: Dataset, sweeps: list[tuple[float, Sweep]]) -> tuple[Thermal | None, float]:
    """`thermal` for data that has these DMA sweeps at these temperatures, and the decades of their
    master curve."""
    sweeps, warmth = sorted(sweeps, key=lambda pair: pair[0]), thermal(data)
    speeds = np.zeros(len(sweeps))
    if warmth:
        known = np.array([temperature for temperature, _ in sweeps])
        steps = [hot.faster_than(cold) for (_, cold), (_, hot) in pairwise(sweeps)]
        speeds = np.cumsum([0, *np.clip(steps, 0, _STEEPEST * np.diff(known))])
        speeds -= speeds.mean()
        if len(sweeps) >= len(data.paths):
            warmth = replace(warmth, knots=_spread(levels(known), _MOST_SWEEP_KNOTS))
        warmth = replace(warmth, speeds=tuple(np.interp(warmth.knots, known, speeds).tolist()))
    reduced = [
        np.log(one.frequency) - speed for (_, one), speed in zip(sweeps, speeds, strict=True)
    ]
    return warmth, float(np.ptp(np.concatenate(reduced)) / np.log(10))


def _spread(distinct: Array, most: int) -> tuple[float, ...]:
    return tuple(np.quantile(distinct, np.linspace(0, 1, min(len(distinct), most))).tolist())


def levels(temperatures: Array) -> Array:
    """The distinct ones, in order. Those that differ as rooms do are one."""
    ordered, means = np.sort(temperatures), []
    while len(ordered):
        near = ordered <= ordered[0] + SAME_TEMPERATURE
        means.append(ordered[near].mean())
        ordered = ordered[~near]
    return np.array(means)


def _is_heated(data: Dataset) -> bool:
    assert data.temperature is not None
    change = np.abs(data.temperature - data.start_temperature)
    return bool((change > np.where(data.coupon_rows, _SELF_HEATING, SAME_TEMPERATURE)).any())


def _expansion(data: Dataset) -> float:
    """From the volume that the pressure does not explain or, failing that, from the strain of the
    loaded axes that their stress does not."""
    assert data.temperature is not None
    rise = data.temperature - data.start_temperature
    whole = np.isfinite(data.S).all(axis=1) & ~data.controlled_rows
    if rise[whole].any():
        F, rise = data.F[whole], rise[whole]
        strain, stress = trace(log_strain(F)) / 3, trace(F @ unpack(data.S[whole]) @ F.mT)
        return float(np.linalg.lstsq(_columns(rise, stress), strain)[0][0])
    # A metal unloads elastically after each reversal, and those steps are the stiffest.
    stress, strain = np.nan_to_num(data.S[:, 0]), log_strain(data.F)[:, 0, 0]
    rise, stress, strain = (
        (x - x[data.previous])[data.previous >= 0] for x in (rise, stress, strain)
    )
    weights = np.ones(len(rise))
    for _ in range(20):
        found = np.linalg.lstsq(
            weights[:, None] * np.column_stack([rise, stress]), weights * strain
        )[0]
        misses = np.abs(np.column_stack([rise, stress]) @ found - strain)
        weights = 1 / np.sqrt(misses + 1e-3 * misses.mean() + 1e-300)
    return float(np.clip(found[0], -1e-5, 5e-4))


def _columns(rise: Array, stress: Array) -> Array:
    """The compliance may change with temperature."""
    stress = stress / (np.abs(stress).max() or 1)
    return np.column_stack([rise, stress, stress * rise])
