"""The job of the example decks, and its answers."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from duhem.base.arrays import Array
from duhem.export.runtimes.base import Runtime
from duhem.material.tensors import cauchy

_INCREMENTS, _FINE, _CYCLES = 10, 100, 2000


@dataclass(frozen=True)
class Example:
    """Simple shear of a unit cube, there and back, each way in `duration`."""

    increments: ClassVar[int] = _INCREMENTS
    corners: ClassVar[list[tuple[int, int, int]]] = [
        (x, y, z) for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))
    ]

    shear: float
    duration: float
    temperature: float | None
    """In the deck's unit. Any other input is zero."""
    density: float
    """With it, an explicit code takes a few thousand steps."""
    stresses: list[float]
    """The Cauchy shear stress at the end of each way."""
    fine_stresses: list[float]
    """The same after many small steps."""


def example(
    material: Runtime, inputs: dict[str, Array], zero: float, wave_modulus: float
) -> Example:
    """One that stays inside the range's strain and rate, in numbers that a deck holds exactly."""
    shear, duration, covered = 0.02, 1.0, material.program.record.range
    if covered.get("shape", 0) > 0:
        shear = float(f"{covered['shape']:.1e}")
        if covered.get("rate", 0) > 0 and covered.get("duration", 0) > 0:
            duration = float(f"{min(5 * shear / covered['rate'], covered['duration'] / 2.2):.1e}")
    temperature = None
    if material.depends_on_temperature:
        temperature = round(float(inputs["temperature"]) - zero, 2)
        inputs = inputs | {"temperature": np.array(temperature + zero)}

    def answers(increments: int) -> list[float]:
        F, state, stresses = np.eye(3)[None], material.initial_state(1), []
        for way in (1, -1):
            for _ in range(increments):
                F[0, 0, 1] += way * shear / increments
                step = material.update(F, state, duration / increments, False, **inputs)
                state = step.state
            stresses.append(float(cauchy(F, step.S)[0, 0, 1]))
        return stresses

    density = wave_modulus * (duration / _CYCLES) ** 2
    return Example(shear, duration, temperature, density, answers(_INCREMENTS), answers(_FINE))
