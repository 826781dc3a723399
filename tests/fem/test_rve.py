"""The periodic RVE, against laws, laminates and energy balance, and its care for finished work."""

import json
import signal
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import fsolve
from support import mpiexec, run

import duhem
from duhem.fem import periodic
from duhem.fem.linear import LinearSystem
from duhem.material.dataset import Dataset
from duhem.material.tensors import green_strain, pack, unpack

SOFT = {"law": "j2", "young": 70e3, "poisson": 0.32, "yield_stress": 120.0, "hardening": 800.0}
STIFF = {"law": "saint-venant", "young": 140e3, "poisson": 0.2}
VISCOUS = {"law": "prony", "bulk": 50.0, "shear": 1.0, "branches": [[3.0, 0.5]]}
SMALL = {"size": 3, "paths": 4, "steps": 8}


def material(table):
    return duhem.law(table["law"], **{k: v for k, v in table.items() if k != "law"})


def write_case(folder, voxels, phases, extra=""):
    np.save(folder / "grid.npy", voxels)
    text = f'[microstructure]\nfile = "grid.npy"\n{extra}\n'
    for number, table in enumerate(phases):
        text += f"[phases.{number}]\n" + "".join(f"{k} = {v!r}\n" for k, v in table.items())
    (folder / "case.toml").write_text(text)
    return folder / "case.toml"


def generate(case, folder, name="data.h5", **options):
    duhem.rve(case, folder / name, **options)
    return duhem.read_dataset(folder / name)


def replay(law, data):
    """S, energy and dissipation of one material point along the paths of `data`."""
    result = np.zeros((len(data), 8))
    for rows in data.paths:
        state = law.initial_state(1)
        for row in rows:
            step = law.update(data.F[row][None], state, data.dt[row])
            state, result[row] = step.state, [*pack(step.S[0]), *step.energy, *step.dissipation]
    return result


@pytest.mark.parametrize(("table", "shape"), [(SOFT, (3, 2, 1)), (VISCOUS, (1, 1, 1))])
def test_a_homogeneous_cell_returns_its_law(tmp_path, table, shape):
    case = write_case(tmp_path, np.zeros(shape, dtype=int), [table], "size = [1e-6, 3e-6, 2e-6]")
    data = generate(case, tmp_path, paths=4, steps=12)
    expected = replay(material(table), data)
    found = np.column_stack([data.S, data.energy, data.dissipation])
    assert expected[:, 7].sum() > 0
    for columns in (slice(6), 6, 7):
        scale = np.abs(expected[:, columns]).max()
        np.testing.assert_allclose(found[:, columns], expected[:, columns], atol=1e-6 * scale)
    assert data.rate_independent == (table is SOFT)
    assert data.provenance["phases"]["0"]["law"] == table["law"]


@pytest.mark.parametrize("axis", range(3))
def test_a_laminate_has_its_exact_answer(tmp_path, axis):
    layers = np.moveaxis(np.tile([0, 1, 0, 0], (2, 3, 1)), 2, axis)
    case = write_case(tmp_path, layers, [SOFT, STIFF], "[loading]\namplitude = 0.1")
    data = generate(case, tmp_path, paths=1, steps=25, loading="multiaxial")

    # Each layer deforms uniformly, by F + a ⊗ n times its weight, and the tractions agree.
    laws, normal = [material(SOFT), material(STIFF)], np.eye(3)[axis]
    states, jump = [law.initial_state(1) for law in laws], np.zeros(3)

    def steps(a, F):
        return [
            law.update((F + weight * np.outer(a, normal))[None], state, 1.0)
            for law, state, weight in zip(laws, states, (0.25, -0.75), strict=True)
        ]

    def mismatch(a, F):
        soft, stiff = steps(a, F)
        return (soft.P - stiff.P)[0] @ normal

    for F, S in zip(data.F, data.S, strict=True):
        jump = fsolve(mismatch, jump, args=(F,), xtol=1e-11)
        soft, stiff = steps(jump, F)
        states = [soft.state, stiff.state]
        P = 0.75 * soft.P[0] + 0.25 * stiff.P[0]
        np.testing.assert_allclose(F @ unpack(S), P, atol=1e-6 * np.abs(data.S).max())


