"""The cofactor of many 3 × 3 tensors, its derivative, their determinant and their inverse."""

import itertools

import numpy as np

from duhem.base.arrays import Array, Flags

_PERMUTATION = np.cross(np.eye(3)[:, None], np.eye(3))
_COFACTOR_DERIVATIVE = np.einsum("ikm,JLN->mNiJkL", _PERMUTATION, _PERMUTATION).reshape(9, 81)
_CYCLES = (0, 1, 2), (1, 2, 0), (2, 0, 1)
_CHUNK = 4096
"""Points that are worked on at once: few enough to stay in the processor's cache."""


def cofactor(F: Array) -> Array:
    """(..., 3, 3) cof F = det F · F⁻ᵀ."""
    cof = np.empty(F.shape)
    entries, out = F.reshape(-1, 3, 3), cof.reshape(-1, 3, 3)
    for start in range(0, len(entries), _CHUNK):
        a, part = entries[start : start + _CHUNK].T, out[start : start + _CHUNK].T
        for (i, j, k), (p, q, r) in itertools.product(_CYCLES, repeat=2):
            np.subtract(a[j, q] * a[k, r], a[j, r] * a[k, q], out=part[i, p])
    return cof


def cofactor_derivative(F: Array) -> Array:
    """(..., 9, 9) ∂(cof F)_iJ/∂F_kL, which is linear in F."""
    return np.asarray(F.reshape(-1, 9) @ _COFACTOR_DERIVATIVE).reshape(*F.shape[:-2], 9, 9)


def determinant(F: Array) -> Array:
    """(...) det F, for (..., 3, 3) or (..., 2, 2). It is many times faster than NumPy's."""
    a = np.moveaxis(F, (-2, -1), (0, 1))
    if len(a) == 2:
        return np.asarray(a[0, 0] * a[1, 1] - a[0, 1] * a[1, 0])
    return np.asarray(sum(a[0, i] * (a[1, j] * a[2, k] - a[1, k] * a[2, j]) for i, j, k in _CYCLES))


def positive_inverse(A: Array) -> tuple[Array, Flags]:
    """The inverses of symmetric matrices of any size, and which of those are positive definite.

    The others get the inverse of their absolute value, as a preconditioner needs.
    """
    inverse, positive = np.empty_like(A), np.zeros(A.shape[:-2], dtype=bool)
    if A.shape[-1] == 3:
        adjugate = cofactor(A)
        size = np.einsum("...j,...j->...", A[..., 0, :], adjugate[..., 0, :])
        positive = np.asarray((A[..., 0, 0] > 0) & (adjugate[..., 2, 2] > 0) & (size > 0))
        inverse = np.divide(adjugate, np.where(positive, size, 1)[..., None, None], out=adjugate)
    if not (rest := ~positive).any():
        return inverse, positive
    own = np.sqrt(np.abs(np.einsum("nii->ni", A[rest]))) + 1e-150
    scale = own[:, None] * own[..., None]
    values, vectors = np.linalg.eigh(A[rest] / scale)
    inverse[rest] = (vectors / np.maximum(np.abs(values), 1e-8)[:, None]) @ vectors.mT / scale
    positive[rest] = (values > 0).all(axis=1)
    return inverse, positive
