"""Reading Exodus II files. netCDF4 does, since meshio drops side sets and the names of blocks."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from duhem.base.errors import InputError
from duhem.meshes.mesh import Block, Group, MeshFile, group_of, node_set, shape_of
from duhem.meshes.readers.building import build_mesh, check_node_indices
from duhem.meshes.readers.corrupt import refuse_corrupt

_SHAPES = {
    "HEX": "hexahedron", "TET": "tetra", "WED": "wedge", "PYR": "pyramid", "QUA": "quad",
    "SHE": "quad", "TRI": "triangle", "BAR": "line", "BEA": "line", "TRU": "line", "EDG": "line",
    "SPH": "vertex",
}  # fmt: skip
_BRICK, _WEDGE = [*range(12), 16, 17, 18, 19, 12, 13, 14, 15], [*range(9), 12, 13, 14, 9, 10, 11]
_VTK_ORDER = {
    "hexahedron20": _BRICK, "hexahedron27": _BRICK, "wedge15": _WEDGE, "wedge18": _WEDGE,
    "pyramid14": [*range(13)], "triangle7": [*range(6)],
}  # fmt: skip
"""Centre nodes are left out."""
_SIDES: dict[tuple[int, int], list[tuple[int, ...]]] = {
    (2, 3): [(0, 1), (1, 2), (2, 0)],
    (2, 4): [(0, 1), (1, 2), (2, 3), (3, 0)],
    (3, 4): [(0, 1, 3), (1, 2, 3), (0, 3, 2), (0, 2, 1)],
    (3, 5): [(0, 1, 4), (1, 2, 4), (2, 3, 4), (0, 4, 3), (0, 3, 2, 1)],
    (3, 6): [(0, 1, 4, 3), (1, 2, 5, 4), (0, 3, 5, 2), (0, 2, 1), (3, 4, 5)],
    (3, 8): [(0, 1, 5, 4), (1, 2, 6, 5), (2, 3, 7, 6), (0, 4, 7, 3), (0, 3, 2, 1), (4, 5, 6, 7)],
}


def read_exodus(path: Path) -> MeshFile:
    """A block or a set without a name is "block=1", "sideset=1" or "nodeset=1"."""
    # It is slow to load, and only this format needs it.
    import netCDF4

    with (
        refuse_corrupt(path, "Exodus file", "Export it again.", RuntimeError),
        netCDF4.Dataset(path.resolve()) as file,
    ):
        file.set_auto_mask(False)
        file.set_auto_chartostring(False)
        found = file.variables
        axes = found["coord"][:] if "coord" in found else [x[:] for x in _coordinates(found)]
        points, blocks, groups, faced = np.transpose(axes), list[Block](), list[Group](), []
        for array, name, number in _listed(found, "connect", "eb", "block"):
            blocks.append(_block(path, array))
            check_node_indices(path, blocks[-1][1], len(points))
            groups.append(group_of(name, number, blocks[-1]))
            # The first two sides of a shell are its faces.
            faced.append(2 * array.elem_type.upper().count("SHELL"))
        for array, name, number in _listed(found, "node_ns", "ns", "nodeset"):
            check_node_indices(path, nodes := array[:] - 1, len(points))
            groups.append(Group(name, number, 0, node_set(name, nodes).vertices, node_set=True))
        for array, name, number in _listed(found, "elem_ss", "ss", "sideset"):
            cells, sides = array[:] - 1, found[array.name.replace("elem", "side")][:] - 1
            for (kind, nodes), skipped in zip(blocks, faced, strict=True):
                for side, face in enumerate(_SIDES.get(shape := shape_of(kind), []), skipped):
                    rows = cells[(sides == side) & (cells >= 0) & (cells < len(nodes))]
                    groups.append(Group(name, number, shape[0] - 1, nodes[rows][:, face]))
                cells = cells - len(nodes)
    return build_mesh(path, points, blocks, groups)


def _coordinates(found: Any) -> list[Any]:
    return [found["coordx"], found["coordy"], *(found[x] for x in ["coordz"] if x in found)]


def _listed(found: Any, prefix: str, kind: str, word: str) -> Iterator[tuple[Any, str, int]]:
    """Each array of this kind that is not empty, with its name and its number."""
    places = sorted(int(name.removeprefix(prefix)) for name in found if name.startswith(prefix))
    for place in places:
        number = int(found[f"{kind}_prop1"][place - 1]) if f"{kind}_prop1" in found else place
        letters = found[f"{kind}_names"][place - 1].tobytes() if f"{kind}_names" in found else b""
        name = letters.partition(b"\0")[0].decode(errors="replace").strip()
        yield found[f"{prefix}{place}"], name or f"{word}={number}", number


def _block(path: Path, array: Any) -> Block:
    if (shape := _SHAPES.get(array.elem_type[:3].upper())) is None:
        raise InputError(f"{path}: its cells of the type {array.elem_type} are not supported.")
    nodes = np.array(array[:], dtype=np.int64) - 1
    nodes = nodes[:, _VTK_ORDER.get(f"{shape}{nodes.shape[1]}", slice(None))]
    return shape + str(nodes.shape[1]) * (nodes.shape[1] != shape_of(shape)[1]), nodes
