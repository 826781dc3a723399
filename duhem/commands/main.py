"""The `duhem` command. Each subcommand is one call of the function of the same name."""

import os
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout
from importlib.metadata import version
from typing import Annotated

import typer
from typer import Option

from duhem.base.errors import InputError, WorkError
from duhem.base.garbage import no_last_collection, rare_collections
from duhem.base.parallel import world
from duhem.commands import check, compare, demo, discover, export, learn, predict, rve, solve, train

app = typer.Typer(
    help="Learned inelastic material models for finite-element solves.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

for command in (
    demo.demo,
    learn.learn,
    rve.rve,
    discover.discover,
    train.train,
    compare.compare,
    predict.predict,
    check.check,
    solve.solve,
    export.export,
):
    app.command()(command)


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


@rare_collections()
def main() -> None:
    # PETSc would report a time limit's signal, or a closed pipe, as a crash.
    os.environ["PETSC_OPTIONS"] = f"-no_signal_handler {os.environ.get('PETSC_OPTIONS', '')}"
    no_last_collection()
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
    except Exception as error:
        if comm.size == 1 and isinstance(error, OSError):
            sys.exit(f"duhem: {error}")
        if comm.size == 1:
            raise
        # The other ranks may be waiting for this one.
        traceback.print_exc()
        comm.Abort(1)
