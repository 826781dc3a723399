"""Filling in the C templates."""

import re
from functools import cache
from typing import Any

import jinja2

from duhem.export.compiler.tables import STRIDE
from duhem.material.equations import assembly
from duhem.material.equations.step import MAX_EVALUATIONS, SHORTEST_MOVE, TOLERANCE

_C = "duhem.export.compiler.c"
_OF_LANES = re.compile(r"\b(lanes\w*|mask|words|SPREAD|AT|ENTRY|pick|any|is_finite|all_finite)\b")


def _widened(source: str, across: bool = True) -> str:
    """The same C on the numbers of across.h."""
    return _OF_LANES.sub(r"wide_\1", source).replace("LANES", "ACROSS") if across else source


@cache
def _environment(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(each, "") for each in (package, _C)]),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["widened"] = _widened
    return environment


def render(template: str, package: str = _C, /, **values: Any) -> str:
    """Fill in a template of `package`. It may include those of the folder c."""
    limits = {
        "tolerance": TOLERANCE,
        "max_evaluations": MAX_EVALUATIONS,
        "shortest_move": SHORTEST_MOVE,
        "assembly": assembly,
        "stride": STRIDE,
        "across": False,
    }
    return _environment(package).get_template(template).render(limits | values)
