"""Files that a release wrote still open, whole. Those in tests/stored/ are never rewritten."""

import json
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest
from specimens import ARCHITECTURES, label, untrained
from support import ROOT

import duhem
from duhem.export.file.upgrade import upgrade
from duhem.material.driving.replay import replay

STORED = ROOT / "tests" / "stored" / "version-1"


def test_both_dataset_formats_hold_the_same_paths():
    binary, text = (duhem.read_dataset(STORED / name) for name in ("dataset.h5", "dataset.csv"))
    assert (len(binary.paths), len(binary)) == (4, 80)
    assert not binary.rate_independent
    assert binary.provenance
    for name in ("F", "S", "time", "energy", "dissipation"):
        np.testing.assert_allclose(getattr(binary, name), getattr(text, name), rtol=1e-15)


@pytest.mark.parametrize("runtime", ["native", "onnxruntime"])
@pytest.mark.parametrize("folder", [".", "sliders", "grains", "watched"])
def test_a_model_predicts_what_it_did(tmp_path, runtime, folder):
    model, predicted = STORED / folder / "model.onnx", STORED / folder / "predicted.csv"
    duhem.predict(model, STORED / "dataset.h5", tmp_path / "a.csv", runtime=runtime)
    now, then = map(duhem.read_dataset, (tmp_path / "a.csv", predicted))
    for name in ("S", "energy", "dissipation"):
        np.testing.assert_allclose(getattr(now, name), getattr(then, name), rtol=1e-9, atol=1e-9)


def test_stored_grains_are_still_solved_in_a_loop():
    assert duhem.load(STORED / "grains" / "model.onnx").copies.count == 2


@pytest.mark.parametrize("folder", [".", "sliders", "grains", "watched"])
def test_a_model_s_description_opens_whole(folder):
    path = STORED / folder / "model.onnx"
    stored = json.loads(onnx.load(path).metadata_props[1].value)["description"]
    assert stored.items() <= duhem.load(path).description.items()


@pytest.mark.parametrize("architecture", ARCHITECTURES, ids=label)
def test_a_file_that_does_not_name_its_state_gets_the_declared_names(architecture):
    program = untrained(architecture)[0]
    header = {"description": program.record.as_json(), "state_size": program.state.size}
    assert upgrade(header)["state"] == [vars(one) for one in program.state.variables]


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
