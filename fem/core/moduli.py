"""The stiffness that materials start with, which sets the scale of tolerances."""

import numpy as np

from duhem.material.contract import Material


def initial_moduli(materials: list[Material], dt: float = 0.0) -> tuple[float, float]:
    """The least and the greatest stiffness that any of the materials has in a first step of dt."""
    steps = [each.update(np.eye(3)[None], each.initial_state(1), dt) for each in materials]
    # The last three singular values belong to the rotations, and are zero.
    tangents = np.nan_to_num([step.dP_dF.reshape(9, 9) for step in steps])
    values = np.linalg.svdvals(tangents)[:, :6]
    return float(values.min()), float(values.max())
