"""A compiled kernel, and calls of its C functions."""

import ctypes
from functools import cached_property
from typing import Any

import numpy as np

from duhem.base.arrays import Array, pointer
from duhem.export.compiler.cache import Source
from duhem.export.compiler.cc import load_library
from duhem.export.compiler.tables import table_of
from duhem.material.contract import Step
from duhem.material.equations.program import Program

_ALIGNMENT = 64
_ITEMS_OFFSET = tuple.__basicsize__
"""Where a tuple keeps the addresses of its items."""


def aligned(*shape: int) -> Array:
    """Uninitialised numbers that start on a boundary that suits any SIMD lanes."""
    size = int(np.prod(shape))
    room = np.empty(size + _ALIGNMENT // 8)
    return room[-room.ctypes.data % _ALIGNMENT // 8 :][:size].reshape(shape)


class Kernel:
    """It serves any weights, which it reads from a table."""

    def __init__(self, source: Source) -> None:
        self.library, self._source = load_library(source.text), source
        self.library.frame_bytes.restype = ctypes.c_size_t
        self._room = self.library.frame_bytes() + _ALIGNMENT

    def table(self, program: Program) -> Array:
        return table_of(program, self._source.coefficients, self._source.of_points)

    def new_frame(self) -> Array:
        return aligned(self._room // 8)

    @cached_property
    def address(self) -> int:
        """That of the function `update`."""
        return ctypes.cast(self.library.update, ctypes.c_void_p).value or 0

    def call(self, function: Any, *arguments: Any) -> Any:
        """Call with a new frame, and then arrays, integers or None. Other threads run meanwhile."""
        frame = np.empty(self._room, dtype=np.uint8)
        address = frame.ctypes.data
        return function(pointer(address + -address % _ALIGNMENT), *map(pointer, arguments))

    @cached_property
    def _update(self) -> Any:
        function = self.library.update_arrays
        function.argtypes = [ctypes.c_void_p] * 3
        return function

    def update(self, table: Array, F: Array, state: Array, given: Array, tangent: bool) -> Step:
        """One whole step, on contiguous arrays."""
        n, empty = len(F), np.empty
        S, P, new_state = empty(F.shape), empty(F.shape), empty(state.shape)
        dP_dF = empty((n, 3, 3, 3, 3)) if tangent else None
        scalars, converged, frame = empty((3, n)), empty(n, bool), empty(self._room, np.uint8)
        arrays = frame, table, F, state, given, S, P, dP_dF, new_state, scalars, converged
        self._update(id(arrays) + _ITEMS_OFFSET, n, 1 if tangent else 0)
        return Step(S, P, dP_dF, new_state, scalars[0], scalars[1], converged, scalars[2])
