"""The order of the axes and the sides of a voxel, as HDF5 files state them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from duhem.base.arrays import Array
from duhem.base.errors import InputError

_VOXEL_SIZE_NAME = re.compile(
    r"((voxel|pixel|grid)?spacings?|(voxel|pixel|element)(sizes?|lengths?)|resolution)(um|mm|nm)?"
)
_CELL_SIZE_NAME = re.compile(r"l|(box|domain|physical|rve)?(size|lengths?)")
_STEP_NAME = r"d{0}|delta{0}|{0}(spacing|res|resolution|step)|(spacing|(voxel|pixel)size|res){0}"
_ADVICE = "Give the sides of the whole cell as microstructure.size."


def axis_order(path: Path, array: Any) -> str:
    """The array's axes as letters: from FANS's permute_order, from their labels, or else zyx."""
    names = [
        axis.label or "".join(scale.name.rpartition("/")[2] for scale in axis.values())
        for axis in list(array.dims)[:3]
    ]
    labelled = "".join(names).lower()
    usual = labelled if sorted(labelled) == ["x", "y", "z"] else "zyx"
    order: str = np.asarray(array.attrs.get("permute_order", usual)).astype(str).item().lower()
    if sorted(order) != ["x", "y", "z"]:
        raise InputError(f"{path}: permute_order is {order!r:.20}. Make it 'zyx' or 'xyz'.")
    return order


def voxel_sides(path: Path, array: Any, order: str) -> Array:
    """(3,) along x, y and z: what the array or the nearest group above it says, or else cubes."""
    axes = [order.index(axis) for axis in "xyz"]
    shape, item = np.take(array.shape, axes), array
    while True:
        found = dict(_stated_sides(path, item, shape, axes))
        for name, sides in found.items():
            if not ((sides > 0) & (sides < np.inf)).all():
                raise InputError(f"{path}: {name} gives voxels of {sides.tolist()}. {_ADVICE}")
            if not _same_ratios(sides, next(iter(found.values()))):
                raise InputError(f"{path}: {' and '.join(found)} give different voxels. {_ADVICE}")
        if found or item.name == "/":
            return next(iter(found.values()), np.ones(3))
        item = item.parent


def _stated_sides(
    path: Path, item: Any, shape: NDArray[Any], axes: list[int]
) -> Iterator[tuple[str, Array]]:
    """Each entry of this group or dataset that gives the sides of a voxel: its name and values."""
    entries = dict(_small_arrays(item, int(shape.max()) + 1))
    keys = {name: re.sub(r"[\W_]", "", name).lower() for name in entries}
    plain = {keys[name]: value for name, value in entries.items()}
    for name, key in keys.items():
        value = entries[name]
        if value.shape != (3,) or not (
            _VOXEL_SIZE_NAME.fullmatch(key) or _CELL_SIZE_NAME.fullmatch(key)
        ):
            continue
        # Here the name means the number of voxels along each axis.
        if key in ("resolution", "size") and sorted(value) == sorted(shape):
            continue
        # The values may be along x, y and z, or along the array's axes.
        candidates = [value, value[axes]]
        if name in ("SPACING", "_SPACING"):
            # DREAM.3D writes x, y and z. Its version 7 added the underscore.
            del candidates[1]
        elif name == "element_size_um":
            # Fiji and ilastik follow the array's axes.
            del candidates[0]
        elif _CELL_SIZE_NAME.fullmatch(key):
            candidates = [each / shape for each in candidates]
            candidates = [
                each for each in candidates if _same_ratios(each, np.ones(3))
            ] or candidates
        if not _same_ratios(candidates[0], candidates[-1]):
            raise InputError(
                f"{path}: {name} is {value.tolist()} at {item.name}, which may be along x, y and "
                f"z, or along the array's axes. {_ADVICE}"
            )
        yield name, candidates[0]

    steps = [
        [
            v
            for key, v in plain.items()
            if v.size == 1 and re.fullmatch(_STEP_NAME.format(axis), key)
        ]
        for axis in "xyz"
    ]
    if all(steps):
        yield "the step along each axis", np.array([each[0].item() for each in steps])
    grids = [plain.get(f"{axis}bounds", plain.get(axis, np.empty(0))) for axis in "xyz"]
    if isinstance(item, h5py.Dataset) and all(len(item.dims[axis]) for axis in axes):
        grids = [np.ravel(item.dims[axis][0]) for axis in axes]
    # netCDF fills an axis that has no coordinates with zeros.
    if all(len(x) in (n, n + 1) and (x.any() or n == 1) for x, n in zip(grids, shape, strict=True)):
        gaps = [np.diff(x) for x in grids if len(x) > 1]
        if not all(np.allclose(gap, gap.mean(), rtol=1e-3, atol=0) for gap in gaps):
            raise InputError(f"{path}: its coordinates are not evenly spaced. Resample the grid.")
        if gaps:
            sides = [np.diff(x).mean() if len(x) > 1 else gaps[0].mean() for x in grids]
            yield "the coordinates", np.array(sides)


def _small_arrays(item: Any, max_size: int) -> Iterator[tuple[str, Array]]:
    """The numeric attributes and short datasets of a group or dataset, flattened."""
    places = [item]
    if isinstance(item, h5py.Group) and "_SIMPL_GEOMETRY" in item:
        places.append(item["_SIMPL_GEOMETRY"])
    for place in places:
        children = place.items() if isinstance(place, h5py.Group) else ()
        datasets = [(n, d) for n, d in children if isinstance(d, h5py.Dataset) and d.ndim < 3]
        small = [(n, d[()]) for n, d in datasets if d.size and d.size <= max(max_size, 3)]
        for name, value in [*place.attrs.items(), *small]:
            if np.asarray(value).dtype.kind in "iuf":
                yield name, np.ravel(value).astype(float)


def _same_ratios(a: Array, b: Array) -> bool:
    return bool(np.allclose(a * b.sum(), b * a.sum(), rtol=1e-5, atol=0))
