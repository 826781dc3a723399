"""Expressions to lines of C. They hold numbers and positions only, never a name from a model."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

from duhem.material.equations.autodiff import PrimalValues
from duhem.material.equations.expr import WEIGHTS, Expr, ordered

_CHUNK = 400
"""Operations per C function. The compiler's time grows faster than a function's length."""
_CYCLES, _AT_ONCE = {"div": 14, "sqrt": 20, "exp": 50, "log": 60}, 4
"""About how long slow operations take, and how many a processor must have in hand to be busy."""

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


@dataclass
class _Stage:
    """Straight-line code that the kernel calls as a unit."""

    name: str
    operations: list[Expr]
    results: dict[str, Expr]
    """The values that it leaves in the frame, by their place."""
    known: set[Expr]
    """What has been computed once it and the stages before it have run."""

    @property
    def waits(self) -> bool:
        """Whether it has too few operations to fill the waits of its longest chain."""
        ready: dict[Expr, int] = {}
        for node in self.operations:
            ready[node] = _CYCLES.get(node.op, 3) + max(ready.get(arg, 0) for arg in node.args)
        work = sum(_CYCLES.get(node.op, 3) for node in self.operations)
        return _AT_ONCE * max(ready.values(), default=0) > work


@dataclass
class Writer:
    width: int
    short: bool
    """Whether its stages are few, as a point's are, and so worth keeping whole."""
    stages: list[_Stage] = field(default_factory=list)
    coefficients: dict[Expr, int] = field(default_factory=dict)
    slots: dict[Expr, int] = field(default_factory=dict)
    primal: PrimalValues = field(default_factory=PrimalValues)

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
            f"{key}[{index}]": self.primal(node)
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
        outputs = list(map(self.primal, outputs))
        inside = ordered(outputs, lambda node: node.reads.isdisjoint(varying))
        candidates = [*(arg for node in inside for arg in node.args), *outputs]
        return [node for node in candidates if node.reads.isdisjoint(varying)]

    def functions(self, twice: _Stage | None = None) -> list[dict[str, object]]:
        """Each stage as a list of function bodies, which pass values on through the frame.

        The stage `twice` works on two frames that share a table.
        """
        size = 2 * _CHUNK if self.short else _CHUNK
        chunks = [(stage, _chunks(stage, size)) for stage in self.stages]
        for _, parts in chunks:
            for operations, results in parts:
                local = set(operations)
                for node in [*(a for n in operations for a in n.args), *results.values()]:
                    if _computed(node) and node not in local:
                        self.slots.setdefault(node, len(self.slots))
        return [
            {"name": stage.name, "bodies": [self._body(*part, stage is twice) for part in parts]}
            for stage, parts in chunks
        ]

    def _body(self, operations: list[Expr], results: dict[str, Expr], twice: bool) -> list[str]:
        local = {node: f"t{number}" for number, node in enumerate(operations)}
        frames, lines = range(2 if twice else self.width), []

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
            return f"ENTRY(w, {self.width * place + u % self.width})"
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
