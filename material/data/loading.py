"""Seeded families of cyclic loading paths."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.spatial.transform import Rotation

from duhem.base.arrays import Array, Flags
from duhem.base.errors import InputError
from duhem.base.settings import Settings
from duhem.base.tables import MAX_ROWS
from duhem.material.contract import ROOM_TEMPERATURE, Material, held_at, needs_temperature
from duhem.material.data.heating import Heating
from duhem.material.tensors import PAIRS, cauchy, deviator, log_strain, norm, stretch, trace

Family = Literal["mixed", "uniaxial", "shear", "multiaxial", "turning", "stretch"]

_MIX: tuple[Family, ...] = ("uniaxial", "multiaxial", "shear", "multiaxial")
_GOLDEN = (np.sqrt(5) - 1) / 2
_LEGS, _SHORT_SHARE = 16, 0.5
_TRIAXIALITY = 2.0
"""The ratio of pressure to von Mises stress that multiaxial paths reach: a deep notch's."""
_YIELDED = 0.95
"""The share of its elastic pressure below which a material has yielded in volume."""


class Loading(Settings):
    """The `[loading]` table of an RVE case."""

    family: Family = "mixed"
    paths: int = Field(64, ge=1)
    steps: int = Field(200, ge=1)
    amplitude: float = Field(0.01, gt=0, le=2)
    """The largest logarithmic strain component. Paths spread below it."""
    volume: float | None = Field(None, ge=0, le=2)
    """The largest |ln J| of multiaxial paths. By default it suits the materials."""
    rates: tuple[Annotated[float, Field(gt=0)], Annotated[float, Field(gt=0)]] = (1e-3, 1.0)
    """The range of the paths' peak strain rates."""
    seed: int = Field(0, ge=0)
    temperatures: list[Annotated[float, Field(gt=0)]] | None = Field(
        None, min_length=1, max_length=200
    )
    """In kelvin. The paths spread from the lowest to the highest, and most of them change it."""
    isothermal: bool = False
    """Whether each path stays at one of the `temperatures` instead."""

    @model_validator(mode="after")
    def _fits_a_dataset(self) -> Self:
        if self.paths * (self.steps + 1) > MAX_ROWS:
            raise ValueError(f"paths × steps is past the limit of {MAX_ROWS:,} rows")
        if self.isothermal and not self.temperatures:
            raise ValueError("isothermal paths need their temperatures. Add them")
        return self


@dataclass(frozen=True)
class LoadPath:
    """A history of mixed control, from the undeformed state at time zero."""

    time: Array
    """(steps,) the time at the end of each step."""
    F: Array
    """(steps, 3, 3) the deformation gradient; only a first guess where `free` is set."""
    free: Flags
    """(3, 3) the entries of F that are solved for, so that P has its values there."""
    P: Array | float = 0.0
    """(steps, 3, 3) the first Piola-Kirchhoff stress, which is read where `free` is set."""
    temperature: Array | None = None
    """(steps,) in kelvin. There is no thermal strain at the first."""

    @property
    def has_long_hold(self) -> bool:
        """Whether F all but stands still for a third of the time, or in an unusually long step."""
        dt = np.diff(self.time, prepend=0.0)
        moves = norm(np.diff(self.F, axis=0, prepend=np.eye(3)[None]))
        held = moves < 0.02 * dt * moves.sum() / (self.time[-1] or 1.0)
        long = dt > 4 * np.minimum.accumulate(np.where(moves > 0, dt, np.inf))
        return bool(dt[held].sum() > self.time[-1] / 3 or (held & long).any())


def no_expansion(temperature: float) -> Array:
    return np.zeros((3, 3))


def load_paths(
    loading: Loading,
    materials: Iterable[Material],
    porosity: float = 0.0,
    expansion: Callable[[float], Array] = no_expansion,
) -> list[LoadPath]:
    """The paths of `loading` for a cell made of `materials`, with this share of pores.

    A path depends on the seed and its own number, and not on how many paths there are. Its strain
    comes on top of the free thermal strain, which is `expansion` per kelvin at each temperature.
    """
    materials = list(materials)
    if not loading.temperatures and any(map(needs_temperature, materials)):
        raise InputError(
            "A material depends on temperature, and the loading has none. Give it `temperatures`, "
            "as [293.15, 600.0] for that range."
        )
    middle = float(np.mean(loading.temperatures or ROOM_TEMPERATURE))
    materials = [held_at(material, middle) for material in materials]
    volume = loading.volume
    if volume is None:
        volume = min(_volume_amplitude(material, loading) for material in materials)
        # Pores let a cell yield under pressure alone. The paths must not close them.
        volume = max(volume, min(loading.amplitude, porosity / 4))
    holds = not all(material.rate_independent for material in materials)
    paths = [_path(loading, number, volume, holds) for number in range(loading.paths)]
    if not loading.temperatures:
        return paths
    heating = Heating(loading.temperatures, loading.isothermal, loading.seed, expansion)
    heated = [heating.along(path.F, number) for number, path in enumerate(paths)]
    return [replace(path, F=F, temperature=T) for path, (F, T) in zip(paths, heated, strict=True)]


