"""The model file: one ONNX graph with its metadata. See docs/reference/formats.md."""

import json
from dataclasses import replace
from itertools import takewhile
from typing import cast

import onnx
from google.protobuf.message import DecodeError

from duhem.base.errors import InputError
from duhem.base.files import PathLike, require_file
from duhem.base.outputs import atomic_write
from duhem.export.file import points
from duhem.export.file.functions import (
    DOMAIN,
    function_of,
    graph_of,
    potential_functions,
    with_flow_rule,
)
from duhem.export.file.grains import with_looped_grains
from duhem.export.file.graph import GraphError, Shape, decode, encode, require_sizes
from duhem.export.file.header import Header, input_shapes, layout_of, stored
from duhem.export.file.update.whole import update_model
from duhem.export.file.upgrade import upgrade
from duhem.material.equations.expr import Expr, flatten, ordered
from duhem.material.equations.monitor import DISSIPATION, Entry, RangeMonitor
from duhem.material.equations.program import Program
from duhem.material.equations.step import STRAIN, Equations
from duhem.material.equations.variables import (
    GREEN,
    LAST_TEMPERATURE,
    START_TEMPERATURE,
    TEMPERATURE,
    THERMAL_STRAIN,
    Layout,
)
from duhem.material.record.record import Record

VERSION = 3
_STEP = "step"
"""The function that has the equations. Before version 3, the main graph did."""
MAX_BYTES = 64 << 20
MAX_VALUES = 200_000
"""The most nodes, and the most weights. The largest model that duhem trains has under a quarter."""


def write_model(program: Program, path: PathLike, runnable: bool = True) -> None:
    """Write the file, whole or not at all. Unless `runnable`, its main graph is empty, which is
    quicker and is all that duhem itself needs."""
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
    model = update_model(program) if runnable else encode({}, {"dt": ["n", 1]}, {})
    model.functions.append(function_of(_STEP, outputs, _shapes(header), program.weights))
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
        graph = graph_of(model, _STEP) if int(metadata["duhem.version"]) > 2 else model.graph
        return _program(model, graph, header, record)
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


def _program(
    model: onnx.ModelProto, graph: onnx.GraphProto, header: Header, record: Record
) -> Program:
    state, inputs = layout_of(header.state), layout_of(header.inputs)
    numbers = sum(len(t.raw_data) // 8 + len(t.double_data) for t in graph.initializer)
    nodes = len(model.graph.node) + sum(len(function.node) for function in model.functions)
    if max(nodes, numbers, state.size, inputs.size) > MAX_VALUES:
        raise GraphError(f"it is past the limit of {MAX_VALUES:,} nodes or weights")
    if state.size + len(header.range_state) != header.state_size:
        raise GraphError("the entries of its range do not fit its state")
    outputs, weights = decode(graph, {k: int(shape[-1]) for k, shape in _shapes(header).items()})
    # The step leaves the state of an assembly to the runtime.
    stepped = len(outputs.get("new_state", ())) - len(header.range_state)
    whole = takewhile(lambda one: state.slices[one.name].stop <= stepped, state.variables)
    own = Layout(tuple(whole)) if header.points else state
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
    thermal = own.slices.get(THERMAL_STRAIN, slice(GREEN.size)).stop
    energy = parts["equilibrium_energy"]
    if _reads_state(energy, thermal) or any(x.reads & {"dt", "unknown", "totals"} for x in energy):
        raise GraphError("its equilibrium energy reads more than the strain and the temperature")
    monitor = _split_off_monitor(parts, header.range_state, own.size)
    if state.variables[:1] != (GREEN,) or parts["new_state"][: GREEN.size] != list(STRAIN):
        raise GraphError("its state does not start with the strain")
    for layout in (state + monitor.variables, inputs):
        if len(layout.slices) < len(layout.variables) or len(set(layout.names)) < layout.size:
            raise GraphError("two of its variables have one name")
    if THERMAL_STRAIN in state.slices and (
        own.variables[1:3] != (START_TEMPERATURE, LAST_TEMPERATURE)
        or thermal - GREEN.size not in (3, 8)
        or TEMPERATURE not in inputs.variables
    ):
        raise GraphError("its thermal strain does not follow its temperatures")
    flags = header.rate_independent, header.symmetric_tangent
    equations = Equations(**parts, state=own, inputs=inputs, flow_rule={})
    equations = with_flow_rule(model, "", equations, _shapes(header), weights)
    program = Program(equations, weights, *flags, record, monitor)
    if header.points is None:
        return with_looped_grains(program, outputs)
    rest = state.variables[len(own.variables) :]
    assembly = points.read_assembly(model, header.points, outputs, weights, rest)
    outer = flatten(*parts.values(), assembly.measures, assembly.conditions)
    if _reads_state(outer, own.size) or any("unknown" in value.reads for value in outer):
        raise GraphError("its equations read the state of its points")
    return replace(program, assembly=assembly)


def _reads_state(outputs: list[Expr], first: int) -> bool:
    """Whether they read any of its entries from this one on."""
    leaves = [node.value for node in ordered(outputs) if node.op == "input"]
    return any(name == "state" and index >= first for name, index in leaves)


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
    if _reads_state(flatten(*parts.values()), size):
        raise GraphError("its equations read the entries of its range")
    if any(value.reads & {"unknown", "totals"} for value in monitor.outputs):
        raise GraphError("its range reads the unknowns")
    return monitor