def test_hill_mandel_the_mean_stress_does_the_work_that_the_phases_store_and_dissipate(tmp_path):
    data = generate("alloy", tmp_path, size=3, paths=1, steps=400, loading="multiaxial")
    S, E = (
        np.concatenate([np.zeros((1, 3, 3)), A]) for A in (unpack(data.S), green_strain(data.F))
    )
    work = np.cumsum(np.einsum("nij,nij->n", (S[1:] + S[:-1]) / 2, np.diff(E, axis=0)))
    assert data.dissipation.sum() > 0.9 * work[-1]
    np.testing.assert_allclose(data.energy + data.dissipation.cumsum(), work, atol=2e-3 * work[-1])


def test_uniaxial_paths_have_no_lateral_stress(tmp_path):
    data = generate("alloy", tmp_path, size=4, paths=2, steps=10, loading="uniaxial")
    for rows in data.paths:
        *lateral, axial = np.sort(np.abs(data.S[rows, :3]).max(axis=0))
        assert 115 < axial < 150
        assert max(lateral) < 1e-6 * axial


@pytest.mark.parametrize("symmetric", [True, False])
def test_the_krylov_solvers_agree_with_the_direct_one(tmp_path, monkeypatch, symmetric):
    voxels = (np.random.default_rng(0).random((5, 4, 3)) < 0.3).astype(int)
    case = write_case(tmp_path, voxels, [SOFT, STIFF])
    direct = generate(case, tmp_path, paths=2, steps=10)
    monkeypatch.setattr(periodic, "DIRECT_VOXELS", 0)
    monkeypatch.setattr(
        periodic, "LinearSystem", lambda *given: LinearSystem(*given[:3], symmetric, given[4])
    )
    krylov = generate(case, tmp_path, paths=2, steps=10)
    assert not np.array_equal(krylov.S, direct.S)
    np.testing.assert_allclose(krylov.S, direct.S, atol=1e-6 * np.abs(direct.S).max())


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


@pytest.mark.parametrize("paths", [1, 4])
def test_the_data_does_not_depend_on_the_number_of_ranks(tmp_path, paths):
    options = SMALL | {"paths": paths}
    script = f"import duhem, json; print(json.dumps(duhem.rve('alloy', 'two.h5', **{options})))"
    result = mpiexec(2, sys.executable, "-c", script, cwd=tmp_path, timeout=120)
    assert result.returncode == 0, result.stderr
    first, second = result.stdout.replace("\n", "").replace("}{", "}\n{").splitlines()
    assert json.loads(first) == json.loads(second)
    one, two = generate("alloy", tmp_path, **options), duhem.read_dataset(tmp_path / "two.h5")
    np.testing.assert_allclose(two.S, one.S, atol=1e-9)
    assert two.provenance == one.provenance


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
    assert [path.name for path in tmp_path.iterdir()] == ["data.h5"]
    whole = generate("alloy", tmp_path, "whole.h5", **SMALL)
    np.testing.assert_allclose(duhem.read_dataset(tmp_path / "data.h5").S, whole.S, atol=1e-9)


def test_a_path_that_fails_is_not_stored_and_the_earlier_dataset_stays(tmp_path, monkeypatch):
    runtime = type(material(SOFT))
    update = runtime.update

    def brittle(self, F, *arguments):
        step = update(self, F, *arguments)
        return replace(step, converged=step.converged & (F[:, 0, 0] < 1.05))

    monkeypatch.setattr(runtime, "update", brittle)
    (tmp_path / "loading.csv").write_text("path,F11\n0,1.01\n1,1.01\n1,1.1\n")
    (tmp_path / "data.h5").write_text("earlier")
    with pytest.raises(duhem.WorkError, match=r"1 of 2 paths failed.*Path 1 failed at step 2"):
        duhem.rve("alloy", tmp_path / "data.h5", size=2, follow=tmp_path / "loading.csv")
    assert (tmp_path / "data.h5").read_text() == "earlier"
    assert [file.name for file in (tmp_path / "data.h5.unfinished").iterdir()] == ["path-00000.h5"]


@pytest.mark.parametrize(
    ("case", "options", "message"),
    [
        ("aloy", {}, "Did you mean 'alloy'"),
        ("composite", {}, "no built-in case of that name"),
        ("absent.toml", {}, "no such file"),
        ("alloy", {"size": 1000}, "2 to 64 voxels"),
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
        ("phases.1", "phases.fibre", "named by its number"),
        ("file =", "fille =", "Did you mean 'file'"),
        ("grid.npy", "case.toml", "only .npy"),
        ('.npy"', '.npy"\nfraction = 0.1', "for a generator"),
        ('.npy"', '.npy"\nsize = [1, nan, 1]', "finite"),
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
