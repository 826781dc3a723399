"""Voxel microstructures: the generator's statistics, and the reader's refusals."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm

from duhem.meshes.errors import MeshError
from duhem.meshes.voxels import anisotropy, gaussian_field, open_planes, read_voxels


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


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((2, 2), dtype=int), "three axes"),
        (np.zeros((2, 2, 2)), "integers, not float64"),
        (np.zeros((65, 64, 64), dtype=np.uint8), "past the limit"),
        (np.full((1, 1, 1), None), "not a whole .npy array"),
    ],
)
def test_bad_arrays_are_refused(tmp_path, array, message):
    np.save(tmp_path / "grid.npy", array)
    with pytest.raises(MeshError, match=message):
        read_voxels(tmp_path / "grid.npy")


@pytest.mark.parametrize("length", [0, 20, 140])
def test_a_truncated_file_is_refused(tmp_path, length):
    path = tmp_path / "grid.npy"
    np.save(path, np.zeros((3, 3, 3), dtype=int))
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(MeshError, match="not a whole"):
        read_voxels(path)
