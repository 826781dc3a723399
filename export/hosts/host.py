"""What a solver's folder declares."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Host:
    folder: str
    """Beside this file. Its instructions.md becomes a section of the export's README."""
    files: tuple[str, ...]
    """The templates in that folder."""
    values: dict[str, Any] = field(default_factory=dict)
    """What they read besides the values that `write_bundle` gives to all hosts."""
    templates: dict[str, str] = field(default_factory=dict)
    """The name of any template that has another than its file."""
