"""`duhem compare`: every framework on the same paths, over several seeds."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from duhem.base.arrays import Indices
from duhem.base.errors import InputError, WorkError
from duhem.base.files import PathLike
from duhem.base.outputs import atomic_write, copy, guard
from duhem.base.parallel import Comm, Progress, on_root, silent, together, world
from duhem.base.resume import digest
from duhem.base.settings import Settings
from duhem.jobs.train import train
from duhem.material.data.dataset import Dataset
from duhem.material.frameworks import FRAMEWORKS
from duhem.material.pooling import read_joined
from duhem.material.training.coverage import undetermined
from duhem.material.training.options import Options
from duhem.material.training.ranking import (
    LEAST_PATHS,
    Parts,
    Row,
    best_run,
    recommend,
    scores,
    update_seconds,
)
from duhem.material.training.sizing import parse_options
from duhem.materials import load

VERSION = 1
_REPORT, _SUMMARY, _MODEL = "report.html", "comparison.json", "recommended.onnx"
_KEPT = (
    "flow",
    "state",
    "states",
    "symmetry",
    "shared",
    "lattice",
    "surface",
    "mechanisms",
    "weights",
    "iterations",
    "converged",
)


class _Plan(Settings):
    frameworks: list[str] = Field(min_length=1)
    seeds: int = Field(ge=1, le=100)


@dataclass(frozen=True)
class _Job:
    framework: str
    seed: int
    parts: Parts
    model: Path


def compare(
    data: PathLike | Dataset,
    output: PathLike,
    *,
    seeds: int = 3,
    frameworks: Sequence[str] = tuple(FRAMEWORKS),
    plane: str | None = None,
    temperature_unit: str | None = None,
    progress: Progress = silent,
    **options: Any,
) -> dict[str, Any]:
    """Train each framework on the same splits of a dataset, and recommend one.

    The folder `output` gets report.html, recommended.onnx, every model, and comparison.json, which
    is also what is returned. The options are `state`, `states`, `symmetry`,
    `optimiser`, `minutes`, `iterations` and `seed`, as in `train`. The same call resumes an
    interrupted one. See docs/reference/compare.md.

    Collective under MPI: ranks share out the trainings, and all return the same summary.
    """
    comm, folder = world(), Path(output)
    with together(comm):
        plan = _Plan.parse({"frameworks": frameworks, "seeds": seeds}, "compare")
        if "framework" in options:
            raise InputError("compare: it trains several frameworks. List them in `frameworks`.")
        names = list(dict.fromkeys(plan.frameworks))
        for framework in names:
            settings = _settings(options | {"framework": framework})
        name = "the dataset" if isinstance(data, Dataset) else str(data)
        paths, usable = _read(name, data, plane=plane, temperature_unit=temperature_unit)
        results = [folder / result for result in (_REPORT, _SUMMARY, _MODEL)]
        guard(beside=results, inputs=[] if isinstance(data, Dataset) else [data])
    place, first = folder / "models" / _digest(paths, settings), settings.seed
    jobs = [
        _Job(framework, seed, Parts.of(usable, first, seed), place / f"{framework}-{seed}.onnx")
        for seed in range(first, first + plan.seeds)
        for framework in names
    ]
    pending = on_root(comm, lambda: [job for job in jobs if not job.model.exists()])
    _train_all(comm, name, paths, pending, options, progress)

    def publish() -> dict[str, Any]:
        # Matplotlib takes a second to load, which one rank should pay.
        from duhem.reports.compare import write_report

        progress(1, "writing the report")
        runs, test = [_row(job, paths) for job in jobs], jobs[0].parts.test
        verdict = recommend(runs)
        best = {each: best_run(runs, each, verdict["measure"]) for each in names}
        summary = verdict | {
            "version": VERSION,
            "data": Path(name).name,
            "output": str(folder),
            "report": str(folder / _REPORT),
            "model": str(folder / _MODEL),
            "paths": {part: len(chosen) for part, chosen in vars(jobs[0].parts).items()},
            "test_paths": test.tolist(),
            "undetermined": undetermined(paths),
            "frameworks": {each: _overall(runs, best[each], paths.select(test)) for each in names},
            "runs": runs,
            "resumed_runs": len(jobs) - len(pending),
            "ranks": comm.size,
        }
        write_report(folder / _REPORT, summary, best, paths.select(test))
        copy(Path(best[verdict["recommended"]]["model"]), folder / _MODEL)
        with atomic_write(folder / _SUMMARY) as temporary:
            temporary.write_text(json.dumps(summary, indent=1), "utf-8")
        return summary

    return on_root(comm, publish)


def _settings(options: dict[str, Any]) -> Options:
    try:
        return parse_options(options)
    except InputError as error:
        raise InputError("compare:" + str(error).removeprefix("train:")) from None


def _read(name: str, data: PathLike | Dataset, **options: Any) -> tuple[Dataset, Indices]:
    """The dataset, and the positions of its paths that have a stress."""
    paths = data if isinstance(data, Dataset) else read_joined(data, **options)
    stressed = np.nan_to_num(paths.S).any(axis=1) & ~paths.coupon_rows
    usable = np.flatnonzero([stressed[rows].any() for rows in paths.paths])
    if len(usable) < LEAST_PATHS:
        raise InputError(
            f"{name}: a comparison needs {LEAST_PATHS} or more paths of F with a stress, and this "
            f"has {len(usable)}. Add paths, or run `duhem train --validate` with each --framework."
        )
    return paths, usable


def _digest(data: Dataset, settings: Options) -> str:
    """Of all that the models depend on, so that a run never resumes onto other inputs."""
    return digest(
        version("duhem"),
        settings.identity("framework"),
        settings.given_states,
        *data.defining_bytes(),
    )[:12]


@contextmanager
def _team(comm: Comm, teams: int) -> Iterator[Comm]:
    if teams == 1:
        yield comm
        return
    team = comm.Split(comm.rank % teams)
    yield team
    team.Free()


def _train_all(
    comm: Comm,
    name: str,
    data: Dataset,
    jobs: list[_Job],
    options: dict[str, Any],
    progress: Progress,
) -> None:
    """Separate trainings scale best, so ranks join in one only if there are more ranks."""
    teams = max(1, min(comm.size, len(jobs)))
    mine = jobs[comm.rank % teams :: teams]
    with _team(comm, teams) as team, together(comm):
        for number, job in enumerate(mine):
            label = f"{job.framework}, seed {job.seed}"

            def report(part: float, status: str, done: int = number, label: str = label) -> None:
                progress((done + part) / len(mine), f"{label}: {status}")

            training, validation = map(data.select, (job.parts.training, job.parts.validation))
            chosen: dict[str, Any] = options | {"framework": job.framework, "seed": job.seed}
            # A poor model is a result here, and the comparison has a report of its own.
            chosen |= {"max_error": np.inf, "report": False}
            try:
                train(
                    training, job.model, validate=validation, progress=report, comm=team, **chosen
                )
            except InputError as error:
                raise InputError(str(error).replace("dataset 1", name, 1)) from None
            except WorkError as error:
                raise WorkError(f"{name}, {label}: {error} Finished models are kept.") from None


def _row(job: _Job, data: Dataset) -> Row:
    model = load(job.model)
    return {
        "framework": job.framework,
        "seed": job.seed,
        "model": str(job.model),
        **{key: value for key, value in model.description.items() if key in _KEPT},
        "validation_paths": job.parts.validation.tolist(),
        **scores(model, data, job.parts),
    }


def _overall(runs: list[Row], best: Row, test: Dataset) -> dict[str, Any]:
    """A framework's means over the seeds, and the cost of its best model."""
    own, model = [run for run in runs if run["framework"] == best["framework"]], load(best["model"])

    def means(part: str) -> dict[str, float]:
        keys = [key for key in best[part] if all(key in run[part] for run in own)]
        return {key: float(np.mean([run[part][key] for run in own])) for key in keys}

    return {part: means(part) for part in ("training", "validation", "test")} | {
        "best_seed": best["seed"],
        "symmetric_tangent": model.symmetric_tangent,
        "update_microseconds": 1e6 * update_seconds(model, test),
    }
