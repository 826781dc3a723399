"""The ways to write the orientation of a grain as numbers."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from duhem.base.arrays import Array

_TOLERANCE = 1e-2
"""How far rounding may take a quaternion from length 1, and a matrix from a rotation."""


def _bunge(angles: Array) -> Rotation:
    return Rotation.from_euler("ZXZ", angles, degrees=True)


def _about_axis(rows: Array) -> Rotation:
    axes = rows[:, :3] / np.maximum(np.linalg.norm(rows[:, :3], axis=1, keepdims=True), 1e-300)
    return Rotation.from_rotvec(axes * rows[:, 3:], degrees=True)


DESCRIPTORS: dict[str, tuple[int, str, Callable[[Array], Rotation]]] = {
    "euler-bunge": (3, "three angles in degrees", _bunge),
    "euler-kocks": (3, "three angles in degrees", lambda a: _bunge(a * [1, 1, -1] + [90, 0, 90])),
    "euler-roe": (3, "three angles in degrees", lambda a: _bunge(np.add(a, [90, 0, -90]))),
    "rodrigues": (3, "three numbers", lambda r: Rotation.from_quat(np.insert(r, 3, 1, axis=1))),
    "quaternion": (
        4,
        "a quaternion of length 1",
        lambda q: Rotation.from_quat(q, scalar_first=True),
    ),
    "axis-angle": (4, "an axis and an angle in degrees", _about_axis),
    "rotmat": (9, "a rotation matrix", lambda g: Rotation.from_matrix(g.reshape(-1, 3, 3).mT)),
}
"""By Neper's names: the count of numbers, their meaning, and the sample-to-lattice rotation."""

NEPER_NAMES = {
    "e": "euler-bunge", "ek": "euler-kocks", "er": "euler-roe", "R": "rodrigues",
    "q": "quaternion", "rtheta": "axis-angle", "g": "rotmat",
}  # fmt: skip
"""Neper's short names for them."""


def invalid_rows(descriptor: str, values: Array) -> NDArray[np.bool_]:
    """(grains,) the rows that describe no rotation."""
    good = np.isfinite(values).all(axis=1)
    with np.errstate(all="ignore"):
        if descriptor == "quaternion":
            good &= np.abs(np.linalg.norm(values, axis=1) - 1) < _TOLERANCE
        elif descriptor == "axis-angle":
            good &= values[:, :3].any(axis=1) | (values[:, 3] == 0)
        elif descriptor == "rotmat":
            g = values.reshape(-1, 3, 3)
            good &= (np.abs(g @ g.mT - np.eye(3)) < _TOLERANCE).all(axis=(1, 2))
            good &= np.linalg.det(g) > 0
    return np.asarray(~good)


def grain_axes(descriptor: str, values: Array) -> Array:
    """(grains, 3, 3) the axes of each lattice, as columns."""
    return np.asarray(DESCRIPTORS[descriptor][2](values).as_matrix())


def look_like_radians(angles: Array) -> bool:
    """Whether no angle is over 2π. Angles that are all whole numbers are taken for degrees."""
    return bool(np.abs(angles).max() <= 6.3 and (angles % 1).any())
