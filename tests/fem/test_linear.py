"""The block matrix and its preconditioners, against dense algebra, on any number of ranks."""

import sys

import numpy as np
import pytest
from dolfinx import mesh
from mpi4py import MPI
from scipy import sparse
from scipy.spatial.transform import Rotation
from support import ROOT, mpiexec

import duhem
from duhem.export.compiler.cc import load_library
from duhem.fem.core.basis import Section
from duhem.fem.core.exchange import Nodes
from duhem.fem.core.krylov import MAX_ITERATIONS
from duhem.fem.elements.batches import Region
from duhem.fem.elements.enhanced import Enhanced
from duhem.fem.linear import coarsening
from duhem.fem.linear.ageing import Ageing
from duhem.fem.linear.assembled import Assembled, PetscPreconditioner
from duhem.fem.linear.blocks import BlockMatrix, incidence
from duhem.fem.linear.multigrid import Multigrid
from duhem.fem.linear.smoother import Smoother
from duhem.fem.linear.solvers import LinearSolver, Plan
from duhem.fem.linear.stiffness import Stiffness
from duhem.fem.stepping.stepper import MAX_HALVINGS

NO_COPIES = np.zeros(0, int)
MULTIGRID = Plan("multigrid", False, MAX_ITERATIONS, 0, False)


def matrix_on(nodes, width, cells, symmetric, skewed=None):
    links = incidence(np.arange(len(cells))[:, None], cells, nodes.size)
    return BlockMatrix(nodes, width, links.T @ links, symmetric, load_library, skewed)


@pytest.mark.parametrize(("width", "unsymmetric"), [(2, []), (3, range(9)), (3, [4]), (2, [0, 7])])
def test_the_product_is_that_of_the_dense_sum_with_periodic_copies(width, unsymmetric):
    rng, originals = np.random.default_rng(0), np.array([0, 3, 0])
    cells = np.array([rng.permutation(12)[:4] for _ in range(9)])
    K = rng.normal(size=(9, 4 * width, 4 * width))
    K = K + K.mT * ~np.isin(range(9), unsymmetric)[:, None, None]
    nodes = Nodes(MPI.COMM_SELF, 9, originals)
    skewed = np.isin(range(12), cells[unsymmetric]) if 0 < len(unsymmetric) < 9 else None
    (matrix := matrix_on(nodes, width, cells, not unsymmetric, skewed)).add(cells, K)
    dofs = (width * np.append(np.arange(9), originals)[cells, None] + np.arange(width)).reshape(
        9, -1
    )
    dense = np.zeros((9 * width, 9 * width))
    np.add.at(dense, (dofs[:, :, None], dofs[:, None]), K)

    stiffness, x = Stiffness(matrix, np.zeros((9, 3)), NO_COPIES), rng.normal(size=9 * width)
    np.testing.assert_allclose(stiffness.multiply(x), dense @ x, atol=1e-12)
    np.testing.assert_allclose(stiffness.multiply(x, True), (dense + dense.T) @ x / 2, atol=1e-12)
    for part, expected in (False, dense), (True, (dense + dense.T) / 2):
        (assembled := Assembled(stiffness, part)).update()
        found = sparse.csr_array(assembled.matrix.getValuesCSR()[::-1]).toarray()
        np.testing.assert_allclose(found, expected, atol=1e-12)
        assembled.close()


def smoothed(originals):
    """A positive matrix of 20 nodes and these copies, and the matrices of a smoother's first half
    and of both halves."""
    rng, nodes = np.random.default_rng(0), Nodes(MPI.COMM_SELF, 20, originals)
    cells = np.array([rng.permutation(nodes.size)[:6] for _ in range(40)])
    # Motions of whole cells make the couplings as strong as the diagonal, which Jacobi cannot bear.
    roots = np.tile(rng.normal(size=(40, 3, 3)), 6) + 0.1 * rng.normal(size=(40, 3, 18))
    (matrix := matrix_on(nodes, 3, cells, True)).add(cells, roots.mT @ roots + 0.01 * np.eye(18))
    stiffness = Stiffness(matrix, np.zeros((20, 3)), NO_COPIES)
    A = np.array([stiffness.multiply(unit) for unit in np.eye(60)])
    smoother = Smoother(matrix, np.ones((20, 3), bool))
    assert smoother.update(1.0)
    first, both = np.zeros((2, 60, 60))
    for column, unit in enumerate(np.eye(60)):
        smoother.load[:20, :3] = unit.reshape(20, 3)
        smoother.start()
        first[:, column] = x = smoother.x[:20, :3].ravel()
        np.testing.assert_allclose(smoother.forces[:20, :3].ravel(), A @ x, atol=1e-5)
        smoother.finish()
        both[:, column] = smoother.x[:20, :3].ravel()
    return A, first, both


