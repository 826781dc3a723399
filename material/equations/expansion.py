"""Thermal expansion, around the equations of any material.

    F = F_m (I + a),    ψ(E, κ, T) = det(I + a) ψ_m(E_m, κ, T)

The symmetric thermal strain a is zero at the temperature of a point's first update. With that
factor, a body that has expanded freely has the Cauchy stress of one that was made at its new size.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from duhem.base.arrays import Array
from duhem.material.equations.algebra import IDENTITY, cofactor, congruent
from duhem.material.equations.assembly import with_leaves
from duhem.material.equations.expr import Sym, evaluate_rows, flatten, inputs, select
from duhem.material.equations.program import Program
from duhem.material.equations.step import PREVIOUS_STRAIN, STRAIN, Equations
from duhem.material.equations.variables import (
    GREEN,
    LAST_TEMPERATURE,
    START_TEMPERATURE,
    SYMMETRIC,
    TEMPERATURE,
    THERMAL_STRAIN,
    Layout,
    Variable,
)
from duhem.material.tensors import pack, unpack

START = inputs("start", 1)[0]
"""The temperature at which the point has no thermal strain. `expanding` puts its value in."""

ThermalStrain = Callable[[Sym, Sym], Sym]
"""From one temperature to another: one number if it is isotropic, and else six."""


def with_temperature(program: Program) -> tuple[Program, Sym]:
    """With the temperature among its inputs, and the symbol of that."""
    given = program.equations.inputs
    if not program.depends_on_temperature:
        given += [TEMPERATURE]
    symbol = inputs("external", given.size)[given.slices[TEMPERATURE.name].start]
    return replace(program, equations=replace(program.equations, inputs=given)), symbol


def expanding(program: Program, between: ThermalStrain, weights: Mapping[str, Array]) -> Program:
    """The same material with this thermal strain, which reads these further weights."""
    program, now = with_temperature(program)
    first = inputs("state", GREEN.size + 1)[-1]
    start = select(first, first, now)
    strain = flatten(between(start, now))
    added = [
        START_TEMPERATURE,
        LAST_TEMPERATURE,
        Variable(THERMAL_STRAIN, SYMMETRIC * (len(strain) > 1)),
    ]
    size, count = program.state.size, len(strain) + 2
    old, new = [*STRAIN, *PREVIOUS_STRAIN, START], [*mechanical(strain, STRAIN)]
    new += [
        *mechanical(inputs("state", GREEN.size + count)[-len(strain) :], PREVIOUS_STRAIN),
        start,
    ]
    for name in ("state", "force", "rate"):
        old += [*inputs(name, size)[GREEN.size :]]
        new += [*inputs(name, size + count)[GREEN.size + count :]]

    inverse, volume = _unstretch(strain)
    inner = with_leaves(program.equations, old, new)
    state = Layout((GREEN, *added, *inner.state.variables[1:]))
    inner = replace(
        inner,
        stress=flatten(pack(congruent(inverse, unpack(np.array(inner.stress))))),
        new_state=flatten(STRAIN, start, now, strain, inner.new_state[GREEN.size :]),
        state=state,
    )
    return replace(
        program,
        equations=scaled(inner, volume),
        weights={**program.weights, **weights},
        monitor=program.monitor.replaced(old, new),
        assembly=program.assembly and program.assembly.with_leaves(old, new),
    )


def scaled(e: Equations, factor: Sym) -> Equations:
    """With this many times the energy, and so the stress and the dissipation. The flow stays."""
    forces = inputs("force", e.state.size)
    rule = with_leaves(e, forces, forces * (1 / factor)).flow_rule
    factors = {"potential": factor, "excess": 1, "operator": 1 / factor}
    parts: dict[str, Any] = {
        name: [factor * one for one in getattr(e, name)]
        for name in ("stress", "energy", "dissipation", "equilibrium_energy")
    }
    return replace(e, **parts, flow_rule={k: [factors[k] * x for x in v] for k, v in rule.items()})


def mechanical(thermal: Sym, green: Sym) -> Sym:
    """What is left of the six components of a Green strain without a thermal strain."""
    a = _tensor(thermal)
    return pack(congruent(_unstretch(thermal)[0], unpack(green) - a - a @ a / 2))


def mechanical_strains(program: Program) -> list[Sym]:
    """The Green strain that the material feels at the end of a step, and the one at its start."""
    if not program.expands:
        return [*STRAIN, *PREVIOUS_STRAIN]
    place = program.state.slices[THERMAL_STRAIN]
    new, old = program.equations.new_state[place], inputs("state", place.stop)[place]
    return [*mechanical(new, STRAIN), *mechanical(old, PREVIOUS_STRAIN)]


def thermal_stretch(program: Program, start: Array, temperature: Array) -> Array:
    """(n, 3, 3) I + a, of a material that expands and has no other input."""
    state = np.pad(start[:, None], [(0, 0), (GREEN.size, 0)])
    strain = _tensor(program.equations.new_state[program.state.slices[THERMAL_STRAIN]])
    given = {"state": state, "external": temperature[:, None]}
    return evaluate_rows(flatten(IDENTITY + strain), given, program.weights).reshape(-1, 3, 3)


def _tensor(thermal: Sym) -> Sym:
    return unpack(np.array(thermal)) if len(thermal) > 1 else thermal[0] * IDENTITY


def _unstretch(thermal: Sym) -> tuple[Sym, Sym]:
    """The inverse of I + a, and the determinant of I + a."""
    if len(thermal) == 1:
        return IDENTITY * (1 / (1 + thermal[0])), (1 + thermal[0]) ** 3
    stretch = IDENTITY + _tensor(thermal)
    minors = cofactor(stretch)
    volume = stretch[0] @ minors[0]
    return minors * (1 / volume), volume
