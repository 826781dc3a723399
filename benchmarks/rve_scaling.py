"""How the RVE's cost depends on its solver, its size and the number of ranks.

python benchmarks/rve_scaling.py assembled | size | pool | split | release | meshed | level
"""

import argparse
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from rve_support import (
    ALUMINIUM,
    CYCLE,
    FOLDER,
    SILICON,
    alloy,
    difference,
    launch,
    ours,
    write_case,
)
from solve_release import installed

import duhem
from duhem.meshes.cases import RVE_CASES

PHASES = [ALUMINIUM, SILICON]
START = CYCLE[:12]
"""The elastic steps, the onset of yield, and a few steps of flow."""


def assembled():
    ours(alloy(4), PHASES, START)  # to compile
    fast, slow = (ours(alloy(24), PHASES, START, assemble=each) for each in (False, True))
    print(
        f"24³: {fast[1] / len(START):.3f} s a step, assembled {slow[1] / len(START):.2f} s: "
        f"{slow[1] / fast[1]:.0f}×. They differ by {difference(fast[0], slow[0]):.1e}"
    )


def size():
    empty = launch(write_case(alloy(4), PHASES, START))["gigabytes"]
    print(f"Without a cell: {empty:.2f} GB")
    for edge in (24, 32, 40, 52):
        job = launch(write_case(alloy(edge), PHASES, START))
        seconds, memory = job["seconds"] / len(START), job["gigabytes"] - empty
        print(
            f"{edge}³: {seconds:.3f} s a step and {memory:.3f} GB more; a voxel takes "
            f"{1e6 * seconds / edge**3:.1f} µs and {1e6 * memory / edge**3:.1f} kB"
        )


def one_rank_and_two(case, turns=3, **options):
    """In turns with two separate jobs at once, which show what the machine's second core gives."""

    def turn():
        one, two = (launch(case, ranks, **options) for ranks in (1, 2))
        with ThreadPoolExecutor() as jobs:
            both = jobs.map(
                lambda name: launch(case, 1, FOLDER / name, **options), ["a.h5", "b.h5"]
            )
        return one["seconds"], two["seconds"], max(job["seconds"] for job in both) / 2

    times = np.array([turn() for _ in range(turns)])
    (one, two, apart), gains = times.min(axis=0), np.sort(times[:, 0] / times[:, 1])
    print(
        f"At best one rank {one:.1f} s, and two {two:.1f} s: {one / two:.2f}×. Turn by turn it is "
        f"{gains.round(2)}. Separate jobs gain {one / apart:.2f}×.",
        flush=True,
    )


def pool():
    one_rank_and_two("alloy", size=14, paths=24, steps=50)


def split():
    for strains in (START, CYCLE):
        one_rank_and_two(write_case(alloy(52), PHASES, strains), turns=5)


def release():
    """A path at the paper's size, by default and at the tolerance that 0.4.0 has."""
    old = installed("ae600e5")
    for name in ("composite", "polycrystal"):
        tight = FOLDER / "tight.toml"
        tight.write_text(RVE_CASES[name].read_text() + "[solver]\ntolerance = 1e-6\n")
        for site in (None, old):
            launch(name, site=site, size=5, paths=1, steps=2)  # to compile
        then = launch(name, 1, FOLDER / "then.h5", old, paths=1)
        for label, case in {"by default": name, "at 1e-6": tight}.items():
            job = launch(case, paths=1)
            S = (duhem.read_dataset(each["output"]).S for each in (job, then))
            print(
                f"{name}, {label}: {job['seconds']:.1f} s and {job['gigabytes']:.2f} GB. "
                f"0.4.0 takes {then['seconds']:.1f} s and {then['gigabytes']:.2f} GB: "
                f"{then['seconds'] / job['seconds']:.2f}×. They differ by {difference(*S):.0e}",
                flush=True,
            )


def meshed():
    """The composite's stiffness, and ten steps of 0.1 % in tension."""
    text = RVE_CASES["composite"].read_text().split("[loading]")[0]
    text += "[loading]\nsteps = 10\n[solver]\naccuracy = 0\ntolerance = 1e-4\n"
    text += "[[history]]\ntime = [1]\nF11 = 1.01\nP22 = 0\nP33 = 0\n"
    (case := FOLDER / "meshed.toml").write_text(text)
    launch(case, size=28)  # to compile
    for size in (25, 35, 50, 70):
        job = launch(case, size=size)
        print(
            f"{job['cells']:,} cells: {job['seconds']:.1f} s, {job['gigabytes']:.2f} GB; a cell "
            f"takes {1e6 * job['seconds'] / job['cells']:.0f} µs in {job['iterations']} solves",
            flush=True,
        )


def level():
    for paths in (1000, 10_000):
        command = ["rve", "alloy", "-o", FOLDER / "data.h5", "--size", 2, "--steps", 1, "--json"]
        command = [sys.executable, "-m", "duhem", *map(str, command), "--paths", str(paths)]
        job = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
        print(f"{paths:,} paths: {1e3 * job['seconds'] / paths:.1f} ms each", flush=True)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (assembled, size, pool, split, release, meshed, level)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    jobs[parser.parse_args().job]()
