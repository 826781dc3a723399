"""What the classical laws share."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, field_validator

from duhem.base.settings import Settings
from duhem.base.units import named_stress_unit
from duhem.material.equations.expr import Sym, weights
from duhem.material.equations.program import InelasticStrain, Program
from duhem.material.equations.step import Equations
from duhem.material.record.record import Record


class Law(Settings):
    """A law's parameters. Equations read them as weights, so one kernel serves most values."""

    name: ClassVar[str]
    rate_independent: ClassVar[bool] = True
    isotropic: ClassVar[bool] = True
    pairs: ClassVar[tuple[str, ...]] = ()
    """The parameters that are lists of pairs."""
    times: ClassVar[tuple[str, ...]] = ()
    """Those that set how fast it flows, or whose pairs end in one that does. They change by factors
    with temperature, so their tables are interpolated in the logarithm."""

    stress_unit: str | None = None

    _tabulated: frozenset[str] = frozenset()
    """The parameters that stand for tables. Equations may rely on the values of the others."""
    _known_unit = field_validator("stress_unit", mode="before")(named_stress_unit)

    @abstractmethod
    def equations(self) -> Equations:
        """One step. Its state and any other inputs are declared here, with `Declarations`."""

    @property
    def symmetric_tangent(self) -> bool:
        return True

    @property
    def generality(self) -> int:
        """Where equations leave out what the parameters do not need, a larger one has more."""
        return 0

    @property
    def inelastic_strain(self) -> InelasticStrain | None:
        """A law needs its own only if that strain is not linear in its internal variables."""
        return None

    def with_tables(self, names: Iterable[str]) -> Self:
        """The same, told that these parameters will change with temperature."""
        law = self.model_copy()
        law._tabulated = frozenset(names)
        return law

    def program(self) -> Program:
        parameters = self.model_dump(mode="json", exclude={"stress_unit"})
        return Program(
            self.equations(),
            {name: np.array(value, dtype=float) for name, value in parameters.items()},
            self.rate_independent,
            self.symmetric_tangent,
            Record(self.name, parameters, stress_unit=self.stress_unit),
            inelastic_strain=self.inelastic_strain,
        )


class IsotropicLaw(Law):
    young: float = Field(gt=0)
    poisson: float = Field(gt=-1, lt=0.5)

    @staticmethod
    def moduli() -> tuple[Sym, Sym]:
        """The bulk and shear moduli."""
        young, poisson = weights("young"), weights("poisson")
        return young / (3 - 6 * poisson), young / (2 + 2 * poisson)
