"""Errors in time, and the times that a case means, against closed forms on one cell."""

import numpy as np
import pandas as pd
import pytest
from fem_support import ELASTIC, STEEL, block, head, hold, probe, rectangle, run_case, table

import duhem
from duhem.commands.solve import describe

NORTON = (
    'law = "perzyna"\nyoung = 200e3\npoisson = 0.3\nyield_stress = {}\nviscosity = 3000\n'
    "exponent = 5\n"
)
UNIAXIAL = hold(('"left"', "x"), ('"bottom"', "y"), ("{ z = 0 }", "z")) + probe("end", 1, 1, 1)


@pytest.fixture
def cube(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 1, 1), (1, 1, 1), depth=1)
    return tmp_path


def assert_within(found, expected, accuracy):
    np.testing.assert_allclose(found, expected, rtol=0, atol=accuracy * np.abs(expected).max())


def creep(rows, times, threshold):
    """The strain under a table of nominal stress, with the section's contraction."""
    fine = np.linspace(0, times[-1], 200_001)
    nominal, strain = np.interp(fine, *np.transpose(rows)), 0.0
    for _ in range(5):
        stress = nominal * np.exp(strain)
        rate = (np.maximum(stress - threshold, 0) / 3000) ** 5
        strain = stress / 200e3 + np.cumsum(rate) * fine[1]
    return np.expm1(np.interp(times, fine, strain))


@pytest.mark.parametrize(
    ("rows", "threshold", "steps"),
    [
        ([[180 * n, 250 * (n % 2)] for n in range(9)], 20, 8),
        ([[0, 0], [3600, 350]], 20, 1),
        # At each step of the way down, the stress is already too low for any flow.
        ([[0, 0], [10, 450], [1800, 450], [3600, 0]], 240, 2),
        ([[0, 300], [3600, 300]], 20, 20),
    ],
    ids=["cycles", "ramp", "hold and release", "at once"],
)
@pytest.mark.slow
def test_creep_is_within_one_per_cent_by_default(cube, rows, threshold, steps):
    text = (
        head("3d", NORTON.format(threshold), steps) + UNIAXIAL + table("traction", '"top"', y=rows)
    )
    _, history = run_case(cube, text)
    np.testing.assert_allclose(history["time"], np.linspace(0, rows[-1][0], steps + 1)[1:])
    assert_within(history["end.u_y"], creep(rows, history["time"].to_numpy(), threshold), 0.01)


@pytest.mark.parametrize("accuracy", [0.01, 0.002])
def test_relaxation_is_as_accurate_as_asked(cube, accuracy):
    text = head("3d", NORTON.format(20), 5) + f"end = 900\naccuracy = {accuracy}\n" + UNIAXIAL
    _, history = run_case(cube, text + table("displacement", '"top"', y=[[0, 0.003]]))
    start = 200e3 * np.log(1.003) - 20
    stress = 20 + (start**-4 + 4 * 200e3 * history["time"] / 3000**5) ** -0.25
    np.testing.assert_allclose(history["grip.force_y"], stress / 1.003, rtol=0, atol=accuracy * 600)


def turning(steps, more=""):
    """Perfectly plastic shear along x, and then along z."""
    x, z = [[1, 0.004], [2, 0.004]], [[1, 0], [2, 0.004]]
    text = head("3d", STEEL.replace("= 2000", "= 0"), steps) + more + hold(('"bottom"', "xyz"))
    return text + table("displacement", '"top"', x=x, y=0, z=z)


@pytest.mark.parametrize("steps", [2, 8])
def test_flow_that_turns_follows_krieg_s_solution(cube, steps):
    summary, history = run_case(cube, turning(steps))
    k = 250 / np.sqrt(3)
    angle = (history["time"][steps // 2 :] - 1) * 0.004 * 200e3 / 2.6 / k
    found = history[["grip.force_x", "grip.force_z"]][steps // 2 :].T
    assert_within(found, [k / np.cosh(angle), k * np.tanh(angle)], 0.01)
    assert summary["refinements"] > 0 == summary["cutbacks"]


def test_without_control_each_step_is_one_radial_return(cube):
    summary, history = run_case(cube, turning(2, "accuracy = 0\n"))
    k, trial = 250 / np.sqrt(3), 0.004 * 200e3 / 2.6
    assert history["grip.force_x"][1] == pytest.approx(k * k / np.hypot(k, trial), rel=5e-3)
    assert summary["increments"] == 2


def test_proportional_flow_is_not_refined(cube):
    text = head("3d", STEEL, 10) + UNIAXIAL + table("displacement", '"top"', y=0.05)
    assert run_case(cube, text)[0]["increments"] == 10


def test_a_run_that_refines_resumes_to_the_same_answer(cube, monkeypatch):
    def stop(fraction, status):
        if fraction > 0.7:
            raise duhem.WorkError("stop")

    whole, expected = run_case(cube, turning(8))
    monkeypatch.setattr("duhem.fem.structure.output.checkpoint._WAIT_FACTOR", 0)
    with pytest.raises(duhem.WorkError, match="stop"):
        duhem.solve(cube / "case.toml", cube / "again", progress=stop)
    resumed = duhem.solve(cube / "case.toml", cube / "again")
    assert (resumed["resumed_steps"], resumed["increments"]) == (6, whole["increments"])
    np.testing.assert_allclose(pd.read_csv(cube / "again/history.csv"), expected, 1e-9, 1e-9)


@pytest.mark.slow
def test_a_bar_that_creeps_to_rupture_stops_at_hoff_s_time(cube):
    text = head("3d", NORTON.format(1e-6), 4) + "end = 20e3\naccuracy = 0.05\n" + UNIAXIAL
    with pytest.raises(duhem.WorkError, match="No stable static path") as failure:
        run_case(cube, text + table("traction", '"top"', y=[[0, 400]]))
    time = float(str(failure.value).split("beyond time ")[1].split(",")[0])
    assert time == pytest.approx(1 / (5 * (400 / 3000) ** 5), rel=0.05)


def test_the_run_ends_with_its_tables_or_says_that_it_does_not(cube):
    load = UNIAXIAL + table("displacement", '"top"', y=[[60, 1e-3], [120, -2e-3]])
    summary, history = run_case(cube, head("3d", ELASTIC, 4) + load)
    assert list(history["grip.u_y"]) == pytest.approx([5e-4, 1e-3, -5e-4, -2e-3])
    assert summary["end"] == summary["tables_end"] == 120
    assert "tables" not in describe(summary)
    summary, history = run_case(cube, head("3d", ELASTIC, 4) + "end = 60\n" + load)
    assert history["time"].iloc[-1] == 60
    assert "stops at end = 60, and the load tables go on to time 120" in describe(summary)


@pytest.mark.parametrize("accuracy", [-0.01, 1, 1e-9])
def test_an_accuracy_that_is_no_share_is_refused(cube, accuracy):
    with pytest.raises(duhem.InputError, match=r"time\.accuracy.*0\.01 for 1 %"):
        run_case(cube, head("3d", ELASTIC, 1) + f"accuracy = {accuracy}\n" + UNIAXIAL)
