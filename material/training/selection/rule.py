"""The one rule that chooses among trials: the simplest that is about as good as the best."""

from collections.abc import Sequence

import numpy as np

from duhem.base.errors import WorkError
from duhem.material.training.selection.trials import Trial

RESOLUTION = 0.1
"""Percentage points of error that are not worth a dearer model, unless the data says otherwise."""
AMPLE = 0.3
"""A trial need not get its error further down than this share of the resolution."""
_SLACK, _FLATTERED_SLACK = 1.1, 1.35
"""The factor within which an error is about as good. A fit's own paths flatter a larger model."""


def tolerated(best: float, resolution: float = RESOLUTION, flattered: bool = False) -> float:
    """The largest error that is about as good as `best`."""
    return max((_FLATTERED_SLACK if flattered else _SLACK) * best, best + resolution)


def as_good(
    trial: Trial, best: float, resolution: float = RESOLUTION, larger: bool = False
) -> bool:
    """`larger` is whether the `best` error is that of a model with more weights.

    With `best` zero, this says that no other trial could displace it.
    """
    return trial.error <= tolerated(best, resolution, larger and trial.scored_on == "fit")


def simplest(trials: Sequence[Trial], resolution: float = RESOLUTION) -> Trial:
    """`trials` go from the cheapest model to the dearest."""
    if not np.isfinite([trial.error for trial in trials]).any():
        raise WorkError("No model could follow these paths. Are their steps very large?")

    def matches(trial: Trial, other: Trial) -> bool:
        # What branches gain on a lone point is a rounded yield, and not a fit to scatter.
        lone = trial.form.surface and not other.form.surface
        larger = len(other.best) > len(trial.best) and not lone
        return as_good(trial, other.error, resolution, larger)

    return next(one for one in trials if all(matches(one, other) for other in trials))
