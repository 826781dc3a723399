"""Equations to C. The source holds numbers and positions only, never a name from a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files

import jinja2

from duhem.export import derivatives
from duhem.export.runtime import MAX_EVALUATIONS, SHORTEST_MOVE
from duhem.material.program import TOLERANCE, Equations
from duhem.material.symbolic import WEIGHTS, Expr, ordered

_CHUNK = 400
"""Operations per C function. The compiler's time grows faster than a function's length."""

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
    "frozen": "{}",
}


@dataclass(frozen=True)
class Source:
    text: str
    coefficients: list[Expr]
    """The table that the kernel reads: what depends on the weights alone."""


@dataclass
class _Stage:
    """Straight-line code that the kernel calls as a unit."""

    name: str
    operations: list[Expr]
    results: dict[str, list[Expr]]
    """The values that it leaves in each field of the frame."""
    known: set[Expr]
    """What has been computed once it and the stages before it have run."""


@dataclass
class _Writer:
    stages: list[_Stage] = field(default_factory=list)
    coefficients: dict[Expr, int] = field(default_factory=dict)
    slots: dict[Expr, int] = field(default_factory=dict)

    def stage(
        self, name: str, after: Sequence[_Stage], extra: Sequence[Expr] = (), **results: list[Expr]
    ) -> _Stage:
        known = set().union(*(stage.known for stage in after))
        wanted = [*extra, *(node for values in results.values() for node in values)]
        operations = ordered(wanted, lambda node: node in known or not _computed(node))
        self.stages.append(_Stage(name, operations, results, known.union(operations)))
        return self.stages[-1]

    def functions(self) -> list[dict[str, object]]:
        """Each stage as a list of function bodies, which pass values on through the frame."""
        chunks = [(stage, _chunks(stage)) for stage in self.stages]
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
        lines = []
        for node, name in local.items():
            args = [local.get(arg) or self._read(arg) for arg in node.args]
            lines.append(f"const lanes {name} = {_FORMS[node.op].format(*args)};")
            if node in self.slots:
                lines.append(f"f->kept[{self.slots[node]}] = {name};")
        lines += [f"f->{to} = {local.get(n) or self._read(n)};" for to, n in results.items()]
        return lines

    def _read(self, node: Expr) -> str:
        if node.op == "constant" and math.isfinite(node.value):
            return f"SPREAD({node.value.hex()})"
        if node.reads <= WEIGHTS:
            return f"SPREAD(w[{self.coefficients.setdefault(node, len(self.coefficients))}])"
        if node.op == "input":
            return "f->{}[{}]".format(*node.value)
        return f"f->kept[{self.slots[node]}]"


def _computed(node: Expr) -> bool:
    """Whether the kernel has to work this out at each point."""
    return bool(node.args) and not node.reads <= WEIGHTS


def _chunks(stage: _Stage) -> list[tuple[list[Expr], dict[str, Expr]]]:
    """Split a stage, and store each result in the part that computes it."""
    starts = range(0, max(len(stage.operations), 1), _CHUNK)
    parts: list[tuple[list[Expr], dict[str, Expr]]] = [
        (stage.operations[start : start + _CHUNK], {}) for start in starts
    ]
    home = {node: number // _CHUNK for number, node in enumerate(stage.operations)}
    for name, values in stage.results.items():
        for index, node in enumerate(values):
            parts[home.get(node, 0)][1][f"{name}[{index}]"] = node
    return parts


def _invariant(outputs: list[Expr], *varying: str) -> list[Expr]:
    """The largest parts of `outputs` that read none of the inputs `varying`."""
    inside = ordered(outputs, lambda node: node.reads.isdisjoint(varying))
    candidates = [*(arg for node in inside for arg in node.args), *outputs]
    return [node for node in candidates if node.reads.isdisjoint(varying)]


def generate(equations: Equations, adjoint: derivatives.Adjoint, full: bool) -> Source:
    """The kernel with one adjoint: `update` with its tangent or, if `full`, `pullback`."""
    e, writer = equations, _Writer()
    row = derivatives.jacobian_row(e)
    start = writer.stage("start", [], _invariant(e.residual, "unknown"), unknown=e.guess)
    residual = writer.stage("residual", [start], residual=e.residual)
    linear = writer.stage("linearise", [residual], _invariant(row, "multiplier"))
    writer.stage("jacobian_row", [linear], row=row)
    scalars = e.energy + e.dissipation + e.range_ratio
    finish = writer.stage(
        "finish", [residual], stress=e.stress, new_state=e.new_state, scalars=scalars
    )
    partials = _invariant(adjoint.by_unknown + adjoint.by_inputs, "seed", "multiplier")
    prepared = writer.stage("prepare_adjoint", [linear, finish], partials)
    first = writer.stage("by_unknown", [prepared], row=adjoint.by_unknown)
    writer.stage("by_inputs", [first], derivative=adjoint.by_inputs)

    stages = writer.functions()
    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: (files(__package__) / name).read_text("utf-8")),
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    text = templates.get_template("kernel.c").render(
        stages=stages,
        full=full,
        states=len(e.new_state),
        unknowns=len(e.residual),
        derivatives=len(adjoint.by_inputs),
        kept=len(writer.slots),
        tolerance=TOLERANCE,
        max_evaluations=MAX_EVALUATIONS,
        shortest_move=SHORTEST_MOVE,
    )
    return Source(text, list(writer.coefficients))
