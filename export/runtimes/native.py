"""The native runtime: a program compiled to C, with one point in each SIMD lane."""

import copy
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from duhem.base.arrays import Array, Indices
from duhem.export.compiler.cache import kernel_source
from duhem.export.runtimes.driver import follow
from duhem.export.runtimes.kernel import Kernel
from duhem.export.runtimes.paths import PathSweeps, given_rows, scalar_weights
from duhem.export.runtimes.substeps import Substepping
from duhem.material.compiled import CompiledUpdate
from duhem.material.contract import Step
from duhem.material.data.dataset import Dataset
from duhem.material.driving.replay import Response
from duhem.material.equations.program import Program


class Native(Substepping):
    """`trained` names the weights that training differentiates by, in order."""

    def __init__(self, program: Program, trained: Sequence[str] = ()) -> None:
        super().__init__(program)
        self._names, self._trained = trained, scalar_weights(program, trained)
        self._kernels: dict[str, Kernel] = {}
        self._tables: dict[str, Array] = {}
        if trained and not program.assembly:
            # The compiler works on one kernel while the other is derived and compiled.
            with ThreadPoolExecutor(1) as pool:
                update = pool.submit(Kernel, kernel_source(program, "update"))
                self._kernel("pullback")
                self._kernels["update"] = update.result()
        else:
            # An assembly is trained with the first kernel alone.
            self._kernel("pullback" if trained else "update")

    def with_weights(self, weights: dict[str, Array]) -> "Native":
        other = copy.copy(self)
        other.program, other._tables = replace(self.program, weights=weights), {}
        vars(other).pop("_unloaded_strain", None)
        return other

    def follow(self, data: Dataset, paths: list[Indices], into: Response) -> bool:
        """See `Driver`."""
        given = given_rows(self.program, data)
        kernel, table = self._kernel("update")

        def with_kernel(driver: Any, *arguments: Any) -> int:
            return int(kernel.call(partial(driver, kernel.library.update), table, *arguments))

        return follow(with_kernel, self.state_size, given, data, paths, into)

    def compiled(self, n: int, dt: float, **inputs: ArrayLike) -> CompiledUpdate:
        """See `Compiled`."""
        kernel, table = self._kernel("update")
        given = self._checked(np.empty((n, 3, 3)), self.initial_state(n), dt, inputs)[2]
        lanes = kernel.library.lane_count()
        return CompiledUpdate(lanes, kernel.address, kernel.new_frame(), table, given)

    def sweeps(self, data: Dataset) -> PathSweeps:
        """See `Differentiable`."""
        return PathSweeps(self._kernel("pullback")[0], self.program, self._names, data)

    def _kernel(self, name: str) -> tuple[Kernel, Array]:
        """Built on first use, because most solves never take a substep."""
        if name not in self._kernels:
            self._kernels[name] = Kernel(kernel_source(self.program, name, self._trained))
        if name not in self._tables:
            self._tables[name] = self._kernels[name].table(self.program)
        return self._kernels[name], self._tables[name]

    def _whole_step(self, F: Array, state: Array, given: Array, tangent: bool) -> Step:
        kernel, table = self._kernel("update")
        return kernel.update(table, F, state, given, tangent)

    def _pullback(self, F: Array, state: Array, given: Array, seeds: Array) -> tuple[Array, Any]:
        n, directions, size = seeds.shape
        by_weights = 0 if self.program.assembly else len(self._trained)
        result, converged = np.empty((n, directions, size + by_weights)), np.empty(n, dtype=bool)
        # Seeds that all points share are passed once.
        stride = directions * size if seeds.strides[0] else 0
        seeds = np.ascontiguousarray(seeds if stride else seeds[:1], dtype=float)
        kernel, table = self._kernel("pullback")
        rest = (directions, seeds, stride, result, converged)
        kernel.call(kernel.library.pullback, table, n, F, state, given, *rest)
        return result, converged
