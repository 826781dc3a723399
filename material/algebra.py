"""3 × 3 tensor algebra on symbolic entries."""

from itertools import combinations

import numpy as np

from duhem.material.symbolic import Sym, absolute, exp, frozen, log, select, sqrt
from duhem.material.tensors import pack, unpack

IDENTITY: Sym = np.eye(3).astype(object)

_JACOBI_SWEEPS = 4
"""Cyclic Jacobi converges quadratically, and reaches rounding in four sweeps at this size."""


def deviator(A: Sym) -> Sym:
    return A - A.trace() / 3 * IDENTITY


def contract(A: Sym, B: Sym) -> Sym:
    return (A * B).sum()


def congruent(G: Sym, A: Sym) -> Sym:
    """G A Gᵀ for a symmetric A."""
    return unpack(pack(G @ A @ G.T))


def cofactor(A: Sym) -> Sym:
    after, last = [1, 2, 0], [2, 0, 1]
    return A[after][:, after] * A[last][:, last] - A[after][:, last] * A[last][:, after]


def invariants(A: Sym) -> tuple[Sym, Sym, Sym]:
    """tr A, tr cof A and det A."""
    cof = cofactor(A)
    return A.trace(), cof.trace(), A[0] @ cof[0]


def log_volume(E: Sym) -> Sym:
    """ln J, from the Green strain."""
    return log(1 + sum(invariants(2 * E))) / 2


def isochoric(E: Sym) -> Sym:
    """J^(−2/3) C, from the Green strain."""
    return exp(log_volume(E) * (-2 / 3)) * (IDENTITY + 2 * E)


def principal_axes(A: Sym) -> tuple[Sym, Sym]:
    """Eigenvectors Q of a symmetric A, and Qᵀ A Q.

    Q is held fixed under differentiation. Qᵀ A Q is then diagonal in value, but its derivative
    is full, so the `_diagonal` functions are exact to first order, at repeated eigenvalues too.
    """
    D, Q = A.copy(), IDENTITY.copy()
    for p, q in list(combinations(range(3), 2)) * _JACOBI_SWEEPS:
        r, gap, off = 3 - p - q, (D[q, q] - D[p, p]) * 0.5, D[p, q]
        tangent = select(gap, off, -off) / (absolute(gap) + sqrt(gap * gap + off * off + 1e-200))
        cos = 1 / sqrt(1 + tangent * tangent)
        sin = tangent * cos
        D[p, p], D[q, q] = D[p, p] - tangent * off, D[q, q] + tangent * off
        D[p, q] = D[q, p] = 0
        D[r, p], D[r, q] = cos * D[r, p] - sin * D[r, q], sin * D[r, p] + cos * D[r, q]
        D[p, r], D[q, r] = D[r, p], D[r, q]
        Q[:, p], Q[:, q] = cos * Q[:, p] - sin * Q[:, q], sin * Q[:, p] + cos * Q[:, q]
    Q = frozen(Q)
    return Q, congruent(Q.T, A)


def log_diagonal(A: Sym) -> Sym:
    """ln A for a positive A in its principal axes."""
    result = np.diag(log(A.diagonal()))
    for i, j in combinations(range(3), 2):
        total, gap = A[i, i] + A[j, j], A[i, i] - A[j, j]
        u = gap / total
        series = (2 + u * u * (2 / 3 + u * u * (2 / 5))) / total
        slope = _divided(result[i, i] - result[j, j], gap, u, series)
        result[i, j] = result[j, i] = slope * A[i, j]
    return result


def exp_diagonal(A: Sym) -> Sym:
    """exp A for an A in its principal axes."""
    result = np.diag(exp(A.diagonal()))
    for i, j in combinations(range(3), 2):
        gap = A[i, i] - A[j, j]
        series = (result[i, i] + result[j, j]) * (1 / 2 - gap * gap * (1 / 24))
        slope = _divided(result[i, i] - result[j, j], gap, gap, series)
        result[i, j] = result[j, i] = slope * A[i, j]
    return result


def _divided(rise: Sym, run: Sym, relative_run: Sym, series: Sym) -> Sym:
    """A divided difference, or its series where the quotient would lose its digits."""
    apart = relative_run * relative_run - 1e-6
    return frozen(select(apart, rise / select(apart, run, 1), series))
