"""Test machines' files give the same numbers as a clean one, or a message that names the cause."""

import re

import numpy as np
import openpyxl
import pytest
from specimens import coupon_of, zigzag
from support import shared_data

import duhem
from duhem.base import tables
from duhem.material.data.coupons.creep import coupons_creep
from duhem.material.data.coupons.failure import intact_rows, sound_rows
from duhem.material.data.coupons.resampling import thinned
from duhem.material.data.coupons.signals import turning_points

ROWS = "0,0,0\n0.5,0.01,1250.5\n2,0.025,1300\n"
CLEAN = "time,eng_strain,eng_stress\n" + ROWS
TABBED, SPACED = ROWS.replace(",", "\t"), ROWS.replace(",", " ")
MACHINE = "Zeit;Weg;Kraft\ns;mm;kN\n1;7;0\n1,5;7,5;12,505\n3;8,25;13\n"
GEOMETRY = {"area": 10, "gauge_length": 50}


def read(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "test.csv").write_bytes(text.encode(encoding))
    return duhem.read_data(tmp_path / "test.csv", **options)


def assert_clean(coupon):
    data = coupon.dataset()
    assert (coupon.stress_measure, data.time.tolist()) == ("nominal", [0, 0.5, 2])
    np.testing.assert_allclose(coupon.stretch, [1, 1.01, 1.025], rtol=1e-14)
    np.testing.assert_allclose(coupon.stress, [0, 1250.5, 1300], rtol=1e-14)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN, {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace("\n", "\r"), {}),
        ("Test 7\nWidth,10,mm\nArea,3\n\n" + CLEAN + "\nMax,0.025,1300\nEnd\n", {}),
        ("," + CLEAN.replace("\n", ",,\n,") + ",,,\n", {}),
        (CLEAN.replace("\n", ",remark\n"), {}),
        (CLEAN.replace(",", "\t").replace(".", ","), {}),
        (
            CLEAN.replace(",", ";")
            .replace(".", ",")
            .replace("1250", "1.250")
            .replace("1300", "1.300"),
            {},
        ),
        (CLEAN.replace("1250.5", '"1,250.5"'), {}),
        (CLEAN.replace("1250", "1\u00a0250"), {}),
        ("# " + CLEAN.replace(",", "   "), {}),
        (CLEAN.replace("\n2,", "\nBlock 2\ntime,eng_strain,eng_stress\n2,"), {}),
        ("Time [ms],Nominal strain (%),Eng. stress / N/mm²\n0,0,0\n500,1,1250.5\n2e3,2.5,1300", {}),
        (
            "Time,Stretch,NominalStress\n10:59:59,1,0\n10:59:59.5,1.01,1250.5\n11:00:01,1.025,1300",
            {},
        ),
        (CLEAN.replace("0.01,", "1%,").replace("0.025", "2.5 %"), {}),
        ("t,strain,stress\n" + ROWS, {"strain": "engineering", "stress": "nominal"}),
        (CLEAN, {"stress": "true"}),
        (
            ROWS,
            {"columns": "time=1,strain=2,stress=3", "strain": "engineering", "stress": "nominal"},
        ),
        (CLEAN.replace("time", "Seconds"), {}),
        (CLEAN.replace("0.01,", "1,").replace("0.025", "2.5"), {"strain_unit": "percent"}),
        (
            CLEAN.replace("eng_strain", "Cauchy strain").replace("eng_stress", "1st Piola stress"),
            {},
        ),
        ("Nsig\t3\nSig1\tTime (s)\nSig2\tEng strain\nSig3\tEng stress\nGo\n" + TABBED, {}),
        ("# first column: time\n# 2 column: eng strain\n# 3 column: eng stress\n" + SPACED, {}),
        (
            "# by a solver, with the load as a force\n" + SPACED,
            {"columns": "time=1,strain=2,stress=3", "strain": "engineering", "stress": "nominal"},
        ),
        (
            "Time (hrs),Crosshead (mm),Extensometer (microns),Load (Newtons)\n"
            f"0,0,0,0\n{0.5 / 3600},1,500,12505\n{2 / 3600},2,1250,13000",
            GEOMETRY,
        ),
        (CLEAN.replace("time", "time (total)").replace("strain", "strain (DIC)"), {}),
        (MACHINE, GEOMETRY),
        (MACHINE.replace("kN", "-").replace("Kraft", "Kraft (kN)"), GEOMETRY),
        (
            MACHINE.replace("Weg", "2157"),
            GEOMETRY | {"columns": "time=zeit, strain=2157,force=Kraft"},
        ),
    ],
)
def test_a_variant_reads_as_the_clean_file(tmp_path, text, options):
    assert_clean(read(tmp_path, text, **options))


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-8"])
def test_names_survive_any_usual_encoding(tmp_path, encoding):
    text = "Prüfzeit\tDehnung\tSpannung\ns\t-\tN/mm²\n" + ROWS.replace(",", "\t")
    columns = "time=Prüfzeit,strain=Dehnung,stress=Spannung"
    coupon = read(tmp_path, text, encoding, columns=columns, strain="engineering", stress="nominal")
    assert_clean(coupon)
    assert coupon.unit == "MPa"


