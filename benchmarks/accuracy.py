"""Training of each framework on the four closed-form laws.

Each model is kept in FOLDER, so an interrupted run goes on where it stopped.

    ./run python benchmarks/accuracy.py FOLDER [tensor|scalar]
"""

import json
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from cases import AMPLITUDES, LAWS, law_data
from scipy.spatial.transform import Rotation

import duhem
from duhem.material.checks.random_paths import random_paths, refined
from duhem.material.data.scales import Range
from duhem.material.driving.replay import errors, replay
from duhem.material.frameworks import FRAMEWORKS

_BUDGET = {"tensor": {}, "scalar": {"minutes": 0.6}}


def unseen(name: str) -> duhem.Dataset:
    """Simple shear in ramps, holds and reversals, at five rates, while the body tumbles."""
    clock = np.arange(1, 201) / 200
    knots = [0, 0.15, 0.3, 0.5, 0.6, 0.75, 0.85, 1], [0, 1, 1, -0.8, -0.8, 0.5, 0.5, 0]
    F = np.tile(np.eye(3), (5, 200, 1, 1))
    F[..., 0, 1] = (
        2 * AMPLITUDES[name] * np.outer([0.9, 0.4, 0.7, 0.5, 0.8], np.interp(clock, *knots))
    )
    spin = Rotation.from_rotvec(np.outer(clock, [2.0, -1.0, 3.0])).as_matrix()
    durations = AMPLITUDES[name] / 0.15 / np.geomspace(3e-3, 0.5, 5)
    data = duhem.Dataset(
        path=np.repeat(np.arange(5), 200),
        time=np.outer(durations, clock).ravel(),
        F=(spin @ F).reshape(-1, 3, 3),
        S=np.empty((1000, 6)),
    )
    return replace(data, S=replay(duhem.law(name, **LAWS[name]), data).S)


def study(name: str, framework: str, state: str, path: Path) -> dict[str, Any]:
    if state == "tensor":
        data = law_data(name, 32, 100)
    else:
        data = law_data(name, 20, 100, family="stretch")
        data = replace(data, S=np.where(np.arange(6) == 0, data.S, np.nan))
    # As from a CSV file with a time column: training has to find out whether time matters.
    data, began = replace(data, rate_independent=False), time.monotonic()
    result = duhem.train(
        data, path, framework=framework, state=state, max_error=100, **_BUDGET[state]
    )
    row = {"flow": result["flow"], "seconds": time.monotonic() - began, "error": result["error"]}

    model = duhem.load(path)
    covered = Range(**{name: result["range"].get(name, 1) for name in Range.__annotations__})
    probes = [random_paths(covered, 3, 25_000 // n, n, seed=n) for n in (5, 10, 50, 200)]
    row["failed of 100,000"] = sum(int((~replay(model, one).converged).sum()) for one in probes)
    row["check"] = duhem.check(path)["passed"]
    if state == "tensor":
        row["deviatoric"] = result["deviatoric_error"]
        row["unseen"] = errors(unseen(name), replay(model, unseen(name)).S)["deviatoric_error"]
        for steps in (100, 200):
            turning = law_data(name, 8, steps, seed=1, family="multiaxial")
            fine = replace(turning, S=replay(model, refined(turning, 4)).S[3::4])
            row[f"refining {steps}"] = errors(fine, replay(model, turning).S)["deviatoric_error"]
    return row


def main(folder: str, state: str = "tensor") -> None:
    for name in LAWS:
        for framework in FRAMEWORKS:
            kept = Path(folder) / f"{name}-{framework}-{state}.json"
            if not kept.exists():
                row = study(name, framework, state, kept.with_suffix(".onnx"))
                kept.write_text(json.dumps(row))
            cells = json.loads(kept.read_text()).items()
            text = ", ".join(f"{k} {v:.3g}" if type(v) is float else f"{k} {v}" for k, v in cells)
            print(f"{name:10} {framework:4} {text}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
