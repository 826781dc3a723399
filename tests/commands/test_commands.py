"""The command line as a user meets it, alone and under mpiexec."""

import json
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest
from specimens import law_data
from support import UNHURRIED, duhem_cli, mpiexec, run

import duhem
from duhem.export.file.model import read_model, write_model


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Data, a law, a model trained on that data by the command, and what the command said."""
    folder = tmp_path_factory.mktemp("commands")
    duhem.write_dataset(law_data("prony", paths=10, steps=30), folder / "data.csv")
    (folder / "law.toml").write_text('law = "saint-venant"\nyoung = 100\npoisson = 0\n')
    result = duhem_cli("train", "data.csv", "-o", "model.onnx", "--json", *UNHURRIED, cwd=folder)
    assert result.returncode == 0, result.stderr
    assert "%" in result.stderr
    (folder / "train.json").write_text(result.stdout)
    return folder


def test_predict_writes_a_row_for_each_row_and_reads_no_stress(folder, tmp_path):
    table = pd.read_csv(folder / "data.csv").drop(columns=["energy", "dissipation"])
    table = table.iloc[np.arange(300).reshape(10, 30).T.ravel()].reset_index(drop=True)
    table.to_csv(tmp_path / "mixed.csv", index=False)
    table.iloc[:, :11].to_csv(tmp_path / "loading.csv", index=False)
    model = folder / "model.onnx"
    scored = duhem_cli("predict", model, "mixed.csv", "-o", "a.csv", "--json", cwd=tmp_path)
    options = ("-o", "b.csv", "--json", "--runtime", "onnxruntime")
    blind = duhem_cli("predict", model, "loading.csv", *options, cwd=tmp_path)
    a, b = pd.read_csv(tmp_path / "a.csv"), pd.read_csv(tmp_path / "b.csv")
    assert list(a) == [*table, "energy", "dissipation"]
    assert np.allclose(a.iloc[:, :11], table.iloc[:, :11])
    assert np.allclose(a, b, rtol=0, atol=1e-9)
    S = table.iloc[:, 11:].to_numpy()
    error = 100 * np.linalg.norm(a.iloc[:, 11:17].to_numpy() - S) / np.linalg.norm(S)
    assert json.loads(scored.stdout)["error"] == pytest.approx(error)
    assert "error" not in json.loads(blind.stdout)


def test_the_deviatoric_error_is_that_of_the_cauchy_stress(folder, tmp_path):
    # At a stretch of 2 the law has S11 = 150, so σ11 = 300. The data adds a pressure of 50.
    (tmp_path / "one.csv").write_text("F11,S11,S22,S33,S12,S13,S23\n2,175,100,100,0,0,0\n")
    result = duhem.predict(folder / "law.toml", tmp_path / "one.csv", tmp_path / "out.csv")
    assert result["deviatoric_error"] == pytest.approx(0, abs=1e-12)
    assert result["error"] == pytest.approx(100 * np.hypot(25, 100 * 2**0.5) / 225)


def test_check_prints_a_table_and_exits_1_on_a_violation(folder, tmp_path):
    sound = duhem_cli("check", folder / "model.onnx")
    assert sound.returncode == 0
    for row in ("polyconvexity", "runtimes", "step dependence", "ellipticity", "All checks hold"):
        assert row in sound.stdout
    program = read_model(folder / "model.onnx")
    equations = replace(program.equations, dissipation=[-program.equations.dissipation[0]])
    write_model(replace(program, equations=equations), tmp_path / "broken.onnx")
    broken = duhem_cli("check", tmp_path / "broken.onnx")
    assert broken.returncode == 1
    assert broken.stdout.endswith("Violated: dissipation.\n")


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_share_a_training(folder, tmp_path, ranks):
    result = duhem_cli(
        "train", folder / "data.csv", "-o", tmp_path / "m.onnx", "--json", *UNHURRIED, ranks=ranks
    )
    shared, alone = json.loads(result.stdout), json.loads((folder / "train.json").read_text())
    assert shared["iterations"] == alone["iterations"]
    assert shared["deviatoric_error"] == pytest.approx(alone["deviatoric_error"], rel=1e-6)


def test_there_may_be_more_ranks_than_paths(tmp_path):
    duhem.write_dataset(law_data("neo-hooke", paths=2, steps=30).select([1]), tmp_path / "one.h5")
    result = duhem_cli(
        "train", "one.h5", "-o", "m.onnx", "--json", *UNHURRIED, ranks=2, cwd=tmp_path
    )
    assert json.loads(result.stdout)["error"] < 0.1


@pytest.mark.slow
def test_a_killed_training_resumes_to_the_same_model(tmp_path):
    duhem.write_dataset(law_data("j2", paths=6, steps=40), tmp_path / "data.h5")
    arguments = ["train", "data.h5", "--json", *UNHURRIED, "-o"]
    whole = json.loads(duhem_cli(*arguments, "whole.onnx", cwd=tmp_path).stdout)
    command = [sys.executable, "-m", "duhem", *arguments, "killed.onnx"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        while not list(tmp_path.glob("killed.onnx.unfinished/[!.]*")) and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGKILL)
    assert not (tmp_path / "killed.onnx").exists()
    resumed = json.loads(duhem_cli(*arguments, "killed.onnx", cwd=tmp_path).stdout)
    assert (whole["converged"], whole["resumed"], resumed["resumed"]) == (True, False, True)
    assert resumed["iterations"] == whole["iterations"]
    assert resumed["error"] == pytest.approx(whole["error"], rel=1e-6)
    assert not list(tmp_path.glob("killed.onnx.unfinished/[!.]*"))


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train absent.csv -o out.onnx", "absent.csv: no such file"),
        ("train nan.csv -o out.onnx", "nan.csv, line 3: S11 is 'nan'"),
        ("predict foreign.onnx data.csv -o out.csv", "foreign.onnx: not a duhem model"),
        ("predict model.onnx timeless.csv -o out.csv", "timeless.csv: it has no time"),
        ("predict model.onnx data.csv -o data.csv", "data.csv: this is the input"),
        ("check data.csv", "data.csv: not a readable ONNX file"),
        ("rve broken.toml -o out.h5", "broken.toml: cannot be read"),
        ("solve absent.toml -o out", "absent.toml: no such file"),
    ],
)
def test_bad_input_gives_one_message_and_status_2(folder, ranks, arguments, message):
    (folder / "nan.csv").write_text("F11,S11\n1.1,1\n1.2,nan\n")
    (folder / "timeless.csv").write_text("F11\n1.1\n")
    (folder / "broken.toml").write_text("[phases\n")
    onnx.save(onnx.helper.make_model(onnx.GraphProto()), folder / "foreign.onnx")
    result = duhem_cli(*arguments.split(), "--json", ranks=ranks, cwd=folder, timeout=120)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith(f"duhem: {message}")
    assert result.stderr.count("\n") == 1
    assert not list(folder.glob("out*"))


def test_an_unforeseen_error_on_one_rank_stops_them_all():
    script = """
