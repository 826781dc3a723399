"""A material for felupe, whose arrays have the points last."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.export.adapters.points import Points
from duhem.material.contract import Material, Step


def for_felupe(
    material: Material,
    temperature: ArrayLike | None = None,
    localisation: Literal["stop", "continue"] = "stop",
) -> Any:
    """A `felupe.Material`. One that depends on rate needs the `time_step` of its solid body.

    `temperature` is the one to start from, in kelvin: one number, or (points, cells). To change it,
    set the result's `kwargs["temperature"]`.
    """
    import felupe

    def flat(values: Any) -> Any:
        return np.ravel(values) if np.ndim(values) else values

    points = Points(material, flat(temperature), localisation)

    def update(x: list[Array], dt: float, heat: Any, tangent: bool) -> tuple[Step, Array]:
        F, variables = x[0], x[-1]
        if F.shape[:2] != (3, 3):
            raise InputError("Use a field in three dimensions, in plane strain or axisymmetric.")
        F = np.moveaxis(F.reshape(3, 3, -1), -1, 0)
        return points.update(F, variables.reshape(points.size, -1).T, dt, flat(heat), tangent)

    def last(values: Array, x: list[Array]) -> Array:
        return np.moveaxis(values, 0, -1).reshape(*values.shape[1:], *x[0].shape[2:])

    # felupe reads these signatures, and passes `dtime` only if it is not among the constants.
    def stress(x: list[Array], temperature: Any, dtime: float) -> list[Array]:
        step, variables = update(x, dtime, temperature, False)
        return [last(step.P, x), last(variables, x)]

    def elasticity(x: list[Array], temperature: Any, dtime: float) -> list[Array]:
        return [last(update(x, dtime, temperature, True)[0].dP_dF, x)]

    constants = {"temperature": temperature} | ({"dtime": 1.0} if material.rate_independent else {})
    return felupe.Material(stress, elasticity, points.size, **constants)
