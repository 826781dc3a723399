"""Mistakes in a structural case are named before anything is solved or overwritten."""

import csv

import meshio
import numpy as np
import pytest
from fem_support import STEEL, block, hold, rectangle, run_case

import duhem

PULL = '[[displacement]]\nname = "grip"\non = "top"\ny = 0.001\n'
EARLIER = "time,grip.force_y\n1,2\n"
SUPPORTS = hold(('"left"', "x"), ('"bottom"', "y"))
CASE = f"""mesh = "m.msh"
kind = "plane-strain"
[materials.body]
{STEEL}[time]
steps = 2
{SUPPORTS}{PULL}"""


@pytest.fixture
def folder(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 1, 2), (2, 2))
    (tmp_path / "out").mkdir()
    (tmp_path / "out/history.csv").write_text(EARLIER)
    return tmp_path


def refused(folder, text, message):
    with pytest.raises(duhem.InputError, match=message):
        run_case(folder, text)
    assert [file.read_text() for file in (folder / "out").iterdir()] == [EARLIER]


def write_mesh(folder, points, cell_type, cells, groups=None):
    tags = [np.array(groups or [1] * len(cells))]
    mesh = meshio.Mesh(
        np.array(points, dtype=float),
        [(cell_type, cells)],
        cell_data={"gmsh:physical": tags, "gmsh:geometrical": tags},
    )
    meshio.write(folder / "m.msh", mesh, "gmsh22", binary=False)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("m.msh", "absent.msh", "absent.msh: no such file"),
        ("m.msh", "case.toml", "ends in one of .msh, .*.inp"),
        ("steps =", "stepz =", "unknown key 'time.stepz'. Did you mean 'steps'"),
        ("steps = 2", "steps = 1000000000", "time.steps"),
        ("name =", "nme =", r"displacement\[3\].nme'. Did you mean 'name'"),
        ('"top"', '"tpo"', r"displacement\[3\]: m.msh has no group 'tpo'. Did you mean 'top'"),
        ('"top"', "{ y = 20 }", r"y = 20 } selects no node. The mesh spans \(0, 0\) to \(1, 2\)"),
        ('"top"', "{ w = 2 }", "unknown axis 'w'"),
        ("materials.body", "materials.bod", "Did you mean 'body'"),
        ("materials.body", "materials.top", "is 1-D, and a 2-D one is needed"),
        ("[time]", f"[materials.1]\n{STEEL}[time]", "share cells"),
        ("poisson = 0.3", "poisson = 0.7", r"materials.body.*poisson"),
        ("y = 0.001", "y = nan", r"displacement\[3\].y = nan: give a finite number"),
        ("y = 0.001", "y = [[0, 0], [1, inf]]", "finite number"),
        ("y = 0.001", "y = [[0, 0], [1, 1], [0.5, 0]]", "times must increase"),
        ("y = 0.001", "z = 0.001", "has z, which plane-strain lacks"),
        ("y = 0.001", "", "has no component"),
        ("y = 0.001", "x = 0.001", r"\[1\] and displacement\[3\] give different x at \(0, 2\)"),
        (PULL, PULL + PULL, "two conditions are named 'grip'"),
        (SUPPORTS, "", "the body is free to move along x"),
        (SUPPORTS + PULL, hold(('"left"', "y"), ('"bottom"', "x")), "free to rotate about z"),
        (SUPPORTS + PULL, "", "free to move"),
        ("plane-strain", "3d", "its cells are 2-D"),
        (PULL, '[[probe]]\nname = "p"\nat = [1.2, 1]', r"probe\[1\]: \(1.2, 1\) is outside"),
        (PULL, "[[pressure]]\non = { y = 1 }\nvalue = 1", "selects no boundary facet"),
        (PULL, '[[traction]]\non = "body"\ny = 1', "is 2-D, and a 1-D one is needed"),
    ],
)
def test_a_mistake_in_the_case(folder, old, new, message):
    refused(folder, CASE.replace(old, new), message)


SQUARES = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (2, 0, 0), (3, 0, 0), (3, 1, 0), (2, 1, 0)]
PLAIN = f'mesh = "m.msh"\nkind = "plane-strain"\n[materials.1]\n{STEEL}' + hold(("{x = 0}", "xy"))


@pytest.mark.parametrize(
    ("cell_type", "cells", "groups", "message"),
    [
        ("quad", [[0, 1, 3, 2]], None, r"cell near \(0.5, 0.5\) is inverted"),
        ("triangle", [[0, 1, 2], [0, 1, 3]], None, "inverted"),
        ("triangle", [[0, 1, 4]], None, "inverted or flat"),
        ("quad", [[0, 1, 2, 3], [1, 4, 7, 2]], [1, 7], r"no material. Add \[materials.7\]"),
        ("quad", [[0, 1, 2, 3], [4, 5, 6, 7]], None, r"the part at \(2, 0\) is free to move"),
    ],
)
def test_a_mistake_in_the_mesh(folder, cell_type, cells, groups, message):
    write_mesh(folder, SQUARES, cell_type, cells, groups)
    refused(folder, PLAIN, message)


