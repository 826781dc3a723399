"""`--states auto` against the default size, on a Maxwell material of three branches.

./run python benchmarks/sizing.py FOLDER [AMPLITUDE]
"""

import sys
import time
from pathlib import Path

import numpy as np
from cases import LAWS

import duhem
from duhem.material.driving.replay import errors, replay


def update_time(material: duhem.Material, data: duhem.Dataset) -> float:
    """Microseconds a point, with the tangent."""
    rows = np.resize(np.arange(len(data)), 16_384)
    F, dt, state = data.F[rows], data.dt[rows], material.initial_state(len(rows))
    began = time.process_time()
    material.update(F, state, dt)
    return 1e6 * (time.process_time() - began) / len(rows)


def main(folder: str, amplitude: str = "0.2") -> None:
    law = duhem.law("prony", **LAWS["prony"])
    data, unseen = (
        duhem.sample(law, duhem.Loading(paths=32, steps=100, amplitude=float(amplitude), seed=seed))
        for seed in (0, 1)
    )
    models = {}
    for states in (6, "auto"):
        path = Path(folder) / f"{states}.onnx"
        result = duhem.train(data, path, states=states)
        models[states] = duhem.load(path)
        fresh = errors(unseen, replay(models[states], unseen).S)["deviatoric_error"]
        print(
            f"{states}: {result['states']} states, {result['weights']} weights, state size "
            f"{models[states].state_size}, held-out {result['deviatoric_error']:.4f} %, 32 other "
            f"paths {fresh:.4f} %, {result['seconds']:.0f} s, {result.get('sizing', '')}"
        )
    times = np.min([[update_time(m, data) for m in models.values()] for _ in range(10)], axis=0)
    print(f"An update takes {times[0]:.2f} and {times[1]:.2f} µs.")


if __name__ == "__main__":
    main(*sys.argv[1:])
