"""Structural solves on several ranks, and what happens when a step fails."""

import contextlib
import json
import sys

import meshio
import numpy as np
import pandas as pd
import pytest
from fem_support import CUBIC, STEEL, block, hold, rectangle, run_case, stop
from support import mpiexec

import duhem

pytestmark = pytest.mark.slow

BAR = f"""mesh = "m.msh"
[materials.all]
{STEEL}[time]
steps = 4
accuracy = 0
{hold(('"bottom"', "xyz"))}
[[displacement]]
name = "grip"
on = "top"
y = [[0, 0], [0.75, 0.06], [1, 0.04]]
[[pressure]]
name = "side"
on = "right"
value = 2
[[probe]]
name = "middle"
at = [0.3, 4, 0.2]
"""
RUBBER = '[materials.9]\nlaw = "neo-hooke"\nyoung = 5e4\npoisson = 0.49\n'
TURNED = BAR.replace(STEEL, CUBIC + 'axes = "axes.npy"\n')
MULTIGRID = '[solver]\nmethod = "multigrid"\n'

SOLVE = """
import dataclasses, json, pathlib, sys, numpy as np, duhem
from mpi4py import MPI
from duhem.fem.elements import points
from duhem.material.compiled import Compiled
rank = MPI.COMM_WORLD.rank
runtime = type(duhem.law("saint-venant", young=1, poisson=0))
update = runtime.update
CHANGES = {
    "point": lambda step, dt: {"converged": step.converged & (dt < 0.1)},
    "nan": lambda step, dt: {"tangent": step.tangent * (1 if dt < 0.1 else np.nan)},
    "singular": lambda step, dt: {"tangent": step.tangent * (dt < 0.1)},
    "always": lambda step, dt: {"converged": step.converged & (dt == 0)},
    "outside": lambda step, dt: {"range_ratio": np.full(len(step.P), 2.0)},
}
def patched(self, F, state, dt, tangent=True):
    step = update(self, F, state, dt)
    change = CHANGES[name](step, dt) if rank == 1 and name in CHANGES else {}
    return dataclasses.replace(step, **change)
runtime.update = patched
results = {}
for name in sys.argv[1:]:
    # A call from C would pass by the patch.
    points.Compiled = () if rank == 1 and name in CHANGES else Compiled
    try:
        results[name] = duhem.solve(f"{name}.toml", name)
    except (duhem.InputError, duhem.WorkError) as error:
        results[name] = repr(error)
pathlib.Path(f"rank{rank}.json").write_text(json.dumps(results))
"""


def solve_on(ranks, folder, **cases):
    """Each case's summary or error, as all ranks got it. Some names spoil rank 1's material."""
    for name, text in cases.items():
        (folder / f"{name}.toml").write_text(text)
    done = mpiexec(ranks, sys.executable, "-c", SOLVE, *cases, cwd=folder)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    first, *others = (json.loads((folder / f"rank{n}.json").read_text()) for n in range(ranks))
    assert all(other == first for other in others)
    return first


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """The folder and the results of many cases on two ranks, which start only once."""
    folder = tmp_path_factory.mktemp("pair")
    block(folder / "m.msh", rectangle(0, 1, 8), (2, 8, 1), depth=1)
    block(folder / "one.msh", rectangle(0, 1, 8), (1, 1, 1), depth=1)
    np.save(folder / "axes.npy", np.random.default_rng(0).normal(size=(16, 2, 3)))
    return folder, solve_on(
        2,
        folder,
        **dict.fromkeys(["point", "nan", "singular", "always", "outside"], BAR),
        turned=TURNED,
        lone=BAR.replace("m.msh", "one.msh"),
        lone_multigrid=BAR.replace("m.msh", "one.msh") + MULTIGRID,
        conflict=BAR + "[[displacement]]\non = { x = 0, y = 0, z = 0 }\nx = 1\n",
        option=BAR + '[solver]\npetsc.pc_typ = "none"',
    )


