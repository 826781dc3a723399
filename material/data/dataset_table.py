"""A dataset as a table of text: which columns it has, and what they mean."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.base.settings import suggestion
from duhem.base.tables import Cells, numbers, refuse_long
from duhem.base.units import UNITS, are_units, known_unit, stress_factor
from duhem.material.data.dataset import Dataset
from duhem.material.data.dataset_paths import (
    labels,
    on_own_clocks,
    refuse_false_paths,
    refuse_totals,
)
from duhem.material.tensors import PAIRS

F_NAMES = [f"F{i}{j}" for i in "123" for j in "123"]
S_NAMES = [f"S{i + 1}{j + 1}" for i, j in PAIRS]
STRESS_HINT = (
    "S11 to S23 are the second Piola-Kirchhoff stress, and no other can be read so far. Convert "
    "the values of any other: S = F⁻¹ P from the first Piola-Kirchhoff stress, and "
    "S = det(F) F⁻¹ σ F⁻ᵀ from the Cauchy stress. New names alone would make them wrong."
)
_STRAIN_HINT = (
    "F11 to F33 are the deformation gradient, and no strain can be read so far. Convert its "
    "values: new names alone would make them wrong."
)
_SCALARS = ["path", "time", "energy", "dissipation"]
_NAMES = [*_SCALARS, *F_NAMES, *S_NAMES, "stress"]
"""The last is what `predict` adds for a coupon test. It is not read."""
_UNIT = r"\s*(\[.*]|\(.*\))$"
_REMARK = "(?i)remark|comment|note"
_COMPONENT = r"(?i)[1-3]\D?[1-3]|[xyz]{2}"
_OTHER_STRESS = r"(?i)(?:p|pk1?|t|sig|sigma|σ|tau|cauchy|\w*stress)[ _.]*(?:[1-3]\D?[1-3]|[xyz]{2})"
_OTHER_MEASURE = r"(?i)cauchy(?!.green)|(?:first|1st).piola|\bpk1\b|(?:true|nominal|eng\w*).stress"
_HEADER_WITHIN = 200


def header_line(cells: Cells) -> int | None:
    """The line that names a component of F, if there is one."""
    for line, row in cells.head(_HEADER_WITHIN).fillna("").iterrows():
        if any(re.sub(_UNIT, "", cell).upper().lstrip("# ") in F_NAMES for cell in row):
            return int(line)
    return None


def parse_table(cells: Cells, path: Path) -> tuple[Dataset, Any]:
    """The dataset in a grid of cells, and the line of each row."""
    table, units = _table(cells, path)
    optional = [*S_NAMES, "energy", "dissipation"]
    columns = {name: table[name] for name in table if name not in ("path", "stress")}
    values = numbers(columns, path, optional)
    refuse_totals(table, values, path)
    unit = _convert(values, units, path)

    def stacked(names: list[str], absent: Any) -> Array:
        parts = zip(names, absent, strict=True)
        return np.stack([values.get(name, np.full(len(table), x)) for name, x in parts], axis=1)

    data = Dataset(
        path=labels(table, path),
        time=values.get("time"),
        F=stacked(F_NAMES, np.eye(3).flat).reshape(-1, 3, 3),
        S=stacked(S_NAMES, [np.nan] * 6),
        energy=values.get("energy"),
        dissipation=values.get("dissipation"),
        stress_unit=unit,
    )
    refuse_false_paths(data, table, path)
    _refuse_free_faces(data, table, path)
    return replace(data, time=on_own_clocks(data)), table.index


def _table(cells: Cells, path: Path) -> tuple[Cells, dict[str, str]]:
    """The known columns under their names, without the titles above them, and their units."""
    if (line := header_line(cells)) is None:
        raise InputError(
            f"{path}: the header {','.join(cells.iloc[0].dropna())!r:.100} has no column F11 to "
            f"F33. {_STRAIN_HINT} {STRESS_HINT}"
        )
    table = cells.loc[line:]
    table = table.loc[:, table.to_numpy().astype(bool).any(axis=0)]
    header = list(table.iloc[0].fillna(""))
    table.columns = _column_names(header, path)
    brackets = (re.search(_UNIT, cell) for cell in header)
    units = {name: found[1] for name, found in zip(table, brackets, strict=True) if found}
    table = table.loc[:, table.columns.isin(_NAMES)].iloc[1:]
    if len(table) and are_units(row := table.iloc[0].drop("path", errors="ignore").dropna()):
        units |= {name: cell for name, cell in row.items() if cell.strip("[(-)] ")}
        table = table.iloc[1:]
    if not len(table):
        raise InputError(f"{path}: it has a header and no rows. Check the export.")
    refuse_long(path, len(table))
    # An empty cell has a meaning, so a row that was cut short cannot be filled up with them.
    if (short := table.isna().any(axis=1)).any():
        raise InputError(f"{path}, line {short.idxmax()}: it has fewer cells than the header.")
    if set(S_NAMES) & set(table):
        _refuse_other_measure(cells.loc[:line].iloc[:-1], units, line, path)
    return table, units


def _column_names(header: list[str], path: Path) -> list[str]:
    known = {name.casefold(): name for name in _NAMES}
    names = [known.get(re.sub(_UNIT, "", cell).casefold().lstrip("# "), cell) for cell in header]
    if "" in names:
        raise InputError(f"{path}: a column has values but no name. Name it, or remove it.")
    for name in names:
        # An absent column has a meaning, so one that may be a misnamed one cannot be passed over.
        spare = {"path", "time"} <= set(names) and not re.search(_COMPONENT, name)
        if name not in _NAMES and not spare and not re.match(_REMARK, name):
            raise InputError(f"{path}: unknown column {name!r:.40}{_hint(name)}")
        if name in _NAMES and names.count(name) > 1:
            raise InputError(f"{path}: there are two columns named {name}. Remove one.")
    return names


def _hint(name: str) -> str:
    """What to do about an unknown column. No component is offered in place of another tensor's."""
    stem = re.sub(_UNIT, "", name)
    if re.fullmatch(_OTHER_STRESS, stem) or re.search(r"(?i)stress|sig|cauchy|piola", stem):
        return f", which seems to be a stress. {STRESS_HINT} Then remove this column."
    if re.match(r"(?i)[ln]e\W?\d", stem):
        return (
            ", which seems to be Abaqus's strain. The S beside that is the Cauchy stress. "
            f"{STRESS_HINT} Then remove this column."
        )
    cause = ", which may be a misnamed one that would count as absent. "
    if re.search(_COMPONENT, stem) or re.fullmatch(r"(?i)[a-z]\W?\d|.*(strain|stretch).*", stem):
        return f"{cause}Remove it if it is not needed. {_STRAIN_HINT} {STRESS_HINT}"
    return f"{cause}Rename or remove it. {suggestion(name, _SCALARS)}"


