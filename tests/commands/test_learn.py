"""`duhem learn` on a laminate, which is quick to compute and far from isotropic."""

import json
import shutil

import numpy as np
import pytest
from support import ROOT, duhem_cli

import duhem
from duhem.base.parallel import world
from duhem.base.resume import digest
from duhem.export.runtimes.native import Native
from duhem.material.driving.replay import replay
from duhem.material.tensors import deviator, log_strain, norm, pack, unpack
from duhem.material.training.student import Student
from duhem.meshes.specimens import notched_specimen, write_notched_case

PHASES = """
[phases.0]
law = "j2"
young = 70e3
poisson = 0.3
yield_stress = 120
hardening = 800
[phases.1]
law = "j2"
young = 200e3
poisson = 0.3
yield_stress = 400
hardening = 800
[loading]
steps = 30
amplitude = 0.02
"""
LAMINATE = '[microstructure]\nfile = "layers.npy"\n' + PHASES
RANDOM = '[microstructure]\ngenerator = "gaussian-field"\nvoxels = 3\nfraction = 0.3\n' + PHASES


def write_cell(folder):
    np.save(folder / "layers.npy", np.arange(2).reshape(2, 1, 1))
    (folder / "cell.toml").write_text(LAMINATE)
    return folder / "cell.toml"


@pytest.fixture
def cell(tmp_path, monkeypatch):
    monkeypatch.setattr("duhem.jobs.course._ITERATIONS", 150)
    return write_cell(tmp_path)


def deviatoric_error(model, data):
    found, wanted = (deviator(unpack(S)) for S in (replay(duhem.load(model), data).S, data.S))
    return 100 * np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


@pytest.mark.slow
def test_two_ranks_reach_the_target_on_paths_that_steered_nothing(tmp_path):
    cell, model = write_cell(tmp_path), tmp_path / "m.onnx"
    done = duhem_cli("learn", cell, "-o", model, "--target", 1, "--minutes", 999, "--json", ranks=2)
    assert done.returncode == 0, done.stderr
    assert "left" in done.stderr
    result, data = json.loads(done.stdout), duhem.read_dataset(tmp_path / "m.h5")
    assert (result["reached"], result["stopped"], result["ranks"]) == (True, "target", 2)
    assert result["paths"] == len(data.paths) == result["training_paths"] + 12
    stated = deviatoric_error(model, data.select(result["held_out_paths"]))
    assert stated == pytest.approx(result["deviatoric_error"], rel=0.02)

    duhem.rve(cell, tmp_path / "other.h5", paths=12, loading="multiaxial", seed=5)
    assert deviatoric_error(model, duhem.read_dataset(tmp_path / "other.h5")) < 1.2
    assert duhem.check(model)["passed"]
    assert not (tmp_path / "m.onnx.unfinished").exists()
    # Training further holds the same paths out.
    further = duhem.train(tmp_path / "m.h5", model, start_from=model, iterations=1)
    assert further["held_out_paths"] == result["held_out_paths"]


@pytest.mark.slow
def test_it_resumes_after_a_kill_and_goes_on_with_more_minutes(cell, tmp_path):
    def kill(fraction, status):
        if "iteration 9" in status:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        duhem.learn(cell, model := tmp_path / "m.onnx", target=0.2, progress=kill)
    assert not model.exists()
    (first,) = tmp_path.glob("m.onnx.unfinished/*/turning.h5")
    written = first.stat().st_mtime_ns

    short = duhem.learn(cell, model, target=0.2, minutes=1e-3)
    assert (short["resumed"], short["reached"], short["stopped"]) == (True, False, "budget")
    assert short["deviatoric_error"] > 0.2
    assert first.stat().st_mtime_ns == written
    longer = duhem.learn(cell, model, target=0.2, minutes=999)
    assert (longer["resumed"], longer["reached"]) == (True, True)


@pytest.mark.slow
def test_a_part_that_leaves_the_range_is_learned_until_it_stays_in(cell, tmp_path):
    part = write_notched_case(tmp_path)
    text = part.read_text().replace("steps = 20", "steps = 6\naccuracy = 0")
    part.write_text(text.replace("0.0215", "0.2"))
    notched_specimen(part.with_suffix(".msh"), divisions=3)
    result = duhem.learn(cell, tmp_path / "alloy.onnx", for_case=part, minutes=999)
    assert result["reached"]
    assert result["part"]["solves"] > 1
    assert max(result["part"]["loaded_error"], result["part"]["typical_error"]) <= 2
    assert duhem.solve(part, tmp_path / "out")["out_of_range"] == 0


