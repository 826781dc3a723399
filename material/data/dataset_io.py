"""Datasets on disk, as CSV or HDF5. docs/reference/formats.md describes both."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.base.files import PathLike, require_file
from duhem.base.outputs import atomic_write, guard, new_hdf5, spreadsheet_text
from duhem.base.tables import MAX_BYTES, MAX_ROWS, Cells, read_sheets
from duhem.material.data.dataset import COLUMNS, Dataset
from duhem.material.data.dataset_table import F_NAMES, parse_table
from duhem.material.data.dataset_table import S_NAMES as S_NAMES

FORMAT = "duhem-dataset"
VERSION = 1

_SHAPES = {"F": (3, 3), "S": (6,)}


def read_dataset(path: PathLike) -> Dataset:
    """Read a `.h5` or `.csv` dataset and check it."""
    path = require_file(path, MAX_BYTES)
    if _is_csv(path):
        return dataset_from(read_sheets(path)[""], path)
    data = _read_hdf5(path)
    _check(data, f"{path}, row", range(1, len(data) + 1))
    return data


def require_output(path: PathLike, inputs: Iterable[PathLike]) -> None:
    """Check that a dataset can be written here, before the work that makes it."""
    _is_csv(Path(path))
    guard([path], inputs=inputs)


def write_dataset(data: Dataset, path: PathLike, **extra: Array) -> None:
    """Write a `.h5` or `.csv` dataset, whole or not at all, with any `extra` columns last."""
    write = _write_csv if _is_csv(Path(path)) else _write_hdf5
    write(data, Path(path), extra)


def _is_csv(path: Path) -> bool:
    if path.suffix.lower() not in (".csv", ".h5"):
        raise InputError(f"{path}: a dataset's name must end in .h5 or .csv.")
    return path.suffix.lower() == ".csv"


def _check(data: Dataset, source: str, places: Any) -> None:
    def refuse(bad: Any, cause: str) -> None:
        if bad.any():
            raise InputError(f"{source} {places[np.argmax(bad)]}: {cause}.")

    refuse(~np.isfinite(data.F).all(axis=(1, 2)), "F is not finite. Mend or remove the row")
    refuse(np.isinf(data.S).any(axis=1), "S is not finite. Mend or remove the row")
    refuse(
        np.linalg.det(data.F) <= 0,
        "det F is not positive. F is the deformation gradient, the identity when undeformed",
    )
    if data.time is not None:
        refuse(~np.isfinite(data.time), "the time is not finite. Mend or remove the row")
        refuse(data.dt < 0, "time runs backwards. Give each history its own value of `path`")


def dataset_from(cells: Cells, path: Path) -> Dataset:
    """The checked dataset in a grid of cells."""
    data, lines = parse_table(cells, path)
    _check(data, f"{path}, line", lines)
    return data


def _write_csv(data: Dataset, path: Path, extra: Mapping[str, Array]) -> None:
    labels: Any = data.path
    if labels.dtype.kind == "U":
        labels = [spreadsheet_text(label) for label in labels]
    columns = {
        "path": labels,
        "time": data.time,
        **dict(zip(F_NAMES, data.F.reshape(-1, 9).T, strict=True)),
        **dict(zip(S_NAMES, data.S.T, strict=True)),
        "energy": data.energy,
        "dissipation": data.dissipation,
        **extra,
    }
    with atomic_write(path) as temporary:
        table = pd.DataFrame({k: v for k, v in columns.items() if v is not None})
        table.to_csv(temporary, index=False)


def _read_hdf5(path: Path) -> Dataset:
    try:
        with h5py.File(path, "r", locking=False) as file:
            if file.attrs.get("format") != FORMAT:
                raise InputError(f"{path}: not a duhem dataset. `duhem rve` writes them.")
            if (version := file.attrs["version"]) > VERSION:
                raise InputError(f"{path}: dataset format {version} is too new. Upgrade duhem.")
            rows = len(file["F"])
            if not 0 < rows <= MAX_ROWS:
                raise InputError(f"{path}: a dataset has 1 to {MAX_ROWS:,} rows, not {rows:,}.")
            columns: dict[str, Any] = {"time": None}
            for name in COLUMNS:
                if name not in file:
                    continue
                column = file[name]
                if column.shape != (rows, *_SHAPES.get(name, ())):
                    raise InputError(f"{path}: {name} has the wrong shape, {column.shape}.")
                if name != "path":
                    columns[name] = column[()].astype(float)
                elif h5py.check_string_dtype(column.dtype):
                    columns[name] = column.asstr()[()].astype(str)
                else:
                    columns[name] = column[()]
            data = Dataset(
                **columns,
                rate_independent=bool(file.attrs["rate_independent"]),
                provenance=json.loads(file.attrs["provenance"]),
                stress_unit=str(file.attrs.get("stress_unit", "")),
            )
    except InputError:
        raise
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not a whole duhem dataset in HDF5: {error}.") from None
    return data


def _write_hdf5(data: Dataset, path: Path, extra: Mapping[str, Array]) -> None:
    with new_hdf5(path) as file:
        file.attrs.update(
            format=FORMAT,
            version=VERSION,
            rate_independent=data.rate_independent,
            provenance=json.dumps(data.provenance),
        )
        if data.stress_unit:
            file.attrs["stress_unit"] = data.stress_unit
        for name in COLUMNS:
            if (column := getattr(data, name)) is not None:
                text = column.dtype.kind == "U"
                file[name] = column.astype(h5py.string_dtype()) if text else column
        file.update(extra)
