"""A solve that stops in the middle goes on to the same answer, whatever loads it."""

import time

import h5py
import meshio
import numpy as np
import pandas as pd
import pytest
from fem_support import STEEL, block, head, hold, layers, probe, rectangle, run_case, stop, table

import duhem
from duhem.fem.structure import conversion

PLATEN = "{ at = [0, 1.001], normal = [0, -1] }"
LOADS = {
    "sheet": ("plane-stress", table("displacement", '"right"', x=[[1, 0.02], [2, 0.01]])),
    "tool": (
        "plane-strain",
        table("contact", '"top"', "platen", plane=PLATEN, y=[[1, -0.02], [2, 0]]),
    ),
    "heat": (
        "plane-stress",
        "[temperature]\nvalue = [[0, 300], [1, 600], [2, 300]]\n" + hold(('"right"', "x")),
    ),
}


def halfway(fraction, status):
    if fraction > 0.45:
        raise duhem.WorkError("stop")


@pytest.mark.parametrize("load", LOADS)
def test_a_stopped_solve_resumes_to_the_same_answer(tmp_path, monkeypatch, load):
    kind, tables = LOADS[load]
    block(tmp_path / "m.msh", rectangle(0, 1, 1), (2, 2), shake=0.1)
    text = head(kind, STEEL + "expansion = 1.2e-5\n" * (load == "heat"), 8)
    text += hold(("{ x = 0 }", "x"), ("{ y = 0 }", "y")) + tables + probe("corner", 1, 1)
    expected = run_case(tmp_path, text)[1]
    monkeypatch.setattr("duhem.fem.structure.output.checkpoint._WAIT_FACTOR", 0)
    with pytest.raises(duhem.WorkError, match="stop"):
        duhem.solve(tmp_path / "case.toml", tmp_path / "again", progress=halfway)
    assert 0 < duhem.solve(tmp_path / "case.toml", tmp_path / "again")["resumed_steps"] < 8
    np.testing.assert_allclose(pd.read_csv(tmp_path / "again/history.csv"), expected, 1e-7, 1e-7)


def test_states_of_two_widths_resume_from_a_checkpoint_written_in_slabs(tmp_path, monkeypatch):
    layers(tmp_path / "m.msh", 3, False, 1)
    backstress = 'law = "chaboche"\nyoung = 200e3\npoisson = 0.3\nyield_stress = 150\n'
    backstress += "backstresses = [[30e3, 200]]\n"
    text = head("3d", STEEL, 8).replace("[time]", f"[materials.stiff]\n{backstress}[time]")
    text += hold(("{ x = 10 }", "xyz"))
    text += table("displacement", "{ x = 14 }", x=[[1, 0.02], [2, 0]])
    expected = run_case(tmp_path, text)[1]
    monkeypatch.setattr("duhem.fem.structure.output.checkpoint._WAIT_FACTOR", 0)
    monkeypatch.setattr("duhem.fem.core.shared_files._SLAB_BYTES", 1000)
    with pytest.raises(duhem.WorkError, match="stop"):
        duhem.solve(tmp_path / "case.toml", tmp_path / "again", progress=halfway)
    assert duhem.solve(tmp_path / "case.toml", tmp_path / "again")["resumed_steps"] == 4
    np.testing.assert_allclose(pd.read_csv(tmp_path / "again/history.csv"), expected, 1e-6, 1e-4)
    whole, resumed = (meshio.read(max((tmp_path / x).rglob("*.vtu"))) for x in ("out", "again"))
    assert whole.cell_data["inelastic_strain"][0].min() > 0
    for name, (values,) in whole.cell_data.items():
        np.testing.assert_allclose(
            resumed.cell_data[name][0], values, atol=1e-5 * abs(values).max()
        )


@pytest.mark.parametrize("change", ["mesh", "load", "cut", "damage"])
def test_a_converted_mesh_is_not_used_once_it_is_out_of_date_or_damaged(tmp_path, change):
    block(tmp_path / "m.msh", rectangle(0, 1, 1), (2, 2))
    text = head("plane-stress", STEEL, 2) + hold(("{ x = 0 }", "x"), ("{ y = 0 }", "y"))
    (tmp_path / "case.toml").write_text(text := text + LOADS["sheet"][1])
    with pytest.raises(duhem.WorkError, match="stop"):
        duhem.solve(tmp_path / "case.toml", tmp_path / "again", progress=stop)
    converted = tmp_path / "again/checkpoint/converted-mesh.h5"
    content = converted.read_bytes()
    if change == "mesh":
        block(tmp_path / "m.msh", rectangle(0, 1, 2), (2, 2))
    elif change == "cut":
        converted.write_bytes(content[: len(content) // 2])
    elif change == "damage":
        with h5py.File(converted, "r+") as file:
            file["on_nodes/points"][:, 1] *= 2
    expected = run_case(tmp_path, text.replace("0.02", "0.03") if change == "load" else text)[1]
    summary = duhem.solve(tmp_path / "case.toml", tmp_path / "again")
    assert summary["resumed_steps"] == (change in ("cut", "damage"))
    np.testing.assert_allclose(pd.read_csv(tmp_path / "again/history.csv"), expected, 1e-7, 1e-7)


def test_a_mesh_that_is_replaced_while_it_is_converted_is_read_again(tmp_path, monkeypatch):
    def replacing(mesh):
        time.sleep(0.02)  # past the resolution of a file's times
        block(tmp_path / "m.msh", rectangle(0, 1, 2), (2, 2))

    block(tmp_path / "m.msh", rectangle(0, 1, 1), (2, 2))
    text = head("plane-stress", STEEL, 2) + hold(("{ x = 0 }", "x"), ("{ y = 0 }", "y"))
    (tmp_path / "case.toml").write_text(text + LOADS["sheet"][1])
    with monkeypatch.context() as patch:
        patch.setattr(conversion, "check_conforming", replacing)
        with pytest.raises(duhem.WorkError, match="stop"):
            duhem.solve(tmp_path / "case.toml", tmp_path / "out", progress=stop)
    assert duhem.solve(tmp_path / "case.toml", tmp_path / "out")["resumed_steps"] == 0
