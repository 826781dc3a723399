"""A mesh of a periodic box: its nodes paired across the faces, and its cells in patches."""

from collections import deque
from dataclasses import dataclass
from pathlib import Path

import basix
import dolfinx
import dolfinx_mpc
import numpy as np
from mpi4py import MPI

from duhem.base.arrays import Array, Flags, Indices
from duhem.base.errors import InputError
from duhem.fem.core.cofactor import determinant
from duhem.fem.mesh.conformity import check_conforming
from duhem.fem.mesh.geometry import (
    basix_cells,
    coordinate_element,
    equal_pairs,
    facet_vertices,
    point_text,
)
from duhem.fem.rve.meshed.periods import periods
from duhem.meshes.mesh import MeshFile, components, labels
from duhem.meshes.voxels import Grid

_PATCH = {"triangle": 2, "tetra": 8}
"""How many linear simplices share a volume constraint: enough to leave about one for each node."""
_VTK_CORNERS = [(x, y, z) for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))]


@dataclass(frozen=True)
class PeriodicMesh:
    file: MeshFile
    phases: Indices
    """(cells,)"""
    images: Indices
    """(nodes,) a numbering from zero in which the images of a node share its number."""
    sides: Array
    """(dim,) its periods along the axes."""
    rotations: Array | None = None
    """(cells, 3, 3) the axes of each cell's material, as columns."""

    @classmethod
    def of(cls, file: MeshFile, phases: Indices) -> "PeriodicMesh":
        """Raises an InputError unless the mesh is one periodic piece. It may have holes.

        Nodes are paired by position, with a tolerance, which also finds those with no partner.
        """
        if file.ties:
            raise InputError(
                f"{file.path}: the nodes of its tie between {' and '.join(file.ties[0])} do not "
                "match, which a periodic cell cannot have. Mesh its parts together."
            )
        sides, pairs = periods(file)
        images = components(pairs, len(file.points))
        cells = images[file.cells]
        piece = components(cells, len(np.unique(images)))
        if piece.any():
            detached = file.cells[piece[cells[:, 0]] == np.bincount(piece).argmin()][0]
            raise InputError(
                f"{file.path}: the cells around {point_text(file.points[detached].mean(axis=0))} "
                "share no node with the rest. Join the parts with gmsh's BooleanFragments."
            )
        check_conforming(file)
        return cls(file, phases, images, sides)

    @classmethod
    def of_grid(cls, grid: Grid) -> "PeriodicMesh":
        """One hexahedron for each voxel."""
        shape = np.array(grid.phases.shape)
        nodes, voxels = (np.indices(n.tolist()).reshape(3, -1) for n in (shape + 1, shape))
        corners = voxels[..., None] + np.transpose(_VTK_CORNERS)[:, None]
        cells = np.asarray(np.ravel_multi_index(tuple(corners), shape + 1))
        return cls(
            MeshFile(Path("voxels"), nodes.T * grid.spacing, "hexahedron", 3, cells, []),
            grid.phases.ravel(),
            _grid_images(shape),
            shape * grid.spacing,
            None if grid.grains is None else grid.rotations[grid.grains.ravel()],
        )

    @property
    def sources(self) -> list[Path]:
        """Every file that was read for it."""
        return self.file.sources

    def volumes(self) -> Array:
        """(cells,) each cell's fraction of the volume of the box."""
        element = coordinate_element(self.file)
        points, weights = basix.make_quadrature(element.cell_type, 3 * element.degree)
        gradients = element.tabulate(1, points)[1:, :, :, 0]
        nodes = self.file.points[basix_cells(self.file), : self.file.dim] / self.sides
        measures = [np.abs(determinant(gradients[:, q] @ nodes)) for q in range(len(points))]
        return np.asarray(weights @ np.array(measures))

    def patches(self) -> Indices | None:
        """(cells,) numbers that group linear simplices of one phase. None for other cells."""
        if (size := _PATCH.get(self.file.cell_type)) is None:
            return None
        neighbours = self._neighbours()
        patch = [-1] * len(neighbours)
        # A front that sweeps through the box leaves the fewest cells stranded between patches.
        for seed in np.argsort(self.file.points[self.file.cells, 0].sum(axis=1), kind="stable"):
            members, front = list[int](), deque([int(seed)])
            while front and len(members) < size:
                if patch[cell := front.popleft()] < 0:
                    patch[cell] = seed
                    members.append(cell)
                    front.extend(neighbours[cell])
            if len(members) <= size // 2:
                around = (patch[other] for cell in members for other in neighbours[cell])
                joined = next((number for number in around if number != seed), seed)
                for cell in members:
                    patch[cell] = joined
        return np.unique(patch, return_inverse=True)[1]

    def _neighbours(self) -> list[list[int]]:
        """For each cell, those of its phase that share a facet with it."""
        facets = facet_vertices(self.file)
        label = labels(facets.reshape(-1, facets.shape[2]))
        pairs = np.column_stack(equal_pairs(label)) // facets.shape[1]
        neighbours: list[list[int]] = [[] for _ in facets]
        for a, b in pairs[self.phases[pairs[:, 0]] == self.phases[pairs[:, 1]]].tolist():
            neighbours[a].append(b)
            neighbours[b].append(a)
        return neighbours


def _grid_images(shape: Indices) -> Indices:
    """The `images` of a grid's nodes in C order, by one constraint for faces, edges and corners."""
    box = dolfinx.mesh.create_box(
        MPI.COMM_SELF, [np.zeros(3), shape], shape, dolfinx.mesh.CellType.hexahedron
    )
    space = dolfinx.fem.functionspace(box, ("Lagrange", 1))

    def far(x: Array) -> Flags:
        return np.asarray(x > shape[:, None] - 0.5)

    constraint = dolfinx_mpc.MultiPointConstraint(space)
    constraint.create_periodic_constraint_geometrical(
        space, lambda x: far(x).any(axis=0), lambda x: np.where(far(x), 0.0, x), [], tol=1e-8
    )
    constraint.finalize()
    places = np.rint(space.tabulate_dof_coordinates()).astype(int)
    masters = np.arange(len(places))
    for slave in constraint.slaves:
        (masters[slave],) = constraint.masters.links(slave)
    images = np.empty(shape + 1, dtype=np.intp)
    images[tuple(places.T)] = np.ravel_multi_index(tuple(places[masters].T), tuple(shape))
    return images.ravel()
