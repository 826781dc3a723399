"""Structures whose temperature changes."""

import meshio
import numpy as np
import pandas as pd
import pytest
from fem_support import ELASTIC, STEEL, block, head, hold, probe, rectangle, run_case, table
from specimens import HEATED
from support import duhem_cli

import duhem

ALPHA = 1.2e-5
SWELLING = f"expansion = {ALPHA}\n"
FREE = hold(("{ x = 0 }", "x"), ("{ y = 0 }", "y"), ("{ z = 0 }", "z"))
CLAMPED = FREE + table("displacement", "{ x = 4 }", x=0)
HOT = 'law = "perzyna"\n' + "".join(f"{key} = {value}\n" for key, value in HEATED.items())


def bar(folder, field=None, name="m.msh", cells=(4, 2, 2), **options):
    """Of 4 × 1 × 1, with the nodal field "T" as a function of x, y and z."""
    path = block(folder / "m.msh", rectangle(0, 4, 1), cells, depth=1, **options)
    if field:
        mesh = meshio.gmsh.read(path)
        own = meshio.Mesh(mesh.points, mesh.cells[-1:], {"T": field(*mesh.points.T)})
        meshio.write(folder / name, own, "gmsh22" if name.endswith(".msh") else None)


@pytest.mark.parametrize(("order", "layers"), [(1, 4), (2, 1)])
def test_a_bimetal_strip_has_timoshenkos_curvature(tmp_path, order, layers):
    path = block(tmp_path / "m.msh", rectangle(0, 30, 3), (30, 3 * layers, 1), depth=0.5)
    mesh = meshio.gmsh.read(path)
    cells = mesh.cells_dict["hexahedron"]
    tags = [1 + (mesh.points[cells].mean(axis=1)[:, 1] > 1)]
    data = {"gmsh:physical": tags, "gmsh:geometrical": tags}
    meshio.write(path, meshio.Mesh(mesh.points, [("hexahedron", cells)], cell_data=data), "gmsh22")
    _, history = run_case(
        tmp_path,
        f'mesh = "m.msh"\norder = {order}\ntime.steps = 1\n'
        f"[materials.1]\n{ELASTIC}expansion = 2e-6\n"
        f"[materials.2]\n{ELASTIC.replace('200e3', '110e3')}expansion = 19e-6\n"
        "[temperature]\nstart = 293.15\nvalue = 343.15\n"
        + hold(("{ x = 0 }", "x"), ("{ x = 0, y = 0, z = 0 }", "y"), ("{ z = 0 }", "z"))
        + "".join(probe(f"at{x}", x, 0, 0) for x in (5, 12, 19)),
    )
    m, n = 1 / 2, 200 / 110
    expected = 6 * 17e-6 * 50 * (1 + m) ** 2
    expected /= 3 * (3 * (1 + m) ** 2 + (1 + m * n) * (m**2 + 1 / (m * n)))
    heights = history.iloc[-1][["at5.u_y", "at12.u_y", "at19.u_y"]].to_numpy()
    assert -np.diff(heights, 2)[0] / 49 == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("law", [ELASTIC, STEEL, HOT], ids=["elastic", "steel", "hot"])
def test_a_free_body_expands_and_comes_back_with_no_stress(tmp_path, law):
    bar(tmp_path, shake=0.1)
    summary, history = run_case(
        tmp_path,
        head("3d", law + SWELLING, 4)
        + "[temperature]\nvalue = [[0, 300], [1, 700], [2, 300]]\n"
        + FREE
        + probe("end", 4, 1, 1),
    )
    assert history["temperature"].to_list() == pytest.approx([500, 700, 500, 300])
    strain = ALPHA * (history["temperature"] - 300)
    assert history["end.u_x"].to_numpy() == pytest.approx(4 * strain, rel=3e-3, abs=1e-9)
    assert np.abs(history.filter(like="force")).max().max() < 1e-3
    assert (summary["cutbacks"], summary["heat"]) == (0, pytest.approx(0, abs=1e-12))


