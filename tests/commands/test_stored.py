"""Files that a release wrote still open, whole. Those in tests/stored/ are never rewritten."""

import json
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest
from support import ROOT

import duhem
from duhem.export.file.grains import with_looped_grains
from duhem.export.file.graph import decode
from duhem.export.file.model import read_model
from duhem.material.driving.replay import replay
from duhem.material.equations.expr import inputs
from duhem.material.equations.step import DT, OUTPUTS, STRAIN, Equations, unknowns

STORED = ROOT / "tests" / "stored" / "version-1"


def test_both_dataset_formats_hold_the_same_paths():
    binary, text = (duhem.read_dataset(STORED / name) for name in ("dataset.h5", "dataset.csv"))
    assert (len(binary.paths), len(binary)) == (4, 80)
    assert not binary.rate_independent
    assert binary.provenance
    for name in ("F", "S", "time", "energy", "dissipation"):
        np.testing.assert_allclose(getattr(binary, name), getattr(text, name), rtol=1e-15)


def test_a_dataset_of_version_2_keeps_its_control():
    data = duhem.read_dataset(STORED.parent / "version-2" / "controlled.h5")
    assert np.argwhere(data.controls.free[0]).tolist() == [[0, 0], [0, 2], [1, 2], [2, 2]]
    assert data.controls.stress[:, 0, 0].tolist() == [10, 20]
    assert data.controls.strain[:, 1, 1].tolist() == [0.001, 0.002]
    assert data.controls.logarithmic.all()


@pytest.mark.parametrize("runtime", ["native", "onnxruntime"])
@pytest.mark.parametrize("folder", [".", "sliders", "grains", "watched", "../version-2/points"])
def test_a_model_predicts_what_it_did(tmp_path, runtime, folder):
    model, predicted = STORED / folder / "model.onnx", STORED / folder / "predicted.csv"
    duhem.predict(model, STORED / "dataset.h5", tmp_path / "a.csv", runtime=runtime)
    now, then = map(duhem.read_dataset, (tmp_path / "a.csv", predicted))
    for name in ("S", "energy", "dissipation"):
        np.testing.assert_allclose(getattr(now, name), getattr(then, name), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("runtime", ["native", "onnxruntime"])
def test_a_model_and_a_dataset_of_version_3_keep_their_temperatures(tmp_path, runtime):
    folder = STORED.parent / "version-3"
    duhem.predict(folder / "model.onnx", folder / "heated.h5", tmp_path / "a.csv", runtime=runtime)
    now, then = map(duhem.read_dataset, (tmp_path / "a.csv", folder / "predicted.csv"))
    for name in ("temperature", "S", "energy", "dissipation"):
        np.testing.assert_allclose(getattr(now, name), getattr(then, name), rtol=1e-8, atol=1e-7)
    assert "THERMAL_STRAIN" in duhem.load(folder / "model.onnx", runtime).state_names


def test_a_model_of_version_2_keeps_its_potentials():
    folder = STORED.parent / "version-2" / "points"
    model = duhem.load(folder / "model.onnx")
    then = json.loads((folder / "potentials.json").read_text())
    given = [np.array(then[name]) for name in ("force", "F", "state", "rate")]
    assert model.potentials.free_energy(*given[1:3]) == pytest.approx(then["energy"], rel=1e-9)
    assert model.potentials.flow(*given)["potential"] == pytest.approx(then["potential"], rel=1e-9)


def test_stored_grains_are_still_solved_in_a_loop():
    assert duhem.load(STORED / "grains" / "model.onnx").program.assembly.points == 2


@pytest.mark.parametrize("folder", [".", "sliders", "grains", "watched"])
def test_a_model_s_description_opens_whole(folder):
    path = STORED / folder / "model.onnx"
    stored = json.loads(onnx.load(path).metadata_props[1].value)["description"]
    assert stored.items() <= duhem.load(path).description.items()


@pytest.mark.parametrize(
    ("folder", "variables"),
    [
        (".", {"branch_1": 6, "branch_2": 6, "slip": 2}),
        ("sliders", {"branch_1": 6, "slip": 1, "mode": 3, "slider": 16, "sliders_slip": 1}),
        ("grains", {"grain_1": 6, "grain_2": 6}),
    ],
)
def test_a_file_that_does_not_name_its_state_gets_its_names(folder, variables):
    found = duhem.load(STORED / folder / "model.onnx").program.state.variables
    assert [(one.name, one.size) for one in found] == [("green", 6), *variables.items()]


@pytest.mark.parametrize("name", ["modes", "sliders", "grains"])
def test_an_anisotropic_model_of_version_1_is_trained_further(tmp_path, name):
    model, data = STORED / "trained" / f"{name}.onnx", STORED / "dataset.h5"
    before = duhem.predict(model, data, tmp_path / "a.csv")["deviatoric_error"]
    result = duhem.train(data, tmp_path / "a.onnx", start_from=model, iterations=5, report=False)
    assert result["deviatoric_error"] < before
    assert duhem.predict(tmp_path / "a.onnx", data, tmp_path / "a.csv")["error"] == pytest.approx(
        result["error"]
    )


@pytest.mark.parametrize(
    ("output", "place", "nodes"),
    [
        ("residual", -1, [unknowns(1)[0]]),
        ("residual", 0, [inputs("state", 18)[-1]]),
        ("stress", 0, [unknowns(8)[-1]]),
        ("drive", 0, [DT]),
        ("drive", 0, []),
        ("own", 3, [STRAIN[0]]),
        ("own", 3, []),
        ("shares", 0, []),
    ],
)
def test_grains_whose_equations_belie_their_marks_are_not_looped_over(output, place, nodes):
    path = STORED / "grains" / "model.onnx"
    outputs, _ = decode(onnx.load(path).graph, {"strain": 6, "state": 18, "dt": 1, "unknown": 10})
    program = read_model(path)

    def looped():
        flat = Equations(*(outputs[name] for name in OUTPUTS), program.state)
        return with_looped_grains(replace(program, equations=flat, assembly=None), outputs).assembly

    assert looped()
    outputs[output][place : place + 1 or None] = nodes
    assert looped() is None


def test_a_stored_range_still_flags_what_it_did():
    data = duhem.read_dataset(STORED / "dataset.h5")
    for folder in (".", "watched"):
        model = duhem.load(STORED / folder / "model.onnx")
        assert replay(model, data).in_range.all()
        assert not replay(model, replace(data, time=data.time / 100)).in_range.all()
    assert not replay(model, replace(data, time=data.time * 10)).in_range.all()


def test_a_checkpoint_resumes(tmp_path):
    shutil.copytree(STORED / "resumed.onnx.unfinished", tmp_path / "resumed.onnx.unfinished")
    result = duhem.train(STORED / "dataset.h5", tmp_path / "resumed.onnx", states=2, iterations=20)
    assert result["resumed"]
    assert result["deviatoric_error"] < 1
