"""A periodic mesh, dealt out to the ranks of a team."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.fem.mesh.partition import bisected, centres_and_sizes
from duhem.fem.rve.meshed.periodic_mesh import PeriodicMesh
from duhem.meshes.mesh import MeshFile


@dataclass(frozen=True)
class PeriodicPart:
    """One rank's cells, in a box that starts at the origin and whose longest side is 1."""

    file: MeshFile
    """Its nodes are those that the rank owns, and then copies."""
    cells: Indices
    """(cells,) their positions in the whole mesh."""
    phases: Indices
    rotations: Array | None
    patches: Indices | None
    owned: int
    originals: Indices
    """(copies,) the number of each one's original. The owned nodes are numbered rank by rank."""
    owners: Indices
    """(copies,) the rank that has it."""
    all_nodes: int
    porous: bool
    volume: float
    """That of the whole box."""


def periodic_parts(mesh: PeriodicMesh, count: int, patched: bool) -> Iterator[PeriodicPart]:
    """A patch stays on one rank. The first rank that has any image of a node owns it."""
    file, patches = mesh.file, mesh.patches() if patched else None
    groups = np.arange(len(file.cells)) if patches is None else patches
    firsts = np.unique(groups, return_index=True)[1]
    ranks = np.empty(len(firsts), dtype=np.intp)
    centres, sizes = centres_and_sizes(file)
    for rank, own in enumerate(bisected(centres[firsts], sizes[firsts], count)):
        ranks[own] = rank
    order = np.argsort(ranks[groups], kind="stable")
    members = np.split(order, np.cumsum(np.bincount(ranks[groups], minlength=count))[:-1])

    points, sides = (file.points - file.points.min(axis=0)) / mesh.sides.max(), mesh.sides
    points[:, file.dim :] = 0
    all_nodes, porous = int(mesh.images.max()) + 1, bool(mesh.volumes().sum() < 1 - 1e-6)
    volume = float(np.prod(sides / sides.max()))
    numbers, owners = np.full((2, all_nodes), -1)
    places, taken = np.empty(len(points), dtype=np.intp), 0
    for rank, cells in enumerate(members):
        # Nodes in the order of x lie near their neighbours in memory.
        nodes = np.unique(file.cells[cells])
        nodes = nodes[np.argsort(points[nodes, 0], kind="stable")]
        images, first = np.unique(mesh.images[nodes], return_index=True)
        own = np.sort(first[numbers[images] < 0])
        owned, copies = nodes[own], np.delete(nodes, own)
        numbers[mesh.images[owned]], owners[mesh.images[owned]] = taken + np.arange(len(own)), rank
        nodes, taken = np.append(owned, copies), taken + len(own)
        places[nodes] = np.arange(len(nodes))
        yield PeriodicPart(
            MeshFile(
                file.path, points[nodes], file.cell_type, file.dim, places[file.cells[cells]], []
            ),
            cells,
            mesh.phases[cells],
            None if mesh.rotations is None else mesh.rotations[cells],
            None if patches is None else np.unique(patches[cells], return_inverse=True)[1],
            len(owned),
            numbers[mesh.images[copies]],
            owners[mesh.images[copies]],
            all_nodes,
            porous,
            volume,
        )
