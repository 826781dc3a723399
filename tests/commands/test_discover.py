"""`duhem discover`, and `duhem train --states auto`."""

import json
from dataclasses import replace

import numpy as np
import pytest
from closed_forms import dataset, loading, maxwell
from matplotlib.image import imread
from specimens import law_data
from support import duhem_cli

import duhem
from duhem.commands import train
from duhem.commands.discover import describe

TWO_BRANCHES = dataset(maxwell([(1, 0.3), (1, 5)]), loading("holds", "axial", 2, 80, 0.01))


def test_the_command_prints_the_count_and_draws(tmp_path):
    duhem.write_dataset(TWO_BRANCHES, tmp_path / "data.csv")
    done = duhem_cli("discover", "data.csv", "-o", "out", "--json", cwd=tmp_path, ranks=2)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["hidden_variables"] == 2
    assert "relaxing, relaxation time 0.3:" in describe(result)
    for name in ("spectrum.png", "embedding.png"):
        assert imread(tmp_path / "out" / name).std() > 0.05


def test_a_test_machines_file_is_read_with_the_coupon_options(tmp_path):
    t = np.arange(1, 200) / 10
    force = 500 + 300 * np.exp(-t / 4)
    rows = "".join(f"{a:.1f},{b:.4f},0.1,21\n" for a, b in zip(t, force, strict=True))
    (tmp_path / "test.csv").write_text("Time [s],Force [N],Extension [mm],Room\n0,0,0,21\n" + rows)
    done = duhem_cli("discover", "test.csv", "--area", 10, "--gauge-length", 50, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Internal variables: 1." in done.stdout
    assert "relaxation time 4:" in done.stdout
    assert (tmp_path / "duhem-discover" / "spectrum.png").exists()


@pytest.mark.parametrize("rows", [1, 3, 160])
def test_an_elastic_material_is_drawn_however_few_its_rows(tmp_path, rows):
    data = dataset(maxwell([]), loading("sines", "axial", 1, 161, 0.01))
    data = duhem.Dataset(*(x[1 : rows + 1] for x in (data.path, data.time, data.F, data.S)))
    result = duhem.discover(data, tmp_path)
    assert (result["hidden_variables"], result["conclusive"]) == (0, rows == 160)
    assert len(list(tmp_path.glob("*.png"))) == 2


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "there is no data"),
        (replace(TWO_BRANCHES, S=np.nan * TWO_BRANCHES.S), "dataset 1: it has no stress"),
        (replace(TWO_BRANCHES, S=0 * TWO_BRANCHES.S), "other than zero"),
        (replace(TWO_BRANCHES, F=0 * TWO_BRANCHES.F + np.eye(3)), "no row is deformed"),
        ([TWO_BRANCHES, replace(TWO_BRANCHES, time=None)], "dataset 2 has no time"),
    ],
)
def test_data_that_says_nothing_is_refused(data, message):
    with pytest.raises(duhem.InputError, match=message):
        duhem.discover(data)


@pytest.mark.slow
def test_auto_keeps_three_states_for_three_branches(tmp_path):
    result = duhem.train(law_data("prony", paths=16), tmp_path / "model.onnx", states="auto")
    assert (result["states"], result["flow"], result["sizing"]["count"]) == (3, "viscous", 3)
    assert "Hidden variables in the data: 3. Errors of the trials" in train.describe(result)
    errors = dict(result["sizing"]["errors"])
    assert errors[3] < 1.05 * errors[6] < errors[2]
    assert duhem.load(tmp_path / "model.onnx").description["sizing"] == result["sizing"]


def test_auto_gives_an_elastic_material_no_state(tmp_path):
    result = duhem.train(law_data("neo-hooke"), tmp_path / "model.onnx", states="auto")
    assert (result["states"], result["sizing"]) == (
        0,
        {"count": 0, "conclusive": True, "errors": []},
    )
    assert result["deviatoric_error"] < 0.1