def test_the_smoother_makes_two_sweeps_of_gauss_and_seidel():
    A, first, _ = smoothed(NO_COPIES)
    upper = A * np.kron(np.tri(20).T, np.ones((3, 3)))
    left = np.eye(60) - np.linalg.solve(upper, A)
    np.testing.assert_allclose(np.eye(60) - first @ A, left @ left, atol=1e-4)


@pytest.mark.parametrize("copies", [0, 3, 60])
def test_the_smoother_is_symmetric_and_converges_however_many_nodes_are_copies(copies):
    A, _, both = smoothed(np.arange(copies) % 20)
    np.testing.assert_allclose(both, both.T, atol=1e-5 * np.abs(both).max())
    reduced = np.linalg.eigvals(both @ A).real
    assert 0 < reduced.min() < reduced.max() < 1 + 1e-4


def clamped_box(comm, cells, stiff=1.0, length=1.0):
    """A square or cube that is held at x = 0, around a ball that is `stiff` times stiffer. Its
    sides are 1, but for its `length` along x."""
    kind = mesh.CellType.hexahedron if len(cells) == 3 else mesh.CellType.quadrilateral
    make = mesh.create_unit_cube if len(cells) == 3 else mesh.create_unit_square
    box = make(comm, *cells, kind, ghost_mode=mesh.GhostMode.none)
    centres = box.geometry.x[box.geometry.dofmaps[0]].mean(axis=1)[:, : len(cells)]
    inside = np.linalg.norm(centres - 0.5, axis=1) < 0.3
    box.geometry.x[:, 0] *= length
    regions = [
        Region(duhem.law("saint-venant", young=young, poisson=0.3), np.flatnonzero(own))
        for young, own in [(1.0, ~inside), (stiff, inside)]
    ]
    body = Enhanced(box, regions, load_library, Section())
    layout, numbers, dim = body.space.dofmap.index_map, body.basis.numbers, len(cells)
    nodes = Nodes(comm, layout.size_local, np.array(layout.ghosts))
    matrix = matrix_on(nodes, dim, numbers, True)
    body.forces(np.zeros((len(numbers), body.basis.size + body.modes)), 1.0)
    for part, K in body.matrices(condensed=True):
        matrix.add(numbers[part], K)
    positions = body.space.tabulate_dof_coordinates()[: nodes.owned]
    stiffness = Stiffness(matrix, positions, np.flatnonzero((positions[:, 0] < 1e-9).repeat(dim)))
    assert stiffness.renew()
    return stiffness


@pytest.mark.parametrize("cells", [(9, 8), (6, 5, 4)])
def test_the_coarse_matrix_is_the_fine_one_between_the_coarse_motions(cells):
    stiffness = clamped_box(MPI.COMM_SELF, cells, stiff=30.0)
    multigrid = Multigrid(stiffness)
    assert multigrid.update()
    top = multigrid._top
    P = top._graph.filled(top._map[1], top._coarse.nodes.size).toarray()

    def dense(matrix):
        half = matrix.graph.filled(matrix.upper, matrix.nodes.size).toarray()
        return half + half.T

    expected = P.T @ dense(stiffness.matrix) @ P
    np.testing.assert_allclose(dense(top._coarse), expected, atol=1e-12 * expected.max())
    multigrid.close()


def iterations_of(stiffness):
    """Those that multigrid takes for six digits, whose residual is checked."""
    solver, comm = LinearSolver(stiffness, MULTIGRID), stiffness.comm
    load = np.ones(stiffness.size)
    load[stiffness.fixed] = 0
    residual = stiffness.multiply(solver.solve(load, 1e-6)) - load
    assert comm.allreduce(residual @ residual) < 2e-12 * comm.allreduce(load @ load)
    solver.close()
    return solver.iterations


@pytest.mark.parametrize(("coarse", "fine"), [((8, 8, 8), (26, 26, 26)), ((24, 24), (200, 200))])
@pytest.mark.parametrize("stiff", [1, 1e4])
def test_multigrid_takes_few_more_iterations_on_a_far_finer_mesh(coarse, fine, stiff):
    few, more = (iterations_of(clamped_box(MPI.COMM_SELF, x, stiff)) for x in (coarse, fine))
    assert more < 2 * few < 60


def test_the_factors_of_a_bar_are_cheaper_to_renew_than_those_of_a_cube_of_as_many_nodes():
    costs = []
    for cells in (191, 2, 2), (11, 11, 11):
        factors = PetscPreconditioner(clamped_box(MPI.COMM_SELF, cells), "direct")
        assert factors.update()
        costs.append(factors.cost)
        factors.close()
    assert 1 < costs[0] < 0.7 * costs[1]


