"""A structural case with its mesh and materials, read and checked."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.base.errors import InputError
from duhem.base.files import require_file
from duhem.base.parallel import Comm, dealt, together
from duhem.base.resume import digest
from duhem.base.settings import read_toml
from duhem.base.units import common_unit
from duhem.fem.elements.materials import DescribedMaterial, MaterialReader
from duhem.fem.elements.points import Region
from duhem.fem.mesh.axes import axes_files, combined_axes, read_axes
from duhem.fem.mesh.checks import check_elements, check_geometry
from duhem.fem.mesh.conformity import check_conforming
from duhem.fem.mesh.groups import assign_materials, groups_called
from duhem.fem.mesh.partition import MeshPart, parts_of
from duhem.fem.mesh.taper import tapers_too_much
from duhem.fem.structure.case import Case
from duhem.fem.structure.heating import nodal_temperatures
from duhem.material.contract import needs_temperature
from duhem.meshes.mesh import CELL_TYPES, MAX_MESH_BYTES, MeshFile
from duhem.meshes.readers.formats import read_mesh


@dataclass(frozen=True)
class Job:
    """All the inputs of a solve. Those on cells and nodes are for this rank's `part` alone."""

    source: str
    case: Case
    part: MeshPart
    order: int
    tapered: bool
    """Whether the order is to be raised to 2, since the cells taper too much to bend."""
    materials: dict[str, DescribedMaterial]
    regions: Indices
    """(cells,) the position in `materials` of each cell's material."""
    axes: Array | None
    """(cells, 2, 3) the x and y axes of each cell's material, or None if none is turned."""
    densities: Array
    """(materials,) NaN for one that gives none."""
    temperatures: Array | None
    """(nodes,) the case's field of temperature."""
    inputs: str
    """A digest of all that decides the result."""
    sources: list[Path]
    """Every file that was read."""

    @property
    def stress_unit(self) -> str:
        return common_unit(
            {k: each.program.record.unit for k, each in self.materials.items()}, self.source
        )

    def regions_of(self, cells: Indices) -> list[Region]:
        """The regions, if the cells of the part are taken in this order."""
        regions = []
        for number, material in enumerate(self.materials.values()):
            members = np.flatnonzero(self.regions[cells] == number)
            axes = None if self.axes is None else self.axes[cells[members]]
            turned = axes is not None and (axes != np.eye(2, 3)).any()
            regions.append(Region(material, members, axes if turned else None))
        return regions


def read_job(
    comm: Comm,
    path: Path,
    read_material: MaterialReader,
    tables: Mapping[str, dict[str, Any]] | None = None,
) -> Job:
    """Collective, and so are its errors. Rank 0 reads and checks the mesh, and deals it out.

    `tables` take the place of the case's own, for some materials.
    """
    source, jobs = str(path), iter(list[Job]())
    with together(comm):
        case = Case.parse(read_toml(path), source)
        case = case.model_copy(update={"materials": {**case.materials, **(tables or {})}})
        materials = {
            key: read_material(
                {k: v for k, v in table.items() if k not in ("axes", "density")},
                path.parent,
                f"{source}, [materials.{key}]",
            )
            for key, table in case.materials.items()
        }
        common_unit({key: each.program.record.unit for key, each in materials.items()}, source)
        _require_temperature(case, materials, source)
    with together(comm):
        if comm.rank == 0:
            jobs = _jobs(case, path, comm.size)
    return replace(dealt(comm, jobs), materials=materials)


def _jobs(case: Case, path: Path, ranks: int) -> Iterator[Job]:
    """That of each rank, without its materials. Any error is raised before the first is made."""
    source = str(path)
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
    densities = np.array([_density(case, key, source) for key in case.materials])
    heat = nodal_temperatures(case.temperature, mesh, f"{source}, [temperature]")
    axes = _axes(case, mesh, regions, path)
    inputs = _digest(case, mesh, axes, path.parent)
    tables = [f for table in case.materials.values() for f in axes_files(table, mesh, path.parent)]
    models = [path.parent / table["model"] for table in case.materials.values() if "model" in table]
    places = [x.on for _, x in case.conditions()] + [name for tie in mesh.ties for name in tie]
    groups = [x for key in places if not isinstance(key, dict) for x in groups_called(mesh, key)]
    return (
        Job(
            source,
            case,
            part,
            order,
            tapered,
            {},
            regions[part.cells],
            None if axes is None else axes[part.cells],
            densities,
            None if heat is None else heat[part.nodes],
            inputs,
            [path, *mesh.sources, *tables, *models],
        )
        for part in parts_of(mesh, ranks, groups)
    )


def _density(case: Case, key: str, source: str) -> float:
    given = case.materials[key].get("density")
    if given is None and case.gravity is None:
        return np.nan
    if isinstance(given, bool) or not isinstance(given, int | float) or not 0 <= given < np.inf:
        raise InputError(
            f"{source}, [materials.{key}]: [gravity] needs its density, as a number that is not "
            "negative. In N and mm, steel has 7.85e-9."
        )
    return float(given)


def _require_temperature(case: Case, materials: dict[str, DescribedMaterial], source: str) -> None:
    table = case.temperature
    for key, material in materials.items():
        if table is None and needs_temperature(material):
            raise InputError(
                f"{source}: the material '{key}' depends on temperature. Add a table "
                "[temperature], with its value in kelvin."
            )
        if (
            table
            and table.start is None
            and material.program.expands
            and not isinstance(table.value, list)
        ):
            raise InputError(
                f"{source}: the material '{key}' expands. Give [temperature] its start, at which "
                "there is no thermal strain."
            )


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
