"""Mixed control in the native runtime.

A coupon's path is long and alone, so the interpreter would spend ten times as long on each step
as the kernel does. Here C follows the whole path.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.export.compiler.cc import load_library
from duhem.export.compiler.templates import render
from duhem.material.data.control import Measure
from duhem.material.data.dataset import Dataset
from duhem.material.driving import mixed_control
from duhem.material.driving.replay import Response
from duhem.material.tensors import pack

_WIDTH = 8
"""Paths that advance together."""


@cache
def _driver() -> Any:
    source = render("driver.c", limits=mixed_control, width=_WIDTH, measures=list(Measure))
    return load_library(source).follow


def follow(
    with_kernel: Callable[..., int],
    states: int,
    given: Array,
    data: Dataset,
    paths: list[Indices],
    into: Response,
) -> bool:
    """Fill in the rows of these paths. `with_kernel` calls a C function with the update, and
    `given` has the dt and the other inputs of each row."""
    S, scalars = np.empty((len(data), 3, 3)), np.empty((len(data), 3))
    control = data.controls
    columns = control.logarithmic, control.measure, control.free, control.strain, control.stress
    loading = tuple(map(np.ascontiguousarray, (given, *columns)))
    results = into.strain, into.F, S, scalars, into.old_state
    paths = sorted(paths, key=len, reverse=True)
    for first in range(0, len(paths), _WIDTH):
        group = paths[first : first + _WIDTH]
        rows, starts = np.concatenate(group), np.cumsum([0, *map(len, group)])
        sizes = (states, given.shape[1], len(group), starts, rows)
        if not with_kernel(_driver(), *sizes, *loading, *results):
            return False
        into.S[rows], into.converged[rows] = pack(S[rows]), True
        into.energy[rows], into.dissipation[rows], ratio = scalars[rows].T
        into.in_range[rows] = ratio <= 1
    return True
