"""How much each component of each row counts in the loss."""

import numpy as np

from duhem.base.arrays import Array, Flags
from duhem.material.data.dataset import Dataset
from duhem.material.tensors import MANDEL, cauchy, deviator, pack, trace, unpack

_LEAST_SHAPE = 0.03
"""The least share of the stress that a partial deviator counts against. It may be only noise."""


def shares(data: Dataset) -> Array:
    """(rows,) a factor on the weights of each kind of row, whose own squares sum to 1.

    Each coupon test counts alike, and together they count as much as all other paths.
    """
    coupons, driven = data.coupon_rows, ~data.controlled_rows
    others = np.where(driven, driven.sum(), (~driven & ~coupons).sum()) / ((~coupons).sum() or 1)
    squares = np.where(coupons, 1 / (len(data.coupon_paths) or 1), others)
    return np.asarray(np.sqrt(squares / (2 if 0 < coupons.sum() < len(data) else 1)))


def row_weights(data: Dataset, damper: Array | None = None) -> Array:
    """(rows, 6, 6) maps from the error in S to residuals whose squares sum to the loss.

    Rows with all six components weigh the Cauchy stress's deviator against its own size, because
    pressure would drown it. Any `damper` is applied to their S first. Other rows do the same
    with the components of S that they have, whose mean normal one stands for the pressure.
    Rows under mixed control have zeros here.
    """
    seen = np.isfinite(data.S) & ~data.controlled_rows[:, None]
    S = np.where(seen, data.S, 0)
    whole = seen.all(axis=1)
    maps, damper = _partial_maps(S, seen, whole), np.eye(6) if damper is None else damper
    stress = cauchy(data.F[whole], unpack(S[whole] @ damper))
    if size := np.linalg.norm(stress):
        units = cauchy(data.F[whole, None], unpack(damper))
        shape = deviator(units) / max(np.linalg.norm(deviator(stress)), 1e-4 * size)
        pressure = trace(units)[..., None, None] * np.eye(3) / (3 * size)
        share = np.sqrt(np.count_nonzero(whole) / np.count_nonzero(seen.any(axis=1)))
        maps[whole] = share * (pack(shape + pressure) * MANDEL).mT
    return maps


def _partial_maps(S: Array, seen: Flags, whole: Flags) -> Array:
    normal = seen * pack(np.eye(3))
    mean = normal[:, :, None] * normal[:, None] / np.maximum(normal.sum(axis=1), 1)[:, None, None]
    shape, size = seen[:, :, None] * np.eye(6) - mean, np.linalg.norm(S) or 1
    part = ~whole & seen.any(axis=1)
    own = np.linalg.norm(shape[part] @ S[part, :, None]) / (np.linalg.norm(S[part]) or 1)
    return np.asarray((mean + shape / max(own, _LEAST_SHAPE)) / size)