def test_pieces_that_were_never_merged(folder):
    write_mesh(folder, [*SQUARES, *SQUARES[1:3]], "quad", [[0, 1, 2, 3], [8, 4, 7, 9]])
    pull = "[[displacement]]\non = { x = 2 }\nx = 0.1\ny = 0\n"
    refused(folder, PLAIN + pull, r"two pieces touch at \(1, 0\) but share no node")


def test_an_inverted_solid_cell_and_a_free_rotation(folder):
    text = PLAIN.replace("plane-strain", "3d")
    corners = np.vstack([np.zeros(3), np.eye(3)])
    write_mesh(folder, corners, "tetra", [[0, 2, 1, 3]])
    refused(folder, text, "inverted")
    write_mesh(folder, corners, "tetra", [[0, 1, 2, 3]])
    hinge = text.replace("{x = 0}", "{x = 0, z = 0}") + "z = 0\n"
    refused(folder, hinge, "free to rotate about y")


def test_a_number_that_two_arrays_hold_needs_its_name(folder):
    cells, tags = [("quad", [[0, 1, 2, 3], [1, 4, 7, 2]])], {"part": [[1, 1]], "layer": [[1, 2]]}
    meshio.write_points_cells(folder / "m.vtu", SQUARES, cells, cell_data=tags)
    text = PLAIN.replace("m.msh", "m.vtu")
    refused(folder, text, "'1' could be 'part=1' or 'layer=1'")
    refused(
        folder, text.replace("materials.1", 'materials."Layer = 2"'), r'Add .materials."part=1"'
    )


def test_a_negative_radius(folder):
    block(folder / "m.msh", rectangle(-1, 1, 2), (2, 2))
    refused(folder, CASE.replace("plane-strain", "axisymmetric"), "x is the radius")


def test_plane_cells_may_wind_either_way(folder):
    write_mesh(folder, SQUARES, "quad", [[0, 1, 2, 3], [2, 7, 4, 1]])
    text = PLAIN + '[[pressure]]\nname = "end"\non = { x = 2 }\nvalue = 1e-3\n'
    assert run_case(folder, text)[1]["end.force_x"].iloc[-1] == pytest.approx(-1e-3)


def test_names_stay_text_in_the_history(folder):
    run_case(folder, CASE.replace('"grip"', "'=SUM(1,\"2\")'").replace('"top"', '" TOP"'))
    with (folder / "out/history.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert '\'=SUM(1,"2").force_y' in header
    assert [len(row) for row in rows] == [len(header)] * 2


def test_a_shorter_run_replaces_the_results_and_nothing_else(folder):
    (folder / "out/notes.txt").write_text("mine")
    run_case(folder, CASE)
    _, history = run_case(folder, CASE.replace("steps = 2", "steps = 1"))
    assert len(history) == len(list((folder / "out/fields").iterdir())) == 1
    assert (folder / "out/notes.txt").read_text() == "mine"


def write_plate(folder, element):
    nodes = "".join(f"{n + 1}, {x}, {y}\n" for n, (x, y, _) in enumerate(SQUARES[:4]))
    (folder / "m.inp").write_text(f"*NODE\n{nodes}*ELEMENT, TYPE={element}\n1, 1, 2, 3, 4\n")
    return PLAIN.replace("m.msh", "m.inp").replace("materials.1", "materials.all")


@pytest.mark.parametrize(
    ("element", "kind", "message"),
    [
        ("CAX4R", "plane-strain", 'CAX4R elements are axisymmetric .* Set kind = "axisymmetric"'),
        ("CPE4H", "axisymmetric", 'CPE4H elements are plane-strain .* Set kind = "plane-strain"'),
        ("cps4", "plane-strain", "CPS4 elements are plane-stress .* If CPE is meant.*gmsh writes"),
        ("CPS4", "axisymmetric", "If CAX is meant"),
        ("CPEG4", "plane-strain", "CPEG4 elements are generalised plane strain"),
        ("S4R", "plane-strain", "S4R elements are shell or membrane"),
    ],
)
def test_elements_of_another_kind(folder, element, kind, message):
    refused(folder, write_plate(folder, element).replace("plane-strain", kind), message)


def test_a_hanging_node(folder):
    cells = [[0, 1, 2, 3], [1, 4, 9, 8], [8, 9, 7, 2]]
    write_mesh(folder, [*SQUARES, (1, 0.5, 0), (2, 0.5, 0)], "quad", cells)
    refused(folder, PLAIN, r"the node at \(1, 0.5\) is a hanging node")


def test_a_name_means_the_volume_to_a_material_and_the_surface_to_a_support(folder):
    block(path := folder / "m.msh", rectangle(0, 1, 2), (2, 2, 1), depth=1)
    text = CASE.replace("plane-strain", "3d") + hold(("{ z = 0 }", "z"))
    path.write_text(path.read_text().replace('"body"', '"top"'))
    text = text.replace("materials.body", "materials.top")
    force = run_case(folder, text)[1]["grip.force_y"].iloc[-1]
    assert force == pytest.approx(200e3 * 0.001 / 2, rel=1e-3)
