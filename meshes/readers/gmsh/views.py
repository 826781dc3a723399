"""The $ElementData and $NodeData of a .msh file, which gmsh shows as views.

They are read by hand, since meshio ignores the numbers of their rows, and refuses a view
that covers only a part of the mesh.
"""

from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duhem.base.arrays import Array
from duhem.meshes.mesh import Numbers
from duhem.meshes.readers.gmsh.syntax import MshFile


def views_on(section: str, file: MshFile, numbers: Numbers) -> dict[str, Array]:
    """(numbers, components) each view on the elements or the nodes of these numbers, at its last
    time. NaN is where it has none."""
    order, views = np.argsort(numbers), {}
    for body in file.bodies(section):
        name, listed, values = _view(body, file.is_binary)
        rows = order[np.searchsorted(numbers, listed, sorter=order).clip(max=len(numbers) - 1)]
        known = numbers[rows] == listed
        views[name] = np.full((len(numbers), values.shape[1]), np.nan)
        views[name][rows[known]] = values[known]
    return views


def _view(body: bytes, is_binary: bool) -> tuple[str, NDArray[Any], Array]:
    """Its name, the numbers of its elements or nodes, and their values."""
    stream = BytesIO(body)
    # The header is three lists of text lines, each after its length: strings, reals and integers.
    strings, _, integers = (
        [stream.readline() for _ in range(int(stream.readline()))] for _ in range(3)
    )
    name = strings[0].decode(errors="replace").strip('" \r\n')
    components, count = int(integers[1]), int(integers[2])
    if is_binary:
        row = np.dtype([("number", "i4"), ("values", "f8", (components,))])
        rows = np.frombuffer(stream.read(), row, count)
        return name, rows["number"], rows["values"]
    table = np.array(stream.read().split(), dtype=float).reshape(count, 1 + components)
    return name, table[:, 0], table[:, 1:]
