"""What a user can choose in training."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from duhem.base.settings import Settings
from duhem.material.frameworks import FRAMEWORKS
from duhem.material.record.architecture import FlowKind
from duhem.material.record.mechanisms import MECHANISMS, NEEDS, OF_EQUILIBRIUM, Mechanism

MOST_BRANCHES, MOST_LINEAR_BRANCHES, MOST_POINTS = 16, 64, 256


class Options(Settings):
    framework: str = "auto"
    state: Literal["tensor", "scalar"] = "tensor"
    states: int = Field(6, ge=0, le=MOST_POINTS)
    symmetry: Literal["auto", "isotropic", "general"] = "auto"
    optimiser: Literal["lm", "adam"] = "lm"
    minutes: float = Field(2.5, gt=0)
    seed: int = Field(0, ge=0, lt=2**63)
    iterations: int | None = Field(None, ge=1)
    """The most that the last fit may take. Unlike `minutes`, it ends alike on any machine."""
    flow: Literal["auto"] | FlowKind = "auto"
    mechanisms: Literal["auto"] | tuple[Mechanism, ...] = "auto"

    @field_validator("framework")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in ("auto", *FRAMEWORKS):
            raise ValueError(f"choose from auto, {', '.join(FRAMEWORKS)}")
        return name

    @field_validator("mechanisms", mode="before")
    @classmethod
    def _listed(cls, given: object) -> object:
        """Also from text with commas. Each brings along any that it needs."""
        if given == "auto" or not isinstance(given, str | list | tuple):
            return given
        names = given.replace(",", " ").split() if isinstance(given, str) else list(given)
        names = [] if names == ["none"] else names
        if any(name not in MECHANISMS for name in names):
            raise ValueError(f"give auto, none, or some of {', '.join(MECHANISMS)}")
        needed = [NEEDS[one] for one in NEEDS if one in names]
        return tuple(one for one in MECHANISMS if one in names or one in needed)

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
        if self.mechanisms != "auto":
            self._check_mechanisms(frozenset(self.mechanisms))
        return self

    def _check_mechanisms(self, named: frozenset[Mechanism]) -> None:
        if barred := named - self._allowed():
            what = "scalar state" if self.state == "scalar" else f"the framework {self.framework}"
            raise ValueError(f"{what} cannot have {min(barred)}. Drop one of the two options")
        if yielding := named - OF_EQUILIBRIUM:
            if "mullins" in named:
                raise ValueError(f"one model cannot have mullins and {min(yielding)}. Drop one")
            if "primary" in named and (others := named - {"primary"}):
                raise ValueError(f"one model cannot have primary and {min(others)}. Drop one")
            flows = ("viscous",) if "primary" in named else ("plastic", "viscoplastic")
            if self.flow not in ("auto", *flows) or not self.states:
                raise ValueError(f"{min(yielding)} needs {' or '.join(flows)} flow")
            lone = self.given_states and self.symmetry != "general"
            if lone and "primary" in named and self.states > 1:
                raise ValueError("a model with primary creep has one state. Drop --states")
            if lone and ("kinematic" in named) != (self.states > 1):
                raise ValueError("all states but the first are kinematic hardening. Drop --states")

    def _allowed(self) -> frozenset[Mechanism]:
        if self.state == "scalar":
            return frozenset()
        return frozenset(FRAMEWORKS["ism" if self.framework == "auto" else self.framework].ALLOWS)

    def possible_mechanisms(self, observable: frozenset[Mechanism]) -> frozenset[Mechanism]:
        """Those to try, where the data could show these."""
        if self.mechanisms == "auto":
            return self._allowed() & observable
        return frozenset(self.mechanisms)

    @property
    def plainest_framework(self) -> str:
        return "gsm" if self.framework == "auto" else self.framework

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
        unset = [name for name in ("flow", "mechanisms") if getattr(self, name) == "auto"]
        return self.model_dump_json(exclude={*unnamed, *unset})
