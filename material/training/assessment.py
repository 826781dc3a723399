"""What trained weights are worth: their errors, and the range in which they can be trusted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from duhem.material.data.scales import Scales
from duhem.material.driving.coupon_response import Trial
from duhem.material.driving.mixed_control import elastic_constants
from duhem.material.equations.differentiable import Differentiable
from duhem.material.equations.program import Program
from duhem.material.record.record import Fit, Record
from duhem.material.training.coverage import undetermined
from duhem.material.training.range.limits import survey
from duhem.material.training.scoring.scores import Scored
from duhem.material.training.selection.evidence import allowed_flow
from duhem.material.training.sources import Sources
from duhem.material.training.split import Split

_GIVE = (
    "A strain is the crosshead's travel, which has the give of the machine in it: the elastic "
    "modulus may be far too low."
)


@dataclass(frozen=True)
class Assessment:
    material: Differentiable
    """With its range."""
    parts: tuple[Scored, Scored | None]
    """The training paths, and the held-out ones."""
    trials: list[Trial]
    """One for each coupon test."""
    record: Record
    """The material's, with its errors."""

    @property
    def program(self) -> Program:
        return self.material.program

    @classmethod
    def of(
        cls,
        program: Program,
        split: Split,
        sources: Sources,
        scales: Scales,
        isotropic: bool,
        compiler: Callable[[Program], Differentiable],
        unseen: bool,
    ) -> "Assessment":
        """`isotropic` is whether the user said that the material is.

        `unseen` is false if any of the paths that are only scored has shaped the weights after all.
        """
        data = split.training
        fit = Scored.of(compiler(program), data, sources.training, "fit")
        if program.depends_on_temperature and (known := data.temperature) is not None:
            program = program.noting(temperatures=(float(known.min()), float(known.max())))
        limits = survey(
            program,
            data,
            fit.response,
            scales,
            compiler,
            # A coupon's axis is no direction in the material.
            isotropic=isotropic or data.only_coupons,
            elastic=allowed_flow(data).kinds == ("elastic",),
        )
        material, held_out = compiler(limits.on(program)), None
        # The range is made to hold these paths.
        fit = replace(fit, response=replace(fit.response, in_range=fit.response.converged))
        if split.held_out is not None:
            files = sources.validation or sources.training
            held_out = Scored.of(material, split.held_out, files, "held-out" if unseen else "fit")
        scores = {
            **(held_out or fit).errors(),
            "error_kind": (held_out or fit).kind,
            "training_errors": fit.errors(),
            "training_paths": len(data.paths),
            "held_out_paths": split.held_out_paths,
            "files": fit.by_file() + (held_out.by_file() if held_out else []),
            "isotropy_given": isotropic,
            "undetermined": undetermined(data)
            + [_GIVE] * any(one.from_crosshead for one in sources.coupons),
        }
        trials = [Trial.of(material, coupon, sources.unit) for coupon in sources.coupons]
        if trials:
            kinds = sources.held_out(split.held_out_paths)
            scores["coupons"] = [
                _described(one, kind and unseen) for one, kind in zip(trials, kinds, strict=True)
            ]
        if scales.poisson is not None or data.only_coupons:
            scores["young"], found = elastic_constants(material)
            scores |= (
                {"poisson": sources.poisson}
                if scales.poisson is not None
                else {"found_poisson": found}
            )
        unit = sources.unit if sources.unit or trials else None
        record = replace(material.program.record, fit=Fit.model_validate(scores), stress_unit=unit)
        return cls(material, (fit, held_out), trials, record)


def _described(trial: Trial, held_out: bool) -> dict[str, Any]:
    kind = {"file": Path(trial.coupon.name).name, "error_kind": "held-out" if held_out else "fit"}
    return trial.coupon.summary() | kind | trial.errors()