def _volume_amplitude(material: Material, loading: Loading) -> float:
    """The volume strain at which pressure is in proportion to the deviatoric stress, or one that
    is well past where the material yields under pressure alone.

    Volume strains as large as the others would bury a metal or a rubber under pressure.
    """
    small = 1e-5
    F = stretch(np.stack([np.diag([1, -0.5, -0.5]) * loading.amplitude, np.eye(3) * small / 3]))
    dt = loading.amplitude / max(loading.rates)
    sheared, swollen = cauchy(F, material.update(F, material.initial_state(2), dt, False).S)
    von_mises, bulk = np.sqrt(1.5) * norm(deviator(sheared)), trace(swollen) / (3 * small)
    if von_mises <= 0 or bulk <= 0:
        return loading.amplitude
    sizes = loading.amplitude * np.outer(np.geomspace(0.02, 1, 30), [1, -1]).ravel()
    F = stretch(sizes[:, None, None] * np.eye(3) / 3)
    step = material.update(F, material.initial_state(len(F)), dt, False)
    yielded = (step.dissipation > 0) & (trace(step.P @ F.mT) / (3 * bulk * sizes) < _YIELDED)
    past = 1.5 * abs(sizes[yielded.argmax()]) if yielded.any() else 0
    return float(min(loading.amplitude, max(_TRIAXIALITY * von_mises / bulk, past)))


def _path(loading: Loading, number: int, volume: float, holds: bool) -> LoadPath:
    rng = np.random.default_rng([loading.seed, number])
    mixed = loading.family == "mixed"
    family = _MIX[number % len(_MIX)] if mixed else loading.family
    # A low-discrepancy sequence spreads even a few paths evenly; the first is the largest.
    amplitude = loading.amplitude * (1 - 0.8 * (number * _GOLDEN % 1))
    clock = np.arange(1, loading.steps + 1) / loading.steps
    if holds and family != "stretch" and rng.random() < 0.5:
        start, length = rng.uniform(0.15, 0.6), rng.uniform(0.1, 0.25)
        clock = (clock - np.clip(clock - start, 0, length)) / (1 - length)

    free = np.zeros((3, 3), dtype=bool)
    F = np.tile(np.eye(3), (loading.steps, 1, 1))
    if family == "uniaxial":
        axis = rng.integers(3)
        strain = amplitude * _cycles(rng, clock)
        F = stretch(strain[:, None, None] * np.diag(np.where(np.arange(3) == axis, 1, -0.5)))
        free = np.diag(np.arange(3) != axis)
    elif family == "shear":
        i, j = rng.permutation(PAIRS[rng.integers(3, 6)])
        F[:, i, j] = 2 * np.sinh(amplitude * _cycles(rng, clock))
        if mixed:
            # A cell's own planes are special: a band of voxels slides along them most easily.
            turn = Rotation.random(rng=rng).as_matrix()
            F = np.eye(3) + turn @ (F - np.eye(3)) @ turn.T
    elif family == "stretch":
        waves = np.sin(2 * np.pi * rng.uniform(1, 3, 3) * clock[:, None]) @ rng.uniform(-1, 1, 3)
        F[:, 0, 0] -= np.expm1(-amplitude) * _peak(waves)
    else:
        if family == "turning":
            shape = _polygon(rng, clock)
        else:
            shape = np.stack([_cycles(rng, clock) * rng.normal() for _ in range(9)], axis=1)
        shape = deviator(shape.reshape(-1, 3, 3) + shape.reshape(-1, 3, 3).mT)
        swelling = volume * rng.uniform(0.3, 1) * _cycles(rng, clock)
        strain = _peak(shape) * amplitude + swelling[:, None, None] * np.eye(3) / 3
        F = stretch(strain * min(1, loading.amplitude / max(np.abs(strain).max(), 1e-300)))

    rate = np.exp(rng.uniform(*np.sort(np.log(loading.rates))))
    largest = np.abs(np.diff(log_strain(F), axis=0, prepend=0.0)).max()
    return LoadPath(np.arange(1, loading.steps + 1) * (largest or amplitude) / rate, F, free)


def _cycles(rng: np.random.Generator, clock: Array) -> Array:
    """One to two and a half cycles from zero, peaking at ±1, that drift, grow or fade."""
    phase = 2 * np.pi * rng.uniform(1, 2.5) * clock
    wave = np.sin(phase) if rng.random() < 0.5 else np.arcsin(np.sin(phase)) * 2 / np.pi
    signal = wave * np.exp(rng.uniform(-1, 1) * clock) + rng.uniform(-1, 1) * clock
    return _peak(signal * rng.choice([-1.0, 1.0]))


def _polygon(rng: np.random.Generator, clock: Array) -> Array:
    """(steps, 9) straight legs in random directions. Short ones unload, or probe the yield surface
    around a stress that the long ones have reached."""
    corners = [np.zeros(9)]
    for _ in range(_LEGS):
        fresh = rng.normal(size=9)
        short = rng.random() < _SHORT_SHARE
        corners.append(corners[-1] + fresh * rng.uniform(0.15, 0.5) if short else fresh)
    # Short legs get more than their share of the steps.
    ends = np.cumsum([0, *np.sqrt(np.linalg.norm(np.diff(corners, axis=0), axis=1))])
    return np.transpose([np.interp(clock * ends[-1], ends, x) for x in np.transpose(corners)])


def _peak(values: Array) -> Array:
    return np.asarray(values / max(np.abs(values).max(), 1e-300))
