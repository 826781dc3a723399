"""What a user can choose in training."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from duhem.base.settings import Settings
from duhem.material.frameworks import FRAMEWORKS
from duhem.material.record.architecture import FlowKind

MOST_BRANCHES, MOST_POINTS = 16, 64


class Options(Settings):
    framework: str = "gsm"
    state: Literal["tensor", "scalar"] = "tensor"
    states: int = Field(6, ge=0, le=MOST_POINTS)
    symmetry: Literal["auto", "isotropic", "general"] = "auto"
    optimiser: Literal["lm", "adam"] = "lm"
    minutes: float = Field(2.5, gt=0)
    seed: int = Field(0, ge=0, lt=2**63)
    iterations: int | None = Field(None, ge=1)
    """The most that the last fit may take. Unlike `minutes`, it ends alike on any machine."""
    flow: Literal["auto"] | FlowKind = "auto"

    @field_validator("framework")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in FRAMEWORKS:
            raise ValueError(f"choose from {', '.join(FRAMEWORKS)}")
        return name

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.state == "scalar" and self.states == 1:
            raise ValueError(
                "scalar state spends one variable on hardening or heat. Use 2 states or more"
            )
        if self.state == "scalar" and self.symmetry == "general":
            raise ValueError("scalar state is always isotropic. Use --state tensor")
        if self.states > MOST_BRANCHES and (self.state == "scalar" or self.symmetry == "isotropic"):
            raise ValueError(f"an isotropic model has at most {MOST_BRANCHES} states. Use fewer")
        if not self.states and self.flow not in ("auto", "elastic"):
            raise ValueError(f"{self.flow} flow needs a state. Use 1 state or more")
        return self

    def flows(self, allowed: list[FlowKind]) -> list[FlowKind]:
        """The kinds to try, where the data allows these."""
        if self.flow != "auto":
            return [self.flow]
        return allowed if self.states else ["elastic"]

    @property
    def given_states(self) -> int | None:
        """None if the data is to choose the number of points."""
        return self.states if "states" in self.model_fields_set else None

    def identity(self, *unnamed: str) -> str:
        """The text that unfinished work is named after, so its fields and their order are fixed."""
        return self.model_dump_json(exclude={*unnamed, *["flow"] * (self.flow == "auto")})
