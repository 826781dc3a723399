"""Meshes of several shapes of cell, and parts that are tied."""

import itertools

import gmsh
import meshio
import numpy as np
import pytest
from fem_support import (
    COOK,
    ELASTIC,
    SIMO,
    block,
    gmsh_session,
    head,
    hold,
    last_row,
    probe,
    rectangle,
    run_case,
    table,
)

import duhem

PULLED = hold(("{ x = 0 }", "x"), ("{ y = 0 }", "y")) + table("displacement", "{ x = 2 }", x=2e-6)
FLAT = hold(("{ z = 0 }", "z"))


def assert_uniform(folder):
    """The stress of `PULLED`, in every cell."""
    stress = meshio.read(max((folder / "out/fields").iterdir())).cell_data["cauchy_stress"][0]
    assert np.abs(stress - 0.2 * np.eye(1, 9)).max() < 0.2 * 2e-5


def every_shape(path, order, complete):
    """A box of hexahedra and wedges, beside one of pyramids and tetrahedra."""
    with gmsh_session():
        geo, mesh = gmsh.model.geo, gmsh.model.mesh
        points = [geo.addPoint(x, y, 0, 0.4) for x, y in rectangle(0, 1, 1)]
        sides = [geo.addLine(a, b) for a, b in itertools.pairwise([*points, points[0]])]
        face = geo.addPlaneSurface([geo.addCurveLoop(sides)])
        geo.mesh.setRecombine(2, face)
        layered = geo.extrude([(2, face)], 0, 0, 1, [2], recombine=True)
        geo.extrude([layered[3]], 1, 0, 0)
        geo.synchronize()
        gmsh.option.setNumber("Mesh.RecombinationAlgorithm", 0)
        gmsh.option.setNumber("Mesh.SecondOrderIncomplete", not complete)
        gmsh.model.addPhysicalGroup(3, [1], name="layered")
        gmsh.model.addPhysicalGroup(3, [2], name="free")
        gmsh.model.addPhysicalGroup(2, [layered[5][1]], name="start")
        mesh.generate(3)
        mesh.setOrder(order)
        assert len(mesh.getElementTypes(3)) == 4
        gmsh.write(str(path))


@pytest.mark.parametrize(
    ("name", "order", "complete"),
    [
        ("m.msh", 1, True),
        ("m.msh", 2, True),
        ("m.msh", 2, False),
        ("m.inp", 1, True),
        ("m.inp", 2, False),
        ("m.bdf", 1, True),
        ("m.bdf", 2, False),
    ],
)
def test_four_shapes_of_cell_pass_the_patch_test(tmp_path, name, order, complete):
    every_shape(tmp_path / name, order, complete)
    held = PULLED.replace("{ x = 0 }", '"start"') if name == "m.msh" else PULLED
    run_case(tmp_path, head("3d", ELASTIC, 1).replace("m.msh", name) + held + FLAT)
    assert_uniform(tmp_path)


def test_collapsed_bricks_and_a_table_of_axes_for_the_cells_of_the_file(tmp_path):
    mesh = meshio.gmsh.read(block(tmp_path / "m.msh", rectangle(0, 2, 1), (2, 1, 1), depth=1))
    first, second = mesh.cells_dict["hexahedron"]
    cells = [first, second[[0, 1, 2, 2, 4, 5, 6, 6]], second[[0, 2, 3, 3, 4, 6, 7, 7]]]
    meshio.write_points_cells(tmp_path / "m.vtu", mesh.points, [("hexahedron", cells)])
    np.save(tmp_path / "axes.npy", np.eye(3))
    run_case(
        tmp_path,
        head("3d", ELASTIC + 'axes = "axes.npy"\n', 1).replace("m.msh", "m.vtu") + PULLED + FLAT,
    )
    assert_uniform(tmp_path)
    axes = meshio.read(tmp_path / "out/fields/step-000001.vtu").cell_data["axis_x"][0]
    assert axes.sum(axis=0).tolist() == [6, 3, 3]


@pytest.mark.slow
def test_cooks_plastic_membrane_on_a_mixed_mesh(tmp_path):
    mesh = meshio.gmsh.read(block(tmp_path / "m.msh", COOK, (32, 32)))
    quads = mesh.cells_dict["quad"]
    halves = np.vstack([quads[::3][:, [0, 1, 2]], quads[::3][:, [0, 2, 3]]])
    cells = [("quad", np.delete(quads, slice(None, None, 3), axis=0)), ("triangle", halves)]
    meshio.write_points_cells(tmp_path / "m.vtu", mesh.points, cells)
    text = head("plane-strain", SIMO, 10) + hold(("{ x = 0 }", "xy")) + probe("tip", 48, 60)
    text += table("traction", "{ x = 48 }", y=0.3125)
    tip = run_case(tmp_path, text.replace("m.msh", "m.vtu"))[1]["tip.u_y"].iloc[-1]
    assert tip == pytest.approx(6.97, rel=0.01)


