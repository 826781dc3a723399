"""Planning a kernel: which expressions each stage of the local solve works out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from duhem.export.compiler import derivatives
from duhem.export.compiler.c_source import Writer
from duhem.export.compiler.elimination import jacobian, lu_factors
from duhem.material.equations.copies import Copies, own_numbers
from duhem.material.equations.expr import Expr, flatten, substitute
from duhem.material.equations.monitor import DISSIPATION, Watch
from duhem.material.equations.program import Equations, unknowns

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


def generate(equations: Equations, watch: Watch, trained: Sequence[Expr] | None = None) -> Code:
    """The step with its tangent or, given `trained` weights, with what a pullback needs."""
    plain = trained is None
    if (copies := Copies.of(equations)) is None:
        adjoint = None if trained is None else derivatives.history(equations, trained)
        return _code(equations, watch, adjoint)
    own, rest = own_numbers(copies.own.shape[1]), copies.whole(tangent=plain)
    width = math.gcd(len(copies.own), _WIDTH)
    adjoint = None if plain else derivatives.history(copies.one, flatten(own))
    one = _code(copies.one, Watch(), adjoint, width=width)
    adjoint = None if trained is None else derivatives.by_force(rest, one.strains, trained)
    whole = _code(rest, watch, adjoint, copies.drive, len(equations.new_state) - 6)
    tables = [substitute(one.coefficients, own, row) for row in copies.own]
    return replace(
        whole,
        coefficients=flatten(
            whole.coefficients, np.reshape(tables, (len(tables) // width, width, -1)).mT
        ),
        copy=one,
        copies=len(tables),
        copy_table=len(whole.coefficients),
    )


def _code(
    e: Equations,
    watch: Watch,
    adjoint: derivatives.Adjoint | None,
    drive: Sequence[Expr] = (),
    copied: int = 0,
    width: int = 1,
) -> Code:
    """`copied` entries of the state are those of copies, which write them themselves."""
    writer, strains = Writer(width), len(e.stress)
    z = flatten(unknowns(len(e.residual)))
    whole = jacobian(e.residual, z, writer.thaw, _UNROLLED // 2)
    matrix = derivatives.jacobian_row(e) if whole is None else flatten(whole)
    fixed = writer.invariant(e.residual + matrix, "unknown", "multiplier")
    before = [writer.stage("drive", [], drive=list(drive))] if drive else []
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
    ratio, *watched = watch.replaced(DISSIPATION, e.dissipation[0]).outputs
    state, scalars = [*e.new_state, *[None] * copied, *watched], [*e.energy, *e.dissipation, ratio]
    finish = writer.stage("finish", [residual], stress=e.stress, new_state=state, scalars=scalars)

    slopes = None
    if adjoint is None:
        leaves = derivatives.strain_of(e) + z
        slopes = jacobian(e.stress + e.residual, leaves, writer.thaw, _UNROLLED)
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
        unknowns=len(z),
        kept=len(writer.slots),
        derivatives=0 if adjoint is None else len(adjoint.by_inputs),
        whole_jacobian=whole is not None,
        factorised=bool(early),
    )
