"""Equations to C. The source holds numbers and positions only, never a name from a model."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.resources import files
from itertools import product
from typing import Any

import jinja2
import numpy as np

from duhem.export import derivatives
from duhem.export.elimination import jacobian, lu_factors
from duhem.export.runtime import MAX_EVALUATIONS, SHORTEST_MOVE
from duhem.material.copies import Copies, own_numbers
from duhem.material.program import TOLERANCE, Equations, unknowns
from duhem.material.symbolic import WEIGHTS, Expr, Thaw, flatten, ordered, substitute
from duhem.material.watch import DISSIPATION, Watch

_CHUNK = 400
"""Operations per C function. The compiler's time grows faster than a function's length."""

_UNROLLED = 15_000
"""The most products in a Jacobian that is written out. A larger one is a loop of reverse sweeps,
which runs slower but compiles in time."""

_WIDTH = 2
"""Copies that are solved together. With more, their values no longer fit in the registers."""

_FORMS = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "div": "{} / {}",
    "neg": "-{}",
    "sqrt": "lanes_sqrt({})",
    "exp": "lanes_exp({})",
    "log": "lanes_log({})",
    "select": "pick({} > 0.0, {}, {})",
}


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


@dataclass
class _Stage:
    """Straight-line code that the kernel calls as a unit."""

    name: str
    operations: list[Expr]
    results: dict[str, Expr]
    """The values that it leaves in the frame, by their place."""
    known: set[Expr]
    """What has been computed once it and the stages before it have run."""


@dataclass
class _Writer:
    width: int
    stages: list[_Stage] = field(default_factory=list)
    coefficients: dict[Expr, int] = field(default_factory=dict)
    slots: dict[Expr, int] = field(default_factory=dict)
    thaw: Thaw = field(default_factory=Thaw)

    def stage(
        self,
        name: str,
        after: Sequence[_Stage],
        extra: Sequence[Expr] = (),
        **fields: Sequence[Expr | None],
    ) -> _Stage:
        """An entry of a field that is None is left as it is."""
        known = set().union(*(stage.known for stage in after))
        results = {
            f"{key}[{index}]": self.thaw(node)
            for key, values in fields.items()
            for index, node in enumerate(values)
            if node is not None
        }
        wanted = [*extra, *results.values()]
        operations = ordered(wanted, lambda node: node in known or not _computed(node))
        self.stages.append(_Stage(name, operations, results, known.union(operations)))
        return self.stages[-1]

    def invariant(self, outputs: list[Expr], *varying: str) -> list[Expr]:
        """The largest parts of `outputs` that read none of the inputs `varying`."""
        outputs = list(map(self.thaw, outputs))
        inside = ordered(outputs, lambda node: node.reads.isdisjoint(varying))
        candidates = [*(arg for node in inside for arg in node.args), *outputs]
        return [node for node in candidates if node.reads.isdisjoint(varying)]

    def functions(self) -> list[dict[str, object]]:
        """Each stage as a list of function bodies, which pass values on through the frame."""
        # A copy's stages are few, and worth keeping whole.
        size = _CHUNK if self.width == 1 else 2 * _CHUNK
        chunks = [(stage, _chunks(stage, size)) for stage in self.stages]
        for _, parts in chunks:
            for operations, results in parts:
                local = set(operations)
                for node in [*(a for n in operations for a in n.args), *results.values()]:
                    if _computed(node) and node not in local:
                        self.slots.setdefault(node, len(self.slots))
        return [
            {"name": stage.name, "bodies": [self._body(*part) for part in parts]}
            for stage, parts in chunks
        ]

    def _body(self, operations: list[Expr], results: dict[str, Expr]) -> list[str]:
        local = {node: f"t{number}" for number, node in enumerate(operations)}
        frames, lines = range(self.width), []

        def read(node: Expr, u: int) -> str:
            return f"{local[node]}_{u}" if node in local else self._read(node, u)

        # A value is stored at once. Else it would wait for the end in a register, and be spilt.
        places = defaultdict(
            list, {n: [f"kept[{self.slots[n]}]"] for n in local if n in self.slots}
        )
        for place, node in results.items():
            places[node].append(place)
        for node, u in product(local, frames):
            value = _FORMS[node.op].format(*(read(arg, u) for arg in node.args))
            lines.append(f"const lanes {read(node, u)} = {value};")
            lines += [f"f[{u}].{place} = {read(node, u)};" for place in places[node]]
        for (place, node), u in product(results.items(), frames):
            if node not in local:
                lines.append(f"f[{u}].{place} = {read(node, u)};")
        return lines

    def _read(self, node: Expr, u: int) -> str:
        if node.op == "constant" and math.isfinite(node.value):
            return f"SPREAD({node.value.hex()})"
        if node.reads <= WEIGHTS:
            place = self.coefficients.setdefault(node, len(self.coefficients))
            return f"SPREAD(w[{self.width * place + u}])"
        if node.op == "input":
            return "f[{}].{}[{}]".format(u, *node.value)
        return f"f[{u}].kept[{self.slots[node]}]"


def _computed(node: Expr) -> bool:
    """Whether the kernel has to work this out at each point."""
    return bool(node.args) and not node.reads <= WEIGHTS


def _chunks(stage: _Stage, size: int) -> list[tuple[list[Expr], dict[str, Expr]]]:
    """Split a stage, and store each result in the part that computes it."""
    starts = range(0, max(len(stage.operations), 1), size)
    parts: list[tuple[list[Expr], dict[str, Expr]]] = [
        (stage.operations[start : start + size], {}) for start in starts
    ]
    home = {node: number // size for number, node in enumerate(stage.operations)}
    for place, node in stage.results.items():
        parts[home.get(node, 0)][1][place] = node
    return parts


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
    writer, strains = _Writer(width), len(e.stress)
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


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FunctionLoader(lambda name: (files(__package__) / name).read_text("utf-8")),
    trim_blocks=True,
    keep_trailing_newline=True,
    undefined=jinja2.StrictUndefined,
)


def render(template: str, **values: Any) -> str:
    """Fill in a template of this package."""
    return _TEMPLATES.get_template(template).render(
        tolerance=TOLERANCE, max_evaluations=MAX_EVALUATIONS, shortest_move=SHORTEST_MOVE, **values
    )