import duhem, duhem.commands.main
from mpi4py import MPI

def solve(*arguments, **options):
    1 / (MPI.COMM_WORLD.rank - 1)
    MPI.COMM_WORLD.barrier()

duhem.solve = solve
duhem.commands.main.main()
"""
    result = mpiexec(2, sys.executable, "-c", script, "solve", "x", "-o", "y", timeout=120)
    assert result.returncode == 1
    assert "ZeroDivisionError" in result.stderr


def without(*modules):
    hide = f"import sys; sys.modules.update(dict.fromkeys({modules!r}))"
    return sys.executable, "-c", f"{hide}; from duhem.commands.main import main; main()"


@pytest.mark.slow
def test_without_dolfinx_training_works_and_the_solvers_say_what_to_install(folder, tmp_path):
    plain = without(
        "dolfinx", "dolfinx_mpc", "petsc4py", "mpi4py", "meshio", "gmsh", "ufl", "basix"
    )
    trained = run(*plain, "train", folder / "data.csv", "-o", "m.onnx", cwd=tmp_path)
    assert "Held-out error" in trained.stdout, trained.stderr
    for arguments in (
        "rve alloy -o a.h5",
        "learn alloy -o a.onnx",
        "solve case.toml -o out",
        "demo",
    ):
        result = run(*plain, *arguments.split(), cwd=tmp_path)
        assert result.returncode == 2
        assert "conda-forge fenics-dolfinx" in result.stderr


def test_using_a_model_needs_no_torch(folder, tmp_path):
    arguments = ("predict", "model.onnx", "data.csv", "-o", tmp_path / "out.csv")
    result = run(*without("torch", "mpi4py"), *arguments, cwd=folder)
    assert "deviatoric error" in result.stdout, result.stderr


def test_a_time_limit_s_signal_is_not_reported_as_a_crash(tmp_path):
    command = [sys.executable, "-m", "duhem", "rve", "alloy", "-o", "d.h5", "--size", "8"]
    with subprocess.Popen(
        [*command, "--paths", "1000"], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    ) as job:
        next(line for line in job.stderr if "paths" in line)
        job.terminate()
        assert "PETSC" not in job.stderr.read()
    assert job.returncode == -signal.SIGTERM
