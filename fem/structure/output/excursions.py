"""The strain paths of chosen points, such as those furthest outside a learned model's range."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.fem.elements.body import Body
from duhem.fem.structure.heating import Heating
from duhem.fem.structure.output.checkpoint import Checkpoint
from duhem.material.data.dataset import Dataset
from duhem.material.tensors import green_strain

PATHS = 16
"""The most paths that are kept for each material."""
_CANDIDATES = 256
_ALIKE = 0.05
"""A path this close to a worse one, relative to its size, would teach a model nothing more."""


@dataclass(frozen=True)
class Excursion:
    material: int
    cell: int
    """The cell's position in the mesh file."""
    score: float
    position: Array
    F: Array
    """(increments, 3, 3) what the material saw, in its own axes."""
    temperature: Array | None
    """(1 + increments,) from the start on, if the case gives one."""


def worst_paths(
    body: Body,
    scores: Array,
    materials: Indices,
    numbers: Indices,
    checkpoint: Checkpoint,
    times: list[float],
    heating: Heating,
    most: int = PATHS,
) -> list[Excursion]:
    """Those of the highest positive `scores`, (cells, points), first. Collective, and only rank 0
    gets any.

    `materials` and `numbers` give each of this rank's cells its material and its place in the file.
    """
    comm, worst = body.material.comm, scores.max(axis=1)
    outside = np.flatnonzero(worst > 0)
    outside = outside[np.argsort(-worst[outside])]
    cells = outside[_firsts(materials[outside])]
    points = scores[cells].argmax(axis=1)
    # The paths are rebuilt from the displacements, since nobody knows the worst beforehand.
    history = checkpoint.logged(cells, len(times))
    F = np.array(
        [body.deformation_gradients(u, cells)[np.arange(len(cells)), points] for u in history]
    )
    places = cells * len(body.material.points) + points
    F, heat = body.material.in_own_axes(F, places), heating.history(times, places)
    mine = [
        Excursion(
            int(materials[c]),
            int(numbers[c]),
            worst[c],
            body.basis.positions[c, q],
            F[:, i],
            None if heat is None else heat[:, i],
        )
        for i, (c, q) in enumerate(zip(cells, points, strict=True))
    ]
    found = [each for part in comm.gather(mine) or [] for each in part]
    found.sort(key=lambda each: (-each.score, each.cell))

    kept: list[Excursion] = []
    for index in _firsts(np.array([each.material for each in found], dtype=np.intp)):
        path = found[index]
        others = [each for each in kept if each.material == path.material]
        if len(others) < most and not any(_alike(path, other) for other in others):
            kept.append(path)
    return kept


def as_dataset(paths: list[Excursion], times: list[float]) -> Dataset:
    """The paths without their stress, since the model is not to be trusted outside its range."""
    # The first row of a heated path is what says where it has no thermal strain.
    heat = [path.temperature for path in paths if path.temperature is not None]
    times, rest = [0.0] * bool(heat) + times, np.eye(3)[None][: bool(heat)]
    F = np.concatenate([part for path in paths for part in (rest, path.F)])
    labels, unknown = np.repeat(np.arange(len(paths)), len(times)), np.full((len(F), 6), np.nan)
    temperature = np.concatenate(heat) if heat else None
    return Dataset(labels, np.tile(times, len(paths)), F, unknown, temperature=temperature)


def described(path: Excursion, materials: list[str]) -> dict[str, Any]:
    return {
        "material": materials[path.material],
        "at": path.position.tolist(),
        "range_ratio": float(path.score),
    }


def _firsts(materials: Indices) -> Indices:
    """The positions of the first few entries of each material, in order."""
    keep = np.zeros(len(materials), dtype=bool)
    for material in np.unique(materials):
        keep[np.flatnonzero(materials == material)[:_CANDIDATES]] = True
    return np.flatnonzero(keep)


def _alike(a: Excursion, b: Excursion) -> bool:
    first, second = green_strain(a.F), green_strain(b.F)
    return bool(np.linalg.norm(first - second) <= _ALIKE * np.linalg.norm(first))
