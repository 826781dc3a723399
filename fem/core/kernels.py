"""Compiling and calling fem's C kernels.

The compiler is passed in, since it belongs to duhem.export, which fem may not import.
"""

import ctypes
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import numpy as np

from duhem.base.arrays import pointer
from duhem.base.parallel import Comm, together

Compiler = Callable[[str], ctypes.CDLL]
"""From C source to a loaded library."""


def read_source(package: str, name: str) -> str:
    """The text of a C file in a package."""
    return files(package).joinpath(name).read_text("utf-8")


class Kernels:
    """The functions of one C source, which may use the macros of kernels.h."""

    def __init__(self, comm: Comm, compiler: Compiler, source: str, lanes: bool = False) -> None:
        """Collective, so that a compiler that fails on one rank fails on all. With `lanes`, the
        source may use lanes.h too."""
        source = read_source(__package__, "lanes.h") * lanes + source
        with together(comm):
            self._library = compiler(read_source(__package__, "kernels.h") + source)

    def call(self, name: str, *arguments: np.ndarray[Any, Any] | int | None) -> None:
        """Call a void function with contiguous arrays, 64-bit integers, or None for NULL."""
        getattr(self._library, name)(*map(pointer, arguments))

    def size(self, name: str) -> int:
        """The result of a function that takes no argument and returns a size_t."""
        function = getattr(self._library, name)
        function.restype = ctypes.c_size_t
        return int(function())


def aligned(size: int, precision: type[np.floating]) -> Any:
    """Zeros that start on a cache line."""
    buffer = np.zeros(size + 16, dtype=precision)
    return buffer[-buffer.ctypes.data % 64 // buffer.itemsize :][:size]
