"""`chaboche`, `drucker-prager` and `mullins` against closed forms."""

import math

import numpy as np
import pytest
from scipy.integrate import quad
from specimens import SOLIDS, STEEL, coupon_of, stress_cycles, zigzag

import duhem
from duhem.material.data.loading import load_paths
from duhem.material.driving.replay import replay
from duhem.material.tensors import log_strain, stretch, trace, unpack

POLYMER, RUBBER = SOLIDS["drucker-prager"], SOLIDS["mullins"]
BULK = 3000 / (3 - 6 * 0.35)


def uniaxial(material, strain):
    """The Kirchhoff stress, and the response."""
    response = replay(material, coupon_of(strain).dataset())
    return response.S[:, 0] * np.exp(2 * strain), response


def along(material, strains):
    """The Kirchhoff stress along these logarithmic strains, and the response."""
    F = stretch(strains)
    response = replay(material, duhem.Dataset(np.zeros(len(F)), None, F, np.zeros((len(F), 6))))
    assert response.converged.all()
    return F @ unpack(response.S) @ F, response


@pytest.mark.parametrize("saturation", [100, -100])
def test_chaboche_in_tension(saturation):
    strain = np.linspace(0, 0.05, 5001)
    stress, _ = uniaxial(
        duhem.law("chaboche", **SOLIDS["chaboche"] | {"saturation": saturation}), strain
    )
    p = (strain - stress / 200e3)[200:]
    backs = 100 * (1 - np.exp(-600 * p)) + 5e3 / 30 * (1 - np.exp(-30 * p))
    np.testing.assert_allclose(stress[200:], 250 + saturation * (1 - np.exp(-10 * p)) + backs, 5e-4)


def test_one_back_stress_ratchets_by_the_closed_form():
    C, gamma, high, low = 20e3, 100, 380, -300
    peaks = stress_cycles(
        duhem.law("chaboche", **STEEL, backstresses=[[C, gamma]]), high, low, 3, 2000
    )
    limit = (C / gamma) ** 2
    each = np.log((limit - (low + 250) ** 2) / (limit - (high - 250) ** 2)) / gamma
    np.testing.assert_allclose(np.diff(peaks), each, rtol=0.02)


def test_with_linear_back_stresses_it_is_j2_while_the_axes_do_not_turn():
    strain = zigzag([0, 0.03, -0.02, 0.04], 60)
    ours = duhem.law("chaboche", **STEEL, hardening=300, backstresses=[[1e3, 0], [2e3, 0]])
    theirs = duhem.law("j2", **STEEL, hardening=300, kinematic=3e3)
    assert ours.symmetric_tangent
    np.testing.assert_allclose(uniaxial(ours, strain)[0], uniaxial(theirs, strain)[0], atol=1e-6)


@pytest.mark.parametrize("sign", [1, -1])
def test_drucker_prager_in_tension_and_compression(sign):
    stress, response = uniaxial(
        duhem.law("drucker-prager", **POLYMER), sign * np.linspace(0, 0.1, 11)
    )
    p = (0.1 - abs(stress[-1]) / 3000) / (1 + sign * 0.1 / 3)
    assert abs(stress[-1]) == pytest.approx((50 + 100 * p) / (1 + sign * 0.45 / 3), rel=1e-9)
    volume = np.log(np.linalg.det(response.F[-1]))
    assert volume == pytest.approx(stress[-1] / (3 * BULK) + 0.1 * p, rel=1e-8)


@pytest.mark.parametrize(("dilatancy", "hardening"), [(0.1, 100), (0.45, 0), (0, 100), (0, 0)])
def test_drucker_prager_at_its_apex(dilatancy, hardening):
    law = duhem.law("drucker-prager", **POLYMER | {"dilatancy": dilatancy, "hardening": hardening})
    strain = np.eye(3) * 0.02 + np.diag([1e-3, -1e-3, 0])
    (stress,), _ = along(law, strain[None])
    p = (0.45 * BULK * 0.06 - 50) / (0.45 * BULK * dilatancy + hardening) if hardening else 0
    np.testing.assert_allclose(stress, np.eye(3) * (50 + hardening * p) / 0.45, atol=1e-9)


def test_paths_reach_the_apex_unless_the_loading_names_a_volume():
    def reached(law, **keys):
        paths = load_paths(duhem.Loading(amplitude=0.08, **keys), [law])
        return max(trace(log_strain(path.F)).max() for path in paths)

    law = duhem.law("drucker-prager", **POLYMER | {"friction": 0.35})
    assert reached(law) > 1.3 * 50 / 0.35 / BULK
    assert 0.008 < reached(law, volume=0.01) <= 0.01


def test_mullins_loads_on_yeohs_curve_and_unloads_below_it():
    stretches = np.concatenate([np.linspace(1, 2, 11), np.linspace(2, 1, 11)])
    strains = np.log(stretches)[:, None, None] * np.diag([1, -0.5, -0.5])
    stress, response = along(duhem.law("mullins", **RUBBER), strains)
    x = stretches**2 + 2 / stretches - 3
    W, yeoh = 0.6 * x - 0.02 * x**2 + 0.01 * x**3, 0.6 - 0.04 * x + 0.03 * x**2

    def factor(w, peak=W[10]):
        return 1 - math.erf((peak - w) / (0.4 + 0.1 * peak)) / 2

    factors = np.array([1] * 11 + list(map(factor, W[11:])))
    expected = 2 * factors * yeoh * (stretches**2 - 1 / stretches)
    np.testing.assert_allclose(stress[:, 0, 0] - stress[:, 1, 1], expected, atol=1e-11)
    assert response.dissipation.sum() == pytest.approx(W[10] - quad(factor, 0, W[10])[0], rel=1e-9)
    assert response.energy[-1] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("chaboche", {"saturation": -250}, "whole yield_stress"),
        ("chaboche", {"saturation": -200, "saturation_rate": 2000}, "faster than it unloads"),
        ("chaboche", {"backstresses": [[1e3, -1]]}, "backstresses"),
        ("drucker-prager", {"dilatancy": 0.5}, "gives out work"),
        ("mullins", {"c2": -0.2}, "W would fall"),
        ("mullins", {"r": 1}, "r"),
        ("mullins", {"m": 0, "beta": 0}, "cannot both be zero"),
    ],
)
def test_parameters_that_break_a_guarantee_are_refused(name, change, cause):
    with pytest.raises(duhem.InputError, match=cause):
        duhem.law(name, **SOLIDS[name] | change)


@pytest.mark.parametrize("name", SOLIDS)
def test_the_audit_passes(name):
    assert duhem.check(duhem.law(name, **SOLIDS[name]))["passed"]


def test_void_is_no_material_of_its_own():
    with pytest.raises(duhem.InputError, match="only a phase of an RVE"):
        duhem.law("void")
