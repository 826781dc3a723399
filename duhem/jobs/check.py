"""`duhem check`: auditing a material against its guarantees."""

import os
from dataclasses import asdict, replace
from typing import Any

from duhem.base.errors import InputError
from duhem.base.files import PathLike
from duhem.export.runtimes.native import Native
from duhem.material.checks.audit import Finding, audit
from duhem.material.contract import Material
from duhem.material.data.scales import Range
from duhem.material.equations.expr import inputs, substitute
from duhem.material.equations.program import Program
from duhem.material.equations.step import Equations
from duhem.material.laws import LAWS
from duhem.material.record.record import Record
from duhem.material.record.verdict import MAX_ERROR, MEASURES, Facts, error_limit
from duhem.materials import load

_LAW_RANGE = {"shape": 0.03, "compression": -0.01, "expansion": 0.01, "rate": 1, "duration": 100}
"""Stands in for the range of a classical law, and for the times of a rate-independent model."""


def check(
    model: PathLike | Material, *, seed: int = 0, max_error: float = MAX_ERROR
) -> dict[str, Any]:
    """Audit a model file, a law's TOML file or any `Material` on seeded random paths.

    The result has `passed`, and one entry in `checks` for each row of docs/reference/training.md's
    table. A model fails if an error of its training is above `max_error`, in percent.
    """
    if seed < 0:
        raise InputError(f"The seed is {seed}. It must not be negative.")
    limit = error_limit(max_error, "check")
    other = equilibrium = None
    if isinstance(model, str | os.PathLike):
        native, other = load(model), load(model, "onnxruntime")
        model, equilibrium = native, _equilibrium(native.program)
    record = Record.of(model)
    covered = Range(**{k: record.range.get(k, v) for k, v in _LAW_RANGE.items()})
    law = LAWS.get(record.law or "")
    isotropic = (
        law.isotropic
        if law
        else not record.architecture or record.architecture.symmetry == "isotropic"
    )
    # An expansion that was given along three axes has components.
    isotropic &= "THERMAL_STRAIN_11" not in getattr(model, "state_names", ())
    facts = Facts.of(record)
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
    fresh = inputs("state", program.state.size)
    equations = Equations.hyperelastic(substitute(energy, fresh, 0 * fresh))
    equations = replace(equations, inputs=program.equations.inputs)
    return Native(Program(equations, program.weights, True, True))
