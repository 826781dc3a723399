"""The case of an RVE: its cell, its phases and its loading."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from mpi4py import MPI
from pydantic import Field

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.base.parallel import Comm, dealt, together
from duhem.base.resume import digest
from duhem.base.settings import Settings
from duhem.fem.core.kernels import Compiler
from duhem.fem.elements.materials import DescribedMaterial
from duhem.fem.rve.cell import Cell, Element
from duhem.fem.rve.meshed.mesh_cell import MeshCell
from duhem.fem.rve.meshed.periodic_mesh import PeriodicMesh
from duhem.fem.rve.meshed.periodic_part import periodic_parts
from duhem.fem.rve.microstructure import Microstructure
from duhem.fem.rve.voids import solid_part
from duhem.fem.rve.voxels.grid_part import grid_parts
from duhem.fem.rve.voxels.pencils import arrangement
from duhem.fem.rve.voxels.voxel_cell import VoxelCell
from duhem.fem.stepping.accuracy import ACCURACY, Accuracy
from duhem.fem.stepping.localisation import Localisation
from duhem.material.contract import needs_temperature
from duhem.material.data.grain_map import GrainMap
from duhem.material.data.load_stages import History
from duhem.material.data.loading import Loading, LoadPath, load_paths, no_expansion
from duhem.meshes.voxels import Grid

_MIN_CELLS_PER_RANK = 2000
"""With fewer elements for each, a further rank in a team would mostly add communication."""


class SolverSettings(Settings):
    """The `[solver]` table."""

    element: Element | None = None
    """By default the enhanced one for a mesh that can have it, and else mean dilatation."""
    assemble: bool = False
    """Whether voxels are solved as a mesh would be."""
    tolerance: float | None = Field(None, ge=1e-12, le=0.01)
    accuracy: Accuracy | None = None
    ranks_per_path: int | None = Field(None, ge=1)
    localisation: Localisation = "stop"


@dataclass(frozen=True)
class Outline:
    """What every rank knows of the geometry."""

    shape: tuple[int, ...]
    """The voxels along each side, or the number of a mesh's cells."""
    content: str
    """Its digest."""
    skipped: list[str]
    """As in `MeshFile`."""

    @classmethod
    def of(cls, cell: Grid | PeriodicMesh) -> "Outline":
        if isinstance(cell, Grid):
            grains = () if cell.grains is None else (cell.grains, cell.rotations)
            return cls(cell.phases.shape, digest(cell.phases, cell.spacing, *grains), [])
        rotations = () if cell.rotations is None else (cell.rotations,)
        content = digest(cell.phases, cell.file.points, cell.file.cells, *rotations)
        return cls(cell.phases.shape, content, cell.file.skipped)

    @property
    def cells(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class RveCase:
    name: str
    microstructure: Microstructure
    geometry: Grid | PeriodicMesh | None
    """Its phases are positions in `phases`, or `VOID`. Only rank 0 has it."""
    outline: Outline
    phases: dict[str, DescribedMaterial]
    """The phases that the cell holds, but for any void."""
    fractions: dict[str, float]
    """The volume fraction of each phase, void included."""
    loading: Loading
    histories: list[History]
    solver: SolverSettings
    models: list[Path]
    """The files that phases come from."""
    sources: list[Path]
    """Every file that was read."""
    team_sizes: tuple[int, int]
    """The fewest ranks that can hold the cell, and the most."""
    grains: GrainMap | None
    only: tuple[int, ...] = ()
    """The numbers of the loading's paths that are wanted, unless all are."""

    def paths(self, expansion: Callable[[float], Array] = no_expansion) -> list[LoadPath]:
        """`expansion` is the cell's own, at each temperature."""
        if not self.histories:
            if not self.loading.temperatures:
                self.require_no_temperature(f"{self.name}, [loading]", "temperatures = [LOW, HIGH]")
            porosity = 1 - sum(self.fractions[name] for name in self.phases)
            paths = load_paths(self.loading, self.phases.values(), porosity, expansion)
            return [paths[number] for number in self.only] if self.only else paths
        paths = []
        for number, history in enumerate(self.histories, 1):
            paths.append(
                history.path(self.loading.steps, source := f"{self.name}, history[{number}]")
            )
            if paths[-1].temperature is None:
                self.require_no_temperature(source, "its temperature")
            if (paths[-1].temperature is None) != (paths[0].temperature is None):
                raise InputError(f"{source}: give every history a temperature, or none.")
        return paths

    def require_no_temperature(self, source: str, mend: str) -> None:
        """Refuse a loading that has none, if a phase needs one."""
        for key, phase in self.phases.items():
            if needs_temperature(phase):
                raise InputError(
                    f"{source}: the phase '{key}' depends on temperature. Add {mend}, in kelvin."
                )

    @property
    def expands(self) -> bool:
        return any(phase.program.expands for phase in self.phases.values())

    def accuracy(self, path: LoadPath) -> float:
        """The accuracy of time integration along a path, or 0 for one increment in each step.

        That is the default for paths that are sampled for training. A model takes one update for
        each row too, so it does not learn the error of a step.
        """
        if self.solver.accuracy is not None:
            return self.solver.accuracy
        viscous = not all(phase.rate_independent for phase in self.phases.values())
        return ACCURACY if self.histories or (viscous and path.has_long_hold) else 0.0

    def teams(self, ranks: int, paths: int) -> int:
        """How many teams run paths side by side. Separate paths scale best, so as many as fit."""
        fewest, most = self.team_sizes
        spare = min(ranks // max(paths, 1), self.outline.cells // _MIN_CELLS_PER_RANK)
        return max(1, ranks // max(fewest, min(most, self.solver.ranks_per_path or spare)))

    def usable(self, ranks: int) -> int:
        """How many of so many ranks can share the cell."""
        if self._assembled:
            return min(ranks, self.team_sizes[1])
        return math.prod(arrangement(ranks, self.outline.shape))

    def for_teams(self, comm: Comm, leads: bool) -> "RveCase":
        """With the geometry on each rank that `leads` a team. Collective."""
        if leaders := comm.Split(0 if leads else MPI.UNDEFINED):
            geometry = leaders.bcast(self.geometry) if leaders.size > 1 else self.geometry
            leaders.Free()
            return replace(self, geometry=geometry)
        return self

    @property
    def _assembled(self) -> bool:
        return self.microstructure.is_mesh or self.solver.assemble

    def cell(self, comm: Comm, compiler: Compiler) -> Cell:
        """Collective on a team."""
        geometry, materials = self.geometry, list(self.phases.values())
        element = self.solver.element
        assert element is not None
        if not self._assembled:
            pencils = grid_parts(geometry, comm.size) if isinstance(geometry, Grid) else ()
            return VoxelCell(comm, dealt(comm, pencils), materials, element, compiler)
        with together(comm):
            if isinstance(geometry, Grid):
                geometry = solid_part(PeriodicMesh.of_grid(geometry), self.name)
        parts = periodic_parts(geometry, comm.size, element != "full") if geometry else ()
        return MeshCell(comm, dealt(comm, parts), materials, element, compiler)
