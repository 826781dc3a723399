"""Dead loads that are spread evenly over the cells, or over some faces, edges or points."""

from dataclasses import dataclass

import basix
import numpy as np
from dolfinx import fem, la

from duhem.base.arrays import Array, Flags, Indices
from duhem.fem.elements.body import Body
from duhem.fem.structure.case import Place
from duhem.fem.structure.domain import Domain


@dataclass(frozen=True)
class Spread:
    cells: Indices
    shares: Array
    """(cells, nodes) the force on each under a unit load."""
    dim: int

    def traction(self, axis: int) -> Array:
        """(cells, nodes × dim) those forces along `axis`."""
        return np.asarray(np.kron(self.shares, np.eye(self.dim)[axis]))


def weight(body: Body, densities: Array) -> list[Spread]:
    """Under a unit acceleration, from the density of each cell."""
    shares = (densities[:, None] * body.volumes) @ body.basis.values
    return [Spread(np.arange(len(shares)), shares, body.basis.dim)]


def unit_force(domain: Domain, body: Body, place: Place, source: str) -> list[Spread]:
    """Over the faces that make up a place, or else its edges, or else its nodes. Collective."""
    space, dim = body.space, domain.dim
    marks = domain.nodes(space, place, source)
    group = None if isinstance(place, dict) else domain.group(place, [*range(dim)][::-1], source)
    closures = space.element.basix_element.entity_closure_dofs
    for rank in reversed(range(dim)):
        nodes = space.dofmap.list[:, closures[rank]]
        chosen = (
            marks[nodes].all(axis=2)
            if group is None or group.node_set
            else domain.members(group, rank)
        )
        if _covers(space, nodes[chosen], marks):
            break
    else:
        return _normalised(domain, [_on_nodes(space, marks)])
    # Each entity counts in one cell of the rank that owns it.
    topology = domain.mesh.topology
    topology.create_connectivity(dim, rank)
    numbers = topology.connectivity(dim, rank).array.reshape(chosen.shape)
    once = np.zeros(numbers.size, dtype=bool)
    once[np.unique(numbers, return_index=True)[1]] = True
    chosen &= once.reshape(chosen.shape) & (numbers < topology.index_map(rank).size_local)
    return _normalised(
        domain, [_over(body, rank, k, np.flatnonzero(x)) for k, x in enumerate(chosen.T)]
    )


def _covers(space: fem.FunctionSpace, nodes: Indices, marks: Flags) -> bool:
    shared = la.vector(space.dofmap.index_map)
    shared.array[nodes] = 1
    shared.scatter_reverse(la.InsertMode.add)
    owned = space.dofmap.index_map.size_local
    return all(space.mesh.comm.allgather(bool((shared.array[:owned] > 0)[marks[:owned]].all())))


def _on_nodes(space: fem.FunctionSpace, marks: Flags) -> Spread:
    nodes, shares = space.dofmap.list, np.zeros(space.dofmap.list.shape)
    used, firsts = np.unique(nodes, return_index=True)
    shares.flat[firsts] = marks[used] & (used < space.dofmap.index_map.size_local)
    (cells,) = np.nonzero(shares.any(axis=1))
    return Spread(cells, shares[cells], space.dofmap.index_map_bs)


def _over(body: Body, rank: int, entity: int, cells: Indices) -> Spread:
    """The integrals of the shape functions over one entity of each of these cells."""
    cell, basis = body.space.mesh.basix_cell(), body.basis
    corners = basix.geometry(cell)[basix.topology(cell)[rank][entity]]
    edges, points, weights = corners[1 : rank + 1] - corners[0], np.zeros((1, 0)), np.ones(1)
    if rank:
        points, weights = basix.make_quadrature(basix.cell.subentity_types(cell)[rank][entity], 5)
    table = body.space.element.basix_element.tabulate(1, corners[0] + points @ edges)[..., 0]
    tangents = np.einsum("ei,iqa,caj->cqej", edges, table[1:], basis.nodes[cells])
    sizes = weights * np.sqrt(np.linalg.det(tangents @ tangents.mT))
    if rank and basis.hoop is not None:
        sizes *= basis.nodes[cells, :, 0] @ table[0].T + 1e-300
    return Spread(cells, sizes @ table[0], basis.dim)


def _normalised(domain: Domain, parts: list[Spread]) -> list[Spread]:
    total = domain.comm.allreduce(sum(float(part.shares.sum()) for part in parts))
    return [Spread(x.cells, x.shares / total, x.dim) for x in parts if len(x.cells)]