def test_an_indefinite_matrix_that_stays_wild_is_solved_before_the_stepper_gives_up():
    stiffness = clamped_box(MPI.COMM_SELF, (8, 8, 8))
    stiffness.set_springs(-0.3 * stiffness.scale)
    stiffness.is_wild, load = True, np.random.default_rng(0).normal(size=stiffness.size)
    solver = LinearSolver(stiffness, Plan("multigrid", True, 150, 0, False))
    assert solver.solve(load, 1e-6) is None
    assert (solver.method, solver.iterations < 100) == ("multigrid", True)
    solutions = [solver.solve(load, 1e-6) for _ in range(MAX_HALVINGS - 1)]
    np.testing.assert_allclose(stiffness.multiply(solutions[-1]), load, atol=1e-6)
    solver.close()


@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_multigrid_does_not_depend_on_the_unit_of_length(unit):
    stiffness = clamped_box(MPI.COMM_SELF, (22, 22, 22))
    expected = iterations_of(stiffness)
    stiffness.positions *= unit
    assert iterations_of(stiffness) == pytest.approx(expected, abs=1)


def test_multigrid_bears_groups_whose_nodes_lie_in_a_row_but_for_rounding(monkeypatch):
    stiffness, usual = clamped_box(MPI.COMM_SELF, (12, 12, 12)), coarsening._groups
    places = np.rint(12 * stiffness.positions)

    def rows(matrix, moves, kernels):
        if matrix is not stiffness.matrix:
            return usual(matrix, moves, kernels)
        groups = np.full(len(moves), -2)
        groups[moves] = np.unique(places[moves] // [3, 1, 1], axis=0, return_inverse=True)[1]
        return groups

    monkeypatch.setattr(coarsening, "_groups", rows)
    stiffness.positions += 1e-21 * np.random.default_rng(0).normal(size=places.shape)
    assert iterations_of(stiffness) < 30


def test_multigrid_recovers_once_a_body_has_turned():
    """The turned body is the same problem, so it must again take as few iterations."""
    stiffness = clamped_box(MPI.COMM_SELF, (40, 6, 6), length=10)
    solver, load = LinearSolver(stiffness, MULTIGRID), np.ones(stiffness.size)
    load[stiffness.fixed] = 0
    solver.solve(load, 1e-6)
    counts = [solver.iterations]
    R = Rotation.from_rotvec([0.3, 0.5, 0.8]).as_matrix()
    stiffness.matrix.upper[:] = R @ stiffness.matrix.upper @ R.T
    stiffness.positions[:] = stiffness.positions @ R.T
    for _ in range(10):
        assert stiffness.renew()
        solver.solve((load.reshape(-1, 3) @ R.T).ravel(), 1e-6)
        counts.append(solver.iterations)
    solver.close()
    turned = np.diff(counts)
    assert turned[0] > 3 * counts[0]
    assert turned[-1] <= counts[0] + 2


def test_new_groups_that_do_not_help_are_made_ever_more_seldom():
    ageing, turns = Ageing(), 0
    ageing.count(4, 2, True)
    for _ in range(1000):
        ageing.count(100, 2, True)
        turns += ageing.take_turn()
    assert 5 < turns < 15


def test_multigrid_tells_a_matrix_that_is_just_not_positive():
    stiffness = clamped_box(MPI.COMM_SELF, (6, 6, 6))
    free = np.delete(np.arange(stiffness.size), stiffness.fixed)
    dense = np.array([stiffness.multiply(unit)[free] for unit in np.eye(stiffness.size)[free]])
    lowest, noise = np.linalg.eigvalsh(dense)[0], np.zeros(stiffness.size)
    noise[free] = np.random.default_rng(0).normal(size=len(free))
    for share in (0.98, 1.02):
        springs = np.zeros(stiffness.size)
        springs[free] = -share * lowest
        stiffness.set_springs(springs)
        solver = LinearSolver(stiffness, MULTIGRID)
        assert solver.is_positive_definite(noise) == (share < 1)
        solver.close()


@pytest.mark.slow
@pytest.mark.parametrize(("ranks", "cells"), [(3, (18, 18, 18)), (5, (32, 32, 32)), (4, (99, 99))])
def test_multigrid_is_as_good_on_several_ranks(ranks, cells):
    script = f"""
from test_linear import *
found = iterations_of(clamped_box(MPI.COMM_WORLD, {cells}))
if MPI.COMM_WORLD.rank == 0:
    print(found)
"""
    done = mpiexec(
        ranks,
        sys.executable,
        "-c",
        f"import sys; sys.path[:0] = ['..', '.']{script}",
        cwd=ROOT / "tests/fem",
    )
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) <= 1.3 * iterations_of(clamped_box(MPI.COMM_SELF, cells))
