"""A mesh's ties, as a linear map T from the displacements of the other nodes to those of all."""

import basix
import numpy as np
from dolfinx import fem
from petsc4py import PETSc
from scipy import sparse

from duhem.base.arrays import Array, Flags
from duhem.base.errors import InputError
from duhem.fem.structure.domain import Domain
from duhem.fem.structure.mortar import Facets, following

_LONGEST_CHAIN = 6
"""The logarithm to base 2 of how many ties may lead from one node to a free one."""


class Ties:
    """Vectors are this rank's own entries. Every method is collective, `close` included."""

    def __init__(self, domain: Domain, space: fem.FunctionSpace, held: Flags, source: str) -> None:
        """An entry that is `held` does not follow."""
        nodes, dim = space.dofmap.index_map, domain.dim
        weights = _weights(domain, space, source)[slice(*nodes.local_range)]
        weights = sparse.kron(weights, sparse.eye_array(dim), format="csr")
        follows = (np.diff(weights.indptr) > 0) & ~held[: weights.shape[0]]
        self.followers = np.flatnonzero(follows)
        # A follower keeps a zero on the diagonal, so that the stiffness has room for one.
        found, own = weights.multiply(follows[:, None]).tocoo(), np.arange(len(follows))
        rows = np.append(found.row, own)
        columns = np.append(found.col, own + dim * nodes.local_range[0])
        T = sparse.csr_array((np.append(found.data, ~follows), (rows, columns)), weights.shape)
        csr = T.indptr.astype(PETSc.IntType), T.indices.astype(PETSc.IntType), T.data
        self.matrix = PETSc.Mat().createAIJ([T.shape] * 2, dim, csr=csr, comm=space.mesh.comm)
        self._given, self._found = self.matrix.createVecs()

    def spread(self, x: Array) -> Array:
        """T x"""
        self._given.array[:] = x
        self.matrix.mult(self._given, self._found)
        return np.array(self._found.array_r)

    def collect(self, forces: Array) -> Array:
        """Tᵀ f, in which the forces on followers have gone to the nodes that they follow."""
        self._given.array[:] = forces
        self.matrix.multTranspose(self._given, self._found)
        return np.array(self._found.array_r)

    def close(self) -> None:
        for each in (self.matrix, self._given, self._found):
            each.destroy()


def _weights(domain: Domain, space: fem.FunctionSpace, source: str) -> sparse.csr_array:
    """(all nodes, all nodes) the same on every rank. No node follows one that follows another."""
    size, cell = space.dofmap.index_map.size_global, space.mesh.basix_cell()
    shape, degree = basix.cell.subentity_types(cell)[-2][0], space.element.basix_element.degree
    element = basix.create_element(
        basix.ElementFamily.P, shape, degree, basix.LagrangeVariant.equispaced
    )
    total = sparse.csr_array((size, size))
    for names in domain.file.ties:
        sides = [_facets(domain, space, element, name, source) for name in names]
        # The finer mesh follows the coarser, whatever the deck says.
        own, other = sorted(sides, key=lambda side: side.radii.mean().round(12))
        weights = following(own, other, element, size)
        if not weights.nnz:
            raise InputError(
                f"{source}: the tied surfaces {' and '.join(names)} do not touch. Move them "
                "together."
            )
        free = (np.diff(total.indptr) == 0) & ~np.isin(np.arange(size), other.nodes)
        total = total + weights.multiply(free[:, None])
        total.data[np.abs(total.data) < 1e-12] = 0
        total.eliminate_zeros()
    for _ in range(_LONGEST_CHAIN):
        leads = np.diff(total.indptr) == 0
        if leads[total.indices].all():
            return total
        total = total @ (total + sparse.diags_array(1.0 * leads))
        total.eliminate_zeros()
    raise InputError(
        f"{source}: its ties make a loop at an edge. Join their surfaces into one tie."
    )


def _facets(
    domain: Domain,
    space: fem.FunctionSpace,
    element: basix.finite_element.FiniteElement,
    name: str,
    source: str,
) -> Facets:
    """Those of a surface, from all ranks."""
    cell, own, dofmap = space.mesh.basix_cell(), space.element.basix_element, space.dofmap
    places = []
    for vertices in basix.topology(cell)[-2]:
        first, *others = basix.geometry(cell)[vertices[: domain.dim]]
        points = first + element.points @ (np.array(others) - first)
        places.append(own.tabulate(0, points)[0, :, :, 0].argmax(axis=1))
    cells, sides = np.nonzero(domain.facets(name, f"{source}, the tied surface {name}"))
    nodes = dofmap.list[cells[:, None], np.array(places)[sides]]
    positions = space.tabulate_dof_coordinates()
    corners = positions[nodes[:, : len(basix.geometry(element.cell_type))], : domain.dim]
    offsets = corners - corners.mean(axis=1, keepdims=True)
    normals = np.linalg.svd(offsets)[2][:, -1]
    outward = corners.mean(axis=1) - positions[dofmap.list[cells], : domain.dim].mean(axis=1)
    normals *= np.sign(np.einsum("ni,ni->n", normals, outward))[:, None]
    numbers = dofmap.index_map.local_to_global(nodes.ravel()).reshape(nodes.shape)
    return Facets(
        *map(np.concatenate, zip(*domain.comm.allgather((corners, numbers, normals)), strict=True))
    )
