"""Classical laws."""

from collections.abc import Mapping
from typing import Any

from duhem.base.errors import InputError
from duhem.base.settings import suggestion
from duhem.material.equations.program import Program
from duhem.material.laws.base import Law
from duhem.material.laws.crystal import Crystal
from duhem.material.laws.elastic import NeoHooke, SaintVenant
from duhem.material.laws.logarithmic import Chaboche, DruckerPrager
from duhem.material.laws.mullins import Mullins
from duhem.material.laws.plastic import J2, Perzyna
from duhem.material.laws.tables import tabulated, with_expansion
from duhem.material.laws.viscoelastic import Prony

_KINDS: tuple[type[Law], ...] = (
    NeoHooke,
    SaintVenant,
    Mullins,
    J2,
    Perzyna,
    Chaboche,
    DruckerPrager,
    Prony,
    Crystal,
)
LAWS = {kind.name: kind for kind in _KINDS}


def law_program(name: object, parameters: Mapping[str, Any], source: str) -> Program:
    """The law `name` with checked parameters. Errors name `source`."""
    if name == "void":
        raise InputError(
            f"{source}: void is only a phase of an RVE, and has no parameters. Elsewhere, leave a "
            "hole in the mesh."
        )
    if not isinstance(name, str) or name not in LAWS:
        raise InputError(f"{source}: unknown law {name!r}. {suggestion(str(name), LAWS)}")
    own = {key: value for key, value in parameters.items() if key != "expansion"}
    return with_expansion(tabulated(LAWS[name], own, source), parameters.get("expansion"), source)
