"""Structural solves against closed forms and published benchmarks."""

from xml.etree import ElementTree

import meshio
import numpy as np
import pytest
from fem_support import COOK, SIMO, STEEL, block, head, hold, octant, probe, rectangle, run_case
from support import shared_data

from duhem.commands.solve import describe

NEO_HOOKE = 'law = "neo-hooke"\nyoung = {young}\npoisson = {poisson}\n'
SYMMETRY = hold(('"left"', "x"), ('"bottom"', "y"))


@pytest.mark.parametrize(
    ("simplices", "order", "serendipity"), [(0, 1, 0), (0, 2, 0), (0, 2, 1), (1, 1, 0), (1, 2, 0)]
)
@pytest.mark.parametrize("kind", ["3d", "plane-strain", "axisymmetric"])
def test_patch_of_distorted_cells_under_traction_and_follower_pressure(
    tmp_path, kind, simplices, order, serendipity
):
    # With Poisson's ratio zero, each nominal stress is E λ (λ² − 1)/2 of its own stretch.
    x, y = 0.9, 1.2
    z = x if kind == "axisymmetric" else 1.0
    nominal_x, nominal_y = (100 * s * (s**2 - 1) / 2 for s in (x, y))
    depth = 1.5 if kind == "3d" else None
    options = {"depth": depth, "simplices": simplices, "order": order, "shake": 0.1}
    block(tmp_path / "m.msh", rectangle(0, 2, 3), (3, 3, 2), serendipity=serendipity, **options)
    _, history = run_case(
        tmp_path,
        f"order = {order}\n"
        + head(kind, 'law = "saint-venant"\nyoung = 100\npoisson = 0\n', 2)
        + SYMMETRY
        + (hold(("{ z = 0 }", "z")) if depth else "")
        + f'[[traction]]\nname = "pull"\non = "top"\ny = {nominal_y}\n'
        + f"[[pressure]]\non = {{ x = 2 }}\nvalue = {-nominal_x / (y * z)}\n"
        + probe("inside", 1.23, 1.77, 0.4),
    )
    last, area = history.iloc[-1], {"3d": 3, "plane-strain": 2, "axisymmetric": 4 * np.pi}[kind]
    assert last["pull.force_y"] == pytest.approx(nominal_y * area)
    assert last["bottom.force_y"] == pytest.approx(-nominal_y * area)
    assert last["inside.u_x"] == pytest.approx((x - 1) * 1.23)
    assert last["inside.u_y"] == pytest.approx((y - 1) * 1.77)

    steps = list(ElementTree.parse(tmp_path / "out/fields.pvd").iter("DataSet"))
    assert [float(step.get("timestep")) for step in steps] == list(history["time"]) == [0.5, 1]
    grid = meshio.read(tmp_path / "out" / steps[-1].get("file"))
    expected = grid.points * [x - 1, y - 1, 0]
    np.testing.assert_allclose(grid.point_data["displacement"], expected, atol=1e-8)
    lateral = nominal_x / (y * z)
    stress = np.diag([lateral, nominal_y / (x * z), lateral if kind == "axisymmetric" else 0])
    von_mises = np.sqrt(((np.diag(stress) - np.roll(np.diag(stress), 1)) ** 2).sum() / 2)
    np.testing.assert_allclose(grid.cell_data["cauchy_stress"][0] - stress.ravel(), 0, atol=1e-6)
    np.testing.assert_allclose(grid.cell_data["von_mises"][0], von_mises)


@pytest.mark.parametrize(("metre", "pascal"), [(1e3, 1e-6), (1.0, 1.0), (1e-3, 1e3)])
def test_a_bar_yields_and_unloads_to_zero_force_in_any_units(tmp_path, metre, pascal):
    side, young, limit, slope = 1e-3 * metre, 2e11 * pascal, 2.5e8 * pascal, 2e9 * pascal
    material = f'law = "j2"\nyoung = {young}\npoisson = 0.3\nyield_stress = {limit}\n'
    block(tmp_path / "m.msh", rectangle(0, side, side), (2, 2, 2), depth=side)
    plastic = 0.02
    kirchhoff = limit + slope * plastic
    peak = kirchhoff / np.exp(plastic + kirchhoff / young)
    # The peak falls between two requested times, and the last step holds at zero.
    summary, history = run_case(
        tmp_path,
        head("3d", material + f"hardening = {slope}\n", 5)
        + SYMMETRY
        + hold(("{ z = 0 }", "z"))
        + f'[[traction]]\non = "top"\ny = [[0, 0], [0.5, {peak}], [0.8, 0]]\n'
        + probe("end", side, side, side),
    )
    assert summary["cutbacks"] == 0
    assert history["end.u_y"].iloc[-1] / side == pytest.approx(np.expm1(plastic), rel=1e-6)
    assert history["end.u_x"].iloc[-1] / side == pytest.approx(np.expm1(-plastic / 2), rel=1e-6)
    assert abs(history["bottom.force_y"].iloc[-1]) < 1e-8 * peak * side**2


