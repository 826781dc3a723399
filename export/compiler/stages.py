"""Planning a kernel: which expressions each stage of the local solve works out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from duhem.export.compiler import derivatives
from duhem.export.compiler.c_source import Writer
from duhem.export.compiler.elimination import jacobian
from duhem.export.compiler.tables import padded, points_at_once
from duhem.material.equations.assembly import MAPS, point_parameters
from duhem.material.equations.expr import Expr, flatten
from duhem.material.equations.linear import lu_factors
from duhem.material.equations.monitor import DISSIPATION, RangeMonitor
from duhem.material.equations.program import Program
from duhem.material.equations.step import Equations, unknowns

_UNROLLED = 15_000
"""The most products in a Jacobian that is written out. A larger one is a loop of reverse sweeps,
which runs slower but compiles in time."""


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
    """The size of a reverse sweep's result, or 0 if there is none."""
    whole_jacobian: bool
    factorised: bool
    """Whether the residual's stage leaves the LU factors too."""
    slopes: bool
    """Whether the tangent is written out."""
    paired: bool
    """Whether the stage "start" takes two frames, and so is left to the caller of the solve."""
    assembly: "AssemblyCode | None" = None

    @property
    def of_points(self) -> list[Expr]:
        """The coefficients of each point of an assembly."""
        return self.assembly.law.coefficients if self.assembly else []


@dataclass(frozen=True)
class AssemblyCode:
    """The sizes that points.c reads."""

    law: Code
    points: int
    shared: int
    measures: int
    symmetric: bool
    first_state: int
    """Where the first point starts in the state."""
    table: int
    """Where its coefficients start in the table."""
    maps: int
    """Where the maps do."""
    products: int
    """Where those of the maps do, if the points are `radial`."""
    radial: bool
    padded: int
    """How many points the table has."""


def generate(
    program: Program,
    trained: Sequence[Expr] | None = None,
    across: bool = False,
    may_pair: bool = False,
) -> Code:
    """The step with its tangent or, given `trained` weights, with what a pullback needs.

    A pullback has no monitor. With `across`, the lanes hold the points of an assembly. See
    `Code.paired` for `may_pair`.
    """
    equations, assembly, plain = program.equations, program.assembly, trained is None
    monitor = program.monitor if plain else RangeMonitor()
    if assembly is None:
        adjoint = None if trained is None else derivatives.history(equations, trained)
        return _code(equations, monitor, adjoint, tangent=plain, may_pair=may_pair)
    leaves = flatten(point_parameters(assembly.parameters.shape[1]))
    adjoint = None if plain else derivatives.history(assembly.law, leaves)
    width = 1 if across else points_at_once(assembly.points)
    law = _code(assembly.law, RangeMonitor(), adjoint, tangent=True, points=width)
    if trained is None:
        equations, adjoint = assembly.with_stiffness(equations), None
    else:
        adjoint = derivatives.around_points(equations, assembly.measures, trained)
    first = equations.state.size
    leading = {"measure": assembly.measures, "condition": list(assembly.conditions)}
    whole = _code(equations, monitor, adjoint, plain, leading, program.own_state.size - first)
    sizes = (assembly.points, assembly.shared, len(assembly.measures))
    table = len(whole.coefficients)
    count = padded(assembly.points, across)
    maps = table + count * len(law.coefficients)
    places = table, maps, maps + count * program.weights[MAPS][0].size
    points = AssemblyCode(
        law, *sizes, program.symmetric_tangent, first, *places, assembly.radial, count
    )
    return replace(whole, assembly=points)


def _code(
    e: Equations,
    monitor: RangeMonitor,
    adjoint: derivatives.Adjoint | None,
    tangent: bool,
    leading: dict[str, list[Expr]] | None = None,
    of_points: int = 0,
    points: int = 0,
    may_pair: bool = False,
) -> Code:
    """`of_points` entries of the state are those of an assembly, which writes them itself. It
    reads the `leading` values, which are worked out first.

    `points` is how many of them are solved at once, if these equations are their law.
    """
    writer, strains = Writer(points or 1, short=bool(points)), len(e.stress)
    z = flatten(unknowns(len(e.residual)))
    whole = jacobian(e.residual, z, writer.primal, _UNROLLED // 2)
    matrix = derivatives.jacobian_row(e) if whole is None else flatten(whole)
    fixed = writer.invariant(e.residual + matrix, "unknown", "multiplier")
    before = [writer.stage("measures", [], [], **leading)] if leading else []
    start = writer.stage("start", before, fixed, unknown=e.guess)
    # A point's solve is so short that handing values from stage to stage would show in its time.
    early = {"factors": flatten(lu_factors(whole))} if whole and points else {}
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
        [*e.new_state, *[None] * of_points, *monitored],
        [*e.energy, *e.dissipation, ratio],
    )
    finish = writer.stage("finish", [residual], stress=e.stress, new_state=state, scalars=scalars)

    slopes = None
    if tangent:
        leaves = derivatives.strain_of(e) + z
        slopes = jacobian(e.stress + e.residual, leaves, writer.primal, _UNROLLED)
    if slopes is not None:
        by_strain = flatten(*(row[:strains] for row in slopes))
        by_unknown = flatten(*(row[strains:] for row in slopes[:strains]))
        writer.stage("slopes", [linear, finish], by_strain=by_strain, by_unknown=by_unknown)
    if adjoint or slopes is None:
        adjoint = adjoint or derivatives.tangent(e)
        partials = writer.invariant(adjoint.by_unknown + adjoint.by_inputs, "seed", "multiplier")
        prepared = writer.stage("prepare_adjoint", [linear, finish], partials)
        first = writer.stage("by_unknown", [prepared], row=adjoint.by_unknown)
        writer.stage("by_inputs", [first], derivative=adjoint.by_inputs)
    paired = may_pair and start.waits
    return Code(
        stages=writer.functions(start if paired else None),
        coefficients=list(writer.coefficients),
        width=writer.width,
        strains=strains,
        states=len(state),
        externals=e.inputs.size,
        unknowns=len(z),
        kept=len(writer.slots),
        derivatives=0 if adjoint is None else len(adjoint.by_inputs),
        whole_jacobian=whole is not None,
        factorised=bool(early),
        slopes=slopes is not None,
        paired=paired,
    )
