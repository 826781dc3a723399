"""ONNX nodes, loops and branches, written as Python expressions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_FLAGS = ("And", "Or", "Not", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
_INTEGERS = ("NonZero", "Shape")


@dataclass(frozen=True, eq=False)
class Value:
    builder: "Builder"
    name: str
    kind: int = TensorProto.DOUBLE

    __array_ufunc__ = None

    def __call__(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        """An operator whose first input is this."""
        return self.builder.node(operator, self, *others, **attributes)

    def __add__(self, other: Any) -> "Value":
        return self("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self("Div", other)

    def __neg__(self) -> "Value":
        return self("Neg")

    def __lt__(self, other: Any) -> "Value":
        return self("Less", other)

    def __le__(self, other: Any) -> "Value":
        return self("LessOrEqual", other)

    def __gt__(self, other: Any) -> "Value":
        return self("Greater", other)

    def __and__(self, other: "Value") -> "Value":
        return self("And", other)

    def __or__(self, other: "Value") -> "Value":
        return self("Or", other)

    def __invert__(self) -> "Value":
        return self("Not")

    def __getitem__(self, rows: Any) -> "Value":
        """Along the first axis. A slice must have both of its ends."""
        if isinstance(rows, slice):
            return self("Slice", [rows.start], [rows.stop], [0])
        return self("Gather", rows, axis=0)

    def where(self, yes: Any, no: Any) -> "Value":
        return self("Where", yes, no)

    def reshape(self, *shape: Any) -> "Value":
        """A size is a number, or a vector of one integer."""
        sizes = [[one] if isinstance(one, int) else one for one in shape]
        fixed = all(isinstance(one, int) for one in shape)
        return self("Reshape", np.array(shape, int) if fixed else self.builder.joined(sizes))

    def size(self, axis: int) -> "Value":
        return self("Shape", start=axis, end=axis + 1)

    def sum(self, axis: int = 0) -> "Value":
        return self("ReduceSum", [axis])

    def number(self) -> "Value":
        return self("Cast", to=TensorProto.DOUBLE)

    def finite(self) -> "Value":
        """Where all of its first axis is."""
        total = self.sum()
        return (total - total)("Equal", 0.0)

    def any(self) -> "Value":
        return self.number()("ReduceSum", keepdims=0) > 0.0


class Builder:
    """New nodes go into the graph that was opened last."""

    def __init__(self) -> None:
        self._open: list[onnx.GraphProto] = []
        self._constants: list[dict[Any, Value]] = []
        self._numbers = count()

    def value(self, kind: int) -> Value:
        return Value(self, f"v{next(self._numbers)}", kind)

    def constant(self, given: Any) -> Value:
        """Each graph has its own, since a value from outside is passed in at every call."""
        if isinstance(given, Value):
            return given
        array = np.asarray(given)
        if (key := (array.dtype.kind, array.shape, array.tobytes())) not in self._constants[-1]:
            tensor = numpy_helper.from_array(array)
            self._constants[-1][key] = made = self.value(tensor.data_type)
            tensor.name = made.name
            self._open[-1].initializer.append(tensor)
        return self._constants[-1][key]

    def node(self, operator: str, *arguments: Any, **attributes: Any) -> Value:
        given = [*map(self.constant, arguments)]
        kind = attributes.get("to", given[operator == "Where"].kind)
        kind = TensorProto.BOOL if operator in _FLAGS else kind
        result = self.value(TensorProto.INT64 if operator in _INTEGERS else kind)
        self._add(operator, given, [result], **attributes)
        return result

    def joined(self, parts: Sequence[Any], axis: int = 0) -> Value:
        return self.node("Concat", *parts, axis=axis) if len(parts) > 1 else self.constant(parts[0])

    def graph(
        self, arguments: Sequence[Value], body: Callable[..., Sequence[Any]]
    ) -> tuple[onnx.GraphProto, list[Value]]:
        """Of a function of these arguments, and its results."""
        self._open.append(graph := onnx.GraphProto(name=f"g{next(self._numbers)}"))
        self._constants.append({})
        results = [self.node("Identity", one) for one in body(*arguments)]
        for values, listed in ((arguments, graph.input), (results, graph.output)):
            listed.extend(helper.make_tensor_value_info(x.name, x.kind, None) for x in values)
        self._open.pop(), self._constants.pop()
        return graph, results

    def loop(
        self,
        most: Any,
        carried: Sequence[Any],
        body: Callable[..., Sequence[Any]],
        going: Any = True,
    ) -> list[Value]:
        """`body` takes the number of the turn and what is carried. It returns whether to go on, the
        new values, and any more that are to be stacked."""
        given = [*map(self.constant, (most, going, *carried))]
        arguments = [self.value(one.kind) for one in given]
        graph, results = self.graph(arguments, lambda turn, _, *rest: body(turn, *rest))
        for scalar in graph.input[:2]:
            scalar.type.tensor_type.shape.SetInParent()
        outputs = [self.value(one.kind) for one in results[1:]]
        self._add("Loop", given, outputs, body=graph)
        return outputs

    def branch(
        self, test: Value, yes: Callable[[], Sequence[Any]], no: Callable[[], Sequence[Any]]
    ) -> list[Value]:
        (first, results), (second, _) = self.graph([], yes), self.graph([], no)
        outputs = [self.value(one.kind) for one in results]
        self._add("If", [test], outputs, then_branch=first, else_branch=second)
        return outputs

    def _add(self, operator: str, given: list[Value], made: list[Value], **attributes: Any) -> None:
        read, written = ([one.name for one in values] for values in (given, made))
        self._open[-1].node.append(helper.make_node(operator, read, written, **attributes))
