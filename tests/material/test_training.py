from dataclasses import replace

import numpy as np
import pytest
from specimens import LAWS, assert_derivatives, law_data

import duhem
from duhem.base.parallel import Alone
from duhem.export.runtimes.native import Native
from duhem.material.checks.random_paths import refined
from duhem.material.data.dataset import concatenate
from duhem.material.data.scales import measure
from duhem.material.driving.replay import errors, replay
from duhem.material.frameworks import FRAMEWORKS, Architecture, build
from duhem.material.training.coverage import undetermined
from duhem.material.training.fitting.objective import Objective
from duhem.material.training.fitting.optimisers import Search, adam

FLOWS = {"neo-hooke": "elastic", "j2": "plastic", "perzyna": "viscoplastic", "prony": "viscous"}


def only_S11(data):
    return replace(data, S=np.where(np.arange(6) == 0, data.S, np.nan))


def objective_of(data, architecture):
    program, trained = build(architecture, measure(data), seed=0)
    return Objective(Native(program, trained), program.weights, trained, data, Alone())


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Each law's model, from data that does not say whether the law depends on rate."""
    results = {}

    def get(name, framework="gsm"):
        if (name, framework) not in results:
            path = tmp_path_factory.mktemp("models") / "model.onnx"
            data = replace(law_data(name, paths=15, steps=60), rate_independent=False)
            results[name, framework] = duhem.train(data, path, framework=framework, iterations=40)
        return results[name, framework], duhem.load(results[name, framework]["output"])

    return get


@pytest.mark.parametrize(
    ("name", "framework"),
    [*((name, "gsm") for name in FLOWS), ("j2", "dp"), ("j2", "mp"), ("prony", "mp")],
)
@pytest.mark.slow
def test_a_law_is_learned_with_its_kind_of_flow(trained, name, framework):
    result, model = trained(name, framework)
    unseen = law_data(name, paths=8, steps=100, seed=7, family="shear")
    assert result["flow"] == FLOWS[name]
    assert model.rate_independent == (name in ("neo-hooke", "j2"))
    assert result["error_kind"] == "held-out"
    assert result["deviatoric_error"] < 2
    assert errors(unseen, replay(model, unseen).S)["deviatoric_error"] < 3
    assert duhem.check(result["output"])["passed"]


@pytest.mark.parametrize("name", ["j2", "perzyna", "prony"])
def test_a_model_has_not_learned_the_step_size(trained, name):
    model, data = trained(name)[1], law_data(name, paths=6, steps=200, seed=3, family="multiaxial")
    fine = replace(data, S=replay(model, refined(data, 4)).S[3::4])
    assert errors(fine, replay(model, data).S)["deviatoric_error"] < 2


def test_a_learned_metal_is_elastic_well_below_yield(trained):
    F = [np.diag(np.exp([2e-4, -1e-4, -1e-4])), np.diag(np.exp([1e-3, -5e-4, -5e-4]))]
    model = trained("j2")[1]
    step = model.update(F, model.initial_state(2), 1)
    assert step.dissipation[0] == 0
    assert step.dissipation[1] < 0.01 * step.energy[1]


def test_the_model_knows_its_range_and_its_errors(trained):
    (result, model), data = trained("prony"), law_data("prony", paths=15, steps=60)
    held_out = data.select(result["held_out_paths"])
    training = data.select(np.setdiff1d(range(15), result["held_out_paths"]))
    assert replay(model, training).in_range.all()
    assert not replay(model, replace(training, time=training.time / 100)).in_range.all()
    assert not replay(model, replace(training, time=training.time * 1e4)).in_range.all()
    scores = errors(held_out, replay(model, held_out).S)
    assert model.description["deviatoric_error"] == pytest.approx(scores["deviatoric_error"])


@pytest.mark.parametrize("flow", ["plastic", "viscous", "viscoplastic"])
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_both_derivatives_match_differences_on_ragged_partial_data(framework, flow):
    data = concatenate([law_data("perzyna", 5, 12), only_S11(law_data("perzyna", 6, 17, seed=1))])
    objective = objective_of(data, Architecture(framework, "tensor", 6, flow))
    assert_derivatives(objective, 1e-7, 1e-5)


