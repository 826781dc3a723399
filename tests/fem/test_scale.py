"""What only large problems use, made to run on small ones, and what a job knows of its memory."""

import sys
import weakref
from collections import Counter
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
from fem_support import STEEL, block, rectangle, run_case
from mpi4py import MPI
from support import mpiexec
from test_solvers import BENT

import duhem
from duhem.fem.core import memory
from duhem.fem.elements.points import Points
from duhem.fem.linear import mixed, solvers
from duhem.fem.linear.recycling import Recycler
from duhem.fem.mesh.converted import ConvertedMesh
from duhem.fem.rve.meshed.patches import Patches
from duhem.meshes.readers.formats import read_mesh

SLENDER = BENT.replace("0.03", "1.5")
BEADS = """
microstructure = {{ generator = "beads", cells = 900, beads = 3, fraction = 0.1 }}
phases.0 = {{ law = "prony", bulk = {bulk}, shear = 1, branches = [[2, 0.1]] }}
phases.1 = {{ law = "saint-venant", young = 6e3, poisson = 0.3 }}
loading = {{ paths = 2, steps = 30, amplitude = 0.03 }}
"""


@pytest.fixture
def held(monkeypatch):
    """How many states of the materials are alive after each commit."""
    commit, states, counts = Points.commit, [], []

    def counted(points):
        commit(points)
        states.append(weakref.ref(points.committed))
        counts.append(sum(state() is not None for state in states))

    monkeypatch.setattr(Points, "commit", counted)
    return counts


def test_a_solve_that_reverses_holds_three_states_of_its_material(tmp_path, held):
    block(tmp_path / "m.msh", rectangle(0, 1, 3), (1, 3, 1), depth=1)
    cycle = BENT.replace("0.03", "[[0, 0], [0.5, 0.1], [1, -0.1]]")
    run_case(tmp_path, cycle.replace("steps = 2", "steps = 10"))
    assert max(held) == 3


def test_so_does_a_meshed_cell(tmp_path, held):
    block(tmp_path / "m.msh", rectangle(0, 1, 1), (2, 2, 2), depth=1)
    (tmp_path / "cell.toml").write_text(
        f'microstructure.file = "m.msh"\n[phases.all]\n{STEEL}'
        "[loading]\npaths = 4\nsteps = 40\n[solver]\naccuracy = 0.01\n"
    )
    duhem.rve(tmp_path / "cell.toml", tmp_path / "cell.h5")
    assert max(held) == 3


def test_single_precision_in_the_condensed_modes_costs_a_slender_beam_nothing(
    tmp_path, monkeypatch
):
    block(tmp_path / "m.msh", rectangle(0, 1, 40), (2, 40, 1), depth=1)
    exact, expected = run_case(tmp_path, SLENDER)
    monkeypatch.setattr("duhem.fem.elements.enhanced._MANY_CELLS", 0)
    rounded, found = run_case(tmp_path, SLENDER)
    np.testing.assert_allclose(found, expected, 1e-7, 1e-7)
    assert rounded["iterations"] <= exact["iterations"] + 1


def test_a_tangent_that_is_worked_out_again_is_the_one_that_would_be_kept(tmp_path, monkeypatch):
    block(tmp_path / "m.msh", rectangle(0, 1, 40), (2, 40, 1), depth=1)
    again, expected = run_case(tmp_path, SLENDER)
    monkeypatch.setattr("duhem.fem.elements.batches._CHEAP", (0, 0))
    kept, found = run_case(tmp_path, SLENDER)
    np.testing.assert_allclose(found, expected, 1e-10, 1e-8)
    assert kept["iterations"] == again["iterations"]


