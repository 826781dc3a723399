"""`Copies` in a model file, which has no loops: their equations are written out one by one.

Three more outputs mark where they join, so that the reader can find them again.
"""

from collections.abc import Mapping

import numpy as np

from duhem.material.equations.copies import Copies, copy_leaves
from duhem.material.equations.expr import Expr, Sym, flatten, inputs, ordered, substitute
from duhem.material.equations.step import OUTPUTS, STRAIN, Equations, unknowns
from duhem.material.equations.variables import GREEN, Layout, Variable, numbered

_MARKS = ("drive", "own", "shares")
"""The format's names for the copies' strain, their parameters and their contributions."""


def marks(copies: Copies) -> dict[str, list[Expr]]:
    parts = (copies.strain, copies.parameters, copies.contributions)
    return dict(zip(_MARKS, map(flatten, parts), strict=True))


def find_copies(e: Equations, outputs: Mapping[str, list[Expr]]) -> Copies | None:
    """The reverse of `Copies.written_out`, if the equations are of its making.

    The marks among a file's `outputs` are only a hint. Equations that do not bear them out are
    solved as they stand.
    """
    strain, parameters, contributions = (outputs.get(name, []) for name in _MARKS)
    count = len(contributions) // (len(strain) + 2)
    lists = [e.guess, e.residual, e.new_state[GREEN.size :], contributions, parameters]
    if not 0 < len(strain) <= 6 or not count or any(not x or len(x) % count for x in lists):
        return None
    guess, residual, new, parts, table = (np.array(x).reshape(count, -1) for x in lists)
    sizes = (len(strain), table.shape[1], new.shape[1], residual.shape[1])
    # Under a name of their own, they can be told from any other leaf that the first copy reads.
    stand_ins = inputs("stand-in", sum(sizes))
    old_state = inputs("state", GREEN.size + sizes[2])[GREEN.size :]
    given = flatten(strain, table[0], old_state, unknowns(sizes[3]))
    own = [guess[0], residual[0], parts[0, :-2], new[0], parts[0, -2:-1], parts[0, -1:], []]
    first = flatten(substitute(flatten(*own), given, stand_ins))
    found = _split(substitute(first, stand_ins, copy_leaves(*sizes)), own)
    layout = Layout((Variable("internal", numbered(sizes[2])),))
    one = Equations(**dict(zip(OUTPUTS, found, strict=True)), state=layout, inputs=Layout())

    whole = [e.stress, e.energy, e.dissipation]
    others = flatten(substitute(flatten(*whole), contributions, np.zeros(len(contributions))))
    stress, energy, dissipation = _split(others, whole)
    rest = Equations(
        [], [], stress, flatten(STRAIN), energy, dissipation, e.equilibrium_energy, Layout((GREEN,))
    )
    allowed = [
        (first, {"stand-in", "dt"}),
        (strain, {"strain"}),
        (parameters, {"weights"}),
        (others, {"strain", "weights"}),
    ]
    stray = any(node.reads - names for nodes, names in allowed for node in nodes)
    # A small file must not be able to ask for a long comparison.
    too_large = len(ordered(first)) * count > 2 * len(ordered(flatten(residual, new, parts)))
    if stray or too_large or len(one.stress) != len(strain):
        return None
    copies = Copies(rest, one, strain, table, e.state)
    return copies if copies.written_out() == e else None


def _split(values: Sym, parts: Sym) -> list[list[Expr]]:
    """Into lists that are as long as the `parts`."""
    return [
        flatten(part) for part in np.split(np.array(values), np.cumsum([*map(len, parts)])[:-1])
    ]
