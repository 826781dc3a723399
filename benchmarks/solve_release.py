"""The cost of monotonic plastic solves, over that at an earlier commit, on one core.

    python benchmarks/solve_release.py [COMMIT] [--only NAME ...]

The commit, by default that of 0.4.0, is installed once in the folder that rve_support.py names. The
two take turns, and each time is the best of three runs of the solve itself, without the imports.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import meshio
import numpy as np
from rve_support import FOLDER
from solve_support import J2, launch

from duhem.meshes.specimens import notched_specimen

SIMO = (
    'law = "j2"\nyoung = 206.9\npoisson = 0.29\nyield_stress = 0.45\n'
    "saturation = 0.265\nsaturation_rate = 16.93\nhardening = 0.12924\n"
)


def installed(commit):
    if not (site := FOLDER / f"duhem-{commit}").exists():
        checkout = Path(__file__).resolve().parents[1]
        source = f"git+{checkout.as_uri()}@{commit}"
        options = ["--quiet", "--no-deps", "--no-build-isolation", "--target", site]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    return site


def grid(cells, place):
    """A mesh of linear cells, whose nodes are `place` of a unit square's or cube's."""
    shape, dim = np.add(cells, 1), len(cells)
    ring = [(0, 0), (1, 0), (1, 1), (0, 1)]
    corners = np.array(ring if dim == 2 else [(*xy, z) for z in (0, 1) for xy in ring])
    nodes = np.indices(cells).reshape(dim, -1, 1) + corners.T[:, None]
    unit = np.indices(shape).reshape(dim, -1) / np.array(cells)[:, None]
    points = np.pad(np.transpose(place(*unit)), [(0, 0), (0, 3 - dim)])
    blocks = [("quad" if dim == 2 else "hexahedron", np.ravel_multi_index(nodes, shape))]
    meshio.write_points_cells(FOLDER / "release.vtu", points, blocks)
    return 'mesh = "release.vtu"\n'


def cantilever(cells, steps, load):
    return (
        grid(cells, lambda x, y, z: (5 * x, y, z))
        + f"time.steps = {steps}\n[materials.all]\n{J2}"
        + "[[displacement]]\non = { x = 0 }\nx = 0\ny = 0\nz = 0\n"
        + f"[[{load[0]}]]\non = {{ x = 5 }}\ny = {load[1]}\n"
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
