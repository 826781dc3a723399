"""The `[microstructure]` table of an RVE case: a file or a generator, and each cell's phase."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from duhem.base.errors import InputError
from duhem.base.files import require_file
from duhem.base.settings import Settings
from duhem.fem.mesh.axes import combined_axes, own_axes, rotations
from duhem.fem.mesh.checks import check_elements, check_geometry
from duhem.fem.mesh.grain_rows import grain_rows
from duhem.fem.mesh.groups import assign_materials
from duhem.fem.mesh.orientations import Grains, read_orientations
from duhem.fem.rve.meshed.periodic_mesh import PeriodicMesh
from duhem.meshes.generators.fibres import parallel_fibres
from duhem.meshes.generators.random_field import gaussian_field
from duhem.meshes.generators.voronoi import voronoi_grains
from duhem.meshes.mesh import MAX_MESH_BYTES, Group, MeshFile
from duhem.meshes.readers.formats import READERS, read_mesh
from duhem.meshes.readers.voxels.formats import read_voxels
from duhem.meshes.readers.voxels.scan import Window
from duhem.meshes.voxels import MAX_EDGE, Grid

MAX_ASPECT = 1000
"""The limit on the ratio of a voxel's sides."""

_PAPER_EDGE, _PAPER_CELLS = 25, 25_800
_Side = Annotated[float, Field(gt=0)]
_KEYS = {
    "a voxel file": {"file", "size", "dataset", "orientations", "crop", "coarsen"},
    "a mesh file": {"file", "orientations"},
    "gaussian-field": {"generator", "size", "voxels", "fraction", "correlation", "seed"},
    "voronoi": {"generator", "size", "voxels", "grains", "seed"},
    "fibres": {"generator", "size", "voxels", "fibres", "fraction", "seed"},
    "beads": {"generator", "cells", "beads", "fraction", "seed"},
}


