"""Uniaxial stress, and models that are trained on it."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from specimens import (
    CRYSTAL,
    HARDENING,
    LAWS,
    assert_derivatives,
    coupon_of,
    law_data,
    read_columns,
    steel,
    zigzag,
)
from support import duhem_cli, shared_data

import duhem
from duhem.base.parallel import Alone
from duhem.export.runtimes.native import Native
from duhem.export.runtimes.onnx import OnnxRuntime
from duhem.material.data.dataset import concatenate
from duhem.material.data.scales import measure
from duhem.material.driving.coupon_response import Trial
from duhem.material.driving.replay import errors, replay
from duhem.material.frameworks import Architecture, build
from duhem.material.tensors import cauchy, log_strain, unpack
from duhem.material.training.fitting.objective import Objective

CYCLES = [0, 0.005, -0.005, 0.012, -0.012, 0.02, 0]


def measured(law, strain, time=None, measure="true"):
    material = duhem.law(law, **LAWS[law])
    loading = coupon_of(strain, time=time, measure=measure)
    return replace(loading, stress=Trial.of(material, loading).answer.stress)


def save(coupon, path, unit="", factor=1):
    table = {"e_true": coupon.strain, f"Sigma_true {unit}": factor * coupon.stress}
    pd.DataFrame(table).to_csv(path, index=False)
    return path


@pytest.mark.parametrize("runtime", ["native", "onnxruntime"])
@pytest.mark.parametrize("measure", ["true", "nominal"])
def test_predict_gives_the_closed_form_of_uniaxial_stress(tmp_path, runtime, measure):
    (tmp_path / "law.toml").write_text('law = "saint-venant"\nyoung = 100\npoisson = 0.3\n')
    stretch = np.array([1, 1.2, 1.2, 1.5, 0.8])
    green = (stretch**2 - 1) / 2
    lateral = np.sqrt(1 - 0.6 * green)
    stress = 100 * green * stretch / (lateral**2 if measure == "true" else 1)
    table = {"time": 7 + np.arange(5), "stretch": stretch, f"{measure} stress": 2 * stress}
    pd.DataFrame(table).to_csv(tmp_path / "in.csv", index=False)
    names = (tmp_path / name for name in ("law.toml", "in.csv", "out.csv"))
    result, out = duhem.predict(*names, runtime=runtime), pd.read_csv(tmp_path / "out.csv")
    assert list(out)[-3:] == ["energy", "dissipation", "stress"]
    np.testing.assert_allclose(
        [out.stress, out.F22, out.F33], [stress, lateral, lateral], atol=1e-9
    )
    assert (result["error"], result["path_error"]) == pytest.approx((50, 50))
    assert duhem.read_dataset(tmp_path / "out.csv").time.tolist() == [7, 8, 9, 10, 11]


@pytest.mark.parametrize(
    ("law", "parameters"),
    [("j2", HARDENING), ("prony", LAWS["prony"]), ("crystal", CRYSTAL)],
)
def test_the_compiled_path_is_the_interpreted_one(law, parameters):
    program = duhem.law(law, **parameters).program
    tests = [
        coupon_of(zigzag([0, 0.004, -0.002], 20 + n), time=np.arange(20.0 + n)) for n in range(10)
    ]
    data = concatenate([test.dataset() for test in tests])
    fast, slow = (replay(kind(program), data, keep_states=True) for kind in (Native, OnnxRuntime))
    assert Native(program).follow(data, data.paths, fast)
    for name, value in vars(slow).items():
        np.testing.assert_allclose(getattr(fast, name), value, rtol=1e-7, atol=1e-6)
    assert np.abs(fast.S[:, 1:]).max() < 1e-7 * np.abs(fast.S).max()


@pytest.mark.parametrize(
    ("flow", "mixed"), [("plastic", False), ("viscous", False), ("plastic", True)]
)
def test_the_derivatives_follow_the_lateral_stretches(flow, mixed):
    strain, time = zigzag([0, 0.015, -0.01], 70), np.linspace(0, 2, 70)
    parts = [measured("perzyna", strain, time, one).dataset() for one in ("true", "nominal")]
    data = concatenate(parts + [law_data("perzyna", 5, 12)] * mixed)
    program, trained = build(Architecture("gsm", "tensor", 6, flow), measure(data), seed=0)
    objective = Objective(Native(program, trained), program.weights, trained, data, Alone())
    assert_derivatives(objective, 1e-6, 1e-4)


@pytest.fixture(scope="module")
def metal(tmp_path_factory):
    """A long, noisy record of `j2` in MPa, a short one in kPa, and the command's result."""
    folder = tmp_path_factory.mktemp("metal")
    long, short = measured("j2", zigzag(CYCLES, 20_000)), measured("j2", zigzag([0, 0.03], 60))
    noise = np.random.default_rng(0).normal(size=(2, len(long)))
    long = replace(long, stretch=long.stretch + 2e-5 * noise[0], stress=long.stress + noise[1])
    save(long, folder / "long.csv", "[MPa]")
    save(short, folder / "$<b>$.csv", "[kPa]", 1e3)
    arguments = ("long.csv", "$<b>$.csv", "-o", "m.onnx", "--poisson", 0.32, "--json")
    done = duhem_cli("train", *arguments, cwd=folder, ranks=2)
    assert done.returncode == 0, done.stderr
    return folder, json.loads(done.stdout), done.stderr


