"""The choice of the linear solver, and what Newton's method accepts from it."""

import numpy as np
import pytest
from fem_support import STEEL, block, hold, rectangle, run_case
from mpi4py import MPI

import duhem
from duhem.fem.linear import solvers
from duhem.fem.stepping.newton import Increment, Rejected, SolverCounts
from duhem.fem.stepping.problem import Evaluation

BENT = f"""mesh = "m.msh"
[materials.all]
{STEEL}[time]
steps = 2
{hold(('"bottom"', "xyz"))}
[[displacement]]
on = "top"
x = 0.03
"""
PRESSED = '[[pressure]]\non = "left"\nvalue = 3\n'


@pytest.fixture
def bar(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 1, 3), (4, 10, 4), depth=1)
    return tmp_path


@pytest.mark.parametrize("load", ["", PRESSED], ids=["symmetric", "unsymmetric"])
def test_size_picks_multigrid_which_agrees_with_factors_old_and_new(bar, monkeypatch, load):
    direct, expected = run_case(bar, BENT + load)
    assert direct["steps"][-1]["dissipation"] > 0
    assert (direct["solver"]["method"], direct["solver"]["symmetric"]) == ("direct", not load)
    # New factors need one iteration, in Newton's solves and in the estimate of each error.
    assert direct["solver"]["iterations"] <= direct["iterations"] + direct["increments"]

    monkeypatch.setitem(solvers.DIRECT_LIMIT, 3, 500)
    multigrid, found = run_case(bar, BENT + load)
    np.testing.assert_allclose(found, expected, 1e-7, 1e-6)
    assert multigrid["solver"]["method"] == "multigrid"
    assert multigrid["solver"]["iterations"] < 20 * multigrid["iterations"]

    monkeypatch.setattr(solvers, "_SMALL", 0)
    kept, found = run_case(bar, BENT + load + '[solver]\nmethod = "direct"')
    np.testing.assert_allclose(found, expected, 1e-7, 1e-6)
    assert kept["solver"]["method"] == "direct"
    assert kept["solver"]["iterations"] > kept["iterations"]


def test_multigrid_gives_way_to_factors_in_rubber(bar, monkeypatch):
    monkeypatch.setitem(solvers.DIRECT_LIMIT, 3, 500)
    summary, _ = run_case(
        bar, BENT.replace(STEEL, 'law = "neo-hooke"\nyoung = 3\npoisson = 0.499999\n')
    )
    assert (summary["solver"]["method"], summary["cutbacks"]) == ("direct", 0)


def test_kept_factors_cost_a_slender_beam_no_newton_iterations(tmp_path, monkeypatch):
    block(tmp_path / "m.msh", rectangle(0, 1, 100), (1, 20, 1), depth=1, order=2, simplices=True)
    text = BENT.replace(STEEL, 'law = "saint-venant"\nyoung = 1.2e6\npoisson = 0\n')
    text = text.replace('displacement]]\non = "top"\nx = 0.03', 'traction]]\non = "top"\nx = 50')
    exact, _ = run_case(tmp_path, text)
    monkeypatch.setattr(solvers, "_SMALL", 0)
    kept, _ = run_case(tmp_path, text)
    assert kept["solver"]["iterations"] > kept["iterations"]
    assert kept["iterations"] <= exact["iterations"] + 2


@pytest.mark.parametrize("own", ["", 'petsc = { pc_type = "gamg" }'], ids=["duhem's", "PETSc's"])
def test_multigrid_takes_the_increments_of_factors_on_a_slender_beam(tmp_path, own):
    block(tmp_path / "m.msh", rectangle(0, 1, 20), (4, 40, 3), depth=1)
    text = BENT.replace("0.03", "1.5").replace("steps = 2", "steps = 5") + "[solver]\n"
    direct, expected = run_case(tmp_path, text)
    multigrid, found = run_case(tmp_path, text + f'method = "multigrid"\n{own}')
    assert direct["steps"][-1]["dissipation"] > 0
    assert multigrid["increments"] == direct["increments"]
    np.testing.assert_allclose(found, expected, 1e-6, 1e-5)


@pytest.mark.slow
def test_a_wild_iterate_of_a_plate_is_cut_back_and_not_factorised(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 4, 180), (2, 30, 30), depth=180)
    text = BENT.replace("0.03", "14")
    _, expected = run_case(tmp_path, text + '[solver]\nmethod = "direct"')
    summary, found = run_case(tmp_path, text)
    assert summary["solver"]["method"] == "multigrid"
    assert summary["cutbacks"] > 0
    np.testing.assert_allclose(found["top.force_x"], expected["top.force_x"], 0.01)


def test_a_case_may_set_petsc_s_options(bar):
    text = BENT.replace("0.03", "0.001") + '[solver]\nmethod = "multigrid"\n'
    usual, expected = run_case(bar, text)
    plain, found = run_case(bar, text + 'petsc = { pc_type = "jacobi" }')
    np.testing.assert_allclose(found, expected, 1e-7, 1e-6)
    assert plain["solver"]["iterations"] > 3 * usual["solver"]["iterations"]
    for option, message in (
        ('pc_type = "jacoby"', "jacoby"),
        ('pc_typ = "jacobi"', "no option 'pc_typ'"),
    ):
        with pytest.raises(duhem.InputError, match=message):
            run_case(bar, text + f"petsc = {{ {option} }}")


class Spring:
    """x = load_factors, with a solver that gives only a fraction of each correction."""

    comm, length, unknowns = MPI.COMM_SELF, 1.0, np.arange(1)

    def __init__(self, fraction):
        self.fraction = fraction

    def constrain(self, x, load_factors):
        return x.copy()

    def evaluate(self, x, load_factors, dt):
        return Evaluation(x - load_factors, float(load_factors @ load_factors))

    def correction(self, residual, prescribed_change, shift):
        return -self.fraction * residual


@pytest.mark.parametrize("fraction", [0, 1e-15])
def test_a_correction_of_nothing_is_not_convergence(fraction):
    with pytest.raises(Rejected, match="made no progress"):
        Increment(Spring(fraction), np.ones(1), 1.0, 1e-9, 0.0, SolverCounts()).solve(np.zeros(1))
