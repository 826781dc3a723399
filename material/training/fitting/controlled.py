"""The misfit of paths under mixed control, and its derivatives by the weights.

A row has nine residuals: for each coordinate, that of its stress or, if it is free, its own.
"""

from dataclasses import dataclass

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.material.contract import heated
from duhem.material.data.control import Control
from duhem.material.data.coupons.resampling import DECADES
from duhem.material.data.dataset import Dataset
from duhem.material.driving.replay import Response
from duhem.material.equations.differentiable import (
    Differentiable,
    FreeCoordinates,
    PullbackLayout,
    propagate,
)
from duhem.material.tensors import green_strain, pack, unpack
from duhem.material.training.coverage import turns_back

_BATCH = 64
_DIFFERENCE = 1e-5
"""For the measures of strain and stress, which are smooth and of order 1."""
_FIRST_LOADING_SHARE, _TIME_SHARE = 0.1, 0.5
"""Beside the strain's. The first rise to the peak stress takes little strain and a hold takes none,
yet they are where a structure spends its life."""
_LEAST_REACHED = 0.05
"""Below this share of the peak stress, a row gains no more weight. It may be only noise."""


def pullback_rows(
    material: Differentiable, data: Dataset, response: Response, rows: Indices, seeds: Array
) -> Array:
    """`Differentiable.pullback` at some rows of a response that has kept its states."""
    assert response.old_state is not None
    given = response.F[rows], response.old_state[rows], data.dt[rows]
    return material.pullback(*given, seeds, **heated(material, data.temperature, rows))


def controlled_weights(data: Dataset) -> Array:
    """(rows, 3, 3) factors on the errors, whose squares sum to a relative error's square.

    Each coupon test has such a sum of its own, and all other paths have one together.
    """
    weights, others = np.zeros((len(data), 3, 3)), data.controlled_rows & ~data.coupon_rows
    for rows in data.coupon_paths:
        weights[rows] = _relative(data.controls[rows], _lengths(data, rows))
    if others.any():
        weights[others] = _relative(data.controls[others], np.ones(others.sum()))
    return weights


def _relative(control: Control, lengths: Array) -> Array:
    """Strains count against the whole strain, and stresses against the whole stress."""
    strain, stress = (
        np.sqrt(lengths / (np.nansum(lengths * x.T**2) or 1))[:, None, None] * np.isfinite(x)
        for x in (control.strain - control.rest, control.stress)
    )
    return np.where(control.free, strain, stress)


def _lengths(data: Dataset, rows: Indices) -> Array:
    """How much of its test's curve each row stands for, whatever the machine's sampling was.

    In a test that only rises, it is divided by the highest stress so far. Otherwise a rubber's last
    upturn would drown its start.
    """
    strain, stress = data.curves(rows)
    seen, lengths = np.isfinite(stress).any(axis=1), np.zeros(len(rows))
    highest, dt = np.fmax.accumulate(np.linalg.norm(stress, axis=1)), data.dt[rows]
    signals = [(strain, 1.0), (highest, _FIRST_LOADING_SHARE)]
    if data.time is not None and not data.rate_independent and dt.any():
        time, least = np.cumsum(dt), np.quantile(dt[dt > 0], 0.1)
        signals.append((time, _TIME_SHARE))
        if np.quantile(dt, 0.9) > DECADES * least:
            signals.append((np.log1p(time / least), 2.0))
    for signal, share in signals:
        steps = np.linalg.norm(
            np.diff(signal[seen].reshape(seen.sum(), -1), axis=0, prepend=0), axis=1
        )
        lengths[seen] += share * (steps + np.append(steps[1:], 0)) / (steps.sum() or 1)
    if turns_back(strain, stress):
        return lengths
    reached = np.nan_to_num(highest) / (np.nanmax(highest, initial=0) or 1)
    return np.asarray(lengths / np.maximum(reached, _LEAST_REACHED))


@dataclass(frozen=True)
class ControlledMisfit:
    data: Dataset
    weights: Array

    def residuals(self, rows: Indices, strain: Array, S: Array) -> Array:
        """(rows, 9) for these coordinates and this (rows, 6) stress."""
        control = self.data.controls[rows]
        F = control.deformation(strain)
        stress = control.stated(F, F @ unpack(S))
        misfit = np.where(control.free, strain - control.strain, stress - control.stress)
        return (self.weights[rows] * np.nan_to_num(misfit)).reshape(-1, 9)

    def linearised(
        self, rows: Indices, strain: Array, S: Array
    ) -> tuple[FreeCoordinates, Array, Array]:
        """And the derivatives of the residuals by S, (rows, 9, 6), and by the free coordinates."""
        control = self.data.controls[rows]
        free = control.free.reshape(-1, 9)
        order = np.argsort(~free, axis=1, kind="stable")[:, : free.sum(axis=1).max()]
        # (rows, 9, k) picks them, and is zero for the spare ones.
        picks = np.eye(9)[order].mT * np.take_along_axis(free, order, axis=1)[:, None]
        moves = _DIFFERENCE * picks.transpose(2, 0, 1).reshape(-1, len(rows), 3, 3)
        F, near = (
            control.deformation(strain),
            control.deformation(strain + np.array([moves, -moves])),
        )
        stresses, greens = control.stated(near, near @ unpack(S)), pack(green_strain(near))
        by_free = (stresses[0] - stresses[1]).reshape(-1, len(rows), 9).transpose(1, 2, 0)
        by_free, green = by_free / (2 * _DIFFERENCE), (greens[0] - greens[1]) / (2 * _DIFFERENCE)
        units = F @ unpack(np.eye(6))[:, None]
        by_stress = control.stated(F, units).reshape(6, -1, 9).transpose(1, 2, 0)
        spare = np.eye(order.shape[1]) - picks.mT @ picks
        moving = FreeCoordinates(
            green.transpose(1, 2, 0), picks.mT @ by_stress, picks.mT @ by_free + spare
        )
        weights, free = self.weights[rows].reshape(-1, 9, 1), free[..., None]
        return moving, weights * ~free * by_stress, weights * np.where(free, picks, by_free)

    def jacobian(
        self, material: Differentiable, response: Response, rows: Indices
    ) -> tuple[Indices, Array]:
        """Which of the nine residuals one path has, and their (rows × those, p) derivatives.

        The free coordinates move with the weights, so that their stresses stay as prescribed. The
        state carries the strain to the next step.
        """
        layout = PullbackLayout(material.program.state)
        seeds = np.delete(np.eye(layout.size), layout.green, axis=0)
        used = np.flatnonzero(self.weights[rows].any(axis=0))
        moving, by_stress, by_free = self.linearised(rows, response.strain[rows], response.S[rows])
        sensitivity, result = None, []
        for part in (slice(first, first + _BATCH) for first in range(0, len(rows), _BATCH)):
            batch = rows[part]
            local = pullback_rows(material, self.data, response, batch, seeds)
            A, B, C = moving.green[part], moving.by_stress[part], moving.by_itself[part]
            free = -(np.linalg.inv(B @ local[:, :6, :6] @ A + C) @ B) @ local[:, :6, 6:]
            green = A @ free
            total = local[:, :, 6:] + local[:, :, :6] @ green
            outputs = by_stress[part, used] @ total[:, :6] + by_free[part, used] @ free
            total[:, :6] = green
            by_weights, sensitivity = propagate(
                np.hstack([outputs, total]), [1] * len(batch), len(used), sensitivity
            )
            result.append(by_weights.reshape(-1, by_weights.shape[2]))
        return used, np.concatenate(result)
