"""Rigid tools against closed forms, and the iterations that they take."""

import json

import numpy as np
import pytest
from fem_support import (
    ELASTIC,
    STEEL,
    bent,
    block,
    head,
    hold,
    last_row,
    probe,
    rectangle,
    run_case,
    table,
)

from duhem import WorkError

E, NU = 200e3, 0.3
SYMMETRY = hold(("{ x = 0 }", "x"), ("{ y = 0 }", "y"))
RANKS = pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.slow)])


def roller(on, name, centre, radius, **moves):
    axis = ", axis = [0, 0, 1]" * (len(centre) == 3)
    shape = f"{{ centre = {centre}, radius = {radius}{axis} }}"
    return table("contact", on, name, cylinder=shape, **moves)


@RANKS
def test_hertzs_sphere(tmp_path, ranks):
    bent(
        tmp_path / "m.msh",
        (40, 30),
        lambda x, y, z: (np.sinh(9 * x) / 40, -np.sinh(9 - 9 * y) / 40, z),
    )
    tool = table(
        "contact", "{ y = 0 }", "ball", sphere="{ centre = [0, 10], radius = 10 }", y=-0.002
    )
    row = last_row(
        tmp_path,
        "order = 2\n" + head("axisymmetric", ELASTIC, 2) + hold(('"bottom"', "xy")) + tool,
        ranks,
    )
    assert -row["ball.force_y"] == pytest.approx(
        4 / 3 * E / (1 - NU**2) * 10**0.5 * 0.002**1.5, rel=0.03
    )


def test_a_platen_squeezes_a_block_without_friction_and_lets_go(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 1, 1), (2, 4, 2), depth=1, shake=0.05)
    plane, path = "{ at = [0, 1.01, 0], normal = [0, -1, 0] }", [[1, -0.06], [2, 0]]
    text = head("3d", STEEL, 12) + SYMMETRY + hold(("{ z = 0 }", "z")) + probe("top", 1, 1, 1)
    history = run_case(tmp_path, text + table("contact", '"top"', "platen", plane=plane, y=path))[1]
    strain, force = -np.log(0.95), history["platen.force_y"]
    assert force.min() == pytest.approx(-(250 + 2000 * strain) / (1 + 2000 / E) / 0.95, rel=1e-3)
    assert force.iloc[[0, -1]].to_list() == pytest.approx([0, 0], abs=1e-6)
    assert history["top.u_y"].iloc[-1] == pytest.approx(-0.05 + 350 / E, rel=0.01)


@RANKS
@pytest.mark.parametrize("moving", ["roller", "root"])
def test_a_roller_that_a_step_puts_deep_in_a_cantilever_bends_it_at_once(tmp_path, ranks, moving):
    block(tmp_path / "m.msh", rectangle(0, 10, 1), (60, 4, 4), depth=1)
    tool, root = (-0.05, 0) if moving == "roller" else (0, 0.05)
    row = last_row(
        tmp_path,
        'solver.method = "multigrid"\n'
        + head("3d", ELASTIC, 1)
        + table("displacement", '"left"', "root", x=0, y=root, z=0)
        + roller('"top"', "roller", [9, 1.5, 0], 0.5, y=tool),
        ranks,
    )
    assert row["root.force_y"] == pytest.approx(3 * E / 12 * 0.05 / 9**3, rel=0.02)
    assert row["roller.force_y"] == pytest.approx(-row["root.force_y"], rel=1e-3)
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert summary["cutbacks"] == 0
    assert summary["iterations"] <= 6


def test_a_roller_slides_along_a_layer_with_a_steady_force_and_no_drag(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 10, 1), (100, 6))
    tool = roller('"top"', "roller", [4, 2], 1, y=[[1, -0.1]], x=[[1, 0], [5, 2]])
    text = head("plane-strain", ELASTIC, 5) + hold(('"bottom"', "xy")) + tool
    summary, history = run_case(tmp_path, text)
    force = history["roller.force_y"]
    assert force.to_list() == pytest.approx([force[0]] * 5, rel=1e-4)
    assert history["roller.force_x"].abs().max() < -1e-4 * force[0]
    assert summary["iterations"] <= 150


