"""Sliders against springs with friction worked out directly, and training's choice of them."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from specimens import (
    BASIS,
    CRYSTAL,
    SCALES,
    assert_derivatives,
    law_data,
    random_program,
    untrained,
)

import duhem
from duhem.base.parallel import Alone, silent
from duhem.export.runtimes.native import Native
from duhem.material.data.scales import measure
from duhem.material.driving.replay import errors, replay
from duhem.material.frameworks import Architecture, build
from duhem.material.frameworks.tensor.sliders import first_directions
from duhem.material.tensors import MANDEL, stretch, unpack
from duhem.material.training.fitting.objective import Objective
from duhem.material.training.options import Options
from duhem.material.training.trainer import Trainer

PLASTIC = Architecture("gsm", "tensor", 6, "plastic", "general").with_sliders()
VISCOPLASTIC = replace(PLASTIC, flow="viscoplastic").with_sliders()


def test_the_first_sliders_are_isotropic_together():
    directions = first_directions(64)
    np.testing.assert_allclose(directions.T @ directions / 64, np.eye(5) / 5, atol=0.012)


def test_sliders_that_do_not_harden_are_springs_with_friction():
    program = untrained(PLASTIC)[0]
    off = ("log_strain_mixture", "sliders.hardening.output.weight")
    weights = program.weights | {name: np.full_like(program.weights[name], -80) for name in off}
    material = Native(replace(program, weights=weights))
    columns = [name.startswith("SLIDER_") for name in program.state.names]
    bound = SCALES.range.shape * 0.5 * SCALES.elastic_share

    shapes = np.cumsum(np.random.default_rng(0).normal(0, 4e-4, (40, 5)), axis=0)
    state, slid = material.initial_state(1), np.zeros(48)
    for shape in shapes:
        F = stretch(unpack(shape @ BASIS / MANDEL))
        state = material.update([F], state, 1, tangent=False).state
        pull = 1.5 * first_directions(48) @ shape
        slid = np.clip(slid, pull - bound, pull + bound)
        np.testing.assert_allclose(state[0, columns], slid, atol=1e-10)
    assert np.count_nonzero(slid) > 40


@pytest.mark.parametrize(("architecture", "dt"), [(PLASTIC, 1), (VISCOPLASTIC, 0)])
def test_sliders_on_their_bound_unload_elastically(architecture, dt):
    material = Native(random_program(architecture, 1, spread=0.3))
    strain = np.random.default_rng(0).normal(0, 3e-3, (20, 3, 3))
    strain += strain.mT
    first = material.update(stretch(strain), material.initial_state(20), 1)
    again, back = (material.update(stretch(s * strain), first.state, dt) for s in (1, 1 - 1e-5))
    assert np.abs(first.state[:, -1]).min() > 0
    assert not again.dissipation.any()
    assert np.abs(again.dP_dF - back.dP_dF).max() < 1e-4 * np.abs(back.dP_dF).max()


def grains(paths, seed):
    """Thirty crystals that share one strain, as in Taylor's model, at one rate."""
    data = law_data("j2", paths, 40, seed, "multiaxial")
    data = replace(data, time=None, F=np.eye(3) + 0.4 * (data.F - np.eye(3)), dissipation=None)
    turns = Rotation.random(30, rng=0).as_quat().tolist()
    crystals = [duhem.law("crystal", **CRYSTAL, orientation=turn) for turn in turns]
    return replace(data, S=np.mean([replay(one, data).S for one in crystals], axis=0))


def chosen(data, **options):
    options = Options(symmetry="general", minutes=1, **options)
    run = Trainer(data, options, Native, Alone(), silent).start(measure(data))
    objective = Objective(
        Native(run.program, run.trained), run.program.weights, run.trained, data, Alone()
    )
    return objective.material(run.search.best)


@pytest.mark.slow
def test_grains_get_sliders_and_are_predicted_better_for_it():
    data, unseen = grains(24, seed=0), grains(8, seed=1)
    models = [chosen(data), chosen(data, sliders=False)]
    assert [model.description["sliders"] for model in models] == [48, 0]
    better, plain = (errors(unseen, replay(m, unseen).S)["deviatoric_error"] for m in models)
    assert better < 0.85 * plain


@pytest.mark.slow
def test_a_smooth_yield_surface_keeps_its_branches():
    assert chosen(law_data("j2", 20, 30)).description["sliders"] == 0


def test_both_derivatives_by_the_weights_match_differences():
    data = grains(3, seed=0)
    program, trained = build(PLASTIC, measure(data), seed=0)
    objective = Objective(Native(program, trained), program.weights, trained, data, Alone())
    assert_derivatives(objective, 1e-8, 1e-4)
