"""A mesh file's cells as basix numbers them, and its points in messages."""

import basix
import dolfinx
import numpy as np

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
    return np.asarray(file.cells[:, dolfinx.cpp.io.perm_vtk(shape, file.cells.shape[1])])
