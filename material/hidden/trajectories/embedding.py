"""Kernel PCA of repeated experiments, and the number of hidden variables that it shows."""

from functools import cached_property
from math import comb
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.decomposition import KernelPCA
from sklearn.preprocessing import PolynomialFeatures

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.base.settings import suggestion

Kernel = Literal["gaussian", "polynomial", "sigmoid"]

_KERNELS = {"gaussian": "rbf", "polynomial": "poly", "sigmoid": "sigmoid"}
MAX_EXPERIMENTS = 5000
_COMPONENTS, _CANDIDATES = 80, 16
_FAINTEST = 1e-6
"""An eigenvalue below this fraction of the first is not a variable."""
_ABOVE_NOISE = 4
_NEW = 0.5
"""A coordinate is a variable if those before it leave this fraction of its spread unexplained."""


def as_trajectories(values: ArrayLike, least: int = 1) -> Array:
    """(experiments, samples, variables). The last axis may be left out."""
    shape = "an array of (experiments, samples) or (experiments, samples, variables) numbers"
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"trajectories: give {shape}, all of one length.") from None
    if array.ndim not in (2, 3) or not array.size:
        raise InputError(f"trajectories: the shape is {array.shape}. Give {shape}.")
    if not least <= len(array) <= MAX_EXPERIMENTS:
        raise InputError(
            f"trajectories: there are {len(array)} experiments. Give {least} to {MAX_EXPERIMENTS}."
        )
    if not np.isfinite(array).all():
        experiment, sample = np.argwhere(~np.isfinite(array))[0, :2]
        raise InputError(f"trajectories[{experiment}, {sample}] is not finite. Mend or remove it.")
    return array.reshape(*array.shape[:2], -1)


class Embedding:
    """Each experiment as one point, so that what differs between them becomes coordinates.

    The trajectories are centred, and divided by `width` times their root mean square distance
    from the mean. The kernels are then exp(−|x − y|²/2), (x·y + 1)^degree and tanh(x·y + offset).
    Variables are not scaled against each other.
    """

    def __init__(
        self,
        trajectories: ArrayLike,
        kernel: Kernel = "gaussian",
        *,
        width: float = 10.0,
        degree: int = 2,
        offset: float = 0.0,
    ) -> None:
        if kernel not in _KERNELS:
            raise InputError(f"Unknown kernel {kernel!r}. {suggestion(kernel, _KERNELS)}")
        if not width > 0 or degree < 1:
            raise InputError(f"width = {width}, degree = {degree}: both must be positive.")
        points = as_trajectories(trajectories, least=3)
        self._mean = points.mean(axis=0)
        spread = np.linalg.norm(points - self._mean) / np.sqrt(len(points))
        alike = spread <= 1e-12 * np.linalg.norm(self._mean)
        self._unit = np.inf if alike else width * spread
        self._analysis = KernelPCA(
            min(_COMPONENTS, len(points) - 1),
            kernel=_KERNELS[kernel],
            gamma=0.5 if kernel == "gaussian" else 1.0,
            degree=degree,
            coef0=offset if kernel == "sigmoid" else 1.0,
            eigen_solver="dense",
        )
        try:
            self.coordinates: Array = self._analysis.fit_transform(self._scaled(points))
            """(experiments, components), by falling eigenvalue."""
        except ValueError:
            raise InputError(
                f"The {kernel} kernel has negative eigenvalues here. Raise `width`."
            ) from None
        self.eigenvalues: Array = self._analysis.eigenvalues_ / len(points)

    def place(self, trajectories: ArrayLike) -> Array:
        """The (experiments, components) coordinates of new trajectories."""
        points = as_trajectories(trajectories)
        if points.shape[1:] != self._mean.shape:
            raise InputError(
                f"trajectories: each has {points.shape[1:]} samples and variables, and the "
                f"embedded ones have {self._mean.shape}. Give the same."
            )
        return np.asarray(self._analysis.transform(self._scaled(points)))

    @cached_property
    def independent(self) -> list[int]:
        """The coordinates that stand above the noise and are no function of those before them.

        A curved line has many principal components, and all but the first are such functions.
        """
        values, found = self.eigenvalues, list[int]()
        floor = max(
            _FAINTEST * values[0], _ABOVE_NOISE * values[min(len(values) * 2 // 3, _CANDIDATES)]
        )
        for k in np.flatnonzero(values > floor):
            if not found or _unexplained(self.coordinates[:, found], self.coordinates[:, k]) > _NEW:
                found.append(int(k))
        return found

    @property
    def hidden_variables(self) -> int:
        return len(self.independent)

    def _scaled(self, points: Array) -> Array:
        return np.asarray((points - self._mean).reshape(len(points), -1) / self._unit)


def _unexplained(known: Array, values: Array) -> float:
    """The relative error of the best polynomial of `known`, corrected for its freedom."""
    count, size = known.shape
    degree = max(d for d in range(1, 13) if d == 1 or comb(size + d, d) <= count / 2)
    basis = PolynomialFeatures(degree).fit_transform(known / np.abs(known).max(axis=0))
    left = values - basis @ np.linalg.lstsq(basis, values)[0]
    freedom = max(1 - basis.shape[1] / count, 1 / count)
    return float(np.linalg.norm(left) / np.linalg.norm(values) / np.sqrt(freedom))
