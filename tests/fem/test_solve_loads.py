"""Plane stress, weight, total forces and rotations, against closed forms."""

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

import duhem

E, NU = 200e3, 0.3
SYMMETRY = hold(("{ x = 0 }", "x"), ("{ y = 0 }", "y"))
RANKS = pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.slow)])


@RANKS
def test_kirschs_plate_in_plane_stress(tmp_path, ranks):
    def place(x, y, z):
        # Cells grow from a hole of radius 1 to a square of side 60.
        rim = np.array([np.cos(np.pi * y / 2), np.sin(np.pi * y / 2)])
        return *(rim * (60 / rim.max(axis=0)) ** x), z

    bent(tmp_path / "m.msh", (24, 12), place, order=2)
    row = last_row(
        tmp_path,
        "thickness = 2.5\n" + head("plane-stress", ELASTIC, 1) + SYMMETRY
        + table("traction", "{ x = 60 }", x=10)
        + "".join(probe(*each) for each in (("side", 1, 0), ("top", 0, 1), ("near", 0.01, 1))),
        ranks,
    )  # fmt: skip
    assert row[["side.u_x", "top.u_y"]].to_list() == pytest.approx([30 / E, -10 / E], rel=0.01)
    assert E * row["near.u_x"] / 0.01 == pytest.approx(3 * 10, rel=0.01)
    assert row["grip.force_x"] == pytest.approx(10 * 60 * 2.5)


@pytest.mark.parametrize("simplices", [False, True])
def test_a_sheet_thins_as_its_material_says(tmp_path, simplices):
    block(tmp_path / "m.msh", rectangle(0, 1, 1), (2, 2), simplices=simplices, shake=0.1)
    rubber = 'law = "neo-hooke"\nyoung = 3\npoisson = 0.4999\n'
    both = table("displacement", '"right"', x=2) + table("displacement", '"top"', "up", y=2)
    summary, history = run_case(tmp_path, head("plane-stress", rubber, 10) + SYMMETRY + both)
    assert history["grip.force_x"].iloc[-1] == pytest.approx(3 - 3.0**-5, rel=5e-3)
    assert summary["cutbacks"] == 0
    text = head("plane-stress", STEEL, 10) + SYMMETRY + table("displacement", '"right"', x=0.1)
    kirchhoff = (250 + 2000 * np.log(1.1)) / (1 + 2000 / E)
    assert run_case(tmp_path, text)[1]["grip.force_x"].iloc[-1] == pytest.approx(
        kirchhoff / 1.1, rel=1e-4
    )


@RANKS
@pytest.mark.parametrize("kind", ["3d", "axisymmetric"])
def test_a_bar_hangs_under_its_own_weight(tmp_path, kind, ranks):
    solid = kind == "3d"
    block(tmp_path / "m.msh", rectangle(0, 1, 40), (1, 20, 1), depth=1 if solid else None)
    row = last_row(
        tmp_path,
        head(kind, ELASTIC + "density = 7.85e-9\n", 1) + "[gravity]\ny = -9810\n"
        + hold(('"top"', "y"), *[("{ x = 0 }", "x"), ("{ z = 0 }", "z")] * solid)
        + probe("end", 0, 0, 0),
        ranks,
    )  # fmt: skip
    weight = 7.85e-9 * 9810 * 40
    assert row["end.u_y"] == pytest.approx(-weight * 40 / (2 * E), rel=0.01)
    assert row["top.force_y"] == pytest.approx(weight * (1 if solid else np.pi), rel=1e-4)
    assert row["gravity.force_y"] == pytest.approx(-row["top.force_y"], rel=1e-4)


@RANKS
@pytest.mark.parametrize("on", ['"right"', "{ x = 20, y = 1 }", "{ x = 20, y = 0.5, z = 0.5 }"])
def test_a_total_force_on_a_face_an_edge_or_a_point_bends_a_beam(tmp_path, on, ranks):
    block(tmp_path / "m.msh", rectangle(0, 20, 1), (20, 2, 2), depth=1)
    text = head("3d", ELASTIC.replace("0.3", "0"), 1) + hold(('"left"', "xyz"))
    row = last_row(tmp_path, text + table("force", on, y=-0.1) + probe("tip", 20, 0, 0), ranks)
    assert row["tip.u_y"] == pytest.approx(-0.1 * 20**3 * 4 / E, rel=5e-3)
    assert row[["grip.force_y", "left.force_y"]].to_list() == pytest.approx([-0.1, 0.1], rel=1e-5)


def test_a_force_on_a_face_is_a_uniform_traction(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 2, 1), (2, 3, 2), depth=3, growth=2, simplices=True)
    text = head("3d", ELASTIC, 1) + SYMMETRY + hold(("{ z = 0 }", "z")) + probe("a", 2, 1, 3)
    text += table("force", "{ x = 2 }", x=3) + probe("b", 2, 0.3, 1.1)
    row = run_case(tmp_path, text)[1].iloc[-1]
    assert row[["a.u_x", "b.u_x"]].to_list() == pytest.approx([2 / E] * 2, rel=1e-4)


@RANKS
def test_saint_venants_torsion_of_a_square_bar(tmp_path, ranks):
    block(tmp_path / "m.msh", rectangle(0, 30, 1), (20, 3, 3), depth=1)
    twist = table("rotation", '"right"', "twist", about=[30, 0.5, 0.5], axis=[2, 0, 0], angle=1)
    row = last_row(
        tmp_path, "order = 2\n" + head("3d", ELASTIC, 1) + hold(('"left"', "xyz")) + twist, ranks
    )
    assert row["twist.moment"] == pytest.approx(0.1406 * E / 2.6 * np.radians(1) / 30, rel=0.02)


def test_a_rotation_may_be_large_and_go_with_a_pull_along_its_axis(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 1, 1), (1, 1, 1), depth=1)
    text = (
        head("3d", ELASTIC, 12)
        + probe("corner", 1, 0, 1)
        + table("displacement", "{ z = 1 }", z=0.5)
    )
    turn = table("rotation", "{ z = 1 }", "twist", about=[0, 0, 0], axis=[0, 0, 1], angle=90)
    for _ in range(2):
        row = run_case(tmp_path, text + turn)[1].iloc[-1]
    assert row.filter(like="corner").to_list() == pytest.approx([-1, 1, 0.5], abs=1e-7)
    assert abs(row["twist.moment"]) < 1e-3


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("[gravity]\ny = -1\n", "needs its density"),
        (
            table("contact", '"top"', plane="{ at = [0, 2, 0], normal = [0, 1, 0] }"),
            "starts 1 inside",
        ),
        (table("contact", '"top"'), "one of plane, sphere and cylinder"),
        (table("contact", '"top"', cylinder="{ centre = [0, 3, 0], radius = 1 }"), "needs an axis"),
        (table("rotation", '"right"', about=[0, 0, 0], axis=[1, 0, 0], angle=5), "holds .* moves"),
        (table("rotation", '"right"', about=[0, 0, 0], axis=[0, 0, 0], angle=5), "cannot be zero"),
    ],
)
def test_a_load_that_makes_no_sense_is_refused(tmp_path, more, message):
    block(tmp_path / "m.msh", rectangle(0, 1, 1), (1, 1, 1), depth=1)
    with pytest.raises(duhem.InputError, match=message):
        run_case(tmp_path, head("3d", ELASTIC, 1) + SYMMETRY + hold(("{ z = 0 }", "z")) + more)
