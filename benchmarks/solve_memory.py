"""The memory of the plastic cantilever as it grows, and how ranks divide its memory and time.

    python benchmarks/solve_memory.py ACROSS RANKS [RANKS ...] [--steps N | --cycle] [--turns N]

The beam has ACROSS hexahedra across, and five times as many along it: 58 make three million
unknowns. The libraries' memory is that of the same ranks on a beam of 40 cells, before they draw
its plot. For one rank and two, two separate solves at once show what the machine's second core
gives.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from solve_release import cantilever
from solve_support import launch, line

CYCLE = [[0, 0], [0.5, 0.06], [1, 0]]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("across", type=int)
    parser.add_argument("ranks", type=int, nargs="+")
    parser.add_argument("--steps", type=int, default=5, help="of the five")
    parser.add_argument("--cycle", action="store_true", help="bend it and back, in eight steps")
    parser.add_argument("--turns", type=int, default=1, help="the fastest counts")
    given = parser.parse_args()

    def beam(n):
        steps, tip = (8, CYCLE) if given.cycle else (given.steps, 0.03 * given.steps)
        return cantilever((5 * n, n, n), steps, ("displacement", tip))

    empties = [launch(beam(2), ranks) for ranks in given.ranks]
    case, turns, apart = beam(given.across), [], []
    for _ in range(given.turns):
        turns.append([launch(case, ranks) for ranks in given.ranks])
        if given.ranks == [1, 2]:
            with ThreadPoolExecutor() as both:
                apart.append(max(both.map(lambda name: launch(case, name=name)["seconds"], "ab")))
    jobs = [min(runs, key=lambda job: job["seconds"]) for runs in zip(*turns, strict=True)]
    for empty, job in zip(empties, jobs, strict=True):
        own = np.subtract(job["peaks"], empty["before_plot"])
        print(
            f"{line(job)}\n  {1e6 * own.sum() / job['unknowns']:.2f} kB for each unknown. The "
            f"largest rank has {own.max() / own.mean():.2f} times the mean, and the solve is "
            f"{jobs[0]['seconds'] / job['seconds']:.2f} times faster than the first, or "
            f"{jobs[0]['wall'] / job['wall']:.2f} times with start-up.",
            flush=True,
        )
    if apart:
        gains = np.sort([one["seconds"] / two["seconds"] for one, two in turns]).round(2)
        limit = 2 * jobs[0]["seconds"] / min(apart)
        print(f"Turn by turn it is {gains}. Separate solves gain {limit:.2f} times.")
