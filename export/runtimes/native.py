"""The native runtime: a program compiled to C, with one point in each SIMD lane."""

import copy
import ctypes
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.export.compiler.cache import Source, kernel_source
from duhem.export.compiler.cc import load_library
from duhem.export.runtimes.base import Runtime
from duhem.export.runtimes.uniaxial import follow
from duhem.material.contract import Step
from duhem.material.data.dataset import Dataset
from duhem.material.driving.replay import Response
from duhem.material.equations.copy_jacobians import CopyJacobians, ParameterJacobian
from duhem.material.equations.expr import evaluate, flatten, weights
from duhem.material.equations.program import Program

_ALIGNMENT = 64
_CHUNK = 128
"""Points whose `CopyJacobians` are held at once. Each takes about 100 kB."""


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

    def driven_by(self, driver: Any, *arguments: Any, table: Array) -> Any:
        """The result of a C function that takes this one, its frame, its table and `arguments`."""
        return self._with_frame(partial(driver, self._function), (table, *arguments))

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
            self._parameter_jacobian = ParameterJacobian(self.copies.parameters, self._trained)
        for name in ("update", "pullback") if trained else ("update",):
            self._kernel(name)

    def with_weights(self, weights: dict[str, Array]) -> "Native":
        other = copy.copy(self)
        other.program, other._tables = replace(self.program, weights=weights), {}
        vars(other).pop("_unloaded_strain", None)
        return other

    def _kernel(self, name: str) -> tuple[_Kernel, Array]:
        """Built on first use, because most solves never take a substep."""
        if name not in self._kernels:
            source = kernel_source(self.program, name, self._trained)
            self._kernels[name] = _Kernel(source, name)
        if name not in self._tables:
            self._tables[name] = self._kernels[name].table(self.program)
        return self._kernels[name], self._tables[name]

    def _step(self, F: Array, state: Array, given: Array, tangent: bool) -> Step:
        n = len(F)
        S, P, new_state = np.empty((n, 3, 3)), np.empty((n, 3, 3)), np.empty_like(state)
        dP_dF = np.empty((n, 3, 3, 3, 3)) if tangent else None
        scalars, converged = np.empty((3, n)), np.empty(n, dtype=bool)
        kernel, table = self._kernel("update")
        kernel(table, n, F, state, given, S, P, dP_dF, new_state, scalars, converged)
        return Step(S, P, dP_dF, new_state, scalars[0], scalars[1], converged, scalars[2])

    def follow_uniaxial(self, data: Dataset, paths: list[Indices], into: Response) -> bool:
        """See `UniaxialDriver`."""
        if self.program.equations.inputs.size:
            return False
        kernel, table = self._kernel("update")
        return follow(partial(kernel.driven_by, table=table), self.state_size, data, paths, into)

    def copy_jacobians(self, F: Array, state: Array, dt: Array) -> CopyJacobians:
        """See `Differentiable`."""
        F, state, given = self._checked(F, state, dt, {})
        return self._copy_jacobians(F, self._own(state), given)

    def _copy_jacobians(self, F: Array, state: Array, given: Array) -> CopyJacobians:
        assert self.copies
        if "parameters" not in self._tables:
            self._tables["parameters"] = self._parameter_jacobian(self.program.weights)
        n, one, (count, parameters) = len(F), self.copies.one, self.copies.parameters.shape
        size = len(one.stress) + len(one.new_state)
        of_stress = np.empty((n, 6, 6 + len(one.stress) + len(self._trained)))
        of_copies, converged = (
            np.empty((n, count, size, size + parameters)),
            np.empty(n, dtype=bool),
        )
        kernel, table = self._kernel("pullback")
        kernel(table, n, F, state, given, of_stress, of_copies, converged)
        return CopyJacobians(
            of_stress, of_copies, self._tables["parameters"], converged, self.copies.state
        )

    def _pullback(self, F: Array, state: Array, given: Array, seeds: Array) -> tuple[Array, Any]:
        n, directions, size = seeds.shape
        result = np.empty((n, directions, size + len(self._trained)))
        converged = np.empty(n, dtype=bool)
        if self.copies:
            for first in range(0, n, _CHUNK):
                part = slice(first, first + _CHUNK)
                jacobians = self._copy_jacobians(F[part], state[part], given[part])
                result[part], converged[part] = jacobians.pullback(seeds[part]), jacobians.converged
            return result, converged
        # Seeds that all points share are passed once.
        stride = directions * size if seeds.strides[0] else 0
        seeds = np.ascontiguousarray(seeds if stride else seeds[:1], dtype=float)
        kernel, table = self._kernel("pullback")
        kernel(table, n, F, state, given, directions, seeds, stride, result, converged)
        return result, converged
