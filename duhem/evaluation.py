"""Trying a material: on recorded paths, and against its guarantees."""

import os
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from duhem.export.native import Native
from duhem.export.runtime import Runtime
from duhem.export.tensile import Tensile
from duhem.material.audit import Finding, audit
from duhem.material.contract import Material
from duhem.material.coupons.coupon import Coupon
from duhem.material.coupons.reading import read_data
from duhem.material.coupons.scoring import Trial
from duhem.material.dataset import Dataset, schedule
from duhem.material.dataset_io import require_output, write_dataset
from duhem.material.errors import InputError, WorkError
from duhem.material.files import PathLike
from duhem.material.laws import LAWS
from duhem.material.program import Equations, Program, symmetry_of
from duhem.material.replay import Response, errors, replay
from duhem.material.scales import Range
from duhem.material.units import stated_unit
from duhem.material.verdict import MAX_ERROR, MEASURES, Facts, error_limit
from duhem.materials import load, load_program

_LAW_RANGE = {"shape": 0.03, "compression": -0.01, "expansion": 0.01, "rate": 1, "duration": 100}
"""Stands in for the range of a classical law, and for the times of a rate-independent model."""


def predict(
    model: PathLike, data: PathLike, output: PathLike, *, runtime: str = "native", **options: Any
) -> dict[str, Any]:
    """Replay the loading in `data` through `model`, and write the response as a dataset.

    The measured stress gives `error` and `deviatoric_error`, in percent, and a coupon test's start
    and signs. The options are those that docs/coupons.md gives for reading a coupon test.
    """
    measured, material = read_data(data, **options), load(model, runtime)
    if measured.time is None and not material.rate_independent:
        raise InputError(f"{data}: it has no time, and {model} depends on rate. Add a time column.")
    require_output(output, [model, data])
    if measured.time is None:
        material = load_program(material.program.without_clock(), runtime)
    if isinstance(measured, Coupon):
        fast = Tensile(material.program) if isinstance(material, Native) else material
        trial = Trial.of(fast, measured, stated_unit(material.description))
        loading, response = replace(measured.dataset(), time=measured.time), trial.response
        extra = {"stress": measured.sign * trial.stress + 0.0}
        results = {"coupon": measured.summary(), **trial.errors()}
    else:
        measured = measured.in_unit(stated_unit(material.description), data)
        loading, response = measured, replay(material, measured)
        if not response.converged.all():
            row = np.argmin(response.converged)
            raise WorkError(f"{data}, row {row + 1}: {model} could not follow this step.")
        extra, results = {}, dict(errors(measured, response.S))
    write_dataset(_predicted(loading, response, material, Path(data).name), output, **extra)
    return {
        "output": str(output),
        "rows": len(loading),
        "paths": len(loading.paths),
        "out_of_range_rows": int(np.count_nonzero(~response.in_range)),
        "out_of_range_causes": _causes(material, loading, response),
        **results,
    }


def _causes(material: Runtime, loading: Dataset, response: Response) -> dict[str, int]:
    """How many of the rows outside the range have left it in each way."""
    outside, counts = ~response.in_range, Counter[str]()
    paths = [rows for rows in loading.paths if outside[rows].any()]
    state = material.initial_state(len(paths))
    for rows in schedule(paths):
        state = material.update(response.F[rows], state[: len(rows)], loading.dt[rows], False).state
        counts.update({k: int(v[outside[rows]].sum()) for k, v in material.causes(state).items()})
    return dict(+counts)


def _predicted(loading: Dataset, response: Response, material: Runtime, name: str) -> Dataset:
    return replace(
        loading,
        F=response.F,
        S=response.S,
        energy=response.energy,
        dissipation=response.dissipation,
        rate_independent=material.rate_independent,
        stress_unit=stated_unit(material.description),
        provenance={"material": material.description, "loading": name},
    )


def check(
    model: PathLike | Material, *, seed: int = 0, max_error: float = MAX_ERROR
) -> dict[str, Any]:
    """Audit a model file, a law's TOML file or any `Material` on seeded random paths.

    The result has `passed`, and one entry in `checks` for each row of docs/training.md's table. A
    model fails if an error of its training is above `max_error`, in percent.
    """
    if seed < 0:
        raise InputError(f"The seed is {seed}. It must not be negative.")
    limit = error_limit(max_error, "check")
    other = equilibrium = None
    if isinstance(model, str | os.PathLike):
        native, other = load(model), load(model, "onnxruntime")
        model, equilibrium = native, _equilibrium(native.program)
    description = getattr(model, "description", {})
    covered = Range(**{k: description.get("range", {}).get(k, v) for k, v in _LAW_RANGE.items()})
    law = LAWS.get(description.get("law", ""))
    isotropic = law.isotropic if law else symmetry_of(description) == "isotropic"
    facts = Facts.of(description)
    meaning = f"% on the {'training' if facts.error_kind == 'fit' else 'held-out'} paths"
    findings = [
        *(
            Finding(MEASURES[k], value, limit, value <= limit, meaning)
            for k, value in facts.errors.items()
        ),
        *audit(model, covered, seed, other, equilibrium, isotropic),
    ]
    return {
        "passed": all(finding.passed is not False for finding in findings),
        **facts.model_dump(exclude_none=True),
        "range": asdict(covered),
        "checks": [asdict(finding) for finding in findings],
    }


def _equilibrium(program: Program) -> Material | None:
    """The hyperelastic material of a learned model's equilibrium energy."""
    if not (energy := program.equations.equilibrium_energy):
        return None
    equations = Equations.hyperelastic(energy)
    return Native(Program(equations, program.weights, True, True))
