"""Planning a kernel: which expressions each stage of the local solve works out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from duhem.export.compiler import derivatives
from duhem.export.compiler.c_source import Writer
from duhem.export.compiler.elimination import jacobian
from duhem.material.equations.copies import copy_parameters
from duhem.material.equations.expr import Expr, flatten, substitute
from duhem.material.equations.linear import lu_factors
from duhem.material.equations.monitor import DISSIPATION, RangeMonitor
from duhem.material.equations.program import Program
from duhem.material.equations.step import Equations, unknowns

_UNROLLED = 15_000
"""The most products in a Jacobian that is written out. A larger one is a loop of reverse sweeps,
which runs slower but compiles in time."""
_WIDTH = 2
"""Copies that are solved together. With more, their values no longer fit in the registers."""


@dataclass(frozen=True)
class Code:
    """One material's step, as the variable `code` of the template step.c."""

    stages: list[dict[str, object]]
    coefficients: list[Expr]
    """The table that it reads: what depends on the weights alone."""
    width: int
    """How many frames it works on at once. Their tables are interleaved."""
    strains: int
    states: int
    externals: int
    """How many numbers the caller gives at each point, besides F and dt."""
    unknowns: int
    kept: int
    derivatives: int
    """The size of a reverse sweep's result, or 0 where the tangent is written out."""
    whole_jacobian: bool
    factorised: bool
    """Whether the residual's stage leaves the LU factors too."""
    copy: "Code | None" = None
    """One of the `copies`. Their tables follow the whole's, from `copy_table` on."""
    copies: int = 0
    copy_table: int = 0
    copy_state: int = 0
    """Where the first one starts in the state."""


def generate(program: Program, trained: Sequence[Expr] | None = None) -> Code:
    """The step with its tangent or, given `trained` weights, with what a pullback needs.

    A pullback has no monitor.
    """
    equations, copies, plain = program.equations, program.copies, trained is None
    monitor = program.monitor if plain else RangeMonitor()
    if copies is None:
        adjoint = None if trained is None else derivatives.history(equations, trained)
        return _code(equations, monitor, adjoint)
    leaves, rest = copy_parameters(copies.parameters.shape[1]), copies.around(tangent=plain)
    width = math.gcd(copies.count, _WIDTH)
    adjoint = None if plain else derivatives.history(copies.one, flatten(leaves))
    one = _code(copies.one, RangeMonitor(), adjoint, width=width)
    adjoint = None if trained is None else derivatives.by_force(rest, one.strains, trained)
    whole = _code(rest, monitor, adjoint, copies.strain, copies.state.size - rest.state.size)
    tables = [substitute(one.coefficients, leaves, row) for row in copies.parameters]
    return replace(
        whole,
        coefficients=flatten(
            whole.coefficients, np.reshape(tables, (len(tables) // width, width, -1)).mT
        ),
        copy=one,
        copies=len(tables),
        copy_table=len(whole.coefficients),
        copy_state=rest.state.size,
    )


def _code(
    e: Equations,
    monitor: RangeMonitor,
    adjoint: derivatives.Adjoint | None,
    copy_strain: Sequence[Expr] = (),
    copied: int = 0,
    width: int = 1,
) -> Code:
    """`copied` entries of the state are those of copies, which write them themselves."""
    writer, strains = Writer(width), len(e.stress)
    z = flatten(unknowns(len(e.residual)))
    whole = jacobian(e.residual, z, writer.primal, _UNROLLED // 2)
    matrix = derivatives.jacobian_row(e) if whole is None else flatten(whole)
    fixed = writer.invariant(e.residual + matrix, "unknown", "multiplier")
    before = [writer.stage("copy_strain", [], copy_strain=copy_strain)] if copy_strain else []
    start = writer.stage("start", before, fixed, unknown=e.guess)
    # A copy's solve is so short that handing values from stage to stage would show in its time.
    early = {"factors": flatten(lu_factors(whole))} if whole and width > 1 else {}
    residual = writer.stage("residual", [start], residual=e.residual, **early)
    if early:
        linear = residual
    elif whole is None:
        linear = writer.stage("linearise", [residual], writer.invariant(matrix, "multiplier"))
        writer.stage("jacobian_row", [linear], row=matrix)
    else:
        linear = writer.stage("linearise", [residual], factors=matrix)
    ratio, *monitored = monitor.replaced(DISSIPATION, e.dissipation[0]).outputs
    state, scalars = (
        [*e.new_state, *[None] * copied, *monitored],
        [*e.energy, *e.dissipation, ratio],
    )
    finish = writer.stage("finish", [residual], stress=e.stress, new_state=state, scalars=scalars)

    slopes = None
    if adjoint is None:
        leaves = derivatives.strain_of(e) + z
        slopes = jacobian(e.stress + e.residual, leaves, writer.primal, _UNROLLED)
    if slopes is not None:
        by_strain = flatten(*(row[:strains] for row in slopes))
        by_unknown = flatten(*(row[strains:] for row in slopes[:strains]))
        writer.stage("slopes", [linear, finish], by_strain=by_strain, by_unknown=by_unknown)
    else:
        adjoint = adjoint or derivatives.tangent(e)
        partials = writer.invariant(adjoint.by_unknown + adjoint.by_inputs, "seed", "multiplier")
        prepared = writer.stage("prepare_adjoint", [linear, finish], partials)
        first = writer.stage("by_unknown", [prepared], row=adjoint.by_unknown)
        writer.stage("by_inputs", [first], derivative=adjoint.by_inputs)
    return Code(
        stages=writer.functions(),
        coefficients=list(writer.coefficients),
        width=width,
        strains=strains,
        states=len(state),
        externals=e.inputs.size,
        unknowns=len(z),
        kept=len(writer.slots),
        derivatives=0 if adjoint is None else len(adjoint.by_inputs),
        whole_jacobian=whole is not None,
        factorised=bool(early),
    )
