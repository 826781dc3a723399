"""A model is its potentials: a short step does what the stored functions say."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from specimens import ARCHITECTURES, label, points, random_program

import duhem
from duhem.export.file.model import write_model
from duhem.material.frameworks import Architecture
from duhem.material.tensors import deviator, green_strain, pack, stretch

FLOWING = [one for one in ARCHITECTURES if one.state == "tensor" and one.flow != "elastic"]
FLOWING += [points("gsm", "viscoplastic", lattice=True), points("mp", "viscous")]
OF_SURFACE = ("AGE", "PLASTIC", "BACK", "STRAIGHT", "SHEARED", "WEAR")
N = 7


def stored(architecture, folder):
    write_model(random_program(architecture, 3, spread=0.3), folder / "model.onnx")
    return duhem.load(folder / "model.onnx", runtime="onnxruntime")


def short_step(material):
    """F and the state after it, and the state's rate, in the middle of a loading that turns."""
    strain = np.random.default_rng(0).normal(0, 2e-3, (2, N, 3, 3))
    # At a cone's tip the surface has no normal, so the volume changes little.
    first, second = 0.2 * (strain + strain.mT) + 0.8 * deviator(strain + strain.mT)
    state = material.update(stretch(first), material.initial_state(N), 1.0, False).state
    state = material.update(stretch(first + second), state, 0.1, False).state
    F, dt = stretch(first + (1 + 1e-5) * second), 1e-6
    new = material.update(F, state, dt, False).state
    return F, new, (new - state) / dt


def by_force(material, name, force, *rest):
    """(n, entries, outputs) central differences."""
    h, slopes = 1e-6 * np.abs(force).max(), []
    for unit in np.eye(material.state_size):
        ahead, behind = (material.potentials.flow(force + s * unit, *rest)[name] for s in (h, -h))
        slopes.append(((ahead - behind) / (2 * h)).reshape(len(force), -1))
    return np.stack(slopes, axis=1)


@pytest.mark.parametrize("architecture", FLOWING, ids=label)
def test_the_state_moves_by_the_rule_of_its_framework(architecture, tmp_path):
    size = architecture.states if architecture.surface and not architecture.shared else 3
    material = stored(
        replace(architecture, states=size, shared=min(architecture.shared, 2)), tmp_path
    )
    F, state, rate = short_step(material)
    force, names = material.potentials.forces(F, state), material.state_names
    rule = material.potentials.flow(force, F, state, rate)
    slips = [i for i, name in enumerate(names) if "SLIP" in name]
    own = [i for i, name in enumerate(names) if name.startswith(("BRANCH", "POINT", *OF_SURFACE))]
    tensors = [i for i in own if i not in slips and "STRAIN" not in names[i]]
    if "operator" in rule:
        assert architecture.framework == "mp"
        A, moved = rule["operator"], tensors
        expected = (A @ force[:, tensors].reshape(N, 3, -1)).reshape(N, -1)
        assert np.linalg.eigvalsh(A + A.mT).min() > -1e-9 * np.abs(A).max()
    else:
        expected, moved = by_force(material, "potential", force, F, state, rate), tensors + slips
        if material.rate_independent:
            assert rule["excess"].max() == pytest.approx(0, abs=1e-7)
            normals = by_force(material, "excess", force, F, state, rate)[..., : len(slips)]
            multipliers = rate[:, slips] / np.einsum("nii->ni", normals[:, slips])
            expected = expected + normals @ multipliers[..., None]
        expected = expected[:, moved, 0]
    assert np.abs(expected).max() > 0
    np.testing.assert_allclose(rate[:, moved], expected, rtol=0, atol=2e-3 * np.abs(expected).max())
    if architecture.framework == "gsm" and not architecture.mechanisms:
        elsewhere = material.potentials.flow(force, F[::-1], state[::-1], rate[::-1])
        np.testing.assert_array_equal(elsewhere["potential"], rule["potential"])


@pytest.mark.parametrize(
    "architecture",
    [Architecture("dp", "tensor", 2, "viscoplastic"), points("gsm", "plastic", 2)],
    ids=label,
)
def test_the_free_energy_is_that_of_the_update_and_has_its_stress(architecture, tmp_path):
    material = stored(architecture, tmp_path)
    F, state, _ = short_step(material)
    step, energy = material.update(F, state, 0.0), material.potentials.free_energy
    np.testing.assert_allclose(energy(F, state), step.energy, rtol=1e-8)
    move = 1e-7 * np.random.default_rng(1).normal(size=F.shape)
    work = np.einsum("nij,nij->n", step.P, move)
    np.testing.assert_allclose(energy(F + move, state) - energy(F - move, state), 2 * work, 1e-4)


def test_onnxruntime_alone_evaluates_the_stored_functions(tmp_path):
    material = stored(Architecture("gsm", "tensor", 2, "viscoplastic"), tmp_path)
    F, state, rate = short_step(material)
    force, model = material.potentials.forces(F, state), onnx.load(tmp_path / "model.onnx")
    given = {"strain": pack(green_strain(F)), "state": state, "force": force, "rate": rate}
    potentials = [one for one in model.functions if one.name != "step"]
    calls = [helper.make_node(f.name, f.input, f.output, domain=f.domain) for f in potentials]
    inputs, outputs = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, None) for name in names]
        for names in (given, ("energy", "potential"))
    )
    model.graph.CopyFrom(helper.make_graph(calls, "g", inputs, outputs))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    energy, phi = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, given)
    np.testing.assert_allclose(energy[:, 0], material.potentials.free_energy(F, state), 1e-9)
    ours = material.potentials.flow(force, F, state, rate)["potential"]
    np.testing.assert_allclose(phi[:, 0], ours, 1e-9)


def test_what_has_no_potential_says_so(tmp_path):
    with pytest.raises(duhem.InputError, match="Only a learned model"):
        duhem.law("neo-hooke", young=1, poisson=0.3).potentials.free_energy([np.eye(3)], [[0] * 6])
    material = stored(Architecture("gsm", "tensor", 0, "elastic"), tmp_path)
    rest = material.initial_state(1)
    with pytest.raises(duhem.InputError, match="no rule of flow"):
        material.potentials.flow(rest, [np.eye(3)], rest, rest)
    with pytest.raises(duhem.InputError, match=r"state the shape \(n, 6\)"):
        material.potentials.free_energy([np.eye(3)], [0] * 6)
