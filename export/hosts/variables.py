"""Names for a material's state variables, as a host's cards and viewers show them."""

from collections.abc import Iterator
from itertools import count, islice
from typing import Any

from duhem.material.equations.program import Program

TALLIES = ("DISSIPATION", "RANGE_RATIO", "LEFT_RANGE")
"""What umat.c keeps after the material's own state."""

_SYMMETRIC = ("11", "22", "33", "12", "13", "23")
_PLASTIC_PART = [f"FP_INVERSE_{i}{j}" for i in "123" for j in "123"]


def state_variables(program: Program) -> list[str]:
    size = len(program.equations.new_state) - 6
    names = list(islice(_internal(program.description, size), size))
    names += [f"INTERNAL_{number + 1}" for number in range(len(names), size)]
    names += [f"RANGE_{name.upper()}" for name in program.watch.entries]
    return [*(f"GREEN_{c}" for c in _SYMMETRIC), *names, *TALLIES]


def _internal(description: dict[str, Any], size: int) -> Iterator[str]:
    """As many names as are known, or more."""
    match description:
        case {"law": "j2" | "perzyna"}:
            yield from (*_PLASTIC_PART, "PLASTIC_STRAIN", *(f"BACK_{c}" for c in _SYMMETRIC))
        case {"law": "crystal"}:
            yield from _PLASTIC_PART
            yield from (f"RESISTANCE_{system}" for system in count(1))
        case {"law": "prony"}:
            yield from (f"VISCOUS_{branch}_{c}" for branch in count(1) for c in _SYMMETRIC)
        case {"state": "tensor", "grains": int(grains)} if grains:
            yield from (f"GRAIN_{grain}_{c}" for grain in count(1) for c in (*"12345", "SLIP"))
        case {"state": "tensor", "branches": int(branches), "sliders": int(sliders)} if sliders:
            yield from _branches(min(branches, size), slips=True)
            yield from (f"MODE_{mode}" for mode in range(1, size - 7 * branches - sliders))
            yield from (f"SLIDER_{slider}" for slider in range(1, sliders + 1))
            yield "SLIDERS_SLIP"
        case {"state": "tensor", "states": int(states)}:
            yield from _branches(min(states, size), slips=description.get("flow") != "viscous")
            yield from (f"MODE_{mode}" for mode in count(1))


def _branches(number: int, slips: bool) -> Iterator[str]:
    branches = range(1, number + 1)
    yield from (f"BRANCH_{b}_{c}" for b in branches for c in (*"12345", "VOLUME"))
    if slips:
        yield from (f"SLIP_{branch}" for branch in branches)
