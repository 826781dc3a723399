"""The crystal law, against the closed forms of symmetric slip, and its own invariances."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from scipy.spatial.transform import Rotation

import duhem
from duhem.material.tensors import cauchy, green_strain, stretch

LATTICE = {"c11": 204.6e3, "c12": 137.7e3, "c44": 126.2e3, "resistance": 150.0}
KOCKS = LATTICE | {"slip_rate": 1e-3, "exponent": 20, "hardening": 600.0, "recovery": 2.0}
SATURATING = KOCKS | {"recovery": 0, "saturation": 250, "saturation_exponent": 2.25, "latent": 1.4}


def pull(law, strain, rate, steps):
    """The Cauchy stress difference after stretching along z at constant volume."""
    state = law.initial_state(1)
    for e in np.linspace(0, strain, steps + 1)[1:]:
        F = stretch(e * np.diag([-0.5, -0.5, 1]))[None]
        step = law.update(F, state, strain / rate / steps)
        assert step.converged.all()
        state = step.state
    sigma = cauchy(F, step.S)[0]
    return sigma[2, 2] - sigma[0, 0]


def test_it_starts_with_cubic_elasticity():
    law = duhem.law("crystal", **KOCKS)
    A = law.update(np.eye(3)[None], law.initial_state(1), 1.0).dP_dF[0]
    found = [A[0, 0, 0, 0], A[0, 0, 1, 1], A[0, 1, 0, 1], A[0, 1, 1, 0]]
    np.testing.assert_allclose(found, [204.6e3, 137.7e3, 126.2e3, 126.2e3])


@pytest.mark.parametrize("rate", [1e-5, 1.0])
@pytest.mark.parametrize(("axis", "systems", "schmid"), [([0, 0, 1], 8, 1), ([1, 1, 1], 6, 2 / 3)])
def test_flow_along_a_symmetry_axis_follows_schmid_s_law(axis, systems, schmid, rate):
    turn = Rotation.align_vectors([0, 0, 1], axis)[0].as_quat(scalar_first=True).tolist()
    law = duhem.law("crystal", **LATTICE, slip_rate=1e-3, exponent=20, orientation=turn)
    m = schmid / 6**0.5
    expected = 150 * (rate / (systems * m * 1e-3)) ** (1 / 20) / m
    assert pull(law, 0.03, rate, 60) == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize(
    ("parameters", "slope"),
    [
        (KOCKS, lambda g: 600 - 2 * g),
        # Along a cube axis, each of the four planes takes a quarter of the slip.
        (SATURATING, lambda g: 600 * (1 + 3 * 1.4) / 4 * (1 - g / 250) ** 2.25),
    ],
)
def test_each_hardening_rule_follows_its_equation(parameters, slope):
    m, strain = 6**-0.5, 0.2
    g = solve_ivp(lambda _, g: slope(g), (0, 1), [150], rtol=1e-9, dense_output=True).sol

    def mismatch(stress):
        return m * stress - g((strain - stress / (1.5 * (204.6e3 - 137.7e3))) / m)[0]

    found = pull(duhem.law("crystal", **parameters), strain, 8 * m * 1e-3, 400)
    assert found == pytest.approx(brentq(mismatch, 100, 2000), rel=3e-3)


@pytest.mark.parametrize("parameters", [KOCKS, SATURATING, KOCKS | {"exponent": 1}])
@pytest.mark.parametrize("dt", [0, 1e-2, 1e3])
def test_rough_steps_converge_with_the_exact_tangent(parameters, dt):
    law, rng = duhem.law("crystal", **parameters), np.random.default_rng(0)
    F, state = np.tile(np.eye(3), (40, 1, 1)), law.initial_state(40)
    for size in (3e-3, 0, 1e-2, 1e-4):
        F = F + size * rng.normal(size=F.shape)
        step, before = law.update(F, state, dt), state
        assert step.converged.all()
        assert (step.dissipation >= 0).all()
        state = step.state
    H = 1e-7 * rng.normal(size=F.shape)
    change = (law.update(F + H, before, dt).P - law.update(F - H, before, dt).P) / 2
    expected = np.einsum("niJkL,nkL->niJ", step.dP_dF, H)
    np.testing.assert_allclose(change, expected, atol=1e-5 * np.abs(expected).max())
    np.testing.assert_allclose(np.linalg.det(np.eye(3) + state[:, 6:15].reshape(-1, 3, 3)), 1)


def test_work_is_stored_or_dissipated():
    law, H = duhem.law("crystal", **KOCKS), np.random.default_rng(1).normal(0, 0.01, (5, 3, 3))
    state, S, E, unaccounted = law.initial_state(5), 0, 0, 0
    for share in np.linspace(0, 1, 1001)[1:]:
        F = np.eye(3) + share * H
        step = law.update(F, state, 0.01)
        unaccounted += ((S + step.S) / 2 * (green_strain(F) - E)).sum(axis=(1, 2))
        unaccounted -= step.dissipation
        state, S, E = step.state, step.S, green_strain(F)
    np.testing.assert_allclose(unaccounted, step.energy, atol=0.02)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"c12": 300e3}, "unstable"),
        ({"saturation": 200}, "different rules"),
        ({"recovery": 0, "saturation": 100}, "above 'resistance'"),
        ({"latent": 1.4}, "need saturation"),
        ({"orientation": [1, 1, 0, 0]}, "length 1"),
    ],
)
def test_bad_parameters_are_refused(change, message):
    with pytest.raises(duhem.InputError, match=message):
        duhem.law("crystal", **KOCKS | change)


@pytest.mark.parametrize("exponent", [1, 5, 20])
def test_a_whole_exponent_gives_what_a_nearly_whole_one_or_a_table_does(exponent):
    given = {"c11": 168e3, "c12": 121e3, "c44": 75e3, "resistance": 60, "slip_rate": 1e-3}
    F = np.eye(3) + np.random.default_rng(0).normal(0, 1e-3, (5, 3, 3))
    table = [[300, exponent + 6], [400, exponent]]
    whole, *others = (
        law.update(F, law.initial_state(5), 1.0, temperature=400)
        for law in (
            duhem.law("crystal", exponent=value, **given)
            for value in (exponent, exponent + 1e-10, table)
        )
    )
    assert whole.dissipation.min() > 0
    for other in others:
        np.testing.assert_allclose(other.S, whole.S, 1e-7, 1e-7)
        np.testing.assert_allclose(other.dP_dF, whole.dP_dF, 1e-6, 1e-2)
