"""What a solver's folder declares."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Host:
    folder: str
    """Beside this file. Its instructions.md becomes a section of the export's README."""
    files: tuple[str, ...]
    """The templates in that folder. Each is exported under its own name."""
    values: dict[str, Any] = field(default_factory=dict)
    """What they read besides the values that `write_bundle` gives to all hosts."""
