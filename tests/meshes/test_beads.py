"""The mesh of beads."""

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from duhem.base.errors import InputError
from duhem.meshes.generators.beads import bead_mesh


def volumes(mesh, cells):
    corners = mesh.points[cells]
    return np.linalg.det(corners[:, 1:] - corners[:, :1]) / 6


def test_the_paper_s_mesh_has_its_cells_its_fraction_and_three_sizes_of_bead():
    mesh = bead_mesh(25_800, 12, 0.135, 0, "case")
    beads = mesh.groups[1].vertices
    assert len(mesh.cells) == pytest.approx(25_800, rel=0.03)
    assert volumes(mesh, mesh.cells).min() > 0
    assert volumes(mesh, mesh.cells).sum() == pytest.approx(1)
    assert volumes(mesh, beads).sum() == pytest.approx(0.135, rel=1e-9)
    links = (np.ones(beads.size), (beads.ravel(), beads[:, 0].repeat(4)))
    piece = connected_components(coo_array(links, shape=[len(mesh.points)] * 2))[1][beads[:, 0]]
    radii = np.sort(np.cbrt(np.bincount(piece, volumes(mesh, beads))))[-12:]
    np.testing.assert_allclose(radii / radii[-1], np.repeat([0.6, 0.8, 1], 4))


def test_the_mesh_is_seeded():
    first, again, other = (bead_mesh(1000, 3, 0.1, seed, "case") for seed in (1, 1, 2))
    assert np.array_equal(first.points, again.points)
    assert np.array_equal(first.cells, again.cells)
    assert not np.array_equal(first.points, other.points)


def test_too_many_beads_are_refused():
    with pytest.raises(InputError, match="do not fit"):
        bead_mesh(1000, 12, 0.6, 0, "case")
