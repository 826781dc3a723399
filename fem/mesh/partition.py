"""Dealing a mesh out to the ranks, so that none has to keep the whole."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.meshes.mesh import Group, MeshFile


@dataclass(frozen=True)
class MeshPart:
    """One rank's cells, and what it must know of the rest."""

    file: MeshFile
    """Those cells in the order of the whole file, and their nodes."""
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


def parts_of(file: MeshFile, count: int, groups: Sequence[Group]) -> Iterator[MeshPart]:
    """Parts of equal size. All but these `groups` are left empty in them."""
    pieces = file.pieces()
    anchors = file.points[np.unique(pieces, return_index=True)[1]]
    bounds = np.array([file.points.min(axis=0), file.points.max(axis=0)])
    # The last entry is for the −1 by which a group names a node that no cell uses.
    places = np.full(len(file.points) + 1, -1)

    def within(group: Group) -> Group:
        kept = any(group is each for each in groups)
        vertices = places[group.vertices[: None if kept else 0]]
        return replace(group, vertices=vertices[(vertices >= 0).all(axis=1)])

    for cells in bisected(*centres_and_sizes(file), count):
        nodes = np.unique(file.cells[cells])
        places[nodes] = np.arange(len(nodes))
        own = replace(
            file,
            points=file.points[nodes],
            cells=places[file.cells[cells]],
            groups=[*map(within, file.groups)],
            fields={},
            node_fields={},
            parents=None,
        )
        places[nodes] = -1
        yield MeshPart(own, cells, nodes, pieces[nodes], anchors, bounds, len(file.cells))


def centres_and_sizes(file: MeshFile) -> tuple[Array, Array]:
    """(cells, dim) each, of the boxes around the cells."""
    along = (file.points[file.vertices, axis] for axis in range(file.dim))
    low, high = np.transpose([(x.min(axis=1), x.max(axis=1)) for x in along], (1, 2, 0))
    return (low + high) / 2, high - low


def bisected(centres: Array, sizes: Array, count: int) -> Iterator[Indices]:
    """So many compact sets of boxes, by cutting again and again where the fewest are cut."""

    def split(members: Indices, count: int) -> Iterator[Indices]:
        if count == 1 or not len(members):
            yield from [np.sort(members)] * count
            return
        axis = np.argmax(np.ptp(centres[members], axis=0) / sizes[members].mean(axis=0))
        order = members[np.argsort(centres[members, axis], kind="stable")]
        cut = -(-len(order) * (count // 2) // count)
        yield from split(order[:cut], count // 2)
        yield from split(order[cut:], count - count // 2)

    return split(np.arange(len(centres)), count)
