"""A model file's functions: its step, the law of its points, its energy and its rule of flow."""

from collections.abc import Mapping
from dataclasses import replace

import onnx
from onnx import helper

from duhem.base.arrays import Array
from duhem.export.file.graph import GraphError, Shape, decode, encode, weights_read
from duhem.material.equations.expr import Expr
from duhem.material.equations.potentials import free_energy
from duhem.material.equations.step import Equations

DOMAIN = "duhem"
_RULES = ({"potential", "excess"}, {"operator"})


def function_of(
    name: str,
    outputs: Mapping[str, list[Expr]],
    shapes: Mapping[str, Shape],
    weights: Mapping[str, Array],
) -> onnx.FunctionProto:
    """Its arguments are the inputs in `shapes`. The weights are its constants, by name."""
    model = encode(outputs, shapes, weights)
    constants = [
        helper.make_node("Constant", [], [x.name], value=x) for x in model.graph.initializer
    ]
    nodes = [*constants, *model.graph.node]
    return helper.make_function(
        DOMAIN, name, list(shapes), list(outputs), nodes, model.opset_import
    )


def read_function(
    model: onnx.ModelProto, name: str, shapes: Mapping[str, Shape]
) -> tuple[dict[str, list[Expr]], dict[str, Array]]:
    """Its outputs, which are none if it is absent, and the weights that it reads."""
    return decode(graph_of(model, name), {key: int(shape[-1]) for key, shape in shapes.items()})


def graph_of(model: onnx.ModelProto, name: str) -> onnx.GraphProto:
    """A function as a graph. In version 2, its weights are arguments that the main graph holds."""
    graph = onnx.GraphProto()
    for function in model.functions:
        if (function.domain, function.name) != (DOMAIN, name):
            continue
        given = set(function.input)
        graph.initializer.extend(t for t in model.graph.initializer if t.name in given)
        for node in function.node:
            if node.op_type == "Constant" and node.attribute:
                graph.initializer.append(node.attribute[0].t)
            else:
                graph.node.append(node)
    return graph


def potential_functions(
    prefix: str, e: Equations, shapes: Mapping[str, Shape], weights: Mapping[str, Array]
) -> list[onnx.FunctionProto]:
    """`shapes` are those of the step. The functions' names start with `prefix`."""
    parts = [("free_energy", {"energy": free_energy(e)}, _of_state(shapes))]
    parts += [("flow", e.flow_rule, _of_rule(shapes))] if e.flow_rule else []
    return [
        function_of(prefix + name, outputs, given, weights_read(outputs, weights))
        for name, outputs, given in parts
    ]


def with_flow_rule(
    model: onnx.ModelProto,
    prefix: str,
    e: Equations,
    shapes: Mapping[str, Shape],
    weights: Mapping[str, Array],
) -> Equations:
    """The free energy follows from the step, so only the rule has to be read."""
    rule, used = read_function(model, f"{prefix}flow", _of_rule(shapes))
    foreign = any(
        key not in weights or weights[key].shape != one.shape for key, one in used.items()
    )
    sizes = {key: len(values) for key, values in rule.items()}
    square = round(sizes.get("operator", 0) ** 0.5) ** 2 == sizes.get("operator", 0)
    if foreign or (rule and (set(rule) not in _RULES or not square or not all(sizes.values()))):
        raise GraphError("its rule of flow has other outputs or weights than it should")
    return replace(e, flow_rule=rule)


def _of_state(shapes: Mapping[str, Shape]) -> dict[str, Shape]:
    return {name: shape for name, shape in shapes.items() if name not in ("dt", "unknown")}


def _of_rule(shapes: Mapping[str, Shape]) -> dict[str, Shape]:
    return {"force": shapes["state"], "rate": shapes["state"], **_of_state(shapes)}
