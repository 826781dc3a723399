"""The monitor of a learned model's range. It stands beside the equations, whatever their form."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from duhem.base.arrays import Array, Flags
from duhem.material.equations.expr import ZERO, Expr, Sym, flatten, inputs, substitute
from duhem.material.equations.variables import Variable

Cause = Literal["strain", "direction", "rate", "time", "dissipation", "temperature"]
"""The ways to leave a range. An entry of this name holds the largest ratio so far."""
CAUSES: tuple[str, ...] = get_args(Cause)
Entry = Cause | Literal["pace", "dwell", "retreat", "detour"]

PREFIX = "limit."
"""Of the names of the weights that a monitor reads."""
CLOCKED = ("rate", "slowness", "duration")
"""The limits that read time."""

DISSIPATION = inputs("dissipation", 1)[0]
"""That of the step. Of a model's response, it is all that a monitor reads."""


@dataclass(frozen=True)
class RangeMonitor:
    """It reads the strain, dt, any temperature and its own entries, which end the state."""

    ratio: Expr = ZERO
    entries: dict[str, Expr] = field(default_factory=dict)
    """Their values at the end of the step."""

    @property
    def outputs(self) -> list[Expr]:
        return [self.ratio, *self.entries.values()]

    @property
    def variables(self) -> list[Variable]:
        return [Variable(f"range_{name}") for name in self.entries]

    def replaced(self, old: Sym, new: Sym) -> "RangeMonitor":
        ratio, *entries = flatten(substitute(self.outputs, old, new))
        return RangeMonitor(ratio, dict(zip(self.entries, entries, strict=True)))

    def causes(self, state: Array) -> dict[str, Flags]:
        """For each way in which it can tell, whether each of these points has left the range."""
        own = zip(self.entries, state[:, state.shape[1] - len(self.entries) :].T, strict=True)
        return {name: values > 1 for name, values in own if name in CAUSES}
