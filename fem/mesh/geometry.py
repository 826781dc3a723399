"""A mesh file's cells and facets as basix numbers them, and its points in messages."""

import basix
import dolfinx
import numpy as np
from dolfinx.io.utils import cell_perm_vtk

from duhem.base.arrays import Array, Indices
from duhem.meshes.mesh import CELL_TYPES, MeshFile


def point_text(point: Array, noise: float = 0.0) -> str:
    """A position for a message. Coordinates within `noise` of zero are shown as zero."""
    point = np.where(np.abs(point) > noise, point, 0.0)
    return "(" + ", ".join(f"{coordinate:.6g}" for coordinate in point) + ")"


def coordinate_element(file: MeshFile) -> basix.finite_element.FiniteElement:
    shape, order = CELL_TYPES[file.cell_type]
    return basix.create_element(
        basix.ElementFamily.P, basix.CellType[shape], order, basix.LagrangeVariant.equispaced
    )


def basix_cells(file: MeshFile) -> Indices:
    """(cells, nodes) the cells with their nodes in the order of `coordinate_element`."""
    shape = dolfinx.mesh.to_type(CELL_TYPES[file.cell_type][0])
    return np.asarray(file.cells[:, cell_perm_vtk(shape, file.cells.shape[1])])


def facet_vertices(file: MeshFile) -> Indices:
    """(cells, facets, vertices) the nodes at the corners of each facet, in basix's order."""
    topology = basix.topology(coordinate_element(file).cell_type)
    return np.asarray(basix_cells(file)[:, topology[file.dim - 1]])


def equal_pairs(numbers: Indices) -> tuple[Indices, Indices]:
    """Two arrays of positions, which pair each entry of `numbers` with the next equal one."""
    order = np.argsort(numbers, kind="stable")
    equal = np.diff(numbers[order]) == 0
    return order[:-1][equal], order[1:][equal]
