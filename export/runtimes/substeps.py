"""Substeps for the points whose whole step fails, and exact derivatives through them."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from duhem.base.arrays import Array, Indices
from duhem.export.runtimes.base import Runtime
from duhem.material.contract import Step
from duhem.material.equations.differentiable import PullbackLayout
from duhem.material.equations.step import SUBSTEPS
from duhem.material.equations.variables import GREEN, LAST_TEMPERATURE
from duhem.material.tensors import COMPONENT, green_strain, unpack


@dataclass(frozen=True)
class _Substeps:
    """Points that got through a step in parts."""

    points: Indices
    parts: list[tuple[Array, Array, Array]]
    """F, the old state and what else is given, for each part."""
    steps: list[Step]


class Substepping(Runtime):
    @abstractmethod
    def _whole_step(self, F: Array, state: Array, given: Array, tangent: bool) -> Step:
        """One step, with no substeps."""

    @abstractmethod
    def _pullback(self, F: Array, state: Array, given: Array, seeds: Array) -> tuple[Array, Any]:
        """`pullback` through one whole step, and where that step converged.

        The state and the seeds have none of the monitor's entries.
        """

    def _own(self, state: Array) -> Array:
        """Without the monitor's entries."""
        return np.ascontiguousarray(state[:, : self.program.internal.stop])

    def _whole_pullback(
        self, F: Array, state: Array, given: Array, seeds: Array
    ) -> tuple[Array, Any]:
        """No stress reads the monitor's entries, and they are held to have no derivatives."""
        end = PullbackLayout(self.program.own_state).size
        monitored = len(self.program.monitor.entries)
        result, converged = self._pullback(F, self._own(state), given, seeds[..., :end])
        return np.insert(result, [end] * monitored, 0, axis=2) if monitored else result, converged

    def _step(self, F: Array, state: Array, given: Array, tangent: bool) -> Step:
        step = self._whole_step(F, state, given, tangent)
        # For a few points, this is far quicker than `all`.
        if b"\0" not in step.converged.tobytes():
            return step
        for group in self._substeps(F, state, given, step.converged):
            points, last = group.points, group.steps[-1]
            for name in ("S", "state", "energy", "converged"):
                getattr(step, name)[points] = getattr(last, name)
            step.range_ratio[points] = np.max([part.range_ratio for part in group.steps], axis=0)
            step.dissipation[points] = sum(part.dissipation for part in group.steps)
            step.P[points] = F[points] @ last.S
            if tangent:
                at = PullbackLayout(self.program.state)
                seeds = np.tile(np.eye(at.size)[at.tensor], (len(points), 1, 1))
                dS_dE = self._pullback_parts(group, seeds)[..., at.tensor]
                step.dP_dF[points] = nominal_tangent(F[points], last.S, dS_dE)
        return step

    def pullback(
        self, F: Array, state: Array, dt: Array, seeds: Array, **inputs: ArrayLike
    ) -> Array:
        """See `Differentiable`."""
        F, state, given = self._checked(F, state, dt, inputs)
        seeds = np.broadcast_to(
            seeds, (len(F), seeds.shape[-2], PullbackLayout(self.program.state).size)
        )
        result, converged = self._whole_pullback(F, state, given, seeds)
        for group in self._substeps(F, state, given, converged):
            result[group.points] = self._pullback_parts(group, seeds[group.points])
        return result

    def _substeps(self, F: Array, state: Array, given: Array, done: Any) -> Iterator[_Substeps]:
        """Retry the points that are not done along a straight line in the Green strain.

        The temperature of a material that expands goes along. Other inputs have their last value.
        """
        if done.all():
            return
        points = np.flatnonzero(~done)
        with np.errstate(all="ignore"):
            sound = (np.linalg.det(F[points]) > 0) & np.isfinite(state[points]).all(axis=1)
            points = points[sound & np.isfinite(green_strain(F[points])).all(axis=(1, 2))]
        for count in SUBSTEPS:
            if not len(points):
                return
            start = unpack(state[points, self.program.state.slices[GREEN.name]])
            end, brief = green_strain(F[points]), given[points]
            brief[:, 0] /= count
            parts, steps, old = [], [], state[points]
            for share in np.arange(1, count + 1) / count:
                stretch = F[points] if share == 1 else _stretch(start + share * (end - start))
                parts.append((stretch, old, self._on_the_way(brief, state[points], share)))
                steps.append(self._whole_step(*parts[-1], False))
                old = steps[-1].state
            good = np.all([step.converged for step in steps], axis=0)
            if good.any():
                parts = [(stretch[good], old[good], own[good]) for stretch, old, own in parts]
                yield _Substeps(points[good], parts, [_subset(step, good) for step in steps])
            points = points[~good]

    def _on_the_way(self, given: Array, state: Array, share: float) -> Array:
        if not self.program.expands:
            return given
        last, own = state[:, self.program.state.slices[LAST_TEMPERATURE.name].start], given.copy()
        own[:, self._temperature] += (last > 0) * (1 - share) * (last - given[:, self._temperature])
        return own

    def _pullback_parts(self, group: _Substeps, seeds: Array) -> Array:
        at, count = PullbackLayout(self.program.state), len(group.parts)
        total: Any = 0.0
        for number in range(count, 0, -1):
            part = self._whole_pullback(*group.parts[number - 1], seeds)[0]
            seeds = part[..., : at.size].copy()
            seeds[..., at.tensor] = 0
            # This part's strain lies between the new strain and the one in the old state.
            part[..., at.whole_state] = 0
            part[..., at.green] = (1 - number / count) * part[..., at.tensor]
            part[..., at.tensor] *= number / count
            total = total + part
        total[..., : at.size] += seeds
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