class Microstructure(Settings):
    file: str | None = None
    dataset: str | None = None
    orientations: str | None = None
    crop: tuple[tuple[int, int], tuple[int, int], tuple[int, int]] | None = None
    coarsen: int = Field(1, ge=1)
    size: tuple[_Side, _Side, _Side] | None = None
    generator: Literal["gaussian-field", "voronoi", "fibres", "beads"] | None = None
    voxels: int = Field(_PAPER_EDGE, ge=2, le=MAX_EDGE)
    cells: int = Field(_PAPER_CELLS, ge=1)
    fraction: float = Field(0.5, gt=0, lt=1)
    correlation: float = Field(0.15, gt=0, le=1)
    grains: int = Field(64, ge=1, le=1_000_000)
    beads: int = Field(12, ge=1, le=1000)
    fibres: int = Field(8, ge=1, le=1000)
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.file is None) == (self.generator is None):
            raise ValueError("give either 'file' or 'generator'")
        if stray := self.model_fields_set - _KEYS[self.kind]:
            raise ValueError(f"'{min(stray)}' does not apply to {self.kind}. Remove it")
        if self.generator == "beads" and "fraction" not in self.model_fields_set:
            raise ValueError("beads need a 'fraction'. Add it")
        return self

    @property
    def kind(self) -> str:
        is_mesh = str(self.file).lower().endswith(tuple(READERS))
        return self.generator or ("a mesh file" if is_mesh else "a voxel file")

    @property
    def is_mesh(self) -> bool:
        """Whether the cell is a mesh, as opposed to a grid of voxels."""
        return self.kind in ("beads", "a mesh file")

    def resized(self, size: int, source: str) -> Self:
        """With `size` voxels along a side, or with a mesh as much finer or coarser than at 25."""
        if self.file is not None:
            raise InputError(f"{source}: its cell comes from a file, so size cannot be set.")
        if not 2 <= size <= MAX_EDGE:
            raise InputError(f"size = {size}: a cell has 2 to {MAX_EDGE} voxels along each side.")
        if self.generator != "beads":
            return self.model_copy(update={"voxels": size})
        # A coarse mesh cannot resolve many beads.
        beads = min(self.beads, max(3, size // 2)) if size < _PAPER_EDGE else self.beads
        cells = math.ceil(_PAPER_CELLS * (size / _PAPER_EDGE) ** 3)
        return self.model_copy(update={"cells": cells, "beads": beads})

    def finer(self, factor: float) -> Self:
        """The same generated cell, with so many more cells along each side."""
        if self.generator == "beads":
            return self.model_copy(update={"cells": math.ceil(self.cells * factor**3)})
        return self.model_copy(update={"voxels": min(math.ceil(self.voxels * factor), MAX_EDGE)})

    def build(
        self,
        folder: Path,
        phases: Sequence[str],
        source: str,
        materials: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> Grid | PeriodicMesh:
        """The cell, whose phases are positions in `phases`. Files are relative to `folder`.

        Its `sources` are all the files that were read. `materials` are the tables of the phases:
        without them, each is taken to be of no symmetry.
        """
        grains = (
            None if self.orientations is None else read_orientations(folder / self.orientations)
        )
        if not self.is_mesh:
            return self._grid(folder, phases, grains, source)
        file = self._mesh(folder, source)
        check_geometry(file, "3d" if file.dim == 3 else "plane-strain")
        check_elements(file, None)
        if grains is not None:
            return _of_grains(file, grains, phases, source)
        cell = PeriodicMesh.of(file, assign_materials(file, phases, source, "phases"))
        parts = [
            own_axes(file, np.flatnonzero(cell.phases == position), (materials or {}).get(name, {}))
            for position, name in enumerate(phases)
        ]
        axes = combined_axes(cell.phases, parts)
        return cell if axes is None else replace(cell, rotations=rotations(axes))

    def _mesh(self, folder: Path, source: str) -> MeshFile:
        if self.file is not None:
            return read_mesh(require_file(folder / self.file, MAX_MESH_BYTES))
        # Only this generator needs gmsh, whose library wants OpenGL.
        from duhem.meshes.generators.beads import bead_mesh

        return bead_mesh(self.cells, self.beads, self.fraction, self.seed, source)

    def _grid(
        self, folder: Path, phases: Sequence[str], grains: Grains | None, source: str
    ) -> Grid:
        names = None
        if self.file is not None:
            path = require_file(folder / self.file, MAX_MESH_BYTES)
            grid = read_voxels(
                path, self.dataset, self.size is None, Window(self.crop, self.coarsen)
            )
        elif self.generator == "voronoi":
            grid = voronoi_grains(self.voxels, self.grains, self.seed)
        elif self.generator == "fibres":
            grid = Grid(parallel_fibres(self.voxels, self.fibres, self.fraction, self.seed, source))
        else:
            grid = Grid(gaussian_field(self.voxels, self.fraction, self.correlation, self.seed))
        if grains is not None:
            if grains.key != "grain":
                raise InputError(f"{grains.path}: it has a column '{grains.key}'. Name it grain.")
            rows = grains.rows(grid.phases)
            if (unlisted := rows < 0).any():
                span = (
                    f"grains 0 to {len(grains.rotations) - 1}"
                    if grains.numbers is None
                    else "others"
                )
                raise InputError(
                    f"{grains.path}: it lists {span}, but voxel {_place(unlisted)} of {self.file} "
                    f"is of grain {grid.phases[unlisted][0]}. List every grain, with its number "
                    "in a column 'grain'."
                )
            names = grains.phases or ["0"] * len(grains.rotations)
            sources = [*grid.sources, grains.path]
            grid = Grid(rows, grid.spacing, rows, grains.rotations, sources)
        if self.size is not None:
            grid = replace(grid, spacing=np.divide(self.size, grid.phases.shape))
        if grid.spacing.max() > MAX_ASPECT * grid.spacing.min():
            raise InputError(
                f"{source}: a voxel is over {MAX_ASPECT} times longer than wide. Give the sides of "
                "the whole cell, in one unit, as microstructure.size."
            )

        numbers, which = np.unique(grid.phases, return_inverse=True)
        positions = []
        for number in numbers:
            name = str(number) if names is None else names[number]
            if name == "0" and grid.zero_is_empty and name not in phases:
                raise InputError(
                    f"{source}: voxel {_place(grid.phases == 0)} has the label 0, which is a void "
                    'or was not measured. Add [phases.0], with law = "void" or a material.'
                )
            if name not in phases and "all" not in phases:
                raise InputError(
                    f"{source}: voxel {_place(grid.phases == number)} is of phase {name}, which "
                    f"has no material. Add [phases.{name}]."
                )
            positions.append(phases.index(name if name in phases else "all"))
        return replace(grid, phases=np.array(positions)[which])


def _of_grains(file: MeshFile, grains: Grains, phases: Sequence[str], source: str) -> PeriodicMesh:
    """The phases are those of the table if it has any, and else the groups of the mesh."""
    rows, named = grain_rows(file, grains), file
    if grains.phases is not None or list(phases) == ["0"]:
        names = np.array(grains.phases or ["0"] * len(grains.rotations))
        own = names[rows]
        groups = [Group(str(n), None, file.dim, file.vertices[own == n]) for n in np.unique(names)]
        named = replace(file, path=grains.path, groups=groups)
    positions = assign_materials(named, phases, source, "phases")
    cell = PeriodicMesh.of(replace(file, sources=[*file.sources, grains.path]), positions)
    return replace(cell, rotations=grains.rotations[rows])


def _place(marks: np.typing.NDArray[np.bool_]) -> tuple[int, ...]:
    return tuple(int(index) for index in np.unravel_index(marks.argmax(), marks.shape))
