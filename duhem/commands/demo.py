"""`duhem demo`"""

from pathlib import Path
from typing import Annotated

import duhem
from duhem.commands.common import Json, Result, describe_errors, output_option, report
from duhem.commands.solve import describe_range


def demo(
    output: Annotated[Path, output_option("The folder to work in.")] = Path("duhem-demo"),
    as_json: Json = False,
) -> None:
    """Learn a small cell of an alloy, and solve a notched bar with it, on 2 ranks."""
    report(lambda progress: duhem.demo(output, progress=progress), describe, as_json)


def describe(result: Result) -> str:
    folder = Path(result["output"])
    return "\n".join(
        [
            f"The demo took {result['seconds']:.0f} s on {result['ranks']} ranks.",
            f"  The model learned from {result['learn']['paths']} paths. On new ones, it has "
            f"{describe_errors(result['learn'])}.",
            f"  The two runtimes agree to {result['runtime_gap']:.0e}.",
            *describe_range(result["solve"]),
            "",
            "Open next:",
            f"  {folder / 'stress.png'}: the model against the RVE, on paths that it never saw",
            f"  {folder / 'force_displacement.png'}: the notched bar, pulled and unloaded",
            f"  {result['solve']['fields']}: its fields, in ParaView",
            f"  {result['solve']['case']}: its case, to change and run with `duhem solve`",
            f"`duhem check {folder / 'alloy.onnx'}` audits the model.",
        ]
    )
