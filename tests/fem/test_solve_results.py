"""What a solve leaves in its folder when it finishes, fails or is killed."""

import json
import shutil
import sys
from xml.etree import ElementTree

import h5py
import meshio
import numpy as np
import pandas as pd
import pytest
from fem_support import STEEL, block, hold, rectangle, run_case
from support import ROOT, mpiexec

import duhem
from duhem.commands.solve import describe
from duhem.fem.structure import run as solving
from duhem.material.driving.replay import replay
from duhem.material.tensors import equivalent, green_strain, unpack

STORED = ROOT / "tests/stored/version-1"

# Without hardening, a plane-strain strip bears 2/√3 × 250 = 289.
STRIP = (
    f'mesh = "m.msh"\nkind = "plane-strain"\n[materials.all]\n{STEEL.replace("2000", "0")}'
    + hold(('"left"', "x"), ('"bottom"', "y"))
    + '[time]\nsteps = 4\n[[traction]]\non = "top"\ny = '
)
LEARNED = f"""mesh = "m.msh"
materials.all.model = "model.onnx"
time = {{ end = 1.5, steps = 6 }}
{hold(('"bottom"', "xyz"))}
[[displacement]]
name = "grip"
on = "top"
x = [[0, 0], [1.1, 0.12], [1.5, 0.1]]
"""
KILLED = """
import duhem, os, signal
from duhem.fem.structure.output import checkpoint
checkpoint._WAIT_FACTOR = 0  # A checkpoint after every step, however slow the disk is.
def progress(fraction, status):
    if fraction >= 0.5:
        os.kill(os.getpid(), signal.SIGKILL)
duhem.solve("case.toml", "killed", progress=progress)
"""


@pytest.fixture
def strip(tmp_path):
    block(tmp_path / "m.msh", rectangle(0, 1, 1), (1, 1))
    return tmp_path


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    """A short cantilever of a learned model, bent out of its range at the root."""
    folder = tmp_path_factory.mktemp("learned")
    shutil.copy(STORED / "model.onnx", folder)
    block(folder / "m.msh", rectangle(0, 1, 3), (2, 4, 1), depth=0.5, simplices=True)
    return folder, *run_case(folder, LEARNED)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def listed_fields(folder):
    steps = ElementTree.parse(folder / "fields.pvd").iter("DataSet")
    return [meshio.read(folder / step.get("file")) for step in steps]


def interrupt(folder, output):
    def progress(fraction, status):
        raise duhem.WorkError("stop")

    with pytest.raises(duhem.WorkError, match="stop"):
        duhem.solve(folder / "case.toml", output, progress=progress)


def test_a_load_past_collapse_fails_and_keeps_the_steps_before_it(strip):
    with pytest.raises(duhem.WorkError, match=r"step 3, to time 0\.75, failed"):
        run_case(strip, STRIP + "400")
    out = strip / "out"
    assert list(pd.read_csv(out / "history.csv")["bottom.force_y"]) == pytest.approx([-100, -200])
    assert len(listed_fields(out)) == 2
    assert json.loads((out / "summary.json").read_text())["converged"] is False
    assert (out / "force_displacement.png").read_bytes().startswith(b"\x89PNG")


def test_only_a_run_that_finishes_replaces_earlier_results(strip):
    run_case(strip, STRIP + "100")
    earlier = contents(strip / "out")
    with pytest.raises(duhem.WorkError, match=r"steps before it are in .*out\.unfinished"):
        run_case(strip, STRIP + "400")
    (failed,) = (strip / "out.unfinished").iterdir()
    (strip / "case.toml").write_text(STRIP + "200")
    interrupt(strip, strip / "out")
    assert contents(strip / "out") == earlier
    assert len(pd.read_csv(failed / "history.csv")) == len(listed_fields(failed)) == 2

    summary, history = run_case(strip, STRIP + "200\n[solver]\nmethod = 'multigrid'")
    assert (summary["resumed_steps"], summary["output"]) == (1, str(strip / "out"))
    assert list(history["bottom.force_y"]) == pytest.approx([-50, -100, -150, -200])
    assert contents(strip / "out").keys() == earlier.keys()
    assert not (strip / "out.unfinished").exists()


