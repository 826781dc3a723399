"""The classical laws against closed forms and numerical integration."""

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
import scipy.optimize
from scipy.spatial.transform import Rotation
from specimens import HARDENING, LAWS, METAL, law_data

import duhem
from duhem.export.runtimes.native import Native
from duhem.material.equations.algebra import principal_axes
from duhem.material.equations.program import Program
from duhem.material.equations.step import STRAIN, Equations
from duhem.material.equations.variables import FULL, Declarations
from duhem.material.tensors import green_strain, pack, unpack

E, NU, YIELD = METAL.values()
G, K = E / (2 + 2 * NU), E / (3 - 6 * NU)


def random_F(n, size):
    return np.eye(3) + size * np.random.default_rng(0).normal(size=(n, 3, 3))


def pull(material, strains, dt=1.0):
    """The von Mises Kirchhoff stress, with its sign, along an isochoric stretch."""
    state, stresses = material.initial_state(1), []
    for strain in strains:
        F = np.diag(np.exp(strain * np.array([1, -0.5, -0.5])))
        step = material.update([F], state, dt)
        tau, state = step.P[0] @ F.T, step.state
        stresses.append(tau[0, 0] - tau[1, 1])
    return np.array(stresses)


def test_neo_hooke():
    F, material = random_F(20, 0.2), duhem.law("neo-hooke", young=E, poisson=NU)
    step = material.update(F, material.initial_state(20), 1)
    C, J = F.mT @ F, np.linalg.det(F)[:, None, None]
    I1, inverse = np.trace(C, axis1=1, axis2=2)[:, None, None], np.linalg.inv(C)
    S = G * J ** (-2 / 3) * (np.eye(3) - I1 / 3 * inverse) + K / 2 * (J**2 - 1) * inverse
    energy = G / 2 * (J ** (-2 / 3) * I1 - 3) + K / 4 * (J**2 - 1 - 2 * np.log(J))
    assert np.allclose(step.S, S, rtol=1e-11)
    assert np.allclose(step.energy, energy.ravel(), rtol=1e-11)
    assert step.in_range.all()


def test_saint_venant():
    F, material = random_F(20, 0.2), duhem.law("saint-venant", young=E, poisson=NU)
    strain = (F.mT @ F - np.eye(3)) / 2
    volume = np.trace(strain, axis1=1, axis2=2)[:, None, None]
    S = (K - 2 * G / 3) * volume * np.eye(3) + 2 * G * strain
    assert np.allclose(material.update(F, material.initial_state(20), 1).S, S, rtol=1e-11)


def test_j2_below_yield_is_hencky_at_any_strain_and_at_repeated_stretches():
    F = np.concatenate([random_F(300, 0.25), [np.diag([9, 0.3, 0.3]), 1.5 * np.eye(3)]])
    F = F[np.linalg.det(F) > 0.1]
    material = duhem.law("j2", young=E, poisson=NU, yield_stress=1e9)
    strain = np.array([scipy.linalg.logm(f @ f.T) / 2 for f in F])
    volume = np.log(np.linalg.det(F))[:, None, None]
    tau = 2 * G * strain + (K - 2 * G / 3) * volume * np.eye(3)
    step = material.update(F, material.initial_state(len(F)), 1)
    assert np.abs(step.P @ F.mT - tau).max() < 1e-11 * E


@pytest.mark.parametrize("steps", [1, 7])
def test_j2_follows_its_flow_stress(steps):
    def flow(p):
        return YIELD + 500 * p + 50 * (1 - np.exp(-20 * p))

    p = scipy.optimize.brentq(lambda p: 3 * G * (0.4 - p) - flow(p), 0, 1, xtol=1e-15)
    stress = pull(duhem.law("j2", **HARDENING), np.linspace(0, 0.4, steps + 1)[1:])
    assert stress[-1] == pytest.approx(flow(p), rel=1e-10)


def test_kinematic_hardening_moves_the_elastic_range():
    H = 5000
    stress = pull(duhem.law("j2", **METAL, kinematic=H), [0.05, -0.01, 0.05])
    slope = 3 * G * H / (3 * G + H)
    expected = YIELD + slope * (np.array([0.05, 0.01, 0.05]) - YIELD / (3 * G))
    assert stress == pytest.approx(expected * [1, -1, 1], rel=1e-10)


def test_j2_reaches_the_shear_yield_stress_in_large_simple_shear():
    material = duhem.law("j2", **METAL)
    state = material.initial_state(1)
    for gamma in np.linspace(0, 3, 600):
        F = np.array([[1, gamma, 0], [0, 1, 0], [0, 0, 1]])
        step = material.update([F], state, 1)
        state = step.state
    assert (step.P[0] @ F.T)[0, 1] == pytest.approx(YIELD / 3**0.5, rel=1e-4)
    assert np.linalg.det(np.eye(3) + state[0, 6:15].reshape(3, 3)) == pytest.approx(1, abs=1e-11)


@pytest.mark.parametrize("kinematic", [0, 3000])
def test_a_repeated_plastic_update_is_elastic(kinematic):
    material = duhem.law("j2", **HARDENING, kinematic=kinematic)
    state = material.update(random_F(50, 0.02)[::-1], material.initial_state(50), 1).state
    first = material.update(random_F(50, 0.02), state, 1)
    second = material.update(random_F(50, 0.02), first.state, 1)
    assert (first.dissipation > 0).all()
    assert not second.dissipation.any()
    assert np.array_equal(second.state, first.state)
    assert np.allclose(second.S, first.S, rtol=0, atol=1e-8)


