"""From a dataset to trained weights: choose the form of the model, then fit it."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.base.errors import WorkError
from duhem.base.parallel import Comm, Progress, on_root, together
from duhem.material.data.dataset import Dataset
from duhem.material.data.scales import Scales
from duhem.material.driving.replay import replay
from duhem.material.equations.differentiable import Differentiable
from duhem.material.equations.program import Program
from duhem.material.frameworks import Architecture, build
from duhem.material.record.architecture import FlowKind, Symmetry
from duhem.material.record.record import Candidate
from duhem.material.training.coverage import coupon_rates_vary, coupons_unload
from duhem.material.training.fitting.anchors import anchors
from duhem.material.training.fitting.objective import Objective
from duhem.material.training.fitting.optimisers import OPTIMISERS, Search, levenberg_marquardt
from duhem.material.training.options import Options
from duhem.material.training.selection.evidence import allowed_flow
from duhem.material.training.selection.pruning import pruned
from duhem.material.training.selection.symmetry import from_misfit, from_symmetric_paths

_TRIAL_PATHS, _TRIAL_ITERATIONS = 16, 15
"""Each candidate gets this much work on any machine, so that the clock never chooses the form."""
_EFFORT = {"isotropic": 1, "general": 2}
"""The factor on those iterations, on the optimiser's patience and on the default budget."""
_RESTART_SECONDS = 180.0
"""A budget, in seconds, of which the trials leave enough to start again."""
_MARGIN, _COUPON_MARGIN, _MARGIN_WITHOUT_MEMORY = 0.1, 0.5, 3.0
"""The percentage points by which a later kind must also win: on computed paths, on coupon tests,
which differ from specimen to specimen, and on coupon tests that show no memory at all."""
_DISSIPATIVE_MARGIN = 0.05
"""If the data records dissipation, the margin is at most this share of the elastic error. The whole
hysteresis of a rubber can be a thousandth of the one stress that was observed."""
_LEAST_JUDGES, _MOST_JUDGES, _RIVAL_SECONDS = 4, 32, 60.0
"""Rivals are judged on so many paths that the trials did not see, if the budget is this long."""
_RIVAL_GAIN = 1.0
"""The percentage points that pay for their larger state and slower training."""
_PRUNING_PATHS = 64


@dataclass
class Run:
    """A training in progress: all that it takes to go on."""

    program: Program
    """With the first weights."""
    trained: list[str]
    search: Search
    seconds: float
    """How much of the budget is spent."""

    def noting(self, **facts: Any) -> "Run":
        """With these fields of the record of how its form was chosen."""
        selection = self.program.record.selection.updated(**facts)
        return replace(self, program=self.program.noting(selection=selection))


@dataclass(frozen=True)
class _Trial:
    """A short fit to a few paths."""

    architecture: Architecture
    program: Program
    trained: list[str]
    first: Array
    search: Search
    seconds: float

    def described(self, error: float, scored_on: Literal["fit", "other paths"]) -> Candidate:
        form = {k: getattr(self.architecture, k) for k in ("symmetry", "flow", "sliders", "grains")}
        return Candidate(**form, error=error if np.isfinite(error) else None, scored_on=scored_on)


Compile = Callable[[Program, list[str]], Differentiable]


def _rivals(architecture: Architecture, timeless: bool) -> dict[str, Architecture]:
    """The forms that may replace the best one made of branches.

    Grains depend on rate. They are tried on any data that has time, even if the branches found no
    effect of it, because a poor fit of a polycrystal's yield surface can hide that effect.
    """
    rivals = {"sliders": architecture.with_sliders()}
    if not timeless:
        rivals["grains"] = architecture.with_grains()
    return {name: rival for name, rival in rivals.items() if getattr(rival, name)}