def test_a_clamped_bar_yields_and_gives_off_the_heat_of_its_plastic_work(tmp_path):
    bar(tmp_path)
    summary, history = run_case(
        tmp_path,
        head("3d", STEEL.replace("2000", "0") + SWELLING, 20)
        + "[temperature]\nvalue = [[0, 300], [1, 600], [2, 300]]\n"
        + CLAMPED,
    )
    force = history.set_index("time")["grip.force_x"]
    # Its length is held, so all its growth in volume goes into its section.
    expected = [-200e3 * ALPHA * 60, -250 * (1 + 300 * ALPHA) ** 3, 250]
    assert force[[0.2, 1, 2]].to_list() == pytest.approx(expected, rel=0.005)
    flow = 2 * 300 * ALPHA - 3 * 250 / 200e3
    assert summary["heat"] == pytest.approx(4 * 250 * flow, rel=0.01)
    assert history["heat"].iloc[-1] == pytest.approx(summary["heat"])


@pytest.mark.parametrize("name", ["f.vtu", "f.xdmf", "f.msh"])
def test_a_linear_field_bends_a_free_bar_with_no_stress(tmp_path, name):
    bar(tmp_path, lambda x, y, z: 300 + 50 * y, name, (8, 2, 2))
    _, history = run_case(
        tmp_path,
        "order = 2\n"
        + head("3d", ELASTIC + SWELLING, 2).replace("m.msh", name)
        + '[temperature]\nstart = 300\nfield = "T"\n'
        + hold(("{ x = 0 }", "x"), ("{ x = 0, y = 0, z = 0 }", "y"), ("{ z = 0 }", "z"))
        + probe("end", 4, 0, 0),
    )
    tip = -ALPHA * 50 * 4**2 / 2
    assert history["end.u_y"].to_list() == pytest.approx([tip / 2, tip], rel=2e-3)
    cells = meshio.read(max((tmp_path / "out/fields").iterdir())).cell_data
    assert np.unique(cells["temperature"][0].round(6)).tolist() == [312.5, 337.5]
    assert np.abs(cells["cauchy_stress"][0]).max() < 1e-3 * 200e3 * ALPHA * 50


@pytest.mark.slow
def test_two_ranks_give_the_answer_of_one(tmp_path):
    bar(tmp_path, lambda x, y, z: 350 + 80 * x + 20 * y, "f.vtu", (8, 2, 2), shake=0.05)
    _, one = run_case(
        tmp_path,
        head("3d", HOT + SWELLING, 6).replace("m.msh", "f.vtu")
        + '[temperature]\nstart = 300\nfield = "T"\namplitude = [[0, 0], [10, 1], [20, 0]]\n'
        + CLAMPED,
    )
    result = duhem_cli("solve", "case.toml", "-o", "two", ranks=2, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert one["grip.force_x"].iloc[-1] > 20
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "two/history.csv"), one, rtol=1e-4, atol=1e-3
    )


@pytest.mark.parametrize(
    ("material", "temperature", "message"),
    [
        (HOT, None, r"depends on temperature. Add a table \[temperature\]"),
        (ELASTIC + SWELLING, "value = 400", "Give .temperature. its start"),
        (HOT, "value = [[0, 20], [1, -5]]", "Give it in kelvin"),
        (HOT, 'field = "t"', "has no field 't'.*'T'"),
        (HOT, 'field = "T"', r"'T' is -10 at .* in kelvin"),
        (HOT, 'value = 300\nfield = "T"', "either value or field"),
    ],
)
def test_a_case_that_leaves_the_temperature_in_doubt_is_refused(
    tmp_path, material, temperature, message
):
    bar(tmp_path, lambda x, y, z: 20 * x - 10, "f.vtu")
    text = head("3d", material, 1).replace("m.msh", "f.vtu") + CLAMPED
    with pytest.raises(duhem.InputError, match=message):
        run_case(tmp_path, text + (f"[temperature]\n{temperature}\n" if temperature else ""))


def test_a_model_that_gets_too_hot_says_so_and_leaves_paths_with_their_temperatures(tmp_path):
    bar(tmp_path)
    loading = duhem.Loading(paths=8, steps=30, amplitude=0.015, temperatures=[300, 400])
    data = duhem.sample(duhem.law("perzyna", **HEATED), loading)
    duhem.train(data, tmp_path / "m.onnx", iterations=3, flow="viscoplastic", max_error=100)
    for top in (380, 600, 650):
        text = head("3d", f'model = "m.onnx"\n{SWELLING}', 4) + CLAMPED
        summary, _ = run_case(tmp_path, f"{text}[temperature]\nvalue = [[0, 310], [0.5, {top}]]\n")
        assert ("temperature" in summary["out_of_range_causes"]) == (top > 400)
    paths = duhem.read_dataset(tmp_path / "out/out_of_range.csv")
    assert paths.temperature[[0, -1]].tolist() == pytest.approx([310, 650])
