"""Whether a material has memory, whether time matters to it, and how many variables it needs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from duhem.base.arrays import Array
from duhem.base.parallel import Progress, silent
from duhem.material.data.dataset import Dataset
from duhem.material.hidden.counting.least_squares import EXACT, Fit, Mechanism, Problem
from duhem.material.hidden.counting.records import Records, field
from duhem.material.hidden.counting.search import MOST, Search

_POOR_FIT = 0.02
_LEAST_ENTRIES, _LEAST_MULTIAXIAL = 30, 400


@dataclass(frozen=True)
class Finding:
    """Errors and shares are in percent of the root mean square stress. None is "cannot tell"."""

    count: int
    memory: bool | None
    rate_dependent: bool | None
    doubts: list[str]
    """Why the count may be wrong."""
    notes: list[str]
    """What else the data leaves open."""
    mechanisms: list[dict[str, Any]]
    errors: dict[int, float]
    """What is left by the best fit with each number of mechanisms."""
    noise: float
    unexplained: float
    """What the counted mechanisms leave, besides noise."""
    resolution: float
    """The smallest effect that one more mechanism would have to have, to be counted."""
    records: Records
    remembered: Array
    """(6, rows) the stress that the present strain does not explain."""
    stresses: list[Array]
    """The (6, rows) stress of each mechanism."""

    @property
    def conclusive(self) -> bool:
        return not self.doubts


def count_variables(data: Dataset, progress: Progress = silent) -> Finding:
    """Find the fewest relaxing and yielding mechanisms that explain the data."""
    # The matrices are thin, so more threads only get in each other's way.
    with threadpool_limits(1):
        records = Records(data)
        search = Search(Problem(records), progress)
        problem, best, fit = search.problem, search.best(), search.chosen()
        assert fit is not None
        fit = search.plainest(fit)
    errors = {
        count: _percent(min((f for f in search.fits if f.count == count), key=problem.cost).error)
        for count in sorted({f.count for f in search.fits})
    }
    errors[fit.count] = _percent(fit.error)
    misfit = problem.misfit(best)
    resolution = _percent(max(search.least_gain(best), 3 * misfit, (3 * EXACT) ** 2))
    unexplained = _percent(problem.misfit(fit))
    loading = _Loading(records)
    doubts = _doubts(fit, loading, errors, resolution, unexplained)

    if search.exhausted and not doubts and misfit > EXACT**2:
        doubts.append("The search reached its limit of work, and there may be more mechanisms.")

    notes = []
    memory = True if fit.count else None if doubts else False
    rate_dependent: bool | None = fit.timed
    if not records.timed:
        if fit.timed:
            doubts.append(
                "There is no time, yet the stress relaxes from row to row. The count takes the "
                "rows to be equally far apart: add a time column."
            )
        else:
            notes.append("There is no time, so the material is taken to be rate-independent.")
    elif memory is None or (memory and not loading.varies_rate):
        rate_dependent = None
        if memory:
            notes.append("The strain rate hardly varies and is never held. Add another rate.")
    if not loading.unloads and not loading.varies_rate:
        memory = None

    stresses = [records.spread(stress) for stress in problem.stresses(fit)]
    pairs = sorted(
        zip(fit.mechanisms, stresses, strict=True), key=lambda p: (p[0].kind, p[0].parameters)
    )
    mechanisms = [_described(mechanism, stress, records) for mechanism, stress in pairs]
    if any(
        not problem.times[0] / 2 < one.get("time", problem.times[0]) < 5 * problem.times[1]
        for one in mechanisms
    ):
        notes.append(
            "A relaxation time is shorter than the steps or far longer than the paths. Its value "
            "is rough, and it may stand for several."
        )
    return Finding(
        count=fit.count,
        memory=memory,
        rate_dependent=rate_dependent,
        doubts=doubts,
        notes=notes,
        mechanisms=mechanisms,
        errors=errors,
        noise=_percent(best.error - misfit),
        unexplained=unexplained,
        resolution=resolution,
        records=records,
        remembered=records.spread(problem.solve((), fit.variant).residual),
        stresses=[stress for _, stress in pairs],
    )


class _Loading:
    """What the paths are able to show."""

    def __init__(self, records: Records) -> None:
        self.entries = len(records.stress)
        self.least_entries = _LEAST_MULTIAXIAL if records.multiaxial else _LEAST_ENTRIES
        strain = field(records.log)
        paths = np.split(np.linalg.norm(strain, axis=0), np.cumsum(records.lengths)[:-1])
        returns = [(np.maximum.accumulate(path) - path).max() for path in paths]
        self.unloads = bool(max(returns) > 0.03 * records.size)
        # The first step has no rate that was chosen, and a reversal cuts one step short.
        speeds = records.speeds[(records.step > 0) & (records.dt > 0)]
        slow, fast = np.quantile(speeds, [0.1, 0.9]) if len(speeds) else (1, 1)
        self.varies_rate = bool(fast > 1.5 * slow or slow == 0)


def _doubts(
    fit: Fit, loading: _Loading, errors: dict[int, float], resolution: float, unexplained: float
) -> list[str]:
    doubts = []
    if loading.entries < max(loading.least_entries, 4 * fit.unknowns):
        doubts.append(f"{loading.entries} stress values are too few. Add steps or paths.")
    relaxes = {mechanism.kind for mechanism in fit.mechanisms} == {"relaxing"}
    if not loading.unloads and not (relaxes and loading.varies_rate):
        doubts.append(
            "No path unloads, so yielding cannot be told from nonlinear elasticity. Add a path "
            "that does."
        )
    if unexplained > 100 * _POOR_FIT:
        doubts.append(
            f"{unexplained:.2g} % of the stress is neither explained nor noise. The material may "
            "have a spread of mechanisms, damage or strong anisotropy, so the count is a rough one."
        )
    elif fit.count == MOST:
        doubts.append(f"The search ends at {MOST} mechanisms, and there may be more.")
    elif fit.count and errors[fit.count] > 1.5 * min(errors.values()) + 300 * EXACT:
        more = min(count for count, error in errors.items() if errors[fit.count] > 1.5 * error)
        doubts.append(
            f"With {more} mechanisms the error is {errors[more]:.2g} % in place of "
            f"{errors[fit.count]:.2g} %. That is too small a gain to tell from an error of form."
        )
    elif fit.count:
        fewer = min(error for count, error in errors.items() if count < fit.count)
        if (effect := np.sqrt(max(fewer**2 - errors[fit.count] ** 2, 0))) < 6 * resolution:
            doubts.append(
                f"The weakest mechanism explains {effect:.2g} % of the stress, and "
                f"{resolution:.2g} % is the least that can be seen here. There may be more."
            )
    elif resolution > 1:
        doubts.append(f"Memory of under {resolution:.2g} % of the stress would not be seen here.")
    return doubts


def _described(mechanism: Mechanism, stress: Array, records: Records) -> dict[str, Any]:
    size = float(np.exp(mechanism.parameters[0]))
    scale = {"time": size} if mechanism.kind == "relaxing" else {"strain": size * records.size}
    return {"kind": mechanism.kind, **scale, "share": _percent(float(np.sum(stress**2)))}


def _percent(square: float) -> float:
    return float(100 * np.sqrt(max(square, 0)))
