"""Short fits of candidate models."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Literal

import numpy as np

from duhem.base.arrays import Array
from duhem.base.parallel import Comm, together
from duhem.material.data.dataset import Dataset
from duhem.material.data.scales import Scales
from duhem.material.data.stiff_modes import StiffModes, stiff_modes
from duhem.material.equations.differentiable import Differentiable
from duhem.material.equations.program import Program
from duhem.material.frameworks import Architecture, build
from duhem.material.frameworks.networks.registry import CLOCK, CURVES, GATE
from duhem.material.frameworks.parts.expansion import EXPANSION
from duhem.material.record.record import Candidate
from duhem.material.training.fitting.anchors import anchors
from duhem.material.training.fitting.lbfgs import lbfgs
from duhem.material.training.fitting.objective import Objective
from duhem.material.training.fitting.optimisers import Optimiser, Search, levenberg_marquardt
from duhem.material.training.fitting.weights import as_vector, with_vector

Compile = Callable[[Program, list[str]], Differentiable]
Choice = Callable[[Objective, list[Search]], Search]

_SCATTERED = (1.0, 3.0)
"""How far further starts are from the first weights, most of which are logarithms. A term that
starts small has a small gradient too, so only a far start lets it take over from another."""
_SHOWS = (1.3, 0.3)
"""A thermal strain shows if the error without it is this factor and these points higher."""
_SHIFTING = 20
"""The iterations of `_shifted`."""
_SLOWER = 1e6
"""Loading that is this much slower than the data shows a model's rate-independent limit."""


@dataclass(frozen=True)
class Trial:
    program: Program
    """With its first weights."""
    trained: list[str]
    first: Array
    best: Array
    fit_error: float
    error: float
    """Both are in percent, and infinite if the model cannot follow the paths."""
    scored_on: Literal["fit", "other paths"]

    @property
    def form(self) -> Architecture:
        return self.program.record.form

    def candidate(self) -> Candidate:
        form = {k: v for k, v in self.form.as_json().items() if k in Candidate.model_fields}
        error = self.error if np.isfinite(self.error) else None
        return Candidate(**form, error=error, scored_on=self.scored_on)


def usual_optimiser(program: Program) -> Optimiser:
    return lbfgs if program.assembly else levenberg_marquardt


def lowest(_: Objective, searches: list[Search]) -> Search:
    return min(searches, key=lambda one: one.error)


def _shifted(
    program: Program, trained: list[str], objective: Objective, start: Array
) -> list[Array]:
    """Another start for a polymer, fitted with a temperature that only speeds its clock. With all
    its curves free at once, they may fit each temperature apart, and be wrong between them."""
    form = program.record.form
    polymer = form.flow == "viscous" and form.symmetry == "isotropic" and not form.linear
    if not (polymer and CLOCK in trained and np.array_equal(start, objective.initial)):
        return []
    curves = {
        k: np.full(v.shape, k.endswith(CURVES) and k != CLOCK) for k, v in program.weights.items()
    }
    if np.isfinite((search := Search.at(start, objective)).error):
        steps = levenberg_marquardt(objective, search, 1, as_vector(curves, trained))
        deque(islice(steps, _SHIFTING), 0)
    return [search.best]


