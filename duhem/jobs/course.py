"""The rounds of `duhem learn`: train, test, and run the cell where the model doubts."""

import math
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

import numpy as np

from duhem.base.parallel import Comm, Progress, on_root, together
from duhem.export.runtimes.native import Native
from duhem.fem.rve.case import RveCase
from duhem.jobs.checkpoint import Checkpoint
from duhem.jobs.ledger import Ledger
from duhem.jobs.teacher import Teacher
from duhem.material.data.dataset import Dataset, concatenate
from duhem.material.training.fitting.optimisers import Search
from duhem.material.training.student import Student
from duhem.material.training.trainer import Run

_FIRST_MIXED, _FIRST_TURNING = 4, 12
_PROBES, _TESTS, _POOL = 6, 12, 6
"""How many new paths estimate a round's error, and how many state the last. There are `_POOL`
candidates for each path that is chosen."""
_ITERATIONS, _OF_LATTICES = 500, 0.25
"""Those of a round, and the share of them that lattice points get, which are far dearer."""
_MARGIN = 0.9
"""The share of the target that an error must reach, since other paths give another."""
_FIT_ENOUGH = 0.4
"""The share of the target to which a first model must fit its own data."""
_FIT_SHARES = {False: (0.0, 0.15), True: (_FIT_ENOUGH, 0.25)}
"""The model grows if the error on its own data is over these shares of the target, and of the error
on new paths. Otherwise it is the data that limits it. The key is whether its points are lattices,
whose fits cost more than their paths. Other models grow first, and spare the cell."""
_GROWTH_LEAVES, _GROWTH_COSTS = {False: 0.5, True: 0.7}, 2.5
"""Growing leaves about this share of the error, and each doubling makes a fit so much longer."""
_RETURN = 0.7
"""The error falls as about this power of the number of paths."""


