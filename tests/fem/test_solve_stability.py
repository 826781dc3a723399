"""Buckling, snapping and necking: the stable path is followed, or the solve says where it ended."""

import json

import numpy as np
import pytest
from fem_support import (
    ELASTIC,
    SIMO,
    STEEL,
    bent,
    block,
    head,
    hold,
    probe,
    rectangle,
    run_case,
    table,
)
from scipy.optimize import brentq
from scipy.special import ellipe, ellipk
from support import duhem_cli

import duhem
from duhem.commands.solve import describe

MULTIGRID = '[solver]\nmethod = "multigrid"\n'
EULER = np.pi**2 * 200e3 / 12 / 30**2
"""Of a unit square column of length 30, whose ends cannot turn and one of which can sway."""


def column(folder, steps, load, solver=""):
    block(folder / "m.msh", rectangle(0, 30, 1), (30, 1, 1), depth=1)
    held = hold(('"left"', "xyz"))
    return head("3d", ELASTIC, steps) + held + load + probe("tip", 30, 0.5, 0.5) + solver


def elastica(ratio):
    """The sway and the shortening of a cantilever at this multiple of its buckling load."""
    m = brentq(lambda m: ellipk(m) - np.pi / 2 * np.sqrt(ratio), 0, 1 - 1e-12)
    return 60 * np.sqrt(m) / ellipk(m), 60 * (1 - ellipe(m) / ellipk(m))


@pytest.mark.parametrize(("steps", "solver"), [(5, ""), (5, MULTIGRID), (40, MULTIGRID), (400, "")])
@pytest.mark.slow
def test_a_perfect_column_buckles_at_euler_s_load_and_says_so(tmp_path, steps, solver):
    text = column(tmp_path, steps, table("displacement", '"right"', x=-1), solver)
    summary, history = run_case(tmp_path, text)
    (fork,) = summary["bifurcations"]
    assert fork["loads"] == {"grip.force_x": pytest.approx(-EULER, rel=0.007)}
    assert fork["at"][0] == pytest.approx(30)
    # Shortened by δ past that, it bears 1 + δ/2L times as much.
    assert history["grip.force_x"].iloc[-1] == pytest.approx(-EULER * (1 + 1 / 60), rel=0.007)
    assert "bifurcation at time 0.027" in describe(summary)


@pytest.mark.parametrize(("steps", "solver"), [(1, ""), (20, ""), (7, MULTIGRID)])
def test_a_column_under_a_force_buckles_towards_a_slight_side_load(tmp_path, steps, solver):
    load = table("traction", '"right"', x=-500, y=0.05)
    summary, history = run_case(tmp_path, column(tmp_path, steps, load, solver))
    sway, shortening = elastica(500 / (EULER / 4))
    found = history[["tip.u_x", "tip.u_y", "tip.u_z"]].iloc[-1]
    np.testing.assert_allclose(found, [-shortening, sway, 0], rtol=0.01, atol=1e-3)
    assert not summary["bifurcations"]


@pytest.mark.parametrize("solver", ["", MULTIGRID, '[solver]\npetsc.pc_type = "lu"\n'])
@pytest.mark.slow
def test_a_square_column_under_a_force_may_buckle_in_any_direction(tmp_path, solver):
    text = column(tmp_path, 5, table("traction", '"right"', x=-60), solver)
    summary, history = run_case(tmp_path, text)
    last = history.iloc[-1]
    found = np.hypot(last["tip.u_y"], last["tip.u_z"]), -last["tip.u_x"]
    np.testing.assert_allclose(found, elastica(60 / (EULER / 4)), rtol=0.015)
    assert summary["bifurcations"][0]["loads"]["grip.force_x"] == pytest.approx(
        -EULER / 4, rel=0.01
    )


@pytest.mark.parametrize("solver", ["", MULTIGRID])
@pytest.mark.slow
def test_two_ranks_find_the_buckling_load(tmp_path, solver):
    text = column(tmp_path, 5, table("displacement", '"right"', x=-1), solver)
    (tmp_path / "case.toml").write_text(text)
    done = duhem_cli("solve", "case.toml", "-o", "out", "--json", ranks=2, cwd=tmp_path)
    (fork,) = json.loads(done.stdout)["bifurcations"]
    assert fork["loads"]["grip.force_x"] == pytest.approx(-EULER, rel=0.007)


@pytest.mark.parametrize("solver", ["", MULTIGRID])
def test_a_ring_buckles_under_a_pressure_that_follows_it(tmp_path, solver):
    def quarter(x, y, z):
        return (39.5 + x) * np.cos(y * np.pi / 2), (39.5 + x) * np.sin(y * np.pi / 2), z

    bent(tmp_path / "m.msh", (1, 20), quarter, order=2)
    text = head("plane-strain", ELASTIC, 4) + hold(('"bottom"', "y"), ('"top"', "x"))
    summary, _ = run_case(tmp_path, text + table("pressure", '"right"', value=1) + solver)
    # A dead load would give 4 in place of 3.
    critical = 3 * 200e3 / (1 - 0.3**2) / 12 / 40**3
    assert summary["bifurcations"][0]["loads"]["grip.pressure"] == pytest.approx(critical, rel=0.02)


