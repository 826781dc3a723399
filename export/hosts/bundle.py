"""The files of an export. Of a model's own text, only its name and plain `Facts` reach them."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from duhem.base.outputs import MARK, atomic_write, guard
from duhem.base.units import common_unit
from duhem.export.compiler.stages import Code, generate
from duhem.export.compiler.tables import table_of
from duhem.export.compiler.templates import render
from duhem.export.hosts import abaqus, calculix
from duhem.export.hosts.example import example
from duhem.material.data.scales import Range
from duhem.material.equations import softening
from duhem.material.equations.program import Program
from duhem.material.laws import LAWS
from duhem.material.record.record import Record
from duhem.material.record.verdict import MEASURES, Facts

HOSTS = (abaqus.HOST, calculix.HOST)

_MARK = f"{MARK} export, which may write it again."
TOTALS = ("DISSIPATION", "RANGE_RATIO", "LEFT_RANGE")
"""The state variables that core.c keeps after the material's own."""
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
    inputs: list[str]
    """What the host must give at each point, besides F and dt."""
    symmetric: bool
    code: Code
    table: list[str]

    @property
    def loss(self) -> int:
        """Where its loss of strength is among the `variables`, or 0 if it cannot soften."""
        name = softening.NAME.upper()
        return self.variables.index(name) if name in self.variables else 0


def host_name(text: str) -> str:
    """A name that C, Abaqus and CalculiX all take."""
    name = "_".join(re.findall("[A-Z0-9]+", text.upper()))
    # Abaqus keeps the prefix ABQ_ for itself.
    return (name if re.match("(?!ABQ_)[A-Z]", name) else f"M_{name}")[:_LONGEST_NAME].rstrip("_")


def write_bundle(
    programs: Mapping[str, Program], folder: Path, inputs: list[Path]
) -> tuple[list[Exported], list[str]]:
    """Export materials, by their `host_name`. Returns them, and the names of the files."""
    unit = common_unit({name: each.record.unit for name, each in programs.items()}, "export")
    materials = [_exported(name, program) for name, program in programs.items()]
    first = next(iter(programs.values()))
    values = {
        "materials": materials,
        "example": example(first, _range(first.record)),
        "mark": _MARK + f" Stress is in {unit}." * bool(unit),
        "unit": unit,
        "totals": len(TOTALS),
        "cutback": CUTBACK,
        "localises": softening.LIMIT,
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
    record = program.record
    facts, kind = Facts.of(record), f"the law {record.law}" if record.law in LAWS else "learned"
    if record.architecture and record.architecture.state == "scalar":
        kind += " with scalar state, which is unfit for structures"
    for key, value in facts.errors.items():
        kind += f", {facts.error_kind} {MEASURES[key]} {value:.2f} %"
    code = generate(program, across=True)
    numbers = table_of(program, code.coefficients, code.of_points, across=True)
    table = [_literal(float(value)) for value in numbers]
    variables, inputs = [*program.state.names, *TOTALS], program.equations.inputs.names
    return Exported(name, kind, facts, variables, inputs, program.symmetric_tangent, code, table)


def _range(record: Record) -> Range | None:
    limits = {name: record.range.get(name, 0.0) for name in Range.__dataclass_fields__}
    return Range(**limits) if limits["shape"] > 0 else None


def _literal(value: float) -> str:
    return value.hex().replace("inf", "INFINITY").replace("nan", "NAN")