def test_a_coupon_teaches_a_metal_in_three_dimensions(metal):
    folder, result, said = metal
    assert said.count("long.csv: a coupon test of 20,000 rows") == 1
    assert (result["flow"], result["error_kind"], result["stress_unit"]) == (
        "plastic",
        "fit",
        "MPa",
    )
    assert result["young"] == pytest.approx(70e3, rel=0.02)
    model, paths = duhem.load(folder / "m.onnx"), law_data("j2", paths=6, steps=100)
    assert errors(paths, replay(model, paths).S)["deviatoric_error"] < 2
    strain = log_strain(Trial.of(model, coupon_of(np.array([1e-4, 0.025]))).response.F)
    assert -strain[0, 1, 1] / strain[0, 0, 0] == pytest.approx(0.32, abs=1e-3)
    assert np.trace(strain[1]) < 0.36 * 200 / 70e3


def test_predict_answers_in_the_unit_of_its_input_and_reads_no_stress(metal, tmp_path):
    folder, short = metal[0], metal[0] / "$<b>$.csv"
    result = duhem.predict(folder / "m.onnx", short, tmp_path / "a.csv")
    assert (result["error"] < 1, result["out_of_range_rows"]) == (True, 0)
    save(duhem.read_data(short), tmp_path / "blank.csv", "[GPa]", 0)
    duhem.predict(folder / "m.onnx", tmp_path / "blank.csv", tmp_path / "b.csv")
    a, b = (pd.read_csv(tmp_path / name).stress for name in ("a.csv", "b.csv"))
    np.testing.assert_allclose(a, 1e6 * b, rtol=1e-8)


def test_the_report_has_the_curves_the_errors_and_the_gaps(metal):
    folder, result, _ = metal
    page = (folder / result["report"]).read_text("utf-8")
    assert (folder / result["picture"]).read_bytes().startswith(b"\x89PNG")
    for part in (
        "data:image/png",
        f"{result['coupons'][0]['error']:.2f}",
        "Only uniaxial",
        "&lt;b",
    ):
        assert part in page
    assert "<b>" not in page


def test_a_pause_at_the_yield_margin_has_a_solution(metal):
    model = duhem.load(metal[0] / "m.onnx")
    F = np.diag(np.exp([0.004, -0.002, -0.002]))
    state = model.update(F[None], model.initial_state(1), 1).state
    further = F + np.linspace(0, 3e-10, 3000)[:, None, None] * np.diag([1, -0.5, -0.5])
    # Substeps could hide a failure.
    step = model._step(further, state.repeat(3000, axis=0), np.ones(3000), False)
    assert step.converged.all()
    assert step.dissipation[0] == 0 < step.dissipation[-1]


def test_coupons_train_together_with_a_dataset(tmp_path):
    data, coupon = law_data("j2", paths=10, steps=30), measured("j2", zigzag([0, 0.05], 50))
    result = duhem.train([coupon, data], tmp_path / "m.onnx", iterations=10)
    assert 0 not in result["held_out_paths"]
    assert result["deviatoric_error"] < 1
    assert result["coupons"][0]["error"] < 1
    assert result["range"]["shape"] > 0.05


