"""Voxels in HDF5, as FANS and DREAM.3D write them."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from duhem.base.errors import InputError
from duhem.meshes.readers.voxels.scan import Scan, Slices, Turns, array_name
from duhem.meshes.readers.voxels.spacing import axis_order, voxel_sides
from duhem.meshes.rotations import grain_axes, invalid_rows

_ANGLES = ("EulerAngles", "AvgEulerAngles")
"""DREAM.3D's names for Bunge's angles, in radians."""


def read_hdf5(path: Path, dataset: str | None, spacing: bool) -> Scan:
    with h5py.File(path, "r", locking=False) as file:
        shapes: dict[str, tuple[int, ...]] = {}
        file.visititems(lambda name, x: shapes.update({f"/{name}": getattr(x, "shape", ()) or ()}))
        images = [name for name, x in shapes.items() if len(x) >= 3 and x[3:] in ((), (1,))]
        name = array_name(path, images, dataset, "Phases", "FeatureIds")
        order = axis_order(path, file[name])
        sides = voxel_sides(path, file[name], order) if spacing else np.ones(3)
    axes, (folder, _, own) = [order.index(axis) for axis in "xyz"], name.rpartition("/")

    def read(name: str, slices: Slices | None) -> NDArray[Any]:
        with h5py.File(path, "r", locking=False) as file:
            if slices is None:
                return np.asarray(file[name])
            part = file[name][tuple(slices["xyz".index(axis)] for axis in order)]
        return np.asarray(part.reshape(*part.shape[:3], -1).transpose(*axes, 3))

    beside = [f"{folder}/{x}" for x in _ANGLES if shapes.get(f"{folder}/{x}", ())[3:] == (3,)]
    # Tables by phase have few rows and other names, so these are by grain.
    by_grain = [
        key
        for key, shape in shapes.items()
        if key.startswith(folder.rpartition("/")[0] + "/")
        and key.endswith(_ANGLES)
        and shape[1:] == (3,)
        and f"{folder}/FeatureIds" in shapes
    ]

    def turns(slices: Slices) -> Turns:
        if beside:
            given = read(beside[0], slices)
            angles, rows = np.unique(given.reshape(-1, 3), axis=0, return_inverse=True)
            rows = rows.reshape(given.shape[:3])
        else:
            grains = read(f"{folder}/FeatureIds", slices)[..., 0]
            used, rows = np.unique(grains, return_inverse=True)
            angles = read(by_grain[0], None)[used]
        if invalid_rows("euler-bunge", angles).any() or np.abs(angles).max() > 4.01 * np.pi:
            raise InputError(f"{path}: its Euler angles are not all finite and in radians.")
        return np.ascontiguousarray(rows), grain_axes(
            "euler-bunge", np.degrees(angles, dtype=float)
        )

    dream3d, shape = own in ("Phases", "FeatureIds"), [shapes[name][axis] for axis in axes]
    given = turns if dream3d and (beside or by_grain) else None
    return Scan(shape, lambda part: read(name, part)[..., 0], sides, given, zero_is_empty=dream3d)
