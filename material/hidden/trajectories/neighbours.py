"""Predicting the rest of a new experiment from the known ones that began like it."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from duhem.base.arrays import Array, Indices
from duhem.base.errors import InputError
from duhem.material.hidden.trajectories.embedding import Embedding, as_trajectories
from duhem.material.hidden.trajectories.generic import Generic, blend, fit_generic

_NEIGHBOURS = (3, 5, 10, 20, 40, 80)
_RIDGES = np.geomspace(1e-1, 1e-12, 12)
"""A ridge shares the weight among neighbours that the coordinates hardly tell apart."""
_VALIDATION_EXPERIMENTS = 100


@dataclass(frozen=True)
class Forecast:
    model: Generic
    rest: Array
    """(samples − seen, variables) the prediction of the samples that were not seen."""
    neighbours: Indices
    weights: Array

    def error(self, measured: ArrayLike, variables: Any = slice(None)) -> float:
        """The relative L2 error in percent. `measured` is the whole experiment, and only the part
        that was not seen is scored."""
        truth = as_trajectories(np.asarray(measured)[None])[0, -len(self.rest) :, variables]
        return float(100 * np.linalg.norm(self.rest[:, variables] - truth) / np.linalg.norm(truth))


class Experiments:
    """Repeats of one experiment, as (experiments, samples, variables) at common `times`.

    A new one is placed among them by its first `seen` samples, and nothing else of it is read.
    `elements` is that of `fit_generic`, and the other options are those of `Embedding`.
    """

    def __init__(
        self,
        times: ArrayLike,
        trajectories: ArrayLike,
        seen: int,
        elements: int = 100,
        **options: Any,
    ) -> None:
        states = as_trajectories(trajectories)
        if not 1 <= seen < states.shape[1]:
            raise InputError(f"seen = {seen}: it must be from 1 to {states.shape[1] - 1} samples.")
        self.times, self.seen = np.asarray(times, dtype=float), seen
        self.embedding = Embedding(states[:, :seen], **options)
        self.models = fit_generic(times, states, elements)
        self._rests = states[:, seen:].reshape(len(states), -1)
        self._cross_validated = cache(self._cross_validate)

    def predict(
        self, beginning: ArrayLike, neighbours: int | None = None, dimensions: int | None = None
    ) -> Forecast:
        """By the locally linear mean of the neighbours' models, from the last sample seen.

        The embedding is cut to its leading `dimensions` coordinates, if that is given. The ridge
        on the weights, and by default the number of neighbours, are those that best predict each
        known experiment from the others.
        """
        if neighbours is not None and not 1 <= neighbours < len(self.models):
            raise InputError(f"neighbours = {neighbours}: give 1 to {len(self.models) - 1}.")
        if dimensions is not None and dimensions < 1:
            raise InputError(f"dimensions = {dimensions}: it must be at least 1.")
        start = self._seen_part(beginning)
        offsets = self.embedding.coordinates - self.embedding.place(start[None])
        count, ridge = self._cross_validated(neighbours, dimensions)
        nearest, weights = _weights(offsets[:, :dimensions], count)
        return self._forecast(start, nearest, weights[ridge])

    def predict_mean(self, beginning: ArrayLike) -> Forecast:
        """By the model of the mean experiment, which takes the hidden variables for noise."""
        count = len(self.models)
        return self._forecast(self._seen_part(beginning), np.arange(count), np.ones(count) / count)

    def _cross_validate(self, neighbours: int | None, dimensions: int | None) -> tuple[int, int]:
        """The best number of neighbours and index of the ridge, by leaving one out."""
        points, total = self.embedding.coordinates[:, :dimensions], len(self.models)
        counts = [neighbours] if neighbours else sorted({min(n, total - 1) for n in _NEIGHBOURS})
        errors = np.zeros((len(counts), len(_RIDGES)))
        for left_out in range(0, total, -(-total // _VALIDATION_EXPERIMENTS)):
            others = np.delete(np.arange(total), left_out)
            for row, count in zip(errors, counts, strict=True):
                nearest, weights = _weights(points[others] - points[left_out], count)
                predicted = weights @ self._rests[others[nearest]]
                row += np.linalg.norm(predicted - self._rests[left_out], axis=1)
        best, ridge = np.unravel_index(errors.argmin(), errors.shape)
        return counts[best], int(ridge)

    def _seen_part(self, beginning: ArrayLike) -> Array:
        start = as_trajectories([np.atleast_1d(beginning)[: self.seen]])[0]
        if start.shape != (expected := (self.seen, len(self.models[0].centre))):
            raise InputError(
                f"beginning: it has {start.shape} samples and variables. Give at least {expected}."
            )
        return np.asarray(start)

    def _forecast(self, start: Array, chosen: Indices, weights: Array) -> Forecast:
        model = blend([self.models[i] for i in chosen], weights)
        rest = model.integrate(start[-1], self.times[self.seen - 1 :])[1:]
        return Forecast(model, rest, chosen, weights)


def _weights(offsets: Array, count: int) -> tuple[Indices, Array]:
    """The nearest points and, for each ridge, weights that sum to 1 and cancel their offsets."""
    nearest = np.argsort(np.linalg.norm(offsets, axis=1), kind="stable")[:count]
    values, vectors = np.linalg.eigh(offsets[nearest] @ offsets[nearest].T)
    weights = vectors.sum(axis=0) / (values + _RIDGES[:, None] * (values.sum() or 1)) @ vectors.T
    return nearest, weights / weights.sum(axis=1, keepdims=True)