@pytest.mark.parametrize(
    ("bulk", "limit"), [(900, 30_000), (10, 0), (900, 0)], ids=["factors", "multigrid", "mixed"]
)
def test_a_meshed_cell_gives_the_same_stress_by_the_solvers_of_large_ones(
    tmp_path, monkeypatch, bulk, limit
):
    (tmp_path / "cell.toml").write_text(BEADS.format(bulk=bulk))
    small = duhem.rve(tmp_path / "cell.toml", tmp_path / "small.h5")
    monkeypatch.setattr(solvers, "_TINY", 0)
    monkeypatch.setitem(solvers.DIRECT_LIMIT, 3, limit)
    if not limit:
        monkeypatch.setattr(solvers.LinearSolver, "_give_way", lambda _: False)
    large = duhem.rve(tmp_path / "cell.toml", tmp_path / "large.h5")
    expected, found = (duhem.read_dataset(each["output"]).S for each in (small, large))
    assert 0 < np.abs(found - expected).max() < 1e-5 * np.abs(expected).max()
    np.testing.assert_allclose(large["stiffness"], small["stiffness"], 0, 1e-4 * bulk)


def test_multigrid_needs_fewer_iterations_with_pressures_as_unknowns(tmp_path, monkeypatch):
    (tmp_path / "cell.toml").write_text(BEADS.format(bulk=900))
    monkeypatch.setitem(solvers.DIRECT_LIMIT, 3, 0)
    counts, solve = [], solvers.LinearSolver._try

    # The longest solve counts. Their number and their recycled guesses depend on rounding.
    def counted(solver, *given):
        assert solver.method == "multigrid"
        solution, iterations = solve(solver, *given)
        counts[-1] = max(counts[-1], iterations)
        return solution, iterations

    monkeypatch.setattr(solvers.LinearSolver, "_try", counted)
    for _ in ("with", "without"):
        counts.append(0)
        duhem.rve(tmp_path / "cell.toml", tmp_path / "data.h5", paths=1, steps=4)
        monkeypatch.setattr(Patches, "constraints", lambda _: None)
    assert 0 < counts[0] < 0.7 * counts[1]


def test_a_large_cell_cuts_back_where_its_multigrid_fails_once(tmp_path, monkeypatch):
    (tmp_path / "cell.toml").write_text(BEADS.format(bulk=900))
    monkeypatch.setitem(solvers.DIRECT_LIMIT, 3, 0)
    monkeypatch.setattr(solvers, "_TINY", 0)
    calls, solve = count(), mixed.Mixed.solve

    def failing(solver, *given):
        solution, solved = solve(solver, *given)
        return solution, solved and next(calls) not in (20, 21)

    monkeypatch.setattr(mixed.Mixed, "solve", failing)
    summary = duhem.rve(tmp_path / "cell.toml", tmp_path / "data.h5", paths=1)
    assert summary["cutbacks"] > 0
    assert next(calls) > 30


def test_multigrid_that_keeps_failing_gives_way_to_factors(tmp_path, monkeypatch):
    (tmp_path / "cell.toml").write_text(BEADS.format(bulk=900))
    expected = duhem.rve(tmp_path / "cell.toml", tmp_path / "a.h5", paths=1, steps=3)
    monkeypatch.setitem(solvers.DIRECT_LIMIT, 3, 0)
    monkeypatch.setattr(solvers, "_TINY", 0)
    calls, solve = Counter(), mixed.Mixed.solve

    def failing(solver, *given):
        """Each stiffness, which is that at rest or that of a path, is solved only twice."""
        calls[solver._of] += 1
        solution, solved = solve(solver, *given)
        return solution, solved and calls[solver._of] <= 2

    monkeypatch.setattr(mixed.Mixed, "solve", failing)
    found = duhem.rve(tmp_path / "cell.toml", tmp_path / "b.h5", paths=1, steps=3)
    assert found["cutbacks"] > expected["cutbacks"]
    np.testing.assert_allclose(found["stiffness"], expected["stiffness"], 0, 0.1)


def test_an_indefinite_stiffness_gets_no_wild_guess():
    of = SimpleNamespace(comm=MPI.COMM_SELF, size=3, version=0, multiply=lambda v: v * [1, -1, 2])
    recycler, load = Recycler(of, 2), np.array([1.0, 0, 0])
    recycler.guess(load)
    recycler.add(np.array([1, 0.9999, 0]))
    np.testing.assert_array_equal(recycler.guess(load), [0 * load, load])
    recycler.add(load)
    np.testing.assert_allclose(recycler.guess(load), [load, 0 * load], atol=1e-9)


