"""The local solve, substeps, vector arithmetic and the compiler cache, on made-up programs."""

import sys

import numpy as np
import pytest
from specimens import HARDENING, made_up, short_steps_only
from support import mpiexec

import duhem
from duhem.export.runtimes.native import Native
from duhem.export.runtimes.onnx import OnnxRuntime
from duhem.material.equations.algebra import contract
from duhem.material.equations.expr import exp, log, sqrt
from duhem.material.equations.step import STRAIN, unknowns
from duhem.material.equations.variables import Declarations
from duhem.material.tensors import green_strain, pack, unpack

RUNTIMES = pytest.mark.parametrize("runtime", [Native, OnnxRuntime])


@RUNTIMES
def test_a_long_step_is_taken_in_substeps_with_an_exact_tangent(runtime):
    material = runtime(short_steps_only())
    start = material.update([np.diag([1.004, 1, 1])] * 3, material.initial_state(3), 0.1)
    F = np.eye(3) + np.array([0.003, 0.025, 3])[:, None, None] * [
        [1, 0.5, 0],
        [0, -0.2, 0],
        [0, 0, 0],
    ]
    step = material.update(F, start.state, 0.4)
    assert step.converged.tolist() == [True, True, False]

    state, dissipation = start.state[1:2], 0
    for share in (0.25, 0.5, 0.75, 1):
        E = (1 - share) * unpack(start.state[1, :6]) + share * green_strain(F[1])
        part = material.update([np.linalg.cholesky(np.eye(3) + 2 * E).T], state, 0.1)
        state, dissipation = part.state, dissipation + part.dissipation[0]
    assert np.allclose(step.state[1], state[0], rtol=0, atol=1e-12)
    assert step.dissipation[1] == pytest.approx(dissipation)

    move = 1e-6 * np.random.default_rng(0).normal(size=(3, 3))
    ahead, behind = (material.update(F + s * move, start.state, 0.4).P for s in (1, -1))
    exact = np.einsum("nijkl,kl->nij", step.dP_dF, move)
    assert np.abs((ahead - behind) / 2 - exact).max() < 1e-5 * np.abs(exact).max()


def test_training_derivatives_pass_through_substeps():
    material = Native(short_steps_only(), ["rate"])
    F, state = np.diag([1.03, 1, 0.99])[None], np.linspace(-2e-3, 2e-3, 12)[None]
    seeds, move = np.random.default_rng(0).normal(size=(1, 18)), np.linspace(1, 2, 12)

    def weighted(h):
        moved = material.with_weights({"rate": np.array(3 + 50 * h)})
        step = moved.update(F, state + h * move, 0.4)
        return np.append(pack(step.S), step.state) @ seeds[0]

    exact = material.pullback(F, state, 0.4, seeds)[0, 0, 6:] @ np.append(move, 50)
    assert exact == pytest.approx((weighted(1e-6) - weighted(-1e-6)) / 2e-6, rel=1e-5)


@RUNTIMES
def test_the_line_search_saves_a_newton_that_would_diverge(runtime):
    z, strain = unknowns(1)[0], unpack(STRAIN)
    offset = z - 1e3 * contract(strain, strain)
    flat = offset / sqrt(1 + offset * offset)
    material = runtime(made_up(guess=5, residual=flat, stress=z * strain, energy=z))
    F = np.diag([1.01, 1, 1])[None]
    step = material.update(F, material.initial_state(1), 1)
    assert step.energy[0] == pytest.approx(1e3 * green_strain(F)[0, 0, 0] ** 2, abs=1e-11)


@pytest.mark.parametrize(
    ("ours", "numpy", "x"),
    [
        (exp, np.exp, np.linspace(-700, 700, 20001)),
        (log, np.log, np.append(np.geomspace(1e-300, 1e300, 9999), np.linspace(0.5, 2, 9998))),
    ],
)
def test_vector_functions_are_right_to_rounding(ours, numpy, x):
    declared = Declarations()
    internal = {"x": ours(declared.internal("x"))}
    material = Native(made_up(declared, stress=unpack(STRAIN), internal=internal, energy=0))
    state = np.column_stack([np.zeros((len(x), 6)), x])
    result = material.update(np.tile(np.eye(3), (len(x), 1, 1)), state, 1).state[:, 6]
    assert np.allclose(result, numpy(x), rtol=1e-15, atol=0)


def test_ranks_that_start_on_an_empty_cache_share_one_kernel(tmp_path):
    script = (
        "import duhem, numpy; law = duhem.law('j2', young=3, poisson=0, yield_stress=9); "
        "assert abs(law.update([numpy.eye(3)], law.initial_state(1), 1).dP_dF.max() - 3) < 1e-9"
    )
    result = mpiexec(4, sys.executable, "-c", script, env={"DUHEM_CACHE": str(tmp_path)})
    assert result.returncode == 0, result.stderr
    assert len(list(tmp_path.glob("*.so"))) == 1


def test_a_missing_compiler_is_named_and_onnxruntime_needs_none(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(duhem.InputError, match="needs a C compiler, and 'no-such-compiler'"):
        duhem.law("j2", **HARDENING)
    material = duhem.law("j2", runtime="onnxruntime", **HARDENING)
    assert material.update([np.eye(3)], material.initial_state(1), 1).converged.all()
