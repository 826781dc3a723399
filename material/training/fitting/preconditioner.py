"""A first guess of the inverse Hessian, which shortens a step in its stiffest directions.

A few combinations of the weights, such as a modulus that all points share, move the stress far
more than the others do. Steps that are short enough for those barely move the rest.
"""

import numpy as np
import scipy.linalg

from duhem.base.arrays import Array

_KEPT = 0.5
"""The share of a sketch's directions that are shortened. The others are mostly its noise."""
_RANGE = 1e-6
"""Curvatures below this share of the largest are lost in single precision."""
_POWER = 0.7
"""A step shrinks by this power of the curvature. Newton's method has 1, but a sketch is rough, and
the weights move on."""


class Preconditioner:
    """A symmetric, positive definite matrix. With no columns in its sketch it is the identity."""

    def __init__(self, sketch: Array) -> None:
        """G Gᵀ estimates a multiple of the Hessian, where G is the `sketch`."""
        G = sketch[:, np.isfinite(sketch).all(axis=0) & sketch.any(axis=0)]
        G = (G / np.abs(G).max(initial=0)).astype(np.float32, copy=False)
        values, vectors = scipy.linalg.eigh((G.T @ G).astype(float), driver="evd")
        kept = values > _RANGE * values.max(initial=0)
        kept[: int((1 - _KEPT) * len(values))] = False
        values = values[kept]
        self._directions = (vectors[:, kept] / np.sqrt(values)).astype(np.float32).T @ G.T
        self._cuts = (1 - (values.min(initial=np.inf) / values) ** _POWER).astype(np.float32)

    def __call__(self, vectors: Array) -> Array:
        """Its product with a vector, or with each row."""
        along = vectors.astype(np.float32) @ self._directions.T
        return np.asarray(vectors - (self._cuts * along) @ self._directions)
