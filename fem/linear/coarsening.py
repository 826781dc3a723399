"""Smoothed aggregation: a coarse node for each group of neighbours, which moves them rigidly."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from duhem.base.arrays import Array, Flags, Indices
from duhem.fem.core.exchange import Nodes, Route
from duhem.fem.core.kernels import Kernels
from duhem.fem.linear.blocks import BlockMatrix, Graph
from duhem.fem.linear.smoother import Smoother

_STRONG = 0.01
"""Neighbours are grouped only if their block is over this share of the mean of their own two, so a
stiff inclusion moves apart from the soft solid around it."""


@dataclass(frozen=True)
class Coarsening:
    nodes: Nodes
    positions: Array
    """(owned coarse nodes, 3)"""
    graph: Graph
    blocks: Any
    """With `graph`, the map from the coarse values to those of all this rank's fine nodes."""


def motions_of(width: int, dim: int) -> int:
    """How many rigid motions a node of this width has. `dim` is the finest level's width."""
    return max(width, dim * (dim + 1) // 2)


def coarsen(
    matrix: BlockMatrix, positions: Array, smoother: Smoother, dim: int, kernels: Kernels
) -> Coarsening:
    """Collective. The `smoother` must be up to date."""
    nodes, comm, free, damping = matrix.nodes, matrix.nodes.comm, smoother.free, smoother.jacobi()
    groups = _groups(matrix, free.any(axis=1) & np.isfinite(positions[:, 0]), kernels)
    count, member = int(groups.max(initial=-1)) + 1, groups >= 0
    sums = [np.bincount(groups[member], x, count) for x in positions[member].T]
    centres = np.transpose(sums) / np.bincount(groups[member], minlength=count)[:, None]
    first = comm.scan(count) - count

    rigid = np.zeros((nodes.owned, matrix.width, motions_of(matrix.width, dim)))
    rigid[member] = _rigid(positions[member] - centres[groups[member]], dim)[:, : matrix.width]
    rigid = nodes.everywhere(rigid * free[..., None])
    numbers = nodes.everywhere(np.where(member, first + groups.astype(np.int64), -1))
    given = matrix, numbers, rigid, smoother.scale, kernels
    rows, columns, blocks = _collected(nodes, *_forces(*given))
    blocks = -damping[rows] @ blocks
    own = columns == numbers[rows]
    blocks[own] += rigid[rows[own]]
    kept = blocks.any(axis=(1, 2))
    rows, columns, blocks = _spread(nodes, rows[kept], columns[kept], blocks[kept])

    mine = (columns >= first) & (columns < first + count)
    copied, places = np.unique(columns[~mine], return_inverse=True)
    columns[mine] -= first
    columns[~mine] = count + places
    coarse = Nodes(comm, count, copied)
    order = sparse.csr_array((1 + np.arange(len(rows)), (rows, columns)), (nodes.size, coarse.size))
    return Coarsening(coarse, centres, Graph(order), blocks[order.data - 1])


def _groups(matrix: BlockMatrix, moves: Flags, kernels: Kernels) -> Indices:
    """(owned,) the group of each node that `moves`, and negative numbers for the others."""
    graph, nodes = matrix.graph, matrix.nodes
    own = nodes.everywhere(np.linalg.norm(matrix.diagonal(), axis=(1, 2)))
    sizes = np.einsum("nij,nij->n", matrix.upper, matrix.upper)
    strong = graph.filled(sizes > _STRONG**2 * own[graph.rows] * own[graph.columns], nodes.size)
    links = Graph((strong + strong.T)[: nodes.owned, : nodes.owned].tocsr())
    groups = np.empty(nodes.owned, dtype="i4")
    kernels.call("aggregate", links.address, np.where(moves, -1, -2).astype("i4"), groups)
    return groups


def _rigid(arms: Array, dim: int) -> Array:
    """The translation and rotation at the end of each arm, under those at its start."""
    turns = np.cross(arms[:, None], np.eye(3))[:, :dim, 2 * (3 - dim) :]
    motions = np.tile(np.eye(dim + turns.shape[2]), (len(arms), 1, 1))
    motions[:, :dim, dim:] = turns
    return motions


def _forces(
    matrix: BlockMatrix, numbers: Indices, rigid: Array, scale: float, kernels: Kernels
) -> tuple[Indices, Indices, Any]:
    """The rows, coarse nodes and blocks of this rank's scaled matrix times the rigid motions."""
    size, (members,) = matrix.nodes.size, np.nonzero(numbers >= 0)
    places = np.full(size, -1, dtype="i4")
    used, places[members] = np.unique(numbers[members], return_inverse=True)
    moved = sparse.csr_array((members >= 0, (members, places[members])), (size, len(used)))
    half = matrix.graph.pattern(size)
    graph = Graph(((half + half.T) @ moved).sorted_indices())
    forces = np.zeros((len(graph.columns), *rigid.shape[1:]))
    given = matrix.graph.address, matrix.upper, places, rigid
    kernels.call("rigid_forces", *given, graph.address, forces)
    single = np.divide(forces, scale, out=np.empty(forces.shape, "f4"), casting="same_kind")
    return graph.rows, used[graph.columns], single


def _collected(nodes: Nodes, rows: Indices, columns: Indices, blocks: Array) -> tuple[Any, ...]:
    """The same for the owned rows alone, to which those of all their copies are added."""
    split = np.searchsorted(rows, nodes.owned)
    copies = rows[split:] - nodes.owned
    route = Route(nodes.comm, nodes.owners[copies])
    rows = np.append(rows[:split], route.send(nodes.originals[copies]) - nodes.first)
    columns = np.append(columns[:split], route.send(columns[split:]))
    arrived, wide = route.send(blocks[split:]), columns.max(initial=0) + 1
    keys, places = np.unique(rows * wide + columns, return_inverse=True)
    sums = np.zeros((len(keys), *blocks.shape[1:]), blocks.dtype)
    sums[places[:split]] = blocks[:split]
    np.add.at(sums, places[split:], arrived)
    return keys // wide, keys % wide, sums


def _spread(nodes: Nodes, rows: Indices, columns: Indices, blocks: Any) -> tuple[Any, ...]:
    """From the entries of the owned rows, in their order, those of the copies too."""
    route, names = nodes.route, np.arange(nodes.owned, nodes.size)
    entries = sparse.csr_array(
        (np.ones(len(rows)), (rows, np.arange(len(rows)))), (nodes.owned, len(rows))
    )[nodes.copied]
    asked, chosen = Graph(entries).rows, entries.indices
    back = Route(nodes.comm, route.senders[asked])
    answers = route.send(names)[asked], columns[chosen], blocks[chosen]
    pairs = zip((rows, columns, blocks), answers, strict=True)
    return tuple(np.concatenate([own, back.send(answer)]) for own, answer in pairs)
