"""The periodic RVE, against laws, laminates and energy balance, and its care for finished work."""

import re
import signal
import sys
from dataclasses import replace

import numpy as np
import pytest
from cell_support import (
    COPPER,
    SOFT,
    STIFF,
    VISCOUS,
    assert_close,
    assert_hill_mandel,
    assert_is_laminate,
    assert_is_law,
    generate,
    material,
    replay,
    write_case,
)
from scipy.spatial.transform import Rotation
from specimens import untrained, with_limits
from support import run

import duhem
from duhem.export.file.model import write_model
from duhem.fem.core.memory import Resources
from duhem.material.data.dataset import Dataset
from duhem.material.frameworks import Architecture
from duhem.material.tensors import unpack

SMALL = {"size": 3, "paths": 4, "steps": 8}
ASSEMBLED = "\n[solver]\nassemble = true\n"
SPECKLED = (np.random.default_rng(0).random((5, 4, 3)) < 0.3).astype(int)


@pytest.mark.parametrize("solver", ["", ASSEMBLED])
@pytest.mark.parametrize(("table", "shape"), [(SOFT, (3, 2, 1)), (VISCOUS, (1, 1, 1))])
def test_a_homogeneous_cell_returns_its_law(tmp_path, table, shape, solver):
    extra = "size = [1e-6, 3e-6, 2e-6]" + solver
    case = write_case(tmp_path, np.zeros(shape, dtype=int), [table], extra)
    data = generate(case, tmp_path, paths=4, steps=12)
    assert_is_law(data, table)
    assert data.rate_independent == (table is SOFT)
    assert data.provenance["phases"]["0"]["law"] == table["law"]


@pytest.mark.parametrize(("axis", "element"), [(0, "mean-dilatation"), (1, "full"), (2, "reduced")])
def test_a_laminate_has_its_exact_answer(tmp_path, axis, element):
    layers = np.moveaxis(np.tile([0, 1, 0, 0], (2, 3, 1)), 2, axis)
    extra = f'[loading]\namplitude = 0.1\n[solver]\nelement = "{element}"'
    case = write_case(tmp_path, layers, [SOFT, STIFF], extra)
    data = generate(case, tmp_path, paths=1, steps=25, loading="multiaxial")
    assert_is_laminate(data, axis, 0.25)


def test_hill_mandel_the_mean_stress_does_the_work_that_the_phases_store_and_dissipate(tmp_path):
    data = generate("alloy", tmp_path, size=3, paths=1, steps=400, loading="multiaxial")
    assert_hill_mandel(data)


@pytest.mark.parametrize("solver", ["", ASSEMBLED])
def test_a_learned_model_is_a_phase_like_any_other(tmp_path, solver):
    program = with_limits(untrained(Architecture("gsm", "tensor", 2, "plastic"))[0])
    write_model(program, tmp_path / "model.onnx")
    (tmp_path / "loading.csv").write_text("path,F12\n0,0.005\n0,0.01\n1,0.2\n")
    case = write_case(tmp_path, np.zeros((2, 2, 2), dtype=int), [{"model": "model.onnx"}], solver)
    summary = duhem.rve(case, tmp_path / "data.h5", follow=tmp_path / "loading.csv")
    data = duhem.read_dataset(tmp_path / "data.h5")
    assert_close(data.S, replay(duhem.load(tmp_path / "model.onnx"), data)[:, :6])
    assert summary["out_of_range_paths"] == 1


def test_uniaxial_paths_have_no_lateral_stress(tmp_path):
    data = generate("alloy", tmp_path, size=4, paths=2, steps=10, loading="uniaxial")
    for rows in data.paths:
        *lateral, axial = np.sort(np.abs(data.S[rows, :3]).max(axis=0))
        assert 115 < axial < 150
        assert max(lateral) < 1e-6 * axial


