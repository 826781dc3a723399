"""The temperature in datasets, in a test machine's tables and in lists of tests."""

import numpy as np
import pytest
from specimens import HEATED, read_columns, steel

import duhem

STRAIN = np.linspace(0, 0.02, 30)
COUPON = {"time [s]": 100 * STRAIN, "true strain": STRAIN, "true stress [MPa]": steel(STRAIN)}
TABLE = {"time": 1 + STRAIN, "F11": 1 + STRAIN} | dict.fromkeys(
    ("S11", "S22", "S33", "S12", "S13", "S23"), STRAIN
)


@pytest.mark.parametrize("columns", [COUPON, TABLE])
@pytest.mark.parametrize(
    ("header", "value", "options"),
    [
        ("temperature [K]", 353.15, {}),
        ("Temperature (°C)", 80, {}),
        ("temperature [C]", 80, {}),
        ("Temp [degC]", 80, {}),
        ("T [°C]", 80, {}),
        ("temperature", 80, {"temperature_unit": "C"}),
        ("temperature", 353.15, {"temperature_unit": "K"}),
    ],
)
def test_a_column_is_read_in_kelvin(tmp_path, columns, header, value, options):
    found = read_columns(tmp_path / "a.csv", columns | {header: value + STRAIN}, **options)
    assert found.temperature[-1] == pytest.approx(353.17)


@pytest.mark.parametrize("columns", [COUPON, TABLE])
@pytest.mark.parametrize(
    ("more", "options", "message"),
    [
        ({"temperature": 80}, {}, "--temperature-unit"),
        ({"temperature [K]": -20}, {}, "absolute zero"),
        ({"temperature [K]": 300}, {"temperature": 80}, "states a temperature of 300 K"),
    ],
)
def test_a_temperature_that_is_in_doubt_is_refused(tmp_path, columns, more, options, message):
    with pytest.raises(duhem.InputError, match=message):
        read_columns(tmp_path / "a.csv", columns | more, **options)


def test_the_specimens_own_thermometer_is_chosen(tmp_path):
    path, columns = tmp_path / "a.csv", COUPON | {"Temp setpoint [°C]": 85, "Temp 1 [°C]": 80}
    assert read_columns(path, columns).temperature == pytest.approx(353.15)
    with pytest.raises(duhem.InputError, match="--columns temperature=NAME"):
        read_columns(path, columns | {"Temp 2 [°C]": 60})
    assert duhem.read_data(path, columns={"temperature": "Temp 2"}).temperature == pytest.approx(
        333.15
    )
    assert duhem.read_data(path, columns={"temperature": "none"}).temperature is None


@pytest.mark.parametrize("name", ["a.h5", "a.csv"])
def test_a_dataset_keeps_its_temperatures(tmp_path, name):
    loading = duhem.Loading(paths=3, steps=8, temperatures=[300, 600])
    data = duhem.sample(duhem.law("perzyna", **HEATED), loading)
    duhem.write_dataset(data, tmp_path / name)
    assert np.array_equal(duhem.read_dataset(tmp_path / name).temperature, data.temperature)


def test_predict_takes_each_test_of_a_list_at_its_own_temperature(tmp_path):
    read_columns(tmp_path / "a.csv", COUPON)
    (tmp_path / "law.toml").write_text(
        'law = "j2"\nyoung = 200e3\npoisson = 0.3\nyield_stress = [[300, 300], [700, 100]]\n'
    )
    tests = (f'[[test]]\nfile = "a.csv"\ntemperature = {kelvin}\n' for kelvin in (300, 600))
    (tmp_path / "tests.toml").write_text("".join(tests))
    duhem.predict(tmp_path / "law.toml", tmp_path / "tests.toml", tmp_path / "out.csv")
    found = duhem.read_dataset(tmp_path / "out.csv")
    kirchhoff = [found.S[rows[-1], 0] * found.F[rows[-1], 0, 0] ** 2 for rows in found.paths]
    assert kirchhoff == pytest.approx([300, 150], rel=2e-3)
    with pytest.raises(duhem.InputError, match=r"it has no temperature.*--temperature"):
        duhem.predict(tmp_path / "law.toml", tmp_path / "a.csv", tmp_path / "out.csv")


def test_sweeps_at_several_temperatures_are_several_tests(tmp_path):
    frequency, celsius = np.tile([0.1, 1, 10], 3), np.repeat([20.0, 30, 40], 3)
    storage = 1000 * frequency**0.1 / celsius
    columns = {
        "f [Hz]": frequency,
        "E' [MPa]": storage,
        "E'' [MPa]": storage / 6,
        "T [°C]": celsius,
    }
    found = read_columns(tmp_path / "a.csv", columns)
    assert [one.temperature for one in found] == pytest.approx([293.15, 303.15, 313.15])
    assert found[1].sweep.storage == pytest.approx(storage[3:6])
