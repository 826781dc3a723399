"""`duhem learn`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import duhem
from duhem.commands.common import (
    Json,
    MaxError,
    Result,
    Seed,
    counted,
    given,
    output_option,
    report,
)
from duhem.commands.train import describe_model

_ENDINGS = {
    "target": "That meets the target of {target:g} %.",
    "budget": "The time ran out before the target of {target:g} %. The work is kept, so the same "
    "command with more --minutes goes on from here.",
    "model": "The model could not be brought to the target of {target:g} %, and more time would "
    "not help.",
}


def learn(
    case: Annotated[str, Argument(help="A TOML file, or alloy, composite or polycrystal.")],
    output: Annotated[Path, output_option("The model to write: .onnx.")],
    target: Annotated[
        float | None, Option(help="The deviatoric error on new paths, in percent. Default: 2.")
    ] = None,
    size: Annotated[int | None, Option(help="Voxels along each side.")] = None,
    minutes: Annotated[float | None, Option(help="The budget of time. Default: 30.")] = None,
    seed: Seed = None,
    for_case: Annotated[
        Path | None, Option("--for", help="A structural case whose histories are learned too.")
    ] = None,
    scatter: Annotated[
        bool, Option("--scatter", help="Compare with other realisations and a finer grid.")
    ] = False,
    max_error: MaxError = None,
    as_json: Json = False,
) -> None:
    """Learn a microstructure to a stated accuracy, by making data and training in turns."""
    options = given(target=target, size=size, minutes=minutes, seed=seed, for_case=for_case)
    options |= given(scatter=scatter, max_error=max_error)
    report(lambda bar: duhem.learn(case, output, progress=bar, **options), describe, as_json)


def describe(result: Result) -> str:
    lines = [
        describe_model(result),
        f"It took {counted(result['paths'], 'path')} and {result['seconds']:.0f} s, of which the "
        f"cell took {result['rve_seconds']:.0f} s. The paths are in {result['data']}.",
        f"On {len(result['held_out_paths'])} new multiaxial paths, the deviatoric error is "
        f"{result['deviatoric_error']:.2f} %.",
    ]
    if part := result["part"]:
        lines.append(
            f"In {part['case']}, after {counted(part['solves'], 'solve')}, it is "
            f"{part['loaded_error']:.2f} % at the most loaded points and "
            f"{part['typical_error']:.2f} % at typical ones, and "
            f"{100 * part['out_of_range']:.3g} % of the volume is outside the model's range."
        )
    lines.append(_ENDINGS[result["stopped"]].format(target=result["target"]))
    if scatter := result["scatter"]:
        others = " and ".join(f"{value:.2f}" for value in scatter["realisations"])
        lines.append(
            f"The cell itself differs by {others} % from other realisations, and by "
            f"{scatter['finer']:.2f} % from a finer grid."
        )
        if min(*scatter["realisations"]) > result["deviatoric_error"]:
            lines.append("So a larger cell would gain more than a lower target.")
    return "\n".join([*lines, f"The curves are in {result['report']}.", *result["undetermined"]])
