"""Expressions to an ONNX graph and back. docs/reference/formats.md lists the operators."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from duhem.base.arrays import Array
from duhem.material.equations.expr import (
    WEIGHTS,
    Expr,
    apply,
    flatten,
    inputs,
    lift,
    ordered,
    weights,
)

OPSET = 18
IR_VERSION = 9

OPERATORS = {
    "add": "Add",
    "sub": "Sub",
    "mul": "Mul",
    "div": "Div",
    "neg": "Neg",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
    "frozen": "Identity",
}
_OPERATIONS = {operator: op for op, operator in OPERATORS.items()}
_BINARY = ("Add", "Sub", "Mul", "Div")

Shape = list[int | str]


class GraphError(ValueError):
    """The graph is not one that `encode` could have written."""


def encode(
    outputs: Mapping[str, list[Expr]], shapes: Mapping[str, Shape], arrays: Mapping[str, Array]
) -> onnx.ModelProto:
    """A float64 model with the weights `arrays` inside.

    `shapes` gives each input's, with the components last. Every scalar expression is one value
    with a last axis of length 1, and all outputs have the leading axes of the first input.
    """
    nodes: list[onnx.NodeProto] = []
    tensors = [numpy_helper.from_array(np.array([-1], dtype=np.int64), "flat")]
    names: dict[Expr, str] = {}

    def emit(operator: str, *arguments: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, arguments, [f"#{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def split(source: str, leaves: Any) -> None:
        parts = [f"{source}[{index}]" for index in range(len(leaves))]
        nodes.append(helper.make_node("Split", [source], parts, axis=-1, num_outputs=len(parts)))
        names.update(zip(leaves, parts, strict=True))

    for name, shape in shapes.items():
        split(name, inputs(name, int(shape[-1])))
    for name, array in arrays.items():
        if array.size:
            tensors.append(numpy_helper.from_array(array, name))
            split(emit("Reshape", name, "flat"), weights(name, (array.size,)))

    tests: dict[Expr, str] = {}
    for node in ordered([lift(0), *(node for values in outputs.values() for node in values)]):
        args = [names[arg] for arg in node.args]
        if node.op == "constant":
            names[node] = f"#c{len(tensors)}"
            tensors.append(numpy_helper.from_array(np.array([node.value]), names[node]))
        elif node.op == "select":
            if node.args[0] not in tests:
                tests[node.args[0]] = emit("Greater", args[0], names[lift(0)])
            names[node] = emit("Where", tests[node.args[0]], *args[1:])
        elif node.args:
            names[node] = emit(OPERATORS[node.op], *args)

    first, (*leading, _) = next(iter(shapes.items()))
    full = {name for name, shape in shapes.items() if shape[:-1] == leading}
    column = emit("Shape", f"{first}[0]")
    for name, values in outputs.items():
        parts = [
            names[v] if (v.reads - WEIGHTS) & full else emit("Expand", names[v], column)
            for v in values
        ]
        nodes.append(helper.make_node("Concat", parts, [name], axis=-1))

    def declare(name: str, shape: Shape) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, TensorProto.DOUBLE, shape)

    graph = helper.make_graph(
        nodes,
        "duhem",
        [declare(name, shape) for name, shape in shapes.items()],
        [declare(name, [*leading, len(values)]) for name, values in outputs.items()],
        tensors,
    )
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


def decode(
    graph: onnx.GraphProto, sizes: Mapping[str, int]
) -> tuple[dict[str, list[Expr]], dict[str, Array]]:
    """The outputs and weights of an untrusted graph that may read the inputs in `sizes`."""
    arrays = {t.name: _array(t) for t in graph.initializer if t.name != "flat"}
    vectors: dict[str, Any] = {name: inputs(name, size) for name, size in sizes.items()}
    used: dict[str, Array] = {}
    scalars: dict[str, Expr] = {}
    tests: dict[str, Expr] = {}
    outputs: dict[str, list[Expr]] = {}

    def scalar(name: str) -> Expr:
        if name in arrays and arrays[name].shape == (1,):
            return lift(arrays[name][0])
        return scalars[name]

    written = Counter(name for node in graph.node for name in node.output)
    if any(count > 1 for count in written.values()):
        raise GraphError("a value is written twice")
    for number, node in enumerate(graph.node):
        operator, sources = node.op_type, list(node.input)
        try:
            result = node.output[0]
            if node.domain:
                raise GraphError(f"operators of the domain {node.domain!r:.40} are not allowed")
            if operator in _OPERATIONS and len(sources) == 1 + (operator in _BINARY):
                scalars[result] = apply(_OPERATIONS[operator], *map(scalar, sources))
            elif operator == "Greater":
                tests[result] = scalar(sources[0]) - scalar(sources[1])
            elif operator == "Where":
                test, yes, no = sources
                scalars[result] = apply("select", tests[test], scalar(yes), scalar(no))
            elif operator == "Reshape" and sources[0] not in used:
                used[sources[0]] = arrays[sources[0]]
                vectors[result] = weights(sources[0], (arrays[sources[0]].size,))
            elif operator == "Split":
                scalars.update(zip(node.output, vectors[sources[0]], strict=True))
            elif operator == "Expand":
                scalars[result] = scalar(sources[0])
            elif operator == "Concat":
                outputs[result] = [scalar(name) for name in sources]
            elif operator != "Shape":
                raise GraphError(f"the operator {operator!r:.40} is not allowed as it is used")
        except GraphError:
            raise
        except (KeyError, IndexError, ValueError):
            raise GraphError(f"node {number} has arguments that do not fit it") from None
    return outputs, used


def weights_read(
    outputs: Mapping[str, list[Expr]], arrays: Mapping[str, Array]
) -> dict[str, Array]:
    """Those of the weights `arrays` that the outputs depend on."""
    read = {node.value[0] for node in ordered(flatten(*outputs.values())) if node.op == "weight"}
    return {name: array for name, array in arrays.items() if name in read}


def require_sizes(outputs: Mapping[str, list[Expr]], sizes: Mapping[str, int]) -> None:
    for name, size in sizes.items():
        if (found := len(outputs.get(name, ()))) != size:
            raise GraphError(f"the output '{name}' has {found} entries")


def _array(tensor: TensorProto) -> Array:
    if tensor.data_location != TensorProto.DEFAULT or tensor.external_data:
        raise GraphError("it keeps weights in another file")
    if tensor.data_type != TensorProto.DOUBLE:
        raise GraphError(f"the tensor {tensor.name!r:.60} is not float64")
    try:
        array = np.array(numpy_helper.to_array(tensor), dtype=float)
    except ValueError:
        raise GraphError(f"the tensor {tensor.name!r:.60} does not fill its shape") from None
    if not np.isfinite(array).all():
        raise GraphError(f"the tensor {tensor.name!r:.60} holds a number that is not finite")
    return array