@pytest.mark.parametrize(
    ("phases", "element"),
    [
        ([SOFT, STIFF], "mean-dilatation"),
        ([SOFT, STIFF], "full"),
        ([VISCOUS, STIFF | {"young": 1e6}], "mean-dilatation"),  # past single precision
        ([SOFT, STIFF | {"young": 1e-3}], "mean-dilatation"),  # pores
    ],
)
def test_the_fast_path_agrees_with_the_assembled_one(tmp_path, phases, element):
    extra = f'size = [1, 1.5, 0.5]\n[solver]\nelement = "{element}"\n'
    fast, assembled = (
        generate(write_case(tmp_path, SPECKLED, phases, extra + more), tmp_path, paths=2, steps=20)
        for more in ("", "assemble = true")
    )
    assert not np.array_equal(fast.S, assembled.S)
    assert_close(fast.S, assembled.S)
    assert_close([fast.energy, fast.dissipation], [assembled.energy, assembled.dissipation])


@pytest.mark.parametrize("solver", ["", ASSEMBLED])
def test_grains_are_phases_with_turned_axes(tmp_path, solver):
    turns = Rotation.random(2, rng=np.random.default_rng(1)).as_quat(scalar_first=True)
    np.savetxt(tmp_path / "grains.csv", turns, delimiter=",", header="qw,qx,qy,qz", comments="")
    case = write_case(tmp_path, SPECKLED, [COPPER], 'orientations = "grains.csv"' + solver)
    grains = generate(case, tmp_path, paths=1, steps=20, loading="uniaxial")
    phases = [COPPER | {"orientation": turn.tolist()} for turn in turns]
    case = write_case(tmp_path, SPECKLED, phases)
    assert_close(grains.S, generate(case, tmp_path, paths=1, steps=20, loading="uniaxial").S)


@pytest.mark.parametrize("solver", ["", ASSEMBLED])
def test_a_history_controls_any_mix_of_stress_and_strain(tmp_path, solver):
    control = "[[history]]\ntime = [1, 5]\nP11 = [150, -100]\nP22 = 40\nP12 = [20, 20]\nF23 = 0.004"
    case = write_case(tmp_path, SPECKLED, [SOFT, STIFF], control + solver)
    data = generate(case, tmp_path, steps=8)
    time = np.array([0.25, 0.5, 0.75, 1, 2, 3, 4, 5])
    P = data.F @ unpack(data.S)
    np.testing.assert_allclose(data.time, time)
    assert_close(P[:, 0, 0], [37.5, 75, 112.5, 150, 87.5, 25, -37.5, -100])
    assert_close(P[:, 1, 1], 8 * time, 1e-5)
    assert_close(P[:, 0, 1], 20 * np.minimum(time, 1), 1e-5)
    np.testing.assert_allclose(data.F[:, 1, 2], 0.0008 * time)
    assert (data.F[:, 2, 2] == 1).all()
    assert data.dissipation.sum() > 0


def test_a_held_stress_makes_a_standard_solid_creep(tmp_path):
    control = "[[history]]\ntime = [1e-6, 4]\nP12 = [1e-3, 1e-3]"
    case = write_case(tmp_path, np.zeros((2, 2, 2), dtype=int), [VISCOUS], control)
    data = generate(case, tmp_path, steps=80)
    # The moduli are 4 at once and 1 in the end, and the retardation time is 0.5 × 4/1.
    assert_close(data.F[39:, 0, 1], 1e-3 * (1 - 0.75 * np.exp(-data.time[39:] / 2)), 1e-3)


def test_a_stress_past_the_limit_load_fails_as_work(tmp_path):
    control = "[[history]]\ntime = [1]\nP11 = 200\nP22 = 0\nP33 = 0"
    case = write_case(tmp_path, np.zeros((2, 2, 2), dtype=int), [SOFT | {"hardening": 0}], control)
    with pytest.raises(duhem.WorkError, match="Path 0 failed at step 3"):
        duhem.rve(case, tmp_path / "data.h5", steps=4)
    assert not list(tmp_path.glob("data*"))


