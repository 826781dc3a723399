import re
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
from specimens import LAWS, law_data

import duhem
from duhem.base import tables
from duhem.material.data.components import F_NAMES, S_NAMES
from duhem.material.data.dataset import COLUMNS
from duhem.material.pooling import pooled
from duhem.material.tensors import cauchy, deviator, log_strain, unpack
from duhem.material.training.sources import SourceOptions, Sources

CLEAN = "path,time,F11,S11,S22\na,1,1.01,5,\nb,0.5,0.99,-5,2\na,3,1.02,9,1\n"


def read(tmp_path, text):
    path = tmp_path / "data.csv"
    path.write_bytes(text.encode())
    return duhem.read_dataset(path)


@pytest.mark.parametrize("suffix", [".csv", ".h5"])
@pytest.mark.parametrize("labels", [int, str])
def test_a_dataset_comes_back_bit_for_bit(tmp_path, suffix, labels):
    data = law_data("j2", paths=3, steps=5)
    names = data.path if labels is int else np.char.add("pröbe, ", data.path.astype(str))
    data = replace(data, path=names, S=np.where(np.eye(15, 6), np.nan, data.S))
    duhem.write_dataset(data, tmp_path / f"data{suffix}")
    again = duhem.read_dataset(tmp_path / f"data{suffix}")
    for name in set(COLUMNS) - ({"free"} if suffix == ".csv" else set()):
        np.testing.assert_array_equal(getattr(again, name), getattr(data, name))
    assert again.rate_independent == (suffix == ".h5")


def test_absent_columns_and_interleaved_paths(tmp_path):
    data = read(tmp_path, CLEAN)
    assert [rows.tolist() for rows in data.paths] == [[0, 2], [1]]
    assert data.dt.tolist() == [1, 0.5, 2]
    assert np.array_equal(data.F[2], np.diag([1.02, 1, 1]))
    assert np.isfinite(data.S).sum(axis=1).tolist() == [1, 2, 2]
    bare = read(tmp_path, "F12\n0.1\n0.2\n")
    assert bare.time is None
    assert len(bare.paths) == 1


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", " , ").replace("F11", "f11"),
        CLEAN.replace("\n", ",,\n") + ",,,,,,\n\n",
        "\n\n" + CLEAN.replace("\nb", "\n\nb"),
        CLEAN.replace("1.01", '"101e-2"'),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("\n", ",remark\n"),
        "Run 7\n# exported, today\n\n" + CLEAN,
        CLEAN.replace("S22\n", "S22\n,s,-,MPa,N/mm²\n"),
        CLEAN.replace("time", "Time [s]").replace("S11", "S11 (MPa)"),
        CLEAN.replace(",", ";").replace(".", ","),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, text):
    data, clean = read(tmp_path, text), read(tmp_path, CLEAN)
    for name in COLUMNS[:4]:
        np.testing.assert_array_equal(getattr(data, name), getattr(clean, name))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1.01", "nan", "line 2: F11 is 'nan'"),
        ("1.01,5", ",", "line 2: neither the strain nor the stress 11"),
        ("-5", "inf", "line 3: S11 is 'inf'"),
        ("-5", "NaN", "empty it if unobserved"),
        ("0.99", "-0.01", "line 3: det F is not positive"),
        ("a,3", "a,0.2", "line 4: time runs backwards"),
        ("b,", ",", "line 3: path is empty"),
        ("time", "tme", "unknown column 'tme'.*Did you mean 'time'"),
        ("S22", "T22", "unknown column 'T22'"),
        ("S22", "S11", "two columns named S11"),
        ("F11", "strain", "S11 could be any stress"),
        (",9,1\n", ",9", "line 4: .* fewer"),
        (CLEAN, "", "a header and"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, old, new, message):
    with pytest.raises(duhem.InputError, match=f"data.csv.*{message}"):
        read(tmp_path, CLEAN.replace(old, new))


def test_spaces_in_labels_do_not_separate_cells(tmp_path):
    assert read(tmp_path, "path,F11\nrun 1 2,1.1\nrun 1 3,1.2\n").path.tolist() == [
        "run 1 2",
        "run 1 3",
    ]


def test_too_many_rows_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROWS", 2)
    with pytest.raises(duhem.InputError, match="limit of 2 rows"):
        read(tmp_path, CLEAN)


