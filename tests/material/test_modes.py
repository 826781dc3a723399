"""Laboratory tests of every mode, from the file to the fit."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from specimens import SOLIDS, assert_derivatives, zigzag
from support import duhem_cli, shared_data

import duhem
from duhem.base.parallel import Alone
from duhem.export.runtimes.native import Native
from duhem.material.data.dataset import concatenate
from duhem.material.data.scales import measure
from duhem.material.frameworks import Architecture, build
from duhem.material.training.fitting.objective import Objective
from duhem.material.training.selection.separability import inseparability

X = np.linspace(1, 2, 21)
Y = 1 + (X - 1) / 2
RUBBER = {"law": "neo-hooke", "young": 3.0, "poisson": 0.49999}
MAXWELL = {"law": "prony", "bulk": 1e5, "shear": 1.0, "branches": [[4.0, 0.5]]}


def nominal(a, b):
    """Of incompressible neo-Hookean rubber with G = 1, along the stretch a."""
    return a - a**-3 * b**-2.0


MODES = {
    "uniaxial": {"stretch": X, "nominal stress": nominal(X, X**-0.5)},
    "equibiaxial": {"Equibiaxial stretch": X, "nominal stress": nominal(X, X)},
    "planar": {"Stretch (pure shear)": X, "nominal stress": nominal(X, 1)},
    "biaxial": {"stretch_x": X, "stretch_y": Y}
    | {"nominal stress_x": nominal(X, Y), "nominal stress_y": nominal(Y, X)},
    "shear": {"gamma": X - 1, "tau": X - 1},
}


@pytest.fixture
def save(tmp_path):
    def write(columns, name="test.csv"):
        pd.DataFrame(columns).to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return write


@pytest.fixture
def predict(tmp_path):
    """The result and the table, for a model's file or the entries of a law."""

    def run(model, data, **options):
        if isinstance(law := model, dict):
            model = tmp_path / "law.toml"
            model.write_text("".join(f"{key} = {value!r}\n" for key, value in law.items()))
        result = duhem.predict(model, data, tmp_path / "out.csv", **options)
        return result, pd.read_csv(tmp_path / "out.csv")

    return run


@pytest.mark.parametrize("control", ["strain", "stress"])
@pytest.mark.parametrize("runtime", ["native", "onnxruntime"])
@pytest.mark.parametrize("mode", MODES)
def test_each_mode_is_known_by_its_header_and_meets_its_closed_form(
    save, predict, mode, runtime, control
):
    result, _ = predict(RUBBER, save(MODES[mode]), runtime=runtime, control=control)
    assert result["coupon"]["mode"] == mode
    assert result["error"] < 0.05


def test_tension_torsion_yields_on_von_mises_s_ellipse(save, predict):
    steel = {"law": "j2", "young": 2e6, "poisson": 0.3, "yield_stress": 100.0}
    ramp = np.linspace(0, 1e-3, 60)
    stresses = {"axial true stress": 1e5 * ramp, "shear stress": 1e5 * ramp}
    test = save({"axial true strain": ramp, "shear strain": 3**0.5 * ramp} | stresses)
    last = predict(steel, test)[1].iloc[-1]
    assert [last.stress, 3**0.5 * last.stress2] == pytest.approx([100 / 2**0.5] * 2, rel=0.01)


def test_a_file_of_time_and_stress_creeps(save, predict, tmp_path):
    time = np.linspace(0, 8, 201)
    test = save({"time": time, "nominal stress": np.full(len(time), 3e-4)})
    result, out = predict(MAXWELL, test, picture=True)
    compliance = 1 / 3 - (1 / 3 - 1 / 15) * np.exp(-time / 2.5)
    np.testing.assert_allclose(out.strain, 3e-4 * compliance, rtol=5e-3)
    assert result["picture"] == str(tmp_path / "out.png")
    assert (tmp_path / "out.png").read_bytes()[1:4] == b"PNG"


def test_a_load_that_is_too_much_fails_with_its_line(save, predict):
    metal = {"law": "j2", "young": 2e5, "poisson": 0.3, "yield_stress": 100.0}
    with pytest.raises(duhem.WorkError, match=r"line 4: .* more than the material can bear"):
        predict(metal, save({"time": [1, 2, 3], "true stress": [50.0, 90.0, 120.0]}))


def test_cycles_of_stress_ratchet(save, predict):
    stress = np.interp(np.arange(2001) / 400, range(6), [0, 400, -280, 400, -280, 400])
    test = save({"time": np.arange(len(stress)), "true stress": stress})
    out = predict({"law": "chaboche"} | SOLIDS["chaboche"], test)[1]
    peaks = out.strain[np.flatnonzero(stress == 400)].to_numpy()
    parts = np.array([[100, 10], [100, 600], [5e3 / 30, 30]])
    plastic = brentq(lambda p: parts[:, 0] @ -np.expm1(-parts[:, 1] * p) - 150, 0, 1)
    assert peaks[0] == pytest.approx(plastic + 400 / 200e3, rel=0.01)
    assert peaks[2] > 1.05 * peaks[1]


def sweep(names=("Frequency [Hz]", "E' [MPa]", "E'' [MPa]"), modulus=3, turn=1):
    frequency = np.geomspace(0.003, 30, 25)
    x = 1j * np.pi * frequency
    both = modulus * (1 + 4 * x / (1 + x))
    return dict(zip(names, [turn * frequency, both.real, both.imag], strict=True))


