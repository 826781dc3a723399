"""The cost of an update with its tangent on one core, while flowing: ours, and the peers'.

    ./run python benchmarks/runtimes.py [MODEL.onnx ...]

It first trains branches on `j2`, and times that model too. jaxmat gets an environment of its own.
"""

import ctypes
import json
import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from cases import LAWS, law_data
from peer_torch import Eager
from rve_support import FOLDER, difference
from threadpoolctl import threadpool_limits

import duhem
from duhem.export.compiler.cc import load_library
from duhem.export.compiler.stages import generate
from duhem.export.compiler.templates import render
from duhem.export.file.update import local, whole
from duhem.material.tensors import deviator, norm, stretch

POINTS, DT = 16_384, 0.01
PEAK = """
double peak(long rounds) {
    lanes x[12];
    EACH(i, 12) x[i] = SPREAD((double)i);
    while (rounds--) _Pragma("GCC unroll 12") EACH(i, 12) x[i] = x[i] * 0.999 + 1e-3;
    EACH(i, 11) x[11] += x[i];
    return x[11][0];
}
int width(void) { return LANES; }
"""


def deformations():
    """1 % of strain in random directions, and a step that turns away from there."""
    noise = np.random.default_rng(0).normal(size=(2, POINTS, 3, 3))
    first, turn = (x / norm(x)[:, None, None] for x in deviator(noise + noise.mT))
    return stretch(0.01 * first), stretch(0.011 * first + 0.0005 * turn)


FIRST, SECOND = deformations()


def best(work, repeat=10):
    """Microseconds a point."""
    return 1e6 * min(timeit.repeat(work, number=1, repeat=repeat)) / POINTS


def flowing(material):
    """The state before the timed step, and that step."""
    state = material.update(FIRST, material.initial_state(POINTS), 0.1).state
    step = material.update(SECOND, state, DT)
    if not step.converged.all() or not (step.dissipation > 0).all():
        sys.exit("Not every point flows at these strains, so the timing would mean little.")
    return state, step


def cost(material, repeat=10):
    state = flowing(material)[0]
    return best(lambda: material.update(SECOND, state, DT), repeat)


def eager_cost(material):
    (state, step), eager = flowing(material), Eager(material.program)
    assert difference(eager.update(SECOND, state, DT), step.dP_dF) < 1e-8
    return best(lambda: eager.update(SECOND, state, DT), 2)


def jaxmat_cost(j2):
    python = FOLDER / "jaxmat/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", FOLDER / "jaxmat"], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", "jaxmat==0.0.4"], check=True)
    # It gets the principal stretches: with shear, this version's flow is not along its stress.
    first, second = np.linalg.eigvalsh([FIRST, SECOND])[..., None] * np.eye(3)
    np.savez(FOLDER / "step.npz", first=first, second=second, **LAWS["j2"])
    script = Path(__file__).with_name("peer_jaxmat.py")
    result = json.loads(subprocess.check_output([python, script, FOLDER / "step.npz"]))
    ours = j2.update(second, j2.update(first, j2.initial_state(POINTS), DT).state, DT).P
    print(f"jaxmat's stress is within {difference(result['P'], ours):.1e} of ours.")
    return 1e6 * result["seconds"] / POINTS


def arithmetic(model, microseconds):
    """Print the operations that a point needs, and their rate beside that of bare multiply-adds."""
    material = duhem.load(model)
    state, rounds = flowing(material)[0], 1.0
    # Each point that so few residuals do not solve needs one more.
    for most in range(1, 20):
        with patch.object(local, "MAX_EVALUATIONS", most), patch.object(whole, "SUBSTEPS", ()):
            solved = duhem.load(model, "onnxruntime").update(SECOND, state, DT, False).converged
        rounds += 1 - solved.mean()
        if solved.all():
            break
    code = generate(material.program)
    counts = {
        stage["name"]: sum(
            line.startswith("const") and "pick" not in line and "= -" not in line
            for body in stage["bodies"]
            for line in body
        )
        for stage in code.stages
    }
    n = code.unknowns
    newton = counts.pop("residual") + counts.pop("linearise") + 2 * n**3 / 3 + 2 * n**2
    operations = sum(counts.values()) + rounds * newton + 12 * n**2 + 72 * n + 15 * 45

    library = load_library(render("lanes.h") + PEAK)
    seconds = min(timeit.repeat(lambda: library.peak(ctypes.c_long(10**7)), number=1, repeat=5))
    peak, rate = 24e7 * library.width() / seconds, 1e6 * operations / microseconds
    print(
        f"A point takes {rounds:.1f} residuals and {operations:,.0f} operations, with exp and log "
        f"as one: {rate / 1e9:.0f} GFLOP/s, or {rate / peak:.0%} of the core's {peak / 1e9:.0f}."
    )


def loading(model):
    """Print the seconds of a first and of a second `load`, each in a new process."""
    script = "import sys, time; t = time.time(); import duhem; duhem.load(sys.argv[1]); "
    command = [sys.executable, "-c", script + "print(time.time() - t)", model]
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, DUHEM_CACHE=cache):
        cold, warm = (float(subprocess.check_output(command)) for _ in range(2))
    print(f"With the imports, the first load takes {cold:.1f} s, and a cached one {warm:.2f} s.")


def main(files):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    costs = {}
    for file in files:
        material = duhem.load(file)
        times = costs[file.stem] = {"native": cost(material)}
        if not material.program.assembly:
            times["eager torch"] = eager_cost(material)
    jaxmat = jaxmat_cost(duhem.load(files[0]))
    for name, times in costs.items():
        for rival, time in (times | {"jaxmat's J2": jaxmat}).items():
            print(f"{name:12}{rival:30}{time:8.2f} µs {time / times['native']:7.1f}×")
    arithmetic(files[1], costs[files[1].stem]["native"])
    loading(files[1])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        law, learned = Path(folder, "j2.toml"), Path(folder, "learned.onnx")
        law.write_text('law = "j2"\n' + "".join(f"{k} = {v}\n" for k, v in LAWS["j2"].items()))
        duhem.train(law_data("j2", 16, 60), learned, minutes=0.2, mechanisms="none")
        main([law, learned, *map(Path, sys.argv[1:])])
