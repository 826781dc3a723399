"""Which paths are trained on, and which are only scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from duhem.base.arrays import Indices
from duhem.base.errors import InputError
from duhem.material.data.dataset import SAME_TEMPERATURE, Dataset, concatenate
from duhem.material.data.temperatures import levels, shows_temperature

LEAST_TO_SPLIT = 10
HELD_OUT_SHARE = 0.2

Named = Sequence[tuple[str, Dataset]]
"""Datasets with the names by which errors refer to them."""


@dataclass(frozen=True)
class Split:
    training: Dataset
    held_out: Dataset | None
    """These paths steer nothing: neither the weights, nor the kind of model, nor when to stop."""
    held_out_paths: list[int]
    """Their positions among the paths of all training files, if they were taken from there."""


def split(files: Named, validation: Named, seed: int) -> Split:
    data = _joined(files)
    observed = np.isfinite(data.S).any(axis=1)
    usable = np.array([i for i, rows in enumerate(data.paths) if observed[rows].any()])
    if validation:
        held_out = _joined(validation)
        if not np.nan_to_num(held_out.S).any():
            raise InputError(
                f"{validation[0][0]}: its stress is zero throughout, so no error can be measured "
                "against it. Validate on data with a stress."
            )
        if held_out.time is None and not data.rate_independent:
            raise InputError(
                f"{validation[0][0]}: it has no time, and the training data has. Add it."
            )
        return Split(data.select(usable), held_out, [])
    if len(usable) < LEAST_TO_SPLIT:
        return Split(data.select(usable), None, [])
    count = round(HELD_OUT_SHARE * len(usable))
    # A few coupon tests among many computed paths are too dear to hold out.
    driven = np.array([i for i in usable if not data.coupon_rows[data.paths[i][0]]])
    pool = driven if len(driven) >= 2 * count else usable
    if shows_temperature(data):
        pool = np.setdiff1d(pool, _pillars(data, usable, seed))
        if not (count := min(count, len(pool))):
            return Split(data.select(usable), None, [])
    chosen = np.sort(np.random.default_rng(seed).choice(pool, count, replace=False))
    return Split(data.select(np.setdiff1d(usable, chosen)), data.select(chosen), chosen.tolist())


def _pillars(data: Dataset, usable: Indices, seed: int) -> list[int]:
    """The paths to train on: the coldest, the hottest, and a test at each temperature."""
    assert data.temperature is not None
    order = np.random.default_rng(seed).permutation(usable)
    own = [data.temperature[data.paths[i]] for i in order]
    kept = [np.argmin([x.min() for x in own]), np.argmax([x.max() for x in own])]
    tests = np.flatnonzero([data.coupon_rows[data.paths[i][0]] for i in order])
    means = np.array([own[i].mean() for i in tests])
    kept += [tests[np.argmax(np.abs(means - level) <= SAME_TEMPERATURE)] for level in levels(means)]
    return [int(order[i]) for i in kept]


def _joined(files: Named) -> Dataset:
    for name, data in files:
        if not np.isfinite(data.S).any():
            raise InputError(f"{name}: it has no stress. Give at least one of S11 to S23.")
    timeless = [name for name, data in files if data.time is None]
    timed = [name for name, data in files if data.time is not None and not data.rate_independent]
    if timeless and timed:
        raise InputError(
            f"{timeless[0]} has no time, which says that the material is rate-independent, but "
            f"{timed[0]} has. Give both a time column, or neither."
        )
    return replace(concatenate([data for _, data in files]), rate_independent=not timed)
