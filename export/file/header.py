"""The metadata of a model file."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from duhem.export.file.graph import Shape
from duhem.material.equations.monitor import Entry
from duhem.material.equations.variables import GREEN, Layout, Variable


class StoredVariable(BaseModel):
    """Its names reach the cards of other solvers, so they are plain words."""

    name: Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")]
    components: tuple[Annotated[str, Field(pattern=r"^[a-z0-9]{1,8}$")], ...] = ()


class Points(BaseModel):
    """The sizes of an assembly."""

    count: int = Field(ge=1, le=256)
    shared: int = Field(ge=0, le=128)
    measures: int = Field(ge=1, le=24)
    strains: int = Field(ge=1, le=6)
    states: int = Field(ge=1, le=64)
    unknowns: int = Field(ge=1, le=32)
    parameters: int = Field(ge=1, le=512)
    conditions: int = Field(0, ge=0, le=64)
    """The last five are those of one point."""
    radial: bool


class Header(BaseModel):
    state_size: int = Field(ge=GREEN.size, le=4096)
    unknowns: int = Field(ge=0, le=128)
    rate_independent: bool
    symmetric_tangent: bool
    description: dict[str, Any]
    state: list[StoredVariable] = Field(max_length=1024)
    range_state: list[Entry] = []
    """The names of the last entries of the state, which the monitor keeps."""
    inputs: list[StoredVariable] = Field([], max_length=64)
    points: Points | None = None


def stored(layout: Layout) -> list[StoredVariable]:
    return [StoredVariable(**vars(one)) for one in layout.variables]


def layout_of(variables: list[StoredVariable]) -> Layout:
    return Layout(tuple(Variable(one.name, one.components) for one in variables))


def input_shapes(**sizes: int) -> dict[str, Shape]:
    """Of a graph that reads dt, a Green strain unless `sizes` says otherwise, and these inputs."""
    sizes = {"strain": GREEN.size, "state": 0, "dt": 1} | sizes
    return {name: ["points", size] for name, size in sizes.items() if size}
