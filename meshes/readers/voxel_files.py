"""Reading voxels from NumPy's .npy, from HDF5 as FANS writes it, and from VTK's .vti."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from duhem.base.errors import InputError
from duhem.meshes.readers.corrupt import refuse_corrupt
from duhem.meshes.readers.formats import usual_suffixes
from duhem.meshes.readers.voxel_spacing import axis_order, voxel_sides
from duhem.meshes.readers.vtk.xml_arrays import VtkFile
from duhem.meshes.voxels import MAX_VOXELS, Grid, Voxels


def read_voxels(path: Path, dataset: str | None = None, spacing: bool = True) -> Grid:
    """The integer of each voxel. `dataset` picks an array, where a file has several.

    Without `spacing`, an HDF5 file's voxel size is ignored.
    """
    hdf5 = partial(_read_hdf5, spacing=spacing)
    readers: dict[str, Callable[[Path, str | None], Grid]]
    readers = {".npy": _read_npy, ".h5": hdf5, ".hdf5": hdf5, ".vti": _read_vti}
    if (reader := readers.get(path.suffix.lower())) is None:
        *others, last = usual_suffixes()
        raise InputError(
            f"{path}: a microstructure is a .npy, .vti or .h5 file of voxels, or a "
            f"{', '.join(others)} or {last} mesh. Convert it to one."
        )
    with refuse_corrupt(path, f"{path.suffix} array of integers", "Save it again."):
        grid = reader(path, dataset)
    return replace(grid, sources=list(dict.fromkeys([path, *grid.sources])))


def _read_npy(path: Path, dataset: str | None) -> Grid:
    if dataset is not None:
        raise InputError(f"{path}: a .npy file has one array. Remove 'dataset' from the case.")
    # Mapped, so that the shape is known before anything is read.
    return Grid(_as_voxels(path, np.lib.format.open_memmap(path, mode="r")))


def _read_hdf5(path: Path, dataset: str | None, spacing: bool) -> Grid:
    with h5py.File(path, "r", locking=False) as file:
        arrays: dict[str, Any] = {}

        def collect(name: str, item: Any) -> None:
            if isinstance(item, h5py.Dataset) and item.ndim >= 3 and item.shape[3:] in ((), (1,)):
                arrays[f"/{name}"] = item

        file.visititems(collect)
        array = arrays[_array_name(path, list(arrays), dataset and "/" + dataset.lstrip("/"))]
        _check_array(path, array.shape[:3], array.dtype)
        order = axis_order(path, array)
        sides = voxel_sides(path, array, order) if spacing else np.ones(3)
        voxels = array[()].reshape(array.shape[:3])
    return Grid(_as_voxels(path, voxels.transpose([order.index(axis) for axis in "xyz"])), sides)


def _read_vti(path: Path, dataset: str | None) -> Grid:
    file = VtkFile(path)
    root = file.root
    image, pieces = root.find("ImageData"), root.findall("ImageData/Piece")
    if image is None or len(pieces) != 1:
        raise InputError(f"{path}: not VTK ImageData in one piece. Save it as that.")
    direction = np.array(image.get("Direction", "1 0 0 0 1 0 0 0 1").split(), dtype=float)
    spacing = np.array(image.get("Spacing", "1 1 1").split(), dtype=float).reshape(3)
    if not np.allclose(direction, np.eye(3).flat) or not ((spacing > 0) & (spacing < np.inf)).all():
        raise InputError(f"{path}: its axes are turned or mirrored. Save it along x, y and z.")
    extent = np.array(pieces[0].attrib["Extent"].split(), dtype=int).reshape(3, 2)
    whole = np.array(image.get("WholeExtent", "").split() or extent, dtype=int).reshape(3, 2)
    if (whole != extent).any():
        raise InputError(f"{path}: its piece is not its WholeExtent. Save the image in one piece.")
    shape = np.maximum(extent[:, 1] - extent[:, 0], 1).tolist()

    arrays = {array.get("Name", ""): array for array in pieces[0].findall("CellData/DataArray")}
    array = arrays[_array_name(path, list(arrays), dataset, "material")]
    _check_array(path, shape, file.dtype(array))
    values = file.values(array, math.prod(shape))
    return Grid(_as_voxels(path, values.reshape(shape, order="F")), spacing)


def _array_name(path: Path, names: list[str], wanted: str | None, default: str = "") -> str:
    if not names:
        raise InputError(f"{path}: it has no array with a value for each voxel. Add one.")
    if (name := wanted or (names[0] if len(names) == 1 else default)) in names:
        return name
    cause = f"it has no array '{wanted}'" if wanted else "it has several arrays"
    raise InputError(f"{path}: {cause}. Set microstructure.dataset to one of {names[:20]}.")


def _check_array(path: Path, shape: Sequence[int], dtype: np.dtype[Any]) -> None:
    if len(shape) != 3 or 0 in shape:
        raise InputError(
            f"{path}: the array has shape {tuple(shape)}. Give it three axes, x, y and z; "
            "a plane microstructure is one voxel thick."
        )
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(
            f"{path}: {tuple(shape)} is past the limit of {MAX_VOXELS:,} voxels. Coarsen the grid."
        )
    if dtype.kind not in "biu":
        raise InputError(f"{path}: phases are integers, not {dtype.name}. Save it as integers.")


def _as_voxels(path: Path, array: NDArray[Any]) -> Voxels:
    _check_array(path, array.shape, array.dtype)
    return np.array(array, dtype=np.int64, order="C")
