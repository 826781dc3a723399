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
from duhem.base.units import UNITS, are_units, degrees_in, kelvin, known_unit, stress_factor
from duhem.material.data.components import (
    HINT,
    S_NAMES,
    STRAINS,
    STRESSES,
    component,
    family,
    from_mtest,
    tensors_of,
)
from duhem.material.data.coupons.legend import legend
from duhem.material.data.dataset import Dataset
from duhem.material.data.dataset_paths import (
    labels,
    on_own_clocks,
    refuse_false_paths,
    refuse_totals,
)
from duhem.material.data.tensor_table import with_tensors

_SCALARS = ["path", "time", "energy", "dissipation", "temperature"]
_UNREAD = ["stress", "stress2", "strain", "strain2", "step", "increment"]
"""What `predict` adds for a coupon test, and the counters of other codes."""
_UNIT = r"\s*(\[.*]|\(.*\))$"
_WARMTH = r"(?i)(?:t|temp\w*\.?)[\s_/(\[,]+(?:in )?\S+$"
_REMARK = "(?i)remark|comment|note"
_COMPONENT = r"(?i)[1-3]\D?[1-3]|[xyz]{2}"
_OTHER_MEASURE = r"(?i)cauchy(?!.green)|(?:first|1st).piola|\bpk1\b|(?:true|nominal|eng\w*).stress"
_HEADER_WITHIN, _MOST_DESCRIBED = 200, 500


def header_line(cells: Cells, one_strain: bool = True, of_F: bool = False) -> int | None:
    """The line that names the components of a tensor, if there is one.

    That takes one of F, or else two strains or two stresses, since one of each is a coupon test.
    With `one_strain`, that may stand beside the two stresses. `of_F` asks for F.
    """
    for line, row in _described(cells)[0].head(_HEADER_WITHIN).fillna("").iterrows():
        names = [family(component(_stem(cell)) or "") for cell in row]
        strains, stresses = (sum(name in group for name in names) for group in (STRAINS, STRESSES))
        if "F" in names or (not of_F and (strains > 1 or (stresses > 1 and strains <= one_strain))):
            return int(line)
    return None


def _stem(cell: str) -> str:
    return re.sub(_UNIT, "", cell).lstrip("# ")


def _described(cells: Cells) -> tuple[Cells, dict[str, float]]:
    """With a header in place of the list of columns that MTest writes, and the factors on those."""
    head = cells.head(_MOST_DESCRIBED).fillna("")
    if not head.iloc[:1].apply(" ".join, axis=1).str.match("# first column").any():
        return cells, {}
    comments = {
        line: [*filter(None, row)] for line, row in head.iterrows() if row.iloc[0][:1] == "#"
    }
    listed = legend(comments, len(comments))
    factors = dict(map(from_mtest, listed.values()))
    if len(factors) < len(comments) or not any(map(family, factors)):
        return cells, {}
    # MTest writes its tensors first, so an unknown column among them is no remark.
    last = max(place for place, name in enumerate(factors) if family(name))
    names = [n.removeprefix("remark ") if i < last else n for i, n in enumerate(factors)]
    rows = cells.loc[max(comments) :].copy()
    rows.iloc[0] = [*names, *[None] * (cells.shape[1] - len(names))]
    return rows, factors


def parse_table(
    cells: Cells, path: Path, plane: str | None, temperature_unit: str | None
) -> tuple[Dataset, Any]:
    """The dataset in a grid of cells, and the line of each row."""
    cells, factors = _described(cells)
    table, units = _table(cells, path)
    columns = {name: table[name] for name in table if name != "path"}
    values = numbers(
        columns, path, [name for name in columns if name not in ("time", "temperature")]
    )
    refuse_totals(table, values, path)
    values = {name: factors.get(name, 1) * column for name, column in values.items()}
    if (temperature := values.pop("temperature", None)) is not None:
        temperature = kelvin(temperature, units.get("temperature", ""), temperature_unit, path)
    unit, given = _convert(values, units, path), tensors_of(values, path)
    data = Dataset(
        path=labels(table, path),
        time=values.get("time"),
        F=given.strain,
        S=np.empty((len(table), 6)),
        energy=values.get("energy"),
        dissipation=values.get("dissipation"),
        stress_unit=unit,
        temperature=temperature,
    )
    data = with_tensors(data, given, plane, f"{path}, line", table.index)
    refuse_false_paths(data, table, path)
    return replace(data, time=on_own_clocks(data)), table.index


