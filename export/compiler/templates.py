"""Filling in the C templates."""

from functools import cache
from typing import Any

import jinja2

from duhem.material.equations.step import MAX_EVALUATIONS, SHORTEST_MOVE, TOLERANCE

_C = "duhem.export.compiler.c"


@cache
def _environment(package: str) -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(each, "") for each in (package, _C)]),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )


def render(template: str, package: str = _C, /, **values: Any) -> str:
    """Fill in a template of `package`. It may include those of the folder c."""
    limits = {
        "tolerance": TOLERANCE,
        "max_evaluations": MAX_EVALUATIONS,
        "shortest_move": SHORTEST_MOVE,
    }
    return _environment(package).get_template(template).render(limits | values)
