"""The elastic strain of a von Mises element along the recorded paths.

Strains are in units of the largest. The element's parameters are, as far as it has them:

    ln r                    it yields where the norm of its elastic strain is r,
    H, Q, ln b              which grows with the slip p by H p + Q (1 − exp(−b p)),
    ln s, ln m              and may be exceeded by s (ṗ / typical rate)^(1/m).

This is not the J2 law of material/laws, since it returns radially in any given measure of strain,
lets the fit try softening, and takes many sets of parameters through all paths at once.
"""

import numpy as np

from duhem.base.arrays import Array
from duhem.material.hidden.counting.records import Records
from duhem.material.tensors import MANDEL

LOWER = np.array([np.log(1e-4), -0.02, -0.5, np.log(0.03), np.log(1e-5), 0])
UPPER = np.array([np.log(2), 20, 5, np.log(100), np.log(100), np.log(30)])

_WEIGHTS = MANDEL[:, None]


def elastic_strains(records: Records, strain: Array, parameters: Array) -> Array:
    """(k, 6, rows) for a (6, rows) deviatoric strain, and k rows of 1, 4 or 6 parameters."""
    steps, paths = records.lengths.max(), len(records.lengths)
    changes, lengths = np.zeros((steps, 6, 1, paths)), np.zeros((steps, paths))
    changes[records.step, :, 0, records.path] = records.change(strain * _WEIGHTS).T / records.size
    lengths[records.step, records.path] = records.dt * _typical_rate(records)
    first, *rest = parameters.T[:, :, None]
    radius = np.exp(first)
    hardening = _Hardening(radius, *rest[:3]) if rest else None
    viscosity = np.exp(rest[3:])

    history = np.empty((steps, 6, len(parameters), paths))
    elastic, slip = np.zeros(history.shape[1:]), np.zeros(history.shape[2:])
    for change, dt, now in zip(changes, lengths, history, strict=True):
        np.add(elastic, change, out=now)
        trial = np.sqrt(np.einsum("ikp,ikp->kp", now, now)) + 1e-300
        if hardening is None:
            flow = np.maximum(trial - radius, 0)
        else:
            flow = np.zeros_like(trial)
            for _ in range(2):
                limit, slope = hardening.at(slip + flow)
                excess = np.maximum(trial - limit + slope * flow, 0)
                if len(viscosity):
                    excess -= _overstress(excess, (1 + slope) * dt, *viscosity)
                flow = np.minimum(excess / (1 + slope), trial)
            slip += flow
        now *= 1 - flow / trial
        elastic = now
    return np.asarray(history[records.step, :, :, records.path].T / _WEIGHTS, order="C")


class _Hardening:
    def __init__(self, radius: Array, linear: Array, saturation: Array, log_rate: Array) -> None:
        self._top, self._linear = radius + saturation, linear
        self._saturation, self._rate = saturation, np.exp(log_rate)

    def at(self, slip: Array) -> tuple[Array, Array]:
        """The threshold and its slope."""
        left = self._saturation * np.exp(-self._rate * slip)
        slope = np.maximum(self._linear + self._rate * left, -0.5)
        return self._top + self._linear * slip - left, slope


def _overstress(excess: Array, length: Array, drag: Array, exponent: Array) -> Array:
    """The root o of o + length (o/drag)^exponent = excess, by Newton's method from above."""
    length = length + 1e-100
    over = np.minimum(excess, drag * (excess / length) ** (1 / exponent)) + 1e-100
    for _ in range(3):
        flow = length * (over / drag) ** exponent
        over = over * (excess + (exponent - 1) * flow) / (over + exponent * flow) + 1e-100
    return np.asarray(np.minimum(over, excess))


def _typical_rate(records: Records) -> float:
    moving = records.speeds[records.speeds > 0]
    return float(np.median(moving) / records.size) if len(moving) else 1.0
