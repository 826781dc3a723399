"""The case file of an RVE."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from duhem.fem.coupling import DescribedMaterial, MaterialReader
from duhem.material.contract import Array
from duhem.material.errors import InputError
from duhem.material.files import PathLike, Settings, read_toml, require_file, suggestion
from duhem.material.loading import Loading
from duhem.meshes.cases import RVE_CASES
from duhem.meshes.errors import MeshError
from duhem.meshes.voxels import MAX_EDGE, Voxels, gaussian_field, read_voxels

MAX_ASPECT = 1000
"""The limit on the ratio of a voxel's sides."""

_Side = Annotated[float, Field(gt=0)]
_GENERATOR_KEYS = {"voxels", "fraction", "correlation", "seed"}


class Microstructure(Settings):
    """The `[microstructure]` table: a file of voxels, or a generator with its settings."""

    file: str | None = None
    size: tuple[_Side, _Side, _Side] | None = None
    generator: Literal["gaussian-field"] | None = None
    voxels: int = Field(25, ge=2, le=MAX_EDGE)
    fraction: float = Field(0.5, gt=0, lt=1)
    correlation: float = Field(0.15, gt=0, le=1)
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.file is None) == (self.generator is None):
            raise ValueError("give either 'file' or 'generator'")
        if self.file is not None and (stray := self.model_fields_set & _GENERATOR_KEYS):
            raise ValueError(f"'{min(stray)}' is for a generator, not a file. Remove it")
        return self


class _CaseFile(Settings):
    microstructure: Microstructure
    phases: dict[str, dict[str, Any]]
    loading: Loading = Loading.model_validate({})


@dataclass(frozen=True)
class RveCase:
    name: str
    microstructure: Microstructure
    voxels: Voxels
    sides: Array | None
    phases: dict[int, DescribedMaterial]
    """The phases that the voxels hold."""
    loading: Loading
    models: list[Path]
    """The files that phases come from."""


def read_rve_case(
    case: PathLike, read_material: MaterialReader, size: int | None, loading: dict[str, Any]
) -> RveCase:
    """Read a built-in case or a TOML file. `size` and `loading` override what it says."""
    name = str(case)
    path = RVE_CASES.get(name, Path(case))
    if not path.is_file() and re.fullmatch(r"[\w-]+", name):
        raise InputError(
            f"{name}: no such file, and no built-in case of that name. "
            f"Name a TOML file or a built-in case. {suggestion(name, RVE_CASES)}"
        )
    table = _CaseFile.parse(read_toml(path), name)
    micro = table.microstructure
    if size is not None:
        if micro.file is not None:
            raise InputError(f"{name}: its voxels come from a file, so size cannot be set.")
        if not 2 <= size <= MAX_EDGE:
            raise InputError(f"size = {size}: a cell has 2 to {MAX_EDGE} voxels along each side.")
        micro = micro.model_copy(update={"voxels": size})
    chosen = Loading.parse(table.loading.model_dump() | loading, "the loading options")

    if micro.file is None:
        voxels = gaussian_field(micro.voxels, micro.fraction, micro.correlation, micro.seed)
    else:
        try:
            voxels = read_voxels(require_file(path.parent / micro.file))
        except MeshError as error:
            raise InputError(str(error)) from None
    sides = None if micro.size is None else np.array(micro.size)
    if sides is not None and (sides / voxels.shape).max() > MAX_ASPECT * min(sides / voxels.shape):
        raise InputError(
            f"{name}: microstructure.size makes a voxel over {MAX_ASPECT} times longer than wide. "
            "Give the sides of the whole cell, in one unit."
        )

    phases = {}
    for key, material in table.phases.items():
        if not re.fullmatch(r"0|-?[1-9][0-9]{0,17}", key):
            raise InputError(f"{name}: [phases.{key}] must be named by its number, as [phases.0].")
        phases[int(key)] = read_material(material, path.parent, f"{name}, [phases.{key}]")
    present = [int(number) for number in np.unique(voxels)]
    for number in present:
        if number not in phases:
            place = tuple(np.argwhere(voxels == number)[0].tolist())
            raise InputError(
                f"{name}: voxel {place} is of phase {number}, which has no material. "
                f"Add [phases.{number}]."
            )
    models = [path.parent / phase["model"] for phase in table.phases.values() if "model" in phase]
    return RveCase(name, micro, voxels, sides, {n: phases[n] for n in present}, chosen, models)
