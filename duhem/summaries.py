"""Each command's result in a few lines for a person."""

from pathlib import Path
from typing import Any

Result = dict[str, Any]


def _errors(result: Result) -> str:
    names = {"error": "error", "deviatoric_error": "deviatoric error"}
    return ", ".join(f"{name} {result[key]:.2f} %" for key, name in names.items() if key in result)


def _range(result: Result) -> list[str]:
    if not result["out_of_range"]:
        return []
    return [
        f"{100 * result['out_of_range']:.3g} % of the body left the training range, by up to "
        f"{result['range_ratio']:.3g} times. The field out_of_range shows where."
    ]


def rve(result: Result) -> str:
    lines = [
        f"Wrote {result['output']}: {result['paths']} paths, {result['rows']} rows, "
        f"in {result['seconds']:.0f} s."
    ]
    if count := result["out_of_range_paths"]:
        lines.append(f"On {count} paths a learned phase left its training range.")
    return "\n".join(lines)


def train(result: Result) -> str:
    ending = "converged" if result["converged"] else "ran out of --minutes"
    kind = result["error_kind"].capitalize()
    lines = [
        f"Wrote {result['output']}: {result['framework']}, {result['flow']}, "
        f"{result['states']} {result['state']} states, {result['weights']} weights.",
        f"It {ending} after {result['iterations']} iterations and {result['seconds']:.0f} s.",
        f"{kind} {_errors(result)}.",
    ]
    if result["error_kind"] == "fit":
        lines.append("No path was held out, which takes 10 paths or --validate.")
    return "\n".join(lines + result["undetermined"])


def predict(result: Result) -> str:
    lines = [f"Wrote {result['output']}: {result['paths']} paths, {result['rows']} rows."]
    if scores := _errors(result):
        lines.append(f"Against the data: {scores}.")
    if count := result["out_of_range_rows"]:
        lines.append(f"{count} rows are outside the training range.")
    return "\n".join(lines)


def check(result: Result) -> str:
    verdicts = {True: "ok", False: "VIOLATED", None: "reported"}
    lines = [f"{'check':18} {'verdict':8} {'value':>8} {'limit':>6}  meaning"]
    for row in result["checks"]:
        value, limit = ("-" if row[k] is None else f"{row[k]:.2g}" for k in ("value", "limit"))
        verdict = verdicts[row["passed"]]
        lines.append(f"{row['name']:18} {verdict:8} {value:>8} {limit:>6}  {row['meaning']}")
    failed = [row["name"] for row in result["checks"] if row["passed"] is False]
    return "\n".join([*lines, f"Violated: {', '.join(failed)}." if failed else "All checks hold."])


def solve(result: Result) -> str:
    return "\n".join(
        [
            f"Solved {len(result['steps'])} steps of {result['unknowns']:,} unknowns in "
            f"{result['seconds']:.0f} s: {result['iterations']} iterations, "
            f"{result['cutbacks']} cutbacks.",
            *_range(result),
            f"Reactions are in {result['history']}. Open {result['fields']} in ParaView.",
        ]
    )


def demo(result: Result) -> str:
    folder = Path(result["output"])
    return "\n".join(
        [
            f"The demo took {result['seconds']:.0f} s on {result['ranks']} ranks.",
            *(f"  {name:4} held-out {_errors(one)}" for name, one in result["train"].items()),
            f"  The two runtimes agree to {result['runtime_gap']:.0e}.",
            *_range(result["solve"]),
            "",
            "Open next:",
            f"  {folder / 'stress.png'}: the model against the RVE, on paths that it never saw",
            f"  {folder / 'force_displacement.png'}: the notched bar, pulled and unloaded",
            f"  {result['solve']['fields']}: its fields, in ParaView",
            f"  {result['solve']['case']}: its case, to change and run with `duhem solve`",
            f"`duhem check {folder / 'alloy.onnx'}` audits the model.",
        ]
    )