def test_a_rigid_translation_converges_though_there_is_no_force(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 1, 1), (3, 3), shake=0.1)
    text = head("plane-strain", STEEL, 2) + '[[displacement]]\non = "left"\nx = 0.3\ny = 7\n'
    summary, history = run_case(tmp_path, text + probe("far", 1, 1))
    assert summary["cutbacks"] == 0
    assert list(history["far.u_y"]) == pytest.approx([3.5, 7])


def test_a_held_strain_relaxes_in_the_time_of_the_case(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 1, 1), (1, 1))
    material = 'law = "prony"\nbulk = 100\nshear = 1\nbranches = [[3, 2.0]]\n'
    _, history = run_case(
        tmp_path,
        head("plane-strain", material, 100)
        + "end = 4\n"
        + hold(('"bottom"', "xy"))
        + '[[displacement]]\non = "top"\nx = [[0, 0], [1e-6, 1e-4]]\ny = 0\n',
    )
    modulus = 1 + 3 * np.exp(-history["time"] / 2)
    np.testing.assert_allclose(history["top.force_x"], 1e-4 * modulus, rtol=0.01)


@pytest.mark.parametrize("simplices", [False, True])
def test_a_nearly_incompressible_tube_inflates_as_rivlin_says(tmp_path, simplices):
    inner, outer = 1.5, np.sqrt(2**2 + 1.5**2 - 1) / 2
    pressure = np.log(inner / outer) + (outer**-2 - inner**-2) / 2
    block(tmp_path / "m.msh", rectangle(1, 2, 0.2), (16, 2), simplices=simplices)
    summary, history = run_case(
        tmp_path,
        head("axisymmetric", NEO_HOOKE.format(young=2.9998, poisson=0.4999), 10)
        + hold(('"bottom"', "y"), ('"top"', "y"))
        + f'[[pressure]]\nname = "gas"\non = "left"\nvalue = {pressure}\n'
        + probe("bore", 1, 0.1),
    )
    assert history["bore.u_x"].iloc[-1] == pytest.approx(0.5, rel=3e-3)
    assert history["gas.force_x"].iloc[-1] == pytest.approx(pressure * 0.6 * np.pi, rel=3e-3)
    assert summary["order"] == (2 if simplices else 1)


@pytest.mark.parametrize("poisson", [0.3, 0.49999])
def test_a_thick_sphere_of_tetrahedra_swells_as_lame_says(tmp_path, poisson):
    octant(tmp_path / "m.msh", 0.4)
    _, history = run_case(
        tmp_path,
        head("3d", NEO_HOOKE.format(young=1, poisson=poisson), 1)
        + hold(*((f"{{ {axis} = 0 }}", axis) for axis in "xyz"))
        + '[[pressure]]\non = "bore"\nvalue = 1e-4\n'
        + probe("bore", 1, 0, 0),
    )
    # Plain quadratic tetrahedra give 4 % too little when nearly incompressible.
    assert history["bore.u_x"][0] == pytest.approx(1e-4 * (5 + 2 * poisson) / 7, rel=0.01)


@pytest.mark.parametrize("simplices", [False, True])
def test_a_thick_tube_collapses_at_its_limit_pressure(tmp_path, simplices):
    block(tmp_path / "m.msh", rectangle(1, 2, 0.2), (8, 1), simplices=simplices)
    _, history = run_case(
        tmp_path,
        head("axisymmetric", 'law = "j2"\nyoung = 2e7\npoisson = 0.3\nyield_stress = 250\n', 8)
        + hold(('"bottom"', "y"), ('"top"', "y"))
        + '[[displacement]]\non = "left"\nx = 3e-4\n',
    )
    pressure = history["left.force_x"].iloc[-1] / (2 * np.pi * 0.2)
    assert pressure == pytest.approx(2 / np.sqrt(3) * 250 * np.log(2), rel=2e-3)