def test_a_checkpoint_of_other_inputs_is_neither_used_nor_lost(strip):
    (strip / "case.toml").write_text(STRIP + "200")
    interrupt(strip, strip / "out")
    earlier = contents(strip / "out")
    block(strip / "m.msh", rectangle(0, 2, 1), (1, 1))
    interrupt(strip, strip / "out")
    assert contents(strip / "out") == earlier
    assert run_case(strip, STRIP + "200")[1]["bottom.force_y"][0] == pytest.approx(-100)


def test_a_second_solve_may_not_share_the_folder(strip):
    def second(fraction, status):
        duhem.solve(strip / "case.toml", strip / "out")

    (strip / "case.toml").write_text(STRIP + "200")
    with pytest.raises(duhem.InputError, match="another solve is writing here"):
        duhem.solve(strip / "case.toml", strip / "out", progress=second)


def test_a_run_killed_on_two_ranks_resumes_on_one_to_the_same_answer(learned):
    folder, whole, history = learned
    done = mpiexec(2, sys.executable, "-c", KILLED, cwd=folder)
    # The launcher's code depends on which rank dies first, so the folder shows where the run ended.
    assert done.returncode != 0
    killed = folder / "killed"
    assert not (killed / "summary.json").exists()
    assert len(pd.read_csv(killed / "history.csv")) == len(listed_fields(killed)) == 3

    summary = duhem.solve(folder / "case.toml", killed)
    assert summary["resumed_steps"] == 3
    assert summary["iterations"] == whole["iterations"]
    np.testing.assert_allclose(pd.read_csv(killed / "history.csv"), history, 1e-7, 1e-7)
    for a, b in zip(listed_fields(killed), listed_fields(folder / "out"), strict=True):
        for name, (values,) in a.cell_data.items():
            np.testing.assert_allclose(b.cell_data[name][0], values, 1e-6, 1e-6)
    ours, theirs = (duhem.read_dataset(f / "out_of_range.csv") for f in (killed, folder / "out"))
    np.testing.assert_allclose(ours.F, theirs.F, atol=1e-8)
    assert not (killed / "checkpoint").exists()


def test_a_stored_checkpoint_of_version_1_resumes(tmp_path):
    shutil.copy(STORED / "model.onnx", tmp_path)
    folder = shutil.copytree(STORED / "solve", tmp_path / "solve")
    summary = duhem.solve(folder / "case.toml", folder / "out")
    assert summary["resumed_steps"] == summary["unchecked_steps"] == 2
    assert "Steps 1 to 2 came from a checkpoint of an earlier duhem" in describe(summary)
    found, expected = (pd.read_csv(folder / name) for name in ("out/history.csv", "whole.csv"))
    np.testing.assert_array_equal(found[:2], expected[:2])
    # The rest has more increments than it would have had, and no jump in strain.
    np.testing.assert_allclose(found[2:], expected[2:], 0.02, 1e-7)
    assert summary["range_ratio"] < 1.3


@pytest.mark.parametrize("same_increments", [True, False])
def test_a_stored_checkpoint_of_version_2_resumes(tmp_path, monkeypatch, same_increments):
    """With the increments of the stored run, any part of the state that was lost would show."""
    if same_increments:
        monkeypatch.setattr("duhem.fem.stepping.accuracy._LEAST_DRAW", 0.0)
    folder = shutil.copytree(STORED.parent / "version-2/solve", tmp_path / "solve")
    shutil.copy(STORED / "model.onnx", tmp_path)
    summary = duhem.solve(folder / "case.toml", folder / "out")
    assert (summary["resumed_steps"], summary["unchecked_steps"]) == (2, 0)
    found, expected = (pd.read_csv(folder / name) for name in ("out/history.csv", "whole.csv"))
    np.testing.assert_allclose(found, expected, 1e-7 if same_increments else 1e-3, 1e-7)


def test_a_newer_or_damaged_checkpoint_is_refused(tmp_path):
    shutil.copy(STORED / "model.onnx", tmp_path)
    folder = shutil.copytree(STORED / "solve", tmp_path / "solve")
    (folder / "out/checkpoint/displacements.f64").write_bytes(b"")
    with pytest.raises(duhem.InputError, match=r"state\.h5: this checkpoint is damaged"):
        duhem.solve(folder / "case.toml", folder / "out")
    with h5py.File(folder / "out/checkpoint/state.h5", "r+") as file:
        file.attrs["version"] = 3
    with pytest.raises(duhem.InputError, match="has version 3"):
        duhem.solve(folder / "case.toml", folder / "out")


