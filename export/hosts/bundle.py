"""The files of an export. Of a model's own text, only its name and plain `Facts` reach them."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from duhem.export.codegen import Code, generate, render
from duhem.export.hosts.example import example
from duhem.export.hosts.variables import TALLIES, state_variables
from duhem.material.laws import LAWS
from duhem.material.outputs import MARK, guard, whole
from duhem.material.program import Program
from duhem.material.scales import Range
from duhem.material.symbolic import evaluate
from duhem.material.units import common_unit
from duhem.material.verdict import MEASURES, Facts
from duhem.material.watch import PREFIX

_MARK = f"{MARK} export, which may write it again."
CUTBACK = 0.25
"""The share of a failed increment that a host is asked to try."""
LOCAL_AXES = -1
"""The material constant by which an Abaqus deck says that its section is oriented."""
DEBIAN_PACKAGES = ("dpkg-dev", "gfortran", "libarpack2-dev", "liblapack-dev", "libspooles-dev")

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
        "local_axes": LOCAL_AXES,
        "debian_packages": DEBIAN_PACKAGES,
    }
    plain = ("umat.c", "duhem.h", "calculix.c", "build_calculix.sh", "README.md")
    texts = {name: render(f"hosts/{name}", **values) for name in plain}
    for host in ("abaqus", "calculix"):
        for part in ("material", "example"):
            texts[f"{host}_{part}.inp"] = render(f"hosts/{part}.inp", host=host, **values)

    guard(beside=[folder / name for name in texts], inputs=inputs)
    # No file is replaced until all are written.
    with ExitStack() as stack:
        for name, text in texts.items():
            temporary = stack.enter_context(whole(folder / name))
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
