"""The trained weights as the one vector that optimisers work on."""

from collections.abc import Iterable, Mapping

import numpy as np

from duhem.base.arrays import Array


def as_vector(weights: Mapping[str, Array], names: Iterable[str]) -> Array:
    return np.concatenate([weights[name].ravel() for name in names])


def with_vector(weights: Mapping[str, Array], names: Iterable[str], x: Array) -> dict[str, Array]:
    """All the weights, where those with these names are taken from x."""
    named, first = dict(weights), 0
    for name in names:
        part = x[first : (first := first + weights[name].size)]
        named[name] = part.reshape(weights[name].shape)
    return named
