"""The groups of VTU and XDMF files, which are the values of whole-number arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duhem.meshes.mesh import Block, Group, Numbers, group_of, node_set
from duhem.meshes.readers.building import Arrays

MAX_TAGS = 10_000
"""An array with more distinct values than this is a numbering, and gives no groups."""
_INTERNAL_PREFIXES = ("gmsh:geometrical", "gmsh:dim_tags", "gmsh:bounding_entities", "vtk")
"""Arrays that meshio and VTK write for their own use."""


def indices_by_value(array: NDArray[Any]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Each value of an array of whole numbers, and the indices that have it."""
    values, counts = np.unique(array, return_counts=True)
    indices = np.split(np.argsort(array.ravel(), kind="stable"), np.cumsum(counts)[:-1])
    return zip(map(int, values), indices, strict=False)


def _tags(arrays: Arrays) -> Iterator[tuple[str, int, NDArray[np.intp]]]:
    """The name of each whole-number array, each of its values, and where it has that value."""
    for name, array in arrays.items():
        if name.startswith(_INTERNAL_PREFIXES) or array.size != len(array):
            continue
        values = np.unique(array)
        if 0 < len(values) <= MAX_TAGS and np.isfinite(values).all() and not (values % 1).any():
            yield from ((name.strip(), value, where) for value, where in indices_by_value(array))


def cell_groups(block: Block, arrays: Arrays) -> Iterator[Group]:
    for name, value, cells in _tags(arrays):
        yield group_of(f"{name}={value}", value, (block[0], block[1][cells]))


def node_sets(arrays: Arrays, numbers: Numbers | None = None) -> Iterator[Group]:
    """`numbers` gives the node of each row. Without it, row i is node i."""
    for name, value, rows in _tags(arrays):
        yield node_set(f"{name}={value}", rows if numbers is None else numbers[rows])
