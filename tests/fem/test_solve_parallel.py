"""Structural solves on several ranks, and what happens when a step fails."""

import json
import sys

import meshio
import numpy as np
import pandas as pd
import pytest
from fem_support import STEEL, block, hold, rectangle, run_case
from support import mpiexec

import duhem

BAR = f"""mesh = "m.msh"
[materials.all]
{STEEL}[time]
steps = 4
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

SOLVE = """
import json, pathlib, duhem
from mpi4py import MPI
rank = MPI.COMM_WORLD.rank
try:
    result = duhem.solve("case.toml", "many")
except (duhem.InputError, duhem.WorkError) as error:
    result = repr(error)
pathlib.Path(f"rank{rank}.json").write_text(json.dumps(result))
"""

PATCH = """
import dataclasses, numpy as np, duhem
from mpi4py import MPI
runtime = type(duhem.law("saint-venant", young=1, poisson=0))
update = runtime.update
def patched(self, F, state, dt):
    step = update(self, F, state, dt)
    return dataclasses.replace(step, {change}) if MPI.COMM_WORLD.rank == 1 else step
runtime.update = patched
"""


def solve_on(ranks, folder, text, change=None):
    """The summary or error that all ranks got. `change` alters the steps of rank 1's material."""
    (folder / "case.toml").write_text(text)
    script = (PATCH.format(change=change) if change else "") + SOLVE
    done = mpiexec(ranks, sys.executable, "-c", script, cwd=folder, timeout=60)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    first, *others = (json.loads((folder / f"rank{n}.json").read_text()) for n in range(ranks))
    assert all(other == first for other in others)
    return first


@pytest.fixture
def bar(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 1, 8), (2, 12, 2), depth=1)
    return tmp_path


@pytest.mark.parametrize(("ranks", "simplices"), [(2, False), (3, True)])
def test_ranks_agree_with_one_though_some_hold_no_cell_of_a_region(tmp_path, ranks, simplices):
    block(tmp_path / "m.msh", rectangle(0, 1, 8), (2, 8, 1), depth=1, simplices=simplices)
    mesh = meshio.gmsh.read(tmp_path / "m.msh")
    mesh.cell_data["gmsh:physical"][-1][0] = 9
    meshio.write(tmp_path / "m.msh", mesh, "gmsh22")
    text = BAR + '[materials.9]\nlaw = "neo-hooke"\nyoung = 5e4\npoisson = 0.4\n'
    _, one = run_case(tmp_path, text)
    assert solve_on(ranks, tmp_path, text)["ranks"] == ranks
    np.testing.assert_allclose(pd.read_csv(tmp_path / "many/history.csv"), one, 1e-6, 1e-9)
    a, b = (meshio.read(tmp_path / name / "fields/step-000004.vtu") for name in ("out", "many"))
    np.testing.assert_allclose(b.point_data["displacement"], a.point_data["displacement"], 0, 1e-9)
    for name, (values,) in a.cell_data.items():
        np.testing.assert_allclose(b.cell_data[name][0], values, atol=1e-5)
    assert a.cell_data["dissipation"][0].max() > 0
    assert list(a.cell_data["material"][0]).count(2) == 1


def test_a_rank_may_have_no_cell_at_all(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 1, 8), (1, 1, 1), depth=1)
    one, _ = run_case(tmp_path, BAR)
    assert solve_on(2, tmp_path, BAR)["final"] == pytest.approx(one["final"])


@pytest.mark.parametrize(
    "change",
    [
        "converged=step.converged & (dt < 0.1)",
        "tangent=step.tangent * (1 if dt < 0.1 else np.nan)",
        "tangent=step.tangent * (1 if dt < 0.1 else 0)",
    ],
)
def test_a_failure_on_one_rank_cuts_the_step_back_on_all(bar, change):
    _, fine = run_case(bar, BAR.replace("steps = 4", "steps = 16"))
    assert solve_on(2, bar, BAR, change)["cutbacks"] >= 2
    np.testing.assert_allclose(pd.read_csv(bar / "many/history.csv"), fine[3::4], 1e-6, 1e-9)


def test_points_outside_the_training_range_are_marked_and_counted(bar):
    summary = solve_on(2, bar, BAR, "range_ratio=np.full(len(F), 2.0)")
    marks = meshio.read(bar / "many/fields/step-000004.vtu").cell_data["out_of_range"][0]
    assert summary["range_ratio"] == 2
    assert 0.3 < summary["out_of_range"] < 0.7
    assert marks.mean() == pytest.approx(summary["out_of_range"])


def test_a_conflict_that_one_rank_sees_stops_all(bar):
    corner = "[[displacement]]\non = { x = 0, y = 0, z = 0 }\nx = 1\n"
    assert "give different x at (0, 0, 0)" in solve_on(2, bar, BAR + corner)


def test_a_load_past_collapse_fails_and_keeps_the_steps_before_it(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 1, 1), (2, 2))
    # Without hardening, a plane-strain strip bears 2/√3 × 250 = 289.
    text = (
        f'mesh = "m.msh"\nkind = "plane-strain"\n[materials.all]\n{STEEL.replace("2000", "0")}'
        + hold(('"left"', "x"), ('"bottom"', "y"))
        + '[[traction]]\non = "top"\ny = 400\n[time]\nsteps = 4\n'
    )
    with pytest.raises(duhem.WorkError, match=r"step 3, to time 0\.75, failed"):
        run_case(tmp_path, text)
    forces = pd.read_csv(tmp_path / "out/history.csv")["bottom.force_y"]
    assert list(forces) == pytest.approx([-100, -200])
    assert json.loads((tmp_path / "out/summary.json").read_text())["converged"] is False
    assert "WorkError" in solve_on(2, tmp_path, text)
