"""The model file: one self-contained ONNX graph with its metadata. See docs/formats.md."""

import json
from dataclasses import fields
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from pydantic import BaseModel, Field, ValidationError

from duhem.export.graph import GraphError, Shape, decode, encode
from duhem.material.errors import InputError
from duhem.material.files import PathLike, require_file
from duhem.material.outputs import (
    whole,
)
from duhem.material.program import STRAIN, Equations, Program
from duhem.material.symbolic import Expr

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


def input_shapes(state_size: int, unknowns: int) -> dict[str, Shape]:
    sizes = {"strain": 6, "state": state_size, "dt": 1, "unknown": unknowns}
    return {name: ["points", size] for name, size in sizes.items() if size}


def write_model(program: Program, path: PathLike) -> None:
    """Write the file, whole or not at all."""
    equations = program.equations
    header = _Header(
        state_size=len(equations.new_state),
        unknowns=len(equations.residual),
        rate_independent=program.rate_independent,
        symmetric_tangent=program.symmetric_tangent,
        description=program.description,
    )
    outputs = {name: values for name, values in vars(equations).items() if values}
    model = encode(outputs, input_shapes(header.state_size, header.unknowns), program.weights)
    model.producer_name = "duhem"
    metadata = {"duhem.version": str(VERSION), "duhem.model": json.dumps(header.model_dump())}
    onnx.helper.set_model_props(model, metadata)
    with whole(path) as temporary:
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
    parts: dict[str, list[Expr]] = {f.name: outputs.get(f.name, []) for f in fields(Equations)}
    for name, values in parts.items():
        if len(values) != sizes.get(name, 1):
            raise GraphError(f"the output '{name}' has {len(values)} entries")
    if any("unknown" in value.reads for value in parts["guess"]):
        raise GraphError("its guess reads the unknowns")
    if any(value.reads - {"strain", "weights"} for value in parts["equilibrium_energy"]):
        raise GraphError("its equilibrium energy reads more than the strain")
    if parts["new_state"][:6] != list(STRAIN):
        raise GraphError("its state does not start with the strain")
    return Program(
        Equations(**parts),
        weights,
        header.rate_independent,
        header.symmetric_tangent,
        header.description,
    )
