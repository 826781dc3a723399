"""The metadata that any release wrote, as this one writes it.

The reader calls `upgrade` once, so no other code needs to know what older files lack.
"""

from collections.abc import Iterator
from itertools import count
from typing import Any

from duhem.material.equations.variables import GREEN, Layout, Variable, numbered


def upgrade(header: dict[str, Any]) -> dict[str, Any]:
    """The header is untrusted, so this may raise a LookupError, TypeError or ValueError."""
    if "state" in header:
        return header
    size = header["state_size"] - len(header.get("range_state", ()))
    layout = _state(header["description"], min(size, 1024))
    return header | {"state": [vars(variable) for variable in layout.variables]}


def _state(description: dict[str, Any], size: int) -> Layout:
    """Version 1 does not name its state. It follows from the form of the model."""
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
    if description.get("grains"):
        yield from (Variable(f"grain_{i}", (*numbered(5), "slip")) for i in count(1))
    branches = min(description.get("branches", description["states"]), size)
    yield from (Variable(f"branch_{i}", (*numbered(5), "volume")) for i in numbered(branches))
    if description["flow"] != "viscous":
        yield Variable("slip", numbered(branches))
    if description.get("symmetry") == "general":
        yield Variable("mode", numbered(3))
    if sliders := min(description.get("sliders", 0), size):
        yield from (Variable("slider", numbered(sliders)), Variable("sliders_slip"))
