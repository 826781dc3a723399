"""The job of the example decks, and its answers."""

from dataclasses import dataclass

import numpy as np

from duhem.export.runtimes.onnx import OnnxRuntime
from duhem.material.data.scales import Range
from duhem.material.equations.program import Program
from duhem.material.tensors import cauchy


@dataclass(frozen=True)
class Example:
    """Simple shear, there and back, each way in `duration`. Any other input is zero."""

    shear: float
    duration: float
    increments: int
    stresses: list[float]
    """The Cauchy shear stress at the end of each way."""


def example(program: Program, covered: Range | None, increments: int = 10) -> Example:
    """One that stays inside the range's strain and rate, in numbers that a deck holds exactly."""
    shear, duration = 0.02, 1.0
    if covered:
        shear = float(f"{covered.shape:.1e}")
        if covered.rate > 0 and covered.duration > 0:
            duration = float(f"{min(5 * shear / covered.rate, covered.duration / 2.2):.1e}")
    # This runtime needs no compiler, and shares no generated code with the export.
    material, stresses = OnnxRuntime(program), []
    F, state = np.eye(3)[None], material.initial_state(1)
    inputs = {
        one.name: np.zeros(one.size if one.components else ())
        for one in program.equations.inputs.variables
    }
    for way in (1, -1):
        for _ in range(increments):
            F[0, 0, 1] += way * shear / increments
            step = material.update(F, state, duration / increments, False, **inputs)
            state = step.state
        stresses.append(float(cauchy(F, step.S)[0, 0, 1]))
    return Example(shear, duration, increments, stresses)
