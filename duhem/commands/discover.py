"""`duhem discover`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

import duhem
from duhem.base.parallel import Progress, on_root, world
from duhem.commands.common import (
    Area,
    Columns,
    Control,
    GaugeLength,
    Json,
    Mode,
    Origin,
    Plane,
    Result,
    Sheet,
    Strain,
    StrainUnit,
    Stress,
    Tare,
    TemperatureUnit,
    given,
    output_option,
    report,
)
from duhem.material.data.coupons import coupon


def discover(
    data: Annotated[list[Path], Argument(help="Datasets or coupon tests of one material.")],
    output: Annotated[Path, output_option("The folder for the pictures.")] = Path("duhem-discover"),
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
    temperature_unit: TemperatureUnit = None,
    as_json: Json = False,
) -> None:
    """Find whether a material has memory, and how many internal variables it needs."""
    options = given(strain=strain, stress=stress, columns=columns, area=area)
    options |= given(gauge_length=gauge_length, sheet=sheet, tare=tare)
    options |= given(origin=origin, strain_unit=strain_unit, mode=mode)
    options |= given(control=control, plane=plane, temperature_unit=temperature_unit)

    def job(bar: Progress) -> Result:
        return on_root(world(), lambda: duhem.discover(data, output, progress=bar, **options))

    report(job, describe, as_json)


def describe(result: Result) -> str:
    answers = {True: "yes", False: "no", None: "the data cannot tell"}
    doubt = "" if result["conclusive"] else ", but the data cannot tell for sure"
    lines = [
        *map(coupon.describe, result["coupons"]),
        f"Memory: {answers[result['memory']]}.",
        f"Rate-dependent: {answers[result['rate_dependent']]}.",
        f"Internal variables: {result['hidden_variables']}{doubt}.",
    ]
    for one in result["mechanisms"]:
        scale = "relaxation time" if "time" in one else "yield strain"
        value = one.get("time", one.get("strain"))
        lines.append(f"  {one['kind']}, {scale} {value:.3g}: {one['share']:.3g} % of the stress")
    lines.append(
        f"In {result['paths_used']} of {result['paths']} paths, {result['unexplained']:.2g} % of "
        f"the stress is unexplained, and {result['noise']:.2g} % looks like noise."
        f"\nA further mechanism would have to explain {result['resolution']:.2g} % to be seen."
    )
    wrote = f"Wrote {' and '.join(result['pictures'])}."
    return "\n".join([*lines, *result["doubts"], *result["notes"], wrote])
