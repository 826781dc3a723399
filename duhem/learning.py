"""Training a model from files."""

from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from duhem.checkpoint import Checkpoint
from duhem.export.model_file import write_model
from duhem.export.tensile import Tensile
from duhem.further import Earlier, never_seen, with_range
from duhem.material.contract import Array, Material
from duhem.material.coupons.scoring import Trial
from duhem.material.coupons.uniaxial import young_modulus
from duhem.material.dataset import Dataset
from duhem.material.errors import InputError
from duhem.material.files import PathLike
from duhem.material.outputs import (
    guard,
    is_own,
)
from duhem.material.parallel import Comm, Progress, on_root, silent, together, world
from duhem.material.replay import comparable, errors, replay
from duhem.material.scales import Scales, measure, widened
from duhem.material.training.coverage import undetermined
from duhem.material.training.fit import Run, Trainer
from duhem.material.training.options import Options
from duhem.material.training.sources import Source, SourceOptions, Sources
from duhem.material.training.split import Split
from duhem.sizing import AutoOptions, parse_options, smallest_run


def train(
    data: Source | Sequence[Source],
    output: PathLike,
    *,
    validate: Source | Sequence[Source] = (),
    start_from: PathLike | None = None,
    progress: Progress = silent,
    announce: Callable[[str], None] = lambda text: None,
    comm: Comm = None,
    **options: Any,
) -> dict[str, Any]:
    """Train a model on datasets and coupon tests, and write it to the `.onnx` file `output`.

    The options are those of `duhem train`, such as `framework`, `minutes` and `poisson`. The errors
    are measured on `validate` or, without it, on a fifth of the paths. The same call resumes an
    interrupted one. Before training starts, `announce` is told how each coupon test was understood.

    `start_from` names a model to train further, which may be `output` too. Then only the paths that
    it held out are held out.

    Collective on `comm`, by default all ranks: they share out the paths, and all return the same
    summary, which docs/training.md describes.
    """
    comm, output = world() if comm is None else comm, Path(output)

    def split(thin: bool) -> Split:
        return earlier.split(sources, thin) if earlier else sources.split(settings.seed, thin)

    with together(comm):
        earlier = None if start_from is None else Earlier.read(start_from)
        options = earlier.options(options) if earlier else options
        reading = {k: options.pop(k) for k in SourceOptions.model_fields if k in options}
        settings = earlier.marked(parse_options(options)) if earlier else parse_options(options)
        if output.suffix.lower() != ".onnx":
            raise InputError(f"{output}: a model's name must end in .onnx.")
        sources = Sources.read(data, validate, SourceOptions.parse(reading, "train"), announce)
        parts = split(thin=True)
        scales = _scales(sources, parts.training, settings)
        guard([output], _reports(output) if sources.coupons else [], sources.files)
        checkpoint = Checkpoint(output, parts.training, settings, scales)
        resumed = checkpoint.load()
        given = earlier.run(sources, parts.training, scales, announce) if earlier else None

    def save(run: Run, weights: dict[str, Array]) -> None:
        on_root(comm, lambda: checkpoint.save(run, weights))

    # The matrices are small, so the cores do better on separate paths.
    with threadpool_limits(1):
        trainer = Trainer(parts.training, settings, Tensile, comm, progress)
        if resumed is None and isinstance(settings, AutoOptions):
            run = smallest_run(parts.training, settings, scales, Tensile, comm, progress)
        else:
            run = resumed or given or trainer.start(scales)
        program = trainer.finish(run, save)

    def publish() -> dict[str, Any]:
        material = Tensile(program)
        trials = [Trial.of(material, coupon, sources.unit) for coupon in sources.coupons]
        summary = program.description | _scores(material, whole := split(thin=False))
        summary |= {
            "undetermined": undetermined(parts.training),
            "weights": len(run.search.best),
            "iterations": run.search.iterations,
            "converged": run.search.converged,
        }
        if trials:
            summary |= _coupon_results(material, sources, trials, summary, scales)
        counts = zip(sources.training, sources.path_counts(), strict=True)
        origin = {
            "duhem": version("duhem"),
            "options": settings.model_dump() | sources.options.model_dump(exclude_defaults=True),
            "data": [{"file": Path(name).name, "paths": count} for (name, _), count in counts],
            "trained": run.trained,
            "held_out": never_seen(whole, earlier),
        }
        write_model(with_range(program, summary | {"provenance": origin}), output)
        checkpoint.remove()
        if trials:
            # Matplotlib takes a second to load, which only coupon tests should pay.
            from duhem.fit_report import write_report

            summary |= write_report(output, material, trials, summary)
        return summary | {
            "output": str(output),
            "rate_independent": program.rate_independent,
            "resumed": resumed is not None,
            "trained_further": earlier is not None,
            "seconds": run.seconds,
        }

    summary = on_root(comm, publish)
    progress(1, f"error {summary.get('error', 0):.2f} %")
    return summary


def _reports(model: Path) -> list[Path]:
    """Those that must be duhem's own if they exist. A page that is holds its picture too."""
    page, picture = (model.with_suffix(f".report.{kind}") for kind in ("html", "png"))
    return [page] if is_own(page) else [page, picture]


def _scales(sources: Sources, data: Dataset, settings: Options) -> Scales:
    names = ", ".join(name for name, _ in sources.training)
    if settings.state == "scalar" and not data.driven_paths:
        raise InputError(
            f"{names}: scalar state follows the volume, which a coupon test does not measure. "
            "Use --state tensor."
        )
    if settings.symmetry == "general" and not data.driven_paths:
        raise InputError(
            f"{names}: coupon tests in one direction cannot determine an anisotropic model. Add "
            "datasets in other directions, or drop --symmetry general."
        )
    try:
        return measure(data, sources.options.poisson)
    except InputError as error:
        raise InputError(f"{names}: {error}") from None


def _coupon_results(
    material: Material,
    sources: Sources,
    trials: list[Trial],
    summary: dict[str, Any],
    scales: Scales,
) -> dict[str, Any]:
    results: dict[str, Any] = {
        "stress_unit": sources.unit,
        "range": summary["range"],
        "coupons": [],
    }
    for trial, held_out in zip(trials, sources.held_out(summary["held_out_paths"]), strict=True):
        kind = {
            "file": Path(trial.coupon.name).name,
            "error_kind": "held-out" if held_out else "fit",
        }
        results["coupons"].append(trial.coupon.summary() | kind | trial.errors())
        if not held_out:
            results["range"] = widened(results["range"], trial.response.F)
    if scales.poisson is not None:
        results |= {"poisson": sources.options.poisson, "young": young_modulus(material)}
    return results


def _scores(material: Material, parts: Split) -> dict[str, Any]:
    def score(data: Dataset) -> dict[str, float]:
        return errors(data, comparable(data, replay(material, data)))

    fit, held_out = score(parts.training), parts.held_out
    return {
        **(fit if held_out is None else score(held_out)),
        "error_kind": "fit" if held_out is None else "held-out",
        "training_errors": fit,
        "training_paths": len(parts.training.paths),
        "held_out_paths": parts.held_out_paths,
    }