@pytest.mark.parametrize("case", ["composite", "polycrystal"])
def test_the_rate_dependent_cases_relax_in_a_hold(tmp_path, case):
    (tmp_path / "hold.csv").write_text("time,F12\n0.01,0.004\n0.02,0.008\n10,0.008\n")
    data = generate(case, tmp_path, size=4, follow=tmp_path / "hold.csv")
    assert 0.3 < data.S[2, 3] / data.S[1, 3] < 0.9
    assert not data.rate_independent
    assert (data.dissipation > 0).all()


def test_follow_keeps_rows_labels_and_rotations(tmp_path):
    half_turn, pulled = np.diag([-1.0, -1, 1]), np.diag([1.01, 1, 0.99])
    F = np.array([np.eye(3), pulled, pulled, half_turn @ pulled, np.eye(3)])
    loading = Dataset(np.array(list("babba")), None, F, np.full((5, 6), np.nan))
    duhem.write_dataset(loading, tmp_path / "loading.csv")
    case = write_case(tmp_path, np.zeros((2, 2, 2), dtype=int), [SOFT])
    data = generate(case, tmp_path, "data.csv", follow=tmp_path / "loading.csv")
    assert list(data.path) == list("babba")
    np.testing.assert_array_equal(data.F, F)
    np.testing.assert_allclose(data.S, replay(material(SOFT), loading)[:, :6], atol=1e-6)

    case = write_case(tmp_path, np.zeros((2, 2, 2), dtype=int), [VISCOUS])
    with pytest.raises(duhem.InputError, match="Add a time column"):
        duhem.rve(case, tmp_path / "data.csv", follow=tmp_path / "loading.csv")


def test_a_second_run_is_kept_out_of_the_first_one_s_folder(tmp_path, monkeypatch):
    def intrude(fraction, status):
        if not messages:
            with pytest.raises(duhem.InputError, match="another run") as refusal:
                duhem.rve("alloy", tmp_path / "data.h5", **SMALL)
            messages.append(refusal)
        statuses.append((fraction, status))

    messages, statuses = [], []
    monkeypatch.setattr("duhem.fem.rve.progress._WARM_UP", -1)
    assert duhem.rve("alloy", tmp_path / "data.h5", progress=intrude, **SMALL)["rows"] == 32
    assert statuses == sorted(statuses, key=lambda status: status[0])
    assert re.fullmatch(r"2 of 4 paths, \d+:\d\d:\d\d left", dict(statuses)[0.5])


@pytest.mark.parametrize("case", ["alloy", "composite", "file"])
def test_a_cell_that_cannot_fit_in_memory_is_refused(tmp_path, monkeypatch, case):
    monkeypatch.setattr(Resources, "of", lambda comm: Resources(1, 1e9))
    size = 200
    if case == "file":
        case, size = write_case(tmp_path, np.zeros((99, 99, 99), dtype=np.uint8), [SOFT]), None
    with pytest.raises(duhem.InputError, match=r"needs about .* GB of memory, and 1.0 GB is free"):
        duhem.rve(case, tmp_path / "data.h5", size=size)


def test_a_killed_run_resumes_but_not_onto_other_inputs(tmp_path):
    script = f"""
import duhem, os, signal
def progress(fraction, status):
    if fraction > 0.6:
        os.kill(os.getpid(), signal.SIGKILL)
duhem.rve("alloy", "data.h5", progress=progress, **{SMALL})
"""
    assert run(sys.executable, "-c", script, cwd=tmp_path).returncode == -signal.SIGKILL
    assert not (tmp_path / "data.h5").exists()
    with pytest.raises(duhem.InputError, match="other inputs"):
        duhem.rve("alloy", tmp_path / "data.h5", seed=1, **SMALL)
    assert duhem.rve("alloy", tmp_path / "data.h5", **SMALL)["resumed_paths"] == 2
    assert {path.name for path in tmp_path.iterdir()} == {"data.h5", "data.cell.png"}
    whole = generate("alloy", tmp_path, "whole.h5", **SMALL)
    np.testing.assert_allclose(duhem.read_dataset(tmp_path / "data.h5").S, whole.S, atol=1e-9)


