"""Exporting materials to other solvers."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from duhem.base.errors import InputError
from duhem.base.files import PathLike
from duhem.base.settings import Settings
from duhem.base.units import TemperatureUnit
from duhem.export.hosts.bundle import host_name, write_bundle
from duhem.materials import read_program


class _Options(Settings):
    temperature_unit: TemperatureUnit | None


def export_umat(
    models: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    names: Sequence[str] = (),
    temperature_unit: str | None = None,
) -> dict[str, Any]:
    """Write a routine for each solver, with its cards and examples, to the folder `output`.

    `models` are `.onnx` models or `.toml` laws. Several go into one routine, and a deck chooses by
    `names`, which default to those of the files. One that depends on temperature needs the
    deck's `temperature_unit`, "K" or "C". docs/guide/umat.md describes the files and the result.
    """
    paths = [Path(one) for one in ([models] if isinstance(models, str | os.PathLike) else models)]
    if not paths:
        raise InputError("export: there is no model. Name at least one.")
    if names and len(names) != len(paths):
        raise InputError(f"export: give one --name for each of the {len(paths)} models, or none.")
    unit = _Options.parse({"temperature_unit": temperature_unit}, "export").temperature_unit
    named: dict[str, Path] = {}
    for path, name in zip(paths, map(host_name, names or [p.stem for p in paths]), strict=True):
        if name in named:
            raise InputError(
                f"{named[name]} and {path} would both be named {name}. Give each its own --name."
            )
        named[name] = path
    programs = {name: read_program(path) for name, path in named.items()}
    materials, files = write_bundle(programs, Path(output), paths, unit)
    return {
        "output": str(output),
        "files": files,
        "state_size": max(len(material.variables) for material in materials),
        "stress_unit": next((m.facts.stress_unit for m in materials if m.facts.stress_unit), None),
        "temperature_unit": unit,
        "materials": [
            {
                "name": material.name,
                "model": str(named[material.name]),
                "kind": material.kind,
                "state_size": len(material.variables),
                "state_variables": material.variables,
                "symmetric_tangent": material.symmetric,
                **material.facts.model_dump(exclude_none=True),
            }
            for material in materials
        ],
    }
