"""Tables of the orientation and the phase of each grain."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from duhem.base.arrays import Array, Indices
from duhem.base.errors import InputError
from duhem.base.files import require_file
from duhem.base.tables import NUMBER, Cells, numbers, read_sheets
from duhem.meshes.mesh import MAX_MESH_BYTES
from duhem.meshes.rotations import DESCRIPTORS, grain_axes, invalid_rows, look_like_radians

DAMASK_SUFFIXES = (".yaml", ".yml")

_COLUMNS = {"quaternion": ["qw", "qx", "qy", "qz"], "euler-bunge": ["phi1", "phi", "phi2"]}
_HEADER = re.compile(r"(.*?)[\s_]*(?:[\[(]?\s*(?:(rad)(?:ians?)?|(deg(?:rees?)?|°))\s*[\])]?)?")
"""A name, and perhaps a unit."""


@dataclass(frozen=True)
class Grains:
    path: Path
    rotations: Array
    """(grains, 3, 3) the axes of each, as columns."""
    phases: list[str] | None = None
    numbers: Indices | None = None
    """(grains,) if the table gives them."""
    key: str = "grain"
    """The header of those numbers."""

    def rows(self, grains: Indices, first: int = 0) -> Indices:
        """The row of each of these, or −1. Rows that have no numbers count from `first`."""
        own = first + np.arange(len(self.rotations)) if self.numbers is None else self.numbers
        order = np.argsort(own)
        rows = order[np.searchsorted(own, grains, sorter=order).clip(max=len(own) - 1)]
        return np.where(own[rows] == grains, rows, -1)


def read_orientations(path: Path) -> Grains:
    """The file is DAMASK's material.yaml, or a CSV table with a row for each grain."""
    require_file(path, MAX_MESH_BYTES)
    if path.suffix.lower() in DAMASK_SUFFIXES:
        return _damask(path)
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path}: orientations are a .csv table or a DAMASK .yaml. Convert it.")
    return table_of_grains(path, read_sheets(path)[""].fillna(""))


def names_orientations(cells: Cells) -> bool:
    """Whether a table's first row is a header that is meant for angles or quaternions."""
    meant = re.compile(r"(?i)(phi|φ|euler|q[wxyz0-3]).*")
    return sum(bool(meant.fullmatch(text)) for text in cells.iloc[0]) > 1


def table_of_grains(path: Path, cells: Cells) -> Grains:
    # Titles may stand above the header.
    start = next((n for n in range(min(len(cells), 20)) if names_orientations(cells[n:])), 0)
    header, body = cells.iloc[start].tolist(), cells.iloc[start + 1 :]
    parsed = [_HEADER.fullmatch(text.lstrip("# ").casefold()) for text in header]
    names = [match[1] if match else "" for match in parsed]
    descriptor = next((d for d, own in _COLUMNS.items() if set(own) <= set(names)), None)
    others = [name for name in names if name not in (*_COLUMNS.get(descriptor or "", []), "phase")]
    if descriptor is None or len(others) > 1 or len(set(names)) < len(names) or "" in others:
        raise InputError(
            f"{path}: its columns are {','.join(header)!s:.100}. Name them qw,qx,qy,qz or "
            "phi1,Phi,phi2, and perhaps grain and phase."
        )
    if not len(body):
        raise InputError(f"{path}: it lists no grain. Add them.")
    columns = {name: body.iloc[:, position] for position, name in enumerate(names)}
    found = numbers({name: columns[name] for name in (*_COLUMNS[descriptor], *others)}, path)
    values = np.column_stack([found[name] for name in _COLUMNS[descriptor]])
    if descriptor == "euler-bunge":
        units = {match.lastindex for match in parsed if match and match.lastindex != 1}
        if len(units) > 1:
            raise InputError(f"{path}: its angles have different units. Give them one.")
        if units == {2}:
            if np.abs(values).max() > 4 * np.pi:
                raise InputError(f"{path}: an angle is far past 2π radians. Check their unit.")
            values = np.degrees(values)
        elif not units and look_like_radians(values):
            raise InputError(
                f"{path}: no angle is over 2π, so they look like radians and not degrees. Say "
                "which in the header: phi1 [rad],Phi [rad],phi2 [rad], or [deg]."
            )
    phases = None if "phase" not in columns else [_phase(text) for text in columns["phase"]]
    if phases and "" in phases:
        raise InputError(f"{path}, line {body.index[phases.index('')]}: it has no phase. Add one.")
    rotations = _rotations(path, descriptor, values, [f"line {line}" for line in body.index])
    if not others:
        return Grains(path, rotations, phases)
    own = found[others[0]]
    if (own % 1).any() or np.abs(own).max() > 2**53 or len(np.unique(own)) < len(own):
        raise InputError(
            f"{path}: its column '{others[0]}' must give each grain a whole number of its own. "
            "Mend it, or remove it."
        )
    return Grains(path, rotations, phases, own.astype(np.intp), others[0])


def _phase(text: str) -> str:
    """A table that NumPy wrote has 1.000e+00 for phase 1."""
    is_whole = NUMBER.fullmatch(text) and re.fullmatch(r"\d+\.\d*([eE]\+\d\d?)?", text)
    return str(int(float(text))) if is_whole and not float(text) % 1 else text


def _damask(path: Path) -> Grains:
    """DAMASK's passive quaternions, with its P = −1, have the numbers of the usual active ones."""
    try:
        materials = yaml.load(path.read_bytes(), yaml.CSafeLoader)["material"]
        mixed = [n for n, material in enumerate(materials) if len(material["constituents"]) != 1]
        grains = [] if mixed else [material["constituents"][0] for material in materials]
        values = np.array([[float(q) for q in each["O"]] for each in grains])
        values, phases = values.reshape(len(grains), 4), [str(each["phase"]) for each in grains]
    except (OSError, ValueError, LookupError, TypeError, RecursionError, yaml.YAMLError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else f"{error!s:.150}"
        raise InputError(
            f"{path}: cannot be read as a list of grains ({' '.join(cause.split())}). Give each "
            "grain its orientation, as numbers."
        ) from None
    if mixed:
        raise InputError(f"{path}: material {mixed[0]} is a mixture. Give it one constituent.")
    if not phases:
        raise InputError(f"{path}: it lists no grain. Add them.")
    places = [f"material {number}" for number in range(len(phases))]
    return Grains(path, _rotations(path, "quaternion", values, places), phases)


def _rotations(path: Path, descriptor: str, values: Array, places: list[str]) -> Array:
    if (bad := invalid_rows(descriptor, values)).any():
        raise InputError(
            f"{path}, {places[bad.argmax()]}: the orientation is {values[bad][0].tolist()}. "
            f"Give {DESCRIPTORS[descriptor][1]}."
        )
    return grain_axes(descriptor, values)
