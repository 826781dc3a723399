"""What the present strain can explain: linear spaces of elastic responses, from lean to rich."""

from itertools import product
from math import comb

import numpy as np
import scipy.linalg

from duhem.base.arrays import Array
from duhem.material.hidden.counting.forms import Form
from duhem.material.hidden.counting.records import Records, field
from duhem.material.tensors import deviator, trace

_DEGREES = (3, 6, 9)
_MOST_ANISOTROPIC, _HIGHEST_DEGREE = 170, 16


def elastic_spaces(records: Records, plain: dict[str, Form]) -> list[Array]:
    """Orthonormal (k, entries) bases. Each holds the one before it, so the last is richest.

    The first holds the usual laws exactly. The next add isotropic polynomials of ln U, and the
    last two add anisotropic ones.
    """
    terms = [term for form in plain.values() for term in form if not term.unimodular]
    blocks = [np.concatenate([term.stresses(term.strains) for term in terms])]
    blocks += [_isotropic(records, *pair) for pair in zip((0, *_DEGREES), _DEGREES, strict=False)]
    strains = [plain[name][0].strains.sum(axis=0) for name in ("small strain", "Green strain")]
    blocks += [_each_component(records, one) for one in (np.vstack(strains), _polynomials(records))]

    basis, sizes = np.empty((0, len(records.stress))), list[int]()
    for block in blocks:
        added = _beyond(basis, records.observe(block))
        # A basis with nearly as many functions as there are data would explain anything.
        if sizes and len(basis) + len(added) > len(records.stress) / 4:
            continue
        basis = np.concatenate([basis, added])
        sizes.append(len(basis))
    return [basis[:size] for size in sorted(set(sizes))]


def _isotropic(records: Records, low: int, high: int) -> Array:
    """The terms whose degree in the strain is above `low`, and at most `high`."""
    e, volume = deviator(records.log) / records.size, trace(records.log)
    volume = volume / max(np.abs(volume).max(), 1e-3 * records.size)
    second, third = trace(e @ e), trace(e @ e @ e)
    generators = field(records.inverse @ np.stack([np.eye(3) + 0 * e, e, e @ e]))
    powers = product(range(3), range(5), range(high // 2 + 1), range(high // 3 + 1))
    return np.stack(
        [
            generators[g] * (volume**i * second**j * third**k)
            for g, i, j, k in powers
            if low < g + i + 2 * j + 3 * k <= high
        ]
    )


def _polynomials(records: Records) -> Array:
    """(k, rows) polynomials of the directions that the strain takes, as many as are affordable."""
    _, spread, directions = np.linalg.svd(field(records.green), full_matrices=False)
    directions = directions[spread > 1e-3 * spread[0]]
    directions /= np.abs(directions).max(axis=1, keepdims=True)
    max_terms = min(_MOST_ANISOTROPIC, len(records.stress) / 6) / records.seen.any(axis=1).sum()
    rank = len(directions)
    degree = max(d for d in range(_HIGHEST_DEGREE + 1) if comb(rank + d, d) <= max(max_terms, 1))
    waves = np.polynomial.chebyshev.chebvander(directions, degree)
    orders = (one for one in product(range(degree + 1), repeat=rank) if sum(one) <= degree)
    return np.array([waves[range(rank), :, one].prod(axis=0) for one in orders])


def _each_component(records: Records, scalars: Array) -> Array:
    units = np.eye(6)[records.seen.any(axis=1)]
    return (scalars[:, None, None, :] * units[:, :, None]).reshape(-1, *records.seen.shape)


def _beyond(basis: Array, functions: Array) -> Array:
    """An orthonormal basis of what the functions add to `basis`."""
    sizes = np.linalg.norm(functions, axis=1, keepdims=True)
    functions = functions / np.maximum(sizes, 1e-9 * sizes.max() + 1e-300)
    functions -= functions @ basis.T @ basis
    _, values, added = scipy.linalg.svd(functions, full_matrices=False, lapack_driver="gesvd")
    added = added[values > 1e-7]
    return np.asarray(added - added @ basis.T @ basis)
