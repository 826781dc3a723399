"""The metadata that any release wrote, as this one writes it.

The reader calls `upgrade` once, so no other code needs to know what older files lack.
"""

from collections.abc import Iterator
from itertools import count
from typing import Any

from duhem.material.equations.variables import GREEN, Layout, Variable, numbered

_DEFAULTS = {"symmetry": "isotropic", "sliders": 0, "grains": 0}
"""The first models had no other form, and did not say so."""


def upgrade(header: dict[str, Any]) -> dict[str, Any]:
    """The header is untrusted, so this may raise a LookupError, TypeError or ValueError."""
    description = header["description"]
    if "framework" in description:
        description = _DEFAULTS | description
        description = {"branches": description["states"]} | description
    if "state" in header:
        return header | {"description": description}
    size = header["state_size"] - len(header.get("range_state", ()))
    state = [vars(variable) for variable in _state(description, min(size, 1024)).variables]
    return header | {"description": description, "state": state}


def _state(description: dict[str, Any], size: int) -> Layout:
    """Files up to 0.4.0 do not name their state. It follows from the form of the model."""
    layout = Layout((GREEN,))
    for variable in _variables(description, size - GREEN.size):
        if layout.size + variable.size > size:
            break
        layout += [variable]
    if rest := size - layout.size:
        layout += [Variable("internal", numbered(rest))]
    return layout


def _variables(description: dict[str, Any], size: int) -> Iterator[Variable]:
    """It may go on past the `size` of the internal state."""
    if description.get("state") != "tensor":
        return
    if description["grains"]:
        yield from (Variable(f"grain_{i}", (*numbered(5), "slip")) for i in count(1))
    branches = min(description["branches"], size)
    yield from (Variable(f"branch_{i}", (*numbered(5), "volume")) for i in numbered(branches))
    if description["flow"] != "viscous":
        yield Variable("slip", numbered(branches))
    if description["symmetry"] == "general":
        yield Variable("mode", numbered(3))
    if sliders := min(description["sliders"], size):
        yield from (Variable("slider", numbered(sliders)), Variable("sliders_slip"))
