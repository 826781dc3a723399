"""Spherical beads of several radii in a unit cube, on a periodic mesh of linear tetrahedra."""

from dataclasses import replace
from pathlib import Path

import gmsh
import numpy as np
from numpy.typing import NDArray

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.meshes.generators.gmsh_session import gmsh_session
from duhem.meshes.mesh import Group, MeshFile

RADII = (1.0, 0.8, 0.6)
"""The beads' relative radii, which they take in turn."""
_GAP = 0.15
"""The least distance from a bead to another or to a face, in units of its radius."""
_CELLS_PER_CUBE = 4.9
"""About how many tetrahedra gmsh puts in a cube whose side is its mesh size."""


def bead_mesh(cells: int, beads: int, fraction: float, seed: int, source: str) -> MeshFile:
    """About `cells` tetrahedra, in the groups 0, "matrix", and 1, "beads".

    The meshed beads, not the ideal spheres, take up `fraction` of the cube. None cuts a face.
    """
    radii = np.sort(np.resize(RADII, beads))[::-1]
    radii *= np.cbrt(fraction / (4 / 3 * np.pi * (radii**3).sum()))
    centres = _place_beads(radii, np.random.default_rng(seed), source)
    size, inflation = np.cbrt(_CELLS_PER_CUBE / cells), np.ones(beads)
    with gmsh_session():
        # Facets cut volume off a sphere, so each pass makes up for what the last one lost.
        for _ in range(3):
            mesh, bead = _mesh(centres, radii * inflation, size, source)
            corners = mesh.points[mesh.cells]
            volumes = np.bincount(bead + 1, np.linalg.det(corners[:, 1:] - corners[:, :1]) / 6)[1:]
            correction = radii / np.cbrt(volumes / (4 / 3 * np.pi))
            inflation = np.minimum(inflation * correction, 1 + _GAP / 3)
            size *= np.clip(np.cbrt(len(bead) / cells), 0.8, 1.1)
    points, inside = mesh.points.copy(), bead >= 0
    centre, factor = centres[bead[inside], None], correction[bead[inside], None, None]
    points[mesh.cells[inside]] = centre + (corners[inside] - centre) * factor
    groups = [Group("matrix", 0, 3, mesh.cells[~inside]), Group("beads", 1, 3, mesh.cells[inside])]
    return replace(mesh, points=points, groups=groups)


def _place_beads(radii: Array, rng: np.random.Generator, source: str) -> Array:
    """Random sequential addition, from the largest bead down, begun again if it jams."""
    clearance = radii * (1 + _GAP)
    for _ in range(max(3, 2000 // len(radii)) if clearance[0] < 0.5 else 0):
        centres = np.empty((0, 3))
        for own in clearance:
            tries = rng.uniform(own, 1 - own, (300, 3))
            distances = np.linalg.norm(tries[:, None] - centres, axis=2)
            apart = distances > own + clearance[: len(centres)]
            if not (fits := apart.all(axis=1)).any():
                break
            centres = np.vstack([centres, tries[fits.argmax()]])
        else:
            return centres
    raise InputError(f"{source}: the beads do not fit in the cell. Lower their fraction.")


def _mesh(
    centres: Array, radii: Array, size: float, source: str
) -> tuple[MeshFile, NDArray[np.int64]]:
    """The mesh, and the bead of each cell, or −1."""
    gmsh.clear()
    model, occ = gmsh.model, gmsh.model.occ
    box = occ.addBox(0, 0, 0, 1, 1, 1)
    spheres = [(3, occ.addSphere(*c, r)) for c, r in zip(centres, radii, strict=True)]
    (matrix,), _ = occ.cut([(3, box)], spheres, removeTool=False)
    occ.synchronize()
    for axis in np.eye(3):
        (near,), (far,) = (
            model.getEntitiesInBoundingBox(*(end * axis - 1e-4), *(1 + (end - 1) * axis + 1e-4), 2)
            for end in (0, 1)
        )
        shift = np.eye(4)
        shift[:3, 3] = axis
        model.mesh.setPeriodic(2, [far[1]], [near[1]], shift.ravel())
    gmsh.option.setNumber("Mesh.MeshSizeMax", size)
    gmsh.option.setNumber("Mesh.MeshSizeFromPoints", 0)
    # However coarse the mesh, a bead must stay round enough to keep its volume.
    gmsh.option.setNumber("Mesh.MeshSizeFromCurvature", 10)
    model.mesh.generate(3)

    tags, positions, _ = model.mesh.getNodes()
    points = np.zeros((int(tags.max()) + 1, 3))
    points[tags] = positions.reshape(-1, 3)
    parts = [
        model.mesh.getElementsByType(4, tag)[1].reshape(-1, 4) for _, tag in [matrix, *spheres]
    ]
    used, cells = np.unique(np.concatenate(parts), return_inverse=True)
    bead = np.repeat(np.arange(-1, len(radii)), [len(part) for part in parts])
    return MeshFile(Path(source), points[used], "tetra", 3, cells, []), bead
