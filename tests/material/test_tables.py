"""Tables in the measures of other codes, and the results that those codes write."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from specimens import law_data

import duhem
from duhem.material.tensors import (
    PAIRS,
    cauchy,
    green_strain,
    log_strain,
    pack,
    stretch,
    trace,
    unpack,
)

RESULTS = Path(__file__).with_name("results")
EYE = np.eye(3)


def named(prefix, tensor, pairs=PAIRS, shear=1):
    return {f"{prefix}{i + 1}{j + 1}": tensor[:, i, j] * (shear if i != j else 1) for i, j in pairs}


def saved(tmp_path, columns, name="table.csv"):
    pd.DataFrame(columns).to_csv(tmp_path / name, index=False)
    return tmp_path / name


def law(tmp_path, young=100.0, poisson=0.25):
    text = f'law = "j2"\nyoung = {young}\npoisson = {poisson}\nyield_stress = 1e6\n'
    (tmp_path / "law.toml").write_text(text)
    return tmp_path / "law.toml"


def hooke(strain, name):
    return (30 if name.startswith("fans") else 40) * trace(strain)[
        :, None, None
    ] * EYE + 60 * strain


@pytest.mark.parametrize("kind", ["P", "sigma", "sig_", "abaqus", "eps", "gamma"])
def test_every_measure_gives_the_same_dataset(tmp_path, kind):
    data, nine = law_data("j2", paths=3, steps=8), list(np.ndindex(3, 3))
    F, S = stretch(log_strain(data.F)), unpack(data.S)
    true, strain = cauchy(F, S), log_strain(F)
    engineering = named("eps", strain, PAIRS[:3]) | named("gamma", strain, PAIRS[3:], 2)
    columns = {
        "P": named("F", F, nine) | named("P", F @ S, nine),
        "sigma": named("F", F, nine) | named("sigma", true),
        "sig_": named("F", F, nine) | named("sig_", true),
        "abaqus": named("LE", strain, shear=2) | named("S", true),
        "eps": named("eps", strain) | named("sig", true),
        "gamma": engineering | named("sig", true),
    }[kind]
    read = duhem.read_dataset(saved(tmp_path, {"path": data.path} | columns))
    # A small-strain code's stress does work on the strain, and the true one only nearly does.
    tolerance = 1e-2 if kind in ("eps", "gamma") else 1e-9
    np.testing.assert_allclose(read.F, F, atol=1e-12)
    np.testing.assert_allclose(read.S, data.S, atol=tolerance * np.abs(data.S).max())


@pytest.mark.parametrize(
    ("plane", "moduli", "thickness"),
    [("stress", (320 / 3, 80 / 3), -1 / 3), ("strain", (120, 40), 0)],
)
def test_a_plane_table_is_answered_in_its_plane(tmp_path, plane, moduli, thickness):
    e = np.array([0.01, 0.02, -0.01])
    stress = {"s11": moduli[0] * e, "s22": moduli[1] * e, "s12": 40 * e}
    table = saved(tmp_path, {"e11": e, "e22": 0 * e, "gamma12": e} | stress)
    with pytest.raises(duhem.InputError, match="--plane stress or --plane strain"):
        duhem.read_dataset(table)
    result = duhem.predict(law(tmp_path), table, tmp_path / "out.csv", plane=plane)
    assert result["error"] < 1e-6
    found = duhem.read_dataset(tmp_path / "out.csv").F[:, 2, 2]
    np.testing.assert_allclose(np.log(found), thickness * e, atol=1e-10)


def test_an_empty_strain_is_solved_for_from_its_stress(tmp_path):
    table = saved(tmp_path, {"sigma11": [1.0, 2.0], "sigma22": 0.0, "sigma33": 0.0, "sigma12": 0.0})
    duhem.predict(law(tmp_path, 1e5), table, tmp_path / "out.csv")
    strain = np.diagonal(log_strain(duhem.read_dataset(tmp_path / "out.csv").F), axis1=1, axis2=2)
    np.testing.assert_allclose(strain, np.outer([1e-5, 2e-5], [1, -0.25, -0.25]), rtol=1e-4)


@pytest.mark.parametrize("suffix", [".csv", ".h5"])
def test_a_table_keeps_its_control_when_it_is_written(tmp_path, suffix):
    columns = {"eps11": [np.nan, 0.02], "eps22": 0.0, "sig11": [1.0, 2.0], "sig22": 0.5}
    data = duhem.read_dataset(saved(tmp_path, columns), "stress")
    duhem.write_dataset(data, tmp_path / f"again{suffix}")
    for name, column in vars(duhem.read_dataset(tmp_path / f"again{suffix}").controls).items():
        np.testing.assert_array_equal(column, getattr(data.controls, name))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("E11,E22,E33,E12,S11\n1e-3,0,0,1e-3,1", "engineering shear in Abaqus"),
        ("F11,eps22,S11\n1.1,0,1", "both F and eps"),
        ("eps11,eps22,eps33,P11\n0.1,0,0,1", "need the deformation gradient"),
        ("eps11,eps22,eps33,eps12,gamma12\n0,0,0,1,2", "both eps12 and gamma12"),
        ("F12,P11,P12,P13,P21,P22,P23,P31,P32,P33\n1,1,0,0,1,1,0,0,0,1", "transposed"),
    ],
)
def test_a_table_that_could_mean_two_things_is_refused(tmp_path, text, cause):
    (tmp_path / "table.csv").write_text(text + "\n")
    with pytest.raises(duhem.InputError, match=cause):
        duhem.read_dataset(tmp_path / "table.csv")


@pytest.mark.parametrize(("name", "paths"), [("fans_small.h5", 2), ("mtest_small.res", 1)])
def test_small_strain_results_obey_their_law(name, paths):
    data = duhem.read_data(RESULTS / name)
    strain = log_strain(data.F)
    assert (len(data.paths), np.abs(strain[:, 0, 1]).max() > 1e-3) == (paths, True)
    stress = np.where(np.isnan(data.controls.stress), data.controls.stress.mT, data.controls.stress)
    np.testing.assert_allclose(stress, hooke(strain, name), atol=1e-6)
    shear = 0.0022 if paths == 2 else 0.002
    assert strain[:, 0, 1].max() == pytest.approx(shear / 2**0.5)


@pytest.mark.parametrize("name", ["fans_large.h5", "mtest_large.res"])
def test_finite_strain_results_obey_their_law(name):
    data = duhem.read_data(RESULTS / name)
    assert data.F[-1, :2, :2].ravel()[:3] == pytest.approx([1.1, 0.2, 0])
    np.testing.assert_allclose(data.S, pack(hooke(green_strain(data.F), name)), atol=1e-3)


def test_mtest_s_axisymmetric_names_are_known_and_no_component_is_passed_over(tmp_path):
    text, file = (RESULTS / "mtest_small.res").read_text(), tmp_path / "other.res"
    file.write_text(text.replace("X", "R").replace("Y", "T"))
    np.testing.assert_array_equal(
        duhem.read_data(file).F, duhem.read_data(RESULTS / "mtest_small.res").F
    )
    file.write_text(text.replace("(EXX)", "(E??)"))
    with pytest.raises(duhem.InputError, match="unknown column"):
        duhem.read_data(file)


def test_damask_s_mean_stress_is_the_one_in_its_log():
    data = duhem.read_data(RESULTS / "damask.hdf5")
    assert (data.time.tolist(), data.stress_unit) == ([0, 5, 10], "Pa")
    assert data.F[-1, 0] == pytest.approx([1.01, 0.02, 0])
    logged = [[1605.1873, 1249.6225, 0], [1233.6272, 0, 0], [0, 0, 0]]
    np.testing.assert_allclose(data.F[-1] @ unpack(data.S[-1]) / 1e6, logged, atol=1e-3)
