"""Driving a material along recorded paths, and scoring the result."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np

from duhem.base.arrays import Array, Flags, Indices
from duhem.material.contract import Material, heated
from duhem.material.data.dataset import Dataset, schedule
from duhem.material.driving.mixed_control import balance, first_guess
from duhem.material.tensors import cauchy, deviator, pack, unpack


@dataclass(frozen=True)
class Response:
    """One entry per row of a dataset."""

    F: Array
    """The data's, with its free coordinates solved for."""
    strain: Array
    """The same as coordinates, if the data has a control."""
    S: Array
    """(rows, 6)"""
    energy: Array
    dissipation: Array
    converged: Flags
    in_range: Flags
    old_state: Array | None
    """(rows, state_size) the state at the start of each step, if it was asked for."""

    @classmethod
    def empty(cls, data: Dataset, state_size: int | None) -> "Response":
        n, F = len(data), np.array(data.F, dtype=float, order="C")
        strain = F if data.control is None else np.nan_to_num(data.control.strain).copy("C")
        states = None if state_size is None else np.empty((n, state_size))
        (energy, lost), (converged, in_range) = np.zeros((2, n)), np.zeros((2, n), bool)
        return cls(F, strain, np.zeros((n, 6)), energy, lost, converged, in_range, states)

    def rows(self, rows: Indices) -> "Response":
        return replace(self, **{k: v[rows] for k, v in vars(self).items() if v is not None})


@runtime_checkable
class Driver(Protocol):
    """A material with a fast way through paths under mixed control."""

    def follow(self, data: Dataset, paths: list[Indices], into: Response) -> bool:
        """Fill in the rows of these paths. False if some step needs the general way."""


def replay(material: Material, data: Dataset, keep_states: bool = False) -> Response:
    """The response to what the data prescribes. What it observed is not read."""
    response = Response.empty(data, material.state_size if keep_states else None)
    if data.driven_paths:
        _follow(material, data, data.driven_steps, response)
    paths = data.controlled_paths
    if paths and not (isinstance(material, Driver) and material.follow(data, paths, response)):
        _follow(material, data, schedule(paths), response)
    return response


def _follow(material: Material, data: Dataset, steps: list[Indices], into: Response) -> None:
    state, solved = material.initial_state(len(steps[0])), data.controlled_rows[steps[0][0]]
    u = data.controls[steps[0]].rest if solved else None
    for rows in steps:
        state, dt = state[: len(rows)], data.dt[rows]
        inputs = heated(material, data.temperature, rows)
        if into.old_state is not None:
            into.old_state[rows] = state
        if u is None:
            step = material.update(data.F[rows], state, dt, tangent=False, **inputs)
        else:
            control = data.controls[rows]
            u, step = balance(
                material, control, first_guess(control, u[: len(rows)]), state, dt, **inputs
            )
            into.strain[rows], into.F[rows] = u, control.deformation(u)
        into.S[rows], into.energy[rows] = pack(step.S), step.energy
        into.dissipation[rows], state = step.dissipation, step.state
        into.converged[rows], into.in_range[rows] = step.converged, step.in_range
        if solved and not step.converged.all():
            return


def stated_stress(data: Dataset, response: Response) -> Array:
    """(rows, 3, 3) in the data's own measure."""
    return data.controls.stated(response.F, response.F @ unpack(response.S))


def errors(data: Dataset, S: Array) -> dict[str, float]:
    """Relative L2 errors in percent of the (rows, 6) prediction S, where F is the data's.

    `error` is over the observed components. `deviatoric_error` is that of the deviator of the
    Cauchy stress, over the rows with all six. One that has no reference is left out.
    """
    seen = np.isfinite(data.S) & ~data.controlled_rows[:, None]
    whole = seen.all(axis=1)
    predicted, measured = (deviator(cauchy(data.F[whole], unpack(x[whole]))) for x in (S, data.S))
    pairs = {"error": (S[seen], data.S[seen]), "deviatoric_error": (predicted, measured)}
    return _relative(pairs, 1e-12 * float(np.linalg.norm(data.S[seen])))


def response_errors(data: Dataset, response: Response) -> dict[str, float]:
    """The same under any control, and in the data's own measures.

    Where a load is prescribed, its strain is what counts. If some rows have errors of stress and
    others of strain, `error` is the root mean square of the two. Lateral strains do not count.
    """
    found, control = errors(data, response.S), data.control
    if control is None:
        return found
    free = control.free & control.solved[:, None, None]
    stresses, strains = np.isfinite(control.stress) & ~free, free & data.loaded_strains
    pairs = {
        "stress": (stated_stress(data, response)[stresses], control.stress[stresses]),
        "strain": tuple((x - control.rest)[strains] for x in (response.strain, control.strain)),
    }
    if parts := list(_relative(pairs, 0).values()):
        found["error"] = float(np.sqrt(np.mean(np.square(parts))))
    return found


def _relative(pairs: Mapping[str, tuple[Array, ...]], rounding: float) -> dict[str, float]:
    return {
        name: float(100 * np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))
        for name, (ours, theirs) in pairs.items()
        if np.linalg.norm(theirs) > rounding
    }