def test_a_workbook_with_per_cent_cells_and_several_sheets(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "test.xlsx"
    book.active.append(["Operator", "someone"])
    sheet = book.create_sheet("curve")
    for row in (
        ["Title"],
        ["time", "eng strain [%]", "eng stress"],
        *np.loadtxt(ROWS.split(), delimiter=","),
    ):
        sheet.append(list(row))
    for cell in sheet["B"][2:]:
        cell.number_format = "0.0%"
    book.save(path)
    assert_clean(duhem.read_data(path))
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(duhem.InputError, match=r"'curve', 'curve Copy'.*--sheet"):
        duhem.read_data(path)
    assert_clean(duhem.read_data(path, sheet="curve"))


def test_a_wide_table_of_results_is_not_the_curve(tmp_path):
    results = "n,a,b,c,d,e,f,g,h\n1,2,3,4,5,6,7,8,9\n\n"
    curve = "".join(f"{1 + i / 100},{i}\n" for i in range(20))
    coupon = read(tmp_path, f"{results}stretch,nominal_stress\n{curve}")
    assert coupon.stress.tolist() == list(range(20))


@pytest.mark.parametrize("label", ["", "Sum"])
def test_a_row_of_totals_is_left_out(tmp_path, label):
    rows = "".join(f",{i},{i / 1000},{70 * i}\n" for i in range(10))
    coupon = read(tmp_path, f"note,time,eng_strain,eng_stress\n{rows}{label},45,0.045,3150\n")
    assert coupon.stress.tolist() == [70 * i for i in range(10)]


def test_units_and_signs(tmp_path):
    inches = read(tmp_path, "Position (in),Load (kip)\n1,0\n1.02,2\n", area=0.5, gauge_length=2)
    assert (inches.unit, inches.stress[1]) == ("psi", pytest.approx(4000))
    assert inches.stretch[1] == pytest.approx(1.01)
    assert inches.factor_to("MPa") == pytest.approx(0.00689476, rel=1e-6)
    pressed = read(tmp_path, "compressive true strain,compressive true stress\n0,0\n0.1,30\n")
    assert (pressed.strain[1], pressed.stress[1]) == pytest.approx((-0.1, -30))


def test_columns_keep_the_time_unless_told_and_leave_a_dataset_alone(tmp_path):
    columns = "strain=eng_strain,stress=eng_stress"
    assert_clean(read(tmp_path, CLEAN, columns=columns))
    assert read(tmp_path, CLEAN, columns=f"time=none,{columns}").time is None
    assert read(tmp_path, CLEAN.replace("time", "T [C]"), columns=columns).time is None
    assert isinstance(read(tmp_path, "F11,S11\n1.1,2\n", columns=columns), duhem.Dataset)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (
            CLEAN.replace("eng_strain", "strain"),
            {},
            "'time', 'strain', 'eng_stress'.*--strain true",
        ),
        (CLEAN.replace("eng_stress", "stress"), {}, "which measure of stress.*--stress true"),
        (CLEAN.replace("time", "true_strain"), {}, "'true_strain' or 'eng_strain'.*--columns"),
        (CLEAN.replace("eng_strain", "x"), {}, "Columns found: 'time', 'x', 'eng_stress'.*--col"),
        (CLEAN, {"columns": "strain=e"}, "no column is named 'e'.*Columns found"),
        (CLEAN, {"columns": "strian=e"}, "Did you mean 'strain'"),
        (CLEAN.replace("strain", "strain [x1e-3]"), {}, "not a known unit of strain"),
        (CLEAN.replace("strain", "strain (x10^-3)"), {}, "not a known unit of strain"),
        (CLEAN.replace("eng_stress", "Load (tonf)"), GEOMETRY, "'tonf' is not a known unit"),
        (CLEAN.replace("eng_", "eng shear "), {"mode": "planar"}, "belongs to a shear test"),
        ("stretch,eng_stress\n1,0\n1.1,5\n" * 2, {}, "line 5: another test seems to start"),
        (MACHINE.replace("Kraft", "Kraft (N)"), GEOMETRY, "'N or kN' is not a known unit"),
        (MACHINE, {"area": 10}, "'Weg' .mm. is the extension.*--gauge-length"),
        (MACHINE, {"gauge_length": 50}, "--area"),
        (MACHINE, GEOMETRY | {"area": 0}, "area = 0"),
        (CLEAN.replace("0.01", "n/a"), {}, "line 3: the strain 'eng_strain' is 'n/a'"),
        (CLEAN.replace("\n0,", "\nx,"), {}, "line 2: the time 'time' is 'x'"),
        (CLEAN.replace("1300", "13oo"), {}, "line 4: the stress"),
        (CLEAN.replace(",1300", ""), {}, "line 4: it ends before"),
        (CLEAN.replace("1250.5", "1,250.5"), {}, "line 3: it has more cells"),
        (CLEAN.replace("0.5,", '"0.5,'), {}, "line 3: a quotation mark"),
        ("stretch;eng_stress\n1;0\n1,125;2\n", {}, "line 3: .*'1,125'.*decimal mark"),
        (CLEAN.replace("\n2,", "\n0.1,"), {}, "line 4: time runs backwards"),
        (CLEAN.replace("0.025", "-2.5"), {}, "line 4: .*per cent"),
        ("path,stretch\n1,1.1\n2,1.1\n", {}, "several tests"),
        ("id,stretch\n" + "1,1.1\n1,1.2\n2,1.1\n2,1.2\n", {}, "several tests"),
        ("stretch\n" + "".join(f"1.{i}\n" for i in range(9)) * 2, {}, "line 11: another test"),
        (CLEAN.replace("eng_strain", "Green strain"), {"strain": "true"}, "cannot have.*Convert"),
        (CLEAN, {"strain_unit": "mm"}, "no unit of strain"),
        ("time,eng_strain\n", {}, "no rows of numbers"),
        ("", {}, "it is empty"),
        ("\0\1\2", {}, "not text"),
    ],
)
def test_an_unclear_file_is_refused_with_the_cause_and_the_mend(tmp_path, text, options, message):
    with pytest.raises(duhem.InputError, match=message):
        read(tmp_path, text, **options)


