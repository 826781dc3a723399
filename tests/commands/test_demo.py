"""The demo, from a wheel installed away from the checkout, and its model on a public mesh."""

import json
import shutil
import sys
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from support import ROOT, duhem_cli, run, shared_data

pytestmark = pytest.mark.slow

NOTCHED_BAR = """
mesh = "ssna303_3d.msh"
kind = "3d"
materials.all.model = "alloy.onnx"
time = { end = 1.0, steps = 8 }
displacement = [
    { on = "LowerBoundary", y = 0.0 },
    { on = "SymmetryPlane1", x = 0.0 },
    { on = "SymmetryPlane2", z = 0.0 },
    { on = "UpperBoundary", name = "grip", y = [[0, 0], [0.75, 5.4e-5], [1, 1.8e-5]] },
]
"""


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "duhem-demo")
    shutil.copytree(ROOT, folder / "source", ignore=ignored)
    pip, alone = (sys.executable, "-m", "pip"), ("--no-deps", "--no-index", "--no-build-isolation")
    assert run(*pip, "wheel", *alone, "./source", cwd=folder).returncode == 0
    (wheel,) = folder.glob("*.whl")
    assert run(*pip, "install", *alone, "--target", "site", wheel, cwd=folder).returncode == 0
    assert sorted(p.name.split("-")[0] for p in (folder / "site").iterdir()) == [
        "bin",
        "duhem",
        "duhem",
    ]

    env = {"PYTHONPATH": str(folder / "site")}
    where = run(
        sys.executable, "-c", "import duhem.fem; print(duhem.fem.__file__)", env=env, cwd=folder
    )
    assert where.stdout.startswith(str(folder / "site"))
    result = run(folder / "site/bin/duhem", "demo", "--json", cwd=folder, env=env, timeout=1500)
    assert result.returncode == 0, result.stderr
    return folder / "duhem-demo", json.loads(result.stdout)


def test_the_demo_generates_trains_solves_and_draws(demo):
    folder, result = demo
    assert result["ranks"] == result["learn"]["ranks"] == result["solve"]["ranks"] == 2
    assert result["runtime_gap"] < 1e-8
    assert result["solve"]["out_of_range"] == 0
    for picture in ("stress.png", "force_displacement.png"):
        assert (folder / picture).read_bytes().startswith(b"\x89PNG")


def test_the_demo_learns_the_alloy_to_the_default_target(demo):
    result = demo[1]["learn"]
    assert (result["error_kind"], result["rate_independent"]) == ("held-out", True)
    assert (result["reached"], result["target"]) == (True, 2)
    assert result["deviatoric_error"] < 2


def test_the_alloy_model_pulls_and_unloads_the_public_notched_bar(demo, tmp_path):
    shutil.copy(shared_data("meshes/ssna303_3d.msh"), tmp_path)
    shutil.copy(demo[0] / "alloy.onnx", tmp_path)
    (tmp_path / "bar.toml").write_text(NOTCHED_BAR)
    forces = []
    for ranks in (1, 2):
        result = duhem_cli("solve", "bar.toml", "-o", "out", "--json", ranks=ranks, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        forces.append(pd.read_csv(tmp_path / "out/history.csv")["grip.force_y"].to_numpy())
    summary = json.loads(result.stdout)
    assert (summary["out_of_range"], summary["cutbacks"]) == (0, 0)
    # Once steps are divided, multigrid's rough estimate of their error may divide them otherwise.
    gaps = np.abs(forces[0] - forces[1]) / forces[0].max()
    assert gaps[:4].max() < 1e-6
    assert gaps.max() < 1e-3

    # The neck is 3 mm by 1.5 mm. It yields through at a little over the matrix's 120 MPa.
    force = forces[0]
    assert 120 < force[5] / (3e-3 * 1.5e-3) < 190
    assert force[5] < 0.85 * 6 * force[0]
    assert force[5] - force[6] == pytest.approx(2 * force[0], rel=0.03)

    # Once yielding has settled, each residual is the square of the last, or within the tolerance.
    runs = [norms for step in summary["steps"] for norms in step["residuals"]]
    pairs = [(a, b) for norms in runs for a, b in pairwise(norms) if a < 1e-5]
    assert len(pairs) >= 3
    assert all(b < max(2e3 * a**2, 1e-9) for a, b in pairs), pairs