def test_earlier_solutions_do_not_slow_newton_down_in_a_rubber(tmp_path, monkeypatch):
    (tmp_path / "cell.toml").write_text(BEADS.format(bulk=900))
    plain = duhem.rve(tmp_path / "cell.toml", tmp_path / "a.h5", loading="multiaxial")
    monkeypatch.setattr(solvers, "_TINY", 0)
    recycled = duhem.rve(tmp_path / "cell.toml", tmp_path / "b.h5", loading="multiaxial")
    assert recycled["iterations"] <= plain["iterations"]


@pytest.mark.slow
def test_a_split_cell_under_pressure_gives_the_same_stress_with_pressures_as_unknowns(tmp_path):
    """A load on the faces makes every increment check its stability."""
    case = BEADS.format(bulk=900).split("loading")[0] + "solver.ranks_per_path = 2\n"
    case += "loading.steps = 4\n[[history]]\ntime = [1]\nF11 = 0.99\nP22 = -20\nP33 = -20"
    (tmp_path / "cell.toml").write_text(case)
    script = """
import duhem
from duhem.fem.linear import solvers
solvers.DIRECT_LIMIT[3] = 0
solvers.LinearSolver._give_way = None
assert duhem.rve("cell.toml", "two.h5")["teams"] == 1
"""
    done = mpiexec(2, sys.executable, "-c", script, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    duhem.rve(tmp_path / "cell.toml", tmp_path / "one.h5")
    one, two = (duhem.read_dataset(tmp_path / f"{name}.h5") for name in ("one", "two"))
    np.testing.assert_allclose(two.S, one.S, 0, 2e-4)
    np.testing.assert_allclose(two.F, one.F, 0, 1e-5)


@pytest.mark.parametrize("meant", [1, 2, 8])
def test_parts_are_equal_compact_and_have_each_cell_and_facet_once(tmp_path, meant):
    file = read_mesh(block(tmp_path / "m.msh", rectangle(0, 1, 100), (6, 6, 6), depth=1))
    top = next(group for group in file.groups if group.name == "top")
    values = {"first": file.cells[:, 0]}, {"x": file.points[:, 0]}
    ConvertedMesh.of(file, meant, [top], *values).save(tmp_path / "m.h5")
    parts = [ConvertedMesh.load(tmp_path / "m.h5").part(rank, 8, file.path) for rank in range(8)]
    assert sorted(np.concatenate([part.cells for part in parts])) == list(range(216))
    # Long cells must not make the parts slabs.
    assert {(len(part.cells), len(part.nodes)) for part in parts} == {(27, 64)}
    for part in parts:
        whole = file.points[file.cells[part.cells]]
        np.testing.assert_array_equal(part.file.points[part.file.cells], whole)
        np.testing.assert_array_equal(part.values["first"], part.nodes[part.file.cells[:, 0]])
        np.testing.assert_array_equal(part.values["x"], part.file.points[:, 0])
    groups = [group for part in parts for group in part.file.groups if len(group.vertices)]
    assert [(group.name, len(group.vertices)) for group in groups] == [("top", 9)] * 4


@pytest.mark.parametrize(
    ("groups", "file", "env"),
    [
        ("0::/slurm/job/step", "slurm/job/memory.max", {}),
        ("3:cpu:/\n4:memory:/job", "memory/job/memory.limit_in_bytes", {}),
        ("0::/", None, {"SLURM_MEM_PER_NODE": "4096"}),
        ("0::/", None, {"SLURM_MEM_PER_CPU": "1024", "SLURM_CPUS_ON_NODE": "4"}),
    ],
)
def test_the_free_memory_is_within_the_job_s_limit(tmp_path, monkeypatch, groups, file, env):
    (tmp_path / "cgroup").write_text(groups)
    (tmp_path / "memory.max").write_text("max\n")
    if file:
        (tmp_path / file).parent.mkdir(parents=True)
        (tmp_path / file).write_text(f"{2**32}\n")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_MOUNT", tmp_path)
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    assert memory._job_limit() == 2**32
    assert memory.Resources.of(MPI.COMM_SELF).memory < 2**32
