"""What the range catches, its false alarms, and its cost.

    ./run python benchmarks/trust.py FOLDER [SEED]

Models of classical laws are driven along paths that they never saw, and the law gives the right
answer. A row is wrong if its deviatoric Cauchy stress is off by more than 15 % of the path's root
mean square. The models are kept in FOLDER, so the run resumes.
"""

import sys
import timeit
from dataclasses import replace
from pathlib import Path

import numpy as np
from cases import LAWS
from threadpoolctl import threadpool_limits

import duhem
from duhem.export.runtimes.native import Native
from duhem.material.data.dataset import concatenate
from duhem.material.driving.replay import replay
from duhem.material.tensors import cauchy, deviator, norm, stretch, unpack
from duhem.material.training.range.limits import unmonitored

J2, PRONY = LAWS["j2"], LAWS["prony"]
CRYSTAL = {"c11": 168e3, "c12": 121e3, "c44": 75e3, "resistance": 60, "hardening": 400}
CASES = {
    "neo-hooke": ("neo-hooke", LAWS["neo-hooke"], 0.2, "mixed"),
    "neo-hooke, uniaxial, from a table": ("neo-hooke", LAWS["neo-hooke"], 0.2, "uniaxial"),
    "j2": ("j2", J2, 0.015, "mixed"),
    "j2, kinematic": ("j2", J2 | {"kinematic": 3000, "hardening": 1500}, 0.01, "mixed"),
    "j2, uniaxial": ("j2", J2, 0.015, "uniaxial"),
    "perzyna": ("perzyna", LAWS["perzyna"], 0.015, "mixed"),
    "perzyna, hidden rate": ("perzyna", J2 | {"viscosity": 0.05, "exponent": 1}, 0.015, "mixed"),
    "prony": ("prony", PRONY, 0.2, "mixed"),
    "prony, hidden time": ("prony", PRONY | {"branches": [[1, 1], [4, 2e4]]}, 0.2, "mixed"),
    "crystal, uniaxial": (
        "crystal",
        CRYSTAL | {"slip_rate": 1e-3, "exponent": 20},
        0.01,
        "uniaxial",
    ),
}
PATHS, STEPS, WRONG = 32, 80, 0.15
SHAPES = np.array([np.diag([1, -0.5, -0.5]), [[0, 1, 0], [1, 0, 0], [0, 0, 0]]])
"""Tension and shear."""


def path(strain, time):
    blank = np.zeros((len(time), 6))
    return duhem.Dataset(np.zeros(len(time), dtype=int), time, stretch(strain), blank)


def trials(amplitude, longest):
    """Paths by their kind. In all else, they have a rate and a size like the data's."""
    wave, ramp = np.sin(np.arange(1, 81) * np.pi / 20), np.arange(1, 21) / 20
    held, hold = np.append(ramp, np.ones(200)), np.arange(1, 201) / 2 * longest
    period = 4 * amplitude / 0.03

    def both(size, time):
        return [path(amplitude * size[:, None, None] * shape, time) for shape in SHAPES]

    def cycles(size, count, period):
        return both(size * np.tile(wave[:40], count), np.arange(1, 40 * count + 1) / 40 * period)

    circle = np.tensordot(
        np.column_stack([wave, np.roll(wave, 10) * np.append(ramp, [1] * 60)]), SHAPES, 1
    )
    return {
        "long holds": both(0.7 * held, np.append(ramp * period / 4, period / 4 + hold)),
        "200 cycles": cycles(0.7, 200, period),
        "1e4 times the rate": cycles(0.7, 2, 4 * amplitude / 1e4),
        "1e-4 times the rate": cycles(0.7, 2, 4 * amplitude / 1e-7),
        "4 times the strain": cycles(4, 2, 4 * period),
        "shear and tension": [
            *cycles(0.7, 2, period),
            path(0.5 * amplitude * circle, np.arange(1, 81) / 40 * period),
        ],
    }


def judged(model, law, data):
    """For each row, whether the model is wrong, and whether it says that it may be."""
    ours = replay(model, data)
    found, right = (deviator(cauchy(data.F, unpack(S))) for S in (ours.S, replay(law, data).S))
    size = np.empty(len(data))
    for rows in data.paths:
        size[rows] = np.sqrt(np.mean(norm(right[rows]) ** 2))
    return norm(found - right) > WRONG * size, ~ours.in_range


def cost(model, data):
    """That of the range, over an update without it. Points are those of the data, with tangents."""
    calls = []
    for material in (model, Native(unmonitored(model.program))):
        given = data.F, replay(material, data, keep_states=True).old_state, data.dt
        calls.append(lambda material=material, given=given: material.update(*given))
    times = np.min([[timeit.timeit(call, number=3) for call in calls] for _ in range(40)], axis=0)
    return times[0] / times[1] - 1


def main(folder, seed="0"):
    totals, fresh_rows = {}, []
    for name, (kind, parameters, amplitude, family) in CASES.items():
        law, file = duhem.law(kind, **parameters), Path(folder) / f"{name}, {seed}.onnx"
        loading = duhem.Loading(family=family, paths=PATHS, steps=STEPS, amplitude=amplitude)
        data, fresh = (
            duhem.sample(law, loading.model_copy(update={"seed": 2 * int(seed) + k, "paths": n}))
            for k, n in enumerate((PATHS, 200))
        )
        if "table" in name:
            data = replace(data, rate_independent=False, dissipation=None)
        if not file.exists():
            duhem.train(data, file, minutes=0.5, max_error=100)
        model, longest = duhem.load(file), data.time.max()
        cells = []
        for trial, paths in trials(amplitude, longest).items():
            wrong, flagged = judged(model, law, concatenate(paths))
            counts = np.array([(wrong & flagged).sum(), wrong.sum()])
            totals[trial] = totals.get(trial, 0) + counts
            cells += [f"{trial} {counts[0]}/{counts[1]}"] * bool(counts[1])
        fresh_rows.append(judged(model, law, fresh)[1].mean())
        with threadpool_limits(1):
            share = cost(model, data)
        found = model.description
        print(
            f"{name}: {found['flow']}, error {found['deviatoric_error']:.2g} %, fresh rows flagged "
            f"{fresh_rows[-1]:.1%}, cost {share:.0%}. Wrong and flagged: {', '.join(cells) or '-'}",
            flush=True,
        )
    for trial, (flagged, wrong) in (totals | {"all": sum(totals.values())}).items():
        print(
            f"{trial:20} {flagged:6} of {wrong:6} wrong rows flagged: {flagged / max(wrong, 1):.1%}"
        )
    print(f"Fresh rows flagged: {np.mean(fresh_rows):.1%}, and at most {max(fresh_rows):.1%}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
