"""Reading a file of either kind: a dataset, or a coupon test."""

from pathlib import Path
from typing import Any

from duhem.base.errors import InputError
from duhem.base.files import PathLike
from duhem.base.settings import suggestion
from duhem.base.tables import read_sheets
from duhem.material.data.coupons.coupon import Coupon
from duhem.material.data.coupons.curve_table import find_table, only_sheet
from duhem.material.data.coupons.options import CouponOptions
from duhem.material.data.coupons.reading import read_coupon
from duhem.material.data.dataset import Dataset
from duhem.material.data.dataset_io import dataset_from, read_dataset
from duhem.material.data.dataset_table import header_line


def read_data(path: PathLike, **options: Any) -> Dataset | Coupon:
    """A dataset, if the file is HDF5 or has any of F11 to F33, and else a coupon test.

    The options are those of `CouponOptions`. They leave a dataset alone, unless `columns` names
    columns of its own.
    """
    path, settings = Path(path), CouponOptions.parse(options, "options")
    if path.suffix.lower() == ".h5":
        return read_dataset(path)
    sheets = read_sheets(path)
    if (sheet := settings.sheet) is not None and "" not in sheets:
        if sheet not in sheets:
            raise InputError(f"{path}: it has no sheet {sheet!r}. {suggestion(sheet, sheets)}")
        sheets = {sheet: sheets[sheet]}
    picked = {name for name in (settings.columns or {}).values() if name.lower() != "none"}
    datasets = [
        name
        for name, cells in sheets.items()
        if (line := header_line(cells)) is not None
        and not (picked and picked <= set(cells.loc[line]))
    ]
    if datasets:
        return dataset_from(sheets[only_sheet(path, datasets)], path)
    numbered = bool(picked) and all(name.isdigit() for name in picked)
    return read_coupon(path, find_table(path, sheets, numbered), settings)
