"""The axes of anisotropic materials: from directions to rotations, and where a case gets them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from duhem.base.arrays import Array, Indices
from duhem.base.errors import InputError
from duhem.base.files import require_file
from duhem.base.settings import suggestion
from duhem.base.tables import NUMBER, numbers, read_sheets
from duhem.fem.mesh.geometry import point_text
from duhem.fem.mesh.grain_rows import grain_rows
from duhem.fem.mesh.orientations import (
    DAMASK_SUFFIXES,
    Grains,
    names_orientations,
    read_orientations,
    table_of_grains,
)
from duhem.material.laws import LAWS
from duhem.material.laws.crystal import Crystal
from duhem.meshes.mesh import DECK_AXES, GRAIN_AXES, MAX_MESH_BYTES, MeshFile

_PARALLEL = 1e-6
_NUMBERING = re.compile(r"(?i)(cell|element|elem|grain)?[ _]?(id|number|label|index)?")
_FORMS = (
    "Give the material's x axis and a direction in its x-y plane, as [[1, 1, 0], [-1, 1, 0]], or "
    "name cell fields of the mesh, or a .csv or .npy file."
)


def rotations(axes: ArrayLike) -> Array:
    """(..., 3, 3) a material's axes as columns, and NaN where the directions span no plane.

    `axes`, (..., 2, 3), holds its x axis and a direction in its x-y plane.
    """
    x, other = np.moveaxis(np.asarray(axes, dtype=float), -2, 0)
    with np.errstate(all="ignore"):
        x, other = (each / np.linalg.norm(each, axis=-1, keepdims=True) for each in (x, other))
        z = np.cross(x, other)
        sine = np.linalg.norm(z, axis=-1, keepdims=True)
        z = np.where(sine > _PARALLEL, z / sine, np.nan)
    return np.stack([x, np.cross(z, x), z], axis=-1)


def own_axes(mesh: MeshFile, cells: Indices, material: Mapping[str, Any]) -> Array | None:
    """(cells, 2, 3) the x and y axes that the mesh file gives the cells of a material, or None.

    `material` is its table in the case. Axes that are ambiguous or unusable are refused, unless the
    material's symmetry makes the doubt irrelevant.
    """
    law = LAWS.get(str(material.get("law")))
    isotropic = law is not None and law.isotropic
    if GRAIN_AXES in mesh.fields and not isotropic:
        axes = mesh.fields[GRAIN_AXES][cells].reshape(-1, 2, 3)
        R = rotations(axes)
        # The other convention gives Rᵀ, which is the same cubic lattice if R² only swaps its axes.
        cubic = law is Crystal and "orientation" not in material
        if mesh.axes_fault and not (cubic and np.allclose(R @ R, np.rint(R @ R), 0, _PARALLEL)):
            raise InputError(f"{mesh.axes_fault}.")
        return axes
    if DECK_AXES not in mesh.fields:
        return None
    axes = mesh.fields[DECK_AXES][cells].reshape(-1, 2, 3)
    if not (bad := ~np.isfinite(rotations(axes)).all(axis=(1, 2))).any():
        return axes
    if isotropic:
        return None
    raise InputError(
        f"{mesh.path.name} has an *ORIENTATION that cannot be used at the cell near "
        f"{_place(mesh, cells[bad][0])}: "
        f"{mesh.axes_fault or 'its axes are zero, parallel or missing there'}. Make it rectangular "
        "or cylindrical, or set `axes` in a structural case and `orientations` in an RVE."
    )


def read_axes(
    material: Mapping[str, Any], mesh: MeshFile, cells: Indices, folder: Path, source: str
) -> Array | None:
    """(cells, 2, 3) the x and y of a region with this table in a case, or None if not turned."""
    given = material.get("axes")
    axes = (
        own_axes(mesh, cells, material)
        if given is None
        else _given(given, mesh, cells, folder, source)
    )
    if axes is None:
        return None
    R, cause = rotations(axes), "these axes are zero, parallel or missing"
    bad = ~np.isfinite(R).all(axis=(1, 2))
    if not bad.any() and mesh.dim == 2:
        bad = np.sort(np.abs(R[:, 2]))[:, 1] > _PARALLEL
        cause = "no axis of the material is along z, so the plane would warp,"
    if bad.any():
        place = _place(mesh, cells[bad][0])
        raise InputError(f"{source}: {cause} at the cell near {place}. Set `axes`. {_FORMS}")
    return None if (np.eye(3) == R).all() else R.mT[:, :2]


def combined_axes(regions: Indices, axes_of_regions: Sequence[Array | None]) -> Array | None:
    """(cells, 2, 3) the material axes of a whole mesh, or None if no region has any.

    `regions`, (cells,), gives each cell's position in `axes_of_regions`. The cells of a region
    whose entry is None keep the global axes.
    """
    if all(own is None for own in axes_of_regions):
        return None
    axes = np.tile(np.eye(2, 3), (len(regions), 1, 1))
    for number, own in enumerate(axes_of_regions):
        if own is not None:
            axes[regions == number] = own
    return axes


def axes_files(material: Mapping[str, Any], mesh: MeshFile, folder: Path) -> list[Path]:
    """The files that `read_axes` reads for this table."""
    given = material.get("axes")
    entries = given if isinstance(given, list) else [given]
    return [folder / str(entry) for entry in entries if _is_file(entry, mesh)]


def _is_file(entry: object, mesh: MeshFile) -> bool:
    is_text = isinstance(entry, str) and entry not in mesh.fields
    return is_text and str(entry).lower().endswith((".csv", ".npy", *DAMASK_SUFFIXES))


def _place(mesh: MeshFile, cell: int) -> str:
    return point_text(mesh.points[mesh.vertices[cell], : mesh.dim].mean(axis=0))


def _given(given: Any, mesh: MeshFile, cells: Indices, folder: Path, source: str) -> Array:
    entries = given if isinstance(given, list) and not all(map(_is_number, given)) else [given]
    parts = [_directions(entry, mesh, cells, folder, source)[cells] for entry in entries[:3]]
    axes = np.concatenate(parts, axis=1)
    if axes.shape[1] > 2:
        raise InputError(f"{source}: axes has more than two directions. {_FORMS}")
    if axes.shape[1] == 1:
        level = np.cross([0, 0, 1], axes)
        upright = np.abs(level).max(axis=2) <= _PARALLEL * np.abs(axes).max(axis=2)
        axes = np.concatenate([axes, np.where(upright[..., None], [0, 1, 0], level)], axis=1)
    return axes


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _directions(entry: Any, mesh: MeshFile, cells: Indices, folder: Path, source: str) -> Array:
    """(all cells, 1 or 2, 3) the directions that one entry of `axes` gives."""
    count, rows = len(mesh.cells), np.arange(len(mesh.cells))
    if isinstance(entry, list) and len(entry) in (2, 3) and all(map(_is_number, entry)):
        values = np.tile(np.array(entry, dtype=float), (count, 1))
    elif not isinstance(entry, str):
        raise InputError(f"{source}: axes holds {entry!r:.80}. {_FORMS}")
    elif entry in mesh.fields:
        values = mesh.fields[entry]
    elif _is_file(entry, mesh):
        table = _read_table(require_file(folder / entry, MAX_MESH_BYTES))
        if isinstance(table, Grains):
            values = _of_grains(table, mesh, cells, source)
        else:
            values, count, rows = table, int(mesh.rows[-1]) + 1, mesh.rows
    else:
        mend = suggestion(entry, mesh.fields) if mesh.fields else "It has none of vectors."
        raise InputError(f"{source}: {mesh.path.name} has no cell field '{entry}'. {mend}")
    if values.shape not in [(count, 2), (count, 3), (count, 6), (count, 2, 3)]:
        raise InputError(
            f"{source}: '{entry}' has the shape {values.shape}. Give one direction or two, as 3 "
            f"or 6 numbers, for each of the {count} cells of the mesh."
        )
    if values.shape == (count, 2):
        values = np.pad(values, [(0, 0), (0, 1)])
    return values.reshape(count, -1, 3)[rows]


def _of_grains(grains: Grains, mesh: MeshFile, cells: Indices, source: str) -> Array:
    rows = grain_rows(mesh, grains)
    if grains.phases and len(phases := np.unique(np.array(grains.phases)[rows[cells]])) > 1:
        raise InputError(
            f"{source}: {grains.path.name} gives these cells the phases '{phases[0]}' and "
            f"'{phases[1]}', but they have one material. Give each phase a region and a material, "
            "or remove the phases from the table."
        )
    return grains.rotations[rows].mT[:, :2]


def _read_table(path: Path) -> Array | Grains:
    if path.suffix.lower() in DAMASK_SUFFIXES:
        return read_orientations(path)
    if path.suffix.lower() == ".csv":
        cells = read_sheets(path)[""].fillna("")
        if names_orientations(cells):
            return table_of_grains(path, cells)
        if len(cells) > 1 and not any(map(NUMBER.fullmatch, cells.iloc[0])):
            if _NUMBERING.fullmatch(first := cells.iloc[0, 0]):
                raise InputError(
                    f"{path}: its column '{first}' is no component of a direction. Remove it, and "
                    "list the cells in the mesh file's order."
                )
            cells = cells.iloc[1:]
        columns = {f"column {number + 1}": cells[number] for number in cells}
        return np.column_stack(list(numbers(columns, path).values()))
    try:
        return np.array(np.load(path, allow_pickle=False), dtype=float)
    except (ValueError, EOFError) as error:
        raise InputError(f"{path}: not a table of numbers ({error!s:.100}). Mend it.") from None