def _refuse_other_measure(titles: Cells, units: dict[str, str], header: int, path: Path) -> None:
    texts = [(line, " ".join(row.dropna()).strip()) for line, row in titles.iterrows()]
    for name in units.keys() & S_NAMES:
        texts.append((header, f"{name} {units[name].strip('[]()')} stress"))
    for line, text in texts:
        if re.search(_OTHER_MEASURE, text) and not re.search(r"(?i)(?:second|2nd).p|pk2", text):
            raise InputError(
                f"{path}, line {line}: it says {text!r:.80}. {STRESS_HINT} Then mend that line."
            )


def _convert(values: dict[str, Array], stated: dict[str, str], path: Path) -> str:
    """Bring the time to seconds and all stresses to one unit, which is returned."""
    units = {name: known_unit(text) for name, text in stated.items()}
    if "time" in values:
        values["time"] = values["time"] * UNITS["time"].get(units.get("time") or "", 1)
    for name in F_NAMES:
        if UNITS["strain"].get(units.get(name) or "-") != 1:
            raise InputError(
                f"{path}: {name} is in {stated[name]}, but the deformation gradient has no unit, "
                "and is the identity when undeformed. Convert its values."
            )
    stresses = {
        name: unit
        for name in (*S_NAMES, "energy", "dissipation")
        if (unit := units.get(name) or "") in UNITS["stress"]
    }
    first = next(iter(stresses.values()), "")
    for name, unit in stresses.items():
        values[name] = values[name] * stress_factor(path, unit, first)
    return first


def _refuse_free_faces(data: Dataset, table: Cells, path: Path) -> None:
    """A normal stress of zero marks a free face, which an absent stretch of 1 would hold still."""
    absent = {axis: f"{axis + 1}" * 2 for axis in range(3) if F_NAMES[4 * axis] not in table}
    for rows in data.paths if absent else ():
        F, S = data.F[rows], data.S[rows]
        # Where the volume stays, as in shear, holding the face changes next to nothing.
        if np.abs(np.linalg.det(F) - 1).max() <= 0.01 * np.abs(F - np.eye(3)).max():
            continue
        size = np.abs(np.nan_to_num(S)).max(axis=0)
        for axis, index in absent.items():
            if np.isnan(S[:, axis]).all() or size[axis] >= 1e-3 * size.max():
                continue
            raise InputError(
                f"{path}, line {table.index[rows[0]]}: S{index} is zero along this path, as on a "
                f"free face, but there is no F{index}, which would count as 1 and hold that face "
                f"still. Add the column F{index}. If the volume stays, it makes det F = 1."
            )
