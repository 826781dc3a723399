"""Linear quadrilaterals and hexahedra that are long and thin, against beam and plate theory."""

import meshio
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

import duhem


@pytest.mark.parametrize("poisson", [0, 0.3, 0.4999])
@pytest.mark.parametrize(
    ("kind", "cells"), [("3d", (10, 1, 1)), ("3d", (10, 4, 4)), ("plane-strain", (10, 1))]
)
def test_a_cantilever_of_cells_ten_times_longer_than_it_is_deep(tmp_path, kind, cells, poisson):
    block(tmp_path / "m.msh", rectangle(0, 100, 1), cells, depth=1 if kind == "3d" else None)
    # The root is free to contract, as in beam theory.
    held = hold(('"left"', "x"), ("{ x = 0, y = 0 }", "y"))
    held += hold(("{ x = 0, y = 0, z = 0 }", "z"), ("{ x = 100, y = 0, z = 0 }", "z")) * (
        kind == "3d"
    )
    text = head(kind, ELASTIC.replace("0.3", str(poisson)), 1) + held
    _, history = run_case(
        tmp_path, text + table("traction", '"right"', y=0.01) + probe("tip", 100, 0.5, 0.5)
    )
    modulus = 200e3 / (1 if kind == "3d" else 1 - poisson**2)
    assert history["tip.u_y"][0] == pytest.approx(0.01 * 100**3 / (3 * modulus / 12), rel=0.01)


@pytest.mark.parametrize("skew", [0, 1.5])
@pytest.mark.parametrize("thickness", [1, 0.1])
def test_a_clamped_square_plate_of_one_layer(tmp_path, thickness, skew):
    def place(x, y, z):
        wave = skew * np.sin(2 * np.pi * x) * np.sin(2 * np.pi * y)
        return 50 * x + wave, 50 * y - wave, z

    bent(tmp_path / "m.msh", (12, 12, 1), place, depth=thickness)
    held = hold(('"left"', "xyz"), ('"bottom"', "xyz"), ('"right"', "x"), ('"top"', "y"))
    load = table("traction", f"{{ z = {thickness} }}", z=1e-4 * thickness**4)
    _, history = run_case(
        tmp_path, head("3d", ELASTIC, 1) + held + load + probe("middle", 50, 50, 0)
    )
    rigidity = 200e3 * thickness**3 / 12 / (1 - 0.3**2)
    expected = 0.001265 * 1e-4 * thickness**4 * 100**4 / rigidity
    assert history["middle.u_z"][0] == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(("taper", "order"), [(0, 1), (0.01, 1), (0.1, 2)])
def test_macneal_and_harder_s_trapezoids_become_quadratic_before_they_lock(tmp_path, taper, order):
    def place(x, y, z):
        inside = (x > 0.01) & (x < 0.99)
        return 6 * x + taper / 5 * (2 * y - 1) * np.cos(6 * np.pi * x) * inside, 0.2 * y, z

    bent(tmp_path / "m.msh", (6, 1), place)
    text = head("plane-strain", ELASTIC.replace("0.3", "0"), 1) + hold(('"left"', "xy"))
    text += table("traction", '"right"', y=5e-3) + probe("tip", 6, 0.1)
    summary, history = run_case(tmp_path, text)
    assert (summary["order"], summary["tapered"]) == (order, order == 2)
    assert history["tip.u_y"][0] == pytest.approx(1e-3 * 6**3 * 4 / 200e3 / 0.2**3, rel=0.03)


def test_a_simply_supported_round_plate_of_one_layer(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 100, 1), (10, 1))
    text = head("axisymmetric", ELASTIC, 1) + hold(("{ x = 100, y = 0 }", "y"))
    _, history = run_case(
        tmp_path, text + table("traction", '"top"', y=1e-5) + probe("middle", 0, 0)
    )
    expected = 5.3 / 1.3 * 1e-5 * 100**4 / (64 * 200e3 / 12 / 0.91)
    assert history["middle.u_y"][0] == pytest.approx(expected, rel=0.01)


