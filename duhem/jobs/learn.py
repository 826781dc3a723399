"""`duhem learn`: from a periodic cell to a model of stated accuracy."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field
from threadpoolctl import threadpool_limits

from duhem.base.errors import InputError
from duhem.base.files import PathLike
from duhem.base.outputs import guard
from duhem.base.parallel import Progress, on_root, silent, together, world
from duhem.base.resume import digest, unfinished
from duhem.base.settings import Settings
from duhem.base.units import common_unit
from duhem.jobs.ledger import Ledger
from duhem.jobs.requirements import require_dolfinx
from duhem.jobs.train import Publication, report_files
from duhem.material.data.coupons.options import SourceOptions
from duhem.material.data.dataset import Dataset, concatenate
from duhem.material.data.dataset_io import read_dataset, write_dataset
from duhem.material.data.scales import measure
from duhem.material.record.verdict import MAX_ERROR, error_limit
from duhem.material.training.options import Options
from duhem.material.training.sources import Sources
from duhem.material.training.split import Split
from duhem.material.training.trainer import Run

if TYPE_CHECKING:
    from duhem.jobs.course import Course

_SOURCE = "duhem learn"
_DECISIVE = ("microstructure", "phases", "solver", "models", "loading")
"""The parts of a provenance that unfinished work is named after, in any release."""


class _Goal(Settings):
    target: float = Field(gt=0, le=100)
    minutes: float = Field(gt=0, le=1e6)
    seed: int = Field(ge=0, lt=2**63)


def learn(
    case: PathLike,
    output: PathLike,
    *,
    target: float = 2.0,
    size: int | None = None,
    minutes: float = 30.0,
    seed: int = 0,
    for_case: PathLike | None = None,
    scatter: bool = False,
    max_error: float = MAX_ERROR,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Make data from a periodic cell and train on it in turns, and write the model `output`.

    `case` and `size` are as for `rve`. It stops when the deviatoric error on new multiaxial paths
    is down to `target`, in percent, or when `minutes` are spent. The data is written beside the
    model, with the suffix `.h5`. The same call resumes an interrupted one, and one with more
    `minutes` goes on from one that ran out of time.

    `for_case` names a structural case that uses `output`, whose own histories are then learned too.
    With `scatter`, other realisations of the cell and a finer grid are compared with it.

    Collective under MPI. All ranks return the same summary: see docs/reference/learn.md.
    """
    require_dolfinx()
    from duhem.fem.rve.run import provenance_of
    from duhem.jobs.course import Course
    from duhem.jobs.learn_part import Part
    from duhem.jobs.teacher import CellSource

    comm, output = world(), Path(output)
    with threadpool_limits(1):
        source = CellSource(comm, case, size)
        with together(comm):
            goal = _Goal.parse({"target": target, "minutes": minutes, "seed": seed}, "learn")
            limit = error_limit(max_error, "learn")
            if output.suffix.lower() != ".onnx":
                raise InputError(f"{output}: a model's name must end in .onnx.")
        cell = source.read()
        others = source.others(cell) if scatter else {}
        part = None if for_case is None else Part(comm, Path(for_case), output)
        on_root(comm, lambda: _guard(output, cell.sources + (part.sources if part else [])))
        origin = provenance_of(cell, None) | {"source": _SOURCE}
        inputs = digest(*(origin[key] for key in _DECISIVE), seed, part and part.inputs)
        unit = common_unit({k: v.program.record.unit for k, v in cell.phases.items()}, cell.name)

        with Ledger(comm, unfinished(output) / f"learn-{inputs[:16]}").opened() as ledger:
            course = Course(comm, cell, ledger, goal.target, 60 * goal.minutes, seed, progress)
            run, test, stopped = course.follow()

            def all_data() -> Dataset:
                data = concatenate([course.data, test])
                return replace(data, provenance=origin, stress_unit=unit)

            def write(run: Run, path: Path, limit: float = float("inf")) -> dict[str, Any]:
                given = course, run, all_data(), path, limit, output.with_suffix(".h5"), seed
                return on_root(comm, lambda: _publish(*given, report=path == output))

            in_part = None
            if part:
                run, in_part = part.teach(course, run, write)
            spread = course.teacher.scatter(others) if scatter else None
            summary = write(run, output, limit)
            on_root(comm, lambda: write_dataset(all_data(), output.with_suffix(".h5")))
            if summary["deviatoric_error"] <= goal.target:
                stopped = in_part["stopped"] if in_part else "target"
            elif stopped == "target":
                # Learning the part has cost the model its target on other paths.
                stopped = "model"
            summary |= {
                "case": cell.name,
                "data": str(output.with_suffix(".h5")),
                "paths": len(course.data.paths) + len(test.paths),
                "target": goal.target,
                "reached": stopped == "target",
                "stopped": stopped,
                "rounds": ledger.entries.rounds,
                "part": in_part,
                "scatter": spread,
                "resumed": ledger.resumed,
                "ranks": comm.size,
                "rve_seconds": ledger.entries.rve_seconds,
                "seconds": ledger.seconds(),
            }
            if stopped != "budget":
                ledger.discard()
    progress(1, f"error {summary['deviatoric_error']:.2f} %")
    return summary


def _guard(output: Path, inputs: list[Path]) -> None:
    """A dataset of `duhem rve` may have taken days, so only one of `learn` is replaced."""
    guard([output], [data := output.with_suffix(".h5"), *report_files(output, False)], inputs)
    if data.exists() and read_dataset(data).provenance.get("source") != _SOURCE:
        raise InputError(
            f"{data}: `duhem learn` did not make this dataset, and would replace it. Move it, or "
            "name another output."
        )


def _publish(
    course: "Course",
    run: Run,
    data: Dataset,
    path: Path,
    limit: float,
    name: Path,
    seed: int,
    report: bool,
) -> dict[str, Any]:
    """The last paths of `data`, which the course has not trained on, give the errors."""
    held = list(range(count := len(course.data.paths), len(data.paths)))
    parts = Split(data.select(range(count)), data.select(held), held)
    sources = Sources([(str(name), data)], [], SourceOptions.model_validate({}), None, [])
    settings = Options.model_validate({"seed": seed})
    publication = Publication(
        sources, parts, measure(parts.training), settings, None, limit, report
    )
    return publication.write(run, course.student.program(run, parts.training), path, lambda: None)
