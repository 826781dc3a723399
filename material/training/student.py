"""A model that is trained in rounds: it can grow with its data, and say where it doubts."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import WorkError
from duhem.base.parallel import Comm, on_root, silent
from duhem.material.data.dataset import Dataset
from duhem.material.data.scales import measure
from duhem.material.driving.replay import replay, response_errors
from duhem.material.equations.assembly import MAPS
from duhem.material.equations.program import Program
from duhem.material.frameworks.points.coupled import DOUBTS
from duhem.material.tensors import deviator, norm, unpack
from duhem.material.training.fitting.optimisers import Search
from duhem.material.training.fitting.weights import as_vector
from duhem.material.training.options import MOST_POINTS, Options
from duhem.material.training.selection.general import with_points
from duhem.material.training.selection.symmetry import from_symmetric_paths
from duhem.material.training.selection.trials import Bench, Compile, usual_optimiser
from duhem.material.training.trainer import Run, Trainer

_FORMS: tuple[dict[str, Any], ...] = (
    {"symmetry": "isotropic"},
    {"symmetry": "general", "states": 16},
)
_MOST_TWINS = 64
"""Twins need new shared unknowns to set them apart, and a larger model gets none."""
_NEW_COUPLING, _TWIN_NOISE = 0.15, 0.03
"""The spread of a new shared unknown's entries in the maps, and of the gap between two twins."""
_RIVAL_NOISE, _RIVAL_ITERATIONS = 0.05, 50
"""A rival starts so far from the model, in units of the weights' steps, and is fitted so long."""


class Student:
    """Every method is collective. The `first` data settles the model's scales."""

    def __init__(self, first: Dataset, seed: int, compiler: Compile, comm: Comm) -> None:
        self._first, self._seed, self._compiler, self._comm = first, seed, compiler, comm
        self.scales = measure(first)
        self._bench = Bench(first, seed, compiler, comm, lambda _: None)

    def start(self, enough: float) -> Run:
        """An isotropic model if it fits to `enough` percent or best, and else a few points."""
        evidence, runs = from_symmetric_paths(self._first), []
        for form in _FORMS[bool(evidence and evidence.anisotropic) :]:
            options = Options.model_validate({"seed": self._seed} | form)
            trainer = Trainer(self._first, options, self._compiler, self._comm, silent)
            runs.append((self.error(run := trainer.start(self.scales), self._first), run))
            if runs[-1][0] <= enough:
                break
        return min(runs, key=lambda pair: pair[0])[1]

    def can_grow(self, run: Run) -> bool:
        form = run.program.record.form
        most = MOST_POINTS if form.lattice and self.scales.grains else _MOST_TWINS
        return bool(form.shared) and form.states < most

    def grown(self, run: Run) -> Run:
        """With twice the points. They are twins of the old ones, unless the grains are known."""
        form = run.program.record.form
        count = 2 * form.states
        scales = self.scales if run.program.expands else self.scales.without_expansion()
        program, trained = self._bench.build(with_points(form, count), scales)
        if form.lattice and scales.grains:
            first = program.weights
            best = first | {k: v for k, v in run.best_weights.items() if not _is_by_point(k)}
        else:
            # A checkpoint of an earlier release may lack some weights.
            first, best = (
                program.weights | _doubled(each, count, self._seed)
                for each in (run.program.weights, run.best_weights)
            )
        program = replace(program, weights=first).noting(selection=run.program.record.selection)
        return Run(program, trained, Search(as_vector(best, trained), []), run.seconds)

    def fit(self, run: Run, data: Dataset, iterations: int, goes_on: Callable[[], bool]) -> None:
        """Advance the run's search to so many iterations on this data, while it `goes_on`."""
        objective, search = self._bench.objective(run.program, run.trained, data), run.search
        search.losses = search.losses or [objective.loss(search.best)]
        if not np.isfinite(search.error):
            raise WorkError("The model cannot follow some path. Give the case more steps.")
        steps = usual_optimiser(run.program)(objective, search, 1)
        while search.iterations < iterations and not search.converged:
            next(steps, None)
            if not goes_on():
                break

    def program(self, run: Run, data: Dataset) -> Program:
        """With its best weights, and the range of this data."""
        program = run.program.noting(range=asdict(measure(data).range))
        return replace(program, weights=run.best_weights)

    def error(self, run: Run, data: Dataset) -> float:
        """The deviatoric one, in percent. It is infinite if the model cannot follow the data."""

        def scored() -> float:
            material = self._compiler(replace(run.program, weights=run.best_weights), [])
            response = replay(material, data)
            solved = response.converged.all()
            return response_errors(data, response)["deviatoric_error"] if solved else np.inf

        return on_root(self._comm, scored)

    def doubts(self, run: Run, data: Dataset, candidates: Dataset) -> Array:
        """For each candidate path, how far the model is from a rival that fits the data too."""
        objective = self._bench.objective(run.program, run.trained, data)
        noise = np.random.default_rng([self._seed, len(data)]).normal(size=len(run.search.best))
        rival = Search.at(run.search.best + _RIVAL_NOISE * objective.steps * noise, objective)
        if np.isfinite(rival.error):
            self.fit(replace(run, search=rival), data, _RIVAL_ITERATIONS, lambda: True)
        own = candidates.select(range(self._comm.rank, len(candidates.paths), self._comm.size))
        one, other = (replay(objective.material(x), own) for x in (run.search.best, rival.best))
        gaps = norm(deviator(unpack(one.S - other.S))) ** 2
        gaps[~one.converged] = np.inf
        doubts = np.zeros(len(candidates.paths))
        doubts[self._comm.rank :: self._comm.size] = [gaps[rows].sum() for rows in own.paths]
        return np.asarray(self._comm.allreduce(doubts))


def _is_by_point(name: str) -> bool:
    return name.endswith(".offsets") or name in (MAPS, DOUBTS)


def _doubled(weights: dict[str, Array], count: int, seed: int) -> dict[str, Array]:
    """Each point becomes twins of half its weight, which new shared unknowns strain apart."""
    rng, maps = np.random.default_rng([seed, count]), weights[MAPS]
    doubled = {
        name: values.repeat(2, axis=0) if _is_by_point(name) else values
        for name, values in weights.items()
    }
    doubled["points.log_modulus.offsets"] = doubled["points.log_modulus.offsets"] - np.log(2)
    (points, inputs, strains), shared = maps.shape, len(maps) // 2
    gaps = rng.normal(size=(points, inputs + shared, strains))
    gaps[:, shared : 2 * shared] *= _NEW_COUPLING / _TWIN_NOISE
    # Only the shared unknowns set twins apart, since they carry no stress at rest.
    gaps[:, 2 * shared :], gaps[..., 5:] = 0, 0
    maps = np.insert(maps, [shared] * shared, 0, axis=1)
    twins = np.stack([maps + sign * _TWIN_NOISE * gaps for sign in (1, -1)], axis=1)
    return doubled | {MAPS: twins.reshape(count, -1, strains)}
