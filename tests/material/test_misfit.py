"""What the data proves, and what a misfit looks like. A law stands in for the poor model."""

from dataclasses import replace

import numpy as np
import pytest
from specimens import CRYSTAL, HARDENING, LAWS, coupon_of, law_data, neo_hooke, read_columns, zigzag

import duhem
from duhem.material.data.dataset import concatenate
from duhem.material.driving.replay import replay
from duhem.material.record.record import Record
from duhem.material.tensors import cauchy, deviator, log_strain, norm, pack, trace, unpack
from duhem.material.training.scoring.diagnosis import diagnosis
from duhem.material.training.scoring.scores import Scored
from duhem.material.training.selection.evidence import allowed_flow, largest_loop

MODEL = {
    "framework": "gsm",
    "state": "tensor",
    "states": 6,
    "flow": "plastic",
    "symmetry": "isotropic",
    "converged": True,
    "candidates": [{"symmetry": "isotropic", "flow": "plastic", "error": 1, "scored_on": "fit"}],
}
J2 = duhem.law("j2", **HARDENING)


def shear_times(data, factor):
    """With the deviator of each row's stress multiplied."""
    stress, inverse = cauchy(data.F, unpack(data.S)), np.linalg.inv(data.F)
    stress += (np.reshape(factor, (-1, 1, 1)) - 1) * deviator(stress)
    return replace(data, S=pack(inverse @ stress @ inverse.mT) * np.linalg.det(data.F)[:, None])


def notes(material, *datasets, held_out=None, **model):
    def scored(datasets, kind):
        files = [(f"{kind}-{number}.csv", data) for number, data in enumerate(datasets)]
        return Scored.of(material, concatenate(datasets), files, kind)

    fit, other = scored(datasets, "fit"), held_out and scored([held_out], "held-out")
    result = MODEL | model | (other or fit).errors() | {"files": fit.by_file()}
    return diagnosis(fit, other, Record.from_json(result), 15)


def test_a_good_fit_has_no_notes():
    assert notes(J2, law_data("j2"), law_data("j2", seed=1)) == []


def test_hysteresis():
    secant = duhem.law("neo-hooke", young=15e3, poisson=0.46)
    (first, *_) = notes(secant, law_data("j2", family="shear"), states=0, flow="elastic")
    assert first.startswith("Hysteresis")
    assert "--states 0" in first


def test_pressure():
    data = law_data("j2", family="multiaxial")
    volume = trace(log_strain(data.F))
    (first, *_) = notes(J2, shear_times(data, 1 - 0.9 * volume / np.abs(volume).max()))
    assert first.startswith("Pressure")
    assert "--mechanisms" in first


def test_rate():
    thick = duhem.law("perzyna", **LAWS["perzyna"] | {"viscosity": 300, "exponent": 3})
    data = duhem.sample(thick, duhem.Loading(paths=24, steps=50, amplitude=0.015))
    stronger = duhem.law("j2", **HARDENING | {"yield_stress": 220})
    assert notes(stronger, data)[0].startswith("Rate")


def test_direction():
    data = duhem.sample(
        duhem.law("crystal", **CRYSTAL), duhem.Loading(paths=24, steps=20, amplitude=2e-4)
    )
    (first, *_) = notes(duhem.law("saint-venant", young=140e3, poisson=0.33), data)
    assert first.startswith("Direction")
    assert "--symmetry general" in first


def test_softening_and_scatter():
    data, rubber = law_data("neo-hooke"), duhem.law("neo-hooke", **LAWS["neo-hooke"])
    size = norm(deviator(log_strain(data.F))).reshape(12, -1)
    travel = np.abs(np.diff(size, prepend=0)).cumsum(axis=1).ravel()
    assert notes(rubber, shear_times(data, np.exp(travel.mean() - travel)))[0].startswith(
        "Softening"
    )
    noise = np.random.default_rng(0).normal(1, 0.3, len(data))
    assert notes(rubber, shear_times(data, noise))[0].startswith("Scatter")


def test_other_units_and_another_material_are_named_even_in_a_small_file():
    many, few = law_data("j2", paths=60), law_data("j2", paths=1, seed=1)
    for data in (few, law_data("j2", seed=1)):
        (note,) = notes(J2, many, replace(data, S=data.S / 1e3))
        assert "fit-0.csv is about 1e+03 times that of fit-1.csv" in note
        assert notes(J2, many, shear_times(data, 2))[0].startswith(
            "One file against the others: fit-1.csv"
        )


def test_too_few_paths_and_too_little_time():
    other = shear_times(law_data("j2", seed=1), 1.22)
    found = notes(J2, law_data("j2", paths=3), held_out=other, converged=False)
    assert [note.split(":")[0] for note in found[-2:]] == [
        "Too few paths",
        "The fit was stopped before it converged. Allow more --minutes or --iterations.",
    ]


