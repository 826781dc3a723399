"""The voxels of a file, and the part of them that a case takes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.meshes.voxels import MAX_VOXELS, Voxels

Slices = tuple[slice, ...]
Turns = tuple[Voxels, Array]
"""Each voxel's index into a list of rotations, and that list."""
MAX_BYTES = 4 << 30
"""Of the voxels that have to be unpacked at once."""


@dataclass(frozen=True)
class Scan:
    """Nothing large need be read until a part is asked for. All axes are x, y and z."""

    shape: Sequence[int]
    labels: Callable[[Slices], NDArray[Any]]
    spacing: Array = field(default_factory=lambda: np.ones(3))
    turns: Callable[[Slices], Turns] | None = None
    sources: list[Path] = field(default_factory=list)
    zero_is_empty: bool = False


@dataclass(frozen=True)
class Window:
    crop: Sequence[tuple[int, int]] | None = None
    """Along each axis, the first voxel that is kept, from 0, and the first that is not."""
    coarsen: int = 1

    def of(self, path: Path, shape: Sequence[int]) -> Slices:
        """A coarse voxel is the fine one at its centre, which keeps the fractions unbiased."""
        if len(shape) != 3 or 0 in shape:
            raise InputError(
                f"{path}: the array has shape {tuple(shape)}. Give it three axes, x, y and z; "
                "a plane microstructure is one voxel thick."
            )
        spans = self.crop or [(0, size) for size in shape]
        if any(not 0 <= a < b <= size for (a, b), size in zip(spans, shape, strict=True)):
            raise InputError(
                f"{path}: it has {tuple(shape)} voxels, and crop goes beyond them or is empty. "
                "Give the first voxel, from 0, and the one after the last."
            )
        steps = [min(self.coarsen, b - a) for a, b in spans]
        slices = [slice(a + n // 2, b, n) for (a, b), n in zip(spans, steps, strict=True)]
        if (
            math.prod(kept := tuple(len(range(x.start, x.stop, x.step)) for x in slices))
            > MAX_VOXELS
        ):
            raise InputError(
                f"{path}: {kept} is past the limit of {MAX_VOXELS:,} voxels. Set "
                "microstructure.crop or microstructure.coarsen."
            )
        return tuple(slices)


def array_name(path: Path, names: list[str], wanted: str | None, *usual: str) -> str:
    """The array that a case picks, or the only one, or the only one of a usual name."""
    if not names:
        raise InputError(f"{path}: it has no array with a value for each voxel. Add one.")
    endings = [f"/{wanted}".replace("//", "/")] if wanted else [f"/{x}" for x in usual] + [""]
    for ending in endings:
        if len(found := [name for name in names if f"/{name}".endswith(ending)]) == 1:
            return found[0]
    if exact := [name for name in names if wanted and name.lstrip("/") == wanted.lstrip("/")]:
        return exact[0]
    cause = f"it has no array '{wanted}'" if wanted else "it has several arrays"
    raise InputError(f"{path}: {cause}. Set microstructure.dataset to one of {names[:20]}.")


def require_no_dataset(path: Path, dataset: str | None) -> None:
    if dataset is not None:
        raise InputError(
            f"{path}: a {path.suffix} file has one array. Remove 'dataset' from the case."
        )


def require_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path}: it unpacks to over {MAX_BYTES >> 30} GiB. Save a part of it.")
