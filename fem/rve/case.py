"""The case file of an RVE."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.base.files import PathLike
from duhem.base.parallel import Comm, dealt
from duhem.base.settings import Settings, read_toml, suggestion
from duhem.base.units import common_unit
from duhem.fem.core.kernels import Compiler
from duhem.fem.core.memory import MemoryEstimate, Resources
from duhem.fem.elements.materials import DescribedMaterial, MaterialReader
from duhem.fem.rve.cell import Cell, Element
from duhem.fem.rve.meshed.mesh_cell import MeshCell, mesh_memory
from duhem.fem.rve.meshed.periodic_mesh import PeriodicMesh
from duhem.fem.rve.meshed.periodic_part import periodic_parts
from duhem.fem.rve.microstructure import Microstructure
from duhem.fem.rve.voids import solid_part, without_voids
from duhem.fem.rve.voxels.voxel_cell import VoxelCell, voxel_memory
from duhem.fem.stepping.accuracy import ACCURACY, Accuracy
from duhem.fem.stepping.localisation import Localisation
from duhem.material.contract import needs_temperature
from duhem.material.data.load_stages import History
from duhem.material.data.loading import Loading, LoadPath, load_paths, no_expansion
from duhem.meshes.cases import RVE_CASES
from duhem.meshes.voxels import Grid

_MIN_CELLS_PER_RANK = 2000
"""With fewer elements for each, a further rank in a team would mostly add communication."""
_TOLERANCE, _LOOSE, _MANY_CELLS = 1e-6, 1e-4, 10_000
"""The looser is for training data from so many cells, whose time matters. It leaves an error in the
mean stress that is a hundredth of the best model's."""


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


class _CaseFile(Settings):
    microstructure: Microstructure
    phases: dict[str, dict[str, Any]] = Field(min_length=1)
    loading: Loading = Loading.model_validate({})
    history: list[History] = Field(default_factory=list)
    solver: SolverSettings = SolverSettings.model_validate({})