@pytest.mark.parametrize(
    "columns", [sweep(), sweep(("omega [rad/s]", "G' [MPa]", "G'' [MPa]"), 1, 2 * np.pi)]
)
def test_a_sweep_is_answered_with_moduli(save, predict, columns):
    result, out = predict(MAXWELL, save(columns))
    assert max(result["storage_error"], result["loss_error"]) < 0.3
    np.testing.assert_allclose(out.iloc[:, 1], list(columns.values())[1], rtol=0.01)


def test_a_sweep_trains_a_model_that_relaxes(save, predict, tmp_path):
    duhem.train(save(sweep()), model := tmp_path / "model.onnx", poisson=0.5)
    time = np.linspace(0, 3, 61)
    out = predict(model, save({"time": time, "true strain": 1e-3}, "hold.csv"))[1]
    np.testing.assert_allclose(out.stress, 3e-3 * (1 + 4 * np.exp(-2 * time)), rtol=0.02)


def test_the_derivatives_hold_under_every_control(save):
    time, ramp = {"time": np.arange(21.0)}, zigzag([0, 0.02, 0.01], 21)
    lateral = {"true strain": ramp, "true stress": ramp, "lateral strain": -0.4 * ramp}
    twist = {"true strain": ramp, "shear strain": ramp, "true stress": ramp, "shear stress": ramp}
    tests = [duhem.read_data(save(time | one)) for one in (*MODES.values(), lateral, twist)]
    tests.append(duhem.read_data(save(time | MODES["planar"]), control="stress"))
    table = time | {"e11": ramp, "e22": ramp**2, "gamma12": ramp, "s11": ramp, "s22": ramp}
    data = concatenate(
        [*(one.dataset() for one in tests), duhem.read_dataset(save(table), "stress")]
    )
    program, trained = build(Architecture("gsm", "tensor", 2, "viscous"), measure(data), seed=0)
    objective = Objective(Native(program, trained), program.weights, trained, data, Alone())
    assert_derivatives(objective, 1e-6, 1e-4)


def test_lateral_strain_gives_poisson_s_ratio(save, predict, tmp_path):
    strain = np.linspace(0, 2e-3, 30)
    columns = {"true strain": strain, "true stress": 7e4 * strain, "lateral strain": -0.2 * strain}
    duhem.train(save(columns), model := tmp_path / "model.onnx")
    last = predict(model, save(columns))[1].iloc[-1]
    assert np.log(last.F22) / 2e-3 == pytest.approx(-0.2, rel=0.01)


def test_a_list_mixes_modes_and_the_report_shows_the_others(save, predict, tmp_path):
    save(MODES["uniaxial"], "pull.csv")
    save({"stretch": X, "stress": nominal(X, X)}, "bulge.csv")
    (tmp_path / "tests.toml").write_text(
        '[[test]]\nfile = "pull.csv"\n'
        '[[test]]\nfile = "bulge.csv"\nmode = "equibiaxial"\nstress = "nominal"\n'
    )
    done = duhem_cli("train", "tests.toml", "-o", "m.onnx", "--poisson", 0.5, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "no data backs" in (tmp_path / "m.report.html").read_text()
    result, out = predict(tmp_path / "m.onnx", tmp_path / "tests.toml")
    assert (out.path.unique().tolist(), len(result["tests"])) == ([0, 1], 2)
    assert predict(tmp_path / "m.onnx", save(MODES["planar"]))[0]["error"] < 1


@pytest.mark.parametrize(
    ("entry", "cause"),
    [('mod = "planar"', "mod"), ("temperature = -20", "temperature"), ('mode = "dma"', "DMA")],
)
def test_a_wrong_entry_of_a_list_is_refused(save, tmp_path, entry, cause):
    save(MODES["uniaxial"])
    test = '[[test]]\nfile = "test.csv"\n'
    (tmp_path / "tests.toml").write_text(f"{test}temperature = 293\n{test}{entry}\n")
    with pytest.raises(duhem.InputError, match=cause):
        duhem.read_data(tmp_path / "tests.toml")


@pytest.mark.parametrize("seed", [0, 3])
def test_two_of_treloar_s_modes_predict_the_third(save, predict, tmp_path, seed):
    table = pd.read_csv(shared_data("rubber_modes/treloar_1944.csv"))
    planar, model = table["mode"] == "PS", tmp_path / "model.onnx"
    result = duhem.train(save(table[~planar]), model, poisson=0.5, seed=seed)
    assert result["flow"] == "elastic"
    assert predict(model, save(table[~planar]))[0]["error"] < 2
    assert predict(model, save(table[planar]))[0]["error"] < 4
    assert predict(model, shared_data("rubber_modes/kawabata_1981.csv"))[0]["error"] < 5


def test_a_rubber_is_separable_if_its_energy_is_a_sum_over_the_stretches():
    assert inseparability(duhem.law(RUBBER["law"], young=3.0, poisson=0.45), 1.0) < 1e-9
    # I₁² is tr C² + 2 I₂, which is such a sum too. I₁³ is not.
    assert inseparability(PowerOfI1(2), 1.0) < 1e-9
    assert inseparability(PowerOfI1(3), 1.0) > 0.01


@dataclass
class PowerOfI1:
    exponent: int

    def initial_state(self, n):
        return np.zeros((n, 0))

    def update(self, F, *_):
        excess = np.sum(F * F, axis=(1, 2), keepdims=True) - 3
        return SimpleNamespace(S=excess ** (self.exponent - 1) * np.eye(3))
