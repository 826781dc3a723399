"""A polycrystal of Voronoi grains, on voxels."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from duhem.meshes.voxels import Grid


def voronoi_grains(edge: int, grains: int, seed: int) -> Grid:
    """A periodic Voronoi tessellation of one phase, with uniformly random orientations.

    A seed gives the same centres and orientations for every `edge`.
    """
    rng = np.random.default_rng(seed)
    centres, rotations = rng.random((grains, 3)), Rotation.random(grains, rng=rng).as_matrix()
    voxels = (np.moveaxis(np.indices((edge, edge, edge)), 0, -1) + 0.5) / edge
    nearest = KDTree(centres, boxsize=1.0).query(voxels)[1].astype(np.int64)
    return Grid(np.zeros_like(nearest), grains=nearest, rotations=rotations)