def test_a_cantilever_of_linear_cells_curls_as_the_elastica(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 100, 1), (25, 1))
    text = head("plane-strain", 'law = "saint-venant"\nyoung = 1.2e6\npoisson = 0\n', 2)
    text += hold(('"left"', "xy")) + table("traction", '"right"', y=100) + probe("tip", 100, 0.5)
    expected = [(-38.763, 71.379), (-55.500, 81.061)]
    np.testing.assert_allclose(
        run_case(tmp_path, text)[1][["tip.u_x", "tip.u_y"]], expected, rtol=0.01
    )


def test_a_slender_beam_collapses_at_its_plastic_moment(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 200, 1), (40, 4, 1), depth=1)
    stiff = STEEL.replace("200e3", "200e5").replace("= 2000", "= 0")
    held = hold(('"left"', "x"), ("{ x = 0, y = 0.5 }", "y"), ("{ z = 0 }", "z"))
    push = table("displacement", "{ x = 200, y = 0.5 }", y=1.2)
    _, history = run_case(tmp_path, head("3d", stiff, 10) + held + push)
    # The hinge is the first cell, whose middle is 2.5 from the root.
    assert history["grip.force_y"].iloc[-1] == pytest.approx(250 / 4 / 197.5, rel=0.03)


def test_linear_cells_do_not_zigzag_in_a_resolved_neck(tmp_path):
    corners = [(0, 0), (0.982 * 6.413, 0), (6.413, 26.667), (0, 26.667)]
    block(tmp_path / "m.msh", corners, (10, 30), growth=1.12)
    text = head("axisymmetric", SIMO, 10) + hold(('"bottom"', "y"))
    text += table("displacement", '"top"', y=7) + probe("neck", 0.982 * 6.413, 0)
    summary, history = run_case(tmp_path, text)
    assert -history["neck.u_x"].iloc[-1] == pytest.approx(4.05, rel=0.015)
    assert not summary["bifurcations"]
    grid = meshio.read(tmp_path / "out/fields/step-000010.vtu")
    heights, levels = (
        (grid.points + grid.point_data["displacement"])[:, 1],
        grid.points[:, 1].round(4),
    )
    for level in np.unique(levels)[1:5]:
        row = np.flatnonzero(levels == level)
        assert len(row) == 11
        assert np.diff(heights[row[np.argsort(grid.points[row, 0])]]).max() < 0.01


PLATE = "*NODE\n1,0,0\n2,1,0\n3,1,1\n4,0,1\n*ELEMENT,TYPE=CPE4,ELSET=B\n1,1,2,3,4\n"


@pytest.mark.parametrize(
    ("section", "key", "thickness"), [("", "", 1), ("2.", "", 2), ("2.", 3, 3), ("", 0.5, 0.5)]
)
def test_the_thickness_is_the_case_s_or_else_the_deck_s(tmp_path, section, key, thickness):
    (tmp_path / "m.inp").write_text(f"{PLATE}*SOLID SECTION, ELSET=B, MATERIAL=M\n{section}\n")
    text = f"thickness = {key}\n" * bool(key) + head("plane-strain", ELASTIC, 1).replace(
        "msh", "inp"
    )
    text += hold(("{ x = 0 }", "x"), ("{ y = 0 }", "y")) + probe("end", 1, 1)
    _, history = run_case(tmp_path, text + table("pressure", "{ x = 1 }", value=-2))
    assert history["grip.force_x"][0] == pytest.approx(2 * thickness, rel=1e-4)
    assert history["end.u_x"][0] == pytest.approx(2 * 0.91 / 200e3, rel=1e-4)


def test_a_solid_has_no_thickness(tmp_path):
    with pytest.raises(duhem.InputError, match='thickness has no meaning for kind = "3d"'):
        run_case(tmp_path, "thickness = 2\n" + head("3d", ELASTIC, 1))
