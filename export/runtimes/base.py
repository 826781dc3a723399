"""What both runtimes share: the contract's checks, and substeps for points that need them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from duhem.base.arrays import Array, Flags, Indices
from duhem.base.errors import InputError
from duhem.material.contract import Step
from duhem.material.equations.copies import Copies
from duhem.material.equations.program import Program
from duhem.material.tensors import COMPONENT, green_strain, unpack

SUBSTEPS = (2, 4, 16, 64)
"""The numbers of equal substeps that are tried in turn where a whole step fails."""


@dataclass(frozen=True)
class _Substeps:
    """Points that got through a step in parts."""

    points: Indices
    parts: list[tuple[Array, Array, Array]]
    """F, the old state and dt of each part."""
    steps: list[Step]


class Runtime(ABC):
    """A `Material` that executes a `Program`."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.copies = Copies.of(program.equations)
        self.state_size = program.state_size
        self.rate_independent = program.rate_independent
        self.symmetric_tangent = program.symmetric_tangent

    @property
    def description(self) -> dict[str, Any]:
        """A law's parameters, or a model's framework, range, errors and provenance."""
        return self.program.description

    @abstractmethod
    def _step(self, F: Array, state: Array, dt: Array, tangent: bool) -> Step:
        """One whole step, on checked and contiguous arrays."""

    @abstractmethod
    def _pullback(self, F: Array, state: Array, dt: Array, seeds: Array) -> tuple[Array, Any]:
        """`pullback` through one whole step, and where that step converged.

        The state and the seeds have none of the watch's entries.
        """

    def _own(self, state: Array) -> Array:
        """Without the watch's entries."""
        return np.ascontiguousarray(state[:, : len(self.program.equations.new_state)])

    def _whole_pullback(self, F: Array, state: Array, dt: Array, seeds: Array) -> tuple[Array, Any]:
        """No stress reads the watch's entries, and they are held to have no derivatives."""
        end, watched = 6 + len(self.program.equations.new_state), len(self.program.watch.entries)
        result, converged = self._pullback(F, self._own(state), dt, seeds[..., :end])
        return np.insert(result, [end] * watched, 0, axis=2) if watched else result, converged

    def causes(self, state: Array) -> dict[str, Flags]:
        """For each way of leaving the range, whether each point with this state has."""
        return self.program.watch.causes(state)

    def initial_state(self, n: int) -> Array:
        return np.zeros((n, self.state_size))

    def update(self, F: ArrayLike, state: ArrayLike, dt: ArrayLike, tangent: bool = True) -> Step:
        """See `duhem.Material.update`."""
        F, state, dt = self._checked(F, state, dt)
        step = self._step(F, state, dt, tangent)
        for group in self._substeps(F, state, dt, step.converged):
            points, last = group.points, group.steps[-1]
            for name in ("S", "state", "energy", "converged"):
                getattr(step, name)[points] = getattr(last, name)
            step.range_ratio[points] = np.max([part.range_ratio for part in group.steps], axis=0)
            step.dissipation[points] = sum(part.dissipation for part in group.steps)
            step.P[points] = F[points] @ last.S
            if tangent:
                seeds = np.tile(np.eye(6, 6 + self.state_size), (len(points), 1, 1))
                dS_dE = self._pullback_parts(group, seeds)[:, :, :6]
                step.dP_dF[points] = nominal_tangent(F[points], last.S, dS_dE)
        return step

    def pullback(self, F: Array, state: Array, dt: Array, seeds: Array) -> Array:
        """See `Differentiable`. It is zero where the update fails."""
        F, state, dt = self._checked(F, state, dt)
        seeds = np.broadcast_to(seeds, (len(F), seeds.shape[-2], 6 + self.state_size))
        result, converged = self._whole_pullback(F, state, dt, seeds)
        for group in self._substeps(F, state, dt, converged):
            result[group.points] = self._pullback_parts(group, seeds[group.points])
        return result

    def _checked(self, F: ArrayLike, state: ArrayLike, dt: ArrayLike) -> tuple[Array, Array, Array]:
        F, state = np.ascontiguousarray(F, dtype=float), np.ascontiguousarray(state, dtype=float)
        if F.ndim != 3 or F.shape[1:] != (3, 3):
            raise InputError(f"F must have the shape (n, 3, 3), not {F.shape}.")
        if state.shape != (len(F), self.state_size):
            raise InputError(
                f"state must have the shape {(len(F), self.state_size)}, not {state.shape}. "
                "Start from this material's initial_state(n)."
            )
        dt = np.asarray(dt, dtype=float)
        if dt.shape not in ((), (len(F),)) or not ((dt >= 0) & (dt < np.inf)).all():
            raise InputError("dt must be finite and not negative: one number, or one per point.")
        return F, state, np.full(len(F), dt)

    def _substeps(self, F: Array, state: Array, dt: Array, done: Any) -> Iterator[_Substeps]:
        """Retry the points that are not done along a straight line in the Green strain."""
        if done.all():
            return
        points = np.flatnonzero(~done)
        with np.errstate(all="ignore"):
            sound = (np.linalg.det(F[points]) > 0) & np.isfinite(state[points]).all(axis=1)
            points = points[sound & np.isfinite(green_strain(F[points])).all(axis=(1, 2))]
        for count in SUBSTEPS:
            if not len(points):
                return
            start, end = unpack(state[points, :6]), green_strain(F[points])
            parts, steps, old = [], [], state[points]
            for share in np.arange(1, count + 1) / count:
                stretch = F[points] if share == 1 else _stretch(start + share * (end - start))
                parts.append((stretch, old, dt[points] / count))
                steps.append(self._step(*parts[-1], False))
                old = steps[-1].state
            good = np.all([step.converged for step in steps], axis=0)
            if good.any():
                parts = [(stretch[good], old[good], time[good]) for stretch, old, time in parts]
                yield _Substeps(points[good], parts, [_subset(step, good) for step in steps])
            points = points[~good]

    def _pullback_parts(self, group: _Substeps, seeds: Array) -> Array:
        end, count = 6 + self.state_size, len(group.parts)
        total: Any = 0.0
        for number in range(count, 0, -1):
            part = self._whole_pullback(*group.parts[number - 1], seeds)[0]
            seeds = np.concatenate([np.zeros_like(part[..., :6]), part[..., 6:end]], axis=-1)
            # This part's strain lies between the new strain and the one in the old state.
            part[..., 6:end] = 0
            part[..., 6:12] = (1 - number / count) * part[..., :6]
            part[..., :6] *= number / count
            total = total + part
        total[..., :end] += seeds
        return np.asarray(total)


def nominal_tangent(F: Array, S: Array, dS_dE: Array) -> Array:
    """∂P/∂F from the (n, 6, 6) derivative of the stress by the strain's six components."""
    moduli = (dS_dE * [1, 1, 1, 0.5, 0.5, 0.5])[:, COMPONENT][..., COMPONENT]
    left = (F @ moduli.reshape(-1, 3, 27)).reshape(-1, 9, 3, 3)
    result = (F[:, None] @ left).reshape(-1, 3, 3, 3, 3)
    for i in range(3):
        result[:, i, :, i, :] += S
    return result


def _stretch(E: Array) -> Array:
    """U with (U² − I)/2 = E, and NaN where there is none."""
    values, vectors = np.linalg.eigh(E)
    with np.errstate(invalid="ignore"):
        return np.asarray((vectors * np.sqrt(1 + 2 * values)[:, None, :]) @ vectors.mT)


def _subset(step: Step, keep: Any) -> Step:
    return replace(step, **{k: v[keep] for k, v in vars(step).items() if v is not None})
