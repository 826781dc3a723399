"""VTK's types of cell, and the blocks that a list of such cells makes."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from duhem.base.errors import InputError
from duhem.meshes.mesh import Numbers, node_count
from duhem.meshes.readers.corrupt import CorruptError

_CELL_TYPES = {
    1: "vertex", 3: "line", 5: "triangle", 8: "quad", 9: "quad", 10: "tetra", 11: "hexahedron",
    12: "hexahedron", 13: "wedge", 14: "pyramid", 21: "line3", 22: "triangle6", 23: "quad8",
    24: "tetra10", 25: "hexahedron20", 26: "wedge15", 27: "pyramid13", 28: "quad9",
    29: "hexahedron27", 32: "wedge18", 33: "hexahedron24", 35: "line4",
}  # fmt: skip
"""By their numbers in vtkCellType.h."""
CELL_NUMBERS = {name: number for number, name in _CELL_TYPES.items()}
"""The number under which each is written."""
_NODE_ORDER = {8: [0, 1, 3, 2], 11: [0, 1, 3, 2, 4, 5, 7, 6]}
"""Pixels and voxels list their nodes row by row, and not around each face."""
_STRIPS = {2: "vertex", 4: "line", 6: "triangle"}
"""Poly-vertices, polylines and triangle strips. Any 1, 2 or 3 successive nodes are a cell."""
_EMPTY = 0
_SHAPES = ("CURVE", "TRIANGLE", "QUADRILATERAL", "TETRAHEDRON", "HEXAHEDRON", "WEDGE", "PYRAMID")
_LAGRANGE = {
    (68, 2): 3, (68, 3): 21, (69, 3): 5, (69, 6): 22, (70, 4): 9, (70, 9): 28, (71, 4): 10,
    (71, 10): 24, (72, 8): 12, (72, 27): 29, (73, 6): 13, (73, 18): 32, (74, 5): 14,
}  # fmt: skip
"""By their numbers and counts of nodes, the cells of order 1 and 2 that are others in disguise."""
_UNSUPPORTED = {
    _EMPTY: "empty", 7: "polygon", 15: "penta_prism", 16: "hexa_prism", 30: "quad6", 31: "wedge12",
    34: "triangle7", 42: "polyhedron",
    **{number: f"VTK_LAGRANGE_{shape}" for number, shape in enumerate(_SHAPES, 68)},
    **{number: f"VTK_BEZIER_{shape}" for number, shape in enumerate(_SHAPES, 75)},
}  # fmt: skip
"""Their names, for the message."""


def cell_blocks(
    path: Path, types: Numbers, offsets: Numbers, connectivity: Numbers, version: float
) -> Iterator[tuple[str, Numbers, Numbers]]:
    """Each run of cells of one type: the type, their nodes, and the index of each in `types`."""
    widths = np.diff(offsets, prepend=0)
    breaks = np.flatnonzero((np.diff(types) != 0) | (np.diff(widths) != 0)) + 1
    for first, last in pairwise([0, *breaks.tolist(), len(types)]):
        number, width, rows = int(types[first]), int(widths[first]), np.arange(first, last)
        cells = connectivity[offsets[first] - width : offsets[last - 1]].reshape(len(rows), width)
        if (number, width) == (72, 27) and version < 2.1:
            # Two of its edges swapped their places in that version of the format.
            cells = cells[:, [*range(18), 19, 18, *range(20, 27)]]
        number = _LAGRANGE.get((number, width), number)
        if cell_type := _STRIPS.get(number):
            size = node_count(cell_type)
            windows = np.lib.stride_tricks.sliding_window_view(cells, size, axis=1)
            yield cell_type, windows.reshape(-1, size), rows.repeat(windows.shape[1])
        elif cell_type := _CELL_TYPES.get(number):
            if width != node_count(cell_type):
                raise CorruptError(f"cell {first} is a {cell_type} of {width} nodes")
            yield cell_type, cells[:, _NODE_ORDER.get(number, slice(None))], rows
        elif number != _EMPTY or width:
            name = f" ({_UNSUPPORTED[number]})" if number in _UNSUPPORTED else ""
            raise InputError(
                f"{path}: cell {first} is of VTK's type {number}{name}, which is not supported. "
                "Mesh it with linear or quadratic cells of the usual shapes."
            )
