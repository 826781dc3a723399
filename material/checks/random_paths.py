"""Seeded random paths that probe a material in every direction of its range."""

from dataclasses import replace
from functools import partial

import numpy as np

from duhem.material.contract import Material
from duhem.material.data.dataset import Dataset
from duhem.material.data.heating import Heating
from duhem.material.data.scales import Range
from duhem.material.driving.mixed_control import expansion_of
from duhem.material.tensors import deviator, log_strain, norm, stretch


def random_paths(covered: Range, reach: float, paths: int, steps: int, seed: int) -> Dataset:
    """Paths that turn, reverse and pause, with no stress.

    Shape, volume and rate each go out to at most `reach` times their range. The first path goes
    all the way in shape.
    """
    rng = np.random.default_rng(seed)
    clock = np.tile(np.arange(1, steps + 1) / steps, (paths, 1))
    pause = rng.uniform(0, 0.2, (paths, 1)) * (np.arange(paths)[:, None] % 2)
    clock = (clock - np.clip(clock - rng.uniform(0.1, 0.7, (paths, 1)), 0, pause)) / (1 - pause)
    size = (paths, 1, 10)
    waves = rng.normal(size=size) * np.sin(2 * np.pi * rng.uniform(0.3, 2, size) * clock[..., None])
    shape, volume = waves[..., :9].reshape(paths, steps, 3, 3), waves[..., 9]
    shape = deviator(shape + shape.mT)
    shape *= (reach * covered.shape * np.geomspace(1, 0.1, paths) / norm(shape).max(axis=1))[
        :, None, None, None
    ]
    volume *= reach * rng.uniform(0.1, 1, (paths, 1)) / np.abs(volume).max(axis=1, keepdims=True)
    volume *= np.where(volume > 0, covered.expansion, -covered.compression)
    strain = shape + volume[..., None, None] * np.eye(3) / 3

    largest = norm(np.diff(strain, axis=1, prepend=0.0)).max(axis=1)
    shortest = largest / (reach * covered.rate)
    longest = np.maximum(shortest, reach * covered.duration / steps)
    dt = np.exp(rng.uniform(np.log(shortest), np.log(longest)))
    return Dataset(
        path=np.repeat(np.arange(paths), steps),
        time=(dt[:, None] * np.arange(1.0, steps + 1)).ravel(),
        F=stretch(strain).reshape(-1, 3, 3),
        S=np.full((paths * steps, 6), np.nan),
    )


def with_heating(data: Dataset, material: Material, low: float, high: float, seed: int) -> Dataset:
    """The same paths in cycles of temperature between these two, on top of the free expansion."""
    heating = Heating([low, high], False, seed, partial(expansion_of, material))
    parts = [heating.along(data.F[rows], number) for number, rows in enumerate(data.paths)]
    F, temperature = map(np.concatenate, zip(*parts, strict=True))
    return replace(data, F=stretch(log_strain(F)), temperature=temperature)


def heated_in_turns(data: Dataset) -> Dataset:
    """Each step in two: the temperature changes in no time and with no strain, and then F does."""
    rows = np.repeat(np.arange(len(data)), 2)
    twice, first = data.rows(rows), data.previous < 0
    twice.F[::2] = np.where(first[:, None, None], np.eye(3), data.F[data.previous])
    if twice.time is not None:
        twice.time[::2] = np.where(first, 0, twice.time[1::2][data.previous])
    return twice


def refined(data: Dataset, parts: int) -> Dataset:
    """Each step of rotation-free paths in equal parts. Every `parts`-th row is an original."""
    shares = np.arange(1, parts + 1) / parts
    end = log_strain(data.F)
    start = np.where(data.previous[:, None, None] < 0, 0, end[data.previous])
    strain = start[:, None] + shares[:, None, None] * (end - start)[:, None]
    time = None if data.time is None else data.time[:, None] - data.dt[:, None] * (1 - shares)
    heat = data.temperature
    if heat is not None:
        rise = np.where(data.previous < 0, 0, heat - heat[data.previous])
        heat = (heat[:, None] - rise[:, None] * (1 - shares)).ravel()
    return replace(
        data,
        temperature=heat,
        path=np.repeat(data.path, parts),
        time=None if time is None else time.ravel(),
        F=stretch(strain).reshape(-1, 3, 3),
        S=np.full((len(data) * parts, 6), np.nan),
    )
