"""Models from creep tests, at stresses and under loads that the tests did not have."""

import numpy as np
import pandas as pd
import pytest
from specimens import read_columns

import duhem
from duhem.material.training.selection.evidence import creep_stresses

HELD = np.append(0, np.geomspace(1, 3e5, 50))
YOUNG = 160e3
METALS = {
    "Norton and Bailey": lambda s, t: 3e-5 * s**3.5 * t**0.45,
    "Garofalo": lambda s, t: 1e-8 * s**6 * t + 2e-3 * s * -np.expm1(-4e-5 * s**6 * t),
    "McVetty": lambda s, t: 3e-8 * s**4 * t + 2e-3 * s**2 * -np.expm1(-t / 1e4),
}


def findley(s, t):
    return 5e-5 * s * t**0.2


@pytest.fixture
def creep(tmp_path):
    """The file of a test at this stress, from the creep strain at stress/100 MPa and a time."""

    def write(law, level, noise=0.0):
        time = np.append(np.linspace(0, 0.04, 5), 0.05 + HELD)
        stress = level * np.minimum(time / 0.05, 1)
        strain = stress / YOUNG + law(level / 100, np.maximum(time - 0.05, 0))
        strain[1:] += np.random.default_rng(level).normal(0, noise, len(time) - 1)
        table = {"time [s]": time, "true strain": strain, "true stress [MPa]": stress}
        pd.DataFrame(table).to_csv(path := tmp_path / f"{level}.csv", index=False)
        return path

    return write


def trained(tests, **options):
    model = tests[0].with_name("model.onnx")
    return duhem.train(tests, model, poisson=0.3, control="stress", **options), model


def error(model, test):
    return duhem.predict(model, test, model.with_name("found.csv"), control="stress")["error"]


@pytest.mark.parametrize("metal", METALS)
def test_three_stresses_give_a_fourth(creep, metal):
    result, model = trained([creep(METALS[metal], level) for level in (70, 95, 150)])
    assert result["found"] == "The model has viscous flow, and primary creep."
    assert error(model, creep(METALS[metal], 125)) < 1
    assert duhem.check(model)["passed"]


def test_steady_creep_at_two_stresses_gives_the_closed_form_of_relaxation(creep, tmp_path):
    tests = [creep(lambda s, t: 1e-8 * s**5 * t, level) for level in (80, 140)]
    result, model = trained(tests, report=False)
    assert (result["states"], result["mechanisms"]) == (1, [])
    time = np.append(0, np.geomspace(1e-3, 3e5, 1000))
    table = {"time [s]": time, "true strain": np.sign(time) * 130 / YOUNG}
    pd.DataFrame(table).to_csv(tmp_path / "held.csv", index=False)
    duhem.predict(model, tmp_path / "held.csv", tmp_path / "found.csv")
    expected = 100 * (1.3**-4 + 4 * 1e-8 * YOUNG / 100 * time[1:]) ** -0.25
    np.testing.assert_allclose(pd.read_csv(tmp_path / "found.csv").stress[-1000:], expected, 0.02)


@pytest.mark.parametrize("noise", [0, 5e-6])
def test_one_stress_shows_no_threshold(creep, noise):
    result, model = trained([creep(findley, 100, noise)], report=False)
    assert (result["flow"], result["mechanisms"]) == ("viscous", [])
    # One stress leaves the exponent open. A threshold would make this thousands.
    assert error(model, creep(findley, 120)) < 25


@pytest.mark.parametrize(
    ("levels", "count"),
    [
        ([100], 1),
        ([100, 0], 1),
        ([100, 102], 1),
        ([100, 120, 140, 160], 4),
        ([100, 0, 100, 0, 100], np.inf),
    ],
)
def test_each_level_of_a_test_counts_once(tmp_path, levels, count):
    stress = np.append(0, np.repeat(levels, 40))
    dt = np.append(0, np.tile(np.append(0.01, np.full(39, 1e3)), len(levels)))
    strain = stress / YOUNG + np.cumsum(1e-7 * (stress / 100) ** 2 * dt)
    table = {"time [s]": dt.cumsum(), "true strain": strain, "true stress [MPa]": stress}
    data = read_columns(tmp_path / "test.csv", table, control="stress").dataset()
    assert creep_stresses(data.by_strain) == count


@pytest.mark.parametrize("options", [{"framework": "gsm", "mechanisms": "none"}, {"states": 1}])
def test_the_options_that_a_run_reports_give_its_model_again(creep, options):
    def norton(s, t):
        return 1e-8 * s**5 * t

    model = trained([creep(norton, level) for level in (80, 140)], report=False, **options)[1]
    assert error(model, creep(norton, 110)) < 0.5


def test_linear_creep_is_recovered(creep, tmp_path):
    def standard_solid(s, t):
        return 1e-3 * s * -np.expm1(-t / 1e3)

    model = trained([creep(standard_solid, level) for level in (70, 95, 150)], report=False)[1]
    table = {"time [s]": [0, 1, 1e4, 2e4, 3e4, 1e5], "true stress [MPa]": [0, 100, 100, 0, 0, 0]}
    pd.DataFrame(table).to_csv(tmp_path / "relief.csv", index=False)
    duhem.predict(model, tmp_path / "relief.csv", tmp_path / "found.csv")
    assert abs(pd.read_csv(tmp_path / "found.csv").strain.iloc[-1]) < 5e-5


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mechanisms": "primary kinematic"}, "cannot have primary and kinematic"),
        ({"mechanisms": "primary", "states": 2}, "primary creep has one state"),
        ({"mechanisms": "primary", "flow": "plastic"}, "primary needs viscous flow"),
        ({"mechanisms": "primary", "framework": "gsm"}, "gsm cannot have primary"),
    ],
)
def test_what_primary_creep_cannot_have_is_named(creep, options, cause):
    with pytest.raises(duhem.InputError, match=cause):
        trained([creep(findley, 100)], **options)


@pytest.mark.parametrize(("named", "flow"), [("primary", "viscous"), ("kinematic", "viscoplastic")])
def test_a_named_mechanism_needs_no_more_than_one_test(creep, named, flow):
    result, _ = trained([creep(findley, 100)], mechanisms=named, report=False)
    assert (result["flow"], result["mechanisms"]) == (flow, [named])
