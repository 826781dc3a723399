"""A kernel's source, kept on disk, because deriving it takes longer than loading its library."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from duhem.base.arrays import DATA_OFFSET
from duhem.base.cache import cached, code_beside
from duhem.export.compiler.stages import generate
from duhem.export.compiler.templates import render
from duhem.material import equations
from duhem.material.equations.expr import Expr, ordered
from duhem.material.equations.program import Program


@dataclass(frozen=True)
class Source:
    text: str
    coefficients: list[Expr]
    of_points: list[Expr]
    """The table that the kernel reads is made of these two. They depend on the weights alone."""


def kernel_source(of: Program, entry: str, trained: Sequence[Expr] = ()) -> Source:
    """The C function `update`, or `pullback` by the `trained` weights, which has no monitor."""
    by = list(trained) if entry == "pullback" else None
    parts = [*of.equations.outputs.values(), of.monitor.outputs if by is None else by]
    sizes = [of.equations.inputs.size, int(of.symmetric_tangent)]
    if points := of.assembly:
        parts += [points.measures, list(points.conditions), *points.law.outputs.values()]
        sizes += [*points.parameters.shape, points.shared, points.radial]
    sizes += map(len, parts)
    graph = _tape([node for part in parts for node in part])
    key = json.dumps([code_beside(__file__, equations.__file__), DATA_OFFSET, entry, sizes, graph])

    def write(path: Path) -> None:
        code = generate(of, by, may_pair=by is None)
        text = render("kernel.c", code=code, entry=entry, data_offset=DATA_OFFSET)
        path.write_text(
            json.dumps([text, len(code.coefficients), *_tape(code.coefficients + code.of_points)])
        )

    text, whole, steps, outputs = json.loads(cached(key, ".json", write).read_bytes())
    nodes: list[Expr] = []
    for op, args, value in steps:
        value = tuple(value) if isinstance(value, list) else value
        nodes.append(Expr(op, tuple(nodes[arg] for arg in args), value))
    coefficients = [nodes[output] for output in outputs]
    return Source(text, coefficients[:whole], coefficients[whole:])


def _tape(outputs: list[Expr]) -> tuple[list[Any], list[int]]:
    """A graph as JSON values: its nodes in order, and which of them are the outputs.

    Each load of a material pays for this, and the model file's ONNX graph is too slow for that.
    """
    number = {node: position for position, node in enumerate(ordered(outputs))}
    steps = [(node.op, [number[arg] for arg in node.args], node.value) for node in number]
    return steps, [number[node] for node in outputs]
