"""A sweep of storage and loss moduli, and the test of relaxation that says the same.

A model lives in time, so a spectrum is fitted to the sweep, and the model to its relaxation.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from duhem.base.arrays import Array, Flags

STRAIN = 1e-3
"""A sweep gives no amplitude. This is a usual one."""
_TIMES_A_DECADE, _ROWS_A_DECADE = 8, 10
_LOSS = 0.2
"""The weight of the relative error in loss, beside that in storage."""
_SMOOTH, _FLATTEST = 2e-3, 0.01


@dataclass(frozen=True)
class Sweep:
    frequency: Array
    """In Hz."""
    storage: Array
    loss: Array
    """NaN is unobserved, in both."""

    @property
    def decades(self) -> float:
        return float(np.ptp(np.log10(self.frequency)))

    def times(
        self, rows_a_decade: int = _ROWS_A_DECADE, beyond: float = 30, before: float = 0.03
    ) -> Array:
        """The ends of the steps of a relaxation that covers it. The first step is the loading."""
        low, high = np.log10([before / self._omega.max(), beyond / self._omega.min()])
        return np.logspace(low, high, int(rows_a_decade * (high - low)) + 1)

    def relaxation(self) -> tuple[Array, Array]:
        """Those times, and the modulus at each."""
        times, moduli, rest = self._spectrum()
        time = self.times()
        loading = -np.expm1(-time[0] / times) * times / time[0]
        return time, rest + np.exp(-np.divide.outer(time - time[0], times)) @ (moduli * loading)

    def covers(self, time: Array) -> Flags:
        """The times of a relaxation about which it says more than its spectrum assumes."""
        return (time * self._omega.max() >= 1) & (time * self._omega.min() <= 1)

    def faster_than(self, colder: "Sweep") -> float:
        """The logarithm of the factor on the frequencies that takes the storage modulus of a colder
        sweep to this one's."""
        lines = [
            np.polyfit(np.log(one.frequency), np.log(one.storage), 1) for one in (colder, self)
        ]
        middle = np.log(self.frequency).mean()
        slope = max((lines[0][0] + lines[1][0]) / 2, _FLATTEST)
        return float(np.polyval(lines[0] - lines[1], middle) / slope)

    def of_relaxation(self, time: Array, modulus: Array) -> "Sweep":
        """At these frequencies, from a modulus at times from zero on. It is linear between them."""
        omega, middle = self._omega[:, None], (time[1:] + time[:-1]) / 2
        waves = np.sinc(omega * np.diff(time) / (2 * np.pi)) * np.exp(-1j * omega * middle)
        both = modulus[0] + waves @ np.diff(modulus)
        return Sweep(self.frequency, both.real, both.imag)

    def errors(self, other: "Sweep") -> dict[str, float]:
        """The relative L2 errors of the `other`, in percent: of both moduli, and of each."""
        measured = np.array([self.storage, self.loss])
        squares = np.nansum((measured - [other.storage, other.loss]) ** 2, axis=1)
        sizes = np.nansum(measured**2, axis=1)
        names = ("error", "storage_error", "loss_error")
        sums = zip(names, [squares.sum(), *squares], [sizes.sum(), *sizes], strict=True)
        return {name: float(100 * np.sqrt(a / b)) for name, a, b in sums if b > 0}

    @property
    def _omega(self) -> Array:
        return 2 * np.pi * self.frequency

    def _spectrum(self) -> tuple[Array, Array, float]:
        """The times and the moduli of a Prony series, and its long-term modulus."""
        low, high = np.log10([0.3 / self._omega.max(), 3 / self._omega.min()])
        times = np.logspace(low, high, int(_TIMES_A_DECADE * (high - low)) + 1)
        x = np.outer(self._omega, times)
        # The last column is the long-term modulus.
        design = np.pad(1j * x / (1 + 1j * x), [(0, 0), (0, 1)], constant_values=1)
        rows, sides = [], []
        for part, values, weight in (design.real, self.storage, 1), (design.imag, self.loss, _LOSS):
            if (seen := np.isfinite(values)).any() and (size := np.linalg.norm(values[seen])):
                # A little of each row's own size keeps the soft end of the sweep right.
                own = 0.1 / (np.sqrt(seen.sum()) * np.maximum(values[seen], 1e-6 * size))
                factors = weight * np.hypot(1 / size, own)
                rows.append(factors[:, None] * part[seen])
                sides.append(factors * values[seen])
        bends = _SMOOTH * np.diff(np.eye(len(times) + 1)[:-1], axis=0) / np.nanmax(self.storage)
        side = np.concatenate([*sides, np.zeros(len(bends))])
        moduli = scipy.optimize.nnls(np.vstack([*rows, bends]), side, maxiter=50 * len(times))[0]
        return times, moduli[:-1], float(moduli[-1])
