"""The stiffness that materials start with, which sets the scale of tolerances."""

import numpy as np

from duhem.base.errors import InputError
from duhem.material.contract import Material, held_at
from duhem.material.record.record import Record


def initial_moduli(materials: list[Material], dt: float = 0.0) -> tuple[float, float]:
    """The least and the greatest stiffness that any of the materials has in a first step of dt."""
    steps = [held_at(each).update(np.eye(3)[None], each.initial_state(1), dt) for each in materials]
    for each, step in zip(materials, steps, strict=True):
        if dt == 0 and not step.converged.all():
            raise InputError(
                f"The material '{Record.of(each).law or 'learned'}' fails at rest in a step of "
                "no time, so it has no stiffness to start from. `duhem check` shows where it fails."
            )
    # A long step may fail. The solver finds that out for itself, and cuts back.
    tangents = np.nan_to_num([step.dP_dF.reshape(9, 9) for step in steps])
    # The last three singular values belong to the rotations, and are zero.
    values = np.linalg.svdvals(tangents)[:, :6]
    return float(values.min()), float(values.max())