@pytest.mark.slow
def test_the_scatter_is_that_of_other_seeds(cell, tmp_path):
    cell.write_text(RANDOM)
    result = duhem.learn(cell, tmp_path / "m.onnx", target=50, scatter=True)
    data, paths = (
        [],
        {"paths": 4, "loading": "multiaxial", "seed": int(digest(0, "scatter")[:15], 16)},
    )
    for seed in range(2):
        cell.write_text(RANDOM.replace("voxels", f"seed = {seed}\nvoxels"))
        duhem.rve(cell, tmp_path / "d.h5", **paths)
        data.append(deviator(unpack(duhem.read_dataset(tmp_path / "d.h5").S)))
    expected = 100 * np.linalg.norm(data[1] - data[0]) / np.linalg.norm(data[0])
    assert result["scatter"]["realisations"][0] == pytest.approx(expected, rel=0.02)
    assert result["scatter"]["finer"] > 0


@pytest.mark.slow
def test_the_stored_work_of_version_1_resumes(tmp_path, cell):
    folder = shutil.copytree(ROOT / "tests/stored/version-1/learn", tmp_path / "learn")
    (work,) = (folder / "m.onnx.unfinished").iterdir()
    (kept,) = json.loads((work / "ledger.json").read_text())["rounds"]
    first = duhem.read_dataset(work / "turning.h5")
    result = duhem.learn(folder / "cell.toml", folder / "m.onnx", target=50, minutes=999)
    assert (result["resumed"], result["rounds"]) == (True, [kept])
    np.testing.assert_array_equal(
        duhem.read_dataset(result["data"]).select(range(4, 16)).S, first.S
    )
    assert result["training_errors"]["deviatoric_error"] < 3 * kept["fit_error"]


def test_a_model_that_grows_keeps_its_stress(cell, tmp_path):
    duhem.rve(cell, tmp_path / "d.h5", paths=6)
    data = duhem.read_dataset(tmp_path / "d.h5")
    student = Student(data, 0, Native, world())
    run = student.start(0)
    grown = student.grown(run)
    assert grown.program.record.form.states == 2 * run.program.record.form.states
    before, after = (replay(Native(student.program(x, data)), data).S for x in (run, grown))
    assert np.abs(after - before).max() < 0.01 * np.abs(before).max()


def test_turning_paths_span_all_deviators_unload_and_keep_to_the_amplitude():
    steel = duhem.law("j2", young=200e3, poisson=0.3, yield_stress=250)
    data = duhem.sample(steel, duhem.Loading(family="turning", paths=4, steps=80, amplitude=0.02))
    strains = log_strain(data.F)
    assert np.abs(strains).max() == pytest.approx(0.02, rel=0.1)
    assert np.abs(strains).max() <= 0.02 + 1e-12
    for rows in data.paths:
        spread = np.linalg.svdvals(pack(deviator(strains[rows])))
        assert spread[4] > 0.1 * spread[0]
        assert np.ptp(np.linalg.det(data.F[rows])) > 1e-4
        assert (np.diff(norm(deviator(strains[rows]))) < 0).mean() > 0.25


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": 0}, "target"),
        ({"minutes": -1}, "minutes"),
        ({"scatter": True}, "no other realisation"),
        ({"for_case": "notched.toml"}, "none of its materials is the model"),
        ({"output": "m.h5"}, "must end in .onnx"),
    ],
)
def test_bad_input_is_refused_before_any_work(cell, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    write_notched_case(tmp_path)
    before = set(tmp_path.iterdir())
    with pytest.raises(duhem.InputError, match=message):
        duhem.learn(cell, **{"output": "m.onnx"} | options)
    assert set(tmp_path.iterdir()) == before


def test_a_dataset_of_rve_is_not_replaced(cell, tmp_path):
    duhem.rve(cell, tmp_path / "m.h5", paths=1)
    kept = shutil.copy(tmp_path / "m.h5", tmp_path / "kept.h5")
    with pytest.raises(duhem.InputError, match="did not make this dataset"):
        duhem.learn(cell, tmp_path / "m.onnx")
    assert (tmp_path / "m.h5").read_bytes() == kept.read_bytes()
