"""Reading voxels in the format that a file's suffix names."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.Image import DecompressionBombError

from duhem.base.errors import InputError
from duhem.meshes.readers.corrupt import refuse_corrupt
from duhem.meshes.readers.formats import usual_suffixes
from duhem.meshes.readers.voxels.hdf5 import read_hdf5
from duhem.meshes.readers.voxels.scan import Scan, Window, require_no_dataset
from duhem.meshes.readers.voxels.tesr import read_tesr
from duhem.meshes.readers.voxels.tiff import read_tiff
from duhem.meshes.readers.voxels.vtk_images import read_legacy, read_vti
from duhem.meshes.voxels import Grid, Voxels

_WHOLE = Window()


def read_voxels(
    path: Path, dataset: str | None = None, spacing: bool = True, window: Window = _WHOLE
) -> Grid:
    """The integer of each voxel. `dataset` picks an array, where a file has several.

    Without `spacing`, an HDF5 file's voxel size is ignored.
    """
    readers: dict[str, Callable[[Path, str | None], Scan]] = {
        ".npy": _read_npy,
        **dict.fromkeys((".h5", ".hdf5", ".dream3d"), partial(read_hdf5, spacing=spacing)),
        **dict.fromkeys((".tif", ".tiff"), read_tiff),
        ".tesr": read_tesr,
        ".vti": read_vti,
        ".vtk": read_legacy,
    }
    if (reader := readers.get(path.suffix.lower())) is None:
        *others, last = usual_suffixes()
        raise InputError(
            f"{path}: a microstructure is a .npy, .h5, .dream3d, .tif, .tesr, .vti or .vtk file of "
            f"voxels, or a {', '.join(others)} or {last} mesh. Convert it to one."
        )
    more = EOFError, DecompressionBombError
    with refuse_corrupt(path, f"{path.suffix} array of integers", "Save it again.", *more):
        scan = reader(path, dataset)
        slices = window.of(path, scan.shape)
        labels = _whole_numbers(path, scan.labels(slices))
        grains, rotations = scan.turns(slices) if scan.turns else (None, np.eye(3)[None])
    sides = scan.spacing * [one.step for one in slices]
    return Grid(labels, sides, grains, rotations, [path, *scan.sources], scan.zero_is_empty)


def _read_npy(path: Path, dataset: str | None) -> Scan:
    require_no_dataset(path, dataset)
    array = np.lib.format.open_memmap(path, mode="r")
    return Scan(array.shape, lambda slices: array[slices])


def _whole_numbers(path: Path, array: NDArray[Any]) -> Voxels:
    kind = array.dtype.kind
    if kind not in "biuf" or (
        kind == "f" and not ((array == np.rint(array)) & (abs(array) < 1e15)).all()
    ):
        raise InputError(
            f"{path}: phases are integers, and its {array.dtype.name} values are not all whole. "
            "Segment it, and save the labels."
        )
    return np.array(array, dtype=np.int64, order="C")