@pytest.mark.parametrize(
    ("ranks", "simplices", "solver"),
    [(2, False, MULTIGRID), (3, True, ""), (4, False, "")],
    ids="234",
)
def test_ranks_agree_with_one_though_some_hold_no_cell_of_a_region(
    tmp_path, ranks, simplices, solver
):
    block(tmp_path / "m.msh", rectangle(0, 1, 8), (2, 8, 1), depth=1, simplices=simplices)
    mesh = meshio.gmsh.read(tmp_path / "m.msh")
    mesh.cell_data["gmsh:physical"][-1][0] = 9
    meshio.write(tmp_path / "m.msh", mesh, "gmsh22")
    text = BAR.replace("steps = 4\naccuracy = 0", "steps = 2") + RUBBER
    _, one = run_case(tmp_path, text)
    assert solve_on(ranks, tmp_path, many=text + solver)["many"]["ranks"] == ranks
    np.testing.assert_allclose(pd.read_csv(tmp_path / "many/history.csv"), one, 1e-6, 1e-7)
    a, b = (meshio.read(tmp_path / name / "fields/step-000002.vtu") for name in ("out", "many"))
    np.testing.assert_allclose(b.point_data["displacement"], a.point_data["displacement"], 0, 1e-8)
    for name, (values,) in a.cell_data.items():
        np.testing.assert_allclose(b.cell_data[name][0], values, atol=1e-4)
    assert a.cell_data["dissipation"][0].max() > 0
    assert list(a.cell_data["material"][0]).count(2) == 1


@pytest.mark.parametrize("name", ["lone", "lone_multigrid"])
def test_a_rank_may_have_no_cell_at_all(pair, name):
    folder, results = pair
    one, _ = run_case(folder, BAR.replace("m.msh", "one.msh"))
    assert results[name]["final"] == pytest.approx(one["final"], abs=1e-6)


def test_a_failure_on_one_rank_cuts_the_step_back_on_all(pair):
    folder, results = pair
    _, fine = run_case(folder, BAR.replace("steps = 4", "steps = 16"))
    for name in ("point", "nan", "singular"):
        assert results[name]["cutbacks"] >= 2
        # No increment may last 0.1, and they need not be equal.
        assert results[name]["increments"] > 10
        np.testing.assert_allclose(
            pd.read_csv(folder / name / "history.csv"), fine[3::4], 1e-2, 1e-9
        )


def test_points_outside_the_training_range_are_marked_and_counted(pair):
    folder, summary = pair[0], pair[1]["outside"]
    marks = meshio.read(folder / "outside/fields/step-000004.vtu").cell_data["out_of_range"][0]
    assert summary["range_ratio"] == summary["worst_points"][0]["range_ratio"] == 2
    assert 0.3 < summary["out_of_range"] < 0.7
    assert marks.mean() == pytest.approx(summary["out_of_range"])


def test_axes_follow_their_cells_to_the_ranks(pair):
    folder, results = pair
    assert results["turned"]["final"] == pytest.approx(
        run_case(folder, TURNED)[0]["final"], abs=1e-6
    )


def test_an_error_that_one_rank_sees_stops_all(pair):
    _, results = pair
    assert "give different x at (0, 0, 0)" in results["conflict"]
    assert "a material update failed, even in 1/4096" in results["always"]
    assert "no option 'pc_typ'" in results["option"]


def test_a_resumed_solve_reads_its_converted_mesh_on_any_number_of_ranks(tmp_path):
    script = """
import duhem
from duhem.fem.structure import conversion
del conversion.read_mesh
assert duhem.solve("case.toml", "again")["resumed_steps"] == 1
"""
    block(tmp_path / "m.msh", rectangle(0, 1, 8), (2, 8, 1), depth=1)
    np.save(tmp_path / "axes.npy", np.random.default_rng(0).normal(size=(16, 2, 3)))
    _, expected = run_case(tmp_path, TURNED)
    with contextlib.chdir(tmp_path), pytest.raises(duhem.WorkError, match="stop"):
        duhem.solve("case.toml", "again", progress=stop)
    done = mpiexec(3, sys.executable, "-c", script, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(pd.read_csv(tmp_path / "again/history.csv"), expected, 1e-6, 1e-6)
    assert not (tmp_path / "again/checkpoint").exists()
