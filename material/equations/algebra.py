"""3 × 3 tensor algebra on symbolic entries."""

from collections.abc import Callable
from functools import reduce
from itertools import combinations, product

import numpy as np

from duhem.material.equations.expr import (
    Sym,
    absolute,
    exp,
    frozen,
    infinitesimal,
    log,
    select,
    sqrt,
)
from duhem.material.tensors import pack, unpack

IDENTITY: Sym = np.eye(3).astype(object)

_LONE_EIGENVALUE = (
    np.polynomial.Chebyshev.interpolate(lambda d: 2 * np.cos(np.arccos(d / 2) / 3), 8, [0, 2])
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
)
"""The largest root of λ³ − 3λ = d, for d in [0, 2], to 1e-8: one Newton step from rounding."""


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


def diagonalised(G: Sym, A: Sym) -> Sym:
    """Gᵀ A G, where G ends with the `principal_axes` that make it diagonal.

    The axes are held fixed, so its derivative is full, and the `_diagonal` functions are exact
    to first order, at repeated eigenvalues too.
    """
    turned = congruent(G.T, A)
    return np.where(np.eye(3), turned, infinitesimal(turned))


def principal_axes(A: Sym) -> Sym:
    """The eigenvectors of a symmetric A, as columns. They have no derivative."""
    B = deviator(A)
    x, y, z = first = _lone_axis(B)
    # Two axes across it, by a reflection that has no pole on this side of the sphere.
    sign = select(z, 1, -1)
    bend = -1 / (sign + z)
    u = np.array([1 + sign * x * x * bend, sign * x * y * bend, -sign * x])
    v = np.array([x * y * bend, sign + y * y * bend, -y])
    # One Jacobi rotation finishes the other two, however close their eigenvalues are.
    gap, off = (v @ (B @ v) - u @ (B @ u)) * 0.5, u @ (B @ v)
    cos = absolute(gap) + sqrt(gap * gap + off * off + 1e-200)
    cos, sin = np.array([cos, select(gap, off, -off)]) * (1 / sqrt(cos * cos + off * off))
    return frozen(np.column_stack([first, cos * u - sin * v, sin * u + cos * v]))


def _lone_axis(B: Sym) -> Sym:
    """The unit eigenvector of a deviator whose eigenvalue is farthest from the others.

    With |B|² scaled to 6, the eigenvalues solve λ³ − 3λ = det B. That one is between √3 and 2 in
    size, and at least √3 from its neighbour, so neither it nor its vector loses digits.
    """
    # Rounding can leave a trace as large as B itself, where A is a multiple of the identity.
    B = B.copy()
    B[2, 2] = -B[0, 0] - B[1, 1]
    B = B * (1 / sqrt(contract(B, B) * (1 / 6) + 1e-200))
    determinant = invariants(B)[2]
    d = absolute(determinant)
    size = reduce(lambda total, term: total * d + term, _LONE_EIGENVALUE.tolist())
    size = (2 * size**3 + d) / (3 * size * size - 3)
    # Each column of this is along the eigenvector. The one with the largest diagonal is longest.
    columns = cofactor(B - select(determinant, size, -size) * IDENTITY)
    best, length = columns[0], columns[0, 0]
    for k in (1, 2):
        longer = columns[k, k] - length
        best, length = select(longer, columns[k], best), select(longer, columns[k, k], length)
    return best * (1 / sqrt(best @ best))


def log_diagonal(A: Sym) -> Sym:
    """ln A for a positive A in its principal axes."""
    result = np.diag(log(A.diagonal()))
    for i, j in combinations(range(3), 2):
        result[i, j] = result[j, i] = _log_slope(A[i, i], A[j, j]) * A[i, j]
    return result


def logarithmic_strain(E: Sym) -> tuple[Sym, Callable[[Sym], Sym]]:
    """ln U from the Green strain, and the map from the stress that does work on it to S.

    Both are exact to first order. The map is the derivative of the logarithm, so its own derivative
    takes second divided differences.
    """
    axes = principal_axes(E)
    C = diagonalised(axes, IDENTITY + 2 * E)
    c, move = frozen(C.diagonal()), infinitesimal(C)
    logarithm = log_diagonal(C)
    pairs = list(product(range(3), repeat=2))
    first = np.array([_log_slope(*C.diagonal()[sorted(pair)]) for pair in pairs]).reshape(3, 3)

    def second(i: int, j: int, k: int) -> Sym:
        i, j, k = sorted((i, j, k))
        mean = (c[i] + c[j] + c[k]) / 3
        u = c[[i, j, k]] / mean - 1
        value = (-1 / 2 - u @ u / 8 + (u * u) @ u / 15) / (mean * mean)
        # Any pair that lies apart will do.
        for a, b, d in (i, j, k), (j, k, i), (k, i, j):
            if a != d:
                gap = c[a] - c[d]
                apart = (gap / mean) ** 2 - 1e-6
                value = select(apart, (first[a, b] - first[b, d]) / select(apart, gap, 1), value)
        return value

    def second_piola(stress: Sym) -> Sym:
        T = congruent(axes.T, stress)
        bend = [
            sum(second(i, j, k) * (move[i, k] * T[k, j] + T[i, k] * move[k, j]) for k in range(3))
            for i, j in pairs
        ]
        return congruent(axes, first * T + np.reshape(bend, (3, 3)))

    return congruent(axes, logarithm) * 0.5, second_piola


def _log_slope(a: Sym, b: Sym) -> Sym:
    """(ln a − ln b)/(a − b), which has no derivative."""
    total, gap = a + b, a - b
    u = gap / total
    return _divided(log(a) - log(b), gap, u, (2 + u * u * (2 / 3 + u * u * (2 / 5))) / total)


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
