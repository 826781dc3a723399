"""Whether a learned model can stand in for its source in a structure, and what that saves.

    ./run python benchmarks/proofs.py law | rve | loop | speed  FOLDER

Datasets, models and solves are kept in FOLDER, so an interrupted run goes on where it stopped.
"""

import argparse
import json
import time
from dataclasses import replace
from pathlib import Path

import meshio
import numpy as np
import pandas as pd
from cases import LAWS, law_data

import duhem
from duhem.material.driving.replay import errors, replay
from duhem.material.tensors import deviator, log_strain, norm, unpack
from duhem.material.training.ranking import update_seconds
from duhem.meshes.specimens import notched_specimen

SIZE, PATHS, STEPS = 8, 40, 80
DIVISIONS, LOAD_STEPS = 8, 50
PULL, FAR_PULL = 0.035, 0.1
"""The grip's travel in mm. The second takes the notch well outside the alloy's training range."""
POINTS = 6


def kept(path, make):
    if not path.exists():
        make(path)
    return path


def solved(folder, name, material, pull):
    """The folder of results for the notched bar, pulled, held and reversed."""
    kept(folder / "bar.msh", lambda path: notched_specimen(path, divisions=DIVISIONS))
    lines = ['mesh = "bar.msh"', "[materials.all]"]
    lines += [f"{key} = {json.dumps(value)}" for key, value in material.items()]
    lines += ["[time]", "end = 1.0", f"steps = {LOAD_STEPS}"]
    lines += [f'[[displacement]]\non = "symmetry_{axis}"\n{axis} = 0.0' for axis in "xyz"]
    travel = [[0, 0], [0.3, pull], [0.5, pull], [1, -pull]]
    lines += ["[[displacement]]", 'name = "grip"', 'on = "grip"', f"y = {travel}"]
    case = folder / f"{name}.toml"
    case.write_text("\n".join(lines))
    kept(folder / name / "summary.json", lambda path: duhem.solve(case, path.parent))
    summary = json.loads((folder / name / "summary.json").read_text())
    print(
        f"{name}: {summary['cells']} cells, {summary['cutbacks']} cutbacks, "
        f"{100 * summary['out_of_range']:.1f} % out of range, ratio {summary['range_ratio']:.2f}"
    )
    return folder / name


def histories(results):
    """(cells, steps, 3, 3) the stretch of each cell's mean Green strain, and its range ratio."""
    steps = [meshio.read(path).cell_data for path in sorted((results / "fields").glob("*.vtu"))]
    E = unpack(np.stack([step["state"][0][:, :6] for step in steps], axis=1)).astype(float)
    values, vectors = np.linalg.eigh(E)
    U = (vectors * np.sqrt(1 + 2 * values)[..., None, :]) @ vectors.mT
    return U, steps[-1]["range_ratio"][0].ravel()


def followed(loading, path):
    """The RVE's answer to the file `loading`."""
    return kept(path, lambda path: duhem.rve("alloy", path, size=SIZE, follow=loading))


def replayed(U, path):
    """The RVE's answer to these (paths, steps, 3, 3) histories."""
    count, steps = U.shape[:2]
    labels, clock = np.repeat(np.arange(count), steps), np.arange(1, steps + 1) / steps
    S = np.full((count * steps, 6), np.nan)
    loading = path.with_suffix(".csv")
    duhem.write_dataset(
        duhem.Dataset(labels, np.tile(clock, count), U.reshape(-1, 3, 3), S), loading
    )
    return duhem.read_dataset(followed(loading, path))


def deviatoric(model, data):
    material = duhem.load(model)
    parts = [data, *(data.select([i]) for i in range(len(data.paths)))]
    whole, *each = (errors(x, replay(material, x).S)["deviatoric_error"] for x in parts)
    return f"{whole:.2f} %, worst path {max(each):.2f} %"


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
    _, model = alloy(folder)
    U, _ = histories(solved(folder, "near", {"model": model.name}, PULL))
    order = np.argsort(-norm(deviator(log_strain(U))).max(axis=1))
    ranks = np.linspace(0.1, 0.6, POINTS) * len(order)
    for name, cells in (("most-loaded", order[:POINTS]), ("typical", order[ranks.astype(int)])):
        peaks = norm(deviator(log_strain(U[cells]))).max(axis=1)
        found = deviatoric(model, replayed(U[cells], folder / f"{name}.h5"))
        print(f"{name} cells, at strains of {peaks.min():.2%} to {peaks.max():.2%}: {found}")


def loop(folder):
    data, before = alloy(folder)
    first = solved(folder, "far", {"model": before.name}, FAR_PULL)
    more = followed(first / "out_of_range.csv", folder / "more.h5")
    print(f"{len(duhem.read_dataset(more).paths)} paths went to the RVE")
    after = trained(folder / "further.onnx", [data, more], start_from=before)
    # The second solve's histories are new: neither model was trained on them.
    U, _ = histories(solved(folder, "again", {"model": after.name}, FAR_PULL))
    _, ratios = histories(first)
    outside = np.argsort(-ratios)[: np.count_nonzero(ratios > 1)]
    cells = outside[np.linspace(0, len(outside) - 1, 2 * POINTS).astype(int)]
    truth = replayed(U[cells], folder / "outside.h5")
    for model in (before, after):
        print(f"{model.name} where the range was left: {deviatoric(model, truth)}")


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
    jobs = {job.__name__: job for job in (law, rve, loop, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    jobs[arguments.job](arguments.folder)
