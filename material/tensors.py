"""Tensors as NumPy arrays, with any leading axes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from duhem.base.arrays import Array

PAIRS = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))
"""The order of a symmetric tensor's six components: 11, 22, 33, 12, 13, 23."""

COMPONENT = np.array([[0, 3, 4], [3, 1, 5], [4, 5, 2]])
"""The place of entry (i, j) among the six components."""

MANDEL = np.sqrt([1, 1, 1, 2, 2, 2])
"""The factors that make the six components orthonormal."""

_ROWS, _COLUMNS = np.array(PAIRS).T


def pack(A: NDArray[Any]) -> NDArray[Any]:
    """(..., 3, 3) symmetric to (..., 6), with no factor on the shears."""
    return A[..., _ROWS, _COLUMNS]


def unpack(a: Array) -> Array:
    """(..., 6) to (..., 3, 3) symmetric."""
    return a[..., COMPONENT]


def trace(A: Array) -> Array:
    return np.asarray(np.trace(A, axis1=-2, axis2=-1))


def norm(A: Array) -> Array:
    return np.asarray(np.linalg.norm(A, axis=(-2, -1)))


def deviator(A: Array) -> Array:
    return A - trace(A)[..., None, None] * np.eye(3) / 3


def cauchy(F: Array, S: Array) -> Array:
    """Cauchy stress from the second Piola-Kirchhoff stress."""
    return np.asarray(F @ S @ F.mT / np.linalg.det(F)[..., None, None])


def green_strain(F: Array) -> Array:
    """(FᵀF − I)/2, formed so that small strains keep their digits."""
    H = F - np.eye(3)
    return (H + H.mT + H.mT @ H) / 2


def log_strain(F: Array) -> Array:
    """The Lagrangian logarithmic strain ln U."""
    values, vectors = np.linalg.eigh(green_strain(F))
    return np.asarray((vectors * np.log1p(2 * values)[..., None, :] / 2) @ vectors.mT)


def stretch(strain: Array) -> Array:
    """The stretch U = exp(strain) of a symmetric logarithmic strain."""
    values, vectors = np.linalg.eigh(strain)
    return np.asarray(np.eye(3) + (vectors * np.expm1(values)[..., None, :]) @ vectors.mT)


def log_stress(F: Array, S: Array) -> Array:
    """The stress that does work on ln U, from the second Piola-Kirchhoff stress."""
    return _by_log_slopes(F, S, 1)


def from_log_stress(F: Array, stress: Array) -> Array:
    return _by_log_slopes(F, stress, -1)


def _by_log_slopes(F: Array, A: Array, power: int) -> Array:
    squares, axes = np.linalg.eigh(F.mT @ F)
    a, b = squares[..., :, None], squares[..., None, :]
    # The logarithmic mean of the two.
    gap = np.log(a / b)
    mean = b * np.divide(np.expm1(gap), gap, out=np.ones_like(gap), where=gap != 0)
    return np.asarray(axes @ (mean**power * (axes.mT @ A @ axes)) @ axes.mT)


def equivalent(strain: Array) -> Array:
    """√(2/3 tr ε²), which is the axial strain of a stretch at constant volume."""
    return np.asarray(np.sqrt(2 / 3 * np.maximum(np.einsum("...ij,...ji", strain, strain), 0)))


def strain_between(first: Array, last: Array) -> Array:
    """About ½ ln(first⁻¹ last), for two Cauchy-Green tensors with a determinant of 1.

    It needs no eigenvalues, which makes it many times faster. Its size is exact in shear, and
    within 0.1 % in any direction up to a strain of 0.25.
    """
    # The cofactors are the inverses.
    ahead, back = (
        np.cross(one[..., [1, 2, 0], :], one[..., [2, 0, 1], :]) @ (last - first)
        for one in (first, last)
    )
    # This is Σ 4 sinh² ε over the principal strains ε.
    total = np.maximum(np.einsum("...ij,...ji", ahead, back), 0)
    size, direction = 2 / 3**0.5 * np.arcsinh(np.sqrt(total / 8)), deviator(ahead + back)
    return np.asarray(direction * (size / (equivalent(direction) + 1e-300))[..., None, None])