class Bench:
    """Fits candidates to parts of one dataset. Collective on `comm`.

    A trial gets a fixed number of iterations, so that the clock never chooses a model.
    """

    def __init__(
        self, data: Dataset, seed: int, compiler: Compile, comm: Comm, show: Callable[[str], None]
    ) -> None:
        self.data, self.seed, self.seconds = data, seed, 0.0
        self.candidates: list[Candidate] = []
        self._compiler, self._comm, self._show = compiler, comm, show

    def objective(self, program: Program, trained: list[str], data: Dataset) -> Objective:
        with together(self._comm):
            material = self._compiler(program, trained)
        given = material, program.weights, trained, data, self._comm
        if program.record.form.symmetry == "isotropic":
            return Objective(*given)
        return Objective(*given, self._anchors, self._stiff.damper if self._stiff else None)

    def fit(
        self,
        form: Architecture,
        scales: Scales,
        iterations: int,
        sample: Dataset,
        judges: Dataset | None = None,
        enough: float = 0,
        starts: int = 1,
        choose: Choice = lowest,
    ) -> Trial:
        """Fit the `sample` until its error is down to `enough`, and `choose` among some `starts`.

        The trial's error is that on the `judges`, if there are any.
        """
        kind = "lattice points" if form.lattice else "points"
        self._show(f"trying {form.flow} flow" + f" in {form.states} {kind}" * bool(form.shared))
        program, trained = self.build(form, scales)
        first = as_vector(program.weights, trained)
        reach = np.linspace(*_SCATTERED, starts - 1)[:, None]
        shifts = np.random.default_rng(self.seed).normal(0, reach, (starts - 1, len(first)))
        start = program, trained, [first, *first + shifts]
        return self._fitted(*start, iterations, sample, judges, enough, choose)

    def refit(
        self,
        earlier: Trial,
        form: Architecture,
        iterations: int,
        sample: Dataset,
        judges: Dataset | None,
        enough: float,
    ) -> Trial:
        """Go on from an `earlier` trial, after closing the gates of what `form` lacks."""
        lost = [one for one in earlier.form.mechanisms if one not in form.mechanisms]
        self._show(f"trying it without {' and '.join(lost)}")
        gates = tuple(GATE + one for one in lost)
        weights = {k: 0 * v if k.endswith(gates) else v for k, v in earlier.program.weights.items()}
        program = replace(earlier.program, weights=weights).noting(architecture=form)
        start = program, earlier.trained, [earlier.best]
        return self._fitted(*start, iterations, sample, judges, enough)

    def rebuilt(self, trial: Trial, scales: Scales) -> Trial:
        """The same, with no equations for the mechanisms whose gates are closed."""
        program, trained = self.build(trial.form, scales)
        first, best = (
            with_vector(trial.program.weights, trial.trained, x) for x in (trial.first, trial.best)
        )
        if "log_back_moduli" in trained and trial.form.states == 2:
            for each in (first, best):
                each["log_back_moduli"] = np.logaddexp.reduce(
                    each["log_back_moduli"], keepdims=True
                )
        program = replace(program, weights=program.weights | {k: first[k] for k in trained})
        start, end = as_vector(first, trained), as_vector(best, trained)
        return replace(trial, program=program, trained=trained, first=start, best=end)

    def without_idle_expansion(self, trial: Trial, scales: Scales) -> Trial:
        """With no thermal strain, unless the data shows one. A user can then give their own."""
        if not trial.program.expands:
            return trial
        best = with_vector(trial.program.weights, trial.trained, trial.best)
        rigid = as_vector({k: v * (EXPANSION not in k) for k, v in best.items()}, trial.trained)
        errors = (self.error(replace(trial, best=x), self.data) for x in (rigid, trial.best))
        if next(errors) > _SHOWS[0] * next(errors) + _SHOWS[1]:
            return trial
        return self.rebuilt(trial, scales.without_expansion())

    def build(self, form: Architecture, scales: Scales) -> tuple[Program, list[str]]:
        if form.symmetry == "general" and self._stiff:
            scales = self._stiff.scales(scales)
        program, trained = build(form, scales, self.seed)
        # Rounding chooses among the equal modes of a symmetric cell, so rank 0 decides.
        return replace(program, weights=self._comm.bcast(program.weights)), trained

    def _fitted(
        self,
        program: Program,
        trained: list[str],
        starts: list[Array],
        iterations: int,
        sample: Dataset,
        judges: Dataset | None,
        enough: float,
        choose: Choice = lowest,
    ) -> Trial:
        objective = self.objective(program, trained, sample)
        began, searches = time.monotonic(), []
        for start in [*starts, *_shifted(program, trained, objective, starts[0])]:
            searches.append(search := Search.at(start, objective))
            if enough < search.error < np.inf:
                for _ in islice(usual_optimiser(program)(objective, search, 1), iterations):
                    if search.error <= enough:
                        break
            if search.error <= enough:
                break
        search = choose(objective, searches)
        self.seconds += self.since(began)
        found = objective.initial, search.best, search.error
        trial = Trial(program, trained, *found, search.error, "fit")
        if judges is not None and np.isfinite(trial.error):
            trial = replace(trial, error=self.error(trial, judges), scored_on="other paths")
        self.candidates.append(trial.candidate())
        return trial

    def error(self, trial: Trial, data: Dataset) -> float:
        return Search.at(trial.best, self.objective(trial.program, trial.trained, data)).error

    def with_limit(self, earlier: list[Trial], trial: Trial, data: Dataset) -> list[Trial]:
        """The `earlier` trials, where a plastic one gains the error of a viscoplastic `trial` under
        slow loading, if that is less. A longer fit would have taken it at least as far."""
        if trial.form.flow != "viscoplastic" or not np.isfinite(trial.error):
            return earlier
        slow = replace(data, time=None if data.time is None else _SLOWER * data.time)
        limit, form = self.error(trial, slow), replace(trial.form, flow="plastic")
        return [
            replace(one, error=min(one.error, limit)) if one.form == form else one
            for one in earlier
        ]

    def since(self, moment: float) -> float:
        """By rank 0's clock, so that all ranks stop together."""
        return float(self._comm.bcast(time.monotonic() - moment))

    @cached_property
    def _anchors(self) -> Dataset | None:
        return anchors(steady) if (steady := self.data.isothermal) else None

    @cached_property
    def _stiff(self) -> StiffModes | None:
        return stiff_modes(self.data.isothermal or self.data)