def test_a_path_that_fails_is_not_stored_and_the_earlier_dataset_stays(tmp_path, monkeypatch):
    runtime = type(material(SOFT))
    update = runtime.update

    def brittle(self, F, *arguments):
        step = update(self, F, *arguments)
        return replace(step, converged=step.converged & (F[:, 0, 0] < 1.05))

    monkeypatch.setattr(runtime, "update", brittle)
    monkeypatch.setattr("duhem.fem.rve.voxels.voxel_cell.Compiled", ())
    (tmp_path / "loading.csv").write_text("path,F11\n0,1.01\n1,1.01\n1,1.1\n")
    (tmp_path / "data.h5").write_text("earlier")
    with pytest.raises(duhem.WorkError, match=r"1 of 2 paths failed.*Path 1 failed at step 2"):
        duhem.rve("alloy", tmp_path / "data.h5", size=2, follow=tmp_path / "loading.csv")
    assert (tmp_path / "data.h5").read_text() == "earlier"
    assert [file.name for file in tmp_path.glob("data.h5.unfinished/*.h5")] == ["path-00000.h5"]


@pytest.mark.parametrize(
    ("case", "options", "message"),
    [
        ("aloy", {}, "Did you mean 'alloy'"),
        ("foam", {}, "no built-in case of that name"),
        ("absent.toml", {}, "no such file"),
        ("alloy", {"size": 1000}, "2 to 256 voxels"),
        ("alloy", {"paths": 0}, "paths = 0"),
        ("alloy", {"loading": "twist"}, "multiaxial"),
        ("alloy", {"follow": "a.csv", "steps": 3}, "follow sets the loading"),
    ],
)
def test_bad_options_are_refused(tmp_path, case, options, message):
    with pytest.raises(duhem.InputError, match=message):
        duhem.rve(case, tmp_path / "data.h5", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("phases.1", "phases.2", r"voxel \(0, 0, 1\) is of phase 1.*Add \[phases.1\]"),
        ("file =", "fille =", "Did you mean 'file'"),
        ("grid.npy", "case.toml", "is a .npy, .h5, .* file of voxels"),
        ('.npy"', '.npy"\nfraction = 0.1', "does not apply to a voxel file"),
        ('.npy"', '.npy"\nsize = [1, nan, 1]', "finite"),
        ('.npy"', '.npy"\n[solver]\nelement = "reduced"\nassemble = true', "singular"),
        ('.npy"', '.npy"\n[[history]]\ntime = [1]\nF11 = 1\nP11 = 0', "cannot both"),
        ('.npy"', '.npy"\n[[history]]\ntime = [1]\nP12 = 1\nP21 = 0', "free to spin"),
        ('.npy"', '.npy"\n[[history]]\ntime = [1, 2]\nF11 = [1.1]', "each of the 2 times"),
        ('.npy"', '.npy"\n[[history]]\ntime = [2, 1]', "time must rise"),
        ('.npy"', '.npy"\n[[history]]\ntime = [1]\nF11 = -1', "det F is not positive"),
        ('.npy"', '.npy"\n[[history]]\ntime = [1]\n[loading]\npaths = 2', "'paths' has no effect"),
        ("young = 140000.0", "young = -1", r"phases.1.*young"),
    ],
)
def test_bad_cases_are_refused(tmp_path, old, new, message):
    case = write_case(tmp_path, np.array([[[0, 1]]]), [SOFT, STIFF])
    case.write_text(case.read_text().replace(old, new))
    with pytest.raises(duhem.InputError, match=message):
        duhem.rve(case, tmp_path / "data.h5")


def test_without_dolfinx_both_jobs_say_what_to_install():
    script = """
import sys
sys.modules["dolfinx"] = None
import duhem
for job in (duhem.rve, duhem.solve):
    try:
        job("case.toml", "out.h5")
    except duhem.InputError as error:
        print(error)
"""
    assert run(sys.executable, "-c", script).stdout.count("conda-forge fenics-dolfinx") == 2
