"""Whether a learned model can stand in for its source in a structure, and what that saves.

    ./run python benchmarks/proofs.py law | rve | speed  FOLDER

Datasets, models and solves are kept in FOLDER, so an interrupted run goes on where it stopped.
"""

import argparse
import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from cases import LAWS, law_data

import duhem
from duhem.material.driving.replay import replay
from duhem.material.training.ranking import update_seconds
from duhem.meshes.specimens import notched_specimen

SIZE, PATHS, STEPS = 8, 40, 80
DIVISIONS, LOAD_STEPS = 8, 50
PULL, FAR_PULL = 0.035, 0.1
"""The grip's travel in mm. The second takes the notch well outside the alloy's training range."""


def kept(path, make):
    if not path.exists():
        make(path)
    return path


def written(folder, name, material, pull):
    """The case of the notched bar, pulled, held and reversed."""
    kept(folder / "bar.msh", lambda path: notched_specimen(path, divisions=DIVISIONS))
    lines = ['mesh = "bar.msh"', "[materials.all]"]
    lines += [f"{key} = {json.dumps(value)}" for key, value in material.items()]
    lines += ["[time]", "end = 1.0", f"steps = {LOAD_STEPS}"]
    lines += [f'[[displacement]]\non = "symmetry_{axis}"\n{axis} = 0.0' for axis in "xyz"]
    travel = [[0, 0], [0.3, pull], [0.5, pull], [1, -pull]]
    lines += ["[[displacement]]", 'name = "grip"', 'on = "grip"', f"y = {travel}"]
    case = folder / f"{name}.toml"
    case.write_text("\n".join(lines))
    return case


def solved(folder, name, material, pull):
    """Its folder of results."""
    case = written(folder, name, material, pull)
    kept(folder / name / "summary.json", lambda path: duhem.solve(case, path.parent))
    summary = json.loads((folder / name / "summary.json").read_text())
    print(
        f"{name}: {summary['cells']} cells, {summary['cutbacks']} cutbacks, "
        f"{100 * summary['out_of_range']:.1f} % out of range, ratio {summary['range_ratio']:.2f}"
    )
    return folder / name


def trained(path, data, **options):
    found = duhem.load(kept(path, lambda path: duhem.train(data, path, **options))).description
    print(
        f"{path.name}: {found['symmetry']}, {found['flow']}, converged {found['converged']}, "
        f"{found['error_kind']} deviatoric error {found['deviatoric_error']:.3g} %"
    )
    return path


def alloy(folder):
    options = {"size": SIZE, "paths": PATHS, "steps": STEPS}
    data = kept(folder / "alloy.h5", lambda path: duhem.rve("alloy", path, **options))
    return data, trained(folder / "alloy.onnx", data)


def law(folder):
    for name in ("j2", "perzyna"):
        model = trained(folder / f"{name}.onnx", law_data(name, 64, 200))
        materials = {"law": {"law": name, **LAWS[name]}, "model": {"model": model.name}}
        theirs, ours = (
            pd.read_csv(solved(folder, f"{name}-{kind}", table, PULL) / "history.csv")[
                "grip.force_y"
            ]
            for kind, table in materials.items()
        )
        mean, most = (
            np.linalg.norm(ours - theirs, p) / np.linalg.norm(theirs, p) for p in (2, np.inf)
        )
        print(f"{name}: the force differs by {mean:.3%}, and at most by {most:.3%} of its peak")


def rve(folder):
    """`learn --for` the bar, with a pull that stays in the usual range and one far past it."""
    for name, pull in {"near": PULL, "far": FAR_PULL}.items():
        case = written(folder, name, {"model": f"{name}.onnx"}, pull)
        job = duhem.learn("alloy", case.with_suffix(".onnx"), size=SIZE, target=1, for_case=case)
        print(f"{name}: {job['paths']} paths, {job['seconds']:.0f} s, {job['part']}", flush=True)


def speed(folder):
    """Both follow the first 30 of 200 steps of a uniaxial and of a multiaxial path."""
    model = duhem.load(alloy(folder)[1])
    paths = duhem.sample(model, duhem.Loading(paths=2, steps=200, amplitude=0.02))

    def start(steps):
        rows = np.concatenate([path[:steps] for path in paths.paths])
        columns = {name: getattr(paths, name)[rows] for name in ("path", "time", "F", "S")}
        return replace(paths, energy=None, dissipation=None, **columns)

    def cell_seconds(steps):
        duhem.write_dataset(start(steps), folder / "speed.csv")
        began = time.process_time()
        duhem.rve("alloy", folder / "speed.h5", size=25, follow=folder / "speed.csv")
        return time.process_time() - began

    # The difference leaves out making the cell, and the first call leaves out compiling.
    _, short, long = (cell_seconds(steps) for steps in (1, 1, 30))
    step, data = (long - short) / (2 * 29), start(30)
    states, began = replay(model, data, keep_states=True).old_state, time.process_time()
    for row in list(range(len(data))) * 50:
        model.update(data.F[row, None], states[row, None], data.dt[row])
    alone = (time.process_time() - began) / (50 * len(data))
    print(f"A load step of the 25³ RVE: {step:.3f} s")
    for name, seconds in (("in a batch", update_seconds(model, data)), ("one a call", alone)):
        print(f"An update with its tangent, {name}: {1e6 * seconds:.2f} µs, {step / seconds:,.0f}×")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (law, rve, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    jobs[arguments.job](arguments.folder)
