"""`duhem learn --target 1` on two ranks, scored on paths that it never knew of.

    python benchmarks/learning.py CASE [OPTION ...]

The options are those of `duhem learn`. The test is 16 multiaxial paths of 80 steps and seed 99, as
in anisotropy.py. A finished run is kept in the folder that rve_support.py names.
"""

import json
import subprocess
import sys
from pathlib import Path

from rve_support import FOLDER, ONE_THREAD, remembered

import duhem


def command(*words):
    words = ["mpiexec", "-n", 2, sys.executable, "-m", "duhem", *words, "--json"]
    quiet = {"stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return json.loads(subprocess.check_output([*map(str, words)], env=ONE_THREAD, **quiet))


if __name__ == "__main__":
    case, *options = sys.argv[1:]
    name = "_".join([Path(case).stem, *options]).replace("/", "")
    size = options[options.index("--size") :][:2] if "--size" in options else []
    model, test = FOLDER / f"{name}.onnx", FOLDER / f"{Path(case).stem}{''.join(size)}-test.h5"
    job = remembered(name, lambda: command("learn", case, "-o", model, "--target", 1, *options))
    if not test.exists():
        paths = "--loading", "multiaxial", "--paths", 16, "--steps", 80, "--seed", 99
        command("rve", case, "-o", test, *size, *paths)
    error = duhem.predict(model, test, FOLDER / "predicted.csv")["deviatoric_error"]
    print(
        f"{name}: stopped by the {job['stopped']} after {job['seconds']:.0f} s, of which the cell "
        f"took {job['rve_seconds']:.0f} s. {job['paths']} paths, {job['states']} points. It states "
        f"{job['deviatoric_error']:.2f} %, and the test has {error:.2f} %."
    )
    print(*job["rounds"], sep="\n")
