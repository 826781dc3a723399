"""The equivalent inelastic strain of each kind of material, against closed forms."""

import numpy as np
import pytest
from specimens import CRYSTAL, LAWS, METAL, law_data, zigzag

import duhem
from duhem.material.tensors import equivalent, strain_between, stretch

AXIAL = np.diag([1, -0.5, -0.5])
"""Its equivalent strain is 1."""
YIELD_STRAIN = 120 / (3 * 70e3 / 2.64)


def accumulated(material, strains, dt=0.1):
    state, total = material.initial_state(1), 0.0
    for strain in strains:
        before, state = state, material.update([stretch(strain * AXIAL)], state, dt).state
        total += material.inelastic_strain(state, since=before)[0]
    return total


@pytest.mark.parametrize("runtime", ["native", "onnxruntime"])
def test_plastic_strain_adds_up_over_a_reversal(runtime):
    found = accumulated(duhem.law("j2", runtime=runtime, **METAL), zigzag([0, 0.01, -0.01], 31))
    assert found == pytest.approx(0.03 - 3 * YIELD_STRAIN, rel=1e-6)


def test_the_state_of_another_material_is_refused():
    with pytest.raises(duhem.InputError, match=r"shape \(n, 16\)"):
        duhem.law("j2", **METAL).inelastic_strain(np.zeros((1, 50)))


def test_an_elastic_material_has_none():
    assert accumulated(duhem.law("neo-hooke", **LAWS["neo-hooke"]), [0.5, 1]) == 0


@pytest.mark.parametrize(("strain", "time"), [(1e-3, 0.5), (0.5, 50)])
def test_a_maxwell_branch_counts_by_its_share_of_the_modulus(strain, time):
    rubber = duhem.law("prony", bulk=20, shear=1, branches=[[3, 0.5]])
    state = rubber.update([F := stretch(strain * AXIAL)], rubber.initial_state(1), 0).state
    for _ in range(200):
        state = rubber.update([F], state, time / 200).state
    expected = 0.75 * strain * (1 - np.exp(-time / 0.5))
    assert rubber.inelastic_strain(state) == pytest.approx([expected], rel=5e-3)


def test_a_crystal_that_flows_steadily_takes_up_the_whole_strain():
    crystal = duhem.law("crystal", **CRYSTAL | {"hardening": 0})
    early, late = (accumulated(crystal, np.arange(1, n) * 1e-3) for n in (21, 41))
    assert late - early == pytest.approx(0.02, rel=1e-3)


def test_the_distance_between_two_stretches_is_the_logarithmic_strain():
    strain = np.random.default_rng(0).normal(size=(50, 3, 3))
    strain += strain.mT - 2 / 3 * np.trace(strain, axis1=1, axis2=2)[:, None, None] * np.eye(3)
    strain *= 0.25 * 1.5**0.5 / np.linalg.norm(strain, axis=(1, 2), keepdims=True)
    G = np.array([[1, 0.7, 0], [0, 2, -0.3], [0, 0, 0.5]])
    found = equivalent(strain_between(G.T @ G, G.T @ stretch(2 * strain) @ G))
    np.testing.assert_allclose(found, 0.25, rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "amplitude", "symmetry"),
    [("j2", 0.008, "isotropic"), ("j2", 0.008, "general"), ("prony", 0.1, "isotropic")],
)
@pytest.mark.slow
def test_a_learned_model_has_that_of_the_law_that_it_learned(tmp_path, name, amplitude, symmetry):
    options = {
        "states": 3 if symmetry == "isotropic" else 6,
        "symmetry": symmetry,
        "iterations": 10,
        "report": False,
    }
    duhem.train(law_data(name), tmp_path / "model.onnx", **options)
    cycle = zigzag([0, amplitude, -amplitude, 0], 41)
    ours, theirs = duhem.load(tmp_path / "model.onnx"), duhem.law(name, **LAWS[name])
    assert accumulated(ours, cycle) == pytest.approx(accumulated(theirs, cycle), rel=0.03)
