"""Datasets on disk, as CSV or HDF5. docs/reference/formats.md describes both."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.base.files import PathLike, require_file
from duhem.base.outputs import atomic_write, guard, new_hdf5, spreadsheet_text
from duhem.base.tables import MAX_BYTES, MAX_ROWS, Cells, read_sheets
from duhem.material.data.components import F_NAMES, S_NAMES
from duhem.material.data.control import UPPER, Control, Measure
from duhem.material.data.dataset import COLUMNS, Dataset
from duhem.material.data.dataset_table import parse_table
from duhem.material.data.solver_results import read_results

FORMAT = "duhem-dataset"
VERSION = 3
HDF5 = (".h5", ".hdf5")

_MOST_RESULTS = 1 << 44
"""Bytes. Another solver's file also holds its fields, which are read one at a time."""
_SHAPES = {"S": (6,)} | dict.fromkeys(("F", "free", "strain", "stress"), (3, 3))
_TYPES = {"measure": np.int64} | dict.fromkeys(("free", "solved", "logarithmic"), bool)
_FAMILIES = {
    (False, Measure.SECOND): ("F", "S"),
    (False, Measure.NOMINAL): ("F", "P"),
    (False, Measure.TRUE): ("F", "sigma"),
    (True, Measure.TRUE): ("LE", "sigma"),
    (True, Measure.CONJUGATE): ("eps", "sigma"),
}
"""The names of a table's columns, by whether its strain is logarithmic and by its stress."""


def read_dataset(
    path: PathLike, plane: str | None = None, temperature_unit: str | None = None
) -> Dataset:
    """Read a `.h5` or `.csv` dataset, or the HDF5 results of DAMASK or FANS, and check it.

    `plane` is "stress" or "strain" for a table of the components in a plane. `temperature_unit` is
    "K" or "C", for a table whose header does not say.
    """
    if plane not in (None, "stress", "strain"):
        raise InputError(f"{path}: plane is {plane!r}. Give stress or strain.")
    if Path(path).suffix.lower() not in HDF5 and _is_csv(text := require_file(path, MAX_BYTES)):
        return dataset_from(read_sheets(text)[""], text, plane, temperature_unit)
    data = _read_hdf5(path := require_file(path, _MOST_RESULTS))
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
    if control := data.control:
        prescribed = np.where(control.free, control.stress, control.strain)
        refuse(~np.isfinite(prescribed).all(axis=(1, 2)), "what is prescribed is not finite")
        kinds = zip(control.logarithmic.tolist(), control.measure.tolist(), strict=True)
        refuse(np.array([kind not in _FAMILIES for kind in kinds]), "its measures are not known")
        later = data.previous >= 0
        for flags in (control.solved, control.logarithmic):
            refuse(
                later & (flags != flags[data.previous]), "its control changes kind within a path"
            )
    if data.temperature is not None:
        refuse(~np.isfinite(data.temperature), "the temperature is not finite. Fill it in")
        refuse(data.temperature <= 0, "the temperature is not above absolute zero. Check its unit")
    if data.time is not None:
        refuse(~np.isfinite(data.time), "the time is not finite. Mend or remove the row")
        refuse(data.dt < 0, "time runs backwards. Give each history its own value of `path`")


def dataset_from(
    cells: Cells, path: Path, plane: str | None, temperature_unit: str | None
) -> Dataset:
    """The checked dataset in a grid of cells."""
    data, lines = parse_table(cells, path, plane, temperature_unit)
    _check(data, f"{path}, line", lines)
    return data


def _write_csv(data: Dataset, path: Path, extra: Mapping[str, Array]) -> None:
    labels: Any = data.path
    if labels.dtype.kind == "U":
        labels = [spreadsheet_text(label) for label in labels]
    columns = {
        "path": labels,
        "time": data.time,
        "temperature [K]": data.temperature,
        **_tensor_columns(data, path),
        "energy": data.energy,
        "dissipation": data.dissipation,
        **extra,
    }
    with atomic_write(path) as temporary:
        # Most solves need no pandas, which is slow to load.
        import pandas as pd

        table = pd.DataFrame({k: v for k, v in columns.items() if v is not None})
        table.to_csv(temporary, index=False)


def _tensor_columns(data: Dataset, path: Path) -> dict[str, Array]:
    if not data.controlled_paths:
        return dict(zip(F_NAMES + S_NAMES, [*data.F.reshape(-1, 9).T, *data.S.T], strict=True))
    control = data.controls
    kinds = set(zip(control.logarithmic.tolist(), control.measure.tolist(), strict=True))
    if len(kinds) > 1 or np.isfinite(control.strain[control.free]).any():
        raise InputError(
            f"{path}: a table cannot hold several measures, or a strain that was measured and not "
            "prescribed. Write a .h5 file."
        )
    (strain, stress), columns = _FAMILIES[kinds.pop()], {}
    for i, j in np.argwhere(UPPER | (strain == "F")):
        engineering = strain == "LE" and i != j
        columns[f"{strain}{i + 1}{j + 1}"] = (1 + engineering) * control.strain[:, i, j]
    values = control.stress if stress == "P" else np.fmax(control.stress, control.stress.mT)
    return columns | {
        f"{stress}{i + 1}{j + 1}": values[:, i, j] for i, j in np.argwhere(UPPER | (stress == "P"))
    }


def _column(group: h5py.Group, name: str, rows: int, path: Path) -> Any:
    column = group[name]
    if column.shape != (rows, *_SHAPES.get(name, ())):
        raise InputError(f"{path}: {name} has the wrong shape, {column.shape}.")
    if name != "path":
        return column[()].astype(_TYPES.get(name, float))
    return column.asstr()[()].astype(str) if h5py.check_string_dtype(column.dtype) else column[()]


def _read_hdf5(path: Path) -> Dataset:
    try:
        with h5py.File(path, "r", locking=False) as file:
            if file.attrs.get("format") != FORMAT:
                if (results := read_results(file, path)) is not None:
                    return results
                raise InputError(
                    f"{path}: not a duhem dataset, which `duhem rve` writes, nor the results of "
                    "DAMASK or FANS."
                )
            if (version := file.attrs["version"]) > VERSION:
                raise InputError(f"{path}: dataset format {version} is too new. Upgrade duhem.")
            rows = len(file["F"])
            if not 0 < rows <= MAX_ROWS:
                raise InputError(f"{path}: a dataset has 1 to {MAX_ROWS:,} rows, not {rows:,}.")
            columns: dict[str, Any] = {"time": None}
            columns |= {name: _column(file, name, rows, path) for name in COLUMNS if name in file}
            if "control" in file:
                names = Control.__dataclass_fields__
                columns["control"] = Control(
                    *(_column(file["control"], k, rows, path) for k in names)
                )
            data = Dataset(
                **columns,
                rate_independent=bool(file.attrs["rate_independent"]),
                provenance=json.loads(file.attrs["provenance"]),
                stress_unit=str(file.attrs.get("stress_unit", "")),
            )
    except InputError:
        raise
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not a whole duhem dataset or result in HDF5: {error}.") from None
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
        for name, column in vars(data.control).items() if data.control else ():
            file[f"control/{name}"] = column
        file.update(extra)
