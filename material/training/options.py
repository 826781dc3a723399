"""What a user can choose in training."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from duhem.base.settings import Settings
from duhem.material.frameworks import FRAMEWORKS

_LATER = ("sliders", "iterations")
"""Stored checkpoints were named before these options existed, so their defaults stay out."""


class Options(Settings):
    framework: str = "gsm"
    state: Literal["tensor", "scalar"] = "tensor"
    states: int = Field(6, ge=0, le=16)
    symmetry: Literal["auto", "isotropic", "general"] = "auto"
    sliders: bool = True
    """Whether a general model may have sliders or grains in place of branches."""
    optimiser: Literal["lm", "adam"] = "lm"
    minutes: float = Field(2.5, gt=0)
    seed: int = Field(0, ge=0, lt=2**63)
    iterations: int | None = Field(None, ge=1)
    """The most that the last fit may take. Unlike `minutes`, it ends alike on any machine."""

    @field_validator("framework")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in FRAMEWORKS:
            raise ValueError(f"choose from {', '.join(FRAMEWORKS)}")
        return name

    @model_validator(mode="after")
    def _suits_scalar_state(self) -> Self:
        if self.state == "scalar" and self.states == 1:
            raise ValueError(
                "scalar state spends one variable on hardening or heat. Use 2 states or more"
            )
        if self.state == "scalar" and self.symmetry == "general":
            raise ValueError("scalar state is always isotropic. Use --state tensor")
        return self

    def identity(self, *unnamed: str) -> str:
        """The text that unfinished work is named after, so its fields and their order are fixed."""
        unset = [
            name for name in _LATER if getattr(self, name) == Options.model_fields[name].default
        ]
        return self.model_dump_json(exclude={*unnamed, *unset})