def test_a_follower_force_does_not_buckle_beck_s_column(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 30, 1), (30, 1))
    push = table("pressure", '"right"', value=15 * 200e3 / 0.91 / 12 / 30**2)
    text = head("plane-strain", ELASTIC, 5) + hold(('"left"', "xy")) + push + probe("tip", 30, 0.5)
    summary, history = run_case(tmp_path, text)
    assert not summary["bifurcations"]
    assert abs(history["tip.u_y"]).max() < 1e-6


def test_a_plastic_column_buckles_at_the_tangent_modulus_load(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 20, 1), (20, 2, 1), depth=2)
    text = head("3d", STEEL.replace("= 2000", "= 6e5"), 5)
    text += hold(('"left"', "x"), ("{ x = 0, y = 0.5 }", "y"), ("{ x = 0, z = 0 }", "z"))
    summary, _ = run_case(tmp_path, text + table("displacement", '"right"', x=-0.05))
    stress = -summary["bifurcations"][0]["loads"]["grip.force_x"] / 2
    assert stress == pytest.approx(np.pi**2 * 150e3 / 12 / 20**2, rel=0.02)


def test_a_stocky_column_buckles_about_its_weak_axis_as_it_yields(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 10, 1), (10, 2, 2), depth=1.5)
    text = head("3d", STEEL, 3) + probe("tip", 10, 0.5, 0.75)
    text += hold(('"left"', "x"), ("{ x = 0, y = 0.5 }", "y"), ("{ x = 0, z = 0.75 }", "z"))
    summary, history = run_case(tmp_path, text + table("displacement", '"right"', x=-0.05))
    assert summary["bifurcations"][0]["loads"]["grip.force_x"] == pytest.approx(-375, rel=3e-3)
    assert abs(history["tip.u_y"].iloc[-1]) > 0.3 > 100 * abs(history["tip.u_z"].iloc[-1])


@pytest.mark.parametrize(("steps", "force"), [(1, 300), (20, 30), (100, 300)])
def test_an_arch_under_a_force_stops_where_it_would_snap(tmp_path, steps, force):
    bent(tmp_path / "m.msh", (30, 2), lambda x, y, z: (50 * x, y + 4 * np.cos(np.pi * x / 2), z))
    held = hold(('"right"', "xy"), ('"left"', "x"))
    text = head("plane-strain", ELASTIC, 30) + held + table("displacement", '"left"', y=-3)
    limit = run_case(tmp_path, text)[1]["grip.force_y"].min()
    text = head("plane-strain", ELASTIC, steps) + held + table("traction", '"left"', y=-force)
    (tmp_path / "force.toml").write_text(text)
    with pytest.raises(duhem.WorkError, match=r"No stable static path .* grip.force_y = -9\.2"):
        duhem.solve(tmp_path / "force.toml", tmp_path / "force")
    summary = json.loads((tmp_path / "force/summary.json").read_text())
    assert summary["limit"]["loads"]["grip.force_y"] == pytest.approx(limit, rel=0.01)


def test_a_perfect_bar_necks_soon_after_considere_s_strain(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 3, 26.667), (3, 20))
    text = head("axisymmetric", SIMO, 20) + hold(('"bottom"', "y"))
    text += table("displacement", '"top"', y=5) + probe("a", 3, 0) + probe("b", 3, 26.667)
    summary, history = run_case(tmp_path, text)

    def flow(p):
        return 0.45 + 0.265 * (1 - np.exp(-16.93 * p)) + 0.12924 * p

    considere = brentq(lambda p: (flow(p + 1e-6) - flow(p)) / 1e-6 - flow(p), 0, 1)
    assert considere < np.log1p(5 * summary["bifurcations"][0]["time"] / 26.667) < 1.1 * considere
    least, most = sorted(-history[["a.u_x", "b.u_x"]].iloc[-1])
    assert most > 3 * least


def test_compressed_rubber_is_stable_until_biot_s_wrinkles(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 1, 0.5), (12, 12))
    rubber = 'law = "neo-hooke"\nyoung = 3\npoisson = 0.4999\n'
    text = head("plane-strain", rubber, 6) + hold(('"bottom"', "y"), ('"left"', "x"))
    summary, history = run_case(tmp_path, text + table("displacement", '"top"', y=-0.5 * 0.44))
    assert not summary["bifurcations"]
    assert history["grip.force_y"].iloc[-1] == pytest.approx(0.56 - 0.56**-3, rel=1e-3)


def test_multigrid_stays_quick_while_a_beam_bends_through_80_degrees(tmp_path):
    """With the groups of the straight beam, it takes over 30 iterations a solve."""
    block(tmp_path / "m.msh", rectangle(0, 30, 1), (60, 3, 3), depth=1)
    # This dead load has P L² / EI = 10, for which the elastica's tip sinks by 0.8106 L.
    load = table("traction", '"right"', y=10 * 200e3 / 12 / 30**2)
    text = head("3d", ELASTIC, 10) + hold(('"left"', "xyz")) + load + probe("tip", 30, 0.5, 0.5)
    summary, history = run_case(tmp_path, text + MULTIGRID)
    assert history["tip.u_y"].iloc[-1] == pytest.approx(0.8106 * 30, rel=0.01)
    assert summary["solver"]["iterations"] < 20 * summary["iterations"]
