"""The study of Jones and Fuhg: DP, GSM and MP on three RVEs and four closed-form laws.

    ./run mpiexec -n 2 python benchmarks/study.py smoke | brief | short | paper  FOLDER

All work is kept in FOLDER/PRESET, so the same command resumes, on any number of ranks. It ends by
writing the table study.md there. docs/measurements.md describes the presets.
"""

import argparse
import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from cases import LAWS, law_data

import duhem
from duhem.base.parallel import on_root, silent, world
from duhem.commands.console import progress_bar
from duhem.material.frameworks import FRAMEWORKS

RVES = ("alloy", "composite", "polycrystal")


@dataclass(frozen=True)
class Preset:
    size: int
    paths: int
    steps: int
    seeds: int
    scalar: dict
    tensor: dict
    """The options of training, for each kind of state."""


# Small isotropic models, which compile sooner.
TINY = {"minutes": 0.01, "states": 2, "symmetry": "isotropic"}
PRESETS = {
    "smoke": Preset(4, 5, 16, 1, TINY, TINY),
    "brief": Preset(12, 64, 100, 1, {"minutes": 1.5}, {"minutes": 3}),
    "short": Preset(12, 64, 100, 3, {"minutes": 1.5}, {}),
    "paper": Preset(25, 256, 200, 10, {"minutes": 20}, {"minutes": 20}),
}


@dataclass(frozen=True)
class Form:
    sources: tuple[str, ...]
    loading: str
    """With `stretch`, the paper's, only S11 is observed."""
    options: dict


FORMS = {
    "paper": Form((*RVES, *LAWS), "stretch", {"state": "scalar"}),
    "default": Form(RVES, "mixed", {}),
    "default-S11": Form(RVES, "stretch", {"frameworks": ["gsm"]}),
}


def dataset(folder, preset, source, loading, progress):
    """The file to train on. Collective."""
    comm, path = world(), folder / f"{source}-{loading}.h5"
    if not on_root(comm, path.exists):
        if source in LAWS:
            data = law_data(source, preset.paths, preset.steps, family=loading)
            on_root(comm, lambda: duhem.write_dataset(data, path))
        else:
            sizes = {"size": preset.size, "paths": preset.paths, "steps": preset.steps}
            duhem.rve(source, path, loading=loading, progress=progress, **sizes)
    if loading != "stretch":
        return path

    def only_s11():
        data, cut = duhem.read_dataset(path), folder / f"{source}-S11.h5"
        duhem.write_dataset(replace(data, S=np.where(np.arange(6) == 0, data.S, np.nan)), cut)
        return cut

    return on_root(comm, only_s11)


def comparison(folder, preset, name, source, progress):
    comm, form, place = world(), FORMS[name], folder / f"{name}-{source}"
    if not on_root(comm, (place / "comparison.json").exists):
        data = dataset(folder, preset, source, form.loading, progress)
        options = getattr(preset, form.options.get("state", "tensor")) | form.options
        duhem.compare(data, place, seeds=preset.seeds, progress=progress, **options)
    return on_root(comm, lambda: json.loads((place / "comparison.json").read_text()))


def errors_by_seed(result, framework):
    runs = [run for run in result["runs"] if run["framework"] == framework]
    return np.array([run["test"][result["measure"]] for run in runs])


def table(results):
    lines = [f"| form | data | test error, % | {' | '.join(FRAMEWORKS)} | recommended |"]
    lines.append("|---" * (4 + len(FRAMEWORKS)) + "|")
    for (name, source), result in results.items():
        found = [errors_by_seed(result, framework) for framework in FRAMEWORKS]
        cells = [
            f"{x.mean():.3g} ({x.min():.3g} to {x.max():.3g})" if len(x) else "" for x in found
        ]
        measure = "deviatoric" if result["measure"] == "deviatoric_error" else "S11"
        lines.append(f"| {' | '.join([name, source, measure, *cells, result['recommended']])} |")
    return lines


def details(results):
    """The default form, framework by framework."""
    lines = ["| data | framework | training | validation | test | dissipation | update, µs |"]
    lines.append("|---" * 7 + "|")
    for source in RVES:
        for name, found in results["default", source]["frameworks"].items():
            errors = [
                found[part]["deviatoric_error"] for part in ("training", "validation", "test")
            ]
            figures = [*errors, found["test"]["dissipation_error"], found["update_microseconds"]]
            lines.append(f"| {' | '.join([source, name, *(f'{x:.2f}' for x in figures)])} |")
    return lines


def standing(results, name, sources):
    """GSM's test error over each rival's on the same split, as a geometric mean."""
    parts = []
    for rival in ("dp", "mp"):
        ours, theirs = (
            np.concatenate([errors_by_seed(results[name, source], each) for source in sources])
            for each in ("gsm", rival)
        )
        ratio = np.exp(np.mean(np.log(ours / theirs)))
        behind = f"behind in {np.sum(ours > theirs)} and ahead in {np.sum(ours < theirs)}"
        parts.append(f"{ratio:.2f} times that of {rival} ({behind} of {len(ours)} trainings)")
    return f"the error of gsm is {', and '.join(parts)}."


def main(name, folder, forms):
    comm, preset, folder, results = world(), PRESETS[name], folder / name, {}
    with progress_bar() as bar:
        for form, source in [(key, source) for key in forms for source in FORMS[key].sources]:

            def progress(part, status, label=f"{form}, {source}"):
                bar(part, f"{label}: {status}")

            shown = silent if comm.rank else progress
            results[form, source] = comparison(folder, preset, form, source, shown)
    lines = [
        f"Preset {name}: {preset.size}³, {preset.paths} paths of {preset.steps} steps, "
        f"{preset.seeds} seed(s). A cell has the mean over the seeds, and their range.\n",
        *table(results),
        "",
    ]
    if "paper" in forms:
        lines += [
            f"- The paper's form on the RVEs: {standing(results, 'paper', RVES)}",
            f"- The paper's form on the laws: {standing(results, 'paper', LAWS)}",
        ]
    if "default" in forms:
        lines += [
            f"- The default form on the RVEs: {standing(results, 'default', RVES)}\n",
            "Its mean errors in %, deviatoric and in the energy dissipated so far:\n",
            *details(results),
            "",
        ]
    if comm.rank == 0:
        (folder / "study.md").write_text("\n".join(lines), "utf-8")
        print(*lines, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset", choices=PRESETS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    arguments = parser.parse_args()
    try:
        main(arguments.preset, arguments.folder, arguments.forms)
    except (duhem.InputError, duhem.WorkError) as error:
        sys.exit(1 if world().rank else f"study: {error}")
