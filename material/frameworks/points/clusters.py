"""Where lattice points start: as random crystals, or as clusters of a cell's own grains."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.transform import Rotation

from duhem.base.arrays import Array, Flags
from duhem.material.data.grain_map import EDGE, GrainMap
from duhem.material.equations.strain_measures import deviator_of
from duhem.material.frameworks.points.lattice import turning

_PLACE = 0.1
"""How much a site's position counts beside its orientation. Grains are told apart first."""
_SUREST = 0.03


@dataclass(frozen=True)
class Clusters:
    turns: Array
    """(points, 5, 5) the `turning` of each into its lattice."""
    shares: Array
    """(points,) of the volume."""
    modes: Array
    """(points, shared, 5) the strain of each shared unknown, with a mean square of 1."""
    doubts: Array
    """(points,) about the angle by which its orientation may be wrong, up to 1."""


def random_clusters(count: int, shared: int) -> Clusters:
    axes = Rotation.from_quat(_normal(count, 4)).as_matrix()
    turns, ones = np.array([turning(R) for R in axes]), np.ones(count)
    return Clusters(turns, ones / count, _normal(count, shared, 5), ones)


def grain_clusters(grains: GrainMap, count: int, shared: int) -> Clusters:
    """With fewer points than grains, like orientations are merged. With more, grains are split."""
    grid = np.kron(grains.grid, np.ones(EDGE // np.array(grains.shape), dtype=int))
    turns = np.array([turning(R) for R in grains.axes])[grid.ravel()]
    # The projector onto a lattice's stretches is the same for all 24 ways to name its axes.
    lattices = (turns[:, :2].mT @ turns[:, :2]).reshape(grid.size, -1)
    varies = np.array([np.ptp(grid, axis=axis).any() for axis in range(3)])
    angles = 2 * np.pi * varies * (np.indices(grid.shape).reshape(3, -1).T / grid.shape)
    places = np.hstack([np.cos(angles), np.sin(angles)]) + 1e-3 * _normal(grid.size, 6)
    tree = linkage(np.hstack([lattices, _PLACE * places]), "ward")
    members = fcluster(tree, count, "maxclust") == np.arange(1, count + 1)[:, None]

    gaps = [np.sum((lattices[own] - lattices[own].mean(axis=0)) ** 2, axis=1) for own in members]
    typical = [np.flatnonzero(own)[gap.argmin()] for own, gap in zip(members, gaps, strict=True)]
    doubts = np.clip([np.sqrt(gap.mean()) for gap in gaps], _SUREST, 1)
    modes = _freest_modes(members.reshape(count, *grid.shape), np.array(grains.sides), shared)
    return Clusters(turns[typical], members.mean(axis=1), modes, doubts)


def _freest_modes(members: Flags, sides: Array, count: int) -> Array:
    """The strains that are uniform in each cluster, and nearest to those of a periodic displacement
    that keeps the volume. They are the leading eigenvectors of Green's operator on the clusters."""
    shape, points = members.shape[1:], len(members)
    waves = np.meshgrid(*map(np.fft.fftfreq, shape, sides / shape), indexing="ij")
    normals = np.reshape(waves, (3, -1)).T[1:]
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    tractions = normals @ deviator_of(np.eye(5))
    shears = tractions - np.sum(tractions * normals, axis=2, keepdims=True) * normals
    roots = np.sqrt(members.mean(axis=(1, 2, 3)))[:, None]
    spectra = np.fft.fftn(members, axes=(1, 2, 3)).reshape(points, -1)[:, 1:] / roots
    # The real and the imaginary part at opposite waves add up to the same products.
    factor = ((spectra.real + spectra.imag)[:, None, :, None] * shears).reshape(5 * points, -1)
    vectors = scipy.linalg.eigh(factor @ factor.T)[1][:, ::-1][:, :count]
    return np.asarray(5**0.5 * vectors.reshape(points, 5, count).mT / roots[..., None])


def _normal(*shape: int) -> Array:
    return torch.randn(shape, dtype=torch.float64).numpy()
