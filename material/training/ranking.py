"""The rules of a comparison: who sees which paths, the scores, and the recommendation."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.material.contract import Material, heated
from duhem.material.data.dataset import Dataset
from duhem.material.driving.replay import replay, response_errors

LEAST_PATHS = 5
_SHARE = 0.1
"""Of the paths for validation, and as many for the test."""
_FAVOURITE = "gsm"
_GAIN, _NEGLIGIBLE = 0.1, 0.05
"""Another framework must lower the favourite's error by this share, and these percentage points."""
_TIMED_POINTS, _TIMINGS = 4096, 5

Row = dict[str, Any]
"""One model's results."""


@dataclass(frozen=True)
class Parts:
    """Positions of paths."""

    training: Indices
    validation: Indices
    test: Indices

    @classmethod
    def of(cls, usable: Indices, first_seed: int, seed: int) -> "Parts":
        """All seeds have one test set. Otherwise one's test would be another's validation."""
        count = max(1, round(_SHARE * len(usable)))
        test, rest = np.split(np.random.default_rng(first_seed).permutation(usable), [count])
        validation, training = np.split(np.random.default_rng([seed, 1]).permutation(rest), [count])
        return cls(np.sort(training), np.sort(validation), np.sort(test))


def scores(model: Material, data: Dataset, parts: Parts) -> Row:
    """The errors on each part, on each test path, and on all paths but those."""
    sets = vars(parts) | {"seen": np.union1d(parts.training, parts.validation)}
    response = replay(model, data)

    def score(paths: Sequence[int] | Indices) -> dict[str, float]:
        rows, chosen = np.concatenate([data.paths[i] for i in paths]), data.select(paths)
        found = response_errors(chosen, response.rows(rows))
        if chosen.dissipation is not None:
            ours, theirs = (
                so_far(chosen, x) for x in (response.dissipation[rows], chosen.dissipation)
            )
            if (size := np.linalg.norm(theirs)) > 0:
                found["dissipation_error"] = float(100 * np.linalg.norm(ours - theirs) / size)
        return found | {"failed_rows": int(np.count_nonzero(~response.converged[rows]))}

    return {name: score(paths) for name, paths in sets.items()} | {
        "test_paths": [score([path]) for path in parts.test]
    }


def so_far(data: Dataset, steps: Array) -> Array:
    """(rows,) the sum of a quantity of each step, along each path."""
    total = np.empty(len(data))
    for rows in data.paths:
        total[rows] = np.cumsum(steps[rows])
    return total


def update_seconds(model: Material, data: Dataset) -> float:
    """Processor time for one point's update with its tangent, at the steps of these paths."""
    response = replay(model, data, keep_states=True)
    states = response.old_state
    assert states is not None
    rows = np.linspace(0, len(data) - 1, _TIMED_POINTS).astype(int)
    F, state, dt, times = response.F[rows], states[rows], data.dt[rows], []
    inputs = heated(model, data.temperature, rows)
    for _ in range(_TIMINGS):
        began = time.thread_time()
        model.update(F, state, dt, **inputs)
        times.append(time.thread_time() - began)
    return min(times) / _TIMED_POINTS


def recommend(runs: list[Row]) -> dict[str, Any]:
    """The framework, the measure that decided, and the reason. No test result is read."""
    complete = all("deviatoric_error" in run["validation"] for run in runs)
    measure = "deviatoric_error" if complete else "error"
    by_seed: dict[str, list[float]] = {}
    for run in sorted(runs, key=lambda run: run["seed"]):
        by_seed.setdefault(run["framework"], []).append(run["validation"][measure])
    # A solve stops where an update fails, so no accuracy makes up for that.
    failing = {run["framework"] for run in runs if run["validation"]["failed_rows"]}
    means = {name: float(np.mean(values)) for name, values in by_seed.items()}
    allowed = [name for name in means if name not in failing] or list(means)
    best = min(allowed, key=means.__getitem__)
    choice, reason = best, f"It has the lowest mean validation error, {means[best]:.3g} %."
    if _FAVOURITE in allowed and best != _FAVOURITE:
        usual, seeds = means[_FAVOURITE], len(by_seed[best])
        wins = int(np.less(by_seed[best], by_seed[_FAVOURITE]).sum())
        facts = (
            f"Mean validation error is {means[best]:.3g} % for {best} and {usual:.3g} % for "
            f"{_FAVOURITE}, and {best} is ahead on {wins} of {seeds} seeds."
        )
        if usual - means[best] > max(_GAIN * usual, _NEGLIGIBLE) and 2 * wins > seeds:
            reason = f"{facts} That gain outweighs the symmetric tangent of {_FAVOURITE}."
        else:
            choice = _FAVOURITE
            reason = f"{facts} That is too little to give up a symmetric tangent for."
    if failing:
        reason += f" Updates of {' and '.join(sorted(failing))} failed on validation paths."
    return {"recommended": choice, "measure": measure, "reason": reason}


def best_run(runs: list[Row], framework: str, measure: str) -> Row:
    """Seeds have different validation paths, so they are ranked on all paths but the test's."""
    own = [run for run in runs if run["framework"] == framework]
    return min(own, key=lambda run: (run["seen"]["failed_rows"] > 0, run["seen"][measure]))
