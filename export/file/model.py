"""The model file: one self-contained ONNX graph with its metadata. See docs/formats.md."""

import json
from dataclasses import fields
from typing import Any, cast

import onnx
from google.protobuf.message import DecodeError
from pydantic import BaseModel, Field, ValidationError

from duhem.base.errors import InputError
from duhem.base.files import PathLike, require_file
from duhem.base.outputs import atomic_write
from duhem.export.file.graph import GraphError, Shape, decode, encode
from duhem.material.equations.expr import Expr, flatten, ordered
from duhem.material.equations.monitor import DISSIPATION, Entry, Watch
from duhem.material.equations.program import STRAIN, Equations, Program

VERSION = 1
MAX_BYTES = 16 << 20
MAX_VALUES = 200_000
"""The most nodes, and the most weights. The largest model that duhem trains has under a fifth."""


class _Header(BaseModel):
    state_size: int = Field(ge=6, le=1024)
    unknowns: int = Field(ge=0, le=128)
    rate_independent: bool
    symmetric_tangent: bool
    description: dict[str, Any]
    range_state: list[Entry] = []
    """The names of the last entries of the state, which the watch keeps."""


def input_shapes(state_size: int, unknowns: int) -> dict[str, Shape]:
    sizes = {"strain": 6, "state": state_size, "dt": 1, "unknown": unknowns}
    return {name: ["points", size] for name, size in sizes.items() if size}


def write_model(program: Program, path: PathLike) -> None:
    """Write the file, whole or not at all."""
    equations = program.equations
    ratio, *watched = program.watch.replaced(DISSIPATION, equations.dissipation[0]).outputs
    header = _Header(
        state_size=program.state_size,
        unknowns=len(equations.residual),
        rate_independent=program.rate_independent,
        symmetric_tangent=program.symmetric_tangent,
        description=program.description,
        range_state=cast(list[Entry], list(program.watch.entries)),
    )
    outputs = {name: values for name, values in vars(equations).items() if values}
    outputs |= {"new_state": equations.new_state + watched, "range_ratio": [ratio]}
    model = encode(outputs, input_shapes(header.state_size, header.unknowns), program.weights)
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
        return _program(model.graph, _Header.model_validate_json(metadata.get("duhem.model", "")))
    except (GraphError, ValidationError) as error:
        cause = "its metadata is incomplete" if isinstance(error, ValidationError) else error
        raise InputError(f"{path}: a damaged duhem model: {cause}. Use a fresh copy.") from None


def _program(graph: onnx.GraphProto, header: _Header) -> Program:
    numbers = sum(len(t.raw_data) // 8 + len(t.double_data) for t in graph.initializer)
    if max(len(graph.node), numbers) > MAX_VALUES:
        raise GraphError(f"it is past the limit of {MAX_VALUES:,} nodes or weights")
    shapes = input_shapes(header.state_size, header.unknowns)
    outputs, weights = decode(graph, {name: int(shape[-1]) for name, shape in shapes.items()})
    sizes = {
        "guess": header.unknowns,
        "residual": header.unknowns,
        "stress": 6,
        "new_state": header.state_size,
        "equilibrium_energy": int("equilibrium_energy" in outputs),
        **{name: len(outputs.get(name, ())) for name in ("drive", "own", "shares")},
    }
    names = [*(field.name for field in fields(Equations)), "range_ratio"]
    parts: dict[str, list[Expr]] = {name: outputs.get(name, []) for name in names}
    for name, values in parts.items():
        if len(values) != sizes.get(name, 1):
            raise GraphError(f"the output '{name}' has {len(values)} entries")
    if any("unknown" in value.reads for value in parts["guess"]):
        raise GraphError("its guess reads the unknowns")
    if any(value.reads - {"strain", "weights"} for value in parts["equilibrium_energy"]):
        raise GraphError("its equilibrium energy reads more than the strain")
    watch = _split_off_watch(parts, header.range_state)
    if parts["new_state"][:6] != list(STRAIN):
        raise GraphError("its state does not start with the strain")
    return Program(
        Equations(**parts),
        weights,
        header.rate_independent,
        header.symmetric_tangent,
        header.description,
        watch,
    )


def _split_off_watch(parts: dict[str, list[Expr]], names: list[Entry]) -> Watch:
    """What stays in `parts` is the model alone."""
    state, (ratio,), (dissipation,) = (
        parts["new_state"],
        parts.pop("range_ratio"),
        parts["dissipation"],
    )
    size = len(state) - len(names)
    if size < 6 or len(set(names)) < len(names):
        raise GraphError("the entries of its range do not fit its state")
    parts["new_state"], watch = (
        state[:size],
        Watch(ratio, dict(zip(names, state[size:], strict=True))),
    )
    if dissipation.args:
        watch = watch.replaced(dissipation, DISSIPATION)
    leaves = [node.value for node in ordered(flatten(*parts.values())) if node.op == "input"]
    if any(name == "state" and index >= size for name, index in leaves):
        raise GraphError("its equations read the entries of its range")
    if any("unknown" in value.reads for value in watch.outputs):
        raise GraphError("its range reads the unknowns")
    return watch
