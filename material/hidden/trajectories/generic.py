"""Regression of GENERIC models, ż = L ∇E + M ∇S, on trajectories.

The state z = (ξ, e) is what was measured, and the heat e that it has given to a bath at unit
temperature. With the gradient h = A (ξ − centre) + g(t) of the measured part's energy,

    ∇E = (h, 1),   ∇S = (0, 1),   L = [[J, 0], [0, 0]],   M = [[R, −R h], [−hᵀR, hᵀR h]].

J is skew and R is positive semi-definite, so L is skew, M is positive semi-definite, and
L ∇S = M ∇E = 0 at every state. Experiments share J, R and A. Each has its own piecewise linear g,
which holds what is nonlinear and what is hidden.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import BSpline, make_interp_spline

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.material.hidden.trajectories.embedding import as_trajectories

_LEAST_DECAY = 1e-3
"""Over the whole record. An undamped mode is given this, so that J − R has an inverse."""


@dataclass(frozen=True)
class Generic:
    """One experiment's model. `state` is ξ, as (variables,), and `time` lies within `nodes`."""

    J: Array
    R: Array
    A: Array
    centre: Array
    nodes: Array
    """(nodes,) the times between which g is linear."""
    g: Array
    """(nodes, variables)"""

    @property
    def L(self) -> Array:
        return np.pad(self.J, (0, 1))

    def M(self, state: ArrayLike, time: float) -> Array:
        across = np.vstack([np.eye(len(self.R)), -self.energy_gradient(state, time)[:-1]])
        return across @ self.R @ across.T

    def energy_gradient(self, state: ArrayLike, time: float) -> Array:
        return np.append(self.A @ (np.asarray(state) - self.centre) + self._g(time), 1)

    @property
    def entropy_gradient(self) -> Array:
        return np.append(np.zeros(len(self.J)), 1)

    def degeneracy(self, state: ArrayLike, time: float) -> float:
        """The larger of |L ∇S| and |M ∇E|, each over the product of its factors' norms."""
        pairs = (
            (self.L, self.entropy_gradient),
            (self.M(state, time), self.energy_gradient(state, time)),
        )
        size = np.linalg.norm
        return max(float(size(a @ b) / max(float(size(a) * size(b)), 1e-300)) for a, b in pairs)

    def integrate(self, start: ArrayLike, times: ArrayLike) -> Array:
        """(times, variables) ξ from `start` at the first time, by the implicit midpoint rule."""
        times, mobility = np.asarray(times, dtype=float), self.J - self.R
        states, rates = [np.asarray(start) - self.centre], mobility @ self.A
        forcing = self._g((times[1:] + times[:-1]) / 2) @ mobility.T
        for dt, force in zip(np.diff(times), forcing, strict=True):
            matrix = np.eye(len(rates)) / dt - rates / 2
            states.append(states[-1] + np.linalg.solve(matrix, rates @ states[-1] + force))
        return np.asarray(np.array(states) + self.centre)

    def _g(self, time: Array | float) -> Array:
        return np.asarray(make_interp_spline(self.nodes, self.g, k=1)(time))


def fit_generic(times: ArrayLike, trajectories: ArrayLike, elements: int = 100) -> list[Generic]:
    """A model for each of the (experiments, samples, variables) trajectories.

    g is linear on each of `elements` spans of time, or on every two steps if those are fewer.
    """
    states, times = as_trajectories(trajectories), np.asarray(times, dtype=float)
    if times.shape != states.shape[1:2] or len(times) < 3 or not (np.diff(times) > 0).all():
        raise InputError("times: give a rising time for each sample, of which there must be 3.")
    if elements < 1:
        raise InputError(f"elements = {elements}: it must be at least 1.")
    # In these coordinates the data has unit covariance. That is the shape of the energy's level
    # sets which the motion itself suggests, so A is the identity.
    centre = states.mean(axis=(0, 1))
    root = _covariance_root(states - centre)
    inverse = np.linalg.inv(root)
    scaled = (states - centre) @ inverse.T
    middles = (scaled[:, 1:] + scaled[:, :-1]) / 2
    rates = np.diff(scaled, axis=1) / np.diff(times)[:, None]

    flat = [(x - x.mean(axis=(0, 1))).reshape(-1, len(root)) for x in (middles, rates)]
    mobility = np.linalg.lstsq(flat[0], flat[1], rcond=0.1)[0].T
    decays, modes = np.linalg.eigh(-(mobility + mobility.T) / 2)
    J = (mobility - mobility.T) / 2
    R = modes * np.maximum(decays, _LEAST_DECAY / (times[-1] - times[0])) @ modes.T

    count = min(elements, (len(times) - 1) // 2)
    nodes = times[np.linspace(0, len(times) - 1, count + 1).round().astype(int)]
    hats = BSpline.design_matrix((times[1:] + times[:-1]) / 2, np.pad(nodes, 1, "edge"), 1)
    values = np.linalg.pinv(hats.toarray()) @ (rates @ np.linalg.inv(J - R).T - middles)
    J, R, A = root @ J @ root.T, root @ R @ root.T, inverse.T @ inverse
    return [Generic((J - J.T) / 2, (R + R.T) / 2, A, centre, nodes, g @ inverse) for g in values]


def blend(models: Sequence[Generic], weights: ArrayLike) -> Generic:
    """A mean of models that were fitted together. Negative weights keep the structure too."""
    return replace(models[0], g=np.tensordot(np.asarray(weights), [m.g for m in models], 1))


def _covariance_root(offsets: Array) -> Array:
    """With a floor, for variables that are constant or that follow from others."""
    offsets = offsets.reshape(-1, offsets.shape[-1])
    spread = offsets.std(axis=0)
    unit = np.where(spread > 0, spread, 1)
    correlation = offsets.T @ offsets / np.outer(unit, unit) / len(offsets)
    return np.asarray(unit[:, None] * np.linalg.cholesky(correlation + 1e-4 * np.eye(len(unit))))
