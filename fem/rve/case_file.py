"""Reading the case file of an RVE, and building its cell."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from duhem.base.errors import InputError
from duhem.base.files import PathLike
from duhem.base.parallel import Comm, on_root, together
from duhem.base.settings import Settings, read_toml, suggestion
from duhem.base.units import common_unit
from duhem.fem.core.memory import Resources
from duhem.fem.elements.materials import DescribedMaterial, MaterialReader
from duhem.fem.rve.case import Outline, RveCase, SolverSettings
from duhem.fem.rve.cell import Element
from duhem.fem.rve.grains import grain_map
from duhem.fem.rve.meshed.mesh_cell import mesh_memory
from duhem.fem.rve.meshed.periodic_mesh import PeriodicMesh
from duhem.fem.rve.microstructure import Microstructure
from duhem.fem.rve.voids import without_voids
from duhem.fem.rve.voxels.voxel_cell import voxel_memory
from duhem.material.data.load_stages import History
from duhem.material.data.loading import Loading
from duhem.meshes.cases import RVE_CASES
from duhem.meshes.voxels import Grid

_TOLERANCE, _LOOSE, _MANY_CELLS = 1e-6, 1e-4, 10_000
"""The looser is for training data from so many cells, whose time matters. It leaves an error in the
mean stress that is a hundredth of the best model's."""


class _CaseFile(Settings):
    microstructure: Microstructure
    phases: dict[str, dict[str, Any]] = Field(min_length=1)
    loading: Loading = Loading.model_validate({})
    history: list[History] = Field(default_factory=list)
    solver: SolverSettings = SolverSettings.model_validate({})


def read_rve_case(
    comm: Comm,
    case: PathLike,
    read_material: MaterialReader,
    size: int | None,
    loading: dict[str, Any],
    other: Microstructure | None = None,
    rough: bool = False,
) -> RveCase:
    """Read a built-in case or a TOML file. `size` and `loading` override what it says.

    An `other` microstructure takes the place of its own. `rough` data is only to be trained on.
    Collective, and so are its errors. Rank 0 alone builds the cell, and keeps its geometry.
    """
    name, resources = str(case), Resources.of(comm)
    path = RVE_CASES.get(name, Path(case))
    with together(comm):
        table = _table(path, name, size, loading, other)
        materials = {
            key: read_material(material, path.parent, f"{name}, [phases.{key}]")
            for key, material in table.phases.items()
            if material != {"law": "void"}
        }
        common_unit({key: each.program.record.unit for key, each in materials.items()}, name)
    own: list[RveCase] = []

    def shared() -> RveCase:
        own.append(built := _built(table, path, name, materials, resources, rough))
        return replace(built, geometry=None, phases={})

    told = on_root(comm, shared)
    phases = {key: materials[key] for key in told.fractions if key in materials}
    return own[0] if own else replace(told, phases=phases)


def _table(
    path: Path, name: str, size: int | None, loading: dict[str, Any], other: Microstructure | None
) -> _CaseFile:
    if not path.is_file() and re.fullmatch(r"[\w-]+", name):
        raise InputError(
            f"{name}: no such file, and no built-in case of that name. "
            f"Name a TOML file or a built-in case. {suggestion(name, RVE_CASES)}"
        )
    table = _CaseFile.parse(read_toml(path), name)
    micro = table.microstructure if size is None else table.microstructure.resized(size, name)
    micro, chosen = other or micro, _loading(table, loading, name)
    if table.solver.element == "reduced" and (micro.is_mesh or table.solver.assemble):
        raise InputError(
            f'{name}: element = "reduced" makes an assembled matrix singular. Choose another.'
        )
    return table.model_copy(update={"microstructure": micro, "loading": chosen})


def _built(
    table: _CaseFile,
    path: Path,
    name: str,
    materials: dict[str, DescribedMaterial],
    resources: Resources,
    rough: bool,
) -> RveCase:
    micro, solver = table.microstructure, table.solver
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
        most = cells if solver.assemble else geometry.phases[..., 0].size
    else:
        file = geometry.file
        modes = file.dim * (solver.element == "enhanced")
        estimate = mesh_memory(
            cells, file.cells.shape[1] + modes, len(file.points), file.dim, state
        )
    present, phases = np.unique(geometry.phases, return_inverse=True)
    keys, geometry = [list(table.phases)[at] for at in present], replace(geometry, phases=phases)
    models = [path.parent / phase["model"] for phase in table.phases.values() if "model" in phase]
    solid = without_voids(geometry, np.isin(keys, list(materials)), name)
    return RveCase(
        name,
        micro,
        solid,
        Outline.of(solid),
        {key: materials[key] for key in keys if key in materials},
        dict(zip(keys, _fractions(geometry), strict=True)),
        table.loading,
        table.history,
        solver,
        models,
        [path, *models, *geometry.sources],
        (resources.ranks_for(estimate, most, name), most),
        grain_map(geometry, [materials.get(key) for key in keys]),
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


def _grid_memory(voxels: int, state_size: float, solver: SolverSettings) -> float:
    if solver.assemble:
        return mesh_memory(voxels, 8, voxels, 3, state_size)
    return voxel_memory(voxels, state_size)
