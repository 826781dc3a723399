"""Cutting a mesh into compact parts of equal size."""

from collections.abc import Iterator

import numpy as np

from duhem.base.arrays import Array, Indices, extremes
from duhem.meshes.mesh import MeshFile


def centres_and_sizes(file: MeshFile) -> tuple[Array, Array]:
    """(cells, dim) each, of the boxes around the cells."""
    along = (extremes(file.points[file.vertices, axis], 1) for axis in range(file.dim))
    low, high = np.transpose(list(along), (1, 2, 0))
    return (low + high) / 2, high - low


def start_of(part: int, count: int, total: int) -> int:
    """How many of so many items come before this one of `count` parts."""
    return -(-total * part // count)


def bisected(centres: Array, sizes: Array, count: int) -> Iterator[Indices]:
    """So many compact sets of boxes, by cutting again and again where the fewest are cut."""

    def split(members: Indices, first: int, end: int) -> Iterator[Indices]:
        if end - first == 1 or not len(members):
            yield from [np.sort(members)] * (end - first)
            return
        axis = np.argmax(np.ptp(centres[members], axis=0) / sizes[members].mean(axis=0))
        order = members[np.argsort(centres[members, axis], kind="stable")]
        middle = (first + end) // 2
        cut = start_of(middle, count, len(centres)) - start_of(first, count, len(centres))
        yield from split(order[:cut], first, middle)
        yield from split(order[cut:], middle, end)

    return split(np.arange(len(centres)), 0, count)
