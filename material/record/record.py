"""The record that travels with a material: its form, its range, its errors and its origin.

In files and in `material.description` it is one flat JSON object.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, TypeAdapter

from duhem.base.units import UNITS
from duhem.material.record.architecture import Architecture, FlowKind, Symmetry
from duhem.material.record.mechanisms import Mechanism

ErrorKind = Literal["fit", "held-out"]
Kelvin = Annotated[float, Field(gt=0, lt=1e6)]


class _Part(BaseModel):
    """A field that was not given stays out of the JSON object."""

    model_config = ConfigDict(frozen=True)

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)

    def updated(self, **fields: Any) -> Self:
        return self.model_validate(self.as_json() | fields)


class Candidate(_Part):
    """A form of model that training tried."""

    model_config = ConfigDict(extra="allow")

    symmetry: Symmetry
    flow: FlowKind
    states: int | None = None
    shared: int = 0
    lattice: bool = False
    surface: bool = False
    mechanisms: list[Mechanism] = []
    error: float | None
    """In percent. None if it could not follow the paths."""
    scored_on: Literal["fit", "other paths"]


class Anisotropy(_Part):
    strength: float | None
    """The share of the deviatoric response that isotropy rules out, in percent, if it shows."""
    reason: str


class Sizing(_Part):
    count: int
    """How many hidden variables the data showed."""
    conclusive: bool = True
    errors: list[list[int | float]]
    """Each number of states that was tried, with its validation error."""


class Selection(_Part):
    """How the form of the model was chosen."""

    candidates: list[Candidate] = []
    evidence: str = ""
    """Why the data proves that the material is elastic, or that it is not."""
    anisotropy: Anisotropy | None = None
    sizing: Sizing | None = None


class Errors(_Part):
    """Relative L2 errors in percent. One that has no reference is None."""

    error: FiniteFloat | None = None
    deviatoric_error: FiniteFloat | None = None


class FileErrors(Errors):
    file: str
    paths: int
    error_kind: ErrorKind


class Fit(Errors):
    """How well the model matches its data. The errors are of the kind `error_kind`."""

    error_kind: ErrorKind | None = None
    training_errors: Errors = Errors()
    training_paths: int = 0
    held_out_paths: list[int] = []
    files: list[FileErrors] = []
    coupons: list[dict[str, Any]] = []
    """How each coupon test was read, and its errors. They are only ever shown."""
    isotropy_given: bool = False
    """Whether the user said that the material is isotropic."""
    poisson: float | None = None
    """The given one, if the model was trained on coupon tests alone."""
    young: float | None = None
    found_poisson: float | None = None
    """The one that lateral strains gave instead."""
    undetermined: list[str] = []
    """Sentences on what the data left open."""
    misfit: list[str] = []
    """Sentences on what a poor fit looks like."""
    weights: int = 0
    iterations: int = 0
    converged: bool = False


class SourceFile(_Part):
    file: str
    paths: int


class Provenance(_Part):
    duhem: str
    """The version that trained the model."""
    options: dict[str, Any]
    data: list[SourceFile]
    trained: list[str]
    """The names of the weights that were fitted."""
    held_out: list[str] = []
    """Digests of the paths that have shaped no weight."""
    trained_on: list[str] = []
    """Digests of those that have, with their stress."""


class SavedSearch(_Part):
    """What an unfinished training needs besides its best weights."""

    version: int
    first: list[tuple[str, Any]]
    """The first value of each trained weight, as nested lists."""
    losses: list[float]
    memory: dict[str, Any]
    """The optimiser's arrays, as nested lists."""
    converged: bool
    seconds: float


class _Keys(_Part):
    """Those of the JSON object that are fields of `Record` itself."""

    law: str | None = None
    range: dict[str, FiniteFloat] = {}
    stress_unit: str | None = None
    temperatures: tuple[Kelvin, Kelvin] | None = None
    provenance: Provenance | None = None
    checkpoint: SavedSearch | None = None


@dataclass(frozen=True)
class Record:
    law: str | None = None
    """The name of a classical law."""
    parameters: dict[str, Any] = field(default_factory=dict)
    """Those of a law. Keys that no other field knows are kept here too."""
    architecture: Architecture | None = None
    """The form of a learned model."""
    range: dict[str, float] = field(default_factory=dict)
    """The limit of each measure that the training data bounds."""
    stress_unit: str | None = None
    """As it was stated. `unit` is safe to show."""
    temperatures: tuple[float, float] | None = None
    """The lowest and the highest of a model's data, or of a law's tables."""
    selection: Selection = field(default_factory=Selection)
    fit: Fit = field(default_factory=Fit)
    provenance: Provenance | None = None
    checkpoint: SavedSearch | None = None

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Self:
        """Raises pydantic's ValidationError if a known key has a value of the wrong kind."""
        own, form = _Keys.model_validate(values), None
        if "framework" in values:
            form = TypeAdapter(Architecture).validate_python(values)
        learned = {} if own.law else values
        selection, fit = Selection.model_validate(learned), Fit.model_validate(learned)
        known = {*own.as_json(), *selection.as_json(), *fit.as_json()}
        known.update(form.as_json() if form else ())
        rest = {key: value for key, value in values.items() if key not in known}
        return cls(**dict(own), parameters=rest, architecture=form, selection=selection, fit=fit)

    @classmethod
    def of(cls, material: object) -> Self:
        """From the `description` of any material, if it has one."""
        return cls.from_json(getattr(material, "description", {}))

    def as_json(self) -> dict[str, Any]:
        last = {"provenance": self.provenance, "checkpoint": self.checkpoint}
        return {
            **({"law": self.law} if self.law else {}),
            **self.parameters,
            **(self.architecture.as_json() if self.architecture else {}),
            **({"range": dict(self.range)} if self.range else {}),
            **({"temperatures": list(self.temperatures)} if self.temperatures else {}),
            **self.selection.as_json(),
            **self.fit.as_json(),
            **({} if self.stress_unit is None else {"stress_unit": self.stress_unit}),
            **{key: part.as_json() for key, part in last.items() if part},
        }

    @property
    def unit(self) -> str:
        """The unit of stress, or nothing. A file's text gets through only if it is a unit."""
        return self.stress_unit if self.stress_unit in UNITS["stress"] else ""

    @property
    def form(self) -> Architecture:
        """The `architecture`, where the material is known to be a learned one."""
        if self.architecture is None:
            raise ValueError("This material is not a learned model.")
        return self.architecture
