"""A preload, an offset, a toe or a strain in per cent never changes a test's modulus."""

import numpy as np
import pytest
from specimens import neo_hooke, read_columns, steel
from support import shared_data

import duhem

STRAIN = 0.02 * np.linspace(0, 1, 600) ** 2
SOFT = {
    "rubber": (4, neo_hooke),
    "stiffening rubber": (6.5, lambda x: neo_hooke(x) / (1 - x * x / 55)),
    "pressed rubber": (-0.2, neo_hooke),
    "polyurethane": (5.5, lambda x: -5 * np.expm1(-5 * x) + 3 * x + 0.3 * x**2.5),
    "foam": (-0.75, lambda x: 0.1 * np.tanh(x / 0.05) + 0.05 * x / (1 + x / 0.85) ** 1.5),
    "artery": (0.5, lambda x: 0.02 * np.expm1(10 * x)),
    "tendon": (0.09, lambda x: 800 * np.where(x < 0.03, x * x / 0.06, x - 0.015)),
    "polycarbonate": (0.1, lambda x: 62 * np.tanh(37 * x)),
}


@pytest.fixture
def read(tmp_path):
    def read(strain, stress, unit="[MPa]", time=None, **options):
        columns = {"eng strain": strain, f"eng stress {unit}": stress}
        columns |= {} if time is None else {"time": time}
        return read_columns(tmp_path / "test.csv", columns, **options)

    return read


def toe(stress, height, gap):
    """The strain that grips add while they seat, up to a stress of `height`."""
    share = np.minimum(stress / height, 1)
    return gap * (2 * np.sqrt(share) - share)


START = {
    "preload": (STRAIN + 1.5e-4, lambda x: x - 1.5e-4),
    "slight preload": (STRAIN + 7e-6, lambda x: x - 7e-6),
    "high preload": (STRAIN + 9e-4, lambda x: x - 9e-4),
    "pressed by the grips": (STRAIN - 1e-4, lambda x: x + 1e-4),
    "offset": (STRAIN, lambda x: x + 0.003),
    "offset and preload": (STRAIN + 1e-4, lambda x: x - 0.002),
    "sticking sensor": (STRAIN, lambda x: np.maximum(x - 2e-4, 0)),
    "toe": (STRAIN, lambda x: x + toe(steel(x), 60, 5e-4)),
    "toe and preload": (STRAIN + 2e-5, lambda x: x + toe(steel(x), 60, 2e-3) - 1e-3),
}


@pytest.mark.parametrize("start", START)
@pytest.mark.parametrize(("sign", "unit", "scatter"), [(1, "[MPa]", 0), (-1, "", 0), (1, "", 1)])
def test_the_true_strain_comes_back(read, start, sign, unit, scatter):
    true, written = START[start]
    noise = scatter * np.random.default_rng(0).normal(size=(2, len(true)))
    coupon = read(sign * written(true) + 1e-6 * noise[0], sign * steel(true) + 0.2 * noise[1], unit)
    assert not coupon.doubt
    np.testing.assert_allclose(sign * (coupon.stretch - 1), true, atol=1e-5 if scatter else 2e-6)


def test_slack_is_taken_up_before_any_curve(read):
    for length, law, slack in (0.02, steel, 0.004), (2, neo_hooke, 0.1), (-0.3, neo_hooke, -0.04):
        written = np.linspace(0, length + slack, 400)
        true = np.where(np.abs(written) > abs(slack), written - slack, 0)
        coupon = read(written, law(true))
        np.testing.assert_allclose(coupon.stretch - 1, true, atol=0.02 * abs(slack))


def test_a_preload_takes_its_time_at_the_speed_of_the_test(read):
    strain = np.linspace(0, 0.004, 81)
    data = read(strain, steel(strain + 2e-4), time=1e3 * strain).dataset()
    np.testing.assert_allclose(data.time, 1e3 * (data.F[:, 0, 0] - 1), rtol=1e-6)


@pytest.mark.parametrize("material", SOFT)
@pytest.mark.parametrize(("rows", "scatter"), [(25, 0), (400, 0), (400, 5e-4)])
def test_a_soft_or_j_shaped_curve_stays_as_it_is(read, material, rows, scatter):
    strain = np.linspace(0, SOFT[material][0], rows)
    stress = SOFT[material][1](strain)
    stress += scatter * np.ptp(stress) * np.random.default_rng(0).normal(size=rows)
    coupon = read(strain, stress)
    assert not coupon.doubt
    assert np.array_equal(coupon.stretch, 1 + strain)


