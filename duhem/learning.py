"""Training a model from files."""

import os
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from duhem.checkpoint import Checkpoint
from duhem.export.model_file import write_model
from duhem.export.native import Native
from duhem.material.contract import Array
from duhem.material.dataset import Dataset
from duhem.material.dataset_io import read_dataset
from duhem.material.errors import InputError
from duhem.material.files import PathLike, require_writable
from duhem.material.parallel import Progress, on_root, silent, together, world
from duhem.material.program import Program
from duhem.material.replay import errors, replay
from duhem.material.scales import measure
from duhem.material.training.coverage import undetermined
from duhem.material.training.fit import Options, Run, Trainer
from duhem.material.training.split import Split, split

Source = PathLike | Dataset


def train(
    data: Source | Sequence[Source],
    output: PathLike,
    *,
    validate: Source | Sequence[Source] = (),
    progress: Progress = silent,
    **options: Any,
) -> dict[str, Any]:
    """Train a model on datasets, and write it to the `.onnx` file `output`.

    The options are those of `duhem train`: `framework`, `state`, `states`, `optimiser`, `minutes`
    and `seed`. The errors are measured on `validate` or, without it, on a fifth of the paths. The
    same call resumes an interrupted one.

    Collective under MPI: ranks share out the paths, and all return the same summary, which
    docs/training.md describes.
    """
    comm, output = world(), Path(output)
    with together(comm):
        settings = Options.parse(options, "train")
        if output.suffix.lower() != ".onnx":
            raise InputError(f"{output}: a model's name must end in .onnx.")
        files = _read(data)
        parts = split(files, _read(validate, required=False), settings.seed)
        try:
            scales = measure(parts.training)
        except InputError as error:
            raise InputError(f"{', '.join(name for name, _ in files)}: {error}") from None
        checkpoint = Checkpoint(require_writable(output), parts.training, settings)
        resumed = checkpoint.load()

    def save(run: Run, weights: dict[str, Array]) -> None:
        on_root(comm, lambda: checkpoint.save(run, weights))

    # The matrices are small, so the cores do better on separate paths.
    with threadpool_limits(1):
        trainer = Trainer(parts.training, settings, Native, comm, progress)
        run = resumed or trainer.start(scales)
        program = trainer.finish(run, save)

    def publish() -> dict[str, Any]:
        summary = program.description | _scores(program, parts)
        summary |= {
            "undetermined": undetermined(parts.training),
            "weights": len(run.search.best),
            "iterations": run.search.iterations,
            "converged": run.search.converged,
        }
        origin = {
            "duhem": version("duhem"),
            "options": settings.model_dump(),
            "data": [{"file": Path(name).name, "paths": len(part.paths)} for name, part in files],
            "trained": run.trained,
        }
        write_model(replace(program, description=summary | {"provenance": origin}), output)
        checkpoint.remove()
        return summary | {
            "output": str(output),
            "rate_independent": program.rate_independent,
            "resumed": resumed is not None,
            "seconds": run.seconds,
        }

    summary = on_root(comm, publish)
    progress(1, f"error {summary.get('error', 0):.2f} %")
    return summary


def _read(sources: Source | Sequence[Source], required: bool = True) -> list[tuple[str, Dataset]]:
    listed = [sources] if isinstance(sources, str | os.PathLike | Dataset) else list(sources)
    if required and not listed:
        raise InputError("train: there is no data. Name at least one dataset.")
    return [
        (f"dataset {number}", item)
        if isinstance(item, Dataset)
        else (str(item), read_dataset(item))
        for number, item in enumerate(listed, 1)
    ]


def _scores(program: Program, parts: Split) -> dict[str, Any]:
    material = Native(program)
    fit = errors(parts.training, replay(material, parts.training).S)
    held_out = parts.held_out
    return {
        **(fit if held_out is None else errors(held_out, replay(material, held_out).S)),
        "error_kind": "fit" if held_out is None else "held-out",
        "training_errors": fit,
        "training_paths": len(parts.training.paths),
        "held_out_paths": parts.held_out_paths,
    }
