"""A checked mesh in a form from which any number of ranks can each take their own part.

Its cells are ordered so that any run of them is compact, and its nodes by their first use. So a
rank reads little more of a stored one than its own share.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from duhem.base.arrays import Array, Indices, distinct
from duhem.base.outputs import new_hdf5
from duhem.base.resume import digest
from duhem.fem.mesh.partition import bisected, centres_and_sizes, start_of
from duhem.meshes.mesh import Group, MeshFile

Arrays = Mapping[str, NDArray[Any]]

_KINDS = "on_cells", "on_nodes", "others"
_RUNS = 16
"""Each rank's cells are ordered in so many compact runs, for the sake of other numbers of ranks."""
_ROWS = 1 << 18
"""How many entities of a group are looked at together."""


@dataclass(frozen=True)
class MeshPart:
    """One rank's cells, and what it must know of the rest."""

    file: MeshFile
    """Those cells and their nodes, in the order of the whole file."""
    cells: Indices
    nodes: Indices
    """The positions of those in the whole file."""
    pieces: Indices
    """(nodes,) the connected piece of the whole mesh that each is in."""
    anchors: Array
    """(all pieces, 3) a point of each."""
    bounds: Array
    """(2, 3) the least and the greatest coordinates of the whole mesh."""
    all_cells: int
    values: Arrays
    """Its rows of the mesh's further arrays."""


@dataclass(frozen=True)
class ConvertedMesh:
    head: dict[str, Any]
    """What is known of the whole, as JSON."""
    on_cells: Arrays
    on_nodes: Arrays
    others: Arrays

    @classmethod
    def of(
        cls, file: MeshFile, ranks: int, groups: Sequence[Group], on_cells: Arrays, on_nodes: Arrays
    ) -> "ConvertedMesh":
        """It suits so many ranks best. All but these `groups` are left empty."""
        centres, sizes = centres_and_sizes(file)
        parts = bisected(centres, sizes, ranks)
        cells = np.concatenate([x[y] for x in parts for y in bisected(centres[x], sizes[x], _RUNS)])
        nodes = np.argsort(np.unique(file.cells[cells], return_index=True)[1])
        # The last entry is for the −1 by which a group names a node that no cell uses.
        places, pieces = np.append(np.argsort(nodes), -1), file.pieces()
        others = {
            f"group {number}": places[group.vertices]
            for number, group in enumerate(file.groups)
            if any(group is each for each in groups)
        }
        others["anchors"] = file.points[np.unique(pieces, return_index=True)[1]]
        others["bounds"] = np.array([file.points.min(axis=0), file.points.max(axis=0)])
        head = {name: getattr(file, name) for name in ("cell_type", "dim", "skipped", "ties")}
        head["groups"] = [
            (x.name, x.number, x.dim, x.vertices.shape[1], x.node_set) for x in file.groups
        ]
        on_cells = {**on_cells, "corners": places[file.cells]}
        on_nodes = {**on_nodes, "points": file.points, "pieces": pieces}
        return cls(
            head,
            {name: values[cells] for name, values in on_cells.items()} | {"cells": cells},
            {name: values[nodes] for name, values in on_nodes.items()} | {"nodes": nodes},
            others,
        )

    def part(self, rank: int, ranks: int, path: Path) -> MeshPart:
        """`path` names the mesh in messages."""
        head, total = self.head, len(self.on_cells["cells"])
        first, end = (start_of(each, ranks, total) for each in (rank, rank + 1))
        rows = first + np.argsort(self.on_cells["cells"][first:end])
        values = {name: np.asarray(each[rows]) for name, each in self.on_cells.items()}
        used = distinct(corners := values.pop("corners"))
        order = np.argsort(self.on_nodes["nodes"][used])
        values |= {name: np.asarray(each[used[order]]) for name, each in self.on_nodes.items()}
        places = np.argsort(order)

        def within(vertices: Indices) -> Indices:
            inside = vertices[np.isin(vertices, used).all(axis=1)]
            return np.asarray(places[np.searchsorted(used, inside)])

        groups = []
        for position, (name, number, dim, width, node_set) in enumerate(head["groups"]):
            found = [none := np.zeros((0, width), dtype=np.int64)]
            listed = self.others.get(f"group {position}", none)
            found += [within(listed[at : at + _ROWS]) for at in range(0, len(listed), _ROWS)]
            groups.append(Group(name, number, dim, np.concatenate(found), node_set))
        file = MeshFile(
            path,
            values.pop("points"),
            head["cell_type"],
            head["dim"],
            within(corners),
            groups,
            skipped=head["skipped"],
            ties=[(a, b) for a, b in head["ties"]],
        )
        cells, nodes, pieces = map(values.pop, ("cells", "nodes", "pieces"))
        anchors, bounds = (np.array(self.others[name]) for name in ("anchors", "bounds"))
        return MeshPart(file, cells, nodes, pieces, anchors, bounds, total, values)

    def save(self, path: Path) -> None:
        with new_hdf5(path) as file:
            file["head"], file["digest"] = json.dumps(self.head), self._digest()
            for kind in _KINDS:
                file.create_group(kind).update(getattr(self, kind))

    @classmethod
    def load(cls, path: Path, checked: bool = False) -> "ConvertedMesh":
        """Its arrays stay on the disk until they are used.

        A `checked` one is read through, and raises ValueError if it is not what was saved.
        """

        def mapped(data: h5py.Dataset) -> NDArray[Any]:
            if not data.size:
                return np.asarray(data)
            return np.memmap(path, data.dtype, "r", data.id.get_offset(), data.shape)

        with h5py.File(path, "r", locking=False) as file:
            kinds = (file[kind].items() for kind in _KINDS)
            arrays = ({name: mapped(data) for name, data in kind} for kind in kinds)
            mesh = cls(json.loads(file["head"][()]), *arrays)
            if checked and file["digest"][()] != mesh._digest().encode():
                raise ValueError(f"{path} is damaged")
        return mesh

    def _digest(self) -> str:
        arrays = [item for kind in _KINDS for item in sorted(getattr(self, kind).items())]
        layout = [(name, each.dtype.str, each.shape) for name, each in arrays]
        return digest(self.head, layout, *(each for _, each in arrays))
