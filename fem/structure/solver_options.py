"""The `[solver]` table of a structural case."""

from typing import Annotated, Literal

from pydantic import Field

from duhem.base.settings import Settings
from duhem.fem.stepping.localisation import Localisation


class Solver(Settings):
    method: Literal["auto", "direct", "multigrid"] = "auto"
    tolerance: float = Field(default=1e-9, ge=1e-13, le=1e-3)
    localisation: Localisation = "stop"
    petsc: dict[Annotated[str, Field(pattern=r"^[a-z]\w*$")], bool | int | float | str] = Field(
        default_factory=dict
    )
