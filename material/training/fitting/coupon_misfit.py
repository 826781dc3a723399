"""The misfit on coupon tests: how much each row counts, and its derivatives by the weights."""

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.material.data.dataset import TRUE, Dataset
from duhem.material.driving.replay import Response, stated_stress
from duhem.material.equations.differentiable import Differentiable, PullbackLayout, propagate
from duhem.material.tensors import pack

_BATCH = 64
_FIRST_LOADING_SHARE, _TIME_SHARE = 0.1, 0.5
"""Beside the strain's. The first rise to the peak stress takes little strain and a hold takes none,
yet they are where a structure spends its life."""


def coupon_weights(data: Dataset, rows: Indices) -> Array:
    """Factors on one path's errors in S11, so that their squares sum to its relative error's.

    A row counts by the length of curve that it stands for, whatever the machine's sampling was.
    """
    stress = stated_stress(data, data.S)[rows]
    seen = np.isfinite(stress)
    strain = np.log(data.F[rows, 0, 0])
    length, time = np.zeros(len(rows)), np.cumsum(data.dt[rows])
    highest = np.fmax.accumulate(np.abs(stress))
    timed = data.time is not None and not data.rate_independent
    for signal, share in (strain, 1), (highest, _FIRST_LOADING_SHARE), (time, timed * _TIME_SHARE):
        steps = np.abs(np.diff(signal[seen], prepend=0))
        length[seen] += share * (steps + np.append(steps[1:], 0)) / (steps.sum() or 1)
    per_S11 = stated_stress(data, np.ones_like(data.S))[rows]
    return np.asarray(per_S11 * np.sqrt(length / (np.nansum(length * stress**2) or 1)))


def volume_by_strain(F: Array) -> Array:
    """(n, 6) the derivatives of ln J by the components of the Green strain, which are C⁻¹."""
    return np.asarray(pack(np.linalg.inv(F.mT @ F)) * [1, 1, 1, 2, 2, 2])


def path_jacobian(
    material: Differentiable, data: Dataset, response: Response, rows: Indices
) -> Array:
    """(rows, p) derivatives of one path's `comparable` S11 by the trained weights.

    Five components of the strain move with the weights, so that the same five of the stress stay
    zero. The state carries them to the next step.
    """
    assert response.old_state is not None
    assert data.uniaxial is not None
    layout = PullbackLayout(material.program.state)
    seeds = np.delete(np.eye(layout.size), layout.green, axis=0)
    sensitivity, result = None, []
    for batch in np.split(rows, range(_BATCH, len(rows), _BATCH)):
        F = response.F[batch]
        local = material.pullback(F, response.old_state[batch], data.dt[batch], seeds)
        # A true stress is S11/J.
        true = data.uniaxial[batch] == TRUE
        local[true, 0, :6] -= (response.S[batch, :1] * volume_by_strain(F))[true]
        local[true, 0] /= np.linalg.det(F[true])[:, None]

        lateral = -np.linalg.inv(local[:, 1:6, 1:6]) @ local[:, 1:6, 6:]
        total = local[:, :, 6:] + local[:, :, 1:6] @ lateral
        # The rows are now those of the new state, with S11 in place of the given strain.
        total[:, 1:6] = lateral
        by_weights, sensitivity = propagate(total[..., 1:], [1] * len(batch), 1, sensitivity)
        result.append(by_weights[:, 0].copy())
    return np.concatenate(result)
