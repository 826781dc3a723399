"""The choices that fix a learned model's equations."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

FlowKind = Literal["elastic", "plastic", "viscous", "viscoplastic"]
Symmetry = Literal["isotropic", "general"]

_SLIDERS_PER_STATE = {"plastic": 12, "viscoplastic": 16}
"""With these, an update stays under twice the cost of an isotropic one."""


@dataclass(frozen=True)
class Architecture:
    framework: str
    state: Literal["tensor", "scalar"]
    states: int
    """The number of internal variables, of which one stands for 12 or 16 sliders."""
    flow: FlowKind
    symmetry: Symmetry = "isotropic"
    sliders: int = 0
    """Only a general model with thresholds can have any."""

    @property
    def rate_independent(self) -> bool:
        return self.flow in ("elastic", "plastic")

    @property
    def has_thresholds(self) -> bool:
        return self.flow in ("plastic", "viscoplastic")

    @property
    def branches(self) -> int:
        """The states that are not sliders."""
        if not self.sliders:
            return self.states
        return self.states - self.sliders // _SLIDERS_PER_STATE[self.flow]

    def with_sliders(self) -> "Architecture":
        """Two thirds of the states become sliders, which need thresholds."""
        flow: FlowKind = "plastic" if self.rate_independent else "viscoplastic"
        return replace(self, flow=flow, sliders=2 * self.states // 3 * _SLIDERS_PER_STATE[flow])

    def described(self) -> dict[str, Any]:
        """As a model's description states it."""
        return asdict(self) | {"branches": self.branches}
