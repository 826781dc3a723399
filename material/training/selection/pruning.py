"""A good start for a model of grains: fit twice as many, and drop the least needed by stages.

A grain cannot turn far before the misfit rises, so a fit keeps to the orientations that it starts
near. Among twice as many, more of those are near the real ones.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import islice

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.material.data.scales import Scales
from duhem.material.equations.program import Program
from duhem.material.frameworks import Architecture, build
from duhem.material.frameworks.tensor.grains import MODULI
from duhem.material.training.fitting.objective import Objective
from duhem.material.training.fitting.optimisers import Search, levenberg_marquardt
from duhem.material.training.fitting.weights import as_vector

_STAGES = 4
_FIRST_ITERATIONS, _ITERATIONS = 5, 3
_STIFFNESS = 0.01
"""What a unit move of any weight costs while it makes up for a grain, as a share of the loss."""


def pruned(
    architecture: Architecture,
    scales: Scales,
    seed: int,
    objective_of: Callable[[Program, list[str]], Objective],
    after_iteration: Callable[[float], None],
) -> tuple[Program, Array]:
    """The model with its first weights, and the fitted ones to go on from.

    `after_iteration` is told the seconds that each took. Collective.
    """
    pairs = architecture.grains // 2
    counts = 2 * np.unique(np.linspace(pairs, 2 * pairs, _STAGES + 1).round().astype(int))[::-1]
    program, trained = build(replace(architecture, grains=int(counts[0])), scales, seed)
    fitted = program.weights
    for stage, count in enumerate(counts[1:].tolist()):
        objective = objective_of(program, trained)
        search = Search.at(as_vector(fitted, trained), objective)
        iterations = _ITERATIONS if stage else _FIRST_ITERATIONS
        began = time.monotonic()
        for _ in islice(levenberg_marquardt(objective, search), iterations):
            before, began = began, time.monotonic()
            after_iteration(began - before)
        keep = _most_needed(objective, search.best, count)
        fewer = build(replace(architecture, grains=count), scales, seed)[0]
        first, fitted = dict(fewer.weights), objective.weights(search.best)
        stiffness = np.exp(fitted[MODULI]).mean()
        for name, value in fewer.weights.items():
            if value.shape != fitted[name].shape:
                first[name], fitted[name] = program.weights[name][keep], fitted[name][keep]
        fitted[MODULI] = fitted[MODULI] + np.log(stiffness / np.exp(fitted[MODULI]).mean())
        program = replace(fewer, weights=first)
    return program, as_vector(fitted, trained)


def _most_needed(objective: Objective, x: Array, count: int) -> Indices:
    """The grains that are left after dropping, one by one, what the other weights best replace.

    In the Gauss-Newton model, a unit move of the weight i then raises the loss by 1/(H⁻¹)_ii.
    """
    here = objective.rollout(x)
    matrix = objective.normal_equations(here)[0] + _STIFFNESS * here.loss * np.eye(len(x))
    places = objective.weights(np.arange(len(x), dtype=float))[MODULI].astype(int)
    inverse, keep = np.linalg.inv(matrix)[np.ix_(places, places)], np.arange(len(places))
    while len(keep) > count:
        drop = keep[np.argmax(np.diag(inverse)[keep])]
        inverse -= np.outer(inverse[drop], inverse[drop]) / inverse[drop, drop]
        keep = keep[keep != drop]
    return np.asarray(objective.comm.bcast(keep))
