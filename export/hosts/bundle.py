"""The files of an export. Of a model's own text, only its name and plain `Facts` reach them."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from duhem.base.outputs import MARK, atomic_write, guard
from duhem.base.units import common_unit
from duhem.export.compiler.stages import Code, generate
from duhem.export.compiler.templates import render
from duhem.export.hosts import abaqus, calculix
from duhem.export.hosts.example import example
from duhem.export.hosts.variables import TALLIES, state_variables
from duhem.material.data.scales import Range
from duhem.material.equations.expr import evaluate
from duhem.material.equations.monitor import PREFIX
from duhem.material.equations.program import Program
from duhem.material.laws import LAWS
from duhem.material.verdict import MEASURES, Facts

HOSTS = (abaqus.HOST, calculix.HOST)

_MARK = f"{MARK} export, which may write it again."
CUTBACK = 0.25
"""The share of a failed increment that a host is asked to try."""

_LONGEST_NAME = 60


@dataclass(frozen=True)
class Exported:
    name: str
    kind: str
    """In words, with a learned model's error."""
    facts: Facts
    variables: list[str]
    symmetric: bool
    code: Code
    table: list[str]


def host_name(text: str) -> str:
    """A name that C, Abaqus and CalculiX all take."""
    name = "_".join(re.findall("[A-Z0-9]+", text.upper()))
    # Abaqus keeps the prefix ABQ_ for itself.
    return (name if re.match("(?!ABQ_)[A-Z]", name) else f"M_{name}")[:_LONGEST_NAME].rstrip("_")


def write_bundle(
    programs: Mapping[str, Program], folder: Path, inputs: list[Path]
) -> tuple[list[Exported], list[str]]:
    """Export materials, by their `host_name`. Returns them, and the names of the files."""
    unit = common_unit({name: each.description for name, each in programs.items()}, "export")
    materials = [_exported(name, program) for name, program in programs.items()]
    first = next(iter(programs.values()))
    values = {
        "materials": materials,
        "example": example(first, _range(first)),
        "mark": _MARK + f" Stress is in {unit}." * bool(unit),
        "unit": unit,
        "tallies": len(TALLIES),
        "cutback": CUTBACK,
        "hosts": HOSTS,
    }
    texts = {name: render(name, __package__, **values) for name in ("duhem.h", "README.md")}
    for host in HOSTS:
        for name in host.files:
            texts[name] = render(f"{host.folder}/{name}", __package__, **values, **host.values)

    guard(beside=[folder / name for name in texts], inputs=inputs)
    # No file is replaced until all are written.
    with ExitStack() as stack:
        for name, text in texts.items():
            temporary = stack.enter_context(atomic_write(folder / name))
            temporary.write_text(text, encoding="utf-8")
            if name.endswith(".sh"):
                temporary.chmod(0o755)
    return materials, list(texts)


def _exported(name: str, program: Program) -> Exported:
    facts = Facts.of(program.description)
    kind = next((f"the law {n}" for n in LAWS if n == program.description.get("law")), "learned")
    if program.description.get("state") == "scalar":
        kind += " with scalar state, which is unfit for structures"
    for key, value in facts.errors.items():
        kind += f", {facts.error_kind} {MEASURES[key]} {value:.2f} %"
    code = generate(program.equations, program.watch)
    table = [_literal(float(value)) for value in evaluate(code.coefficients, program.weights)]
    variables = state_variables(program)
    return Exported(name, kind, facts, variables, program.symmetric_tangent, code, table)


def _range(program: Program) -> Range | None:
    """From the weights, which unlike the description are known to be numbers."""

    def limit(name: str) -> float:
        # A model file with no `range_state` has them under the second name.
        names = (PREFIX + name, f"range.{name}")
        return float(np.sum(next((program.weights[k] for k in names if k in program.weights), 0)))

    limits = {name: limit(name) for name in Range.__dataclass_fields__}
    return Range(**limits) if limits["shape"] > 0 else None


def _literal(value: float) -> str:
    return value.hex().replace("inf", "INFINITY").replace("nan", "NAN")
