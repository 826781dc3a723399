"""`duhem solve`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

import duhem
from duhem.commands.common import (
    Json,
    Result,
    counted,
    describe_causes,
    describe_errors,
    describe_limits,
    describe_skipped,
    output_option,
    report,
)


def solve(
    case: Annotated[Path, Argument(help="The structural case, a TOML file.")],
    output: Annotated[Path, output_option("The folder for the results.")],
    as_json: Json = False,
) -> None:
    """Solve a structural case with classical or learned materials. Run it again to resume."""
    report(lambda bar: duhem.solve(case, output, progress=bar), describe, as_json)


def describe(result: Result) -> str:
    resumed, unchecked = result["resumed_steps"], result["unchecked_steps"]
    models = {key: each for key, each in result["materials"].items() if "error_kind" in each}
    plot = f", and drawn in {result['plot']}" if result["plot"] else ""
    return "\n".join(
        [
            *[f"Resumed after step {resumed}."] * bool(resumed),
            *[
                f"Steps 1 to {unchecked} came from a checkpoint of an earlier duhem, which checked "
                "neither their stability nor their accuracy. The run kept its cells, which lock "
                "in bending if they are linear. Solve into a new folder to mend both."
            ]
            * bool(unchecked),
            f"Solved {len(result['steps'])} steps of {result['unknowns']:,} unknowns in "
            f"{result['seconds']:.0f} s: {counted(result['increments'], 'increment')}, "
            f"{result['iterations']} iterations, {result['cutbacks']} cutbacks.",
            *["The cells taper too much to bend, so they were made quadratic."] * result["tapered"],
            *describe_path(result),
            *describe_skipped(result),
            *[f"Dissipation gave off a heat of {result['heat']:.6g}."] * result["heated"],
            *(
                f"The stiffness and the strength of '{key}' are the same at every temperature."
                for key in result["isothermal_materials"]
            ),
            *(
                line
                for key, model in models.items()
                for line in (
                    f"The model of '{key}': {model['error_kind']} {describe_errors(model)}.",
                    *describe_limits(model),
                )
            ),
            *[f"Stress is in {result['stress_unit']}."]
            * bool(result["stress_unit"] and not models),
            *(describe_range(result) or ["No point left the training range."] * bool(models)),
            f"Reactions are in {result['history']}{plot}.",
            f"Open {result['fields']} in ParaView.",
        ]
    )


def describe_path(result: Result) -> list[str]:
    """Where the run was not simply the whole of the load, on the one path that it leads to."""
    from duhem.fem.structure.run import load_text

    lines, end, last = [], result["end"], result["tables_end"]
    if last is not None and end < last:
        lines.append(f"It stops at end = {end:g}, and the load tables go on to time {last:g}.")
    if forks := result["bifurcations"]:
        more = f" It branched {counted(len(forks) - 1, 'more time')}." * (len(forks) > 1)
        lines.append(
            f"The path has a bifurcation at {load_text(forks[0])}. There the body buckles or "
            f"necks, in its lowest mode, which is largest at ({place_text(forks[0]['at'])}). The "
            f"mode's mirror image is as likely.{more}"
        )
    return lines


def place_text(position: list[float]) -> str:
    return ", ".join(f"{coordinate:.4g}" for coordinate in position)


def describe_range(result: Result) -> list[str]:
    if not result["out_of_range"]:
        return []
    at = place_text(result["worst_points"][0]["at"])
    return [
        f"{100 * result['out_of_range']:.3g} % of the body left the training range, and reached "
        f"{result['range_ratio']:.3g} times its edge at ({at}). The field out_of_range "
        f"shows where.{describe_causes(result['out_of_range_causes'])}",
        f"The worst strain paths are in {result['out_of_range_paths']}. Give that to "
        "`duhem rve --follow`, and train on the result too.",
    ]
