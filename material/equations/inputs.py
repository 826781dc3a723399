"""The keyword inputs of an update, checked against those that the material declares."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.material.equations.variables import TEMPERATURE, Layout


def input_columns(
    declared: Layout, given: Mapping[str, ArrayLike | None], n: int
) -> Iterator[Array]:
    """An (n, size) array for each declared input. Any material may be given a temperature."""
    for name in given:
        if name not in declared.slices and name != TEMPERATURE.name:
            raise InputError(f"This material has no input '{name}'. Remove it.")
    for variable in declared.variables:
        if given.get(variable.name) is None:
            raise InputError(f"This material depends on {variable.name}. Pass {variable.name}=.")
        shape = (variable.size,) if variable.components else ()
        values = np.asarray(given[variable.name], dtype=float)
        if values.shape not in (shape, (n, *shape)):
            raise InputError(
                f"{variable.name} must have the shape {shape}, or {(n, *shape)} for one value at "
                f"each point. It has {values.shape}."
            )
        if variable == TEMPERATURE and (values <= 0).any():
            raise InputError(f"The temperature is {np.nanmin(values):g}. Give it in kelvin.")
        yield np.broadcast_to(values, (n, *shape)).reshape(n, variable.size)
