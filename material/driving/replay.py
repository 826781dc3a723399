"""Driving a material along recorded paths, and scoring the result."""

from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np

from duhem.base.arrays import Array, Flags, Indices
from duhem.material.contract import Material
from duhem.material.data.dataset import TRUE, Dataset, schedule
from duhem.material.driving.mixed_control import balance
from duhem.material.driving.uniaxial import FREE, next_guess
from duhem.material.tensors import cauchy, deviator, pack, unpack


@dataclass(frozen=True)
class Response:
    """One entry per row of a dataset."""

    F: Array
    """The data's, with the lateral stretches of coupon tests solved for."""
    S: Array
    """(rows, 6)"""
    energy: Array
    dissipation: Array
    converged: Flags
    in_range: Flags
    old_state: Array | None
    """(rows, state_size) the state at the start of each step, if it was asked for."""


@runtime_checkable
class UniaxialDriver(Protocol):
    """A material with a fast way through coupon tests."""

    def follow_uniaxial(self, data: Dataset, paths: list[Indices], into: Response) -> bool:
        """Fill in the rows of these paths. False if some step needs the general way."""


def replay(material: Material, data: Dataset, keep_states: bool = False) -> Response:
    """The response to the data's F and time, or a coupon's F11. The stress is not read."""
    n = len(data)
    response = Response(
        F=np.array(data.F, dtype=float, order="C"),
        S=np.zeros((n, 6)),
        energy=np.zeros(n),
        dissipation=np.zeros(n),
        converged=np.zeros(n, dtype=bool),
        in_range=np.zeros(n, dtype=bool),
        old_state=np.empty((n, material.state_size)) if keep_states else None,
    )
    if data.driven_paths:
        _follow(material, data, data.driven_steps, response, uniaxial=False)
    coupons = data.coupon_paths
    if coupons and not (
        isinstance(material, UniaxialDriver) and material.follow_uniaxial(data, coupons, response)
    ):
        _follow(material, data, schedule(coupons), response, uniaxial=True)
    return response


def _follow(
    material: Material, data: Dataset, steps: list[Indices], into: Response, uniaxial: bool
) -> None:
    state, F = material.initial_state(len(steps[0])), np.eye(3)[None]
    for rows in steps:
        state, dt = state[: len(rows)], data.dt[rows]
        if into.old_state is not None:
            into.old_state[rows] = state
        if uniaxial:
            F = next_guess(F[: len(rows)], data.F[rows, 0, 0])
            F, step = balance(material, F, FREE, state, dt)
            into.F[rows] = F
        else:
            step = material.update(data.F[rows], state, dt, tangent=False)
        into.S[rows], into.energy[rows] = pack(step.S), step.energy
        into.dissipation[rows], state = step.dissipation, step.state
        into.converged[rows], into.in_range[rows] = step.converged, step.in_range
        if uniaxial and not step.converged.all():
            return


def comparable(data: Dataset, response: Response) -> Array:
    """The response's S, with S11 over J where the data has a true stress. See `Dataset`."""
    if data.uniaxial is None:
        return response.S
    volume = np.where(data.uniaxial == TRUE, np.linalg.det(response.F), 1)
    return np.asarray(response.S / volume[:, None])


def stated_stress(data: Dataset, S: Array) -> Array:
    """(rows,) in a coupon's own measure, from the data's S or a `comparable` one."""
    return np.asarray(S[:, 0] * data.F[:, 0, 0] ** np.where(data.uniaxial == TRUE, 2, 1))


def errors(data: Dataset, S: Array) -> dict[str, float]:
    """Relative L2 errors in percent of the (rows, 6) prediction S.

    `error` is over the observed components. `deviatoric_error` is that of the deviator of the
    Cauchy stress, over the rows with all six. One that has no reference is left out. A coupon's
    rows count in their own measure of stress, and S must be `comparable` there.
    """
    if data.uniaxial is not None:
        factor = np.where(data.coupon_rows, stated_stress(data, np.ones_like(S)), 1)[:, None]
        data, S = replace(data, S=factor * data.S), factor * S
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
