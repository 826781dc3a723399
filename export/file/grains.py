"""The grains of a version 1 file, as an assembly with no shared unknowns.

That version wrote their equations out one by one, with three more outputs that mark where they
join. Solved as they stand, they would be many times slower.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from duhem.material.equations.assembly import MAPS, Assembly, point_parameters, totals
from duhem.material.equations.expr import Expr, Sym, flatten, inputs, ordered, substitute
from duhem.material.equations.program import Program
from duhem.material.equations.step import OUTPUTS, STRAIN, Equations, stress_from, unknowns
from duhem.material.equations.variables import GREEN, Layout, Variable, numbered
from duhem.material.tensors import pack, unpack

MARKS = ("drive", "own", "shares")
"""The strain that all grains read, and each one's parameters, force, energy and dissipation."""


def with_looped_grains(program: Program, outputs: Mapping[str, list[Expr]]) -> Program:
    """The marks are only a hint, so equations that do not bear them out stay as they are."""
    e, (strain, parameters, results) = program.equations, (outputs.get(k, []) for k in MARKS)
    size, count = len(strain), len(results) // (len(strain) + 2)
    lists = [e.guess, e.residual, e.new_state[GREEN.size :], results, parameters]
    if not 0 < size <= 6 or not count or any(not x or len(x) % count for x in lists):
        return program
    guess, residual, new, parts, table = (np.array(x).reshape(count, -1) for x in lists)
    # A small file must not be able to ask for a long comparison.
    rows = np.hstack([guess, residual, parts, new])
    if parts.shape[1] != size + 2 or len(ordered(rows[0])) * count > 8 * len(ordered(rows.flat)):
        return program
    states = inputs("state", e.state.size)[GREEN.size :].reshape(count, -1)
    given = np.hstack([[strain] * count, table, states, unknowns(len(e.guess)).reshape(count, -1)])
    # Under a name of their own, they can be told from any other leaf that the first grain reads.
    stand_ins = inputs("stand-in", given.shape[1])
    one = substitute(rows[0], given[0], stand_ins)

    others = flatten(
        substitute(flatten(e.stress, e.energy, e.dissipation), results, [0] * len(results))
    )
    allowed = [
        (one, {"stand-in", "dt"}),
        (strain, {"strain"}),
        (parameters, {"weights"}),
        (others, {"strain", "weights"}),
    ]
    if any(node.reads - names for nodes, names in allowed for node in nodes):
        return program
    again = [substitute(one, stand_ins, row) for row in given]
    whole = flatten(e.stress, e.energy, e.dissipation)
    if flatten(again) != flatten(rows) or _joined(others, strain, parts.sum(axis=0)) != whole:
        return program

    sizes = [part.shape[1] for part in (guess, residual, new, table)]
    leaves = (
        STRAIN[:size],
        point_parameters(sizes[3]),
        inputs("state", sizes[2]),
        unknowns(sizes[1]),
    )
    ends = np.cumsum([sizes[0], sizes[1], size, 1, 1])
    names = ("guess", "residual", "stress", "energy", "dissipation", "new_state")
    found = dict(
        zip(names, np.split(substitute(one, stand_ins, flatten(*leaves)), ends), strict=True)
    )
    law = Equations(
        **{name: flatten(found.get(name, ())) for name in OUTPUTS},
        state=Layout((Variable("internal", numbered(sizes[2])),)),
        inputs=Layout(),
        flow_rule={},
    )
    *stress, energy, dissipation = _joined(others, strain, flatten(*totals(size)))
    rest = Equations.of(stress=unpack(np.array(stress)), energy=energy, dissipation=dissipation)
    return replace(
        program,
        equations=replace(rest, equilibrium_energy=e.equilibrium_energy, inputs=e.inputs),
        weights=program.weights | {MAPS: np.tile(np.eye(size), (count, 1, 1))},
        assembly=Assembly(law, strain, table, e.state.variables[1:]),
    )


def _joined(others: list[Expr], strain: list[Expr], sums: Sym) -> list[Expr]:
    """The stress, the energy and the dissipation, with the grains' sums added to the `others`."""
    *force, energy, dissipation = sums
    return flatten(
        np.array(others) + flatten(pack(stress_from(strain, force)), energy, dissipation)
    )
