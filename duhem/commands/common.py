"""What the subcommands share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from duhem.base.parallel import Progress
from duhem.commands.console import progress_bar
from duhem.material.record.record import Record
from duhem.material.record.verdict import MAX_ERROR, Facts, worst

Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Model = Annotated[Path, Argument(help="A trained .onnx model, or a law in a .toml file.")]
Seed = Annotated[int | None, Option(help="Seed of the random choices. Default: 0.")]
MaxError = Annotated[
    float | None, Option(help="The largest error of a model that passes, in percent. Default: 15.")
]
Result = dict[str, Any]


def coupon_option(what: str) -> Any:
    return Option(help=what, rich_help_panel="Coupon tests")


Strain = Annotated[
    str | None, coupon_option("true, engineering or stretch, where the header does not say.")
]
Stress = Annotated[str | None, coupon_option("true or nominal, where the header does not say.")]
Columns = Annotated[
    str | None, coupon_option("time=NAME,strain=NAME,stress=NAME. time=none leaves time out.")
]
Area = Annotated[
    float | None, coupon_option("Turns force into stress: in mm², or in² for a file in pounds.")
]
GaugeLength = Annotated[
    float | None, coupon_option("Turns extension into strain: in mm, or in for a file in inches.")
]
Sheet = Annotated[str | None, coupon_option("The sheet of a workbook that has several tables.")]
Tare = Annotated[
    bool | None,
    coupon_option("Count the strain from the first row. --no-tare keeps it as it is written."),
]
Origin = Annotated[
    str | None,
    coupon_option(
        "Where the test is undeformed: slope, first or zero. Default: a clear preload, offset or "
        "toe is mended."
    ),
]
StrainUnit = Annotated[
    str | None, coupon_option("percent, ratio, mm/m or microstrain, where the header does not say.")
]
Mode = Annotated[
    str | None,
    coupon_option(
        "uniaxial, compression, equibiaxial, planar, biaxial, shear, tension-torsion or dma, where "
        "the headers do not say."
    ),
]
Control = Annotated[
    str | None, coupon_option("stress, if that is the loading and the strain the measurement.")
]
Plane = Annotated[str | None, Option(help="stress or strain, for a table of in-plane components.")]
Temperature = Annotated[float | None, Option(help="In kelvin, of data that states none.")]
TemperatureUnit = Annotated[
    str | None, Option(help="K or C, for a temperature column that has no unit.")
]


def output_option(what: str) -> Any:
    return Option("--output", "-o", help=what)


def report(
    job: Callable[[Progress], Result], describe: Callable[[Result], str], as_json: bool
) -> Result:
    with progress_bar() as progress:
        result = job(progress)
    print(json.dumps(result) if as_json else describe(result))
    return result


def given(**options: Any) -> dict[str, Any]:
    """Those that were typed. The rest keep the defaults of the Python function."""
    return {name: value for name, value in options.items() if value is not None}


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + "s" * (count != 1)


def describe_skipped(result: Result) -> list[str]:
    skipped = ", ".join(result["skipped_cards"])
    return [f"Skipped in the deck, so that only the case counts: {skipped}."] * bool(skipped)


def describe_causes(causes: dict[str, float], total: float = 1) -> str:
    """How the range was left, with the share of `total` that left it in each way."""
    ways = {
        "strain": "by more strain than the data had",
        "direction": "in a direction of loading that the data never had",
        "rate": "at a rate outside the data",
        "time": "after a longer time than any path of the data",
        "dissipation": "with more flow than any path of the data",
        "temperature": "at a temperature outside the data",
    }
    return "".join(f"\n  {100 * part / total:.3g} % {ways[name]}" for name, part in causes.items())


def describe_limits(material: Result) -> list[str]:
    """What a user of a material must be told again, in indented lines."""
    facts = Facts.of(Record.from_json(material))
    unit = [f"Its stress is in {facts.stress_unit}."] * bool(facts.stress_unit)
    poor = ["It is a poor fit."] * (worst(facts.errors) > MAX_ERROR)
    return [f"  {line}" for line in (*unit, *poor, *facts.undetermined)]


def describe_errors(result: Result) -> str:
    names = {"error": "error", "deviatoric_error": "deviatoric error"}
    names |= {"path_error": "along the strain", "lateral_error": "lateral strain"}
    names |= {"storage_error": "storage modulus", "loss_error": "loss modulus"}
    return ", ".join(f"{name} {result[key]:.2f} %" for key, name in names.items() if key in result)
