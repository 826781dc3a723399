"""The map of a polycrystal's grains, for the provenance of its data."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from duhem.base.arrays import Array, Indices
from duhem.fem.elements.materials import DescribedMaterial
from duhem.fem.rve.meshed.periodic_mesh import PeriodicMesh
from duhem.material.data.grain_map import EDGE, GrainMap
from duhem.material.laws.crystal import Crystal
from duhem.meshes.voxels import Grid


def grain_map(
    cell: Grid | PeriodicMesh, materials: Sequence[DescribedMaterial | None]
) -> GrainMap | None:
    """None unless every phase is a crystal. A void has no material."""
    crystals = [one for one in materials if one and one.description.get("law") == Crystal.name]
    if len(crystals) < len(materials):
        return None
    if isinstance(cell, Grid):
        voxels = np.array(cell.phases.shape)
        sides, places = voxels * cell.spacing, _sites(np.minimum(voxels, EDGE))
        at = tuple(np.moveaxis(places * voxels, -1, 0).astype(int))
        phases = cell.phases[at]
        turns = cell.rotations[0 if cell.grains is None else cell.grains[at]]
    else:
        dim, points = cell.file.dim, cell.file.points[:, : cell.file.dim]
        sides = np.append(cell.sides, [cell.sides[0]] * (3 - dim))
        places = _sites(np.array([EDGE] * dim + [1] * (3 - dim)))[..., :dim]
        centres = KDTree(points[cell.file.cells].mean(axis=1))
        nearest = centres.query(points.min(axis=0) + places * cell.sides)[1]
        phases = cell.phases[nearest]
        turns = np.eye(3) if cell.rotations is None else cell.rotations[nearest]
    own = np.array([one.program.weights["axes"] for one in crystals])
    return GrainMap.of(turns @ own[phases], sides)


def _sites(shape: Indices) -> Array:
    """(nx, ny, nz, 3) the middles of such a grid over the unit cube."""
    return np.asarray((np.moveaxis(np.indices(shape.tolist()), 0, -1) + 0.5) / shape)
