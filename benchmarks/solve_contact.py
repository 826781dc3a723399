"""The cost of solves with rigid tools, over that at an earlier commit, on one core.

    python benchmarks/solve_contact.py [COMMIT] [--only NAME ...]

The commit is by default that of 0.13.0. Each time is that of one solve, without the imports.
"""

import argparse
import subprocess

import numpy as np
from solve_release import installed
from solve_support import J2, grid, launch


def rubber(poisson):
    return f'law = "neo-hooke"\nyoung = 10\npoisson = {poisson}\n'


def case(mesh, kind, steps, material, held, *tools):
    """`held` has the components that are zero on each plane, and a tool is its plane and keys."""
    text = mesh + f'kind = "{kind}"\ntime.steps = {steps}\n[materials.all]\n{material}'
    for on, axes in held.items():
        text += f"[[displacement]]\non = {{ {on} }}\n" + "".join(f"{x} = 0\n" for x in axes)
    for number, (on, keys) in enumerate(tools):
        text += f'[[contact]]\nname = "tool{number}"\non = {{ {on} }}\n{keys}\n'
    return text


def ball(centre, radius, **moves):
    shape = f"sphere = {{ centre = {centre}, radius = {radius} }}\n"
    return shape + "".join(f"{axis} = {path}\n" for axis, path in moves.items())


def roller(centre, radius, **moves):
    axis = " axis = [0, 0, 1]," if len(centre) == 3 else ""
    return ball(centre, radius, **moves).replace("sphere = {", "cylinder = {" + axis)


def graded(t):
    return np.sinh(3 * t) / np.sinh(3)


def beam(n):
    """A roller bends a plastic cantilever."""
    mesh = grid((5 * n, n, n), lambda x, y, z: (5 * x, y, z))
    return case(mesh, "3d", 5, J2, {"x = 0": "xyz"}, ("y = 1", roller([4.5, 1.5, 0], 0.5, y=-0.05)))


def dent(n, material, depth):
    """A ball dents a quarter of a block, and is lifted."""
    mesh = grid((n, n, n), lambda x, y, z: (graded(x), -graded(1 - y), graded(z)))
    tool = "y = 0", ball([0, 1, 0], 1, y=[[1, -depth], [2, 0]])
    return case(mesh, "3d", 10, material, {"x = 0": "x", "z = 0": "z", "y = -1": "xyz"}, tool)


def round_dent(n, material, depth):
    mesh = grid((n, n), lambda x, y: (graded(x), -graded(1 - y)))
    tool = "y = 0", ball([0, 1], 1, y=[[1, -depth], [2, 0]])
    return case(mesh, "axisymmetric", 10, material, {"y = -1": "xy"}, tool)


def ironing(material, depth):
    """A roller is pressed into a layer, and slides along it."""
    mesh = grid((96, 24), lambda x, y: (4 * x, y - 1))
    tool = "y = 0", roller([1, 1], 1, y=[[1, -depth]], x=[[1, 0], [3, 1]])
    return case(mesh, "plane-strain", 15, material, {"y = -1": "xy"}, tool)


def forming():
    """A punch bends half of a sheet over a die, and lets it spring back. Its middle is held, so
    the die moves instead."""
    mesh = grid((120, 4), lambda x, y: (30 * x, y))
    die = "y = 0", roller([16, -4], 4, y=[[1, 6], [1.5, 4]])
    punch = "y = 1", roller([0, 6], 5)
    return case(mesh, "plane-strain", 15, J2, {"x = 0": "x", "x = 0, y = 1": "y"}, die, punch)


def cost(text, site):
    try:
        job = launch(text, site=site)
    except subprocess.CalledProcessError:
        return "fails"
    return f"{job['seconds']:.1f} s, {job['iterations']} iterations, {job['increments']} increments"


CASES = {
    "beam": lambda: beam(6),
    "large beam": lambda: beam(12),
    "dent": lambda: dent(8, J2, 0.02),
    "rubber": lambda: dent(8, rubber(0.499), 0.15),
    "round": lambda: round_dent(32, J2, 0.02),
    "ironing": lambda: ironing(rubber(0.4), 0.15),
    "forming": forming,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", nargs="?", default="4531f68")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    sites = installed(arguments.commit), None
    for name in arguments.only:
        then, now = (cost(CASES[name](), site) for site in sites)
        print(f"| {name} | {then} | {now} |", flush=True)
