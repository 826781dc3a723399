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
from duhem.material.training.options import MOST_BRANCHES, Options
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
    chosen: Run,
    data: Dataset,
    options: Options,
    scales: Scales,
    compiler: Compile,
    comm: Comm,
    progress: Progress,
) -> Run:
    """The run that `Trainer.start` has `chosen`, with as few branches as will do. Collective.

    Sizes are compared on paths that are set aside from `data`, so that the caller's held-out
    paths still steer nothing.
    """
    # Only this needs scikit-learn, which takes a while to import.
    from duhem.material.hidden.counting.count import count_variables

    def counted() -> tuple[int, bool]:
        if scales.thermal:
            return 1, False
        finding = count_variables(data, lambda _, status: progress(0, status))
        return finding.count, finding.conclusive

    count, conclusive = on_root(comm, counted)
    sizing, form = (
        {"count": count, "conclusive": conclusive, "errors": []},
        chosen.program.record.form,
    )
    # A lone point has only the tensors that its mechanisms need.
    if form.surface or not form.states:
        return chosen.noting(sizing=sizing)
    scales = scales if chosen.program.expands else scales.without_expansion()
    trials = _Trials(chosen, data, options, scales, compiler, comm, progress)
    least, most = 2 if options.state == "scalar" else 1, min(max(form.states, count), MOST_BRANCHES)
    trials.fit(most)
    size = start = min(max(count, least), most)
    while size < most and not trials.as_good(size, most):
        size += 1
    if size == start:
        while size > least and trials.as_good(size - 1, most):
            size -= 1

    errors, run = [list(pair) for pair in sorted(trials.errors.items())], trials.runs[size]
    program = run.noting(sizing=sizing | {"errors": errors}).program
    return Run(program, run.trained, Search(run.search.best, []), trials.seconds)


class _Trials:
    """Models of several sizes, which are otherwise like the `chosen` one."""

    def __init__(
        self,
        chosen: Run,
        data: Dataset,
        options: Options,
        scales: Scales,
        compiler: Compile,
        comm: Comm,
        progress: Progress,
    ) -> None:
        self._options, self._scales, self._comm, self._progress = options, scales, comm, progress
        self._found, self._compiler, self.seconds = chosen.program.record, compiler, chosen.seconds
        paths = np.random.default_rng(options.seed).permutation(len(data.paths))[:_TRIAL_PATHS]
        parts = split([("data", data.select(np.sort(paths)))], [], options.seed)
        self._training, self._validation = parts.training, parts.held_out or parts.training
        self.runs: dict[int, Run] = {}
        self.errors: dict[int, float] = {}

    def as_good(self, size: int, other: int) -> bool:
        self.fit(size)
        return self.errors[size] <= tolerated(self.errors[other])

    def fit(self, size: int) -> None:
        options, form = self._options, replace(self._found.form, states=size)
        program, trained = build(form, self._scales, options.seed)
        search = Search(as_vector(program.weights, trained), [])
        run = Run(program.noting(selection=self._found.selection), trained, search, 0)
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