@pytest.mark.parametrize(
    ("strain", "stress"),
    [
        pytest.param([0.0015, 0.02, 0.05, 0.1], [300, 337, 397, 497], id="from yield"),
        pytest.param([0.25] * 4, [26, 17, 16, 15], id="relaxation"),
        pytest.param([0.001, 0.0012, 0.002, 0.01], [140] * 4, id="creep"),
        pytest.param([0.1, 0.2, 0.3, 0.4], neo_hooke(np.arange(1, 5) / 10), id="rubber"),
    ],
)
def test_a_first_row_on_the_curve_is_no_preload(read, strain, stress):
    coupon = read(strain, stress)
    assert (coupon.doubt, coupon.stretch.tolist()) == ("", [1 + x for x in strain])


def test_a_start_that_could_be_either_is_asked_about(read, tmp_path):
    true = np.linspace(0, 0.05, 300)
    written = true + toe(500 * true, 1, 0.02)
    assert np.array_equal(read(written, 500 * true).stretch, 1 + written)
    with pytest.raises(duhem.InputError, match=r"test.csv, line \d+: .*--origin slope.*zero"):
        duhem.train(tmp_path / "test.csv", tmp_path / "m.onnx", poisson=0.3)
    np.testing.assert_allclose(read(written, 500 * true, origin="slope").stretch, 1 + true, 1e-4)
    for options in {"origin": "zero"}, {"tare": False}:
        kept = read(written, 500 * true, **options)
        assert (kept.doubt, kept.stretch.tolist()) == ("", (1 + written).tolist())


def test_a_flow_curve_is_not_extended_to_zero_stress(read):
    assert "the stress starts at 300" in read(STRAIN, 300 + 2e3 * STRAIN).doubt


def test_a_load_cell_that_was_not_zeroed(read):
    coupon = read(STRAIN, steel(STRAIN) + 25, origin="first")
    np.testing.assert_allclose([coupon.stretch, coupon.stress], [1 + STRAIN, steel(STRAIN)])


@pytest.mark.parametrize(
    ("end", "law", "unit"),
    [
        (0.02, steel, "[MPa]"),
        (0.02, steel, ""),
        (0.02, lambda x: 145 * steel(x), "[psi]"),
        (0.02, lambda x: steel(np.maximum(x - 1e-3, 0)), "[MPa]"),
        (0.001, lambda x: 7e4 * x, "[MPa]"),
        (-0.002, lambda x: 3.6e4 * x * (1 + 225 * x), "[MPa]"),
        (0.1, lambda x: np.minimum(1.1e5 * x, 40 - 190 * np.expm1(-12 * x)), "[MPa]"),
        (0.05, SOFT["polycarbonate"][1], "[MPa]"),
        (0.3, neo_hooke, "[MPa]"),
    ],
)
def test_per_cent_with_no_unit_is_noticed(read, end, law, unit):
    strain = end * np.linspace(0, 1, 150) ** 2
    with pytest.raises(duhem.InputError, match=r"line \d+: .*per cent.*--strain-unit percent"):
        read(100 * strain, law(strain), unit)
    told = read(100 * strain, law(strain), unit, strain_unit="%", origin="zero")
    np.testing.assert_allclose(told.stretch, 1 + strain)
    assert len(read(100 * strain, law(strain), unit, strain_unit="ratio")) == 150


def test_a_ratio_under_a_header_in_per_cent_is_in_doubt(read):
    assert "stiffer than diamond" in read(STRAIN, steel(STRAIN), strain_unit="%").doubt


@pytest.mark.parametrize("unit", ["", "[MPa]"])
@pytest.mark.parametrize("number", [1, 2])
def test_measured_cycles_stay_as_they_are_unless_in_per_cent(read, number, unit):
    path = shared_data(f"steel_s355/example_{number}.csv")
    strain, stress = np.loadtxt(path, delimiter=",", skiprows=1).T
    coupon = read(strain, stress, unit)
    assert (coupon.doubt, coupon.stretch.tolist()) == ("", (1 + strain).tolist())
    with pytest.raises(duhem.InputError, match="per cent"):
        read(100 * strain, stress, unit)
