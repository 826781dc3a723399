"""`--states auto`: the smallest isotropic model that is as good as one of the default size."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from duhem.base.parallel import Comm, Progress, on_root, together
from duhem.material.data.dataset import Dataset
from duhem.material.data.scales import Scales
from duhem.material.frameworks import build
from duhem.material.training.fitting.objective import Objective
from duhem.material.training.fitting.optimisers import Search
from duhem.material.training.fitting.weights import as_vector
from duhem.material.training.options import Options
from duhem.material.training.selection.rule import tolerated
from duhem.material.training.selection.trials import Compile
from duhem.material.training.split import split
from duhem.material.training.trainer import Run, Trainer

_TRIAL_ITERATIONS = 40
"""Each size gets this much work on any machine, so that the clock never chooses the size."""
_TRIAL_PATHS = 60


class AutoOptions(Options):
    """`states` is then the size to match. A checkpoint's name tells these from plain options."""

    auto_states: bool = True


def parse_options(options: Mapping[str, Any]) -> Options:
    """The options of `train`, where `states` may be "auto"."""
    if options.get("states") != "auto":
        return Options.parse(options, "train")
    rest = {name: value for name, value in options.items() if name != "states"}
    return AutoOptions(**Options.parse(rest, "train").model_dump(exclude_unset=True))


def smallest_run(
    data: Dataset,
    options: Options,
    scales: Scales,
    compiler: Compile,
    comm: Comm,
    progress: Progress,
) -> Run:
    """What `Trainer.start` gives for an isotropic model, with its size chosen too. Collective.

    Sizes are compared on paths that are set aside from `data`, so that the caller's held-out
    paths still steer nothing.
    """
    # Only this needs scikit-learn, which takes a while to import.
    from duhem.material.hidden.counting.count import count_variables

    def counted() -> tuple[int, bool]:
        finding = count_variables(data, lambda _, status: progress(0, status))
        return finding.count, finding.conclusive

    count, conclusive = on_root(comm, counted)
    largest = 0 if conclusive and not count else max(options.states, count)
    trials = _Trials(
        data,
        options.model_copy(update={"states": largest, "symmetry": "isotropic"}),
        scales,
        compiler,
        comm,
        progress,
    )
    least, most = 2 if options.state == "scalar" else 1, trials.first_size
    size = start = min(max(count, least), most)
    while size < most and not trials.as_good(size):
        size += 1
    if size == start:
        while size > least and trials.as_good(size - 1):
            size -= 1

    run = trials.runs[size]
    sizing = {
        "count": count,
        "conclusive": conclusive,
        "errors": [list(pair) for pair in sorted(trials.errors.items())],
    }
    return Run(
        run.noting(sizing=sizing).program, run.trained, Search(run.search.best, []), trials.seconds
    )


class _Trials:
    """Models of several sizes, with the kind of flow that suits the first."""

    def __init__(
        self,
        data: Dataset,
        options: Options,
        scales: Scales,
        compiler: Compile,
        comm: Comm,
        progress: Progress,
    ) -> None:
        self._options, self._scales, self._comm, self._progress = options, scales, comm, progress
        self._compiler = compiler
        chosen = np.random.default_rng(options.seed).permutation(len(data.paths))[:_TRIAL_PATHS]
        parts = split([("data", data.select(np.sort(chosen)))], [], options.seed)
        self._training, self._validation = parts.training, parts.held_out or parts.training

        run = Trainer(parts.training, options, compiler, comm, progress).start(scales)
        self.first_size: int = run.program.record.form.states
        self.runs, self.seconds = {self.first_size: run}, run.seconds
        self.errors: dict[int, float] = {}
        if self.first_size:
            self._fit(replace(run, seconds=0))

    def as_good(self, size: int) -> bool:
        found = self.runs[self.first_size].program.record
        architecture = replace(found.form, states=size)
        program, trained = build(architecture, self._scales, self._options.seed)
        program, first = (
            program.noting(selection=found.selection),
            as_vector(program.weights, trained),
        )
        self._fit(Run(program, trained, Search(first, []), 0))
        return self.errors[size] <= tolerated(self.errors[self.first_size], "other paths")

    def _fit(self, run: Run) -> None:
        options, size = self._options, run.program.record.form.states
        done = min(self.seconds / (60 * options.minutes), 1)
        brief = options.model_copy(update={"minutes": np.inf, "iterations": _TRIAL_ITERATIONS})

        def progress(_: float, status: str) -> None:
            self._progress(done, f"{size} states, {status}")

        trainer = Trainer(self._training, brief, self._compiler, self._comm, progress)
        trainer.finish(run, lambda *_: None)
        with together(self._comm):
            material = self._compiler(run.program, run.trained)
        weights = run.program.weights
        objective = Objective(material, weights, run.trained, self._validation, self._comm)
        self.runs[size], self.errors[size] = run, Search.at(run.search.best, objective).error
        self.seconds += run.seconds