@pytest.mark.parametrize("family", ["mixed", "multiaxial", "stretch"])
@pytest.mark.parametrize("steps", [10, 60])
def test_no_loop_is_seen_in_elastic_data_however_coarse_or_noisy(family, steps):
    rubber = duhem.law("neo-hooke", young=3, poisson=0.49)
    data = duhem.sample(rubber, duhem.Loading(paths=24, steps=steps, amplitude=1, family=family))
    assert allowed_flow(data).kinds == ("elastic",)
    noise = np.random.default_rng(0).normal(1, 0.02, data.S.shape)
    assert len(allowed_flow(replace(data, S=noise * data.S, dissipation=None)).kinds) == 4


def test_the_loop_is_the_area_that_the_stress_encloses():
    phase = np.linspace(0, 2 * np.pi, 400)[1:]
    strain, stress = 1e-3 * np.sin(phase) ** 2, np.sin(phase) ** 2 + 0.02 * np.sin(2 * phase)
    # Two ellipses with half-axes of 0.02 and 0.5.
    assert largest_loop(coupon_of(strain, stress).dataset()) == pytest.approx(
        0.02 * np.pi, rel=0.03
    )


def test_a_leap_along_a_bent_curve_and_the_way_back_make_no_loop():
    stretch = np.linspace(0.5, 2, 40)
    rubber = coupon_of(np.log(stretch), stretch - stretch**-2, measure="nominal")
    assert largest_loop(rubber.dataset()) == 0


def test_zero_dissipation_gives_an_elastic_model_that_fits_worse(tmp_path):
    strain = np.linspace(0, 0.015, 40)[1:]
    F = np.exp(strain[:, None, None] * np.diag([1, -0.5, -0.5])) * np.eye(3)
    data = duhem.Dataset(np.zeros(39, dtype=int), None, F, np.zeros((39, 6)))
    data = replace(data, S=replay(J2, data).S)
    options = {"iterations": 5, "max_error": 100, "report": False}
    free = duhem.train(data, tmp_path / "a.onnx", **options)
    held = duhem.train(replace(data, dissipation=np.zeros(39)), tmp_path / "b.onnx", **options)
    assert (free["flow"], held["flow"]) == ("plastic", "elastic")
    assert held["error"] > 2 * free["error"]
    assert "unloading" in free["range"]
    assert "unloading" not in held["range"]


@pytest.mark.slow
def test_a_thin_loop_never_gives_an_elastic_model(tmp_path):
    strain = zigzag([0, 1, 0], 200)
    stress = neo_hooke(strain) + 0.004 * np.sin(np.pi * strain) * np.sign(np.gradient(strain))
    test = coupon_of(np.log1p(strain), stress, measure="nominal")
    result = duhem.train(test, tmp_path / "a.onnx", poisson=0.5, iterations=5, report=False)
    elastic, plastic = (one["error"] for one in result["candidates"])
    assert plastic > 0.8 * elastic - 0.5
    assert (result["flow"], result["evidence"]) == ("plastic", "the stress makes a loop")


def test_a_filler_of_zeros_beside_a_loop_is_refused(tmp_path):
    data = law_data("j2")
    with pytest.raises(duhem.InputError, match=r"dataset 1: its dissipation is zero.*makes a loop"):
        duhem.train(replace(data, dissipation=0 * data.dissipation), tmp_path / "a.onnx")


@pytest.mark.parametrize(("header", "said"), [("Crosshead", True), ("Extensometer", False)])
@pytest.mark.slow
def test_a_modulus_from_the_crosshead_is_undetermined(tmp_path, header, said):
    strain = np.linspace(0, 0.5, 40)
    table = {f"{header} [mm]": 50 * strain, "Force [N]": 10 * neo_hooke(strain)}
    test = read_columns(tmp_path / "test.csv", table, area=10, gauge_length=50)
    result = duhem.train(test, tmp_path / "a.onnx", poisson=0.5, states=0, report=False)
    assert any("crosshead" in note for note in result["undetermined"]) == said


@pytest.mark.slow
def test_creep_gives_a_model_that_depends_on_rate(tmp_path):
    time = np.append(np.linspace(0, 1, 11)[1:], np.linspace(1, 1000, 61)[1:])
    stress = 100 * np.minimum(time, 1)
    strain = stress / 1e5 + 2e-3 * -np.expm1(-np.maximum(time - 1, 0) / 400)
    test = coupon_of(strain, stress, time)
    result = duhem.train(test, tmp_path / "a.onnx", poisson=0.3, iterations=15, report=False)
    assert not result["rate_independent"]
    assert result["error"] < 3
