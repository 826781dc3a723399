"""Learned dependence on temperature: its guarantees, its range, and what training finds."""

from dataclasses import replace

import numpy as np
import pytest
from specimens import (
    EVERYTHING,
    HARDENING,
    HEATED,
    SCALES,
    label,
    points,
    surface,
)

import duhem
from duhem.base.parallel import Alone
from duhem.export.runtimes.native import Native
from duhem.material.checks.audit import audit
from duhem.material.data.temperatures import Thermal
from duhem.material.driving.replay import replay, response_errors
from duhem.material.frameworks import Architecture, build
from duhem.material.training.fitting.objective import Objective

WARM = replace(SCALES, thermal=Thermal((300.0, 400.0, 550.0, 700.0), True, 1e-5, (-3, -1, 1, 3)))
FORMS = [
    Architecture("gsm", "tensor", 0, "elastic", mechanisms=("stiffening", "mullins")),
    Architecture("dp", "tensor", 3, "viscous"),
    Architecture("mp", "tensor", 3, "viscoplastic"),
    Architecture("gsm", "scalar", 3, "plastic"),
    surface(EVERYTHING, "viscoplastic"),
    Architecture("gsm", "tensor", 2, "elastic", "general"),
    points("gsm", "plastic"),
    points("dp", "viscoplastic", lattice=True),
    surface("kinematic pressure", points=4),
]
LOADING = {"paths": 12, "steps": 50, "amplitude": 0.015}


def random_model(form):
    (program, trained), rng = build(form, WARM, 0), np.random.default_rng(0)
    moved = {name: np.asarray(rng.normal(program.weights[name], 0.3)) for name in trained}
    return Native(replace(program, weights=program.weights | moved))


def failures(material, isotropic=True):
    findings = audit(material, SCALES.range, 0, isotropic=isotropic)
    assert "inequality under heating" in [one.name for one in findings]
    return {one.name: one.value for one in findings if one.passed is False}


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS, ids=label)
def test_every_guarantee_holds_for_random_weights_at_any_temperature(form):
    material = random_model(form)
    assert not failures(material, form.symmetry == "isotropic")
    F = np.tile(np.diag([1.01, 1, 0.995]), (5, 1, 1))
    step = material.update(F, material.initial_state(5), 1, temperature=[1, 77, 300, 1500, 1e4])
    assert step.converged.all()
    assert step.dissipation.min() >= 0
    assert np.ptp(step.S[:, 0, 0]) > 0.01 * np.abs(step.S).max()


def test_the_audit_notices_energy_that_comes_from_nowhere():
    class Leaky:
        """When it is hot, it stores more than it is given."""

        law = duhem.law("perzyna", **HEATED)

        def __getattr__(self, name):
            if name == "follow":
                raise AttributeError(name)
            return getattr(self.law, name)

        def update(self, *step, temperature, **options):
            found = self.law.update(*step, temperature=temperature, **options)
            return replace(found, energy=found.energy * np.where(np.array(temperature) > 600, 3, 1))

    assert "inequality under heating" in failures(Leaky())


@pytest.mark.parametrize("form", [FORMS[2], FORMS[6]], ids=label)
def test_the_derivatives_of_the_loss_are_exact(form):
    loading = duhem.Loading(paths=3, steps=10, amplitude=0.015, temperatures=[300, 700])
    data = duhem.sample(duhem.law("perzyna", expansion=2e-5, **HEATED), loading)
    program, trained = build(form, WARM, 0)
    objective = Objective(Native(program, trained), program.weights, trained, data, Alone())
    rng = np.random.default_rng(0)
    # A smaller move is lost in the tolerance of the local solves, which start from the last.
    x, move = rng.normal(objective.initial, 0.05), rng.normal(0, 2e-5, len(objective.initial))
    slope = (objective.loss(x + move) - objective.loss(x - move)) / 2
    # A random move's slope may be small by chance, so it is judged against a typical one.
    gradient = objective.gradient(x)[1]
    assert gradient @ move == pytest.approx(slope, abs=2e-4 * 2e-5 * np.linalg.norm(gradient))


def error(model, law, **loading):
    data = duhem.sample(law, duhem.Loading(**LOADING | {"seed": 5} | loading))
    return response_errors(data, replay(model, data))["deviatoric_error"]


@pytest.mark.slow
def test_a_metal_is_learned_from_four_temperatures(tmp_path):
    law, tested = duhem.law("perzyna", **HEATED), np.linspace(293.15, 693.15, 4).tolist()
    loading = duhem.Loading(**LOADING | {"paths": 24}, temperatures=tested, isothermal=True)
    result = duhem.train(duhem.sample(law, loading), tmp_path / "m.onnx", flow="viscoplastic")
    model = duhem.load(tmp_path / "m.onnx")
    assert result["temperatures"] == pytest.approx([293.15, 693.15])
    assert error(model, law, temperatures=[360, 493, 626], isothermal=True) < 2.5
    assert error(model, law, temperatures=[293.15, 693.15]) < 3

    F = np.tile(np.diag([1.001, 1, 1]), (3, 1, 1))
    step = model.update(F, model.initial_state(3), 1, temperature=[270, 500, 720])
    assert model.causes(step.state)["temperature"].tolist() == [True, False, True]
    assert duhem.check(tmp_path / "m.onnx")["passed"]
    # Its data showed no expansion, so it can be given one.
    swelling = duhem.law("perzyna", expansion=2e-5, **HEATED)
    given = duhem.load(tmp_path / "m.onnx", expansion=2e-5)
    assert error(given, swelling, temperatures=[293.15, 693.15]) < 3


@pytest.mark.slow
@pytest.mark.parametrize("expansion", [None, 2e-5])
def test_a_model_expands_if_its_data_does(tmp_path, expansion):
    law = duhem.law("j2", expansion=expansion, **HARDENING | {"young": HEATED["young"]})
    data = duhem.sample(law, duhem.Loading(**LOADING, temperatures=[300, 600]))
    duhem.train(data, tmp_path / "m.onnx", flow="plastic", iterations=30)
    model, rest = duhem.load(tmp_path / "m.onnx"), np.eye(3)[None]
    state = model.update(rest, model.initial_state(1), 0, temperature=350).state
    free = rest * (1 + 200 * (expansion or 0))
    # Held at its size, it would have 700 MPa.
    assert np.abs(model.update(free, state, 1, temperature=550).S).max() < 3
    if expansion:
        with pytest.raises(duhem.InputError, match="would count twice"):
            duhem.load(tmp_path / "m.onnx", expansion=1e-5)


def test_data_of_one_temperature_gives_a_model_that_needs_none(tmp_path):
    loading = duhem.Loading(paths=4, steps=20, amplitude=0.015, temperatures=[400])
    data = duhem.sample(duhem.law("j2", **HARDENING), loading)
    duhem.train(data, tmp_path / "m.onnx", flow="plastic", iterations=3, max_error=100)
    assert not duhem.load(tmp_path / "m.onnx").depends_on_temperature
