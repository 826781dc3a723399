"""Driving a material along recorded paths, and scoring the result."""

from dataclasses import dataclass

import numpy as np

from duhem.material.contract import Array, Flags, Indices, Material
from duhem.material.dataset import Dataset
from duhem.material.tensors import cauchy, deviator, pack, unpack


@dataclass(frozen=True)
class Response:
    """One entry per row of a dataset."""

    S: Array
    """(rows, 6)"""
    energy: Array
    dissipation: Array
    converged: Flags
    in_range: Flags
    old_state: Array | None
    """(rows, state_size) the state at the start of each step, if it was asked for."""


def schedule(paths: list[Indices]) -> list[Indices]:
    """The rows of each step, over all paths that are that long. Longer paths come first."""
    paths = sorted(paths, key=len, reverse=True)
    rows, steps = np.concatenate(paths), np.concatenate([np.arange(len(p)) for p in paths])
    return np.split(rows[np.argsort(steps, kind="stable")], np.cumsum(np.bincount(steps))[:-1])


def replay(material: Material, data: Dataset, keep_states: bool = False) -> Response:
    """The response to the data's F and time. Its stress is not read."""
    n = len(data)
    S, energy, dissipation = np.empty((n, 6)), np.empty(n), np.empty(n)
    converged, in_range = np.empty(n, dtype=bool), np.empty(n, dtype=bool)
    states = np.empty((n, material.state_size)) if keep_states else None
    state = material.initial_state(len(data.paths))
    for rows in schedule(data.paths):
        state = state[: len(rows)]
        if states is not None:
            states[rows] = state
        step = material.update(data.F[rows], state, data.dt[rows], tangent=False)
        S[rows], energy[rows], dissipation[rows] = pack(step.S), step.energy, step.dissipation
        converged[rows], in_range[rows], state = step.converged, step.in_range, step.state
    return Response(S, energy, dissipation, converged, in_range, states)


def errors(data: Dataset, S: Array) -> dict[str, float]:
    """Relative L2 errors in percent of the (rows, 6) prediction S.

    `error` is over the observed components. `deviatoric_error` is that of the deviator of the
    Cauchy stress, over the rows with all six. One that has no reference is left out.
    """
    seen = np.isfinite(data.S)
    whole = seen.all(axis=1)
    predicted, measured = (deviator(cauchy(data.F[whole], unpack(x[whole]))) for x in (S, data.S))
    pairs = {"error": (S[seen], data.S[seen]), "deviatoric_error": (predicted, measured)}
    rounding = 1e-12 * np.linalg.norm(data.S[seen])
    return {
        name: float(100 * np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))
        for name, (ours, theirs) in pairs.items()
        if np.linalg.norm(theirs) > rounding
    }
