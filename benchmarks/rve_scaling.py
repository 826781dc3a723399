"""How the RVE's cost depends on its solver, its size and the number of ranks.

    python benchmarks/rve_scaling.py assembled | size | pool | split | cases

`cases` runs whole paths of the built-in cases at the paper's size. It remembers each in the
folder that rve_support.py names, and so resumes after a kill.
"""

import argparse

from rve_support import (
    ALUMINIUM,
    CYCLE,
    FOLDER,
    SILICON,
    alloy,
    difference,
    launch,
    ours,
    remembered,
    write_case,
)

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


def one_rank_and_two(case, **options):
    one, two = (launch(case, ranks, **options) for ranks in (1, 2))
    print(
        f"One rank {one['seconds']:.1f} s, two ranks in {two['teams']} team(s) "
        f"{two['seconds']:.1f} s: {one['seconds'] / two['seconds']:.2f}×"
    )


def pool():
    one_rank_and_two("alloy", size=14, paths=24, steps=50)


def split():
    one_rank_and_two(write_case(alloy(52), PHASES, START))


def cases():
    for name, paths in {"alloy": 4, "composite": 1, "polycrystal": 1}.items():
        job = remembered(name, lambda n=name, p=paths: launch(n, 1, FOLDER / f"{n}.h5", paths=p))
        each = job["cpu"] / (paths - job["resumed_paths"])
        print(
            f"{name}: {job['cells']:,} cells, {each:.0f} CPU s a path, {job['gigabytes']:.2f} GB, "
            f"{job['cutbacks']} cutbacks; 256 paths would take {256 * each / 3600:.1f} core-hours"
        )


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (assembled, size, pool, split, cases)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    jobs[parser.parse_args().job]()
