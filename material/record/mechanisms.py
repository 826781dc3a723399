"""What a model can do besides flowing and hardening. Each is there only if the data shows it."""

from collections.abc import Iterable
from typing import Literal, get_args

Mechanism = Literal[
    "stiffening",
    "mullins",
    "primary",
    "kinematic",
    "pressure",
    "lode",
    "plateau",
    "recovery",
    "softening",
    "dilatancy",
    "damage",
]
MECHANISMS: tuple[Mechanism, ...] = get_args(Mechanism)
"""From the cheapest to the dearest."""
OF_EQUILIBRIUM: frozenset[Mechanism] = frozenset({"stiffening", "mullins"})
"""These belong to the equilibrium energy. The others need a yield surface, but for `primary`,
which a viscous point has alone."""
OF_POINTS: frozenset[Mechanism] = frozenset({"kinematic", "pressure", "recovery", "dilatancy"})
"""Those that coupled points can have. With softening, their equilibrium would not be unique."""
UNSYMMETRIC: frozenset[Mechanism] = frozenset({"recovery", "dilatancy", "damage"})
NEEDS: dict[Mechanism, Mechanism] = {
    "mullins": "stiffening",
    "plateau": "kinematic",
    "recovery": "kinematic",
    "dilatancy": "pressure",
}

WORDS: dict[Mechanism, str] = {
    "stiffening": "an elastic stiffness that changes with the stretch",
    "mullins": "Mullins softening after the largest strain so far",
    "primary": "primary creep",
    "kinematic": "kinematic hardening",
    "pressure": "a yield stress that depends on pressure",
    "lode": "a yield stress that depends on the Lode angle",
    "plateau": "a yield plateau",
    "softening": "softening of the yield stress",
    "recovery": "dynamic recovery (ratchetting)",
    "dilatancy": "less plastic change of volume than normal flow would give",
    "damage": "ductile damage",
}
_FLOWS = {
    "elastic": "elasticity with no permanent set",
    "plastic": "plastic flow",
    "viscous": "viscous flow",
    "viscoplastic": "viscoplastic flow",
}


def in_words(mechanisms: Iterable[Mechanism], flow: str) -> str:
    """One sentence on what a model with this kind of flow does."""
    *first, last = [_FLOWS[flow], *(WORDS[one] for one in mechanisms)]
    return f"The model has {', '.join(first)}, and {last}." if first else f"The model has {last}."


def back_stresses(mechanisms: tuple[Mechanism, ...]) -> int:
    """Linear ones add up to one. Those that recover do so at rates of their own."""
    return 3 if "recovery" in mechanisms else int("kinematic" in mechanisms)
