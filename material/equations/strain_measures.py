"""The strain measures that learned models read."""

from functools import reduce

import numpy as np

from duhem.material.equations.algebra import IDENTITY, invariants, isochoric, log_volume
from duhem.material.equations.expr import Sym, exp, sqrt
from duhem.material.tensors import MANDEL, unpack

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
POWERS = (1, 4, 16)


class Kinematics:
    """Measures of one Green strain. Deviators are vectors of five orthonormal components."""

    def __init__(self, strain: Sym) -> None:
        self.E = unpack(strain)
        self.volume = log_volume(self.E)
        X = isochoric(self.E) - IDENTITY
        self._invariants = invariants(X)
        self._powers = components(X), components(X @ X)
        # ln(I + X) = ∫ X (I + tX)⁻¹ dt over [0, 1]. Gauss quadrature makes that a Padé
        # approximant, which needs no eigenvectors: good to 2e-5 at a stretch of 3, 2e-3 at 5.
        self._log = _WEIGHTS / 2 @ np.array([self._resolvent(t) for t in (_NODES + 1) / 2])

    def _resolvent(self, t: float) -> Sym:
        """The coefficients of X and X² in X (I + tX)⁻¹, by Cayley-Hamilton."""
        x1, x2, x3 = self._invariants
        linear = 1 + t * x1
        inverse = 1 / (linear + t * t * (x2 + t * x3))
        return np.array([linear * inverse, -t * inverse])

    def shape(self, green: Sym = 0, almansi: Sym = 0) -> Sym:
        """dev ln U, or its mixture with these shares of (C̄ − I)/2 and (I − C̄⁻¹)/2."""
        ends = np.array([green + almansi * (1 + self._invariants[0]), -almansi])
        first, second = ((1 - green - almansi) * self._log + ends) * 0.5
        return first * self._powers[0] + second * self._powers[1]

    def polyconvex(self) -> tuple[Sym, Sym, Sym]:
        """Polyconvex, non-negative functions of F that vanish with their slope at rest.

        Near rest, with e = dev ln U and v = ln J, the first group is |e|²/2, the second
        |e|²/2 plus a multiple of v², and the third v²/2.
        """
        e1, e2, _ = invariants(2 * self.E)
        x1, x2, _ = self._invariants
        v, J, second = self.volume, exp(self.volume), 1 + (2 * x1 + x2) / 3
        return (
            np.array([x1 / 4, (second * sqrt(second) - 1) / 2]),
            np.array([e1 - 2 * v, 2 * e1 + e2 - 4 * v]) / 4,
            np.array([(J - 1) ** 2 / 2, J - 1 - v, (J - 1) ** 2 / J / 2]),
        )

    def norms(self) -> Sym:
        """(2, powers) more such functions, of C̄ and of C̄⁻¹. Near rest each is |e|²/2.

        They are (tr C̄ⁿ/3)^(1/n) and (tr C̄⁻ⁿ/3)^(3/2n), less 1: powers of norms of F and of cof F,
        over powers of J that keep them convex.
        """
        x1, x2, _ = self._invariants
        # The traces less 3. Squaring a tensor whose determinant is 1 takes each pair to the next.
        traces, found = np.array([x1, 2 * x1 + x2]), []
        for n in 2 ** np.arange(5):
            if n in POWERS:
                root = reduce(lambda x, _: sqrt(x), range(int(np.log2(n))), 1 + traces / 3)
                found.append([(root[0] - 1) * (0.75 / n), (root[1] * sqrt(root[1]) - 1) / (2 * n)])
            traces = traces * (traces + 6) - 2 * traces[::-1]
        return np.array(found).T

    def roots(self) -> Sym:
        """And four that grow more slowly, as a rubber's energy does at first. They are |F|,
        |cof F|, |F̄|^(3/2), which is the lowest power of that norm that is polyconvex, and tr U."""
        e1, e2, _ = invariants(2 * self.E)
        squares = np.array([3 + e1, 3 + 2 * e1 + e2])
        norms = (sqrt(3 * squares) - 3 - np.array([1, 2]) * self.volume) / 2
        root = sqrt(1 + self._invariants[0] / 3)
        stretches = _sum_of_stretches(squares[0], squares[1], exp(self.volume)) - 3 - self.volume
        return np.append(norms, [root * sqrt(root) - 1, stretches])


def _sum_of_stretches(first: Sym, second: Sym, J: Sym) -> Sym:
    """tr U from the invariants of C, with no eigenvalues.

    It solves x² = I₁ + 2 √(I₂ + 2 J x), which is so nearly linear in x that two steps of Newton's
    method leave under 1e-8 of it, for stretches from 0.02 to 30.
    """
    x = sqrt(3 * first)
    for _ in range(2):
        pairs = sqrt(second + 2 * J * x)
        better = sqrt(first + 2 * pairs)
        x = better + (better - x) * J / (better * pairs - J)
    return x


def deviator_of(vector: Sym) -> Sym:
    """The tensor that has these five `components`."""
    return np.tensordot(vector, _DEVIATORS, 1)


def components(A: Sym) -> Sym:
    """The five orthonormal components of a symmetric tensor's deviator."""
    normal = [(A[0, 0] - A[1, 1]) * 0.5**0.5, (A[0, 0] + A[1, 1] - 2 * A[2, 2]) * 6**-0.5]
    return np.array([*normal, *(2**0.5 * A[[0, 0, 1], [1, 2, 2]])])


_UNITS = unpack(np.eye(6) / MANDEL)
_DEVIATORS = np.tensordot([components(unit) for unit in _UNITS], _UNITS, (0, 0))


def length(vectors: Sym) -> Sym:
    """The norm over the last axis, of vectors of order 1. It is smooth at zero."""
    return sqrt((vectors * vectors).sum(axis=-1) + 1e-16)
