"""The strain comes from the specimen, compression is negative, and no other test is uniaxial."""

import numpy as np
import pandas as pd
import pytest
from specimens import read_columns, steel
from support import duhem_cli

import duhem

STRAIN = np.linspace(0, 0.01, 101)
STRESS = steel(STRAIN)
TRAVEL = 50 * STRAIN + STRESS / 1e3
"""In mm, of a machine that gives way."""
PLAIN = {"eng strain": STRAIN, "eng stress [MPa]": STRESS}
HISS = np.random.default_rng(0).normal(size=101)


@pytest.fixture
def read(tmp_path):
    return lambda table, name="test.csv", **more: read_columns(tmp_path / name, table, **more)


@pytest.mark.parametrize(
    "columns",
    [
        {"Extension (mm)": TRAVEL, "Tensile strain (Strain 1) (%)": 100 * STRAIN},
        {"Displacement (mm)": TRAVEL, "Axial strain (mm/mm)": STRAIN},
        {"Extension (mm)": TRAVEL, "Extensometer (mm)": 50 * STRAIN},
        {"Extension (mm)": TRAVEL, "Strain 1 (mm)": 50 * STRAIN},
        {"Déplacement[mm]": TRAVEL, "Déform1[mm]": 50 * STRAIN},
        {"Stroke [mm]": TRAVEL, "Ext.1 [mm]": 50 * STRAIN},
        {"Strain (Extension) (%)": 2 * TRAVEL, "Strain (Video) (%)": 100 * STRAIN},
        {"Traverse [mm]": TRAVEL, "Nominelle Dehnung [%]": TRAVEL, "Dehnung [%]": 100 * STRAIN},
        {"Extension (mm)": 50 * STRAIN, "Extensometer (mm)": 1e-4 * HISS},
        {"Extension (mm)": 50 * STRAIN, "Strain (Extension) (%)": 7 * STRAIN},
        {"Extension (mm)": 50 * STRAIN, "Size (mm)": 50 + 50 * STRAIN, "Width (mm)": 5 - STRAIN},
    ],
    ids=lambda columns: ", ".join(columns),
)
def test_a_sensor_on_the_specimen_wins_over_the_crosshead(read, columns):
    coupon = read(columns | {"Load (N)": 20 * STRESS}, area=20, gauge_length=50)
    np.testing.assert_allclose([coupon.stretch, coupon.stress], [1 + STRAIN, STRESS])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"Weg [mm]": TRAVEL, "A7 [mm]": 50 * STRAIN}, "'A7 .mm.' may be a sensor.*--columns"),
        ({"Weg [mm]": TRAVEL, "Dehnung [%]": TRAVEL}, "length of 100, but --gauge-length is 50"),
    ],
)
def test_an_unclear_source_of_strain_is_asked_about(read, columns, message):
    with pytest.raises(duhem.InputError, match=message):
        read(columns | {"Kraft [N]": 20 * STRESS}, area=20, gauge_length=50)


@pytest.mark.parametrize("after", [0.006, 0])
def test_a_test_ends_where_its_extensometer_was_taken_off(read, after):
    sensor = np.where(np.arange(101) <= 60, STRAIN, after)
    coupon = read(PLAIN | {"eng strain": sensor, "Crosshead [mm]": TRAVEL})
    np.testing.assert_allclose(coupon.stretch, 1 + STRAIN[:61])


@pytest.mark.parametrize("strain_sign", [1, -1])
@pytest.mark.parametrize("stress_sign", [1, -1])
def test_compression_is_negative_whatever_the_signs(read, strain_sign, stress_sign):
    strain, stress = strain_sign * STRAIN, stress_sign * STRESS
    for coupon in (
        read({"eng strain": strain, "eng stress": stress}, mode="compression"),
        read({"compressive eng strain": strain, "eng stress": stress}),
        read({"Weg": 7 + strain, "Kraft": stress}, mode="compression", area=1, gauge_length=1),
    ):
        np.testing.assert_allclose([coupon.stretch, coupon.stress], [1 - STRAIN, -STRESS])
        assert coupon.sign == -stress_sign


def test_the_command_predicts_compression_in_the_signs_of_its_file(tmp_path):
    (tmp_path / "law.toml").write_text('law = "saint-venant"\nyoung = 100\npoisson = 0.3\n')
    (tmp_path / "in.csv").write_text("eng_strain\n0\n20\n")
    options = ("--mode", "compression", "--strain-unit", "percent", "--origin", "zero")
    done = duhem_cli("predict", "law.toml", "in.csv", "-o", "out.csv", *options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    last = pd.read_csv(tmp_path / "out.csv").iloc[-1]
    assert (last.F11, last.stress) == pytest.approx((0.8, 100 * 0.8 * (1 - 0.8**2) / 2))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"Equibiaxial eng strain": STRAIN, "eng stress": STRESS}, "an equibiaxial test"),
        ({"Stretch (pure shear)": 1 + STRAIN, "eng stress": STRESS}, "a planar test"),
        ({"Shear strain": STRAIN, "Shear stress": STRESS}, "a shear test"),
        ({"gamma": STRAIN, "tau": STRESS}, "a shear test"),
        ({"Flexure strain": STRAIN, "Flexure stress": STRESS}, "a bending test"),
        ({"Frequency": STRAIN, "Storage modulus": STRESS}, "a DMA test"),
        (PLAIN | {"Shear stress [MPa]": STRESS / 3}, "a torsion test"),
    ],
)
def test_another_kind_of_test_is_never_read_as_uniaxial(read, columns, message):
    options = {"columns": "strain=1,stress=2", "mode": "uniaxial"}
    with pytest.raises(duhem.InputError, match=message):
        read(columns, strain="engineering", stress="nominal", **options)


