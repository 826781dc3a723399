"""The native runtime: a program compiled to C, with one point in each SIMD lane."""

import copy
import ctypes
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from duhem.base.arrays import Array
from duhem.export.compiler.cache import Source, kernel_source
from duhem.export.compiler.cc import load_library
from duhem.export.runtimes.base import Runtime
from duhem.material.contract import Step
from duhem.material.equations.copy_jacobians import NumberSlopes, Slopes
from duhem.material.equations.expr import evaluate, flatten, weights
from duhem.material.equations.program import Program

_ALIGNMENT = 64
_CHUNK = 128
"""Points whose `Slopes` are held at once. Each takes about 100 kB."""


class _Kernel:
    """One compiled function. It serves any weights, which it reads from a table."""

    def __init__(self, source: Source, name: str) -> None:
        library = load_library(source.text)
        library.frame_bytes.restype = ctypes.c_size_t
        self._frame_bytes = library.frame_bytes()
        self._function = getattr(library, name)
        self._function.restype = None
        self._coefficients = source.coefficients

    def table(self, program: Program) -> Array:
        return np.array(evaluate(self._coefficients, program.weights), dtype=float)

    def __call__(self, *arguments: Any) -> None:
        """Call with arrays, integers or None. The interpreter lock is released meanwhile."""
        self._with_frame(self._function, arguments)

    def driven_by(self, driver: Any, *arguments: Any) -> Any:
        """The result of a C function that takes this one, and then the same kind of arguments."""
        return self._with_frame(partial(driver, self._function), arguments)

    def _with_frame(self, function: Any, arguments: tuple[Any, ...]) -> Any:
        frame = np.empty(self._frame_bytes + _ALIGNMENT, dtype=np.uint8)
        address = frame.ctypes.data
        return function(
            ctypes.c_void_p(address + -address % _ALIGNMENT),
            *(
                ctypes.c_void_p(a.ctypes.data if isinstance(a, np.ndarray) else a)
                for a in arguments
            ),
        )


class Native(Runtime):
    """`trained` names the weights that `pullback` differentiates by, in order."""

    def __init__(self, program: Program, trained: Sequence[str] = ()) -> None:
        super().__init__(program)
        self._trained = flatten(*(weights(name, program.weights[name].shape) for name in trained))
        self._kernels: dict[str, _Kernel] = {}
        self._tables: dict[str, Array] = {}
        if self.copies:
            self._number_slopes = NumberSlopes(self.copies.own, self._trained)
        for name in ("update", "pullback") if trained else ("update",):
            self._kernel(name)

    def with_weights(self, weights: dict[str, Array]) -> "Native":
        other = copy.copy(self)
        other.program, other._tables = replace(self.program, weights=weights), {}
        return other

    def _kernel(self, name: str) -> tuple[_Kernel, Array]:
        """Built on first use, because most solves never take a substep."""
        if name not in self._kernels:
            source = kernel_source(self.program, name, self._trained)
            self._kernels[name] = _Kernel(source, name)
        if name not in self._tables:
            self._tables[name] = self._kernels[name].table(self.program)
        return self._kernels[name], self._tables[name]

    def _step(self, F: Array, state: Array, dt: Array, tangent: bool) -> Step:
        n = len(F)
        S, P, new_state = np.empty((n, 3, 3)), np.empty((n, 3, 3)), np.empty_like(state)
        dP_dF = np.empty((n, 3, 3, 3, 3)) if tangent else None
        scalars, converged = np.empty((3, n)), np.empty(n, dtype=bool)
        kernel, table = self._kernel("update")
        kernel(table, n, F, state, dt, S, P, dP_dF, new_state, scalars, converged)
        return Step(S, P, dP_dF, new_state, scalars[0], scalars[1], converged, scalars[2])

    def slopes(self, F: Array, state: Array, dt: Array) -> Slopes:
        """See `Differentiable`."""
        F, state, dt = self._checked(F, state, dt)
        return self._slopes(F, self._own(state), dt)

    def _slopes(self, F: Array, state: Array, dt: Array) -> Slopes:
        assert self.copies
        if "numbers" not in self._tables:
            self._tables["numbers"] = self._number_slopes(self.program.weights)
        n, one, (count, own) = len(F), self.copies.one, self.copies.own.shape
        size = len(one.stress) + len(one.new_state)
        of_stress = np.empty((n, 6, 6 + len(one.stress) + len(self._trained)))
        of_copies, converged = np.empty((n, count, size, size + own)), np.empty(n, dtype=bool)
        kernel, table = self._kernel("pullback")
        kernel(table, n, F, state, dt, of_stress, of_copies, converged)
        return Slopes(of_stress, of_copies, self._tables["numbers"], converged)

    def _pullback(self, F: Array, state: Array, dt: Array, seeds: Array) -> tuple[Array, Any]:
        n, directions, size = seeds.shape
        result = np.empty((n, directions, size + len(self._trained)))
        converged = np.empty(n, dtype=bool)
        if self.copies:
            for first in range(0, n, _CHUNK):
                part = slice(first, first + _CHUNK)
                slopes = self._slopes(F[part], state[part], dt[part])
                result[part], converged[part] = slopes.pullback(seeds[part]), slopes.converged
            return result, converged
        # Seeds that all points share are passed once.
        stride = directions * size if seeds.strides[0] else 0
        seeds = np.ascontiguousarray(seeds if stride else seeds[:1], dtype=float)
        kernel, table = self._kernel("pullback")
        kernel(table, n, F, state, dt, directions, seeds, stride, result, converged)
        return result, converged
