"""The table of numbers that a kernel reads, for given weights."""

import math

import numpy as np

from duhem.base.arrays import Array
from duhem.material.equations.assembly import MAPS
from duhem.material.equations.expr import Expr, evaluate
from duhem.material.equations.program import Program

_WIDTH = 2
"""Points that are solved together. With more, their values no longer fit in the registers."""
STRIDE = 4
"""Points that are interleaved where the lanes run across them."""


def points_at_once(points: int) -> int:
    return math.gcd(points, _WIDTH)


def padded(points: int, across: bool) -> int:
    """How many points the table has. The spare ones get no strain."""
    return points + -points % STRIDE * across


def table_of(
    program: Program, coefficients: list[Expr], of_points: list[Expr], across: bool = False
) -> Array:
    """The `coefficients`. An assembly adds `of_points` for each point, and then its maps.

    The entries of points that are solved together are interleaved.
    """
    whole = np.array(evaluate(coefficients, program.weights), dtype=float)
    if (assembly := program.assembly) is None:
        return whole
    count, maps = assembly.points, program.weights[MAPS].reshape(assembly.points, -1)
    # Each parameter is a whole column, so that all points are evaluated at once.
    columns = np.fromiter(assembly.parameter_values(program.weights).T, object)
    each = np.empty((len(of_points), count))
    for row, values in zip(each, evaluate(of_points, {"parameters": columns}), strict=True):
        row[:] = values
    spare = [(0, padded(count, across) - count), (0, 0)]
    parts = [
        whole,
        _interleaved(np.pad(each.T, spare, "edge"), STRIDE if across else points_at_once(count)),
        _interleaved(np.pad(maps, spare), STRIDE if across else 1),
    ]
    if assembly.radial:
        moduli = evaluate(assembly.sixth_modulus, {"parameters": columns})[0]
        parts.append(
            np.pad(_products(program.weights[MAPS], moduli, spare), [(0, 3), (0, 0)]).ravel()
        )
    return np.concatenate(parts)


def _products(maps: Array, moduli: Array, spare: list[tuple[int, int]]) -> Array:
    """For each pair of columns, each point's product over five strains, and then the stiffness of
    all the sixth ones."""
    a, b = np.tril_indices(maps.shape[1])
    five, sixth = maps[..., :5], maps[..., 5]
    return np.column_stack(
        [np.pad((five @ five.mT)[:, a, b], spare).T, ((moduli * sixth.T) @ sixth)[a, b]]
    )


def _interleaved(rows: Array, width: int) -> Array:
    return rows.reshape(len(rows) // width, width, rows.shape[1]).swapaxes(1, 2).ravel()