class Course:
    """Every method is collective. Whatever it does is kept, so a second call goes on from there."""

    def __init__(
        self,
        comm: Comm,
        case: RveCase,
        ledger: Ledger,
        target: float,
        budget: float,
        seed: int,
        progress: Progress,
    ) -> None:
        """The `target` is in percent, and the `budget` in seconds."""
        self.comm, self.ledger, self.entries = comm, ledger, ledger.entries
        self.target, self.budget, self._progress = target, budget, progress
        # A batch's own estimate of the time that is left would only confuse.
        self.teacher = Teacher(
            comm, case, ledger.folder, seed, lambda _, text: self.show(text.partition(",")[0])
        )
        self._stage = "first paths"
        first = [
            self.timed(lambda: self.teacher.paths("mixed", "mixed", range(_FIRST_MIXED))),
            self.timed(lambda: self.teacher.paths("turning", "turning", range(_FIRST_TURNING))),
        ]
        self.entries.batches = self.entries.batches or ["mixed", "turning"]
        self.student = Student(concatenate(first), seed, Native, comm)
        self.data = concatenate([*map(self.teacher.read, self.entries.batches)])
        """The paths to train on."""

    def follow(self) -> tuple[Run, Dataset, str]:
        """The model, paths that steered nothing, and why it ended: "target", "budget", "model"."""
        while True:
            number = len(self.entries.rounds) + 1
            before = self._stored(f"round-{number - 1}")
            run = self.fitted(f"round-{number}", before, self.entries.grows)
            fit = self.student.error(run, self.data)
            probes = self._fresh(f"probes-{number}", max(_PROBES, len(self.data.paths) // 10))
            error, added = self.student.error(run, probes), [f"probes-{number}"]
            entry = {
                "paths": len(self.data.paths),
                "points": run.program.record.form.states,
                "fit_error": fit,
                "error": error if error < math.inf else None,
            }
            self.data = concatenate([self.data, probes])

            lattice = run.program.record.form.lattice
            sizes = self.target, min(error, 4 * self.target)
            underfits = fit > max(np.multiply(_FIT_SHARES[lattice], sizes))
            dearer = run.seconds * _GROWTH_COSTS
            grows = bool(underfits) and self.student.can_grow(run) and self._affordable(dearer) >= 0
            left = error * _GROWTH_LEAVES[lattice] ** grows
            wanted = max(self._wanted(left), 0 if grows else _PROBES)
            count = min(wanted, self._affordable(dearer if grows else run.seconds))
            stuck = not self.student.can_grow(run) and fit > max(self.target, 0.8 * error)
            if error <= self.target or stuck or count < 0:
                final = self.fitted(f"final-{number}", run, False)
                test = self._fresh(f"test-{number}", _TESTS)
                if (error := self.student.error(final, test)) <= self.target * _MARGIN:
                    return final, test, "target"
                if stuck or count < 0:
                    reached = error <= self.target
                    return final, test, "target" if reached else "model" if stuck else "budget"
                added.append(f"test-{number}")
                self.data = concatenate([self.data, test])
            elif count:
                added.append(self._least_sure(run, number, count))

            self.entries.batches += added
            self.entries.rounds.append(entry)
            self.entries.grows = grows
            self.ledger.save()

    def fitted(self, name: str, before: Run | None, grows: bool) -> Run:
        """The model of this name: the one `before`, or else a new one, trained on all the data."""
        kept, student = self._checkpoint(name), self.student
        if (run := self._stored(name)) is None:
            self.show("choosing the model", "growing" if before else "first model")
            run = before or student.start(_FIT_ENOUGH * self.target)
            run = student.grown(run) if grows else run
            run = replace(run, search=Search(run.search.best, []), seconds=0.0)
        began = self.ledger.seconds() - run.seconds
        # What is left must pay for the last test.
        deadline = self.budget - _TESTS * self._path_seconds

        def save(now: bool) -> None:
            on_root(self.comm, lambda: kept.save(run, run.best_weights, now))

        def goes_on() -> bool:
            run.seconds = (seconds := self.ledger.seconds()) - began
            size = f"{len(self.data.paths)} paths, {run.program.record.form.states} points"
            self.show(f"iteration {run.search.iterations}, fit {run.search.error:.2f} %", size)
            save(now=False)
            return seconds < deadline or run.search.iterations < _ITERATIONS // 10

        share = _OF_LATTICES if run.program.record.form.lattice else 1
        student.fit(run, self.data, round(share * _ITERATIONS), goes_on)
        save(now=True)
        self.ledger.save()
        return run

    def timed(self, batch: Callable[[], Dataset]) -> Dataset:
        """Run the cell, and note the time that it takes."""
        began, data = self.ledger.seconds(), batch()
        self.entries.rve_seconds += self.ledger.seconds() - began
        self.ledger.save()
        return data

    def show(self, status: str, stage: str | None = None) -> None:
        """Not collective."""
        self._stage, seconds = stage or self._stage, self.ledger.local_seconds
        left = timedelta(seconds=round(max(self.budget - seconds, 0)))
        errors = [each["error"] for each in self.entries.rounds[-1:] if each["error"]]
        known = "".join(f"error {error:.2f} %, " for error in errors)
        text = f"{known}at most {left} left; {self._stage}: {status}"
        self._progress(min(seconds / self.budget, 0.99), text)

    def _checkpoint(self, name: str) -> Checkpoint:
        return Checkpoint(self.ledger.folder / f"{name}.onnx")

    def _stored(self, name: str) -> Run | None:
        with together(self.comm):
            return self._checkpoint(name).load()

    @property
    def _path_seconds(self) -> float:
        return self.entries.rve_seconds / len(self.data.paths)

    def _fresh(self, name: str, count: int) -> Dataset:
        self.show("starting", "new paths to test on")
        return self.timed(lambda: self.teacher.paths(name, "multiaxial", range(count)))

    def _wanted(self, error: float) -> int:
        """The paths that the target still seems to need, but no more than there are."""
        have = len(self.data.paths)
        factor = min(error / (self.target * _MARGIN), 4) ** (1 / _RETURN)
        return int(min(have * (factor - 1), have))

    def _affordable(self, fitting: float) -> int:
        """The most paths for which another round and the end fit in the budget. It is negative if
        there is no time for one. `fitting` is how long a fit to the present data would take."""
        have = len(self.data.paths)
        spare = self.budget - self.ledger.seconds() - 2 * fitting
        spare -= (_PROBES + _TESTS) * self._path_seconds
        return math.floor(spare / (self._path_seconds + 2 * fitting / have))

    def _least_sure(self, run: Run, number: int, count: int) -> str:
        """Add the paths on which the model doubts most, and return the name of their batch."""
        if (name := f"chosen-{number}") not in self.entries.chosen:
            self.show("comparing with a rival", "choosing paths")
            pool = self.teacher.candidates(name, "turning", max(_POOL * count, self.comm.size))
            doubts = self.student.doubts(run, self.data, pool)
            self.entries.chosen[name] = sorted(np.argsort(-doubts)[:count].tolist())
            self.ledger.save()
        self.show("starting", "the paths of most doubt")
        paths = self.timed(lambda: self.teacher.paths(name, "turning", self.entries.chosen[name]))
        self.data = concatenate([self.data, paths])
        return name