def test_a_cantilever_curls_as_the_elastica(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 100, 1), (20, 1), order=2)
    _, history = run_case(
        tmp_path,
        head("plane-strain", 'law = "saint-venant"\nyoung = 1.2e6\npoisson = 0\n', 2)
        + hold(('"left"', "xy"))
        + '[[traction]]\non = "right"\ny = 100\n'
        + probe("tip", 100, 0.5),
    )
    # The elliptic integrals for P L²/EI = 5 and 10.
    expected = [(-38.763, 71.379), (-55.500, 81.061)]
    np.testing.assert_allclose(history[["tip.u_x", "tip.u_y"]], expected, rtol=0.01)


def test_a_held_stress_creeps_as_a_standard_solid(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 1, 1), (1, 1))
    material = 'law = "prony"\nbulk = 1e4\nshear = 1\nbranches = [[3, 2.0]]\n'
    _, history = run_case(
        tmp_path,
        head("axisymmetric", material, 40)
        + "end = 16\n"
        + hold(('"bottom"', "y"))
        + '[[traction]]\non = "top"\ny = [[0, 0], [1e-6, 3e-4]]\n'
        + probe("end", 1, 1),
    )
    compliance = 1 - 0.75 * np.exp(-history["time"] / 8)
    np.testing.assert_allclose(history["end.u_y"], 1e-4 * compliance, rtol=0.01)


def test_a_rubber_block_is_indented_alike_in_far_fewer_iterations(tmp_path, monkeypatch):
    block(tmp_path / "m.msh", rectangle(0, 1, 1), (4, 4, 4), depth=1)
    grid = meshio.gmsh.read(tmp_path / "m.msh")
    loaded = (np.abs(grid.points - [0.25, 1, 0.25]) < [0.3, 0.01, 0.3]).all(axis=1)
    meshio.write_points_cells(
        tmp_path / "m.vtu", grid.points, grid.cells[-1:], {"punch": 1 * loaded}
    )
    text = (
        head("3d", NEO_HOOKE.format(young=240.566, poisson=0.4999), 5).replace("msh", "vtu")
        + hold(*((f"{{ {axis} = 0 }}", axis) for axis in "xyz"), ("{ y = 1 }", "xz"))
        + '[[traction]]\nname = "punch"\non = "punch=1"\ny = -320\n'
        + probe("middle", 0, 1, 0)
    )
    mixed, history = run_case(tmp_path, text)
    assert history["punch.force_y"].iloc[-1] == pytest.approx(-80)
    assert history["middle.u_y"].iloc[-1] < -0.6
    monkeypatch.setattr("duhem.fem.elements.body._INCOMPRESSIBLE_CONTRAST", np.inf)
    plain, expected = run_case(tmp_path, text)
    np.testing.assert_allclose(history, expected, 1e-6, 1e-6)
    assert mixed["cutbacks"] == 0
    assert mixed["iterations"] < plain["iterations"] / 5


def test_the_public_abaqus_beam_bends_under_loads_on_its_node_sets(tmp_path):
    _, history = run_case(
        tmp_path,
        f'mesh = "{shared_data("meshes/beam.inp")}"\ntime.steps = 1\n[materials.body1]\n{STEEL}'
        + hold(('"support"', "xyz"))
        + '[[pressure]]\nname = "snow"\non = "top"\nvalue = 0.1\n'
        + probe("tip", 100, 5, 5),
    )
    last = history.iloc[-1]
    assert np.hypot(last["snow.force_y"], last["snow.force_z"]) == pytest.approx(100, rel=1e-4)
    sag = np.hypot(last["tip.u_y"], last["tip.u_z"])
    assert sag == pytest.approx(100**4 / (8 * 2e5 * 1e4 / 12), rel=0.02)


