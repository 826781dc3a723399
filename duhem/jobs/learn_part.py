"""`duhem learn --for`: teaching a model the histories that one structure gives it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from duhem.base.errors import InputError, WorkError
from duhem.base.parallel import Comm, together
from duhem.base.resume import digest
from duhem.base.settings import read_toml
from duhem.export.compiler.cc import load_library
from duhem.fem.structure.case import Case
from duhem.fem.structure.job import read_job
from duhem.fem.structure.run import sample_job
from duhem.jobs.course import Course
from duhem.material.data.dataset import concatenate
from duhem.material.training.trainer import Run
from duhem.materials import from_table

_MOST_SOLVES = 8
_STAND_IN = {"law": "saint-venant", "young": 1.0, "poisson": 0.3}
_CHECKED = ("loaded", "typical")


class Part:
    """A structural case, some of whose materials are the model that is being learned."""

    def __init__(self, comm: Comm, path: Path, model: Path) -> None:
        """Collective. It refuses a faulty case or mesh, though there is no model yet."""
        self._comm, self._path = comm, path
        with together(comm):
            self._tables = {
                key: table
                for key, table in Case.parse(read_toml(path), str(path)).materials.items()
                if (path.parent / str(table.get("model"))).resolve() == model.resolve()
            }
            if not self._tables:
                raise InputError(
                    f"{path}: none of its materials is the model {model}. Give that file as the "
                    "`model` of one."
                )
        stand_ins = {
            key: {name: value for name, value in table.items() if name != "model"} | _STAND_IN
            for key, table in self._tables.items()
        }
        job = read_job(comm, path, from_table, stand_ins)
        self.sources, self.inputs = job.sources, job.inputs

    def teach(
        self, course: Course, run: Run, write: Callable[[Run, Path], object]
    ) -> tuple[Run, dict[str, Any]]:
        """Solve and train in turns, until the part stays in range and meets the target, or time is
        up. `write` makes a model's file. Returns the last model, and how it did in the part."""
        entries, folder = course.entries, course.ledger.folder
        for number in range(1, _MOST_SOLVES + 1):
            # A run that resumes with more time may come here with another model.
            began, name = course.ledger.seconds(), f"part-{digest(run.search.best)[:12]}"
            if name not in entries.solves:
                write(run, model := folder / f"{name}.model.onnx")
                entries.solves[name] = self._checked(course, run, model, name)
                course.ledger.save()
            found = entries.solves[name]
            errors = [found[f"{kind}_error"] for kind in _CHECKED]
            done = not found["out_of_range"] and max(errors) <= course.target
            late = 2 * course.ledger.seconds() - began > course.budget
            if done or late or number == _MOST_SOLVES:
                break
            course.data = concatenate([course.data, *map(course.teacher.read, found["batches"])])
            run = course.fitted(name, run, False)
        if found["failure"]:
            raise WorkError(found["failure"])
        shown = {key: value for key, value in found.items() if key not in ("batches", "failure")}
        stopped = "target" if done else "budget" if late else "model"
        return run, {"case": str(self._path), "solves": number, "stopped": stopped, **shown}

    def _checked(self, course: Course, run: Run, model: Path, name: str) -> dict[str, Any]:
        """Solve, run the cell along the part's histories, and compare the model with it."""
        tables = {key: own | {"model": str(model.resolve())} for key, own in self._tables.items()}
        job = read_job(self._comm, self._path, from_table, tables)
        summary, histories = sample_job(
            self._comm,
            job,
            course.ledger.folder / name,
            load_library,
            lambda _, status: course.show(status, f"solving {self._path.name}"),
            list(tables),
        )
        if summary["failure"] and not ("outside" in histories and "loaded" in histories):
            raise WorkError(summary["failure"])
        found = {"out_of_range": summary["out_of_range"], "failure": summary["failure"]}
        for kind, loading in histories.items():
            course.show("starting", f"the part's {kind} histories")
            data = course.timed(partial(course.teacher.following, f"{name}-{kind}", loading))
            if kind in _CHECKED:
                found[f"{kind}_error"] = course.student.error(run, data)
        return found | {"batches": [f"{name}-{kind}" for kind in histories]}
