"""The model file: one ONNX graph with its metadata. See docs/reference/formats.md."""

import json
from typing import Annotated, Any, cast

import onnx
from google.protobuf.message import DecodeError
from pydantic import BaseModel, Field

from duhem.base.errors import InputError
from duhem.base.files import PathLike, require_file
from duhem.base.outputs import atomic_write
from duhem.export.file.graph import GraphError, Shape, decode, encode
from duhem.export.file.loops import find_copies, marks
from duhem.export.file.upgrade import upgrade
from duhem.material.equations.expr import Expr, flatten, ordered
from duhem.material.equations.monitor import DISSIPATION, Entry, RangeMonitor
from duhem.material.equations.program import Program
from duhem.material.equations.step import OUTPUTS, STRAIN, Equations
from duhem.material.equations.variables import GREEN, Layout, Variable
from duhem.material.record.record import Record

VERSION = 1
MAX_BYTES = 16 << 20
MAX_VALUES = 200_000
"""The most nodes, and the most weights. The largest model that duhem trains has under a fifth."""


class _Variable(BaseModel):
    """Its names reach the cards of other solvers, so they are plain words."""

    name: Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")]
    components: tuple[Annotated[str, Field(pattern=r"^[a-z0-9]{1,8}$")], ...] = ()


class _Header(BaseModel):
    state_size: int = Field(ge=GREEN.size, le=1024)
    unknowns: int = Field(ge=0, le=128)
    rate_independent: bool
    symmetric_tangent: bool
    description: dict[str, Any]
    state: list[_Variable] = Field(max_length=1024)
    range_state: list[Entry] = []
    """The names of the last entries of the state, which the monitor keeps."""
    inputs: list[_Variable] = Field([], max_length=64)


def input_shapes(state_size: int, unknowns: int, externals: int) -> dict[str, Shape]:
    sizes = {"strain": GREEN.size, "state": state_size, "dt": 1, "unknown": unknowns}
    sizes["external"] = externals
    return {name: ["points", size] for name, size in sizes.items() if size}


def write_model(program: Program, path: PathLike) -> None:
    """Write the file, whole or not at all."""
    equations = program.equations
    ratio, *monitored = program.monitor.replaced(DISSIPATION, equations.dissipation[0]).outputs
    header = _Header(
        state_size=program.state.size,
        unknowns=len(equations.residual),
        rate_independent=program.rate_independent,
        symmetric_tangent=program.symmetric_tangent,
        description=program.record.as_json(),
        state=[_Variable(**vars(one)) for one in equations.state.variables],
        range_state=cast(list[Entry], list(program.monitor.entries)),
        inputs=[_Variable(**vars(one)) for one in equations.inputs.variables],
    )
    outputs = {name: values for name, values in equations.outputs.items() if values}
    outputs |= marks(program.copies) if program.copies else {}
    outputs |= {"new_state": equations.new_state + monitored, "range_ratio": [ratio]}
    shapes = input_shapes(header.state_size, header.unknowns, equations.inputs.size)
    model = encode(outputs, shapes, program.weights)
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
    if metadata["duhem.version"] != str(VERSION):
        raise InputError(
            f"{path}: its format is version {metadata['duhem.version']!r:.20}, and this duhem "
            f"reads version {VERSION}. Upgrade duhem."
        )
    try:
        header = _Header.model_validate(upgrade(json.loads(metadata["duhem.model"])))
        record = Record.from_json(header.description)
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
        raise _damaged(path, "its metadata is incomplete or of the wrong kind") from None
    try:
        return _program(model.graph, header, record)
    except GraphError as error:
        raise _damaged(path, error) from None


def _damaged(path: PathLike, cause: object) -> InputError:
    return InputError(f"{path}: a damaged duhem model: {cause}. Use a fresh copy.")


def _layout(variables: list[_Variable]) -> Layout:
    return Layout(tuple(Variable(one.name, one.components) for one in variables))


def _program(graph: onnx.GraphProto, header: _Header, record: Record) -> Program:
    numbers = sum(len(t.raw_data) // 8 + len(t.double_data) for t in graph.initializer)
    state, inputs = _layout(header.state), _layout(header.inputs)
    if max(len(graph.node), numbers, state.size, inputs.size) > MAX_VALUES:
        raise GraphError(f"it is past the limit of {MAX_VALUES:,} nodes or weights")
    shapes = input_shapes(header.state_size, header.unknowns, inputs.size)
    outputs, weights = decode(graph, {name: int(shape[-1]) for name, shape in shapes.items()})
    sizes = {
        "guess": header.unknowns,
        "residual": header.unknowns,
        "stress": 6,
        "new_state": header.state_size,
        "equilibrium_energy": int("equilibrium_energy" in outputs),
    }
    parts = {name: outputs.get(name, []) for name in (*OUTPUTS, "range_ratio")}
    for name, values in parts.items():
        if len(values) != sizes.get(name, 1):
            raise GraphError(f"the output '{name}' has {len(values)} entries")
    if any("unknown" in value.reads for value in parts["guess"]):
        raise GraphError("its guess reads the unknowns")
    if any(value.reads - {"strain", "weights"} for value in parts["equilibrium_energy"]):
        raise GraphError("its equilibrium energy reads more than the strain")
    monitor = _split_off_monitor(parts, header.range_state, state.size)
    if state.variables[:1] != (GREEN,) or parts["new_state"][: GREEN.size] != list(STRAIN):
        raise GraphError("its state does not start with the strain")
    for layout in (state + monitor.variables, inputs):
        if len(layout.slices) < len(layout.variables) or len(set(layout.names)) < layout.size:
            raise GraphError("two of its variables have one name")
    equations = Equations(**parts, state=state, inputs=inputs)
    flags = header.rate_independent, header.symmetric_tangent
    return Program(equations, weights, *flags, record, monitor, find_copies(equations, outputs))


def _split_off_monitor(parts: dict[str, list[Expr]], names: list[Entry], size: int) -> RangeMonitor:
    """What stays in `parts` is the model alone."""
    state, (ratio,), (dissipation,) = (
        parts["new_state"],
        parts.pop("range_ratio"),
        parts["dissipation"],
    )
    if size + len(names) != len(state) or len(set(names)) < len(names):
        raise GraphError("the entries of its range do not fit its state")
    parts["new_state"], monitor = (
        state[:size],
        RangeMonitor(ratio, dict(zip(names, state[size:], strict=True))),
    )
    if dissipation.args:
        monitor = monitor.replaced(dissipation, DISSIPATION)
    leaves = [node.value for node in ordered(flatten(*parts.values())) if node.op == "input"]
    if any(name == "state" and index >= size for name, index in leaves):
        raise GraphError("its equations read the entries of its range")
    if any("unknown" in value.reads for value in monitor.outputs):
        raise GraphError("its range reads the unknowns")
    return monitor
