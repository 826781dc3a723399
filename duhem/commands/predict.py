"""`duhem predict`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import duhem
from duhem.base.parallel import Progress, on_root, world
from duhem.commands.common import (
    Area,
    Columns,
    Control,
    GaugeLength,
    Json,
    Mode,
    Model,
    Origin,
    Plane,
    Result,
    Sheet,
    Strain,
    StrainUnit,
    Stress,
    Tare,
    Temperature,
    TemperatureUnit,
    counted,
    describe_causes,
    describe_errors,
    given,
    output_option,
    report,
)


def predict(
    model: Model,
    data: Annotated[
        Path, Argument(help="The dataset, coupon test or .toml list whose loading is replayed.")
    ],
    output: Annotated[Path, output_option("The dataset to write: .csv or .h5.")],
    runtime: Annotated[str, Option(help="native or onnxruntime.")] = "native",
    picture: Annotated[bool, Option("--picture", help="Draw the curves beside it.")] = False,
    strain: Strain = None,
    stress: Stress = None,
    columns: Columns = None,
    area: Area = None,
    gauge_length: GaugeLength = None,
    sheet: Sheet = None,
    tare: Tare = None,
    origin: Origin = None,
    strain_unit: StrainUnit = None,
    mode: Mode = None,
    control: Control = None,
    plane: Plane = None,
    temperature: Temperature = None,
    temperature_unit: TemperatureUnit = None,
    as_json: Json = False,
) -> None:
    """Replay the loading of a dataset or a coupon test through a model."""
    options = given(strain=strain, stress=stress, columns=columns, sheet=sheet, tare=tare)
    options |= given(area=area, gauge_length=gauge_length, runtime=runtime)
    options |= given(origin=origin, strain_unit=strain_unit, mode=mode)
    options |= given(
        control=control,
        plane=plane,
        temperature_unit=temperature_unit,
        temperature=temperature,
        picture=picture,
    )

    def job(_: Progress) -> Result:
        return on_root(world(), lambda: duhem.predict(model, data, output, **options))

    report(job, describe, as_json)


def describe(result: Result) -> str:
    paths, rows = counted(result["paths"], "path"), counted(result["rows"], "row")
    lines = [f"Wrote {result['output']}: {paths}, {rows}."]
    for test in reversed(result.get("tests", [result])):
        if "coupon" in test:
            from duhem.material.data.coupons import coupon

            lines.insert(0, coupon.describe(test["coupon"]))
    lines += [
        f"  {one['file']}: {describe_errors(one)}"
        for one in result.get("tests", ())
        if "error" in one
    ]
    if scores := describe_errors(result):
        lines.append(f"Against the data: {scores}.")
    if count := result["out_of_range_rows"]:
        verb = "is" if count == 1 else "are"
        causes = describe_causes(result["out_of_range_causes"], result["rows"])
        lines.append(f"{counted(count, 'row')} {verb} outside the training range.{causes}")
    if "picture" in result:
        lines.append(f"The curves are in {result['picture']}.")
    return "\n".join(lines)
