"""A compiled kernel, and calls of its C functions."""

import ctypes
from typing import Any

import numpy as np

from duhem.base.arrays import Array
from duhem.export.compiler.cache import Source
from duhem.export.compiler.cc import load_library
from duhem.export.compiler.tables import table_of
from duhem.material.equations.program import Program

_ALIGNMENT = 64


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
        self._frame_bytes = self.library.frame_bytes()

    def table(self, program: Program) -> Array:
        return table_of(program, self._source.coefficients, self._source.of_points)

    def call(self, function: Any, *arguments: Any) -> Any:
        """Call with a new frame, and then arrays, integers or None. Other threads run meanwhile."""
        frame = np.empty(self._frame_bytes + _ALIGNMENT, dtype=np.uint8)
        address = frame.ctypes.data
        return function(
            ctypes.c_void_p(address + -address % _ALIGNMENT),
            *(
                ctypes.c_void_p(a.ctypes.data if isinstance(a, np.ndarray) else a)
                for a in arguments
            ),
        )
