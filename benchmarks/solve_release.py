"""The cost of monotonic plastic solves, over that at an earlier commit, on one core.

    python benchmarks/solve_release.py [COMMIT] [--only NAME ...]

The commit, by default that of 0.4.0, is installed once in the folder that rve_support.py names. The
two take turns, and each time is the best of three runs of the solve itself, without the imports.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from rve_support import FOLDER
from solve_support import J2, SIMO, grid, launch

from duhem.meshes.specimens import notched_specimen


def installed(commit):
    if not (site := FOLDER / f"duhem-{commit}").exists():
        checkout = Path(__file__).resolve().parents[1]
        source = f"git+{checkout.as_uri()}@{commit}"
        options = ["--quiet", "--no-deps", "--no-build-isolation", "--target", site]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    return site


def cantilever(cells, steps, load):
    return (
        grid(cells, lambda x, y, z: (5 * x, y, z))
        + f"time.steps = {steps}\n[materials.all]\n{J2}"
        + "[[displacement]]\non = { x = 0 }\nx = 0\ny = 0\nz = 0\n"
        + f"[[{load[0]}]]\non = {{ x = 5 }}\ny = {load[1]}\n"
    )


def plate(cells, length, width, tip):
    return (
        grid(cells, lambda x, y, z: (length * x, width * y, 4 * z))
        + f"time.steps = 2\n[materials.all]\n{J2}"
        + "[[displacement]]\non = { x = 0 }\nx = 0\ny = 0\nz = 0\n"
        + f"[[displacement]]\non = {{ x = {length} }}\nz = {tip}\n"
    )


def cook():
    return (
        grid((64, 64), lambda x, y: (48 * x, 44 * x + y * (44 - 28 * x)))
        + f'kind = "plane-strain"\n[materials.all]\n{SIMO}'
        + "[[displacement]]\non = { x = 0 }\nx = 0\ny = 0\n"
        + "[[traction]]\non = { x = 48 }\ny = 0.3125\n"
    )


def notched(divisions, more):
    notched_specimen(FOLDER / "release.msh", divisions=divisions)
    held = (f'[[displacement]]\non = "symmetry_{axis}"\n{axis} = 0\n' for axis in "xyz")
    return (
        f'mesh = "release.msh"\n{more}\n[materials.all]\n{J2}'
        + "".join(held)
        + '[[displacement]]\non = "grip"\ny = 0.1\n'
    )


CASES = {
    "cantilever": lambda: cantilever((80, 16, 16), 5, ("displacement", 0.15)),
    "loaded": lambda: cantilever((40, 8, 8), 20, ("traction", 16)),
    "small": lambda: cantilever((10, 2, 2), 20, ("displacement", 0.15)),
    "plate": lambda: plate((40, 20, 4), 120, 60, 5),
    "turned": lambda: plate((80, 80, 4), 240, 240, 18),
    "cook": cook,
    "notched": lambda: notched(18, ""),
    "quadratic": lambda: notched(6, "order = 2"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", nargs="?", default="ae600e5")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    sites = (installed(arguments.commit), None)
    for name in arguments.only:
        case = CASES[name]()
        runs = [[launch(case, site=site) for site in sites] for _ in range(arguments.runs)]
        then, now = (min(jobs, key=lambda job: job["seconds"]) for jobs in zip(*runs, strict=True))
        print(
            f"{name}: {then['unknowns']:,} unknowns, {now['solver']['method']}. "
            f"{then['seconds']:.2f} s then and {now['seconds']:.2f} s now, which is "
            f"{now['seconds'] / then['seconds']:.2f} times. {then['iterations']} and "
            f"{now['iterations']} iterations, {now['increments']} increments, "
            f"{then['gigabytes']:.2f} and {now['gigabytes']:.2f} GB.",
            flush=True,
        )
