"""A material that softens never gives an answer that the mesh chose, unless it is told to."""

import json

import numpy as np
import pandas as pd
import pytest
import ufl
from cell_support import generate, history, write_case
from dolfinx import fem, mesh
from fem_support import block, head, hold, rectangle, run_case, table
from mpi4py import MPI
from support import duhem_cli

import duhem
from duhem.fem.plugin import MaterialProblem, QuadratureMaterial

LAW = {"young": 200e3, "poisson": 0.3, "yield_stress": 250.0}
LAW |= {"saturation": -100.0, "saturation_rate": 10.0}
TEXT = 'law = "chaboche"\n' + "".join(f"{key} = {value}\n" for key, value in LAW.items())


def strip(folder, cells, more=""):
    block(folder / "m.msh", [(0, 0), (4, 0), (4, 0.98), (0, 1)], cells)
    pulled = table("displacement", '"right"', x=0.08)
    return head("plane-strain", TEXT, 20) + more + hold(('"left"', "x"), ('"bottom"', "y")) + pulled


@pytest.mark.slow
def test_a_solve_stops_at_the_same_load_on_any_mesh_and_number_of_ranks(tmp_path):
    forces = []
    for ranks, cells in (1, (8, 2)), (2, (24, 6)):
        (folder := tmp_path / str(ranks)).mkdir()
        (folder / "case.toml").write_text(strip(folder, cells))
        done = duhem_cli("solve", folder / "case.toml", "-o", folder / "out", ranks=ranks)
        assert done.returncode == 1
        assert "would depend on the mesh" in done.stderr
        (summary,) = folder.glob("out*/**/summary.json")
        assert not json.loads(summary.read_text())["converged"]
        forces.append(pd.read_csv(summary.with_name("history.csv"))["grip.force_x"].max())
    np.testing.assert_allclose(forces, 0.98 * 250 * 2 / 3**0.5, rtol=0.02)


def test_one_cell_goes_on_and_so_does_a_mesh_that_is_told_to(tmp_path):
    for cells, more in ((1, 1), ""), ((4, 1), '[solver]\nlocalisation = "continue"\n'):
        summary, rows = run_case(tmp_path, strip(tmp_path, cells, more))
        assert summary["converged"]
        assert rows["grip.force_x"].iloc[-1] < 0.95 * rows["grip.force_x"].max()


def test_cyclic_softening_under_a_back_stress_that_outgrows_it_is_no_cause_to_stop(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 2, 1), (2, 1))
    cycles = [[time + 1, 0.01 * (-1) ** time] for time in range(9)]
    case = head("plane-strain", TEXT + "backstresses = [[20e3, 100]]\n", 9)
    case += hold(('"left"', "x"), ('"bottom"', "y")) + table("displacement", '"right"', x=cycles)
    peaks = run_case(tmp_path, case)[1]["grip.force_x"].abs().to_numpy()
    assert peaks[-1] < 0.93 * peaks[-8]


def test_an_rve_stops_too(tmp_path):
    shear = history([1], [[[0, 0.04, 0], [0, 0, 0], [0, 0, 0]]]) + "[loading]\nsteps = 10\n"
    phases = [{"law": "chaboche"} | LAW, {"law": "neo-hooke", "young": 200e3, "poisson": 0.3}]
    case = write_case(tmp_path, np.arange(8).reshape(2, 2, 2) // 7, phases, shear)
    with pytest.raises(duhem.WorkError, match="would depend on the mesh"):
        generate(case, tmp_path)
    case = write_case(tmp_path, np.zeros((1, 1, 1), int), phases[:1], shear)
    stress = generate(case, tmp_path, "one.h5").S[:, 3]
    assert stress[-1] < 0.95 * stress.max()


def test_a_form_of_ones_own_stops_with_its_state_as_it_was():
    square = mesh.create_unit_square(MPI.COMM_SELF, 1, 1)
    V = fem.functionspace(square, ("Lagrange", 1, (2,)))
    u, v, shear = fem.Function(V), ufl.TestFunction(V), fem.Constant(square, 0.004)
    points, H = QuadratureMaterial(square, 1, duhem.law("chaboche", **LAW)), ufl.grad(u)
    F = ufl.as_matrix([[1 + H[0, 0], shear + H[0, 1], 0], [H[1, 0], 1 + H[1, 1], 0], [0, 0, 1]])
    residual = ufl.inner(points.stress, ufl.derivative(F, u, v)) * points.dx
    held = [fem.dirichletbc(np.zeros(2), np.arange(4, dtype=np.int32), V)]
    problem = MaterialProblem(points, F, residual, u, held)
    problem.solve(1.0)
    before, shear.value = points.state, 0.04
    with pytest.raises(duhem.WorkError, match="would depend on the mesh"):
        problem.solve(1.0)
    np.testing.assert_equal(points.state, before)
    MaterialProblem(points, F, residual, u, held, localisation="continue").solve(1.0)
    assert points.largest_strength_loss() > 0.05
