"""Reading the MED files of Salome and code_aster.

h5py reads them, since meshio refuses a family that is in no group, as gmsh writes many.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from duhem.base.errors import InputError
from duhem.meshes.mesh import Block, Group, MeshFile, Numbers, group_of, node_count, node_set
from duhem.meshes.readers.array_groups import indices_by_value
from duhem.meshes.readers.building import build_mesh, check_node_indices
from duhem.meshes.readers.corrupt import refuse_corrupt
from duhem.meshes.readers.splitting import right_handed

_TYPES = {
    "PO1": "vertex", "SE2": "line", "SE3": "line3", "TR3": "triangle", "TR6": "triangle6",
    "TR7": "triangle6", "QU4": "quad", "QU8": "quad8", "QU9": "quad9", "TE4": "tetra",
    "T10": "tetra10", "PY5": "pyramid", "P13": "pyramid13", "PE6": "wedge", "P15": "wedge15",
    "P18": "wedge15", "HE8": "hexahedron", "H20": "hexahedron20", "H27": "hexahedron20",
}  # fmt: skip
"""Some are read without their centre nodes."""


def read_med(path: Path) -> MeshFile:
    blocks: list[Block] = []
    with (
        refuse_corrupt(path, "MED file", "Export it again."),
        h5py.File(path, "r", locking=False) as file,
    ):
        (name, steps), *others = file["ENS_MAA"].items()
        if others or ("NOE" not in steps and len(steps) > 1):
            raise InputError(f"{path}: it has several meshes. Export the one that is meant.")
        mesh = steps if "NOE" in steps else next(iter(steps.values()))
        families = mesh["FAS"] if "FAS" in mesh else file.get(f"FAS/{name}", {})
        points = _table(mesh["NOE/COO"])
        on_nodes = _members(mesh["NOE"], families.get("NOEUD", {}))
        groups: list[Group] = [node_set(label, rows) for label, rows in on_nodes]
        for kind, cells in mesh.get("MAI", {}).items():
            if kind not in _TYPES:
                raise InputError(f"{path}: its cells of the type {kind} are not supported.")
            nodes = _table(cells["NOD"])[:, : node_count(_TYPES[kind])] - 1
            check_node_indices(path, nodes, len(points))
            blocks.append(block := right_handed((_TYPES[kind], nodes), points))
            for label, rows in _members(cells, families.get("ELEME", {})):
                groups.append(group_of(label, None, (block[0], block[1][rows])))
    return build_mesh(path, points, blocks, groups)


def _table(array: Any) -> Any:
    return array[()].reshape(array.attrs["NBR"], -1, order="F")


def _members(entities: Any, families: Any) -> Iterator[tuple[str, Numbers]]:
    """The name of each group of each family of these nodes or cells, with that family's rows."""
    names = {int(x.attrs["NUM"]): x["GRO/NOM"][()] for x in families.values() if "GRO" in x}
    for number, rows in indices_by_value(entities["FAM"][()]) if "FAM" in entities else ():
        for letters in names.get(number, ()):
            yield np.asarray(letters).tobytes().strip(b"\0 ").decode(errors="replace"), rows