def test_one_rising_curve_makes_no_creep_and_its_neck_can_be_cut(tmp_path):
    strain = np.linspace(0, 0.6, 200) ** 2
    coupon = measured("j2", strain, time=100 * strain, measure="nominal")
    broken = replace(coupon, stress=coupon.stress * np.interp(strain, [0.2, 0.36], [1, 0.3]))
    result = duhem.train(broken, tmp_path / "m.onnx", poisson=0.32, cut=True, iterations=10)
    assert (result["flow"], result["error"] < 0.5) == ("plastic", True)
    assert result["coupons"][0]["strain_range"][1] == pytest.approx(0.2, abs=0.005)
    for part in ("tension only", "No path unloads", "effect of rate"):
        assert part in " ".join(result["undetermined"])


def test_a_test_from_a_preload_to_fracture_gives_the_true_modulus(tmp_path):
    strain = np.concatenate([np.linspace(0, 0.003, 60), np.linspace(0.004, 0.12, 100)])
    stress = steel(strain + 30 / 2e5) * np.interp(strain, [0.1, 0.115, 0.116], [1, 0.7, 0])
    read_columns(tmp_path / "a.csv", {"eng strain": strain, "eng stress [MPa]": stress})
    result = duhem.train(tmp_path / "a.csv", tmp_path / "m.onnx", poisson=0.3)
    assert result["young"] == pytest.approx(2e5, rel=0.01)
    assert result["coupons"][0]["strain_range"][1] == pytest.approx(0.1, abs=0.002)


def test_a_rubber_stays_elastic_and_passes_the_audit_at_large_stretch(tmp_path):
    coupon = measured("neo-hooke", np.linspace(0, 1.5, 40), measure="nominal")
    result = duhem.train(coupon, tmp_path / "m.onnx", poisson=0.45)
    assert (result["flow"], result["error"] < 0.5) == ("elastic", True)
    assert duhem.check(result["output"])["passed"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("0,0\n0.01,1", {"poisson": None}, "cannot tell Poisson's ratio.*--poisson"),
        ("0,0\n0.01,1", {"poisson": 0.6}, "poisson = 0.6"),
        ("0,0\n0.01,1", {"state": "scalar"}, "--state tensor"),
        ("0,0\n0.01,-1", {}, "opposes the strain.*--mode compression"),
        ("0,0\n0.01,0", {}, "no stress"),
        ("0,0\n0,1", {}, "no training row is deformed"),
        ("0,140\n0.01,140\n0.02,140", {}, "line 2: the stress starts at 140.*--origin first"),
    ],
)
def test_a_test_that_cannot_be_trained_on_is_refused(tmp_path, text, options, message):
    (tmp_path / "test.csv").write_text(f"e_true,Sigma_true\n{text}\n")
    with pytest.raises(duhem.InputError, match=message):
        duhem.train(tmp_path / "test.csv", tmp_path / "m.onnx", **({"poisson": 0.3} | options))


@pytest.mark.slow
def test_measured_steel_beats_the_published_fit_and_hardens_sensibly_beyond(tmp_path):
    files = [shared_data(f"steel_s355/example_{number}.csv") for number in (1, 2)]
    result = duhem.train(files, tmp_path / "steel.onnx", poisson=0.3)
    assert max(test["path_error"] for test in result["coupons"]) < 5.5
    assert duhem.check(result["output"])["passed"]
    model = duhem.load(result["output"])
    trial = Trial.of(model, coupon_of(np.linspace(0, 0.3, 300)))
    assert (np.diff(trial.answer.stress) > 0).all()
    # The grade's tensile strength is 470 to 630 MPa.
    assert 470 < (trial.answer.stress / trial.coupon.stretch).max() < 630
    true = cauchy(trial.response.F, unpack(trial.response.S))[:, 0, 0]
    np.testing.assert_allclose(true, trial.answer.stress, atol=1e-9)


@pytest.mark.slow
def test_measured_rubber_is_predicted_at_other_stretches_and_rates(tmp_path):
    files = sorted(shared_data("vhb4910").glob("*.csv"))
    result = duhem.train(files[-2:], tmp_path / "m.onnx", poisson=0.5, validate=files[:-2])
    held_out = [test["error"] for test in result["coupons"] if test["error_kind"] == "held-out"]
    assert (result["flow"], len(held_out)) == ("viscous", 9)
    assert np.mean(held_out) < 8.9
    assert duhem.check(result["output"])["passed"]