def _table(cells: Cells, path: Path) -> tuple[Cells, dict[str, str]]:
    """The known columns under their names, without the titles above them, and their units."""
    if (line := header_line(cells)) is None:
        raise InputError(
            f"{path}: the header {','.join(cells.iloc[0].dropna())!r:.100} has no column F11 to "
            f"F33. {HINT}"
        )
    table = cells.loc[line:]
    table = table.loc[:, table.to_numpy().astype(bool).any(axis=0)]
    header = list(table.iloc[0].fillna(""))
    table.columns = _column_names(header, path)
    brackets = (re.search(_UNIT, cell) for cell in header)
    units = {name: found[1] for name, found in zip(table, brackets, strict=True) if found}
    if "temperature" in table and (stated := degrees_in(header[list(table).index("temperature")])):
        units["temperature"] = stated
    table = table.loc[:, [_is_read(name) for name in table]].iloc[1:]
    if len(table) and are_units(row := table.iloc[0].drop("path", errors="ignore").dropna()):
        units |= {name: cell for name, cell in row.items() if cell.strip("[(-)] ")}
        table = table.iloc[1:]
    if not len(table):
        raise InputError(f"{path}: it has a header and no rows. Check the export.")
    refuse_long(path, len(table))
    # An empty cell has a meaning, so a row that was cut short cannot be filled up with them.
    if (short := table.isna().any(axis=1)).any():
        raise InputError(f"{path}, line {short.idxmax()}: it has fewer cells than the header.")
    if {"F", "S"} <= set(map(family, table)):
        _refuse_other_measure(cells.loc[:line].iloc[:-1], units, line, path)
    return table, units


def _is_read(name: str) -> bool:
    return name in _SCALARS or family(name) is not None


def _column_names(header: list[str], path: Path) -> list[str]:
    known = {name: name for name in (*_SCALARS, *_UNREAD)}
    known |= dict.fromkeys(("temp", "temp.", "temperatur", "température"), "temperature")
    names = [known.get(_stem(cell).casefold()) or component(_stem(cell)) or cell for cell in header]
    # A bare T is known by its unit.
    names = ["temperature" if degrees_in(x) and re.match(_WARMTH, x) else x for x in names]
    if "" in names:
        raise InputError(f"{path}: a column has values but no name. Name it, or remove it.")
    for cell, name in zip(header, names, strict=True):
        # An absent column has a meaning, so one that may be a misnamed one cannot be passed over.
        spare = {"path", "time"} <= set(names) and not re.search(_COMPONENT, name)
        if not (_is_read(name) or name in _UNREAD or spare or re.match(_REMARK, name)):
            tensor = re.search(rf"{_COMPONENT}|stress|sig|cauchy|piola|strain|stretch|\d$", name)
            raise InputError(
                f"{path}: unknown column {name!r:.40}, which may be a misnamed one that would "
                "count as absent. Rename or remove it. "
                + (HINT if tensor else suggestion(name, _SCALARS))
            )
        if _is_read(name) and names.count(name) > 1:
            raise InputError(f"{path}: there are two columns named {name}. Remove one.")
        if re.fullmatch(r"E_?(\w)(?!\1)\w", _stem(cell)) and family(name):
            raise InputError(
                f"{path}: {_stem(cell)} is an engineering shear in Abaqus, and a tensor shear or "
                f"Green's strain elsewhere. Name it gamma{name[-2:]} or eps{name[-2:]}, or give F."
            )
    return names


def _refuse_other_measure(titles: Cells, units: dict[str, str], header: int, path: Path) -> None:
    texts = [(line, " ".join(row.dropna()).strip()) for line, row in titles.iterrows()]
    for name in units.keys() & S_NAMES:
        texts.append((header, f"{name} {units[name].strip('[]()')} stress"))
    for line, text in texts:
        if re.search(_OTHER_MEASURE, text) and not re.search(r"(?i)(?:second|2nd).p|pk2", text):
            raise InputError(
                f"{path}, line {line}: it says {text!r:.80}. Beside F, S11 is the second "
                "Piola-Kirchhoff stress. Name a Cauchy stress sigma11 and a nominal one P11, or "
                "mend that line."
            )


def _convert(values: dict[str, Array], stated: dict[str, str], path: Path) -> str:
    """Bring the time to seconds and all stresses to one unit, which is returned."""
    units = {name: known_unit(text) for name, text in stated.items()}
    if "time" in values:
        values["time"] = values["time"] * UNITS["time"].get(units.get("time") or "", 1)
    for name in (name for name in values if family(name) in STRAINS and name in stated):
        factor = UNITS["strain"].get(units[name] or ("-" if family(name) == "F" else ""))
        if factor is None or (factor != 1 and family(name) == "F"):
            raise InputError(
                f"{path}: {name} is in {stated[name]}. A strain may be in per cent, but the "
                "deformation gradient has no unit, and is the identity at rest. Convert its values."
            )
        values[name] = factor * values[name]
    stresses = {
        name: unit
        for name in sorted(values, key=lambda name: name in _SCALARS)
        if (unit := units.get(name) or "") in UNITS["stress"]
    }
    first = next(iter(stresses.values()), "")
    for name, unit in stresses.items():
        values[name] = values[name] * stress_factor(path, unit, first)
    return first
