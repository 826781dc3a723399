"""The cost of a flowing point in each host's routine and in onnxruntime alone.

    ./run python benchmarks/hosts.py

This checkout and 0.4.0 each train their default model on the same data, once, and each is timed in
its own process. Exports are compiled as their instructions say, with -O2. All runs on one core, but
for onnxruntime alone, which has its default options.
"""

import ctypes
import json
import os
import subprocess
import sys
import timeit
from importlib.metadata import version as duhem_version
from pathlib import Path

import numpy as np

import duhem

POINTS, BLOCK, DT = 4096, 128, 0.01
UMAT = """
#include "umat.c"
int size(void) { return duhem_state_size(0); }
void many(int n, double dt, const double *F0, const double *F1, const double *strain, const double *old, double *now) {
    const int three = 3, six = 6, one = 1, states = size(), jstep[4] = {1, 1, 1, 0};
    const double zero[9] = {0}, spin[9] = {1, 0, 0, 0, 1, 0, 0, 0, 1};
    double stress[6], moduli[36], spare[6] = {0}, pnewdt = 1;
    memcpy(now, old, sizeof *old * n * states);
    EACH(p, n) umat_(stress, now + p * states, moduli, spare, spare, spare, spare, spare, spare, spare, zero,
                     strain + 6 * p, zero, &dt, zero, zero, zero, zero, "A ", &three, &three, &six, &states,
                     zero, &one, zero, spin, &pnewdt, zero, F0 + 9 * p, F1 + 9 * p, &one, &one, &one, &one, jstep, &one);
    if (pnewdt < 1) abort();
}
"""  # noqa: E501
VUMAT = """
#include "vumat.c"
int size(void) { return duhem_state_size(0); }
void many(int n, double dt, const double *U0, const double *U1, double *strain, const double *old, double *now) {
    const int block = BLOCK, three = 3, one = 1, none = 0, states = size();
    static double zero[9 * BLOCK], ones[BLOCK], stress[6 * BLOCK], spare[2][BLOCK];
    EACH(p, block) ones[p] = 1;
    for (int p = 0; p < n; p += block)
        vumat_(&block, &three, &three, &states, &none, &one, &none, ones, ones, &dt, "A ", zero, zero, zero, ones,
               strain + 6 * p, zero, zero, U0 + 6 * p, zero, zero, zero, old + states * p, zero, zero, zero,
               U1 + 6 * p, zero, zero, stress, now + states * p, spare[0], spare[1]);
}
"""  # noqa: E501


def best(work, repeat=15):
    """Microseconds a point."""
    return 1e6 * min(timeit.repeat(work, number=1, repeat=repeat)) / POINTS


def routine(folder, name, source, stretches, strain, layout):
    """The cost of the step between two stretches, after one to the first."""
    (folder / f"{name}_loop.c").write_text(source)
    flags = ["-O2", "-shared", "-fPIC", f"-DBLOCK={BLOCK}", "-o", f"{name}.so", "-lm"]
    subprocess.run(["cc", f"{name}_loop.c", *flags], cwd=folder, check=True)
    library = ctypes.CDLL(folder / f"{name}.so")
    rest, first, second = (np.ctypeslib.as_ctypes(layout(x).copy()) for x in stretches)
    fresh, old, new = map(np.ctypeslib.as_ctypes, np.zeros((3, POINTS * library.size())))
    strain = np.ctypeslib.as_ctypes(strain.copy())
    library.many(POINTS, ctypes.c_double(0.1), rest, first, strain, fresh, old)
    return best(lambda: library.many(POINTS, ctypes.c_double(DT), first, second, strain, old, new))


def measure(data, folder):
    """With whichever duhem is imported."""
    import onnxruntime

    if not (model := folder / "model.onnx").exists():
        duhem.train(data, model)
    _, first, second = stretches = np.load(data.with_suffix(".npy"))
    material, portable = duhem.load(model), duhem.load(model, "onnxruntime")
    state = material.update(first, material.initial_state(POINTS), 0.1).state
    step = material.update(second, state, DT)
    assert (step.dissipation > 0).all()
    costs = {
        "native": best(lambda: material.update(second, state, DT)),
        "native, no tangent": best(lambda: material.update(second, state, DT, False)),
        "onnxruntime runtime": best(lambda: portable.update(second, state, DT), 4),
    }
    duhem.export_umat(model, folder)
    rows, columns = [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]
    rate = (second - first) @ np.linalg.inv((first + second) / 2)
    strain = (rate + rate.mT)[:, rows, columns] / [2, 2, 2, 1, 1, 1]
    costs["UMAT"] = routine(folder, "umat", UMAT, stretches, strain, lambda U: U)
    if not (folder / "vumat.c").exists():
        return costs

    def in_blocks(U):
        return U[:, [0, 1, 2, 0, 1, 2], [0, 1, 2, 1, 2, 0]].reshape(-1, BLOCK, 6).mT

    costs["VUMAT"] = routine(folder, "vumat", VUMAT, stretches, strain, in_blocks)
    session = onnxruntime.InferenceSession(model)
    given = {"F": second, "state": state, "dt": np.full(POINTS, DT)}
    costs["onnxruntime alone"] = best(lambda: session.run(None, given), 4)
    (tangent,) = session.run(["dP_dF"], given)
    assert np.abs(tangent - step.dP_dF).max() < 1e-8 * np.abs(tangent).max()
    return costs


def compare(law):
    from cases import AMPLITUDES, law_data
    from runtimes import FIRST, SECOND
    from rve_support import FOLDER
    from solve_release import installed

    duhem.write_dataset(law_data(law, 32, 100), data := FOLDER / f"hosts-{law}.csv")
    scale = AMPLITUDES[law] / 0.015
    moves = np.array([0 * FIRST, FIRST - np.eye(3), SECOND - np.eye(3)])[:, :POINTS]
    np.save(data.with_suffix(".npy"), np.eye(3) + scale * moves)
    costs = {}
    for version, site in ((duhem_version("duhem"), ""), ("0.4.0", installed("ae600e5"))):
        (folder := FOLDER / f"hosts-{law}-{version}").mkdir(exist_ok=True)
        command = [sys.executable, Path(__file__).resolve(), data, folder]
        settings = {"PYTHONPATH": str(site)}
        costs[version] = json.loads(subprocess.check_output(command, env=os.environ | settings))
    now, then = costs.values()
    then["onnxruntime alone"] = then["onnxruntime runtime"]
    for name, cost in now.items():
        gain = f"{then[name] / cost:6.1f} times faster than 0.4.0" if name in then else ""
        print(f"{law:8}{name:22}{cost:8.2f} µs {gain}")
    print(f"{law:8}the VUMAT costs {now['VUMAT'] / now['native, no tangent']:.2f} native points")


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(*map(Path, sys.argv[1:]))))
    else:
        for law in ("j2", "perzyna", "prony"):
            compare(law)
