"""Voxel microstructures: the generators' statistics."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm

from duhem.meshes.generators.random_field import anisotropy, gaussian_field, open_planes
from duhem.meshes.generators.voronoi import voronoi_grains


@pytest.mark.parametrize("edge", [3, 6, 25])
def test_the_field_is_seeded_and_hits_its_fraction(edge):
    voxels = gaussian_field(edge, 0.083, 0.15, seed=3)
    assert abs(voxels.sum() - 0.083 * edge**3) <= 0.5
    assert np.array_equal(voxels, gaussian_field(edge, 0.083, 0.15, seed=3))
    assert not np.array_equal(voxels, gaussian_field(edge, 0.083, 0.15, seed=4))


def test_a_ball_is_more_isotropic_than_a_rod_of_its_volume():
    ball, rod = np.zeros((2, 7, 7, 7), dtype=int)
    ball[2:5, 3, 3] = ball[3, 2:5, 3] = ball[3, 3, 2:5] = rod[:, 3, 3] = 1
    assert anisotropy(ball) < 1e-20 < 1 < anisotropy(rod)
    assert (open_planes(ball), open_planes(rod)) == (12, 12)
    assert open_planes(gaussian_field(8, 0.083, 0.2, seed=0)) == 0


def test_neighbours_are_correlated_as_stated_also_across_the_faces():
    fields = np.array([gaussian_field(40, 0.3, 0.05, seed) for seed in range(4)])
    rho = np.exp(-((1 / 40 / 0.05) ** 2))
    both = multivariate_normal(cov=[[1, rho], [rho, 1]]).cdf([norm.ppf(0.3)] * 2)
    assert (fields[:, 1:] * fields[:, :-1]).mean() == pytest.approx(both, rel=0.02)
    assert (fields[..., 0] * fields[..., -1]).mean() == pytest.approx(both, rel=0.15)


def test_grains_are_seeded_and_run_on_across_the_faces():
    grid = voronoi_grains(30, 20, seed=1)
    assert np.array_equal(grid.grains, voronoi_grains(30, 20, seed=1).grains)
    assert not np.array_equal(grid.grains, voronoi_grains(30, 20, seed=2).grains)
    assert np.array_equal(grid.grains[1::3, 1::3, 1::3], voronoi_grains(10, 20, seed=1).grains)
    assert len(np.unique(grid.grains)) == 20
    for axis in range(3):
        assert (grid.grains.take(0, axis) == grid.grains.take(-1, axis)).mean() > 0.7


def test_grains_have_no_texture():
    rotations = voronoi_grains(2, 20_000, seed=0).rotations
    np.testing.assert_allclose((rotations**4).mean(axis=0), 1 / 5, atol=0.01)
