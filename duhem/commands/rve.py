"""`duhem rve`"""

import math
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import duhem
from duhem.commands.common import (
    Json,
    Result,
    Seed,
    counted,
    describe_skipped,
    given,
    output_option,
    report,
)


def rve(
    case: Annotated[str, Argument(help="A TOML file, or alloy, composite or polycrystal.")],
    output: Annotated[Path, output_option("The dataset to write: .h5 or .csv.")],
    size: Annotated[int | None, Option(help="Voxels along each side.")] = None,
    paths: Annotated[int | None, Option(help="Number of loading paths.")] = None,
    steps: Annotated[int | None, Option(help="Steps in each path.")] = None,
    loading: Annotated[
        str | None, Option(help="mixed, uniaxial, shear, multiaxial, turning or stretch.")
    ] = None,
    seed: Seed = None,
    temperatures: Annotated[
        tuple[float, float] | None, Option(help="The lowest and the highest, in kelvin.")
    ] = None,
    follow: Annotated[Path | None, Option(help="Use this dataset's histories instead.")] = None,
    fields: Annotated[
        int | None, Option(help="Write the local fields of this path, from 0, for ParaView.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Load a periodic microstructure along many paths, and record its stress."""
    options = given(
        size=size,
        paths=paths,
        steps=steps,
        loading=loading,
        seed=seed,
        temperatures=temperatures,
        follow=follow,
        fields=fields,
    )
    report(lambda bar: duhem.rve(case, output, progress=bar, **options), describe, as_json)


def describe(result: Result) -> str:
    paths, rows = counted(result["paths"], "path"), counted(result["rows"], "row")
    lines = [f"Wrote {result['output']}: {paths}, {rows}, in {result['seconds']:.0f} s."]
    if count := result["resumed_paths"]:
        lines.insert(0, f"Resumed with {counted(count, 'path')} done.")
    lines += describe_skipped(result)
    lines.append(f"The cell is drawn in {result['picture']}.")
    if result["fields"]:
        lines.append(f"Open {result['fields']} in ParaView for its local fields.")
    if stiffness := result["stiffness"]:
        lines.append("Its stiffness, in the order 11, 22, 33, 12, 13, 23 with engineering shears:")
        digits = max(0, 5 - math.ceil(math.log10(max(map(max, stiffness)))))
        lines += ["".join(f"{x:z14.{digits}f}" for x in row) for row in stiffness]
    if expansion := result["expansion"]:
        along = ", ".join(f"{value:.4g}" for value in expansion[:3])
        lines.append(f"The cell expands by {along} per kelvin along x, y and z.")
    if count := result["buckled_paths"]:
        lines.append(
            f"On {counted(count, 'path')} the cell passed a bifurcation, and buckled in its lowest "
            "mode. A larger cell may buckle sooner."
        )
    if count := result["out_of_range_paths"]:
        lines.append(f"On {counted(count, 'path')} a learned phase left its training range.")
    return "\n".join(lines)
