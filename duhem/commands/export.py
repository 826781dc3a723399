"""`duhem export`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import duhem
from duhem.base.parallel import Progress, on_root, world
from duhem.commands.common import Json, Result, describe_limits, output_option, report


def export(
    models: Annotated[list[Path], Argument(help="Trained .onnx models, or laws in .toml files.")],
    output: Annotated[Path, output_option("The folder to write to.")],
    name: Annotated[
        list[str] | None, Option(help="Each model's name in a deck. Default: its file's.")
    ] = None,
    temperature_unit: Annotated[
        str | None, Option(help="K or C: that of the deck, if a model depends on temperature.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write self-contained routines for Abaqus, CalculiX, Ansys, LS-DYNA and other solvers."""

    def job(_: Progress) -> Result:
        return on_root(
            world(),
            lambda: duhem.export_umat(
                models, output, names=name or (), temperature_unit=temperature_unit
            ),
        )

    report(job, describe, as_json)


def describe(result: Result) -> str:
    folder = Path(result["output"])
    lines = [
        f"Wrote {folder / 'umat.c'} and the other routines.",
        f"{folder / 'README.md'} says how to run each.",
    ]
    for material in result["materials"]:
        lines.append(
            f"  {material['name']}: {material['kind']}; {material['state_size']} state variables"
            + ("." if material["symmetric_tangent"] else ", and an unsymmetric tangent.")
        )
        lines += [f"  {line}" for line in describe_limits(material)]
    return "\n".join(lines)