def test_the_worst_paths_replay_to_their_range_ratios_and_drive_a_cell(learned):
    folder, summary, _ = learned
    data, model = (
        duhem.read_dataset(summary["out_of_range_paths"]),
        duhem.load(folder / "model.onnx"),
    )
    assert 0 < summary["out_of_range"] < 0.9
    assert 1 < len(data.paths) == len(summary["worst_points"]) <= 16
    assert 1.1 in data.time
    assert np.isnan(data.S).all()
    for rows, point in zip(data.paths, summary["worst_points"], strict=True):
        state, ratios = model.initial_state(1), []
        for row in rows:
            step = model.update(data.F[row, None], state, data.dt[row])
            state, ratios = step.state, [*ratios, step.range_ratio[0]]
        assert max(ratios) == pytest.approx(point["range_ratio"], rel=1e-9)
    assert summary["worst_points"][0]["range_ratio"] == summary["range_ratio"] > 1
    assert summary["worst_points"][0]["at"][1] < 0.75

    np.save(folder / "cell.npy", np.zeros((2, 2, 2), dtype=int))
    (folder / "cell.toml").write_text(
        'microstructure.file = "cell.npy"\nphases.0.model = "model.onnx"'
    )
    duhem.rve(folder / "cell.toml", folder / "more.csv", follow=summary["out_of_range_paths"])
    np.testing.assert_allclose(
        duhem.read_dataset(folder / "more.csv").S, replay(model, data).S, 0, 1e-3
    )


def test_the_closing_words_give_the_model_s_error_and_its_range(learned):
    _, summary, _ = learned
    text = describe(summary)
    assert "The model of 'all': fit error 0.54 %, deviatoric error 0.81 %" in text
    assert f"{100 * summary['out_of_range']:.3g} % of the body left the training range" in text
    assert f"{summary['range_ratio']:.3g} times" in text
    assert "No point left the training range" in describe(summary | {"out_of_range": 0})


def test_the_state_field_and_the_plotted_curves_of_a_stretched_strip(strip, monkeypatch):
    drawn = []
    monkeypatch.setattr(solving, "plot_forces", lambda *arguments: drawn.extend(arguments))
    text = STRIP.replace("hardening = 0", "hardening = 2000") + "320\n"
    text += '[[pressure]]\non = "right"\nvalue = 5\n[[probe]]\nname = "p"\nat = [1, 1]\n'
    _, history = run_case(strip, text.replace("x = 0", "x = 0.1"))
    x, y, force = (history[name] for name in ("p.u_x", "p.u_y", "left.force_x"))
    expected = [
        (0.1 * history["time"], force),
        (y, 320 * history["time"]),
        (-x, 5 * history["time"]),
    ]
    assert [panel.title for panel in drawn[0]] == ["left", "traction[1]", "pressure[1]"]
    at_steps = np.isin(drawn[1][:, 2, 1], 5 * history["time"])
    np.testing.assert_allclose(drawn[1][at_steps], np.transpose(expected, (2, 0, 1)), atol=1e-9)

    fields = {
        name: value[0][0] for name, value in listed_fields(strip / "out")[-1].cell_data.items()
    }
    F = np.diag([1 + x.iloc[-1] - 0.1, 1 + y.iloc[-1], 1])
    np.testing.assert_allclose(unpack(fields["state"][:6]), green_strain(F), atol=1e-9)
    kirchhoff = fields["von_mises"] * np.linalg.det(F)
    assert fields["state"][15] == pytest.approx((kirchhoff - 250) / 2000)
    assert (fields["PLASTIC_STRAIN"], fields["GREEN_22"]) == tuple(fields["state"][[15, 1]])
    assert fields["inelastic_strain"] == pytest.approx(fields["PLASTIC_STRAIN"])


def test_a_learned_model_s_inelastic_strain_only_grows_and_its_state_has_names(learned):
    steps = [step.cell_data for step in listed_fields(learned[0] / "out")]
    strains = np.array([step["inelastic_strain"][0] for step in steps])
    assert (np.diff(strains, axis=0) >= 0).all()
    # The root has yielded far, so that nearly all its strain is inelastic.
    total = equivalent(unpack(steps[3]["state"][0][:, :6]))
    assert 0.7 < strains[3].max() / total.max() < 1.5
    names = duhem.load(learned[0] / "model.onnx").state_names
    named = np.column_stack([steps[-1][name][0] for name in names])
    np.testing.assert_array_equal(named, steps[-1]["state"][0])