def test_a_file_past_the_limits_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr("bs4.UnicodeDammit", None)
    with pytest.raises(duhem.InputError, match="limit of 2,000,000 rows"):
        read(tmp_path, "1\n" * 2_100_000)
    with (tmp_path / "huge.xlsx").open("wb") as file:
        file.truncate(tables.MAX_WORKBOOK_BYTES + 1)
    with pytest.raises(duhem.InputError, match="past the limit of"):
        duhem.read_data(tmp_path / "huge.xlsx")


@pytest.mark.parametrize("options", [{"strain": "engineering"}, {"gauge_length": 80}])
def test_the_film_has_the_results_that_its_machine_printed(options):
    film = duhem.read_data(shared_data("machine_exports/zwick_film.csv"), area=2.28, **options)
    assert (len(film), film.unit) == (18_876, "MPa")
    assert film.stress.max() == pytest.approx(37.9483, rel=1e-5)
    assert film.stretch[intact_rows(film) - 1] == pytest.approx(4.06402, rel=1e-4)
    assert re.search("necking or fracture.*--cut", film.notes[-1])


@pytest.mark.parametrize("sensor", ["1944 B", "1281068", "2157"])
def test_the_concrete_reads_across_the_zeroing_of_its_sensors(sensor):
    columns = f"time=Laufzeit,strain={sensor},stress=Ch 1 Kraft"
    path = shared_data("machine_exports/mts793_concrete.dat")
    concrete = duhem.read_data(path, columns=columns, area=7635.6, gauge_length=100)
    assert concrete.lines[[0, -1]].tolist() == [16, 587]
    assert concrete.stress.min() == pytest.approx(-147.2e3 / 7635.6, rel=1e-3)
    assert 28e3 < concrete.stress.min() / concrete.strain.min() < 38e3
    assert intact_rows(concrete) == 572


def noisy(strain, stress, time=None):
    scatter = np.random.default_rng(0).normal(size=(2, len(strain)))
    return coupon_of(strain + 3e-5 * scatter[0], stress + 3 * scatter[1], time, "nominal")


def test_thinning_keeps_each_reversal_and_makes_none():
    turns = [0, 0.02, 0.018, 0.03, -0.01, 0.005, -0.03, 0]
    strain = zigzag(turns, 40_000)
    thin = thinned(noisy(strain, 1e4 * strain))
    assert len(thin) < 400
    np.testing.assert_allclose(thin.strain[turning_points(thin.strain, 0)], turns, atol=6e-5)
    assert np.abs(thin.stress - 1e4 * thin.strain).std() < 1


def test_thinning_keeps_a_small_unloading_and_the_course_of_a_hold():
    time = np.linspace(0, 100, 30_000)
    strain = np.interp(time, [0, 20, 21, 22, 40, 100], [0, 0.2, 0.1992, 0.2, 0.4, 0.4])
    stress = np.interp(
        time, [0, 1, 20, 21, 22, 40, 45, 100], [0, 300, 400, 240, 400, 500, 420, 400]
    )
    thin = thinned(noisy(strain, stress, time))
    assert np.abs(np.interp(time, thin.time, thin.stress) - stress).max() < 12


