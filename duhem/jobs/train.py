"""Training a model from files."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from duhem.base.arrays import Array
from duhem.base.errors import InputError, WorkError
from duhem.base.files import PathLike
from duhem.base.outputs import guard, is_own
from duhem.base.parallel import Comm, Progress, on_root, silent, together, world
from duhem.export.file.model import read_model, write_model
from duhem.export.runtimes.native import Native
from duhem.jobs.checkpoint import Checkpoint
from duhem.material.data.coupons.coupon import Coupon
from duhem.material.data.coupons.options import SourceOptions
from duhem.material.data.dataset import Dataset
from duhem.material.data.scales import Scales, measure
from duhem.material.data.temperatures import of_sweeps
from duhem.material.equations.program import Program
from duhem.material.record.mechanisms import in_words
from duhem.material.record.record import Provenance, Record, SourceFile
from duhem.material.record.verdict import MAX_ERROR, MEASURES, error_limit, worst
from duhem.material.training.assessment import Assessment
from duhem.material.training.further import WarmStart, contents, never_seen, trained_on
from duhem.material.training.options import Options
from duhem.material.training.scoring.diagnosis import diagnosis
from duhem.material.training.selection.evidence import allowed_flow
from duhem.material.training.sizing import AutoOptions, parse_options, smallest_run
from duhem.material.training.sources import Source, Sources
from duhem.material.training.split import Split
from duhem.material.training.trainer import Run, Trainer

_MOST_DIGESTS = 10_000
"""Of the training paths that a model file remembers."""


def train(
    data: Source | Sequence[Source],
    output: PathLike,
    *,
    validate: Source | Sequence[Source] = (),
    start_from: PathLike | None = None,
    max_error: float = MAX_ERROR,
    report: bool = True,
    progress: Progress = silent,
    announce: Callable[[str], None] = lambda text: None,
    comm: Comm = None,
    **options: Any,
) -> dict[str, Any]:
    """Train a model on datasets and coupon tests, and write it to the `.onnx` file `output`.

    The options are those of `duhem train`, such as `framework`, `minutes` and `poisson`. The errors
    are measured on `validate` or, without it, on a fifth of the paths. The same call resumes an
    interrupted one. Before training starts, `announce` is told how each coupon test was understood.

    If an error is above `max_error`, in percent, WorkError says what the misfit looks like, and no
    model is written. The page beside `output` is written either way, unless `report` is false.

    `start_from` names a model to train further, which may be `output` too. Then only the paths that
    it held out are held out.

    Collective on `comm`, by default all ranks: they share out the paths, and all return the same
    summary, which docs/reference/training.md describes.
    """
    comm, output = world() if comm is None else comm, Path(output)

    def split(thin: bool) -> Split:
        return earlier.split(sources, thin) if earlier else sources.split(settings.seed, thin)

    with together(comm):
        limit = error_limit(max_error, "train")
        earlier = None if start_from is None else WarmStart.of(read_model(start_from), start_from)
        options = earlier.options(options) if earlier else options
        reading = {k: options.pop(k) for k in SourceOptions.model_fields if k in options}
        settings = earlier.marked(parse_options(options)) if earlier else parse_options(options)
        if output.suffix.lower() != ".onnx":
            raise InputError(f"{output}: a model's name must end in .onnx.")
        sources = Sources.read(data, validate, SourceOptions.parse(reading, "train"), announce)
        parts = split(thin=True)
        scales = _scales(sources, parts.training, settings)
        beside = report_files(output, bool(sources.coupons)) if report else []
        guard([output], beside, sources.files)
        checkpoint = Checkpoint.of(output, parts.training, settings, scales)
        resumed = checkpoint.load()
        given = earlier.run(sources, parts.training, scales, announce) if earlier else None

    def save(run: Run, weights: dict[str, Array]) -> None:
        on_root(comm, lambda: checkpoint.save(run, weights))

    # The matrices are small, so the cores do better on separate paths.
    with threadpool_limits(1):
        trainer = Trainer(parts.training, settings, Native, comm, progress)
        run = resumed or given or trainer.start(scales)
        sizes = isinstance(settings, AutoOptions) and not resumed
        if sizes and run.program.record.form.symmetry == "isotropic":
            run = smallest_run(run, parts.training, settings, scales, Native, comm, progress)
        program = trainer.finish(run, save)

    def publish() -> dict[str, Any]:
        publication = Publication(
            sources, split(thin=False), scales, settings, earlier, limit, report
        )
        summary = publication.write(
            run, program, output, lambda: checkpoint.save(run, program.weights, now=True)
        )
        checkpoint.remove()
        return summary | {"resumed": resumed is not None}

    summary = on_root(comm, publish)
    progress(1, f"error {summary.get('error', 0):.2f} %")
    return summary


@dataclass(frozen=True)
class Publication:
    """What it takes to score a trained model, and to write it with its range and its report."""

    sources: Sources
    parts: Split
    scales: Scales
    settings: Options
    earlier: WarmStart | None
    limit: float
    """The largest error of a model that is written."""
    report: bool

    def write(
        self, run: Run, program: Program, output: Path, keep: Callable[[], None]
    ) -> dict[str, Any]:
        """Return the summary. After a poor fit, `keep` the work and raise WorkError."""
        sources, parts, earlier, limit = self.sources, self.parts, self.earlier, self.limit
        isotropic = (
            earlier.record.fit.isotropy_given if earlier else self.settings.symmetry == "isotropic"
        )
        seen = trained_on(parts, earlier)
        unseen = not (sources.validation and parts.held_out and seen & contents(parts.held_out))
        assessed = Assessment.of(program, parts, sources, self.scales, isotropic, Native, unseen)
        record = _finished(assessed, run, earlier, min(limit, MAX_ERROR))
        summary = record.as_json() | {"found": in_words(record.form.mechanisms, record.form.flow)}
        if accepted := worst(summary) <= limit:
            origin = _provenance(self.settings, sources, run, never_seen(parts, earlier), seen)
            write_model(
                replace(assessed.program, record=replace(record, provenance=origin)), output
            )
        else:
            keep()
        if self.report:
            # Matplotlib takes a second to load, which one rank should pay.
            from duhem.reports.fit import write_report

            summary |= write_report(output, assessed, summary, accepted)
        if not accepted:
            raise WorkError(_poor_fit(output, summary, limit))
        return summary | {
            "output": str(output),
            "rate_independent": program.rate_independent,
            "trained_further": earlier is not None,
            "seconds": run.seconds,
        }


def _finished(assessed: Assessment, run: Run, earlier: WarmStart | None, limit: float) -> Record:
    """With the work that was done, and with what the misfit looks like if it is above `limit`."""
    record, search = assessed.record, run.search
    work = {"iterations": search.iterations, "converged": search.converged}
    record = replace(record, fit=record.fit.updated(weights=len(search.best), **work))
    if earlier and earlier.record.unit and not record.unit:
        record = replace(record, stress_unit=earlier.record.unit)
    return replace(record, fit=record.fit.updated(misfit=diagnosis(*assessed.parts, record, limit)))


def _provenance(
    settings: Options, sources: Sources, run: Run, held_out: list[str], seen: set[str]
) -> Provenance:
    counts = zip(sources.training, sources.path_counts(), strict=True)
    return Provenance(
        duhem=version("duhem"),
        options=settings.model_dump() | sources.options.model_dump(exclude_defaults=True),
        data=[SourceFile(file=Path(name).name, paths=count) for (name, _), count in counts],
        trained=run.trained,
        held_out=held_out,
        trained_on=sorted(seen)[:_MOST_DIGESTS],
    )


def _poor_fit(output: Path, summary: dict[str, Any], limit: float) -> str:
    found = " and ".join(
        f"{name} {summary[key]:.3g} %" for key, name in MEASURES.items() if key in summary
    )
    return "\n".join(
        [
            f"{output} was not written: the fit is poor, with {summary['error_kind']} {found}, "
            f"where --max-error allows {limit:g} %.",
            *summary["misfit"],
            *([f"The curves are in {summary['report']}."] if "report" in summary else []),
            "The work is kept. To have this model all the same, repeat the command with "
            f"--max-error {math.floor(worst(summary)) + 1}.",
        ]
    )


def report_files(model: Path, with_picture: bool) -> list[Path]:
    """Those that must be duhem's own if they exist. A page that is holds its picture too."""
    page, picture = (model.with_suffix(f".report.{kind}") for kind in ("html", "png"))
    return [page, picture] if with_picture and not is_own(page) else [page]


def _scales(sources: Sources, data: Dataset, settings: Options) -> Scales:
    names = ", ".join(name for name, _ in sources.training)
    if settings.state == "scalar" and data.only_coupons:
        raise InputError(
            f"{names}: scalar state follows the volume, which a coupon test does not measure. "
            "Use --state tensor."
        )
    if settings.symmetry == "general" and data.only_coupons:
        raise InputError(
            f"{names}: coupon tests in one direction cannot determine an anisotropic model. Add "
            "datasets in other directions, or drop --symmetry general."
        )
    if "visco" in settings.flow and data.time is None:
        raise InputError(
            f"{names}: {settings.flow} flow depends on rate, and there is no time. Add it, or drop "
            "--flow."
        )
    tests = [item for _, item in sources.training if isinstance(item, Coupon)]
    sweeps = [(float(one.temperature or 0), one.sweep) for one in tests if one.sweep]
    warmth, decades = of_sweeps(data, sweeps) if sweeps else (None, 0.0)
    try:
        allowed_flow(data)
        scales = measure(data, sources.poisson, warmth)
    except InputError as error:
        raise InputError(f"{names}: {error}") from None
    return replace(scales, decades=decades, linear=len(sweeps) == len(sources.training))
