"""The cases in examples/ run as their comments say."""

import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from support import ROOT, run, succeed

import duhem
from duhem.meshes.specimens import notched_specimen

pytestmark = pytest.mark.slow


def test_the_two_phase_cell_is_stronger_than_its_matrix(tmp_path):
    summary = duhem.rve(ROOT / "examples/two_phase_rve.toml", tmp_path / "d.h5", paths=1, steps=12)
    assert summary["fractions"]["1"] == pytest.approx(0.2, abs=0.5 / 6**3)
    assert np.abs(duhem.read_dataset(tmp_path / "d.h5").S).max() > 300 + 1500 * 0.04


def test_the_notched_steel_bar_is_left_longer(tmp_path):
    notched_specimen(tmp_path / "notched.msh", divisions=6)
    duhem.solve(shutil.copy(ROOT / "examples/notched_steel.toml", tmp_path), tmp_path / "out")
    history = pd.read_csv(tmp_path / "out/history.csv")
    assert history["grip.force_y"].max() == pytest.approx(180 * 6 * 1.5)
    # Unloading is elastic, so it retraces the slope of the first step.
    recovered = history["end.u_y"].max() - history["end.u_y"].iloc[-1]
    assert recovered == pytest.approx(7 * history["end.u_y"][0], rel=0.02)
    assert history["end.u_y"].iloc[-1] > 0.2 * recovered


def test_the_polycrystal_creeps_ever_slower_and_keeps_its_strain(tmp_path):
    duhem.rve(ROOT / "examples/creep_rve.toml", tmp_path / "creep.csv")
    table = pd.read_csv(tmp_path / "creep.csv")
    held = table["F11"][14:30]
    assert (np.diff(held) > 0).all()
    assert (np.diff(held, 2) < 0).all()
    assert table["F11"].iloc[-1] > held.iloc[0]
    assert abs(table["S11"].iloc[-1]) < 1e-4


def test_the_slurm_script_starts_a_rank_for_each_task(tmp_path):
    case = (ROOT / "examples/two_phase_rve.toml").read_text().replace("steps = 60", "steps = 3")
    (tmp_path / "case.toml").write_text(case)
    arguments = ("bash", "examples/rve.slurm", tmp_path / "case.toml", tmp_path / "data.h5")
    result = run(*arguments, cwd=ROOT, env={"SLURM_NTASKS": "2", "PATHS": "3"})
    assert result.returncode == 0, result.stderr
    assert len(duhem.read_dataset(tmp_path / "data.h5").paths) == 3


@pytest.mark.parametrize(
    ("paths", "arguments", "passed"),
    [
        ("", "alloy", "alloy -o alloy.h5 --paths 256"),
        ("8", "cells/a.toml --size 4", "cells/a.toml -o a.h5 --paths 8 --size 4"),
        ("case", "alloy b.csv --follow c.csv", "alloy -o b.csv --follow c.csv"),
    ],
)
def test_the_slurm_script_passes_options_on(paths, arguments, passed, tmp_path):
    (tmp_path / "run").write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / "run").chmod(0o755)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    script = ("bash", ROOT / "examples/rve.slurm", *arguments.split())
    result = run(*script, cwd=tmp_path, env={"SLURM_NTASKS": "2", "PATHS": paths})
    assert result.stdout == f"mpiexec -n 2 duhem rve {passed}\n", result.stderr


@pytest.mark.slow
def test_a_ball_dents_a_learned_metal_as_it_does_the_law(tmp_path):
    succeed(sys.executable, ROOT / "examples/indentation.py", tmp_path, 4)
    law = 'law = "j2"\nyoung = 70e3\npoisson = 0.32\nyield_stress = 120\nhardening = 500'
    case = (tmp_path / "indentation.toml").read_text().replace('model = "metal.onnx"', law)
    (tmp_path / "law.toml").write_text(case)
    duhem.solve(tmp_path / "law.toml", tmp_path / "law")
    ours, theirs = (pd.read_csv(tmp_path / name / "history.csv") for name in ("results", "law"))
    force = -theirs["ball.force_y"].to_numpy()
    assert -ours["ball.force_y"].to_numpy() == pytest.approx(force, abs=0.01 * force.max())
    assert (force[-1], ours["dent.u_y"].iloc[-1]) == (0, pytest.approx(-0.017, abs=0.002))
    # Tabor's mean pressure is near three yield stresses, on a circle of about 2πRh.
    assert 2.4 < force.max() / (2 * np.pi * 5 * 0.02) / 128 < 3.6
