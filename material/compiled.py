"""A material whose update other C code can call, so that no tangent has to leave the cache."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from duhem.base.arrays import Array


@dataclass(frozen=True)
class CompiledUpdate:
    """The function `update` of the compiler's kernel.c, and the arguments that are its own.

    It takes no substeps, so points at which it fails must go through `Material.update`.
    """

    lanes: int
    address: int
    frame: Array
    table: Array
    given: Array

    @cached_property
    def pointers(self) -> NDArray[np.uintp]:
        """To the function and the arrays, for as long as this object lasts."""
        arrays = self.frame, self.table, self.given
        return np.array([self.address, *(each.ctypes.data for each in arrays)], np.uintp)


@runtime_checkable
class Compiled(Protocol):
    def compiled(self, n: int, dt: float, **inputs: ArrayLike) -> CompiledUpdate:
        """For up to n points at a time, which all have these inputs."""
