"""The one rule that chooses among trials: the simplest that is about as good as the best."""

from collections.abc import Sequence

import numpy as np

from duhem.base.errors import WorkError
from duhem.material.training.selection.trials import Trial

RESOLUTION = 0.1
"""Percentage points of error that are not worth a dearer model, unless the data says otherwise."""
AMPLE = 0.3
"""A trial need not get its error further down than this share of the resolution."""
_SLACK = {"other paths": 1.1, "fit": 1.35}
"""The factor within which an error is about as good. A fit's own paths flatter a larger model."""


def tolerated(best: float, scored_on: str, resolution: float = RESOLUTION) -> float:
    """The largest error that is about as good as `best`."""
    return max(_SLACK[scored_on] * best, best + resolution)


def as_good(trial: Trial, best: float, resolution: float = RESOLUTION) -> bool:
    """With `best` zero, this says that no other trial could displace it."""
    return trial.error <= tolerated(best, trial.scored_on, resolution)


def simplest(trials: Sequence[Trial], resolution: float = RESOLUTION) -> Trial:
    """`trials` go from the cheapest model to the dearest."""
    best = min(trial.error for trial in trials)
    if not np.isfinite(best):
        raise WorkError("No model could follow these paths. Are their steps very large?")
    return next(trial for trial in trials if as_good(trial, best, resolution))
