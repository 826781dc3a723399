"""What several files must agree on to be the data of one material: the unit of stress, time and
temperature.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from duhem.base.errors import InputError
from duhem.base.files import PathLike
from duhem.base.units import UNITS, stress_factor
from duhem.material.data.coupons.coupon import Coupon
from duhem.material.data.coupons.options import SourceOptions
from duhem.material.data.dataset import SAME_TEMPERATURE, Dataset, concatenate
from duhem.material.data.dataset_io import read_dataset
from duhem.material.data.read import read_tests
from duhem.material.data.temperatures import shows_temperature
from duhem.material.hidden.counting.count import count_variables

Files = list[tuple[str, Dataset | Coupon]]
"""With the names by which messages refer to them."""

_RELAXED = 0.01
"""A stress that changes by this share of the largest, while F is held, depends on time."""


def unit_of(item: Dataset | Coupon) -> str:
    return item.unit if isinstance(item, Coupon) else item.stress_unit


def stress_unit(files: Files) -> str:
    """The first that is known."""
    return next((unit for _, item in files if (unit := unit_of(item)) in UNITS["stress"]), "")


def pooled(files: Files, columns: Mapping[str, str] | None) -> Files:
    """The same files, fit to be learned from together. `columns` is the option of that name.

    Datasets are converted to `stress_unit`. Coupon tests keep their own until they become paths.
    """
    for _, item in files:
        if isinstance(item, Coupon) and item.doubt:
            raise InputError(item.doubt)
    _refuse_unclear_units(files)
    unit, timeless = stress_unit(files), [name for name, item in files if item.time is None]
    agreed: Files = []
    for name, item in _with_temperatures(files):
        if isinstance(item, Dataset):
            item = item.in_unit(unit, name)
            if timeless and item.time is not None and not item.rate_independent:
                _refuse_rate(name, item, timeless[0])
                item = replace(item, rate_independent=True)
        elif timeless and item.time is not None and columns and "time" not in columns:
            # Nobody asked for its time.
            item = replace(item, time=None)
        agreed.append((name, item))
    return agreed


def read_joined(path: PathLike, **options: Any) -> Dataset:
    """A dataset, or all the tests of a TOML list as one. It takes `read_dataset`'s options."""
    if Path(path).suffix.lower() != ".toml":
        return read_dataset(path, **options)
    tests = read_tests(
        path, SourceOptions.parse({k: v for k, v in options.items() if v}, "options")
    )
    files = pooled([(test.name, test.item) for test in tests], None)
    unit = stress_unit(files)
    parts = [item.dataset(unit) if isinstance(item, Coupon) else item for _, item in files]
    if any(part.time is None for part in parts) and not all(
        p.time is None or p.rate_independent for p in parts
    ):
        raise InputError(
            f"{path}: only some of its tests have time. Give all a time column, or none."
        )
    return replace(concatenate(parts), stress_unit=unit)


def _with_temperatures(files: Files) -> Files:
    """Files without a temperature are taken to be at that of the others, if those have only one."""
    stated = [np.ravel(item.temperature) for _, item in files if item.temperature is not None]
    if not stated or np.ptp(known := np.concatenate(stated)) <= SAME_TEMPERATURE:
        return files
    starts = [values[0] for values in stated]
    if (
        len(stated) < len(files)
        and np.ptp(starts) <= SAME_TEMPERATURE
        and not any(isinstance(item, Dataset) and shows_temperature(item) for _, item in files)
    ):
        return [(name, replace(item, temperature=None)) for name, item in files]
    for name, item in files:
        if item.temperature is None:
            raise InputError(
                f"{name}: it has no temperature, and the other data goes from {known.min():g} to "
                f"{known.max():g} K. Add a column, or give its `temperature` in a TOML list."
            )
    return [(name, _within_its_sweep(item)) for name, item in files]


def _within_its_sweep(item: Dataset | Coupon) -> Dataset | Coupon:
    """Beyond its frequencies, a sweep's relaxation is a guess, and other sweeps know better."""
    if isinstance(item, Dataset) or item.sweep is None or item.time is None:
        return item
    # A sweep of less than a decade keeps its middle.
    covered = item.sweep.covers(item.time) | (np.arange(len(item)) == len(item) // 2)
    item = replace(item, stress=np.where(covered, item.stress, np.nan))
    return item.take(np.arange(np.flatnonzero(covered)[-1] + 1))


def _refuse_unclear_units(files: Files) -> None:
    stated = [(name, unit) for name, item in files if (unit := unit_of(item))]
    bare = [name for name, item in files if not unit_of(item)]
    for name, unit in stated[1:]:
        if stress_factor(name, unit, stated[0][1]) != 1 and bare:
            raise InputError(
                f"{bare[0]}: its stress has no unit, while that of {stated[0][0]} is in "
                f"{stated[0][1]} and that of {name} in {unit}. State its unit in its header, as in "
                f"[{unit}], or give the others in one unit."
            )


def _refuse_rate(name: str, data: Dataset, timeless: str) -> None:
    """A file without time says that the material ignores it. This one must not show otherwise."""
    held = (data.previous >= 0) & (data.F[data.previous] == data.F).all(axis=(1, 2))
    change = np.nan_to_num(data.S - data.S[data.previous])
    drift = max(np.abs(change[rows][held[rows]].sum(axis=0)).max() for rows in data.paths)
    largest = np.nanmax(np.abs(data.S), initial=0)
    try:
        depends = drift > _RELAXED * largest or count_variables(data).rate_dependent
    except InputError:
        depends = False
    if depends:
        raise InputError(
            f"{timeless} has no time, which says that the material is rate-independent, but the "
            f"stress in {name} depends on rate. Give both a time column, or neither."
        )
