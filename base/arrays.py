"""The types of arrays, how one is handed to C, and its extremes."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]

DATA_OFFSET = object.__basicsize__
"""An array's first field is the address of its numbers. That is part of NumPy's C interface."""


def pointer(argument: NDArray[Any] | int | None) -> ctypes.c_void_p:
    """An array that outlives the call, an integer or NULL, as an argument of a C function.

    An array's own `ctypes` would take five times as long.
    """
    if isinstance(argument, np.ndarray):
        return ctypes.c_void_p.from_address(id(argument) + DATA_OFFSET)
    return ctypes.c_void_p(argument)


def distinct(numbers: NDArray[Any]) -> NDArray[Any]:
    """`np.unique` of many integers, which takes ten times as long to hash them."""
    ordered = np.sort(numbers, axis=None)
    return np.compress(np.diff(ordered, prepend=ordered[:1] - 1) != 0, ordered)


def extremes(values: Array, axis: int) -> tuple[Array, Array]:
    """The least and the greatest along a short axis, along which NumPy is several times slower."""
    rows = np.ascontiguousarray(np.moveaxis(values, axis, 0))
    return rows.min(axis=0), rows.max(axis=0)