def test_a_sheet_that_is_bent_over_a_die_carries_its_plastic_moment(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 30, 1), (60, 4))
    summary, history = run_case(
        tmp_path,
        head("plane-strain", STEEL.replace("2000", "20"), 2)
        + hold(('"left"', "x"), ("{ x = 0, y = 1 }", "y"))
        + roller('"bottom"', "die", [16, -4], 4, y=0.6),
    )
    assert history["die.force_y"].iloc[-1] == pytest.approx(2 / np.sqrt(3) * 250 / 4 / 16, rel=0.04)
    assert summary["increments"] <= 20


@RANKS
@pytest.mark.parametrize("path", [-0.55, -0.8, -2.5, [[0, -0.8], [1, -0.9]]], ids=str)
def test_a_roller_stays_on_its_side_of_a_beam_however_far_a_step_takes_it(tmp_path, ranks, path):
    block(tmp_path / "m.msh", rectangle(0, 40, 1), (160, 3))
    tool = roller('"top"', "roller", [38, 1.5], 0.5, y=path)
    text = head("plane-strain", ELASTIC, 1) + hold(('"left"', "xy")) + tool
    row = last_row(tmp_path, text, ranks)
    stiffness = 3 * E / (1 - NU**2) / 12 / 38**3
    assert row["roller.force_y"] == pytest.approx(stiffness * row["roller.u_y"], rel=0.02)


def test_a_roller_that_one_step_takes_right_past_a_block_leaves_it_flattened(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 1, 1), (8, 8))
    text = hold(('"bottom"', "xy")) + probe("top", 0.5, 1)
    text += roller('"top"', "roller", [-4, 20.97], 20, x=9)
    soft = STEEL.replace("250", "25")
    sinks = [
        run_case(tmp_path, head("plane-strain", soft, steps) + "accuracy = 0\n" + text)
        for steps in (1, 90)
    ]
    rough, fine = (history["top.u_y"].iloc[-1] for _, history in sinks)
    assert fine == pytest.approx(-0.03, rel=0.1)
    assert rough == pytest.approx(fine, rel=0.2)


@pytest.mark.parametrize("steps", [1, 7])
@pytest.mark.parametrize("cells", [(10, 2), (10, 2, 1)], ids=["plane", "solid"])
def test_a_tool_that_would_slip_between_the_points_of_a_surface_is_refused(tmp_path, cells, steps):
    solid = len(cells) == 3
    block(tmp_path / "m.msh", rectangle(0, 10, 1), cells, depth=solid)
    ball = f"{{ centre = {[8.5, 2, 0.5][: len(cells)]}, radius = 0.1 }}"
    text = head("3d" if solid else "plane-strain", ELASTIC, steps)
    text += hold(('"left"', "xyz"[: len(cells)]))
    text += table("contact", '"top"', "pin", y=-1.5, **{"sphere" if solid else "cylinder": ball})
    with pytest.raises(WorkError, match=r'"pin" is too small for the cells at \(8\..*Refine'):
        run_case(tmp_path, text)


@pytest.mark.parametrize("by", ["roller", "traction"])
def test_a_body_waits_at_rest_until_its_load_arrives(tmp_path, by):
    block(tmp_path / "m.msh", rectangle(0, 40, 1), (80, 2))
    stiffness = 3 * E / (1 - NU**2) / 12 / 39**3
    load = roller('"top"', "load", [39, 4], 2, y=-1.5)
    if by == "traction":
        stiffness *= (39 / 40) ** 3
        load = table("traction", '"right"', "load", y=[[0.5, 0], [1, -0.5 * stiffness]])
    text = head("plane-strain", ELASTIC, 20) + hold(('"left"', "xy")) + probe("tip", 40, 1)
    summary, history = run_case(tmp_path, text + load)
    assert history["tip.u_y"][:10].abs().max() < 1e-10
    assert history["load.force_y"].iloc[-1] == pytest.approx(-0.5 * stiffness, rel=0.01)
    assert history["tip.u_y"].iloc[-1] == pytest.approx(-0.5, rel=0.05)
    assert summary["cutbacks"] <= 2
