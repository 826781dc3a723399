"""What both runtimes share: the contract's checks, and substeps for points that need them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from duhem.base.arrays import Array, Flags, Indices
from duhem.base.errors import InputError
from duhem.export.runtimes.inputs import input_columns
from duhem.material.contract import Step
from duhem.material.equations.differentiable import PullbackLayout
from duhem.material.equations.potentials import Potentials
from duhem.material.equations.program import Program
from duhem.material.equations.variables import GREEN
from duhem.material.tensors import COMPONENT, MANDEL, green_strain, unpack

_DISTURBANCE = 1e-7
"""A change of an internal variable that makes nothing flow."""
SUBSTEPS = (2, 4, 16, 64)
"""The numbers of equal substeps that are tried in turn where a whole step fails."""


@dataclass(frozen=True)
class _Substeps:
    """Points that got through a step in parts."""

    points: Indices
    parts: list[tuple[Array, Array, Array]]
    """F, the old state and what else is given, for each part."""
    steps: list[Step]


class Runtime(ABC):
    """A `Material` that executes a `Program`."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.state_size = program.state.size
        self.rate_independent = program.rate_independent
        self.symmetric_tangent = program.symmetric_tangent

    @property
    def description(self) -> dict[str, Any]:
        """A law's parameters, or a model's framework, range, errors and provenance."""
        return self.program.record.as_json()

    @property
    def state_names(self) -> list[str]:
        """One for each entry of the state."""
        return self.program.state.names

    @property
    def state_variables(self) -> dict[str, slice]:
        """Where each variable is in the state."""
        return dict(self.program.state.slices)

    @property
    def potentials(self) -> Potentials:
        """A learned model's free energy, forces and rule of flow."""
        if self.program.record.architecture is None:
            raise InputError("Only a learned model has potentials that can be evaluated.")
        return Potentials(self.program)

    @abstractmethod
    def _step(self, F: Array, state: Array, given: Array, tangent: bool) -> Step:
        """One whole step, on the arrays of `_checked`."""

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

    def causes(self, state: Array) -> dict[str, Flags]:
        """For each way of leaving the range, whether each point with this state has."""
        return self.program.monitor.causes(state)

    def initial_state(self, n: int) -> Array:
        return np.zeros((n, self.state_size))

    def update(
        self,
        F: ArrayLike,
        state: ArrayLike,
        dt: ArrayLike,
        tangent: bool = True,
        **inputs: ArrayLike,
    ) -> Step:
        """See `duhem.Material.update`."""
        F, state, given = self._checked(F, state, dt, inputs)
        step = self._step(F, state, given, tangent)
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

    def inelastic_strain(self, state: Array, since: Array | None = None) -> Array:
        """(n,) the equivalent inelastic strain from the state `since` straight to `state`.

        By default it is that from undeformed material. Its sum over the steps of a history is the
        accumulated one. Elastic materials have zeros.
        """
        state = np.asarray(state, dtype=float)
        since = np.zeros_like(state) if since is None else np.asarray(since, dtype=float)
        if state.shape[1:] != (self.state_size,) or since.shape != state.shape:
            raise InputError(
                f"Both states must have the shape (n, {self.state_size}) of this material. They "
                f"have {state.shape} and {since.shape}."
            )
        if own := self.program.inelastic_strain:
            return own(*map(self.program.state.split, (since, state)))
        internal = self.program.internal
        strain = (state[:, internal] - since[:, internal]) @ self._unloaded_strain
        return np.asarray(np.sqrt(2 / 3 * np.einsum("ni,ni->n", strain, strain)))

    @cached_property
    def _unloaded_strain(self) -> Array:
        """(internal variables, 6) the strain that a unit of each leaves where there is no stress.

        It has Mandel components, and comes from the stress of slightly disturbed states at rest.
        """
        units = np.eye(self.state_size)[self.program.internal]
        states = np.vstack([self.initial_state(1), _DISTURBANCE * units])
        given = np.zeros((len(states), 1 + self.program.equations.inputs.size))
        step = self._step(np.tile(np.eye(3), (len(states), 1, 1)), states, given, True)
        basis = unpack(np.eye(6) / MANDEL).reshape(6, 9)
        stiffness = basis @ step.dP_dF[0].reshape(9, 9) @ basis.T
        stress = (step.S[1:] - step.S[0]).reshape(-1, 9) @ basis.T / _DISTURBANCE
        return np.asarray(-stress @ np.linalg.pinv(stiffness).T)

    def _checked(
        self, F: ArrayLike, state: ArrayLike, dt: ArrayLike, inputs: Mapping[str, ArrayLike]
    ) -> tuple[Array, Array, Array]:
        """F, the state, and what else is given at each point: dt, and then the other inputs."""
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
        given, declared = np.full(len(F), dt)[:, None], self.program.equations.inputs
        if inputs or declared.size:
            columns = [given, *input_columns(declared, inputs, len(F))]
            given = np.ascontiguousarray(np.hstack(columns))
        return F, state, given

    def _substeps(self, F: Array, state: Array, given: Array, done: Any) -> Iterator[_Substeps]:
        """Retry the points that are not done along a straight line in the Green strain.

        Inputs other than dt have their last value throughout.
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
                parts.append((stretch, old, brief))
                steps.append(self._step(*parts[-1], False))
                old = steps[-1].state
            good = np.all([step.converged for step in steps], axis=0)
            if good.any():
                parts = [(stretch[good], old[good], brief[good]) for stretch, old, _ in parts]
                yield _Substeps(points[good], parts, [_subset(step, good) for step in steps])
            points = points[~good]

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
