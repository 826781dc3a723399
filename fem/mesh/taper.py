"""Whether linear cells taper too much for a thin part to bend.

A linear cell that passes the patch test can bend freely only if its opposite sides are parallel,
as MacNeal showed. In any other, bending causes a false strain of about its taper, times the angle
through which it bends. That matters where it compares with the true strain at the part's surface.
"""

from itertools import combinations

import basix
import numpy as np

from duhem.fem.core.cofactor import determinant
from duhem.fem.mesh.geometry import basix_cells, coordinate_element, facet_vertices
from duhem.meshes.mesh import MeshFile, labels

_MOST_FALSE_STRAIN = 0.15
"""Up to this `_false_strain`, a row of trapezoids is at most 5 % too stiff, and a plate 2 %."""


def tapers_too_much(file: MeshFile) -> bool:
    return _false_strain(file) > _MOST_FALSE_STRAIN


def _false_strain(file: MeshFile) -> float:
    """The root mean square of false over true strain, in linear quadrilaterals or hexahedra."""
    cell, cells = coordinate_element(file).cell_type, basix_cells(file)
    corners, nodes = 2 * basix.geometry(cell) - 1, file.points[cells, : file.dim]
    axes = corners.T @ nodes / len(corners)
    halves, volumes = np.linalg.norm(axes, axis=2), np.abs(determinant(2 * axes))
    tapers = [
        np.linalg.norm((corners[:, i] * corners[:, j]) @ nodes / len(corners), axis=1)
        / halves[:, [i, j]].min(axis=1)
        for i, j in combinations(range(file.dim), 2)
    ]

    sides = np.array(basix.topology(cell)[-2])
    numbers = labels(facet_vertices(file).reshape(-1, sides.shape[1]))
    outer = (np.bincount(numbers)[numbers] == 1).reshape(len(cells), -1)
    across = np.abs(corners[sides].mean(axis=1)).argmax(axis=1)
    thickness = 2 * volumes.sum() / (volumes[:, None] / (2 * halves[:, across]))[outer].sum()
    strains = np.max(tapers, axis=0) * 2 * halves.max(axis=1) / thickness
    return float(np.sqrt(volumes @ strains**2 / volumes.sum()))
