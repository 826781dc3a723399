"""How the time of a training iteration, and the peak memory, grow with the data.

./run python benchmarks/scaling.py
"""

import resource
import time
from itertools import islice

from cases import law_data
from threadpoolctl import threadpool_limits

from duhem.base.parallel import Alone
from duhem.export.runtimes.native import Native
from duhem.material.data.scales import measure
from duhem.material.frameworks import Architecture, build
from duhem.material.training.fitting.objective import Objective
from duhem.material.training.fitting.optimisers import Search, levenberg_marquardt

ITERATIONS = 4


def seconds_per_iteration(paths: int) -> float:
    data = law_data("perzyna", paths, 200)
    program, trained = build(Architecture("gsm", "tensor", 6, "viscoplastic"), measure(data), 0)
    objective = Objective(Native(program, trained), program.weights, trained, data, Alone())
    search, began = Search.at(objective.initial, objective), time.perf_counter()
    done = len(list(islice(levenberg_marquardt(objective, search), ITERATIONS)))
    seconds = (time.perf_counter() - began) / done
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{paths} paths of 200 steps: {seconds:.2f} s an iteration, {peak:.2f} GiB at the peak")
    return seconds


if __name__ == "__main__":
    with threadpool_limits(1):
        small, large = seconds_per_iteration(26), seconds_per_iteration(260)
    print(f"Ten times the data takes {large / small:.1f} times as long.")