def test_thinning_changes_no_coarse_row_and_ignores_repeats():
    strain = zigzag([0, 0.01, -0.01], 31)
    coupon = coupon_of(strain, np.tanh(300 * strain) + 100 * strain)
    again = thinned(coupon.take(np.repeat(np.arange(31), np.arange(31) % 3 + 1)))
    assert np.array_equal([again.stretch, again.stress], [coupon.stretch, coupon.stress])


@pytest.mark.parametrize(
    ("strain", "stress", "intact"),
    [
        pytest.param([0, 0.01, 0.2, 0.3], [0, 400, 500, 350], 2 / 3, id="necking"),
        pytest.param([0, 0.01, 0, -0.01, 0.01], [0, 400, 0, 0, 0], 0.49, id="slack"),
        pytest.param([0, -0.002, -0.004], [0, -500, -100], 1 / 2, id="crushing"),
        pytest.param([0, 0.01, 0.02, 0.2], [0, 400, 350, 500], 1, id="yield drop"),
        pytest.param([0, 0.01, 0.2, 0.2], [0, 400, 500, 300], 1, id="relaxation"),
        pytest.param([0, 0.01, 0.2, 0.19], [0, 400, 500, 0], 1, id="unloading"),
        pytest.param([0, 0.01, -0.01, 0.011, 0], [0, 500, -450, 400, -300], 1, id="softening"),
    ],
)
def test_only_a_loss_of_load_under_further_strain_is_a_failure(strain, stress, intact):
    places = np.linspace(0, len(strain) - 1, 3000)
    coupon = noisy(*(np.interp(places, range(len(strain)), x) for x in (strain, stress)))
    assert intact_rows(coupon) / 3000 == pytest.approx(intact, abs=0.02)


def test_a_sudden_fracture_ends_the_test():
    strain = np.minimum(np.linspace(0, 0.03, 3000), 0.02)
    assert intact_rows(noisy(strain, np.where(np.arange(3000) < 2000, 2e4 * strain, 0))) == 2000


@pytest.mark.parametrize(
    ("stress", "measure", "sound"),
    [
        pytest.param([0, 400, 500, 350], "nominal", 2 / 3, id="necking"),
        pytest.param([0, 400, 440, 460], "true", 1, id="a true stress that rises"),
        pytest.param([0, 400, 350, 350], "nominal", 1, id="drawing"),
    ],
)
def test_only_a_stress_that_goes_on_falling_is_surely_a_failure(stress, measure, sound):
    places = np.linspace(0, 3, 300)
    strain, stress = (np.interp(places, range(4), x) for x in ([0, 0.01, 0.1, 0.3], stress))
    coupon = coupon_of(strain, stress, measure=measure)
    assert intact_rows(coupon) < 300
    assert sound_rows(coupon) / 300 == pytest.approx(sound, abs=0.01)


def test_a_reversal_between_two_rows_is_no_neck():
    strain = np.array([0, 0.2, 0.4, 0.6, 0.61, 0.5, 0.4, 0.3])
    stress = np.array([0, 7, 9, 11, 8, 4, 2, 1.0])
    assert intact_rows(coupon_of(strain, stress, None, "nominal")) == 8


@pytest.mark.parametrize("scatter", [0, 0.3])
@pytest.mark.parametrize("measure", ["true", "nominal"])
@pytest.mark.parametrize("ending", ["hold", "lower load", "recovery", "rupture"])
def test_creep_is_not_necking(measure, ending, scatter):
    time = np.concatenate([np.linspace(0, 10, 50), np.linspace(20, 1e5, 950)])
    stress = np.minimum(14 * time, 140)
    strain = stress / 1e4 + 0.08 * -np.expm1(-time / 1e5)
    if ending == "lower load":
        stress[700:] = 110
    elif ending == "recovery":
        stress[700:], strain[700:] = 0, (strain[699] - 0.014) * np.exp(-np.arange(300) / 60)
    elif ending == "rupture":
        stress[990:], strain[990:] = 0, strain[989] + 0.01
    stress += scatter * np.random.default_rng(0).normal(size=1000)
    coupon = coupon_of(strain, stress, time, measure)
    assert intact_rows(coupon) == (990 if ending == "rupture" else 1000)
    assert coupons_creep(thinned(coupon.take(np.arange(990))).dataset())


def test_perfect_plasticity_at_a_steady_speed_is_neither_creep_nor_necking():
    strain = np.linspace(0, 0.3, 300)
    coupon = coupon_of(strain, np.minimum(5e3 * strain, 140), 100 * strain)
    assert (intact_rows(coupon), coupons_creep(coupon.dataset())) == (300, False)
