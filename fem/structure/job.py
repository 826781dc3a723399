"""A structural case with its mesh and materials, read and checked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.base.errors import InputError
from duhem.base.parallel import Comm, dealt, on_root, together
from duhem.base.settings import read_toml
from duhem.base.units import common_unit
from duhem.fem.elements.batches import Region
from duhem.fem.elements.materials import DescribedMaterial, MaterialReader
from duhem.fem.mesh.converted import ConvertedMesh, MeshPart
from duhem.fem.structure.case import Case
from duhem.fem.structure.conversion import convert, converted_before
from duhem.material.contract import needs_temperature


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
    densities: Array
    """(materials,) NaN for one that gives none."""
    inputs: str
    """A digest of all that decides the result."""
    sources: list[Path]
    """Every file that was read."""
    unsaved: list[ConvertedMesh]
    """On rank 0, the whole mesh if it was converted for this run, until it is stored."""

    @property
    def regions(self) -> Indices:
        """(cells,) the position in `materials` of each cell's material."""
        return self.part.values["regions"]

    @property
    def axes(self) -> Array | None:
        """(cells, 2, 3) the x and y axes of each cell's material, or None if none is turned."""
        return self.part.values.get("axes")

    @property
    def temperatures(self) -> Array | None:
        """(nodes,) the case's field of temperature."""
        return self.part.values.get("temperatures")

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
    converted: Iterable[Path] = (),
) -> Job:
    """Collective, and so are its errors.

    If one of the `converted` meshes is this case's, each rank reads its own part of that. Else rank
    0 converts the mesh, and deals it out. `tables` take the place of the case's own, for some
    materials.
    """
    source = str(path)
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
        densities = np.array([_density(case, key, source) for key in case.materials])
    stored = on_root(comm, lambda: converted_before(case, path, converted))
    name = path.parent / case.mesh
    unsaved: list[ConvertedMesh] = []
    with together(comm):
        if stored is not None:
            mesh = ConvertedMesh.load(stored)
            head, part = mesh.head, mesh.part(comm.rank, comm.size, name)
        elif comm.rank == 0:
            unsaved.append(convert(case, path, comm.size))
    if stored is None:
        parts = (
            (x.head, x.part(rank, comm.size, name)) for x in unsaved for rank in range(comm.size)
        )
        head, part = dealt(comm, parts)
    return Job(
        source,
        case.model_copy(update={"thickness": head["thickness"]}),
        part,
        head["order"],
        head["tapered"],
        materials,
        densities,
        head["inputs"],
        [path, *map(Path, head["sources"])],
        unsaved,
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
