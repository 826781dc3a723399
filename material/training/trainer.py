"""From a dataset to trained weights: choose the form of the model, then fit it."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import WorkError
from duhem.base.parallel import Comm, Progress, on_root
from duhem.material.data.dataset import Dataset
from duhem.material.data.scales import Scales
from duhem.material.driving.replay import replay
from duhem.material.equations.program import Program
from duhem.material.frameworks import with_framework
from duhem.material.training.fitting.optimisers import Search, adam
from duhem.material.training.fitting.weights import with_vector
from duhem.material.training.options import Options
from duhem.material.training.selection.evidence import allowed_flow
from duhem.material.training.selection.general import choose_general
from duhem.material.training.selection.isotropic import choose_isotropic
from duhem.material.training.selection.samples import Samples
from duhem.material.training.selection.symmetry import (
    Evidence,
    from_misfit,
    from_symmetric_paths,
    has_whole_paths,
)
from duhem.material.training.selection.trials import (
    Bench,
    Compile,
    Trial,
    usual_optimiser,
)

_EFFORT = {"isotropic": 1, "general": 3}
"""The factor on the optimiser's patience and on the default budget."""
_APPROACH = 60
_RATIO, _MARGIN = 0.5, 1.0
"""How much better an anisotropic model must be, where only a trial can show anisotropy.
Isotropy is worth more than a saving in time: it holds in the directions that the data lacks."""


@dataclass
class Run:
    """A training in progress: all that it takes to go on."""

    program: Program
    """With the first weights."""
    trained: list[str]
    search: Search
    seconds: float
    """How much of the budget is spent."""

    @property
    def best_weights(self) -> dict[str, Array]:
        return with_vector(self.program.weights, self.trained, self.search.best)

    def noting(self, **facts: Any) -> "Run":
        """With these fields of the record of how its form was chosen."""
        selection = self.program.record.selection.updated(**facts)
        return replace(self, program=self.program.noting(selection=selection))


class Trainer:
    """Collective on `comm`. The budget counts the time spent fitting, and not compiling."""

    def __init__(
        self, data: Dataset, options: Options, compiler: Compile, comm: Comm, progress: Progress
    ) -> None:
        self._data, self._options, self._comm, self._progress = data, options, comm, progress
        self._bench = Bench(data.by_strain, options.seed, compiler, comm, self._show_trial)

    def start(self, scales: Scales) -> Run:
        """Choose the symmetry, the kind of flow and the size."""
        options, bench, allowed = self._options, self._bench, allowed_flow(self._data)
        evidence = from_symmetric_paths(self._data)
        open_choice = options.symmetry == "auto" and options.state == "tensor"
        if options.symmetry == "general" or (open_choice and evidence and evidence.anisotropic):
            chosen = choose_general(bench, options, scales, allowed)
        else:
            chosen = choose_isotropic(bench, options, scales, allowed)
            if open_choice and evidence is None:
                chosen, evidence = self._against_general(chosen, scales)
        chosen = bench.without_idle_expansion(chosen, scales)
        # Adam starts where the paper's does, from untrained weights.
        search = Search(chosen.first if options.optimiser == "adam" else chosen.best, [])
        form = with_framework(chosen.form) if options.framework == "auto" else chosen.form
        run = Run(chosen.program.noting(architecture=form), chosen.trained, search, bench.seconds)
        free = options.states and options.flow == "auto"
        run = run.noting(candidates=bench.candidates, evidence=allowed.reason if free else "")
        return run if evidence is None else run.noting(anisotropy=asdict(evidence))

    def finish(self, run: Run, save: Callable[[Run, dict[str, Array]], None]) -> Program:
        """Fit all the data until converged or out of time. `save` is offered every iteration."""
        objective, search = self._bench.objective(run.program, run.trained, self._data), run.search
        symmetry = run.program.record.form.symmetry
        began, budget = time.monotonic() - run.seconds, self._budget(symmetry)
        if not search.losses and self._data.by_strain is not self._data:
            self._approach(run)
        loss = objective.loss(search.best)
        # A checkpoint of another release may have weighed the rows otherwise.
        if not search.losses or loss > 1.01 * search.losses[-1]:
            search.losses = [loss]
        if not np.isfinite(search.error):
            loads = " Under stress control, it may not bear the load: try --control strain."
            raise WorkError(
                "The model cannot follow some path. Are its steps very large?"
                + loads * (self._data.by_strain is not self._data)
            )
        optimiser = adam if self._options.optimiser == "adam" else usual_optimiser(run.program)
        most = self._options.iterations or np.inf
        spent = search.iterations and (run.seconds >= budget or search.iterations >= most)
        for _ in () if spent else optimiser(objective, search, _EFFORT[symmetry]):
            run.seconds = self._bench.since(began)
            status = f"iteration {search.iterations}, error {search.error:.2f} %"
            self._progress(min(run.seconds / budget, 1), status)
            save(run, objective.weights(search.best))
            if run.seconds >= budget or search.iterations >= most:
                break
        return replace(run.program, weights=objective.weights(search.best))

    def _approach(self, run: Run) -> None:
        """Under a prescribed load, a model that is too weak has no answer at all. So it is first
        fitted to the stress along the strain that was measured."""
        objective = self._bench.objective(run.program, run.trained, self._data.by_strain)
        search = Search.at(run.search.best, objective)
        if np.isfinite(search.error):
            for _ in islice(usual_optimiser(run.program)(objective, search, 1), _APPROACH):
                self._progress(0, f"following the strain, error {search.error:.2f} %")
        run.search.best = search.best

    def _against_general(self, isotropic: Trial, scales: Scales) -> tuple[Trial, Evidence]:
        """Where the paths' symmetries cannot tell, the misfit has to, or else a trial."""
        bench, data, allowed = self._bench, self._data, allowed_flow(self._data)
        reason = "it takes all six stress components to show anisotropy"
        if has_whole_paths(data):
            material = bench.objective(isotropic.program, isotropic.trained, data).material(
                isotropic.best
            )
            evidence = on_root(self._comm, lambda: from_misfit(data, replay(material, data).S))
            if evidence.anisotropic:
                return choose_general(bench, self._options, scales, allowed), evidence
            if evidence.strength is not None:
                return isotropic, evidence
            reason = evidence.reason
        judges, chosen = Samples.of(data, self._options.seed).judges, isotropic
        if judges is not None and len(judges.paths) > 1:
            error = bench.error(isotropic, judges)
            if _RATIO * error > _MARGIN:
                general = choose_general(bench, self._options, scales, allowed)
                if general.error < _RATIO * error - _MARGIN:
                    chosen = general
                reason += (
                    f", and an anisotropic trial was {general.error:.1f} % off where an isotropic "
                    f"one was {error:.1f} %"
                )
        return chosen, Evidence(None, reason)

    def _budget(self, symmetry: str) -> float:
        given = "minutes" in self._options.model_fields_set
        return 60 * self._options.minutes * (1 if given else _EFFORT[symmetry])

    def _show_trial(self, status: str) -> None:
        self._progress(min(self._bench.seconds / self._budget("general"), 1), status)
