"""Getting a material: a classical law, or a trained model from its file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from duhem.base.errors import InputError
from duhem.base.files import PathLike
from duhem.base.settings import read_toml, suggestion
from duhem.export.runtimes.base import Runtime
from duhem.export.runtimes.native import Native
from duhem.material.equations.program import Program
from duhem.material.laws import law_program
from duhem.material.laws.tables import with_expansion

RUNTIMES = ("native", "onnxruntime")


def law(name: str, *, runtime: str = "native", **parameters: Any) -> Runtime:
    """A classical law, such as `law("j2", young=70e3, poisson=0.32, yield_stress=120)`."""
    return load_program(law_program(name, parameters, f"law '{name}'"), runtime)


def load(path: PathLike, runtime: str = "native", *, expansion: Any = None) -> Runtime:
    """A trained `.onnx` model, or a `.toml` file with `law` and its parameters.

    `expansion` gives a thermal expansion to one that has none.
    """
    return load_program(with_expansion(read_program(path), expansion, str(path)), runtime)


def read_program(path: PathLike) -> Program:
    if Path(path).suffix.lower() != ".toml":
        return _read_model(path)
    table = read_toml(path)
    if table.keys() == {"model", "expansion"} and str(table["model"]).lower().endswith(".onnx"):
        return with_expansion(
            _read_model(Path(path).parent / table["model"]), table["expansion"], str(path)
        )
    if "law" not in table:
        raise InputError(f"{path}: 'law' is missing. Put it and its parameters at the top level.")
    return law_program(table.pop("law"), table, str(path))


def _read_model(path: PathLike) -> Program:
    # A law need not wait for onnx.
    from duhem.export.file.model import read_model

    return read_model(path)


def from_table(table: Mapping[str, Any], folder: Path, source: str) -> Runtime:
    """The material of a case's table: `law` with parameters, or `model` relative to `folder`."""
    rest = dict(table)
    if "law" in rest and "model" not in rest:
        return Native(law_program(rest.pop("law"), rest, source))
    expansion = rest.pop("expansion", None)
    if list(rest) != ["model"] or not isinstance(rest["model"], str):
        raise InputError(
            f"{source}: give either `law` with its parameters, or `model` with a file name and "
            f"any `expansion`. It has: {', '.join(rest) or 'nothing'}."
        )
    try:
        program = read_program(folder / rest["model"])
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    return Native(with_expansion(program, expansion, source))


def load_program(program: Program, runtime: str) -> Runtime:
    if runtime not in RUNTIMES:
        raise InputError(f"Unknown runtime {runtime!r}. {suggestion(runtime, RUNTIMES)}")
    if runtime == "native":
        return Native(program)
    from duhem.export.runtimes.onnx import OnnxRuntime

    return OnnxRuntime(program)
