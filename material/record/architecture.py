"""The choices that fix a learned model's equations."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

FlowKind = Literal["elastic", "plastic", "viscous", "viscoplastic"]
Symmetry = Literal["isotropic", "general"]

_SLIDERS_PER_STATE = {"plastic": 12, "viscoplastic": 16}
"""With these, an update stays under twice the cost of an isotropic one."""
_GRAINS_PER_STATE = 8 / 3
"""The same holds for these, at the default of 6 states."""
_MOST_GRAINS = 24
"""A model file has room for their unknowns."""


@dataclass(frozen=True)
class Architecture:
    framework: str
    state: Literal["tensor", "scalar"]
    states: int
    """The number of internal variables. Sliders or grains may stand for some or all of them."""
    flow: FlowKind
    symmetry: Symmetry = "isotropic"
    sliders: int = 0
    """Only a general model with thresholds can have any."""
    grains: int = 0
    """Only a general, viscoplastic model can have any, and then it has nothing else."""

    @property
    def rate_independent(self) -> bool:
        return self.flow in ("elastic", "plastic")

    @property
    def has_thresholds(self) -> bool:
        return self.flow in ("plastic", "viscoplastic")

    @property
    def branches(self) -> int:
        """The states that are neither sliders nor grains."""
        if self.grains:
            return 0
        if not self.sliders:
            return self.states
        return self.states - self.sliders // _SLIDERS_PER_STATE[self.flow]

    def with_sliders(self) -> "Architecture":
        """Two thirds of the states become sliders, which need thresholds."""
        flow: FlowKind = "plastic" if self.rate_independent else "viscoplastic"
        return replace(self, flow=flow, sliders=2 * self.states // 3 * _SLIDERS_PER_STATE[flow])

    def with_grains(self) -> "Architecture":
        """All states become grains, which a runtime solves in pairs."""
        grains = min(2 * round(_GRAINS_PER_STATE * self.states / 2), _MOST_GRAINS)
        return replace(self, flow="viscoplastic", grains=grains)

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"branches": self.branches}
