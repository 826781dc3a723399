"""The memory of the plastic cantilever as it grows, and how ranks divide its memory and time.

    python benchmarks/solve_memory.py ACROSS RANKS [RANKS ...] [--steps N]

The beam has ACROSS hexahedra across, and five times as many along it: 58 make three million
unknowns. The libraries' memory is that of the same ranks on a beam of 40 cells.
"""

import argparse

import numpy as np
from solve_release import cantilever
from solve_support import launch, line

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("across", type=int)
    parser.add_argument("ranks", type=int, nargs="+")
    parser.add_argument("--steps", type=int, default=5, help="of the five")
    given, jobs = parser.parse_args(), []
    for ranks in given.ranks:
        empty, job = (
            launch(
                cantilever((5 * n, n, n), given.steps, ("displacement", 0.03 * given.steps)), ranks
            )
            for n in (2, given.across)
        )
        own = np.subtract(job["peaks"], empty["peaks"])
        jobs.append(job)
        print(
            f"{line(job)}\n  {1e6 * own.sum() / job['unknowns']:.2f} kB for each unknown. The "
            f"largest rank has {own.max() / own.mean():.2f} times the mean, and the solve is "
            f"{jobs[0]['seconds'] / job['seconds']:.2f} times faster than the first.",
            flush=True,
        )
