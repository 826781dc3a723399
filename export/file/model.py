"""The model file: one ONNX graph with its metadata. See docs/reference/formats.md."""

import json
from dataclasses import replace
from typing import cast

import onnx
from google.protobuf.message import DecodeError

from duhem.base.errors import InputError
from duhem.base.files import PathLike, require_file
from duhem.base.outputs import atomic_write
from duhem.export.file import points
from duhem.export.file.functions import DOMAIN, potential_functions, with_flow_rule
from duhem.export.file.grains import with_looped_grains
from duhem.export.file.graph import GraphError, Shape, decode, encode, require_sizes
from duhem.export.file.header import Header, input_shapes, layout_of, stored
from duhem.export.file.upgrade import upgrade
from duhem.material.equations.expr import Expr, flatten, ordered
from duhem.material.equations.monitor import DISSIPATION, Entry, RangeMonitor
from duhem.material.equations.program import Program
from duhem.material.equations.step import STRAIN, Equations
from duhem.material.equations.variables import GREEN, Layout
from duhem.material.record.record import Record

VERSION = 2
MAX_BYTES = 16 << 20
MAX_VALUES = 200_000
"""The most nodes, and the most weights. The largest model that duhem trains has under a fifth."""


def write_model(program: Program, path: PathLike) -> None:
    """Write the file, whole or not at all."""
    equations, assembly = program.equations, program.assembly
    ratio, *monitored = program.monitor.replaced(DISSIPATION, equations.dissipation[0]).outputs
    header = Header(
        state_size=program.state.size,
        unknowns=len(equations.residual),
        rate_independent=program.rate_independent,
        symmetric_tangent=program.symmetric_tangent,
        description=program.record.as_json(),
        state=stored(program.own_state),
        range_state=cast(list[Entry], list(program.monitor.entries)),
        inputs=stored(equations.inputs),
        points=points.sizes_of(assembly) if assembly else None,
    )
    outputs = {name: values for name, values in equations.outputs.items() if values}
    outputs |= points.outputs_of(assembly) if assembly else {}
    outputs |= {"new_state": equations.new_state + monitored, "range_ratio": [ratio]}
    model = encode(outputs, _shapes(header), program.weights)
    if program.record.architecture:
        model.functions.extend(potential_functions("", equations, _shapes(header), program.weights))
    model.functions.extend(points.law_functions(assembly) if assembly else [])
    model.opset_import.append(onnx.helper.make_opsetid(DOMAIN, 1))
    model.producer_name = "duhem"
    metadata = {"duhem.version": str(VERSION), "duhem.model": json.dumps(header.model_dump())}
    onnx.helper.set_model_props(model, metadata)
    with atomic_write(path) as temporary:
        temporary.write_bytes(model.SerializeToString())


def read_model(path: PathLike) -> Program:
    """Read a file that may come from anyone."""
    path = require_file(path, MAX_BYTES)
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except (DecodeError, OSError):
        raise InputError(f"{path}: not a readable ONNX file. Was it copied whole?") from None
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    if "duhem.version" not in metadata:
        raise InputError(f"{path}: not a duhem model. Make one with `duhem train`.")
    if metadata["duhem.version"] not in map(str, range(1, VERSION + 1)):
        raise InputError(
            f"{path}: its format is version {metadata['duhem.version']!r:.20}, and this duhem "
            f"reads up to {VERSION}. Upgrade duhem."
        )
    try:
        header = Header.model_validate(upgrade(json.loads(metadata["duhem.model"])))
        record = Record.from_json(header.description)
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
        raise _damaged(path, "its metadata is incomplete or of the wrong kind") from None
    try:
        return _program(model, header, record)
    except GraphError as error:
        raise _damaged(path, error) from None


def _damaged(path: PathLike, cause: object) -> InputError:
    return InputError(f"{path}: a damaged duhem model: {cause}. Use a fresh copy.")


def _shapes(header: Header) -> dict[str, Shape]:
    return input_shapes(
        state=header.state_size,
        unknown=header.unknowns,
        external=layout_of(header.inputs).size,
        totals=header.points.measures + 2 if header.points else 0,
    )


def _program(model: onnx.ModelProto, header: Header, record: Record) -> Program:
    graph, state, inputs = model.graph, layout_of(header.state), layout_of(header.inputs)
    numbers = sum(len(t.raw_data) // 8 + len(t.double_data) for t in graph.initializer)
    nodes = len(graph.node) + sum(len(function.node) for function in model.functions)
    if max(nodes, numbers, state.size, inputs.size) > MAX_VALUES:
        raise GraphError(f"it is past the limit of {MAX_VALUES:,} nodes or weights")
    if state.size + len(header.range_state) != header.state_size:
        raise GraphError("the entries of its range do not fit its state")
    outputs, weights = decode(graph, {k: int(shape[-1]) for k, shape in _shapes(header).items()})
    # The main graph leaves the state of an assembly to the runtime.
    own = Layout(state.variables[:1]) if header.points else state
    sizes = {
        **dict.fromkeys(("guess", "residual"), 0 if header.points else header.unknowns),
        **dict.fromkeys(("energy", "dissipation", "range_ratio"), 1),
        "stress": 6,
        "new_state": own.size + len(header.range_state),
        "equilibrium_energy": int("equilibrium_energy" in outputs),
    }
    require_sizes(outputs, sizes)
    parts = {name: outputs.get(name, []) for name in sizes}
    if any("unknown" in value.reads for value in parts["guess"]):
        raise GraphError("its guess reads the unknowns")
    if any(value.reads - {"strain", "weights"} for value in parts["equilibrium_energy"]):
        raise GraphError("its equilibrium energy reads more than the strain")
    monitor = _split_off_monitor(parts, header.range_state, own.size)
    if state.variables[:1] != (GREEN,) or parts["new_state"][: GREEN.size] != list(STRAIN):
        raise GraphError("its state does not start with the strain")
    for layout in (state + monitor.variables, inputs):
        if len(layout.slices) < len(layout.variables) or len(set(layout.names)) < layout.size:
            raise GraphError("two of its variables have one name")
    flags = header.rate_independent, header.symmetric_tangent
    equations = Equations(**parts, state=own, inputs=inputs, flow_rule={})
    equations = with_flow_rule(model, "", equations, _shapes(header), weights)
    program = Program(equations, weights, *flags, record, monitor)
    if header.points is None:
        return with_looped_grains(program, outputs)
    if any(value.reads & {"state", "unknown"} for value in flatten(*parts.values())):
        raise GraphError("its equations read the state of its points")
    assembly = points.read_assembly(model, header.points, outputs, weights, state.variables[1:])
    return replace(program, assembly=assembly)


def _split_off_monitor(parts: dict[str, list[Expr]], names: list[Entry], size: int) -> RangeMonitor:
    """What stays in `parts` is the model alone."""
    state, (ratio,), (dissipation,) = (
        parts["new_state"],
        parts.pop("range_ratio"),
        parts["dissipation"],
    )
    if len(set(names)) < len(names):
        raise GraphError("the entries of its range do not fit its state")
    parts["new_state"], monitor = (
        state[:size],
        RangeMonitor(ratio, dict(zip(names, state[size:], strict=True))),
    )
    if dissipation.op != "constant":
        monitor = monitor.replaced(dissipation, DISSIPATION)
    leaves = [node.value for node in ordered(flatten(*parts.values())) if node.op == "input"]
    if any(name == "state" and index >= size for name, index in leaves):
        raise GraphError("its equations read the entries of its range")
    if any(value.reads & {"unknown", "totals"} for value in monitor.outputs):
        raise GraphError("its range reads the unknowns")
    return monitor
