"""`duhem train`"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import duhem
from duhem.commands.common import (
    Area,
    Columns,
    Control,
    GaugeLength,
    Json,
    MaxError,
    Mode,
    Origin,
    Plane,
    Result,
    Seed,
    Sheet,
    Strain,
    StrainUnit,
    Stress,
    Tare,
    TemperatureUnit,
    coupon_option,
    describe_errors,
    given,
    output_option,
    report,
)
from duhem.material.record.mechanisms import MECHANISMS
from duhem.material.record.verdict import MAX_ERROR, worst

State = Annotated[str | None, Option(help="tensor or scalar. Default: tensor.")]
States = Annotated[
    str | None, Option(help="Branches or points, or auto. By default the data chooses.")
]
Symmetry = Annotated[str | None, Option(help="auto, isotropic or general. Default: auto.")]
Minutes = Annotated[
    float | None,
    Option(help="The most time to fit a model for. Default: 2.5, or 7.5 if anisotropic."),
]


def train(
    data: Annotated[
        list[Path], Argument(help="Datasets, coupon tests as text or .xlsx, or .toml lists.")
    ],
    output: Annotated[Path, output_option("The model to write: .onnx.")],
    framework: Annotated[
        str | None, Option(help="auto, dp, gsm, mp or ism. Default: auto.")
    ] = None,
    state: State = None,
    states: States = None,
    symmetry: Symmetry = None,
    flow: Annotated[
        str | None, Option(help="auto, elastic, plastic, viscous or viscoplastic. Default: auto.")
    ] = None,
    mechanisms: Annotated[
        str | None, Option(help=f"auto, none, or some of {', '.join(MECHANISMS)}. Default: auto.")
    ] = None,
    optimiser: Annotated[str | None, Option(help="lm or adam. Default: lm.")] = None,
    minutes: Minutes = None,
    iterations: Annotated[
        int | None, Option(help="The most iterations of the last fit. Default: until it converges.")
    ] = None,
    seed: Seed = None,
    validate: Annotated[
        list[Path] | None, Option(help="Score on this dataset, and train on all the paths.")
    ] = None,
    start_from: Annotated[
        Path | None, Option("--from", help="Train this model further. Name its data again too.")
    ] = None,
    max_error: MaxError = None,
    stress_unit: Annotated[
        str | None, Option(help="Such as MPa, for data that does not state its unit.")
    ] = None,
    poisson: Annotated[
        float | None, coupon_option("Poisson's ratio. 0.5 means nearly incompressible.")
    ] = None,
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
    cut: Annotated[
        bool | None,
        coupon_option("Drop the rows past necking or fracture. Default: if clear."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Train a thermodynamic model on stress histories."""
    options = given(framework=framework, state=state, states=states, optimiser=optimiser)
    options |= given(symmetry=symmetry, minutes=minutes, seed=seed, validate=validate)
    options |= given(start_from=start_from, iterations=iterations, flow=flow)
    options |= given(mechanisms=mechanisms)
    options |= given(max_error=max_error, stress_unit=stress_unit)
    options |= given(strain=strain, stress=stress, columns=columns, sheet=sheet, tare=tare)
    options |= given(area=area, gauge_length=gauge_length, poisson=poisson, cut=cut)
    options |= given(origin=origin, strain_unit=strain_unit, mode=mode)
    options |= given(control=control, plane=plane, temperature_unit=temperature_unit)
    options["announce"] = lambda text: print(text, file=sys.stderr, flush=True)
    report(lambda bar: duhem.train(data, output, progress=bar, **options), describe, as_json)


def _parts(result: Result) -> str:
    if result["flow"] == "elastic" and result["states"]:
        return f"{result['states']} elastic points"
    if result["surface"] and not result["shared"]:
        backs = result["states"] - 1
        return f"a yield surface with {backs or 'no'} back stress{'es' * (backs > 1)}"
    if not result["shared"]:
        return f"{result['states']} {result['state']} state{'s' * (result['states'] != 1)}"
    kind = "lattice points" if result["lattice"] else "points"
    return f"{result['states']} {kind} with {result['shared']} shared unknowns"


def describe_model(result: Result) -> str:
    return (
        f"Wrote {result['output']}: {result['framework']}, {result['flow']}, {_parts(result)}, "
        f"{result['weights']} weights."
    )


def describe(result: Result) -> str:
    ending = "converged" if result["converged"] else "was stopped by --minutes or --iterations"
    kind = result["error_kind"].capitalize()
    lines = [
        describe_model(result),
        f"It {ending} after {result['iterations']} iterations and {result['seconds']:.0f} s.",
        f"{kind} {describe_errors(result)}.",
        result["found"],
    ]
    if worst(result) > MAX_ERROR:
        lines.append("That is a poor fit, which `duhem check` fails.")
    lines += result["misfit"]
    if reason := result.get("evidence"):
        elastic = result["flow"] == "elastic" and "mullins" not in result["mechanisms"]
        lines.append(f"It {'is' if elastic else 'cannot be'} elastic: {reason}.")
    if found := result.get("anisotropy"):
        kind = "anisotropic" if result["symmetry"] == "general" else "isotropic"
        why = ", as the earlier one was" * result["trained_further"] or (
            ", as --symmetry asked" * result["isotropy_given"]
        )
        lines.append(f"The model is {kind}{why}. In the data, {found['reason']}.")
    if sizing := result.get("sizing"):
        tried = ", ".join(f"{error:.3g} % with {size}" for size, error in sizing["errors"])
        count = sizing["count"] if sizing["conclusive"] else "unclear"
        lines.append(
            f"Hidden variables in the data: {count}."
            + (tried and f" Errors of the trials by states: {tried}.")
        )
    lines += [
        f"  {test['file']}, {test['mode']}: {test['error_kind']} {describe_errors(test)}"
        for test in result.get("coupons", ())
    ]
    lines.append(f"The curves are in {result['report']}.")
    if result["error_kind"] == "fit" and result["trained_further"]:
        lines.append(
            "These paths were not held out of the earlier model. Use --validate on others."
        )
    elif result["error_kind"] == "fit":
        lines.append("No path was held out, which takes 10 paths, or --validate on other paths.")
    return "\n".join(lines + result["undetermined"])