@pytest.mark.parametrize(
    ("more", "where"),
    [
        ({"Torque [Nm]": STRESS}, {}),
        ({"Lateral stress [MPa]": STRESS}, {}),
        ({"Force X [N]": STRESS, "Force Y [N]": STRESS}, {}),
        ({}, {"titles": "Test type,Equi-biaxial tension\n"}),
        ({}, {"titles": "Simple shear, specimen 3\n"}),
        ({}, {"titles": "Torsionsversuch\n"}),
        ({}, {"titles": "Method: compression\n"}),
        ({}, {"name": "rubber_planar_2.csv"}),
    ],
)
def test_what_a_file_only_says_can_be_overruled(read, more, where):
    with pytest.raises(duhem.InputError, match="--mode uniaxial"):
        read(PLAIN | more, **where)
    assert read(PLAIN | more, **where, mode="uniaxial").stress[-1] == STRESS[-1]


@pytest.mark.parametrize(
    ("more", "titles"),
    [
        ({"Torque [Nm]": HISS, "Shear stress [MPa]": 0 * HISS, "Shear strain": STRAIN / 1e3}, ""),
        ({"Transverse strain": -0.3 * STRAIN, "Stress YY [MPa]": 0 * HISS}, ""),
        ({}, "Shear modulus,80,GPa\nMachine,axial-torsion 8874\nBiaxial extensometer\n"),
        ({}, "Compression moulded sheet\nTension-compression grips\n"),
    ],
)
def test_idle_channels_and_passing_words_do_not_make_another_test(read, more, titles):
    assert read(PLAIN | more, titles=titles).stress[-1] == STRESS[-1]


def test_rows_that_are_marked_with_modes_are_separate_tests(read):
    table = {name: np.tile(column, 2) for name, column in PLAIN.items()}
    table["mode"] = ["UT"] * 101 + ["ET"] * 101
    assert [(one.mode, len(one)) for one in read(table)] == [
        ("uniaxial", 101),
        ("equibiaxial", 101),
    ]
    assert read(table, mode="equibiaxial").lines[0] == 103


BOTH_SIDES = np.linspace(-0.004, 0.01, 141)


def through_rest(strain):
    return {"eng strain": strain, "eng stress [MPa]": np.sign(strain) * steel(np.abs(strain))}


@pytest.mark.parametrize("order", [1, -1])
def test_each_side_of_a_curve_through_rest_is_a_test_from_rest(read, order):
    pressed, pulled = read(through_rest(BOTH_SIDES[::order]))[::order]
    assert len(pressed) + len(pulled) == 141
    for side, end in ((pressed, -0.004), (pulled, 0.01)):
        assert side.deformation[[0, -1]] == pytest.approx([0, end], abs=1.1e-4)
        assert side.stress[-1] == pytest.approx(np.sign(end) * (297 + 2e3 * abs(end)))
        assert not side.doubt


def test_a_blank_rows_out_of_order_and_an_offset_leave_the_sides_as_they_are(read):
    table = through_rest(BOTH_SIDES[np.r_[:100, 101, 100, 102:141]])
    table["eng stress [MPa]"][20] = np.nan
    table["eng strain"] = table["eng strain"] + 0.00012
    pressed, pulled = read(table)
    assert [pressed.deformation[-1], pulled.deformation[-1]] == pytest.approx([-0.004, 0.01])
    assert (np.diff(pulled.deformation) > 0).all()
    assert np.isnan(pressed.stress).sum() == 1
    assert read(table, origin="zero")[1].deformation[-1] == pytest.approx(0.01012)


def test_the_lateral_strain_of_each_side_starts_at_rest(read):
    lateral = np.where(BOTH_SIDES > 0, -0.35, -0.05) * BOTH_SIDES
    pressed, pulled = read(through_rest(BOTH_SIDES) | {"lateral strain": lateral})
    assert [pressed.lateral[-1, 0], pulled.lateral[-1, 0]] == pytest.approx([1.0002, 0.9965])


@pytest.mark.parametrize(
    "table",
    [
        through_rest(BOTH_SIDES) | {"time [s]": np.arange(141)},
        through_rest(BOTH_SIDES[36:]),
        through_rest(np.append(BOTH_SIDES, [0.0097, 0.0094, 0.0091])),
        {"eng strain": BOTH_SIDES, "eng stress [MPa]": steel(BOTH_SIDES + 0.003)},
    ],
    ids=["with time", "a slight preload", "it unloads", "loaded at zero strain"],
)
def test_a_history_that_starts_in_compression_stays_one_test(read, table):
    assert len(read(table).stress) == len(table["eng strain"])


def test_a_mistyped_mode_is_refused(read):
    with pytest.raises(duhem.InputError, match="Did you mean 'compression'"):
        read(PLAIN, mode="compresion")
