"""From a fibre composite's cell to a structure, as in examples/, at a small size."""

import json
import shutil
from itertools import pairwise

import meshio
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation
from specimens import law_data
from support import ROOT, UNHURRIED, duhem_cli

import duhem
from duhem.material.tensors import MANDEL, pack, unpack
from duhem.meshes.specimens import notched_specimen

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fibres")
    case = (ROOT / "examples/fibre_rve.toml").read_text().replace("fibres = 4", "fibres = 1")
    (folder / "cell.toml").write_text(case.replace("voxels = 16", "voxels = 5"))
    options = ("--paths", 30, "--steps", 60)
    assert (
        duhem_cli("rve", "cell.toml", "-o", "data.h5", *options, ranks=2, cwd=folder).returncode
        == 0
    )
    result = duhem_cli(
        "train",
        "data.h5",
        "-o",
        "fibres.onnx",
        "--states",
        12,
        "--iterations",
        300,
        *UNHURRIED,
        cwd=folder,
    )
    assert "The model is anisotropic. In the data, on symmetric paths" in result.stdout, (
        result.stderr
    )
    return folder


def test_the_default_model_has_the_cells_stiffness_and_passes_the_audit(folder):
    material = duhem.load(folder / "fibres.onnx")
    assert material.description["deviatoric_error"] < 4
    F = np.eye(3) + 1e-7 * unpack(np.eye(6))
    duhem.write_dataset(duhem.Dataset(np.arange(6), None, F, np.zeros((6, 6))), folder / "tiny.csv")
    duhem.rve(folder / "cell.toml", folder / "tiny.h5", follow=folder / "tiny.csv")
    theirs = duhem.read_dataset(folder / "tiny.h5").S * MANDEL
    ours = pack(material.update(F, material.initial_state(6), 1).S) * MANDEL
    assert np.linalg.norm(ours - theirs) < 0.01 * np.linalg.norm(theirs)
    assert duhem.check(folder / "fibres.onnx")["passed"]


def test_a_bar_is_stiffer_along_its_fibres(folder):
    notched_specimen(folder / "notched.msh", divisions=4)
    along = shutil.copy(ROOT / "examples/fibre_bar.toml", folder)
    across = folder / "across.toml"
    across.write_text((folder / "fibre_bar.toml").read_text().replace("axes = ", "# "))
    forces = []
    for name, case in {"along": along, "across": across}.items():
        summary = duhem.solve(case, folder / name)
        forces.append(pd.read_csv(summary["history"])["grip.force_y"].max())
    assert "deviatoric_error" in json.dumps(summary)
    assert forces[0] > 1.2 * forces[1]


def test_newton_converges_quadratically_in_the_notched_bar(folder):
    notched_specimen(folder / "notched.msh", divisions=4)
    summary = duhem.solve(shutil.copy(ROOT / "examples/fibre_bar.toml", folder), folder / "newton")
    runs = [norms for step in summary["steps"] for norms in step["residuals"]]
    # Once yielding has settled, each residual is the square of the last, or within the tolerance.
    pairs = [(a, b) for norms in runs for a, b in pairwise(norms) if a < 1e-5]
    assert len(pairs) >= 3
    assert all(b < max(2e3 * a**2, 1e-9) for a, b in pairs), pairs


def test_turning_the_axes_and_the_loading_turns_the_stress(folder):
    corners = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
    points = np.vstack([corners, corners + np.array([0, 0, 1.0])])
    Q, H = Rotation.random(rng=1).as_matrix(), 4e-3 * np.random.default_rng(0).normal(size=(3, 3))
    meshio.write(folder / "cube.vtu", meshio.Mesh(points, [("hexahedron", [range(8)])]))
    case = f'mesh = "cube.vtu"\n[materials.all]\nmodel = "fibres.onnx"\naxes = {Q.T[:2].tolist()}\n'
    for point, move in zip(points, points @ (Q @ H @ Q.T).T, strict=True):
        place = ", ".join(f"{axis} = {value}" for axis, value in zip("xyz", point, strict=True))
        case += f"[[displacement]]\non = {{ {place} }}\n"
        case += "".join(f"{axis} = {value}\n" for axis, value in zip("xyz", move, strict=True))
    (folder / "cube.toml").write_text(case + "[time]\nsteps = 1\naccuracy = 0\n")
    duhem.solve(folder / "cube.toml", folder / "cube")
    fields = meshio.read(max((folder / "cube/fields").rglob("*.vtu")))

    material, F = duhem.load(folder / "fibres.onnx"), np.eye(3) + H
    step = material.update([F], material.initial_state(1), 1)
    assert step.dissipation[0] > 0
    expected = Q @ step.P[0] @ F.T @ Q.T / np.linalg.det(F)
    found = fields.cell_data["cauchy_stress"][0].reshape(3, 3)
    assert np.abs(found - expected).max() < 1e-8 * np.abs(expected).max()


@pytest.mark.parametrize("family", ["mixed", "multiaxial"])
def test_isotropic_data_gives_an_isotropic_model_however_short_the_training(tmp_path, family):
    result = duhem.train(law_data("j2", family=family), tmp_path / "model.onnx", iterations=1)
    assert result["symmetry"] == "isotropic"
    assert (result["anisotropy"]["strength"] or 0) < 1e-6


def test_scalar_state_cannot_be_anisotropic(tmp_path):
    with pytest.raises(duhem.InputError, match="scalar state is always isotropic"):
        duhem.train(law_data("j2"), tmp_path / "model.onnx", state="scalar", symmetry="general")
