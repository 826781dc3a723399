"""Reverse mode along whole paths of an assembly, with one path in each SIMD lane."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from duhem.base.arrays import Array, Flags, Indices
from duhem.export.runtimes.kernel import Kernel, aligned
from duhem.material.data.dataset import Dataset
from duhem.material.equations.assembly import MAPS
from duhem.material.equations.autodiff import pullback
from duhem.material.equations.differentiable import FreeCoordinates, Misfit
from duhem.material.equations.expr import Expr, evaluate, flatten, inputs, weights
from duhem.material.equations.inputs import input_columns
from duhem.material.equations.program import Program


@dataclass(frozen=True)
class _Group:
    """Paths that advance together. One that has ended repeats its last row, in no time."""

    rows: Indices
    """(steps, lanes)"""
    counted: Flags
    """(steps, lanes) False for those repeats."""
    controlled: bool
    loading: Array
    guesses: Array


@dataclass(frozen=True)
class _Followed:
    states: Array
    """(steps, internal variables, lanes)"""
    stress: Array
    """(counted rows, 6)"""


class PathSweeps:
    """See `duhem.material.equations.differentiable.Sweeps`."""

    def __init__(
        self, kernel: Kernel, program: Program, trained: Sequence[str], data: Dataset
    ) -> None:
        assert program.assembly
        self._kernel, self._program, self._assembly = kernel, program, program.assembly
        self._trained, self._lanes = trained, kernel.library.lane_count()
        self._given = given_rows(program, data)
        self._groups = [
            self._group(data, paths[first : first + self._lanes], controlled)
            for kind, controlled in ((data.driven_paths, False), (data.controlled_paths, True))
            for paths in [sorted(kind, key=len, reverse=True)]
            for first in range(0, len(paths), self._lanes)
        ]
        parameters, self._others = self._assembly.parameters, scalar_weights(program, trained)
        seeds = inputs("seed", parameters.size)
        self._by_weights = flatten(pullback(parameters, seeds, self._others))
        self._size = program.weights[MAPS].size + parameters.size + len(self._others)

    def _group(self, data: Dataset, paths: list[Indices], controlled: bool) -> _Group:
        steps, spare = len(paths[0]), self._lanes - len(paths)
        lengths = np.array([*map(len, paths), *[0] * spare])
        padded = [np.pad(rows, (0, steps - len(rows)), "edge") for rows in paths]
        rows, counted = (
            np.column_stack(padded + padded[:1] * spare),
            np.arange(steps)[:, None] < lengths,
        )
        assembly = self._assembly
        unknowns = assembly.shared + assembly.points * len(assembly.law.residual)
        loading = aligned(steps, 9 + self._given.shape[1], self._lanes)
        loading[:, :9], loading[:, 9:] = data.F[rows].reshape(steps, -1, 9).mT, self._given[rows].mT
        loading[:, 9] *= counted | (lengths == 0)
        (guesses := aligned(steps, unknowns, self._lanes))[:] = 0
        return _Group(rows, counted, controlled, loading, guesses)

    def __call__(
        self,
        named: dict[str, Array],
        F: Array,
        misfit: Misfit,
        gradient: bool,
        each: Callable[..., Iterable[Any]],
    ) -> tuple[float, dict[str, Array]]:
        table = self._kernel.table(replace(self._program, weights=named))

        def sweep(group: _Group) -> tuple[float, Array | None]:
            if (followed := self._forward(group, table, F)) is None:
                return np.inf, None
            loss, by_stress, mixed = misfit(group.rows[group.counted], followed.stress)
            if not gradient:
                return loss, None
            total = self._backward(group, table, followed, by_stress, mixed)
            return loss, total @ np.ones(self._lanes)

        parts = list(each(sweep, self._groups))
        loss = float(sum(part for part, _ in parts))
        if not gradient or not np.isfinite(loss):
            return loss, {}
        return loss, self._named(named, np.sum([part for _, part in parts], axis=0))

    def by_path(
        self,
        named: dict[str, Array],
        F: Array,
        misfits: Sequence[Misfit],
        some: slice,
        each: Callable[..., Iterable[Any]],
    ) -> dict[str, Array]:
        table = self._kernel.table(replace(self._program, weights=named))

        def sweep(group: _Group) -> list[Array]:
            if (followed := self._forward(group, table, F)) is None:
                return []
            seeds = (misfit(group.rows[group.counted], followed.stress)[1:] for misfit in misfits)
            totals = (self._backward(group, table, followed, *one) for one in seeds)
            return [total[:, group.counted[0]].astype(np.float32) for total in totals]

        parts = chain([np.zeros((self._size, 0), np.float32)], *each(sweep, self._groups[some]))
        return self._named(named, np.hstack(list(parts)))

    def _named(self, named: dict[str, Array], total: Array) -> dict[str, Array]:
        """The kernel's derivatives, as those by the trained weights. Any last axis stays."""
        by_maps, by_parameters, others = np.split(
            total, np.cumsum([named[MAPS].size, self._assembly.parameters.size])
        )
        seeds = np.fromiter(by_parameters, object)
        for i, chained in enumerate(evaluate(self._by_weights, named | {"seed": seeds})):
            others[i] += chained
        names = [name for name in self._trained if name != MAPS]
        ends = np.cumsum([named[name].size for name in names])[:-1]
        return {MAPS: by_maps, **dict(zip(names, np.split(others, ends), strict=True))}

    def _forward(self, group: _Group, table: Array, F: Array) -> _Followed | None:
        kernel, (steps, lanes) = self._kernel, group.rows.shape
        if group.controlled:
            group.loading[:, :9] = F[group.rows].reshape(steps, lanes, 9).mT
        states = aligned(steps, self._program.internal.stop, lanes)
        stress, given = aligned(steps, 6, lanes), (table, steps, group.loading, group.guesses)
        if not kernel.call(kernel.library.follow, *given, states, stress):
            return None
        return _Followed(states, stress.mT[group.counted])

    def _backward(
        self,
        group: _Group,
        table: Array,
        followed: _Followed,
        by_stress: Array,
        mixed: tuple[FreeCoordinates, Array] | None,
    ) -> Array:
        """(derivatives, lanes)"""
        kernel, (steps, lanes), counted = self._kernel, group.rows.shape, group.counted
        (on_stress := aligned(steps, 6, lanes))[:] = 0
        on_stress.mT[counted], free, count = by_stress, None, 0
        if mixed and (count := mixed[1].shape[1]):
            moving, by_free = mixed
            parts = by_free[..., None], moving.green.mT, moving.by_stress, moving.by_itself
            free = aligned(steps, count, 13 + count, lanes)
            rows = np.moveaxis(free, -1, 1)
            rows[:], rows[counted] = np.eye(count, 13 + count, 13), np.dstack(parts)
        (total := aligned(self._size, lanes))[:] = 0
        given = table, steps, group.loading, group.guesses, followed.states
        kernel.call(kernel.library.backward, *given, on_stress, count, free, total)
        return total


def given_rows(program: Program, data: Dataset) -> Array:
    """(rows, 1 + inputs) the dt of each row, and then any temperature."""
    inputs = input_columns(program.equations.inputs, {"temperature": data.temperature}, len(data))
    return np.column_stack([data.dt, *inputs])


def scalar_weights(program: Program, trained: Sequence[str]) -> list[Expr]:
    """The trained weights as symbols, but for the maps of an assembly, which stay an array."""
    return flatten(
        *(weights(name, program.weights[name].shape) for name in trained if name != MAPS)
    )
