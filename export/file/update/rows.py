"""Scalar expressions as operations on tensors.

Expressions that apply one operation to rows of the same tensors become the rows of a new one. So
the components of a strain, or the branches of a model, share their nodes. Every tensor has four
axes: its rows, the directions of a derivative, the model's own points, and the material points. Any
of the last three may have the length 1.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import numpy as np

from duhem.export.file.graph import OPERATORS
from duhem.export.file.update.builder import Builder, Value
from duhem.material.equations.autodiff import PrimalValues
from duhem.material.equations.expr import WEIGHTS, Expr, evaluate, inputs, ordered


@dataclass(eq=False)
class _Tensor:
    """One that is planned has an operation and its arguments, and no value yet."""

    size: int = 0
    value: Value | None = None
    directed: bool = False
    """Whether it has directions."""
    members: list[Expr] = field(default_factory=list)


_FIXED = _Tensor()
"""Stands for all that depends on the weights alone, whose numbers are known."""


@dataclass(frozen=True)
class Scope:
    """What has been computed, at one place in the graph."""

    builder: Builder
    weights: Mapping[str, Any]
    """For the law of a model's points, each has one number for each point."""
    zeros: Value
    """One row, with all the points of both kinds. Every input has them too."""
    primal: PrimalValues = field(default_factory=PrimalValues)
    known: dict[Expr, tuple[_Tensor, int]] = field(default_factory=dict)

    def given(self, directed: bool = False, **values: tuple[Value, int]) -> "Scope":
        """An inner scope, with these inputs and their sizes."""
        known = dict(self.known)
        for name, (value, size) in values.items():
            tensor = _Tensor(size, value, directed)
            known |= {leaf: (tensor, row) for row, leaf in enumerate(inputs(name, size))}
        return replace(self, known=known)

    def prepare(self, outputs: list[Expr], *varying: str) -> None:
        """Compute the parts of these that read none of the `varying` inputs."""
        nodes = ordered(map(self.primal, outputs), self.known.__contains__)
        self._compute([node for node in nodes if node.reads.isdisjoint(varying)])

    def rows(self, outputs: list[Expr], directions: Value | None = None) -> Value:
        """With `directions`, which is a row of zeros that has them, all the rows do."""
        outputs = list(map(self.primal, outputs))
        self._compute(outputs)
        sources = list(dict.fromkeys(self._home(node) for node in outputs))
        order = sorted(range(len(outputs)), key=lambda i: sources.index(self._home(outputs[i])))
        parts = []
        for tensor, places in groupby(order, lambda i: self._home(outputs[i])):
            part = self._picked([outputs[i] for i in places], broadcast=False)
            if tensor is _FIXED:
                part += self.zeros
            parts.append(part if directions is None or tensor.directed else part + directions)
        whole = self.builder.joined(parts)
        return whole if order == sorted(order) else whole[np.argsort(order)]

    def _home(self, node: Expr) -> _Tensor:
        return _FIXED if node.reads <= WEIGHTS else self.known[node][0]

    def _compute(self, outputs: list[Expr]) -> None:
        planned: dict[Any, _Tensor] = defaultdict(_Tensor)
        arguments: dict[Expr, tuple[Expr, ...]] = {}
        ranks: dict[_Tensor, int] = defaultdict(lambda: len(ranks))
        for node in ordered(outputs, lambda node: node in self.known or node.reads <= WEIGHTS):
            args = node.args
            if node.op in ("add", "mul"):
                args = tuple(sorted(args, key=lambda arg: ranks[self._home(arg)]))
            tensor, arguments[node] = planned[node.op, *map(self._home, args)], args
            self.known[node] = tensor, len(tensor.members)
            tensor.members.append(node)
        for (op, *homes), tensor in planned.items():
            columns = zip(*(arguments[node] for node in tensor.members), strict=True)
            first, *rest = (self._picked(list(column)) for column in columns)
            tensor.size, tensor.directed = len(tensor.members), any(x.directed for x in homes)
            tensor.value = (
                (first > 0.0).where(*rest) if op == "select" else first(OPERATORS[op], *rest)
            )

    def _picked(self, nodes: list[Expr], broadcast: bool = True) -> Value:
        """Rows of one tensor. With `broadcast`, one row may stand for equal ones."""
        nodes = nodes[:1] if broadcast and len(set(nodes)) == 1 else nodes
        if (tensor := self._home(nodes[0])) is _FIXED:
            numbers = np.array(np.broadcast_arrays(*evaluate(nodes, self.weights)), dtype=float)
            fixed = self.builder.constant(numbers.reshape(len(nodes), 1, -1, 1))
            # onnxruntime drops a sum or a product that would change nothing in float32.
            rounded = numbers.clip(-2, 2).astype(np.float32)
            if numbers.size == 1 and np.abs(rounded) in (0, 1) and rounded != numbers:
                return fixed("Expand", self.zeros("Shape"))
            return fixed
        assert tensor.value
        rows = [self.known[node][1] for node in nodes]
        return tensor.value if rows == list(range(tensor.size)) else tensor.value[rows]
