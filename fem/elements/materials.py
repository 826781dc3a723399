"""What `solve` and `rve` need of a material besides the contract, and how they get one."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

from duhem.material.contract import Material
from duhem.material.equations.program import Program


class DescribedMaterial(Material, Protocol):
    program: Program

    @property
    def description(self) -> dict[str, Any]:
        """What identifies the material, as JSON values."""


MaterialReader = Callable[[Mapping[str, Any], Path, str], DescribedMaterial]
"""Makes a material from its table in a case, the case's folder, and a source to name in errors."""
