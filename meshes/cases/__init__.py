"""The case files that come with the package."""

from pathlib import Path

FOLDER = Path(__file__).parent

RVE_CASES = {name: FOLDER / f"{name}.toml" for name in ("alloy", "composite", "polycrystal")}
"""The built-in cases of `duhem rve`, by name."""