@pytest.mark.parametrize("exponent", [0.5, 1, 3, 20])
def test_perzyna_flows_steadily_at_its_overstress(exponent):
    material = duhem.law("perzyna", **METAL, viscosity=80, exponent=exponent)
    stress = pull(material, np.linspace(0, 0.2, 41)[1:], dt=0.005 / 0.3)
    assert stress[-1] == pytest.approx(YIELD + 80 * 0.3 ** (1 / exponent), rel=1e-9)
    assert pull(material, [0.01], dt=0) == pytest.approx(3 * G * 0.01)


def test_prony_relaxes_by_its_series():
    material, strain = duhem.law("prony", **LAWS["prony"]), 1e-6
    F = np.diag(np.exp(strain * np.array([1, -0.5, -0.5])))
    step, stress = material.update([F], material.initial_state(1), 0), []
    for _ in range(200):
        step = material.update([F], step.state, 0.01)
        stress.append(step.S[0, 0, 0] - step.S[0, 1, 1])
    time = 0.01 * np.arange(1, 201)
    modulus = 1 + sum(g * np.exp(-time / tau) for g, tau in LAWS["prony"]["branches"])
    assert stress == pytest.approx(3 * modulus * strain, rel=2e-5)


def test_a_maxwell_branch_at_large_strain_matches_its_differential_equation():
    def flow(t, viscous):
        b = np.exp(np.array([2, -1, -1]) * t) / viscous
        return (b - b.mean()) * viscous / 0.5

    viscous = scipy.integrate.solve_ivp(flow, (0, 1), np.ones(3), rtol=1e-10, atol=1e-12).y[:, -1]
    b = np.exp([2, -1, -1]) / viscous
    material = duhem.law("prony", bulk=10, shear=0, branches=[[2, 0.5]])
    stress = pull(material, np.linspace(0, 1, 2001)[1:], dt=1 / 2000)
    assert stress[-1] == pytest.approx(2 * (b[0] - b[1]), rel=3e-4)


@pytest.mark.parametrize("name", LAWS)
def test_work_is_stored_or_dissipated(name):
    data = law_data(name, paths=4, steps=800)
    strain, S = (x.reshape(4, -1, 9) for x in (green_strain(data.F), unpack(data.S)))
    mean = S - np.diff(S, axis=1, prepend=0) / 2
    work = np.sum(mean * np.diff(strain, axis=1, prepend=0), axis=2).cumsum(axis=1)
    kept = data.energy.reshape(4, -1) + data.dissipation.reshape(4, -1).cumsum(axis=1)
    assert np.abs(kept - work).max() < 4e-3 * work.max()


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("neohooke", {}, "Did you mean 'neo-hooke'"),
        ("j2", {"young": 1, "poisson": 0.3, "yield_stres": 1}, "Did you mean 'yield_stress'"),
        ("j2", {"young": 1, "poisson": 0.3}, "'yield_stress' is missing"),
        ("j2", METAL | {"poisson": 0.5}, "poisson = 0.5: .*less than 0.5"),
        ("j2", METAL | {"young": np.nan}, "young = nan: .*finite"),
        ("j2", METAL | {"saturation": 5}, "saturation_rate"),
        ("prony", {"bulk": 1, "shear": 1, "branches": [[1, 0]]}, r"branches\[1\]\[2\] = 0"),
        ("j2", METAL | {"runtime": "onnx-runtime"}, "Did you mean 'onnxruntime'"),
    ],
)
def test_bad_parameters_are_named(name, parameters, message):
    with pytest.raises(duhem.InputError, match=message):
        duhem.law(name, **parameters)


def test_a_law_loads_from_toml(tmp_path):
    path = tmp_path / "rubber.toml"
    path.write_bytes(b'\xef\xbb\xbflaw = "neo-hooke"\r\nyoung = 3\r\npoisson = 0.45\r\n')
    assert duhem.load(path).description == {"law": "neo-hooke", "young": 3, "poisson": 0.45}


def test_principal_axes_are_exact_at_repeated_and_nearly_repeated_eigenvalues():
    gaps = np.append(0, np.geomspace(1e-17, 10, 19))
    values = np.array([[1, 1 + a, 1 + a + b] for a in gaps for b in gaps] * 4)
    turns = Rotation.random(len(values), rng=0).as_matrix()
    turns[: len(values) // 4] = np.eye(3)
    A = turns * values[:, None] @ turns.mT
    declared = Declarations()
    axes = principal_axes(unpack(declared.internal("axes", FULL)[:6]))
    equations = Equations.of(declared, stress=unpack(STRAIN), energy=0, internal={"axes": axes})
    material, state = Native(Program(equations, {}, True, True)), np.zeros((len(A), 15))
    state[:, 6:12] = pack(A)
    Q = material.update(np.tile(np.eye(3), (len(A), 1, 1)), state, 1).state[:, 6:].reshape(-1, 3, 3)
    assert np.abs(Q.mT @ Q - np.eye(3)).max() < 4e-15
    assert (np.abs(Q.mT @ A @ Q * (1 - np.eye(3))) < 4e-15 * values[:, 2, None, None]).all()
