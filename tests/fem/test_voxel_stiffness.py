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


def flowing(phases, shape=(6, 5, 7), strain=3e-3):
    """A cell, and an x at which it has a plastic tangent."""
    rng = np.random.default_rng(0)
    cell = cell_of(Grid((rng.random(shape) < 0.3).astype(int)), phases, "mean-dilatation")
    return cell, rng.normal(0, strain / max(shape), cell.size)


@pytest.mark.parametrize("flags", ["-march=native", ""])
@pytest.mark.parametrize("young", [1e5, 1e7])
def test_the_rough_stencil_keeps_four_digits_and_ignores_a_translation(monkeypatch, flags, young):
    monkeypatch.setenv("DUHEM_CFLAGS", flags)
    cell, x = flowing([SOFT, STIFF | {"young": young}])
    w, H = x[:-9].reshape(cell.shape), x[-9:]
    with cell.loading(HELD, WARMTH):
        for size in (1, 3):
            cell.forces(size * x, 1.0, WARMTH, True)
            exact = [each.copy() for each in cell.stencil.product(w, H)]
            for found, expected in zip(cell.stencil.product(w, H, rough=True), exact, strict=True):
                assert 0 < np.abs(found - expected).max() < 1e-4 * np.abs(expected).max()
        assert not cell.stencil.product(np.ones_like(w), 0 * H, rough=True)[0].any()


@pytest.mark.parametrize(("poisson", "stays_rough"), [(0.3, True), (0.49995, False)])
def test_a_rough_solve_is_as_good_as_asked_or_gives_up_its_16_bits(poisson, stays_rough):
    rubber = {"law": "neo-hooke", "young": 1.0, "poisson": poisson}
    cell, x = flowing([rubber, rubber | {"young": 1.2}], (3, 3, 3), 1e-7)
    free = np.eye(3, dtype=bool).ravel()
    with cell.loading(free, WARMTH) as solver:
        cell.forces(x, 1.0, WARMTH, True)
        assert cell.stencil.has_rough
        # Random forces move mostly the soft modes, whose stiffness is the first to be lost.
        load = np.random.default_rng(1).normal(size=cell.shape)
        load = np.append(load - load.mean(axis=(0, 2, 3), keepdims=True), [1, -1, 0])
        found, expected = (solver.solve(load, accuracy, 0.0) for accuracy in (0.01, 1e-4))
    assert solver._rough == stays_rough
    assert np.linalg.norm(found - expected) < 0.02 * np.linalg.norm(expected)


def test_an_indefinite_stiffness_is_solved_roughly_too():
    cell, x = flowing([SOFT, STIFF])
    with cell.loading(HELD, WARMTH) as solver:
        cell.forces(x, 1.0, WARMTH, True)
        x[-9:] = 0
        spring = -2 * (x @ cell.multiply(x)) / (x @ x)
        springs = np.where(np.arange(cell.size - 9) == 5, 20 * spring, 0)
        load = cell.multiply(x)[:-9] + springs * x[:-9]
        assert not solver.is_positive_definite(load, springs)
        found = solver.solve(load, 0.01, springs)
        miss = cell.multiply(found)[:-9] + springs * found[:-9] - load
    assert np.linalg.norm(miss) < 0.03 * np.linalg.norm(load)


def test_a_saved_state_outlasts_later_steps_whose_memory_is_used_again():
    cell, x = flowing([SOFT, STIFF])
    with cell.loading(HELD, WARMTH):
        cell.forces(x, 1.0, WARMTH, False)
        cell.commit()
        saved, places = cell.save(), set()
        copies = [state.copy() for state in saved]
        for size in range(2, 9):
            cell.forces(size * x, 1.0, WARMTH, False)
            cell.commit()
            places.add(cell.save()[0].ctypes.data)
    assert len(places) == 2
    assert all(map(np.array_equal, saved, copies))
