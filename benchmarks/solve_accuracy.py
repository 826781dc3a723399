"""The error in time of whole histories, with and without its control.

    python benchmarks/solve_accuracy.py [NAME ...]

Each reference is extrapolated from two runs with very many equal increments.
"""

import shutil
import sys

import numpy as np
import pandas as pd
from rve_support import FOLDER
from solve_support import J2, SIMO, grid

import duhem

NORTON = (
    'law = "perzyna"\nyoung = 200e3\npoisson = 0.3\nyield_stress = 20\nviscosity = 3000\n'
    "exponent = 5\n"
)


def held(*pairs):
    return "".join(
        f"[[displacement]]\non = {{ {plane} }}\n" + "".join(f"{axis} = 0\n" for axis in axes)
        for plane, axes in pairs
    )


def probe(*at):
    return f'[[probe]]\nname = "probe"\nat = {list(at)}\n'


def bar(material, load):
    supports = held(*((f"{axis} = 0", axis) for axis in "xyz"))
    return (
        grid((1, 1, 1), lambda *x: x)
        + f"[materials.all]\n{material}{supports}{load}{probe(1, 1, 1)}"
    )


def beam(material, load):
    mesh = grid((15, 4, 3), lambda x, y, z: (5 * x, y, z))
    return f"{mesh}[materials.all]\n{material}{held(('x = 0', 'xyz'))}{load}{probe(5, 0, 0)}"


def neck():
    def place(x, y):
        height = np.expm1(2 * y) / np.expm1(2)
        return 6.413 * x * (0.982 + 0.018 * height), 26.667 * height

    pull = "[[displacement]]\non = { y = 26.667 }\ny = 7\n"
    case = f'kind = "axisymmetric"\n[materials.all]\n{SIMO}{held(("y = 0", "y"))}{pull}'
    return grid((5, 16), place) + case + probe(6.297, 0)


CYCLES = [[180 * n, 250 * (n % 2)] for n in range(21)]
SQUARE = (
    "y = [[1, 0.1], [2, 0.1], [3, -0.1], [4, -0.1]]\nz = [[1, 0], [2, 0.1], [3, 0.1], [4, -0.1]]\n"
)
TIP = "on = { x = 5 }\n"
CASES = {
    "creep cycles": (
        lambda: bar(NORTON, f"[[traction]]\non = {{ x = 1 }}\nx = {CYCLES}\n"),
        20,
        400,
    ),
    "creep ramp": (
        lambda: bar(NORTON, "[[traction]]\non = { x = 1 }\nx = [[3600, 350]]\n"),
        20,
        200,
    ),
    "relaxation": (
        lambda: bar(NORTON, "[[displacement]]\non = { x = 1 }\nx = [[20, 0.003], [400, 0.003]]\n"),
        20,
        400,
    ),
    "creeping beam": (
        lambda: beam(NORTON, f"[[traction]]\n{TIP}y = [[0, 15], [3600, 15]]\n"),
        10,
        100,
    ),
    "bent beam": (lambda: beam(J2, f"[[displacement]]\n{TIP}y = 0.15\n"), 5, 30),
    "beam in a square": (lambda: beam(J2, f"[[displacement]]\n{TIP}{SQUARE}"), 4, 80),
    "necking bar": (neck, 20, 40),
}


def solved(case, steps, accuracy):
    (FOLDER / "accuracy.toml").write_text(f"{case}[time]\nsteps = {steps}\naccuracy = {accuracy}\n")
    shutil.rmtree(FOLDER / "accuracy", ignore_errors=True)
    summary = duhem.solve(FOLDER / "accuracy.toml", FOLDER / "accuracy")
    return pd.read_csv(summary["history"]), summary["increments"]


def error(found, expected):
    """In per cent of a column's peak, or of a tenth of the largest of its kind."""
    worst = 0.0
    for kind in (".u_", ".force_"):
        peaks = expected.filter(like=kind).abs().max()
        misses = (found - expected).filter(like=kind).abs().max()
        worst = max(worst, (misses / peaks.clip(0.1 * peaks.max())).max())
    return 100 * worst


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        make, steps, parts = CASES[name]
        case = make()
        fine, half = (
            solved(case, steps * n, 0)[0][n - 1 :: n].reset_index(drop=True)
            for n in (parts, parts // 2)
        )
        (plain, _), (controlled, increments) = (solved(case, steps, each) for each in (0, 0.01))
        errors = (f"{error(each, 2 * fine - half):.2f} %" for each in (plain, controlled))
        print("|", " | ".join([name, str(steps), *errors, str(increments)]), "|", flush=True)
