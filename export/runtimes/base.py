"""What both runtimes share: the contract's checks, and what a material tells of itself."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from duhem.base.arrays import Array, Flags
from duhem.base.errors import InputError
from duhem.material.contract import Step, usual_temperature
from duhem.material.equations.inputs import input_columns
from duhem.material.equations.potentials import Potentials
from duhem.material.equations.program import Program
from duhem.material.equations.variables import TEMPERATURE
from duhem.material.tensors import MANDEL, unpack

_DISTURBANCE = 1e-7
"""A change of an internal variable that makes nothing flow."""


class Runtime(ABC):
    """A `Material` that executes a `Program`."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.state_size = program.state.size
        self.rate_independent = program.rate_independent
        self.symmetric_tangent = program.symmetric_tangent
        self.depends_on_temperature = program.depends_on_temperature
        self._given = 1 + program.equations.inputs.size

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
        """The update, on the arrays of `_checked`."""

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
        **inputs: ArrayLike | None,
    ) -> Step:
        """See `duhem.Material.update`."""
        return self._step(*self._checked(F, state, dt, inputs), tangent)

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
        given = np.zeros((len(states), self._given))
        if self.depends_on_temperature:
            given[:, self._temperature] = usual_temperature(self)
        step = self._step(np.tile(np.eye(3), (len(states), 1, 1)), states, given, True)
        basis = unpack(np.eye(6) / MANDEL).reshape(6, 9)
        stiffness = basis @ step.dP_dF[0].reshape(9, 9) @ basis.T
        stress = (step.S[1:] - step.S[0]).reshape(-1, 9) @ basis.T / _DISTURBANCE
        return np.asarray(-stress @ np.linalg.pinv(stiffness).T)

    @property
    def _temperature(self) -> int:
        """Its place in what is given."""
        return 1 + int(self.program.equations.inputs.slices[TEMPERATURE.name].start)

    def _checked(
        self, F: ArrayLike, state: ArrayLike, dt: ArrayLike, inputs: Mapping[str, ArrayLike | None]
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
        if isinstance(dt, (float, int)):
            sound = 0 <= dt < np.inf
        else:
            dt = np.asarray(dt, dtype=float)
            sound = dt.shape in ((), (len(F),)) and bool(((dt >= 0) & (dt < np.inf)).all())
        if not sound:
            raise InputError("dt must be finite and not negative: one number, or one per point.")
        given = np.empty((len(F), self._given))
        given[:, 0] = dt
        if inputs or self._given > 1:
            columns = input_columns(self.program.equations.inputs, inputs, len(F))
            np.concatenate([given[:, :0], *columns], axis=1, out=given[:, 1:])
        return F, state, given