class Trainer:
    """Collective on `comm`. The budget counts the time spent fitting, and not compiling."""

    def __init__(
        self, data: Dataset, options: Options, compiler: Compile, comm: Comm, progress: Progress
    ) -> None:
        self._data, self._options, self._compiler = data, options, compiler
        self._comm, self._progress = comm, progress

    def _budget(self, symmetry: str) -> float:
        given = "minutes" in self._options.model_fields_set
        return 60 * self._options.minutes * (1 if given else _EFFORT[symmetry])

    def start(self, scales: Scales) -> Run:
        """Choose the symmetry and the kind of flow."""
        options, run = self._options, None
        evidence = from_symmetric_paths(self._data)
        general = options.symmetry == "general"
        if options.symmetry == "auto" and options.state == "tensor":
            if evidence is None:
                run = self._choose_flow(scales, "isotropic")
                objective = self._objective(run.program, run.trained, self._data)
                material = objective.material(run.search.best)
                evidence = on_root(
                    self._comm, lambda: from_misfit(self._data, replay(material, self._data).S)
                )
            general = evidence.anisotropic
        if general or run is None:
            first, run = run, self._choose_flow(scales, "general" if general else "isotropic")
            if first:
                run.seconds += first.seconds
                lists = (each.program.record.selection.candidates for each in (first, run))
                run = run.noting(candidates=[one for tried in lists for one in tried])
        return run if evidence is None else run.noting(anisotropy=asdict(evidence))

    def _choose_flow(self, scales: Scales, symmetry: Symmetry) -> Run:
        """Try the kinds of flow from the simplest up, and keep one only if it is clearly better.

        So a material that ignores time gets a model that does, also when time was recorded. A
        general model then meets rivals with sliders and with grains.
        """
        options, data = self._options, self._data
        timeless, margin = data.rate_independent, _MARGIN
        if not data.driven_paths:
            # Any kind can follow one rising curve, and a viscous one would then creep unfounded.
            blind = not coupons_unload(data) and (timeless or not coupon_rates_vary(data))
            timeless, margin = (
                timeless or blind,
                _MARGIN_WITHOUT_MEMORY if blind else _COUPON_MARGIN,
            )
        allowed = allowed_flow(data)
        kinds: list[FlowKind] = [
            kind for kind in allowed.kinds if not (timeless and "visco" in kind)
        ]
        # Creep outranks a test that shows no other effect of time.
        kinds = (kinds or list(allowed.kinds)) if options.states else ["elastic"]
        order = np.random.default_rng(options.seed).permutation(len(data.paths))
        order = np.array(sorted(order, key=lambda i: not data.coupon_rows[data.paths[i][0]]))
        sample, judges = order[:_TRIAL_PATHS], order[_TRIAL_PATHS:][:_MOST_JUDGES]
        best, to_beat, spent, budget = None, np.inf, 0.0, self._budget(symmetry)
        tried = []
        # The elastic trial also sets the margin, so it runs even where it cannot win.
        for kind in dict.fromkeys(["elastic", *kinds]):
            self._progress(min(spent / budget, 1), f"trying {kind} flow")
            states = 0 if kind == "elastic" else options.states
            architecture = Architecture(options.framework, options.state, states, kind, symmetry)
            trial = self._try(architecture, scales, sample)
            spent += trial.seconds
            tried.append(trial.described(trial.search.error, "fit"))
            if kind == "elastic" and data.dissipation is not None and data.dissipation.max() > 0:
                margin = min(margin, _DISSIPATIVE_MARGIN * trial.search.error)
            if kind in kinds and trial.search.error < to_beat:
                best, to_beat = trial, 0.8 * trial.search.error - margin
            if to_beat <= 0:
                break
        if best is None:
            raise WorkError("No model could follow these paths. Are their steps very large?")

        rivalled = options.sliders and symmetry == "general" and "plastic" in allowed.kinds
        if rivalled and len(judges) >= _LEAST_JUDGES and budget >= _RIVAL_SECONDS:
            # Rivals have twice the weights, so their fit to the sample would flatter them.
            to_beat = (error := self._error(best, judges)) - _RIVAL_GAIN
            tried.append(best.described(error, "other paths"))
            for name, rival in _rivals(best.architecture, timeless).items():
                if to_beat <= 0:
                    break
                self._progress(min(spent / budget, 1), f"trying {name}")
                trial = self._try(rival, scales, sample)
                spent += trial.seconds
                if (error := self._error(trial, judges)) < to_beat:
                    best, to_beat = trial, error
                tried.append(trial.described(error, "other paths"))
        # Adam starts where the paper's does, from untrained weights. So does an anisotropic model
        # that has the time, since those of a few paths would mislead it.
        afresh = options.optimiser == "adam" or (
            symmetry == "general" and budget >= _RESTART_SECONDS
        )
        search = Search(best.first if afresh else best.search.best, [])
        run = Run(best.program, best.trained, search, spent)
        if best.architecture.grains and options.optimiser == "lm" and budget >= _RESTART_SECONDS:
            run = self._pruned(run, best.architecture, scales, order[:_PRUNING_PATHS])
        return run.noting(candidates=tried, evidence=allowed.reason if options.states else "")

    def _pruned(self, run: Run, architecture: Architecture, scales: Scales, paths: Indices) -> Run:
        data, budget = self._data.select(np.sort(paths)), self._budget(architecture.symmetry)
        spent = run.seconds

        def count(seconds: float) -> None:
            nonlocal spent
            spent += float(self._comm.bcast(seconds))
            self._progress(min(spent / budget, 1), "choosing among grains")

        objective = partial(self._objective, data=data)
        program, start = pruned(architecture, scales, self._options.seed, objective, count)
        return Run(program, run.trained, Search(start, []), spent)

    def _try(self, architecture: Architecture, scales: Scales, paths: Indices) -> _Trial:
        """Its error is infinite if the untrained model cannot follow the paths."""
        program, trained = build(architecture, scales, self._options.seed)
        objective = self._objective(program, trained, self._data.select(np.sort(paths)))
        effort = _EFFORT[architecture.symmetry]
        began, search = time.monotonic(), Search.at(objective.initial, objective)
        if np.isfinite(search.error):
            for _ in levenberg_marquardt(objective, search, effort):
                if search.iterations >= _TRIAL_ITERATIONS * effort:
                    break
        return _Trial(architecture, program, trained, objective.initial, search, self._since(began))

    def _error(self, trial: _Trial, paths: Indices) -> float:
        objective = self._objective(trial.program, trial.trained, self._data.select(np.sort(paths)))
        return Search.at(trial.search.best, objective).error

    def finish(self, run: Run, save: Callable[[Run, dict[str, Array]], None]) -> Program:
        """Fit all the data until converged or out of time. `save` is offered every iteration."""
        objective, search = self._objective(run.program, run.trained, self._data), run.search
        symmetry = run.program.record.form.symmetry
        began, budget = time.monotonic() - run.seconds, self._budget(symmetry)
        if not search.losses:
            search.losses.append(objective.rollout(search.best).loss)
        if not np.isfinite(search.error):
            raise WorkError("The model cannot follow some path. Are its steps very large?")
        optimiser = OPTIMISERS[self._options.optimiser]
        most = self._options.iterations or np.inf
        spent = search.iterations and (run.seconds >= budget or search.iterations >= most)
        for _ in () if spent else optimiser(objective, search, _EFFORT[symmetry]):
            run.seconds = self._since(began)
            status = f"iteration {search.iterations}, error {search.error:.2f} %"
            self._progress(min(run.seconds / budget, 1), status)
            save(run, objective.weights(search.best))
            if run.seconds >= budget or search.iterations >= most:
                break
        return replace(run.program, weights=objective.weights(search.best))

    @cached_property
    def _anchors(self) -> Dataset | None:
        return anchors(self._data)

    def _objective(self, program: Program, trained: list[str], data: Dataset) -> Objective:
        with together(self._comm):
            material = self._compiler(program, trained)
        held = self._anchors if program.record.form.symmetry == "general" else None
        return Objective(material, program.weights, trained, data, self._comm, held)

    def _since(self, moment: float) -> float:
        """By rank 0's clock, so that all ranks stop together."""
        return float(self._comm.bcast(time.monotonic() - moment))
