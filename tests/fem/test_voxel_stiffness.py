"""The stiffness and the preconditioner of voxels, which only steer, and so show in no result."""

import platform

import numpy as np
import pytest
from cell_support import COPPER, SOFT, STIFF, assert_close, material
from mpi4py import MPI
from scipy.spatial.transform import Rotation
from specimens import short_steps_only

from duhem.export.compiler.cc import load_library
from duhem.export.runtimes.native import Native
from duhem.fem.rve.voxels.grid_part import grid_parts
from duhem.fem.rve.voxels.voxel_cell import VoxelCell
from duhem.meshes.voxels import Grid

HELD, WARMTH = np.zeros(9, dtype=bool), 293.0
PHASES = {
    "symmetric": [SOFT, STIFF],
    "unsymmetric": [SOFT | {"kinematic": 5e3}, COPPER],
    "double precision": [SOFT, STIFF | {"young": 1e10}],
}


def cell_of(grid, phases, element):
    (part,), laws = grid_parts(grid, 1), [*map(material, phases)]
    return VoxelCell(MPI.COMM_SELF, part, laws, element, load_library)


def assert_stiffness(shape, phases, element, turned):
    rng = np.random.default_rng(0)
    grains = (rng.integers(3, size=shape), Rotation.random(3, rng).as_matrix()) if turned else ()
    labels = (rng.random(shape) < 0.3).astype(int)
    cell = cell_of(Grid(labels, np.array([1, 0.7, 1.3]), *grains), phases, element)
    x, move = rng.normal(0, 4e-3 / max(shape), (2, cell.size))
    x[-9:] *= max(shape)
    with cell.loading(HELD, WARMTH):
        # A first step gives the points a history.
        cell.forces(x[::-1].copy() / 9, 1.0, WARMTH, False)
        cell.commit()
        ahead, behind = (cell.forces(x + h * move, 1.0, WARMTH, False)[0] for h in (1e-6, -1e-6))
        cell.forces(x, 1.0, WARMTH, True)
        found, expected = cell.multiply(move), (ahead - behind) / 2e-6
    for part in (slice(-9), slice(-9, None)):
        size = np.abs(expected[part]).max()
        np.testing.assert_allclose(found[part], expected[part], rtol=0, atol=2e-5 * size)


@pytest.mark.parametrize("element", ["mean-dilatation", "full", "reduced"])
@pytest.mark.parametrize(
    ("phases", "turned"), [("symmetric", False), ("unsymmetric", True), ("double precision", True)]
)
def test_the_stiffness_is_the_derivative_of_the_forces(element, phases, turned):
    assert_stiffness((3, 5, 7), PHASES[phases], element, turned)


@pytest.mark.parametrize("shape", [(1, 1, 9), (9, 1, 1), (1, 9, 1), (2, 2, 2), (2, 3, 40)])
def test_also_where_a_node_is_its_own_neighbour(shape):
    assert_stiffness(shape, PHASES["symmetric"], "mean-dilatation", False)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="The flags are those of x86.")
@pytest.mark.parametrize("flags", ["-march=x86-64", "-march=x86-64-v3"])
def test_also_with_narrower_vectors(monkeypatch, flags):
    monkeypatch.setenv("DUHEM_CFLAGS", flags)
    assert_stiffness((3, 5, 7), PHASES["symmetric"], "mean-dilatation", True)


@pytest.mark.parametrize("hard", [0, 70, 104])
def test_a_material_gives_the_same_from_c_as_from_python_if_one_voxel_needs_substeps(
    hard, monkeypatch
):
    law = Native(short_steps_only())
    (part,) = grid_parts(Grid(np.zeros((3, 5, 7), int)), 1)
    cell = VoxelCell(MPI.COMM_SELF, part, [law], "full", load_library)
    x, move = np.random.default_rng(0).normal(0, 5e-5, (2, cell.size))
    x[:-9].reshape(cell.shape)[hard // 35, 0, hard // 7 % 5, hard % 7] = 3e-3
    calls, update = [], law.update
    law.update = lambda F, *rest: calls.append(len(F)) or update(F, *rest)

    def results():
        with cell.loading(HELD, WARMTH):
            forces = cell.forces(x, 0.4, WARMTH, True)[0]
            totals = cell.commit()
            return forces, cell.multiply(move), *cell.save(), totals.energy, totals.dissipation

    ours = results()
    assert 8 < calls[0] < 8 * 105 if hard else calls == [8 * 105]
    monkeypatch.setattr("duhem.fem.rve.voxels.voxel_cell.Compiled", ())
    for found, expected in zip(ours, results(), strict=True):
        assert_close(found, expected)


@pytest.mark.parametrize(
    "shape", [(4, 6, 8), (5, 3, 7), (1, 1, 5), (2, 17, 33), (131, 2, 3), (3, 130, 2), (2, 3, 135)]
)
def test_the_preconditioner_inverts_a_uniform_cell(shape):
    # A turned crystal couples the waves of either sign.
    grid = Grid(np.zeros(shape, int), rotations=Rotation.random(1, 0).as_matrix())
    cell = cell_of(grid, [COPPER], "full")
    w = np.random.default_rng(0).normal(size=cell.shape)
    w -= w.mean(axis=(0, 2, 3), keepdims=True)
    with cell.loading(HELD, WARMTH):
        cell.forces(np.zeros(cell.size), 0.0, WARMTH, True)
        forces = cell.stencil.product(w, np.zeros(9))[0]
        np.testing.assert_allclose(cell.fourier.apply(forces), w, rtol=0, atol=2e-3)
