"""Tables over temperature and thermal expansion, against closed forms."""

import numpy as np
import pytest
from specimens import CRYSTAL, HARDENING, HEATED, LAWS, SOLIDS, STEEL

import duhem
from duhem.material.tensors import cauchy

REST, SHEARED = np.eye(3)[None], np.array([[[1, 0.01, 0], [0, 1, 0], [0, 0.004, 1.002]]])


def through(material, *steps, dt=1.0):
    """The last of these pairs of F and a temperature."""
    state = material.initial_state(1)
    for F, temperature in steps:
        step = material.update(F, state, dt, temperature=temperature)
        state = step.state
    assert step.converged.all()
    return step


@pytest.mark.parametrize("runtime", ["native", "onnxruntime"])
@pytest.mark.parametrize(("kelvin", "share"), [(200, 0), (393.15, 0.25), (693.15, 1), (900, 1)])
def test_a_table_is_linear_and_a_viscosity_geometric_between_its_rows(runtime, kelvin, share):
    own = {"young": 70e3 - 14e3 * share, "yield_stress": 120 - 60 * share}
    fixed = duhem.law("perzyna", **HEATED | own | {"viscosity": 300 * 0.01**share})
    step = through(duhem.law("perzyna", runtime=runtime, **HEATED), (SHEARED, kelvin))
    expected = through(fixed, (SHEARED, None))
    np.testing.assert_allclose(step.dP_dF, expected.dP_dF, rtol=1e-8, atol=1e-6)
    assert step.dissipation == pytest.approx(expected.dissipation)


@pytest.mark.parametrize(("name", "values"), (LAWS | SOLIDS | {"crystal": CRYSTAL}).items())
def test_every_number_of_every_law_may_be_a_table(name, values):
    def table(x):
        return (
            [*map(table, x)] if isinstance(x, list) else [[300, 0.9 * x], [400, x], [500, x * 1.05]]
        )

    tabled = duhem.law(name, **{key: table(x) for key, x in values.items()})
    expected = through(duhem.law(name, **values), (SHEARED, None))
    np.testing.assert_allclose(through(tabled, (SHEARED, 400)).S, expected.S, rtol=1e-9, atol=1e-9)
    assert np.abs(through(tabled, (SHEARED, 300)).S - expected.S).max() > 0.02 * expected.S.max()


def test_a_shift_of_a_polymer_is_one_of_its_clock():
    shifted = duhem.law("prony", shift=[[250, 1e6], [350, 1e-4]], **LAWS["prony"])
    expected = through(duhem.law("prony", **LAWS["prony"]), (SHEARED, None), dt=0.1)
    np.testing.assert_allclose(through(shifted, (SHEARED, 300)).S, expected.S, atol=1e-12)


@pytest.mark.parametrize(
    ("expansion", "strain"),
    [
        (1e-5, [3e-3] * 3),
        ([[300, 1e-5], [500, 3e-5]], [200 * 2e-5 + 100 * 3e-5] * 3),
        ([1e-5, -1e-6, [[300, 0], [600, 2e-5]]], [3e-3, -3e-4, 3e-3]),
    ],
)
def test_a_body_that_has_expanded_is_the_same_material_at_its_new_size(expansion, strain):
    material, free = duhem.law("j2", expansion=expansion, **HARDENING), np.eye(3) + np.diag(strain)
    assert np.abs(through(material, (REST, 300), (REST @ free, 600)).S).max() < 1e-9
    found = through(material, (REST, 300), (SHEARED @ free, 600))
    expected = through(duhem.law("j2", **HARDENING), (SHEARED, None))
    np.testing.assert_allclose(
        cauchy(SHEARED @ free, found.S), cauchy(SHEARED, expected.S), atol=1e-7
    )


def test_a_clamped_cube_has_the_pressure_of_its_bulk_modulus():
    steel = duhem.law("j2", expansion=1.2e-5, **STEEL)
    found = through(steel, (REST, 300), (REST, 301)).S[0]
    assert found == pytest.approx(-200e3 / (1 - 0.6) * 1.2e-5 * np.eye(3), rel=1e-4)


def test_only_a_material_that_depends_on_temperature_needs_one():
    plain, hot = duhem.law("j2", **HARDENING), duhem.law("perzyna", **HEATED)
    assert np.array_equal(through(plain, (SHEARED, 900)).S, through(plain, (SHEARED, None)).S)
    with pytest.raises(duhem.InputError, match="temperature"):
        through(hot, (SHEARED, None))
    with pytest.raises(duhem.InputError, match="kelvin"):
        through(hot, (SHEARED, -20))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"young": [[400, 1e5], [300, 2e5]]}, "in kelvin, and must rise"),
        ({"young": [[0, 1e5], [100, 2e5]]}, "in kelvin, and must rise"),
        ({"young": [1e5, 2e5]}, r"\[temperature, value\] pairs"),
        ({"poisson": [[300, 0.3], [400, 0.6]]}, "at 400 K: poisson"),
        ({"expansion": 12}, "Give it per kelvin"),
        ({"expansion": "1e-5"}, "a finite number"),
    ],
)
def test_a_bad_table_is_refused(change, message):
    with pytest.raises(duhem.InputError, match=message):
        duhem.law("j2", **HARDENING | change)


def test_the_audit_passes_a_law_that_is_heated():
    result = duhem.check(duhem.law("perzyna", expansion=2e-5, **HEATED))
    passed = {one["name"]: one["passed"] for one in result["checks"]}
    assert passed["inequality under heating"]
    assert False not in passed.values()
