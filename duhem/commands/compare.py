"""`duhem compare`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import duhem
from duhem.commands.common import (
    Json,
    Plane,
    Result,
    Seed,
    TemperatureUnit,
    describe_errors,
    given,
    output_option,
    report,
)
from duhem.commands.train import Minutes, State, States, Symmetry
from duhem.material.record.verdict import MAX_ERROR, worst


def compare(
    data: Annotated[Path, Argument(help="A dataset: .h5 or .csv.")],
    output: Annotated[Path, output_option("The folder for the report and the models.")],
    seeds: Annotated[int | None, Option(help="Trainings of each framework. Default: 3.")] = None,
    framework: Annotated[
        list[str] | None, Option(help="Only this one; may be repeated. Default: all four.")
    ] = None,
    state: State = None,
    states: States = None,
    symmetry: Symmetry = None,
    minutes: Minutes = None,
    seed: Seed = None,
    plane: Plane = None,
    temperature_unit: TemperatureUnit = None,
    as_json: Json = False,
) -> None:
    """Train every framework on the same paths, and recommend one."""
    options = given(seeds=seeds, frameworks=framework, state=state, states=states)
    options |= given(
        symmetry=symmetry,
        minutes=minutes,
        seed=seed,
        plane=plane,
        temperature_unit=temperature_unit,
    )
    report(lambda bar: duhem.compare(data, output, progress=bar, **options), describe, as_json)


def describe(result: Result) -> str:
    lines = [
        f"{name:>4}: test {describe_errors(one['test'])}; "
        f"{one['update_microseconds']:.1f} µs an update"
        for name, one in result["frameworks"].items()
    ]
    lines.append(f"Use {result['recommended']}. {result['reason']}")
    if worst(result["frameworks"][result["recommended"]]["test"]) > MAX_ERROR:
        lines.append("Even that is a poor fit. `duhem train` says what its misfit looks like.")
    lines.append(f"Wrote {result['model']} and {result['report']}.")
    return "\n".join(lines + result["undetermined"])