@dataclass(frozen=True)
class RveCase:
    name: str
    microstructure: Microstructure
    geometry: Grid | PeriodicMesh
    """Its phases are positions in `phases`, or `VOID`."""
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
        spare = min(ranks // max(paths, 1), self.geometry.phases.size // _MIN_CELLS_PER_RANK)
        return max(1, ranks // max(fewest, min(most, self.solver.ranks_per_path or spare)))

    def cell(self, comm: Comm, compiler: Compiler) -> Cell:
        """Collective."""
        geometry, materials = self.geometry, list(self.phases.values())
        element = self.solver.element
        assert element is not None
        if isinstance(geometry, Grid):
            if not self.solver.assemble:
                return VoxelCell(comm, geometry, materials, element, compiler)
            geometry = solid_part(PeriodicMesh.of_grid(geometry), self.name)
        part = dealt(comm, periodic_parts(geometry, comm.size, element != "full"))
        return MeshCell(comm, part, materials, element, compiler)


def read_rve_case(
    case: PathLike,
    read_material: MaterialReader,
    size: int | None,
    loading: dict[str, Any],
    resources: Resources,
    other: Microstructure | None = None,
    rough: bool = False,
) -> RveCase:
    """Read a built-in case or a TOML file. `size` and `loading` override what it says.

    An `other` microstructure takes the place of its own. `rough` data is only to be trained on.
    """
    name = str(case)
    path = RVE_CASES.get(name, Path(case))
    if not path.is_file() and re.fullmatch(r"[\w-]+", name):
        raise InputError(
            f"{name}: no such file, and no built-in case of that name. "
            f"Name a TOML file or a built-in case. {suggestion(name, RVE_CASES)}"
        )
    table = _CaseFile.parse(read_toml(path), name)
    micro = table.microstructure if size is None else table.microstructure.resized(size, name)
    micro = other or micro
    solver, chosen = table.solver, _loading(table, loading, name)
    if solver.element == "reduced" and (micro.is_mesh or solver.assemble):
        raise InputError(
            f'{name}: element = "reduced" makes an assembled matrix singular. Choose another.'
        )

    materials = {
        key: read_material(material, path.parent, f"{name}, [phases.{key}]")
        for key, material in table.phases.items()
        if material != {"law": "void"}
    }
    common_unit({key: each.program.record.unit for key, each in materials.items()}, name)
    # The control of accuracy keeps twice as many states.
    copies = 2 if solver.accuracy or (table.history and solver.accuracy is None) else 1
    sizes = [materials[key].state_size if key in materials else 0 for key in table.phases]
    states = copies * np.array(sizes)
    # Making a cell that is far too large would itself take long.
    if micro.generator == "beads":
        estimate = mesh_memory(micro.cells, 4, micro.cells // 6, 3, states.min())
        resources.ranks_for(estimate, resources.ranks, name)
    elif micro.generator is not None:
        resources.ranks_for(
            _grid_memory(micro.voxels**3, states.min(), solver), resources.ranks, name
        )

    geometry = micro.build(path.parent, list(table.phases), name, table.phases)
    cells, state = geometry.phases.size, states[geometry.phases].mean()
    usual = _LOOSE if (rough or cells > _MANY_CELLS) and not table.history else _TOLERANCE
    settled = {"element": _element(geometry, solver, name), "tolerance": solver.tolerance or usual}
    solver = solver.model_copy(update=settled)
    # A patch has up to a few dozen cells, and every rank needs one.
    most = max(1, cells // 64)
    if isinstance(geometry, Grid):
        estimate = _grid_memory(cells, state, solver)
        most = cells if solver.assemble else len(geometry.phases)
    else:
        file = geometry.file
        modes = file.dim * (solver.element == "enhanced")
        estimate = mesh_memory(
            cells, file.cells.shape[1] + modes, len(file.points), file.dim, state
        )
    present, phases = np.unique(geometry.phases, return_inverse=True)
    keys, geometry = [list(table.phases)[at] for at in present], replace(geometry, phases=phases)
    models = [path.parent / phase["model"] for phase in table.phases.values() if "model" in phase]
    return RveCase(
        name,
        micro,
        without_voids(geometry, np.isin(keys, list(materials)), name),
        {key: materials[key] for key in keys if key in materials},
        dict(zip(keys, _fractions(geometry), strict=True)),
        chosen,
        table.history,
        solver,
        models,
        [path, *models, *geometry.sources],
        (resources.ranks_for(estimate, most, name), most),
    )


def _fractions(geometry: Grid | PeriodicMesh) -> list[float]:
    phases = geometry.phases.ravel()
    if isinstance(geometry, Grid):
        return [count / len(phases) for count in np.bincount(phases).tolist()]
    return [float(share) for share in np.bincount(phases, geometry.volumes())]


def _element(geometry: Grid | PeriodicMesh, solver: SolverSettings, name: str) -> Element:
    is_grid = isinstance(geometry, Grid)
    meshed = not isinstance(geometry, Grid) and geometry.file.cell_type in ("quad", "hexahedron")
    if solver.element == "enhanced" and not (meshed or (is_grid and solver.assemble)):
        raise InputError(
            f'{name}: element = "enhanced" is for meshes of linear quadrilaterals or hexahedra, '
            "and for voxels with assemble = true. Choose another."
        )
    return solver.element or ("enhanced" if meshed else "mean-dilatation")


def _loading(table: _CaseFile, options: dict[str, Any], name: str) -> Loading:
    if not table.history:
        return Loading.parse(table.loading.model_dump() | options, "the loading options")
    given = table.loading.model_dump(exclude_unset=True) | options
    if stray := given.keys() - {"steps"}:
        raise InputError(
            f"{name}: [[history]] sets the paths, so the loading's '{min(stray)}' has no effect. "
            "Remove one of them."
        )
    return Loading.parse(given | {"paths": len(table.history)}, "the loading options")


def _grid_memory(voxels: int, state_size: float, solver: SolverSettings) -> MemoryEstimate:
    if solver.assemble:
        return mesh_memory(voxels, 8, voxels, 3, state_size)
    return voxel_memory(voxels, state_size)