def part(folder, name, cells, **options):
    """A unit cube or square as a *PART, with the surfaces LOW and HIGH at its ends along x."""
    mesh = meshio.gmsh.read(block(folder / "m.msh", rectangle(0, 1, 1), cells, **options))
    own, plane = mesh.cells[-1].data, len(cells) == 2
    lines = [f"*PART, NAME={name}", "*NODE"]
    lines += [", ".join(map(str, [n, *point])) for n, point in enumerate(mesh.points, 1)]
    lines.append(f"*ELEMENT, TYPE={'CPS' if plane else 'C3D'}{own.shape[1]}, ELSET=BODY")
    lines += [", ".join(map(str, [n, *nodes])) for n, nodes in enumerate(own + 1, 1)]
    for end, x in (("LOW", 0), ("HIGH", 1)):
        nodes = 1 + np.flatnonzero(np.isclose(mesh.points[:, 0], x))
        lines += [f"*SURFACE, NAME={end}, TYPE=NODE", *map(str, nodes)]
    return "\n".join([*lines, "*END PART\n"])


def tied(folder, left, right, tie="*TIE, NAME=GLUE\nR.LOW, L.HIGH\n", shift=1):
    (folder / "m.inp").write_text(
        f"{left}{right}*ASSEMBLY, NAME=A\n*INSTANCE, NAME=L, PART=ONE\n*END INSTANCE\n"
        f"*INSTANCE, NAME=R, PART={'TWO' if right else 'ONE'}\n{shift}, 0, 0\n*END INSTANCE\n"
        f"{tie}*END ASSEMBLY\n"
    )


SOLID, TETS = {"depth": 1}, {"depth": 1, "simplices": True}


@pytest.mark.parametrize(
    ("left", "right", "more", "ranks"),
    [
        (((2, 2, 2), SOLID), None, "", 1),
        (((2, 2, 2), SOLID | {"order": 2, "serendipity": True}), None, "", 1),
        (((2, 2, 2), SOLID), ((1, 3, 5), SOLID | {"growth": 1.3}), "", 1),
        (((2, 2, 2), SOLID), ((1, 4, 4), SOLID), "order = 2\n", 1),
        (((2, 3, 2), SOLID), ((2, 2, 3), TETS), 'solver.method = "multigrid"\n', 1),
        (((2, 2), {}), ((2, 5), {"growth": 1.2}), "", 1),
        pytest.param(((2, 3, 2), TETS), ((2, 4, 3), TETS), "", 2, marks=pytest.mark.slow),
    ],
)
def test_a_uniform_stress_crosses_a_tie(tmp_path, left, right, more, ranks):
    second = part(tmp_path, "TWO", right[0], **right[1]) if right else ""
    tied(tmp_path, part(tmp_path, "ONE", left[0], **left[1]), second)
    solid = len(left[0]) == 3
    text = more + head("3d" if solid else "plane-stress", ELASTIC, 1).replace("m.msh", "m.inp")
    assert last_row(tmp_path, text + PULLED + FLAT * solid, ranks)["grip.force_x"] == pytest.approx(
        0.2, rel=1e-5
    )
    assert_uniform(tmp_path)


def test_a_tied_beam_of_two_materials_bends_far_as_one_piece_does(tmp_path):
    text = (
        "order = 2\n" + head("3d", ELASTIC, 4) + hold(("{ x = 0 }", "xyz")) + probe("tip", 2, 1, 1)
    )
    text = text.replace("m.msh", "m.inp") + f"[materials.R]\n{ELASTIC.replace('200e3', '100e3')}"
    text += table("pressure", "{ y = 1 }", value=2500)
    tips = []
    for cells in ((3, 3, 3), (3, 4, 2)):
        tied(
            tmp_path,
            part(tmp_path, "ONE", (3, 3, 3), depth=1),
            part(tmp_path, "TWO", cells, depth=1),
        )
        tips.append(run_case(tmp_path, text)[1].iloc[-1].filter(like="tip").to_numpy())
    assert tips[0][1] < -0.3
    assert tips[1] == pytest.approx(tips[0], abs=2e-3)


@pytest.mark.parametrize(
    ("options", "key", "message"),
    [
        ({"tie": ""}, "all", "touch"),
        ({"shift": 1.5}, "all", "the tied surfaces R.LOW and L.HIGH do not touch"),
        ({}, "BODY", "has no group 'BODY'.*[LR].BODY"),
    ],
)
def test_parts_that_are_not_what_they_seem_are_refused(tmp_path, options, key, message):
    tied(
        tmp_path,
        part(tmp_path, "ONE", (1, 2, 2), depth=1),
        part(tmp_path, "TWO", (1, 3, 3), depth=1),
        **options,
    )
    text = head("3d", ELASTIC, 1).replace("m.msh", "m.inp").replace("all", key)
    with pytest.raises(duhem.InputError, match=message):
        run_case(tmp_path, text + hold(("{ x = 0 }", "xyz")))
