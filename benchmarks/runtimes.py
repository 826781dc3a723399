"""The cost of an update with its tangent in both runtimes, on one core, while flowing.

Without an argument it trains a default model on `j2` first.

    ./run python benchmarks/runtimes.py [MODEL.onnx]
"""

import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
from cases import LAWS, law_data
from threadpoolctl import threadpool_limits

import duhem
from duhem.material.tensors import deviator, norm, stretch

POINTS = 16_384


def microseconds(material: duhem.Material) -> float:
    """Per point, on a step that turns away from 1 % of strain. The best of five."""
    noise = np.random.default_rng(0).normal(size=(2, POINTS, 3, 3))
    first, turn = deviator(noise + noise.mT)
    first, turn = (x / norm(x)[:, None, None] for x in (first, turn))
    state = material.update(stretch(0.01 * first), material.initial_state(POINTS), 0.1).state
    F = stretch(0.011 * first + 0.0005 * turn)
    step = material.update(F, state, 0.01)
    if not step.converged.all() or not (step.dissipation > 0).all():
        sys.exit("Not every point flows at these strains, so the timing would mean little.")
    seconds = timeit.repeat(lambda: material.update(F, state, 0.01), number=1, repeat=5)
    return 1e6 * min(seconds) / POINTS


def main(model: str | Path) -> None:
    makers = {
        "learned": lambda runtime: duhem.load(model, runtime),
        "j2": lambda runtime: duhem.law("j2", runtime=runtime, **LAWS["j2"]),
    }
    for name, make in makers.items():
        with threadpool_limits(1):
            native, portable = (microseconds(make(one)) for one in ("native", "onnxruntime"))
        print(
            f"{name:8} native {native:.2f} µs, onnxruntime {portable:.1f} µs, "
            f"{portable / native:.0f} times faster"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        default = Path(folder) / "model.onnx"
        if not sys.argv[1:]:
            duhem.train(law_data("j2", 16, 60), default, minutes=0.2)
        main(*sys.argv[1:] or [default])
