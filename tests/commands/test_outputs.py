"""No command loses a user's file, leaves half of its own, or shares its output with another job."""

import errno
import json
import os
import shutil
import sys

import h5py
import numpy as np
import pytest
from support import ROOT, duhem_cli, run

import duhem
from duhem.base import locks
from duhem.base.outputs import atomic_write

STORED = ROOT / "tests/stored/version-1"
STEEL = 'law = "j2"\nyoung = 70e3\npoisson = 0.3\nyield_stress = 100\nhardening = 500\n'
SMALL = {"size": 2, "paths": 2, "steps": 4}


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The working folder, with a structural case, a model and a dataset."""
    for name in ("solve/strip.inp", "model.onnx", "dataset.csv", "dataset.h5"):
        shutil.copy(STORED / name, tmp_path)
    text = (STORED / "solve/case.toml").read_text().replace("../model", "model")
    (tmp_path / "case.toml").write_text(text.replace("steps = 4", "steps = 4\ntime.accuracy = 0"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def refused(folder, message, job, *arguments, **options):
    before = contents(folder)
    with pytest.raises(duhem.InputError, match=message):
        job(*arguments, **options)
    assert contents(folder) == before


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_no_output_may_be_an_input_under_any_name(home, link):
    with h5py.File("grid.h5", "w") as file:
        file["phases"] = np.zeros((2, 2, 2), dtype=int)
    (home / "cell.toml").write_text(f'microstructure.file = "grid.h5"\n[phases.0]\n{STEEL}')
    names = {name: f"other-{name}" if link else name for name in ("dataset.csv", "grid.h5")}
    for name, other in names.items() if link else ():
        link(name, other)
    data, grid = names.values()
    refused(home, "this is the input", duhem.rve, "cell.toml", data, follow="dataset.csv")
    refused(home, "this is the input", duhem.rve, "cell.toml", grid, paths=1, steps=2)
    refused(home, "this is the input", duhem.predict, "model.onnx", "dataset.csv", data)


def test_a_solve_does_not_replace_the_fields_that_are_its_mesh(home):
    duhem.solve("case.toml", "out")
    case = f'mesh = "out/fields/step-000004.vtu"\nkind = "plane-strain"\n[materials.all]\n{STEEL}'
    (home / "next.toml").write_text(case + "[[displacement]]\non = { x = 0 }\nx = 0\ny = 0\n")
    refused(home, "this is the input", duhem.solve, "next.toml", "out")


JOBS = {
    "solve": lambda: duhem.solve("case.toml", "."),
    "discover": lambda: duhem.discover("dataset.h5", "."),
    "export": lambda: duhem.export_umat("model.onnx", "."),
    "compare": lambda: duhem.compare(
        duhem.sample(duhem.load("model.onnx"), duhem.Loading(paths=12, steps=4)), "."
    ),
    "demo": lambda: duhem.demo("."),
    "rve": lambda: duhem.rve("alloy", "a.h5", **SMALL),
}


@pytest.mark.parametrize(
    ("job", "name"),
    [
        *(
            ("solve", name)
            for name in ("history.csv", "summary.json", "fields.pvd", "out_of_range.csv")
        ),
        ("solve", "force_displacement.png"),
        ("solve", "fields/step-000099.vtu"),
        ("discover", "spectrum.png"),
        ("export", "README.md"),
        ("compare", "report.html"),
        ("compare", "recommended.onnx"),
        ("demo", "alloy.onnx"),
        ("rve", "a.h5.unfinished/path-00000.h5"),
    ],
)
def test_a_file_that_duhem_did_not_write_stays(home, job, name):
    (home / name).parent.mkdir(exist_ok=True)
    (home / name).write_text("time,force\n0,1\n")
    refused(home, f"{name}: .*would replace", JOBS[job])


@pytest.mark.parametrize("job", ["solve", "discover", "export", "rve"])
def test_a_command_replaces_its_own_files_and_leaves_the_others(home, job):
    for name in ("fields/notes.vtu", "a.h5.unfinished/notes.txt", "checkpoint/notes.txt"):
        (home / name).parent.mkdir()
        (home / name).write_text("mine")
    before = contents(home)
    JOBS[job]()
    first = contents(home)
    JOBS[job]()
    assert contents(home).keys() == first.keys()
    assert contents(home).items() > before.items()


def on_a_full_disk(size, *arguments):
    """A limit on the size of files makes writes fail as a full disk does."""
    script = f"""
