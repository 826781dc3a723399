"""Gaussian elimination on symbolic matrices. Zero entries fold away, so a sparse one is cheap.

There is no pivoting, since the order of the operations must not depend on the values.
"""

import numpy as np

from duhem.material.equations.expr import Sym, flatten


def lu_factors(matrix: Sym) -> Sym:
    """L below the diagonal, U above it, and the inverted pivots on it, as lu.c keeps them."""
    a = np.array(flatten(matrix), dtype=object).reshape(len(matrix), -1)
    for k in range(len(a)):
        a[k, k] = 1 / a[k, k]
        a[k + 1 :, k] *= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


def solve(matrix: Sym, right: Sym) -> Sym:
    """x with matrix @ x = right, for one right-hand side or for a column of them."""
    factors, x = lu_factors(matrix), np.array(right, dtype=object)
    for i in range(1, len(x)):
        x[i] = x[i] - factors[i, :i] @ x[:i]
    for i in reversed(range(len(x))):
        x[i] = (x[i] - factors[i, i + 1 :] @ x[i + 1 :] if i + 1 < len(x) else x[i]) * factors[i, i]
    return x
