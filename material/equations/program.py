"""A material as equations: all that a runtime needs in order to meet the contract."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from duhem.base.arrays import Array
from duhem.material.equations.assembly import Assembly
from duhem.material.equations.monitor import CLOCKED, PREFIX, RangeMonitor
from duhem.material.equations.step import Equations
from duhem.material.equations.variables import GREEN, TEMPERATURE, THERMAL_STRAIN, Layout
from duhem.material.record.record import Record

InelasticStrain = Callable[[dict[str, Array], dict[str, Array]], Array]
"""The (n,) equivalent inelastic strain between two states, which are given by variable."""


@dataclass(frozen=True)
class Program:
    """Equations, and the numbers in them."""

    equations: Equations
    weights: dict[str, Array]
    rate_independent: bool
    symmetric_tangent: bool
    record: Record = field(default_factory=Record)
    monitor: RangeMonitor = field(default_factory=RangeMonitor)
    assembly: Assembly | None = None
    """Points that a runtime solves first. `equations` then read their totals."""
    inelastic_strain: InelasticStrain | None = None
    """Without it, the inelastic strain is taken to be linear in the internal variables."""

    @cached_property
    def state(self) -> Layout:
        """The Green strain, the internal variables, and then the entries of the monitor."""
        return self.own_state + self.monitor.variables

    @cached_property
    def own_state(self) -> Layout:
        """Without the entries of the monitor."""
        return self.equations.state + (self.assembly.variables if self.assembly else ())

    @property
    def internal(self) -> slice:
        """Where the internal variables are in the state."""
        last = THERMAL_STRAIN if self.expands else GREEN.name
        return slice(self.state.slices[last].stop, self.own_state.size)

    @property
    def depends_on_temperature(self) -> bool:
        return TEMPERATURE in self.equations.inputs.variables

    @property
    def expands(self) -> bool:
        return THERMAL_STRAIN in self.equations.state.slices

    def noting(self, **fields: Any) -> "Program":
        """With these fields of its record replaced."""
        return replace(self, record=replace(self.record, **fields))

    def without_clock(self) -> "Program":
        """For loading that has no time: its range leaves rate and time open."""
        open_ended = {PREFIX + name: np.array(1e100) for name in CLOCKED}
        return replace(self, weights=self.weights | open_ended)
