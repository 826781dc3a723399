"""The `duhem` command. Each subcommand is one call of the function of the same name."""

import json
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import duhem
from duhem import summaries
from duhem.console import progress_bar
from duhem.material.errors import InputError, WorkError
from duhem.material.parallel import Progress, on_root, world

app = typer.Typer(
    help="Learned inelastic material models for finite-element solves.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Model = Annotated[Path, Argument(help="A trained .onnx model, or a law in a .toml file.")]
Seed = Annotated[int | None, Option(help="Seed of the random choices. Default: 0.")]
Result = dict[str, Any]


def _output(what: str) -> Any:
    return Option("--output", "-o", help=what)


def _report(
    job: Callable[[Progress], Result], describe: Callable[[Result], str], as_json: bool
) -> Result:
    with progress_bar() as progress:
        result = job(progress)
    print(json.dumps(result) if as_json else describe(result))
    return result


def _given(**options: Any) -> dict[str, Any]:
    """Those that were typed. The rest keep the defaults of the Python function."""
    return {name: value for name, value in options.items() if value is not None}


def _show_version(asked: bool) -> None:
    if asked:
        print(f"duhem {version('duhem')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def demo(
    output: Annotated[Path, _output("The folder to work in.")] = Path("duhem-demo"),
    as_json: Json = False,
) -> None:
    """Generate alloy data, train on it, and solve a notched bar, on 2 ranks."""
    _report(lambda progress: duhem.demo(output, progress=progress), summaries.demo, as_json)


@app.command()
def rve(
    case: Annotated[str, Argument(help="A TOML file, or the name of a built-in case.")],
    output: Annotated[Path, _output("The dataset to write: .h5 or .csv.")],
    size: Annotated[int | None, Option(help="Voxels along each side.")] = None,
    paths: Annotated[int | None, Option(help="Number of loading paths.")] = None,
    steps: Annotated[int | None, Option(help="Steps in each path.")] = None,
    loading: Annotated[
        str | None, Option(help="mixed, uniaxial, shear, multiaxial or stretch.")
    ] = None,
    seed: Seed = None,
    follow: Annotated[Path | None, Option(help="Use this dataset's histories instead.")] = None,
    as_json: Json = False,
) -> None:
    """Load a periodic microstructure along many paths, and record its stress."""
    options = _given(size=size, paths=paths, steps=steps, loading=loading, seed=seed, follow=follow)
    _report(lambda bar: duhem.rve(case, output, progress=bar, **options), summaries.rve, as_json)


@app.command()
def train(
    data: Annotated[list[Path], Argument(help="Datasets: .h5 or .csv.")],
    output: Annotated[Path, _output("The model to write: .onnx.")],
    framework: Annotated[str | None, Option(help="dp, gsm or mp. Default: gsm.")] = None,
    state: Annotated[str | None, Option(help="tensor or scalar. Default: tensor.")] = None,
    states: Annotated[int | None, Option(help="Number of internal variables. Default: 6.")] = None,
    optimiser: Annotated[str | None, Option(help="lm or adam. Default: lm.")] = None,
    minutes: Annotated[float | None, Option(help="The most time to fit for. Default: 2.5.")] = None,
    seed: Seed = None,
    validate: Annotated[
        list[Path] | None, Option(help="Score on this dataset, and train on all the paths.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Train a thermodynamic model on stress histories."""
    options = _given(framework=framework, state=state, states=states, optimiser=optimiser)
    options |= _given(minutes=minutes, seed=seed, validate=validate)
    _report(
        lambda bar: duhem.train(data, output, progress=bar, **options), summaries.train, as_json
    )


@app.command()
def predict(
    model: Model,
    data: Annotated[Path, Argument(help="The dataset whose loading is replayed.")],
    output: Annotated[Path, _output("The dataset to write: .csv or .h5.")],
    runtime: Annotated[str, Option(help="native or onnxruntime.")] = "native",
    as_json: Json = False,
) -> None:
    """Replay a dataset's loading through a model."""

    def job(_: Progress) -> Result:
        return on_root(world(), lambda: duhem.predict(model, data, output, runtime=runtime))

    _report(job, summaries.predict, as_json)


@app.command()
def check(model: Model, seed: Seed = None, as_json: Json = False) -> None:
    """Audit a model's guarantees on random paths, out to three times its range."""

    def job(_: Progress) -> Result:
        return on_root(world(), lambda: duhem.check(model, **_given(seed=seed)))

    if not _report(job, summaries.check, as_json)["passed"]:
        raise typer.Exit(1)


@app.command()
def solve(
    case: Annotated[Path, Argument(help="The structural case, a TOML file.")],
    output: Annotated[Path, _output("The folder for the results.")],
    as_json: Json = False,
) -> None:
    """Solve a structural case with classical or learned materials."""
    _report(lambda bar: duhem.solve(case, output, progress=bar), summaries.solve, as_json)


def main() -> None:
    comm = world()
    try:
        if comm.rank == 0:
            app(prog_name="duhem")
        with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
            app(prog_name="duhem")
    except (InputError, WorkError) as error:
        # Jobs raise these on all ranks at once.
        if comm.rank == 0:
            print(f"duhem: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except Exception:
        if comm.size == 1:
            raise
        # The other ranks may be waiting for this one.
        traceback.print_exc()
        comm.Abort(1)