def test_a_label_is_not_written_as_a_formula(tmp_path):
    duhem.write_dataset(read(tmp_path, CLEAN.replace("b,", "=1+1,")), tmp_path / "out.csv")
    assert "\n'=1+1," in (tmp_path / "out.csv").read_text()
    padded = replace(read(tmp_path, CLEAN), path=np.full(len(read(tmp_path, CLEAN)), " =1+1"))
    duhem.write_dataset(replace(padded, time=None), tmp_path / "out.csv")
    assert "\n' =1+1," in (tmp_path / "out.csv").read_text()


def test_hdf5_that_is_foreign_newer_or_cut_short_is_refused(tmp_path):
    path = tmp_path / "data.h5"
    duhem.write_dataset(law_data("j2", paths=3, steps=5), path)
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = 4
    with pytest.raises(duhem.InputError, match="too new"):
        duhem.read_dataset(path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(duhem.InputError, match="not a whole duhem dataset"):
        duhem.read_dataset(path)
    h5py.File(path, "w").close()
    with pytest.raises(duhem.InputError, match="not a duhem dataset"):
        duhem.read_dataset(path)


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    data, path = read(tmp_path, CLEAN), tmp_path / "data.csv"
    with pytest.raises(ValueError, match="same length"):
        duhem.write_dataset(replace(data, time=np.zeros(2)), path)
    assert path.read_text() == CLEAN
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("family", ["mixed", "uniaxial", "shear", "multiaxial", "stretch"])
def test_loading_keeps_to_its_amplitude_and_rates(family):
    material = duhem.law("j2", **LAWS["j2"])
    data = duhem.sample(material, duhem.Loading(family=family, paths=12, amplitude=0.02))
    strain = log_strain(data.F).reshape(12, -1, 9)
    rates = np.abs(np.diff(strain, axis=1, prepend=0)).max(axis=2) / data.dt.reshape(12, -1)
    assert 0.015 < np.abs(strain).max() <= 0.02 * (1 + 1e-9)
    assert 0.99e-3 < rates.max(axis=1).min() < rates.max() < 1.01


def test_uniaxial_paths_have_one_stress_and_mixed_ones_span_every_direction():
    uniaxial = np.sort(np.abs(law_data("j2", family="uniaxial").S), axis=1)
    assert uniaxial[:, -2].max() < 1e-8 * uniaxial.max()
    mixed = law_data("j2")
    spread = np.linalg.svd(deviator(cauchy(mixed.F, unpack(mixed.S))).reshape(-1, 9))[1]
    assert spread[4] > 0.3 * spread[0]


def table_of(data):
    columns = [data.path, data.time, *data.F.reshape(-1, 9).T, *data.S.T]
    return pd.DataFrame(dict(zip(["path", "time", *F_NAMES, *S_NAMES], columns, strict=True)))


@pytest.mark.parametrize(
    "header",
    ["F11,Cauchy", "F11,stress", "F11,S11 (Cauchy)", "F11,T11", "F11,S1", "LE11,S11",
     "True stress in MPa\nF11,S11"],
)  # fmt: skip
def test_no_hint_offers_the_name_of_another_measure(tmp_path, header):
    with pytest.raises(duhem.InputError, match="second Piola-Kirchhoff") as refusal:
        Sources.read(read(tmp_path, f"{header}\n1.01,5\n"), (), SourceOptions(), print)
    assert not re.search("Did you mean|Choose from", str(refusal.value))


@pytest.mark.parametrize(
    ("label", "statistic", "without"),
    [
        ("Total", "sum", []),
        ("", "sum", []),
        ("Toplam", "sum", ["time"]),
        ("Mittelwert", "mean", []),
        ("MAX", "max", []),
        ("", "sum", ["path"]),
    ],
)
def test_a_row_of_totals_is_not_a_path(tmp_path, label, statistic, without):
    table = table_of(law_data("j2", paths=3, steps=5))
    totals = table.agg([statistic]).round(3).assign(path=label)
    with pytest.raises(duhem.InputError, match=r"line 17: this row holds totals.*Remove it"):
        read(tmp_path, pd.concat([table, totals]).drop(columns=without).to_csv(index=False))


def test_a_subtotal_is_refused_and_a_path_named_like_one_is_not(tmp_path):
    table = table_of(law_data("j2", paths=3, steps=5))
    subtotal = table[:5].agg(["sum"]).assign(path="0 Total")
    with pytest.raises(duhem.InputError, match="line 7: this row holds totals"):
        read(tmp_path, pd.concat([table[:5], subtotal, table[5:]]).to_csv(index=False))
    named = table.assign(path=["min"] * 5 + ["mean"] * 5 + ["sum"] * 4 + ["max"])
    assert len(read(tmp_path, named.to_csv(index=False)).paths) == 4
    assert len(read(tmp_path, "F12,S12\n0,0\n0.1,1\n0.2,2\n0.3,3\n")) == 4


@pytest.mark.parametrize(
    ("one", "other"), [("run", "Run"), ("pr\u00fcf", "pru\u0308f"), ("a 1", "a\u00a01")]
)
def test_labels_that_are_nearly_alike_are_not_guessed_at(tmp_path, one, other):
    text = f"path,time,F11\n{one},1,1.1\n{one},2,1.2\n{other},3,1.3\n"
    with pytest.raises(duhem.InputError, match=r"line 4: the path .* on line 2 only in case"):
        read(tmp_path, text)
    assert len(read(tmp_path, text.replace(",3,", ",1,")).paths) == 2


def test_a_face_with_no_stress_and_no_stretch_is_free(tmp_path):
    sheet = read(tmp_path, "F11,F22,S11,S22,S33\n1.1,1.1,5,5,0\n1.2,1.2,9,9,1e-9\n")
    assert np.argwhere(sheet.controls.free).tolist() == [[0, 2, 2], [1, 2, 2]]
    bars = read(tmp_path, "path,F11,S11,S22\n0,1.001,270,115\n1,1.001,200,0\n")
    assert np.argwhere(bars.controls.free).tolist() == [[1, 1, 1]]
    for text in "F12,S12,S33\n0.1,5,0\n", "F11,S11,S33\n1.1,0,0\n", "F11,S11,S33\n1.1,5,2\n":
        assert read(tmp_path, text).F[0, 2, 2] == 1


def test_paths_with_no_label_or_on_one_clock(tmp_path):
    with pytest.raises(duhem.InputError, match=r"line 11: F leaps back.*`path`"):
        read(tmp_path, "F11\n" + "".join(f"1.0{i}\n" for i in range(1, 10)) * 2)
    rows = "".join(f"{i // 10},{i + 1},1.{i % 10}5\n" for i in range(30))
    assert read(tmp_path, "path,time,F11\n" + rows).dt.tolist() == [1] * 30


def test_stated_units_are_converted(tmp_path):
    data = read(tmp_path, "time [min],F11,S11 [GPa],S22 [MPa]\n2,1.1,3,500\n")
    assert (data.time[0], *data.S[0, :2], data.stress_unit) == (120, 3, 0.5, "GPa")
    other = read(tmp_path, "time,F11,S11\ns,-,kPa\n1,1.1,2e6\n")
    assert pooled([("a", data), ("b", other)], None)[1][1].S[0, 0] == pytest.approx(2)
    with pytest.raises(duhem.InputError, match="c: its stress has no unit"):
        pooled([("a", data), ("b", other), ("c", replace(other, stress_unit=""))], None)
    with pytest.raises(duhem.InputError, match="'tsi', which cannot be converted to 'GPa'"):
        pooled([("a", data), ("b", replace(other, stress_unit="tsi"))], None)
    with pytest.raises(duhem.InputError, match=r"F11 is in \[%\]"):
        read(tmp_path, "F11 [%]\n101\n")


@pytest.mark.parametrize("suffix", [".csv", ".h5"])
def test_outputs_of_a_rate_independent_source_join_with_or_without_time(tmp_path, suffix):
    files = [tmp_path / "timed.csv", tmp_path / f"timeless{suffix}"]
    duhem.write_dataset(law_data("j2", paths=4, steps=30), files[0])
    duhem.write_dataset(replace(law_data("j2", paths=4, steps=30, seed=1), time=None), files[1])
    data = Sources.read(files, (), SourceOptions(), print).split(0, thin=True).training
    assert (len(data.paths), data.rate_independent) == (8, True)
    assert duhem.discover(files)["memory"]


@pytest.mark.parametrize(("law", "family"), [("prony", "mixed"), ("perzyna", "stretch")])
def test_data_that_depends_on_rate_does_not_join_data_without_time(law, family):
    timed = law_data(law, paths=6, steps=40, family=family)
    with pytest.raises(duhem.InputError, match=r"dataset 2 has no time.*dataset 1 depends on rate"):
        Sources.read([timed, replace(timed, time=None)], (), SourceOptions(), print)