import resource, duhem.commands.main
from mpi4py import MPI
resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))
duhem.commands.main.main()
"""
    return run(sys.executable, "-B", "-c", script, *arguments)


@pytest.mark.parametrize(
    "command",
    [
        "predict model.onnx dataset.h5 -o earlier.h5",
        "predict model.onnx dataset.h5 -o earlier.csv",
        "rve alloy -o earlier.h5 --size 2 --paths 1 --steps 4",
        "solve case.toml -o out",
    ],
)
def test_a_full_disk_gives_one_message_and_leaves_earlier_results(home, command):
    assert duhem_cli(*command.split()).returncode == 0
    before = contents(home)
    done = on_a_full_disk(3000, *command.split())
    messages = [line for line in done.stderr.splitlines() if not line.startswith("[")]
    assert (done.returncode, len(messages)) == (1, 1), done.stderr
    assert "cannot be written" in messages[0]
    left = {file: content for file, content in contents(home).items() if file not in before}
    assert contents(home).items() >= before.items()
    assert not [file for file in left if file.name.startswith(".")]


def test_a_row_that_does_not_fit_is_taken_back(tmp_path):
    script = """
import pathlib, resource, duhem
from duhem.base.outputs import append
pathlib.Path("list").write_bytes(b"one</end>")
resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16))
append(pathlib.Path("list"), b" two", b"</end>")
append(pathlib.Path("list"), b" three", b"</end>")
"""
    assert "list: cannot be written" in run(sys.executable, "-B", "-c", script, cwd=tmp_path).stderr
    assert (tmp_path / "list").read_bytes() == b"one two</end>"


def test_two_writers_with_one_process_number_have_their_own_temporary_files(tmp_path):
    with atomic_write(tmp_path / "a.txt") as first, atomic_write(tmp_path / "a.txt") as second:
        first.write_text("first")
        second.write_text("second")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["first"]


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK], ids=["ENOSYS", "ENOLCK"])
def no_locks(request, monkeypatch):
    def fail(*arguments):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr("fcntl.flock", fail)


@pytest.mark.parametrize("job", ["solve", "rve"])
def test_without_locks_a_second_job_is_kept_out_and_the_first_finishes(home, no_locks, job):
    def start(**options):
        if job == "solve":
            return duhem.solve("case.toml", "out", **options)
        return duhem.rve("alloy", "out.h5", **SMALL, **options)

    def intrude(fraction, status):
        if 0.4 < fraction < 1:
            refused(home, r"out.*: another .* has no locks.* delete out.*lock", start)
            tries.append(fraction)

    tries = []
    start(progress=intrude)
    assert tries
    assert not list(home.rglob("*lock"))


@pytest.mark.parametrize(
    ("holder", "ended"),
    [
        ({"pid": 2**22 + 1}, True),
        ({"host": "elsewhere"}, False),
        ({"host": "elsewhere", "job": "7", "start": None}, True),
        ({"host": "elsewhere", "job": "7", "start": "1"}, False),
    ],
    ids=["killed here", "on another node", "requeued", "a task of the same start"],
)
def test_without_locks_only_a_job_that_has_surely_ended_is_taken_over(
    tmp_path, no_locks, monkeypatch, holder, ended
):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    first, second = (locks.Claim(tmp_path / "lock", tmp_path, "run") for _ in range(2))
    first.acquire()
    record = json.loads((tmp_path / "lock").read_text()) | {"job": "3"} | holder
    first.release()
    (tmp_path / "lock").write_text(json.dumps(record))
    if ended:
        second.acquire()
        second.release()
    else:
        refused(tmp_path, "on elsewhere", second.acquire)
    assert (tmp_path / "lock").exists() != ended


def test_a_compiler_s_cache_needs_no_locks(tmp_path, no_locks, monkeypatch):
    monkeypatch.setenv("DUHEM_CACHE", str(tmp_path))
    law = duhem.law("saint-venant", young=2.0, poisson=0.0)
    assert law.update([np.diag([3, 1, 1])], law.initial_state(1), 0).S[0, 0, 0] == pytest.approx(8)


@pytest.mark.parametrize(
    ("variables", "joined"),
    [
        ({"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0", "SLURM_NTASKS": "4"}, False),
        ({"SLURM_PROCID": "2", "SLURM_NTASKS": "4"}, False),
        ({"OMPI_COMM_WORLD_SIZE": "4"}, False),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "4"}, True),
        ({"SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "1"}, True),
        ({"SLURM_STEP_NUM_TASKS": "4", "DUHEM_ALONE": "1"}, True),
    ],
    ids=["srun", "a later task", "mpirun", "batch script", "terminal", "task farm"],
)
def test_tasks_that_mpi_has_not_joined_do_not_run(home, monkeypatch, variables, joined):
    duhem.solve("case.toml", "out")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    if joined:
        assert JOBS["solve"]()["converged"]
        return
    for job in (*JOBS.values(), lambda: duhem.train("dataset.h5", "new.onnx")):
        refused(home, "started 4 tasks, but MPI has not joined them", job)
