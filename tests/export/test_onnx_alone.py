"""The model file in onnxruntime, with its default options and nothing of duhem."""

import os
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from specimens import CRYSTAL, HEATED, points, random_program, surface, with_limits
from support import ROOT, succeed

import duhem
from duhem.export.file.model import write_model
from duhem.material.frameworks import Architecture

PROGRAMS = {
    "branches": lambda: with_limits(random_program(Architecture("dp", "tensor", 3, "viscous"), 3)),
    "surface": lambda: random_program(surface("kinematic pressure lode"), 3),
    "points": lambda: with_limits(random_program(points("gsm", "plastic"), 2, spread=0.1)),
    "crystal": lambda: duhem.law("crystal", **CRYSTAL).program,
    "heated": lambda: duhem.law("perzyna", expansion=2e-5, **HEATED).program,
}
OUTPUTS = ["S", "P", "dP_dF", "new_state", "energy", "dissipation", "converged", "range_ratio"]


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_file_does_the_whole_update_of_the_native_runtime(tmp_path, name, capfd):
    write_model(PROGRAMS[name](), path := tmp_path / "model.onnx")
    onnx.checker.check_model(path)
    session, material = onnxruntime.InferenceSession(path), duhem.load(path)
    rng, n = np.random.default_rng(0), 601
    F, state = np.tile(np.eye(3), (n, 1, 1)), material.initial_state(n)
    for size in (2e-3, 1e-3, 0.01):
        F, dt = F + rng.normal(0, size, F.shape), rng.uniform(0, 0.1, n)
        F[7], F[8, 0, 0], dt[9] = -np.eye(3), np.nan, 0
        heat = {"temperature": rng.uniform(300, 700, n)} if name == "heated" else {}
        step = material.update(F, state, dt, **heat)
        found = session.run(OUTPUTS, {"F": F, "state": state, "dt": dt} | heat)
        assert np.flatnonzero(~step.converged).tolist() == [7, 8]
        for key, values in zip(OUTPUTS, found, strict=True):
            expected = 1.0 * getattr(step, key.removeprefix("new_"))
            rows = slice(None) if key == "converged" else step.converged
            limit = 1e-8 * np.abs(expected[rows]).max()
            np.testing.assert_allclose(values[rows], expected[rows], 0, limit, err_msg=key)
        state = step.state
    none = {key: x[:0] for key, x in ({"F": F, "state": state, "dt": dt} | heat).items()}
    assert session.run(["dP_dF"], none)[0].shape == (0, 3, 3, 3, 3)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(("name", "kelvin"), [("points", []), ("heated", [500])])
@pytest.mark.parametrize("language", ["py", "c"])
def test_the_examples_give_the_stress_and_the_tangent(tmp_path, language, name, kelvin):
    write_model(PROGRAMS[name](), path := tmp_path / "model.onnx")
    command = [sys.executable, source := ROOT / f"examples/onnxruntime_alone.{language}"]
    if language == "c":
        command, prefix = [tmp_path / "a.out"], Path(os.environ.get("CONDA_PREFIX", sys.prefix))
        folders = f"-I{prefix}/include/onnxruntime/core/session", f"-Wl,-rpath,{prefix}/lib"
        succeed(
            "cc",
            "-Wall",
            "-Werror",
            source,
            *folders,
            f"-L{prefix}/lib",
            "-lonnxruntime",
            cwd=tmp_path,
        )
    printed = succeed(*command, path, 0.02, *kelvin).stdout
    material = duhem.load(path)
    F, state = np.eye(3)[None], material.initial_state(1)
    for F[0, 0, 1], *found in np.loadtxt(printed.splitlines(), delimiter=",", skiprows=1):
        step = material.update(F, state, 1, temperature=500)
        state = step.state
        assert found == pytest.approx([step.S[0, 0, 1], step.dP_dF[0, 0, 1, 0, 1]], rel=1e-8)
    assert step.dissipation[0] > 0
