"""How much sooner Levenberg-Marquardt reaches the best held-out error that Adam finds.

Both start from the same untrained GSM model of `j2`, on one thread. Times are processor seconds
of fitting, without the scoring.

    ./run python benchmarks/optimisers.py [MINUTES_FOR_ADAM]
"""

import os
import sys
import time

from cases import law_data
from threadpoolctl import threadpool_limits

from duhem.base.parallel import Alone
from duhem.export.runtimes.native import Native
from duhem.material.data.scales import measure
from duhem.material.driving.replay import errors, replay
from duhem.material.frameworks import Architecture, build
from duhem.material.training.fitting.objective import Objective
from duhem.material.training.fitting.optimisers import OPTIMISERS, Search


def main(minutes: float = 30) -> None:
    training, held_out = law_data("j2", 24, 100), law_data("j2", 8, 100, seed=1)
    program, trained = build(Architecture("gsm", "tensor", 6, "plastic"), measure(training), 0)
    material = Native(program, trained)
    objective = Objective(material, program.weights, trained, training, Alone())

    def history(name: str, every: int) -> list[tuple[float, float]]:
        """(held-out deviatoric error, seconds) along the way."""
        search, points, spent = Search.at(objective.initial, objective), [], 0.0
        resumed = time.process_time()
        for _ in OPTIMISERS[name](objective, search):
            spent += time.process_time() - resumed
            if search.iterations % every == 0:
                model = material.with_weights(objective.weights(search.best))
                score = errors(held_out, replay(model, held_out).S)["deviatoric_error"]
                points.append((score, spent))
            if spent > 60 * minutes:
                break
            resumed = time.process_time()
        error, when = min(points)
        print(f"{name}: {search.iterations} iterations, best {error:.4f} % at {when:.1f} s")
        return points

    ours = history("lm", 1)
    target, slow = min(history("adam", 50))
    if reached := [seconds for error, seconds in ours if error <= target]:
        print(f"lm reaches that at {reached[0]:.1f} s, {slow / reached[0]:.0f} times sooner")
    else:
        print("lm does not reach that")


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    with threadpool_limits(1):
        main(*map(float, sys.argv[1:]))
