"""The case files that come with the package."""

from pathlib import Path

FOLDER = Path(__file__).parent

RVE_CASES = {"alloy": FOLDER / "alloy.toml"}
"""The built-in cases of `duhem rve`, by name."""
