"""Reading, checking and converting the mesh of a case, once for all the runs of a solve."""

import hashlib
import time
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.base.errors import InputError
from duhem.base.files import require_file
from duhem.base.resume import digest
from duhem.fem.mesh.axes import axes_files, combined_axes, read_axes
from duhem.fem.mesh.checks import check_elements, check_geometry
from duhem.fem.mesh.conformity import check_conforming
from duhem.fem.mesh.converted import ConvertedMesh
from duhem.fem.mesh.groups import assign_materials, groups_called
from duhem.fem.mesh.taper import tapers_too_much
from duhem.fem.structure.case import Case
from duhem.fem.structure.heating import nodal_temperatures
from duhem.meshes.mesh import CELL_TYPES, MAX_MESH_BYTES, MeshFile
from duhem.meshes.readers.formats import read_mesh


def convert(case: Case, path: Path, ranks: int) -> ConvertedMesh:
    """The mesh of the case at `path`, with all that a `Job` needs of the whole."""
    source, given, began = str(path), case, time.time()
    mesh = read_mesh(require_file(path.parent / case.mesh, MAX_MESH_BYTES))
    check_geometry(mesh, case.kind)
    check_elements(mesh, case.kind)
    check_conforming(mesh)
    regions = assign_materials(mesh, list(case.materials), source)
    if case.kind.startswith("plane"):
        case = case.model_copy(update={"thickness": case.thickness or mesh.thickness})
    shape, own = CELL_TYPES[mesh.cell_type]
    # Linear simplices have too few unknowns for any volume constraint, so they always lock.
    # The plane-stress element has no enhanced strains, so it needs the second order to bend.
    raised = shape in ("triangle", "tetrahedron") or case.kind == "plane-stress"
    order = case.order or (2 if raised else own)
    tapered = case.order is None and order == 1 and tapers_too_much(mesh)
    if order < own:
        raise InputError(f"{source}: order = 1, but {case.mesh} is quadratic. Remove 'order'.")
    heat = nodal_temperatures(case.temperature, mesh, f"{source}, [temperature]")
    axes = _axes(case, mesh, regions, path)
    tables = [f for table in case.materials.values() for f in axes_files(table, mesh, path.parent)]
    models = [path.parent / table["model"] for table in case.materials.values() if "model" in table]
    places = [x.on for _, x in case.conditions()] + [name for tie in mesh.ties for name in tie]
    groups = [x for key in places if not isinstance(key, dict) for x in groups_called(mesh, key)]
    on_cells = {"regions": regions} | ({} if axes is None else {"axes": axes})
    converted = ConvertedMesh.of(
        mesh, ranks, groups, on_cells, {} if heat is None else {"temperatures": heat}
    )
    sources = [str(file) for file in (*mesh.sources, *tables, *models)]
    converted.head.update(
        order=order,
        tapered=bool(tapered),
        thickness=case.thickness,
        inputs=_digest(case, mesh, axes, path.parent),
        sources=sources,
        origin=_origin(given, path, sources),
    )
    if any(file.exists() and file.stat().st_ctime > began for file in map(Path, sources)):
        # What was read may not be what has just been hashed.
        converted.head["origin"] = None
    return converted


def converted_before(case: Case, path: Path, candidates: Iterable[Path]) -> Path | None:
    """The file that holds what `convert` would give now, if any. The others may be anything."""
    for file in candidates:
        with suppress(OSError, LookupError, TypeError, ValueError, RuntimeError):
            head = ConvertedMesh.load(file).head
            if head["origin"] == _origin(case, path, head["sources"]):
                ConvertedMesh.load(file, checked=True)
                return file
    return None


def _origin(case: Case, path: Path, sources: list[str]) -> str:
    """A digest of all that goes into a conversion, which does not parse the mesh."""
    contents = {}
    # An XDMF file may name a missing one that the solve does not need.
    for source in filter(Path.exists, map(Path, sources)):
        with source.open("rb") as file:
            contents[str(source)] = hashlib.file_digest(file, "sha256").hexdigest()
    return digest(version("duhem"), str(path), repr(case.model_dump(exclude={"solver"})), contents)


def _axes(case: Case, mesh: MeshFile, regions: Indices, path: Path) -> Array | None:
    parts = []
    for number, (key, table) in enumerate(case.materials.items()):
        cells, source = np.flatnonzero(regions == number), f"{path}, [materials.{key}]"
        parts.append(read_axes(table, mesh, cells, path.parent, source))
    return combined_axes(regions, parts)


def _digest(case: Case, mesh: MeshFile, axes: Array | None, folder: Path) -> str:
    """Checkpoints store this, so a change here needs a new version of theirs.

    Files count by their content. `[solver]` does not count, so that a run may go on with another.
    """
    # An end or a thickness counts by its value, whether the case gives it or not.
    time = case.time.model_copy(update={"end": None if case.end == 1 else case.end})
    thickness = None if case.thickness == 1 else case.thickness
    plain = case.model_copy(update={"time": time, "thickness": thickness})
    settings = plain.model_dump(exclude={"mesh", "solver", "materials"}, exclude_defaults=True)
    parts: list[Any] = [settings]
    for key, table in case.materials.items():
        model = table.get("model")
        parts += [[key, None], (folder / model).read_bytes()] if model else [[key, table]]
        parts += [
            [name, table[name]] for name in ("expansion", "density") if model and name in table
        ]
    # The last digits of nodes that were computed may differ between processors.
    extent = np.ptp(mesh.points, axis=0).max()
    unit = 2.0 ** np.floor(np.log2(extent) - 28)
    parts.append(np.rint(mesh.points / unit).astype("<i8"))
    parts.append(mesh.cells.astype("<i8"))
    if axes is not None:
        parts.append(np.rint(axes * 2**28).astype("<i8"))
    if case.temperature and case.temperature.field:
        parts.append(np.rint(mesh.node_fields[case.temperature.field] * 2**20).astype("<i8"))
    parts += map(list, mesh.ties)
    for group in mesh.groups:
        parts += [f"{group.name} {group.number}", group.vertices]
    return digest(*parts)
