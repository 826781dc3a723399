"""The choices that fix a learned model's equations."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from duhem.material.record.mechanisms import Mechanism

FlowKind = Literal["elastic", "plastic", "viscous", "viscoplastic"]
Symmetry = Literal["isotropic", "general"]


@dataclass(frozen=True)
class Architecture:
    framework: str
    state: Literal["tensor", "scalar"]
    states: int
    """The number of internal variables: scalars, isotropic branches, or coupled points."""
    flow: FlowKind
    symmetry: Symmetry = "isotropic"
    shared: int = 0
    """The number of unknowns that couple the points of a general model."""
    lattice: bool = False
    """Whether those points are cubic crystals. Only a model with thresholds can have them."""
    surface: bool = False
    """Whether a point has a learned yield surface. An isotropic model is then one such point, whose
    `states` are its plastic strain and its back strains. A viscous one has no threshold."""
    mechanisms: tuple[Mechanism, ...] = ()
    linear: bool = False
    """Whether its branches are those of a Prony series, with no networks."""

    @property
    def rate_independent(self) -> bool:
        return self.flow in ("elastic", "plastic")

    @property
    def has_thresholds(self) -> bool:
        return self.flow in ("plastic", "viscoplastic")

    @property
    def dissipates(self) -> bool:
        return self.flow != "elastic" or "mullins" in self.mechanisms

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"mechanisms": list(self.mechanisms)}
