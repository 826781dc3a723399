"""The C functions of this package. The compiler is handed in, as it belongs to the runtimes."""

import ctypes
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import numpy as np

from duhem.base.parallel import Comm, together

Compiler = Callable[[str], ctypes.CDLL]
"""From C source to a loaded library."""


def kernel(comm: Comm, compiler: Compiler, package: str, name: str) -> Any:
    """The void function of this name in the package's NAME_kernel.c. Collective."""
    with together(comm):
        library = compiler(files(package).joinpath(f"{name}_kernel.c").read_text("utf-8"))
    function = getattr(library, name)
    function.restype = None
    return function


def call(function: Any, *arguments: Any) -> None:
    """Call a C function with contiguous arrays, whole numbers, or None for a null pointer."""
    addresses = (a.ctypes.data if isinstance(a, np.ndarray) else a for a in arguments)
    function(*map(ctypes.c_void_p, addresses))


def aligned(size: int, precision: type[np.floating]) -> Any:
    """Zeros that start on a cache line."""
    room = np.zeros(size + 16, dtype=precision)
    return room[-room.ctypes.data % 64 // room.itemsize :][:size]