@pytest.mark.parametrize(("order", "serendipity"), [(1, 0), (2, 1)])
def test_node_sets_hold_and_load_the_nodes_that_the_solver_adds(tmp_path, order, serendipity):
    block(
        tmp_path / "m.msh",
        rectangle(0, 1, 1),
        (2, 2, 2),
        depth=1,
        order=order,
        serendipity=serendipity,
    )
    grid = meshio.gmsh.read(tmp_path / "m.msh")
    sets = {name: np.flatnonzero(grid.points[:, 1] == y) for name, y in (("Foot", 0), ("Head", 1))}
    meshio.write(tmp_path / "m.inp", meshio.Mesh(grid.points, grid.cells[-1:], point_sets=sets))
    case = "order = 2\n" + head("3d", STEEL, 1) + hold(('"bottom"', "xyz"))
    case += '[[traction]]\non = "top"\nx = 20\n' + probe("corner", 1, 1, 1)
    _, expected = run_case(tmp_path, case)
    for old, new in ("m.msh", "m.inp"), ("bottom", "foot"), ("top", "head"):
        case = case.replace(old, new)
    with (tmp_path / "m.inp").open("a") as deck:
        deck.write("*Boundary\nHead, 1, 3\n")
    summary, history = run_case(tmp_path, case)
    np.testing.assert_allclose(history, expected, 1e-9, 1e-9)
    assert "only the case counts: *BOUNDARY." in describe(summary)


def cook(folder, material, traction, height, steps, cells, **options):
    block(folder / "m.msh", COOK, (cells, cells), **options)
    summary, history = run_case(
        folder,
        head("plane-strain", material, steps)
        + hold(('"left"', "xy"))
        + f'[[traction]]\non = "right"\ny = {traction}\n'
        + probe("tip", 48, height),
    )
    return summary, history["tip.u_y"].iloc[-1]


@pytest.mark.parametrize(
    "mesh", [{"cells": 32}, {"cells": 16, "order": 2}, {"cells": 16, "simplices": True}]
)
def test_elastic_cooks_membrane(tmp_path, mesh):
    material = NEO_HOOKE.format(young=2.6 * 0.4225, poisson=0.3)
    assert cook(tmp_path, material, 0.0625, 52, 4, **mesh)[1] == pytest.approx(14.74, rel=3e-3)


@pytest.mark.parametrize(
    "mesh", [{"cells": 48}, {"cells": 16, "order": 2}, {"cells": 24, "simplices": True}]
)
def test_plastic_cooks_membrane_does_not_lock_and_newton_is_quadratic(tmp_path, mesh):
    summary, tip = cook(tmp_path, SIMO, 0.3125, 60, 20, **mesh)
    assert 0.99 * 6.97 < tip < 7.09
    # Once no point changes between elastic and plastic, the last iteration gains many digits.
    endings = [norms[-2:] for step in summary["steps"] for norms in step["residuals"]]
    assert np.median([last / before for before, last in endings]) < 1e-3


def necking(folder, cells, time="", **options):
    """How much radius Simo's bar loses."""
    corners = [(0, 0), (0.982 * 6.413, 0), (6.413, 26.667), (0, 26.667)]
    block(folder / "m.msh", corners, cells, **options)
    _, history = run_case(
        folder,
        head("axisymmetric", SIMO, 70)
        + time
        + hold(('"bottom"', "y"))
        + '[[displacement]]\non = "top"\ny = 7\n'
        + probe("neck", 0.982 * 6.413, 0),
    )
    return -history["neck.u_x"].iloc[-1]


def test_simos_bar_necks(tmp_path):
    assert necking(tmp_path, (10, 40)) == pytest.approx(3.74, rel=0.03)


def test_a_resolved_neck_has_no_hourglass_modes(tmp_path):
    # That of CalculiX 2.20, with its own plasticity on the same mesh of CAX8R, in 70 increments.
    neck = necking(tmp_path, (5, 12), "accuracy = 0\n", growth=1.3, order=2)
    assert neck == pytest.approx(4.086, rel=5e-3)
    grid = meshio.read(tmp_path / "out/fields/step-000070.vtu")
    # Each row of nodes bulges on the axis, and falls from there to the surface.
    heights = (grid.points + grid.point_data["displacement"])[:, 1]
    levels = grid.points[:, 1].round(4)
    for level in np.unique(levels)[1:5]:
        row = np.flatnonzero(levels == level)
        assert len(row) == 11
        assert np.diff(heights[row[np.argsort(grid.points[row, 0])]]).max() < 0.01


def test_a_coarse_beam_of_tetrahedra_bends_as_beam_theory_says(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 100, 10), (10, 1, 1), depth=10, simplices=True)
    _, history = run_case(
        tmp_path,
        head("3d", 'law = "saint-venant"\nyoung = 2e5\npoisson = 0.3\n', 1)
        + hold(('"left"', "xyz"))
        + '[[traction]]\non = "right"\ny = 1\n'
        + probe("tip", 100, 5, 5),
    )
    assert history["tip.u_y"][0] == pytest.approx(100 * 100**3 / (3 * 2e5 * 1e4 / 12), rel=0.03)
