"""A law that exists only in this file gains an input and a state variable.

Both runtimes, the model file, training's derivatives and the hosts must follow its declarations.
"""

import ctypes

import numpy as np
import pytest
from support import succeed

import duhem
from duhem.export.file.model import write_model
from duhem.export.runtimes.native import Native
from duhem.material.equations.expr import maximum, weights
from duhem.material.equations.program import Program
from duhem.material.equations.step import STRAIN, Equations
from duhem.material.equations.variables import Declarations
from duhem.material.tensors import green_strain, unpack

F = np.eye(3) + np.random.default_rng(0).normal(0, 0.01, (11, 3, 3))
GIVEN = {"moisture": np.linspace(0, 0.5, 11), "prestress": [1.0, -2.0]}
NAMES = [f"GREEN_{c}" for c in (11, 22, 33, 12, 13, 23)] + ["WETTEST"]


@pytest.fixture(scope="module")
def program():
    """Its modulus falls for good with the highest moisture that it has seen."""
    declared = Declarations()
    prestress = declared.input("prestress", ("x", "y"))
    wettest = maximum(declared.internal("wettest"), declared.input("moisture"))
    stress = weights("modulus") * (1 - wettest) * unpack(STRAIN) + np.diag([*prestress, 0])
    equations = Equations.of(declared, stress=stress, energy=0, internal={"wettest": wettest})
    return Program(equations, {"modulus": np.array(100.0)}, True, True)


@pytest.fixture(scope="module")
def path(program, tmp_path_factory):
    write_model(program, path := tmp_path_factory.mktemp("declared") / "paper.onnx")
    return path


def expected(wettest):
    return 100 * (1 - wettest)[:, None, None] * green_strain(F) + np.diag([1, -2, 0])


@pytest.mark.parametrize("runtime", ["native", "onnxruntime"])
def test_a_runtime_takes_the_input_and_names_the_state(path, runtime):
    material = duhem.load(path, runtime)
    assert material.state_names == NAMES
    state = material.update(F, material.initial_state(11), 1, **GIVEN).state
    step = material.update(F, state, 1, **GIVEN | {"moisture": 0.2})
    wettest = np.maximum(GIVEN["moisture"], 0.2)
    np.testing.assert_allclose(step.state[:, material.state_variables["wettest"]], wettest[:, None])
    np.testing.assert_allclose(step.S, expected(wettest), atol=1e-12)
    unknown = GIVEN | {"prestress": [np.nan, 0]}
    assert not material.update(F, state, 1, **unknown).converged.any()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"prestress": [0, 0]}, "depends on moisture"),
        (GIVEN | {"moisure": 0}, "no input 'moisure'"),
        (GIVEN | {"prestress": 0}, r"shape \(2,\), or \(11, 2\)"),
    ],
)
def test_a_missing_or_misspelt_input_is_refused(program, given, message):
    material = Native(program)
    with pytest.raises(duhem.InputError, match=message):
        material.update(F, material.initial_state(11), 1, **given)


def test_training_s_derivatives_read_the_input(program):
    material = Native(program, ["modulus"])
    found = material.pullback(F, material.initial_state(11), 1, np.eye(1, 13), **GIVEN)
    by_modulus = (1 - GIVEN["moisture"]) * green_strain(F)[:, 0, 0]
    np.testing.assert_allclose(found[:, 0, -1], by_modulus)


def test_the_hosts_list_the_variables_and_pass_the_input(path, tmp_path):
    duhem.export_umat(path, tmp_path)
    card = (tmp_path / "abaqus_material.inp").read_text()
    assert '7, WETTEST, "WETTEST"' in card
    assert "field variable 3 as MOISTURE" in card
    assert "** SDV7 WETTEST" in (tmp_path / "calculix_material.inp").read_text()

    succeed("cc", "-shared", "-fPIC", "umat.c", "-lm", cwd=tmp_path)
    library = ctypes.CDLL(tmp_path / "a.out")
    state, result = np.zeros(library.duhem_state_size(0)), np.zeros(87)
    assert len(state) == 11
    arrays = (F[-1], np.array([1, -2, 0.5]), state, result)
    gradient, inputs, kept, written = map(np.ctypeslib.as_ctypes, arrays)
    dt = ctypes.c_double(1)
    assert library.duhem_update(0, gradient, dt, kept, kept, written) == 2
    assert library.duhem_update_with(0, gradient, dt, inputs, kept, kept, written) == 0
    np.testing.assert_allclose(unpack(result[:6]), expected(GIVEN["moisture"])[-1])
    assert state[6] == 0.5


def test_a_variable_that_is_not_updated_is_an_error():
    declared = Declarations()
    declared.internal("wettest")
    with pytest.raises(ValueError, match="declared as"):
        Equations.of(declared, stress=unpack(STRAIN), energy=0)
