"""`duhem check`"""

import typer

import duhem
from duhem.base.parallel import Progress, on_root, world
from duhem.commands.common import Json, MaxError, Model, Result, Seed, given, report


def check(
    model: Model, seed: Seed = None, max_error: MaxError = None, as_json: Json = False
) -> None:
    """Check a model's error, and its guarantees on random paths out to three times its range."""

    def job(_: Progress) -> Result:
        return on_root(world(), lambda: duhem.check(model, **given(seed=seed, max_error=max_error)))

    if not report(job, describe, as_json)["passed"]:
        raise typer.Exit(1)


def describe(result: Result) -> str:
    verdicts = {True: "ok", False: "VIOLATED", None: "reported"}
    lines = [f"{'check':18} {'verdict':8} {'value':>8} {'limit':>6}  meaning"]
    for row in result["checks"]:
        value, limit = ("-" if row[k] is None else f"{row[k]:.2g}" for k in ("value", "limit"))
        verdict = verdicts[row["passed"]]
        lines.append(f"{row['name']:18} {verdict:8} {value:>8} {limit:>6}  {row['meaning']}")
    failed = [row["name"] for row in result["checks"] if row["passed"] is False]
    lines += result["misfit"] + result["undetermined"]
    return "\n".join([*lines, f"Violated: {', '.join(failed)}." if failed else "All checks hold."])
