"""`duhem learn --target 1` on two ranks, scored on paths that it never knew of.

    python benchmarks/learning.py CASE [--size N] [--minutes M] [--seeds N] [--mixed PATHS]

The test is 16 multiaxial paths of 80 steps and seed 99, as in anisotropy.py. `--mixed` also runs
`duhem train` on so many mixed paths, with the steps and the tolerance that `learn` has. A finished
run is kept in the folder that rve_support.py names.
"""

import argparse
import json
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

from rve_support import FOLDER, ONE_THREAD, remembered

import duhem
from duhem.meshes import cases


def command(*words):
    words = ["mpiexec", "-n", 2, sys.executable, "-m", "duhem", *words, "--json"]
    quiet = {"stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return json.loads(subprocess.check_output([*map(str, words)], env=ONE_THREAD, **quiet))


def tested(model):
    if not (test := FOLDER / f"{cell}-test.h5").exists():
        paths = "--loading", "multiaxial", "--paths", 16, "--steps", 80, "--seed", 99
        command("rve", given.case, "-o", test, *size, *paths)
    return duhem.predict(model, test, FOLDER / "predicted.csv")["deviatoric_error"]


def learned(seed):
    name = f"{cell}-{given.minutes:g}-minutes-{seed}"
    options = "--target", 1, "--minutes", given.minutes, "--seed", seed, *size
    model = FOLDER / f"{name}.onnx"
    job = remembered(name, partial(command, "learn", given.case, "-o", model, *options))
    print(
        f"{name}: stopped by the {job['stopped']} after {job['seconds']:.0f} s, of which the cell "
        f"took {job['rve_seconds']:.0f} s. {job['paths']} paths, {job['states']} points. It states "
        f"{job['deviatoric_error']:.2f} %, and the test has {tested(model):.2f} %."
    )
    print(*job["rounds"], sep="\n", flush=True)


def mixed(paths, seed):
    """For a built-in case."""
    name = f"{cell}-{paths}-mixed-{seed}"
    case, data, model = (FOLDER / f"{name}.{kind}" for kind in ("toml", "h5", "onnx"))
    text = (cases.FOLDER / f"{given.case}.toml").read_text()
    case.write_text(re.sub(r"(?=\[loading])", "[solver]\ntolerance = 1e-4\n", text))
    options = "--paths", paths, "--steps", 64, "--seed", seed, *size
    job = remembered(name, partial(command, "rve", case, "-o", data, *options))
    if not model.exists():
        command("train", data, "-o", model)
    print(f"{name}: the cell took {job['seconds']:.0f} s, and the test has {tested(model):.2f} %.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case")
    parser.add_argument("--size")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--mixed", type=int)
    given = parser.parse_args()
    cell = f"{Path(given.case).stem}{given.size or ''}"
    size = ["--size", given.size] if given.size else []
    for seed in range(given.seeds):
        learned(seed)
        if given.mixed:
            mixed(given.mixed, seed)