def test_adam_lowers_the_loss_and_resumes_exactly():
    objective = objective_of(law_data("j2", 4, 20), Architecture("gsm", "tensor", 6, "plastic"))
    whole, parts = (Search.at(objective.initial, objective) for _ in range(2))
    for search, lengths in ((whole, [40]), (parts, [15, 25])):
        for length in lengths:
            for _ in zip(range(length), adam(objective, search), strict=False):
                pass
    assert whole.losses[-1] < 0.95 * whole.losses[0]
    assert whole.losses == parts.losses


@pytest.mark.slow
def test_a_seed_fixes_the_result_and_held_out_paths_do_not_steer_it(tmp_path):
    data = law_data("prony", paths=10, steps=30)
    first = duhem.train(data, tmp_path / "a.onnx")
    duhem.train(data, tmp_path / "b.onnx")
    assert first["converged"]
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()

    held_out = np.isin(data.path, first["held_out_paths"])[:, None]
    doubled = replace(data, S=np.where(held_out, 2, 1) * data.S)
    spoilt = duhem.train(doubled, tmp_path / "c.onnx", max_error=60)
    assert spoilt["training_errors"] == first["training_errors"]
    assert spoilt["range"] == first["range"]
    assert spoilt["error"] == pytest.approx(50, abs=1)


@pytest.mark.slow
def test_units_do_not_matter(tmp_path):
    data = law_data("prony", paths=6, steps=30)
    other = replace(data, S=1e6 * data.S, time=data.time / 3600)
    first, second = (duhem.train(one, tmp_path / "model.onnx") for one in (data, other))
    assert first["error_kind"] == "fit"
    assert second["deviatoric_error"] == pytest.approx(first["deviatoric_error"], rel=1e-3)


def test_scalar_state_learns_S11_and_says_what_it_did_not_see(tmp_path):
    data, validation = (only_S11(law_data("j2", 8, 60, seed, "stretch")) for seed in (0, 1))
    path = tmp_path / "model.onnx"
    result = duhem.train(data, path, state="scalar", validate=validation, iterations=15)
    assert (result["error_kind"], result["training_paths"]) == ("held-out", 8)
    assert result["error"] < 2
    assert "deviatoric_error" not in result
    assert "Only S11" in duhem.load(path).description["undetermined"][0]


def test_hysteresis_that_pressure_hides_still_gives_a_viscous_model(tmp_path):
    rubber = duhem.law("prony", **LAWS["prony"] | {"bulk": 2000})
    data = duhem.sample(rubber, duhem.Loading(family="stretch", paths=6, steps=40, amplitude=0.05))
    result = duhem.train(only_S11(data), tmp_path / "model.onnx", iterations=15)
    assert result["flow"] == "viscous"


def test_what_data_leaves_undetermined_is_said():
    assert undetermined(law_data("perzyna")) == []
    time = np.linspace(0.1, 1, 10)
    F = np.eye(3) + 0.1 * time[:, None, None] * np.outer([1, 0, 0], [0, 1, 0])
    notes = " ".join(undetermined(duhem.Dataset(np.zeros(10), time, F, np.ones((10, 6)))))
    for part in ("bulk modulus", "non-proportional", "unloads", "effect of rate"):
        assert part in notes


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: replace(d, S=np.nan * d.S), {}, "it has no stress"),
        (lambda d: replace(d, F=0 * d.F + np.eye(3)), {}, "no training row is deformed"),
        (lambda d: replace(d, S=-d.S), {}, "stress opposes the strain"),
        (lambda d: [d, replace(d, time=None)], {}, "dataset 2 has no time"),
        (lambda d: [], {}, "no data"),
        (lambda d: d, {"framework": "gms"}, "choose from auto, dp, gsm, mp, ism"),
        (lambda d: d, {"minutes": np.nan}, "minutes = nan"),
        (lambda d: d, {"minuets": 1}, "Did you mean 'minutes'"),
    ],
)
def test_bad_input_is_named_and_the_earlier_model_stays(tmp_path, change, options, message):
    path = tmp_path / "model.onnx"
    path.write_text("earlier")
    with pytest.raises(duhem.InputError, match=message):
        duhem.train(change(law_data("prony", 6, 30)), path, **options)
    assert path.read_text() == "earlier"


@pytest.mark.slow
def test_a_tiny_budget_does_not_make_a_metal_viscous(tmp_path):
    data = replace(law_data("j2", paths=15, steps=60), rate_independent=False)
    result = duhem.train(data, tmp_path / "model.onnx", framework="mp", minutes=1e-6)
    assert result["flow"] == "plastic"
    assert not result["converged"]
