"""One material, as the templates of an export read it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from duhem.base.arrays import Array
from duhem.export.compiler.stages import Code, generate
from duhem.export.compiler.tables import table_of
from duhem.export.hosts.moduli import Moduli, moduli_of
from duhem.export.runtimes.onnx import OnnxRuntime
from duhem.material.contract import usual_temperature
from duhem.material.equations import softening
from duhem.material.equations.program import Program
from duhem.material.equations.variables import START_TEMPERATURE, TEMPERATURE
from duhem.material.laws import LAWS
from duhem.material.record.verdict import MEASURES, Facts

TOTALS = ("HOST_EXPANSION", "DISSIPATION", "RANGE_RATIO", "LEFT_RANGE")
"""The state variables that the core keeps after the material's own."""


@dataclass(frozen=True)
class Kernel:
    code: Code
    table: list[str]


class Exported:
    def __init__(self, name: str, program: Program) -> None:
        self.name, self.program, self.symmetric = name, program, program.symmetric_tangent
        self.facts, self.variables = Facts.of(program.record), [*program.state.names, *TOTALS]
        self.inputs = program.equations.inputs.names
        """What the host must give at each point, besides F and dt."""
        self.temperature = _place(self.inputs, TEMPERATURE.name, -1)
        self.loss = _place(self.variables, softening.NAME, 0)
        self.start = _place(self.variables, START_TEMPERATURE.name, 0) * program.expands
        self.runtime = OnnxRuntime(program)
        """It needs no compiler, and shares no generated code with the export."""
        self.usual_temperature = usual_temperature(self.runtime)

    @property
    def kind(self) -> str:
        """In words, with a learned model's error."""
        record = self.program.record
        kind = f"the law {record.law}" if record.law in LAWS else "learned"
        if record.architecture and record.architecture.state == "scalar":
            kind += " with scalar state, which is unfit for structures"
        for key, value in self.facts.errors.items():
            kind += f", {self.facts.error_kind} {MEASURES[key]} {value:.2f} %"
        return kind

    @property
    def usual_inputs(self) -> dict[str, Array]:
        declared = self.program.equations.inputs.variables
        zeros = {one.name: np.zeros(one.size if one.components else ()) for one in declared}
        return zeros | {TEMPERATURE.name: np.array(self.usual_temperature)}

    @cached_property
    def moduli(self) -> Moduli:
        return moduli_of(self.runtime, self.usual_inputs)

    @cached_property
    def across(self) -> Kernel:
        """For one point at a time, with the lanes across any points of its own."""
        return self._kernel(across=True)

    @cached_property
    def batched(self) -> Kernel:
        """For one point in each lane."""
        return self._kernel(across=False) if self.program.assembly else self.across

    def _kernel(self, across: bool) -> Kernel:
        code = generate(self.program, across=across)
        numbers = table_of(self.program, code.coefficients, code.of_points, across)
        return Kernel(code, [_literal(float(value)) for value in numbers])


def _place(names: list[str], name: str, absent: int) -> int:
    return names.index(name.upper()) if name.upper() in names else absent


def _literal(value: float) -> str:
    return value.hex().replace("inf", "INFINITY").replace("nan", "NAN")
