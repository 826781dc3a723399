"""The end of a solve whose material softens: from there on, the mesh would choose the answer."""

from typing import Literal

from duhem.base.errors import WorkError
from duhem.material.equations.softening import LIMIT

Localisation = Literal["stop", "continue"]


class LocalisedError(WorkError):
    """The solution has stopped being unique."""


def require_unique(strength_loss: float) -> None:
    """`strength_loss` is the largest of any point, after an increment."""
    if strength_loss > LIMIT:
        raise LocalisedError(
            f"the material has lost {100 * strength_loss:.1f} % of its strength by softening, so "
            "strain would localise in a band of cells. The solution is no longer unique, and would "
            "depend on the mesh"
        )
