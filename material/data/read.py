"""Reading data of any kind: a dataset, a coupon test, or a list of such files."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from duhem.base.errors import InputError
from duhem.base.files import PathLike
from duhem.base.settings import Settings, read_toml, suggestion
from duhem.base.tables import Cells, read_sheets
from duhem.material.data.coupons.coupon import Coupon
from duhem.material.data.coupons.curve_table import find_table, only_sheet
from duhem.material.data.coupons.options import CouponOptions, SourceOptions
from duhem.material.data.coupons.reading import read_coupons
from duhem.material.data.dataset import Dataset
from duhem.material.data.dataset_io import HDF5, dataset_from, read_dataset
from duhem.material.data.dataset_table import header_line

_OFF_TARGET = 10.0
"""Kelvin. A specimen may miss the temperature that was set for it by this much."""


@dataclass(frozen=True)
class Test:
    """A dataset or a coupon test, and the options that hold for it."""

    __test__ = False

    name: str
    item: Dataset | Coupon
    options: SourceOptions


class _Listed(SourceOptions):
    file: str


class _List(Settings):
    test: list[dict[str, Any]] = Field(min_length=1, max_length=10_000)


def read_data(path: PathLike, **options: Any) -> Dataset | Coupon | list[Dataset | Coupon]:
    """A dataset, if the file is HDF5 or a table of tensors, and else a coupon test.

    A TOML list of tests gives a list, and so does a file that holds several modes or two sides.
    The options are those of `CouponOptions`. Only `plane` and those of temperature apply to a
    dataset, unless `columns` names columns of its own.
    """
    CouponOptions.parse(options, "options")
    items = [test.item for test in read_tests(path, SourceOptions.parse(options, "options"))]
    return items if len(items) > 1 or _is_list(path) else items[0]


def read_tests(path: PathLike, options: SourceOptions) -> list[Test]:
    """All that a file holds or lists. A listed test's own options override these."""
    if not _is_list(path):
        return [Test(str(path), item, options) for item in _read(Path(path), options)]
    table, tests = read_toml(path), []
    shared = {key: value for key, value in table.items() if key != "test"}
    given = options.model_dump(exclude_unset=True)
    given |= SourceOptions.parse(shared, str(path)).model_dump(exclude_unset=True)
    for number, entry in enumerate(_List.parse({"test": table.get("test")}, str(path)).test, 1):
        own = _Listed.parse(given | entry, source := f"{path}, test {number}")
        if _is_list(file := Path(path).parent / own.file):
            raise InputError(f"{source}: {own.file} is a list itself. Name its tests here.")
        tests += [Test(str(file), item, own) for item in _read(file, own)]
    return [replace(test, item=_with_unit(test, options)) for test in tests]


def _is_list(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".toml"


def _with_unit(test: Test, options: SourceOptions) -> Dataset | Coupon:
    """The unit that the list gives for a test whose file states none."""
    item, unit = test.item, test.options.stress_unit
    if unit is None or unit == options.stress_unit:
        return item
    return with_default_unit(item, unit)


def with_default_unit(item: Dataset | Coupon, unit: str) -> Dataset | Coupon:
    """With this unit of stress, unless it states its own."""
    if isinstance(item, Coupon):
        return replace(item, unit=item.unit or unit)
    return replace(item, stress_unit=item.stress_unit or unit)


def at_temperature(
    item: Dataset | Coupon, temperature: float | None, source: object
) -> Dataset | Coupon:
    """With this temperature, unless it states its own. Then they must agree."""
    if temperature is None:
        return item
    if item.temperature is None:
        if isinstance(item, Coupon):
            return replace(item, temperature=temperature)
        return replace(item, temperature=np.full(len(item), temperature))
    if abs((own := float(np.median(item.temperature))) - temperature) > _OFF_TARGET:
        raise InputError(
            f"{source}: it states a temperature of {own:g} K, and is given {temperature:g} K. That "
            "option is in kelvin, and for files that state none. Drop it."
        )
    return item


def _read(path: Path, settings: CouponOptions) -> list[Dataset | Coupon]:
    return [at_temperature(item, settings.temperature, path) for item in _items(path, settings)]


def _items(path: Path, settings: CouponOptions) -> list[Dataset | Coupon]:
    if path.suffix.lower() in HDF5:
        return [read_dataset(path)]
    sheets = read_sheets(path)
    if (sheet := settings.sheet) is not None and "" not in sheets:
        if sheet not in sheets:
            raise InputError(f"{path}: it has no sheet {sheet!r}. {suggestion(sheet, sheets)}")
        sheets = {sheet: sheets[sheet]}
    columns = (settings.columns or {}).items()
    picked = {name for role, name in columns if name.lower() != "none" and role != "temperature"}
    numbered = bool(picked) and all(name.isdigit() for name in picked)

    def is_dataset(cells: Cells) -> bool:
        line = header_line(cells, one_strain=not (settings.strain or settings.mode), of_F=numbered)
        return line is not None and not (picked and picked <= set(cells.loc[line]))

    if datasets := [name for name, cells in sheets.items() if is_dataset(cells)]:
        return [
            dataset_from(
                sheets[only_sheet(path, datasets)], path, settings.plane, settings.temperature_unit
            )
        ]
    return [*read_coupons(path, find_table(path, sheets, numbered), settings)]
