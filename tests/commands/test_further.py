"""Training further, and the loop of docs/guide/further.md."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from specimens import coupon_of, law_data, zigzag
from support import ROOT
from typer.testing import CliRunner

import duhem
from duhem.commands.main import app
from duhem.material.driving.replay import errors, replay
from duhem.meshes.specimens import notched_specimen

STORED = ROOT / "tests" / "stored" / "version-1"
QUICK = {"iterations": 2, "max_error": 60, "report": False}


def test_the_documented_loop_lowers_the_error_where_the_range_was_left(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    notched_specimen("notched.msh", divisions=2)
    case = (ROOT / "meshes" / "cases" / "notched.toml").read_text()
    (tmp_path / "notched.toml").write_text(case.replace("0.0215", "0.3"))
    duhem.rve("alloy", "alloy.h5", size=4, paths=10, steps=30)
    first = duhem.train("alloy.h5", "alloy.onnx", symmetry="isotropic", **QUICK)
    before = duhem.load("alloy.onnx")

    recipe = re.findall(r"^duhem (.*)", (ROOT / "docs/guide/further.md").read_text("utf-8"), re.M)
    results = []
    for line in recipe:
        small = line.replace("--size 8", "--size 4").replace("--from", "--iterations 5 --from")
        done = CliRunner().invoke(app, f"{small} --json", catch_exceptions=False)
        results.append(json.loads(done.stdout))
        if "--follow" in line:
            more = duhem.read_dataset("more.h5")
    solved, _, further, again = results

    assert solved["range_ratio"] > 2
    assert again["out_of_range"] < 0.2 * solved["out_of_range"]
    assert further["held_out_paths"] == first["held_out_paths"]
    assert further["training_paths"] == 8 + len(more.paths)
    old, new = (replay(model, more) for model in (before, duhem.load("alloy.onnx")))
    assert new.in_range.all()
    assert errors(more, new.S)["deviatoric_error"] < 0.8 * errors(more, old.S)["deviatoric_error"]


def test_a_stored_model_goes_on_from_its_weights(tmp_path):
    data, model = duhem.read_dataset(STORED / "dataset.h5"), STORED / "model.onnx"
    before = duhem.load(model)
    result = duhem.train(data, tmp_path / "a.onnx", start_from=model, minutes=1e-6)
    assert (result["iterations"], result["error_kind"], result["states"]) == (1, "fit", 2)
    earlier = errors(data, replay(before, data).S)
    assert result["deviatoric_error"] <= 1.01 * earlier["deviatoric_error"]
    assert duhem.load(tmp_path / "a.onnx").program.equations == before.program.equations


def test_held_out_paths_are_found_again_and_the_range_is_that_of_the_data(tmp_path):
    data, model = law_data("j2", paths=10, steps=20), tmp_path / "a.onnx"
    first = duhem.train(data, model, symmetry="isotropic", **QUICK)
    duhem.write_dataset(data.select(range(9, -1, -1)), tmp_path / "reversed.csv")
    notes = []
    options = QUICK | {"start_from": model, "announce": notes.append}
    second = duhem.train(tmp_path / "reversed.csv", model, seed=3, **options)
    assert second["held_out_paths"] == sorted(9 - i for i in first["held_out_paths"])
    assert second["range"]["shape"] == pytest.approx(first["range"]["shape"])
    assert not notes

    # With --validate every path is trained on, so none of them is held out ever after.
    duhem.train(data, model, validate=law_data("j2"), **options)
    peaks = [np.abs(data.F[rows] - np.eye(3)).max() for rows in data.paths]
    last = duhem.train(data.select(np.argsort(peaks)[:-3]), model, **options)
    assert last["error_kind"] == "fit"
    assert last["range"]["shape"] < first["range"]["shape"]
    assert "range shrinks" in notes[0]


def test_what_cannot_be_trained_further_is_refused(tmp_path):
    data, model = duhem.read_dataset(STORED / "dataset.h5"), tmp_path / "model.onnx"
    shutil.copy(STORED / "model.onnx", model)
    (checkpoint,) = (STORED / "resumed.onnx.unfinished").iterdir()
    for source, options, cause in (
        (data, {"start_from": model, "framework": "mp"}, "its framework is gsm"),
        (replace(data, time=None), {"start_from": model}, "no time"),
        (data, {"start_from": checkpoint}, "which of its weights were trained"),
        (data, {"start_from": tmp_path / "absent.onnx"}, "no such file"),
    ):
        with pytest.raises(duhem.InputError, match=cause):
            duhem.train(source, model, **options)
    assert model.read_bytes() == (STORED / "model.onnx").read_bytes()


def test_a_model_of_coupons_keeps_its_poisson_ratio(tmp_path):
    def pull(peak):
        strain = np.linspace(0, peak, 40)
        return coupon_of(strain, np.minimum(70e3 * strain, 120 + 500 * strain))

    model = tmp_path / "a.onnx"
    first = duhem.train(pull(0.01), model, poisson=0.3, states=0, **QUICK)
    further = duhem.train([pull(0.01), pull(0.02)], model, start_from=model, **QUICK)
    assert further["poisson"] == 0.3
    assert further["range"]["shape"] == pytest.approx(2 * first["range"]["shape"], rel=0.05)
    with pytest.raises(duhem.InputError, match="coupon tests alone"):
        duhem.train(law_data("j2"), model, start_from=model)
    strain = zigzag([0, 0.01, 0], 80)
    looped = coupon_of(
        strain, 7e3 * strain + 3e3 * strain * (0.01 - strain) * 100 * np.sign(np.gradient(strain))
    )
    with pytest.raises(duhem.InputError, match=r"makes a loop, and .* is elastic"):
        duhem.train(looped, model, start_from=model)
