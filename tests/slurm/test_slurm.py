"""The shipped scripts under a real Slurm, on two nodes. Run them through cluster.sh."""

import json
import os
import time

import numpy as np
import pandas as pd
import pytest
from support import ROOT, succeed

import duhem
from duhem.meshes.specimens import notched_specimen

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("DUHEM_CLUSTER" not in os.environ, reason="it needs tests/slurm/cluster.sh"),
]

SRUN = {"LAUNCHER": "srun --mpi=pmi2"}
SMALL = ("--size", "4", "--steps", "20")
CASE = """mesh = "bar.msh"
time.steps = {steps}
solver.method = "multigrid"
materials.all = {{ law = "j2", young = 70e3, poisson = 0.3, yield_stress = 120, hardening = 500 }}
displacement = [
    {{ on = "symmetry_x", x = 0 }},
    {{ on = "symmetry_y", y = 0 }},
    {{ on = "symmetry_z", z = 0 }},
    {{ on = "grip", y = 0.05 }},
]
"""


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


class Job:
    """One task on each of the two nodes."""

    def __init__(self, folder, script, *arguments, env=None, memory="2G"):
        self._printed, self.errors = folder / f"{script}.out", folder / f"{script}.err"
        options = "--parsable", "--nodes=2", "--ntasks=2", f"--mem-per-cpu={memory}"
        options += f"--output={self._printed}", f"--error={self.errors}"
        command = "sbatch", *options, f"examples/{script}.slurm", *arguments, "--json"
        self.number = succeed(*command, cwd=ROOT, env=env).stdout.strip()

    def __getitem__(self, name):
        words = succeed("scontrol", "show", "job", self.number).stdout.split()
        return dict(word.partition("=")[::2] for word in words)[name]

    def status(self):
        until(lambda: self["JobState"] in ("COMPLETED", "FAILED", "CANCELLED"))
        return int(self["ExitCode"].split(":")[0])

    def result(self):
        assert self.status() == 0, self.errors.read_text()
        assert self["NodeList"] == "node[1-2]"
        return json.loads(self._printed.read_text().splitlines()[-1])


@pytest.fixture
def bar(tmp_path):
    notched_specimen(tmp_path / "bar.msh", divisions=8)
    (tmp_path / "bar.toml").write_text(CASE.format(steps=12))
    return tmp_path / "bar.toml"


@pytest.mark.parametrize("env", [{}, SRUN], ids=["mpiexec", "srun"])
def test_two_nodes_make_the_data_of_one_process_and_train_on_it(tmp_path, env):
    data, model = tmp_path / "data.h5", tmp_path / "model.onnx"
    made = Job(tmp_path, "rve", "alloy", data, *SMALL, env=env | {"PATHS": "12"}).result()
    assert (made["ranks"], made["teams"]) == (2, 2)
    duhem.rve("alloy", tmp_path / "alone.h5", size=4, steps=20, paths=12)
    np.testing.assert_array_equal(*(duhem.read_dataset(x).S for x in (data, tmp_path / "alone.h5")))
    form = "--symmetry", "isotropic", "--flow", "plastic", "--mechanisms", "none"
    trained = Job(tmp_path, "train", data, "-o", model, *form, "--iterations", 8, env=env).result()
    assert trained["deviatoric_error"] < 15
    assert duhem.load(model).rate_independent


def test_a_solve_that_meets_its_time_limit_is_requeued_and_finishes(tmp_path, bar):
    job = Job(tmp_path, "solve", bar, "-o", tmp_path / "out", env=SRUN)
    until((tmp_path / "out/checkpoint/state.h5").exists)
    # Slurm looks at time limits twice a minute, and the solve must not end before that.
    succeed("scancel", "--signal=STOP", job.number)
    succeed("scontrol", "update", f"job={job.number}", "EndTime=now")
    until(lambda: job["Restarts"] == "1")
    assert "DUE TO TIME LIMIT" in job.errors.read_text()
    succeed("scontrol", "update", f"job={job.number}", "TimeLimit=10")
    summary = job.result()
    assert (summary["ranks"], summary["converged"]) == (2, True)
    assert 0 < summary["resumed_steps"] < 12
    duhem.solve(bar, tmp_path / "alone")
    found, expected = (pd.read_csv(tmp_path / name / "history.csv") for name in ("out", "alone"))
    np.testing.assert_allclose(found, expected, 1e-5, 1e-5)


def test_a_job_that_is_cancelled_stays_so(tmp_path, bar):
    bar.write_text(CASE.format(steps=5000))
    job = Job(tmp_path, "solve", bar, "-o", tmp_path / "out")
    until((tmp_path / "out/history.csv").exists)
    succeed("scancel", job.number)
    job.status()
    assert (job["JobState"], job["Restarts"]) == ("CANCELLED", "0")


def test_a_cell_that_exceeds_the_job_s_memory_is_refused(tmp_path):
    job = Job(tmp_path, "rve", "alloy", tmp_path / "data.h5", "--size", 70, memory="700M")
    assert job.status() == 2
    assert "GB is free for it" in job.errors.read_text()
