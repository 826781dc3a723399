"""Which of several fits of a rubber to trust in the biaxial states that no test reached.

Tests in two modes leave the states between them open, and fits that the data cannot tell apart
differ there by a tenth. Measured rubbers are close to Valanis and Landel's form, a sum of one
function of each principal stretch, so the fit that is closest to it is preferred.
"""

from collections.abc import Sequence

import numpy as np

from duhem.base.arrays import Array
from duhem.material.contract import Material, heated, state_at_rest
from duhem.material.data.scales import Scales
from duhem.material.training.fitting.objective import Objective
from duhem.material.training.fitting.optimisers import Search
from duhem.material.training.selection.rule import tolerated

_SIZES, _RATIOS = np.linspace(0.08, 0.8, 10), np.linspace(-0.4, 0.9, 6)
"""The first logarithmic stretch over the data's equibiaxial one, and the second over the first."""


def most_separable(
    scales: Scales, temperature: float | None, objective: Objective, searches: Sequence[Search]
) -> Search:
    """Among the searches that are about as good as the best."""
    limit = tolerated(min(one.error for one in searches), flattered=True)
    close = [one for one in searches if one.error <= limit]
    reach = max(scales.principal) / 2
    found = [inseparability(objective.material(one.best), reach, temperature) for one in close]
    return close[int(objective.comm.bcast(np.argmin(np.nan_to_num(found, nan=np.inf))))]


def inseparability(material: Material, reach: float, temperature: float | None = None) -> float:
    """A relative error, up to an equibiaxial logarithmic stretch of `reach` at constant volume.

    In that form the difference of two principal stresses is f(λ₁) − f(λ₂), whatever λ₃ is. So it is
    that of pure shear to λ₁, less that of pure shear to λ₂.
    """
    first = reach * _SIZES.repeat(len(_RATIOS))
    second = first * np.tile(_RATIOS, len(_SIZES))
    both, one, other = (
        _stresses(material, *pair, temperature)
        for pair in ((first, second), (first, 0 * first), (second, 0 * first))
    )
    misfit = (both - one + other) @ [1, -1, 0] / (both @ [1, 0, -1])
    return float(np.sqrt(np.mean(misfit**2)))


def _stresses(material: Material, first: Array, second: Array, temperature: float | None) -> Array:
    """(n, 3) the principal ones, for these logarithmic stretches."""
    stretches = np.exp(np.column_stack([first, second, -first - second]))
    F, state = stretches[..., None] * np.eye(3), state_at_rest(material, len(first), temperature)
    S = material.update(F, state, 0, False, **heated(material, temperature)).S
    return np.asarray(np.diagonal(S, axis1=1, axis2=2) * stretches**2)
