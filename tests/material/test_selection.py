"""How the form of a model is chosen, and what is read from the data before any fit."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from specimens import law_data

import duhem
from duhem.material.data.stiff_modes import stiff_modes
from duhem.material.tensors import MANDEL, green_strain, pack
from duhem.material.training.fitting.row_weights import row_weights
from duhem.material.training.options import Options
from duhem.material.training.selection.evidence import Allowed
from duhem.material.training.selection.general import choose_general
from duhem.material.training.selection.rule import simplest
from duhem.material.training.selection.samples import Samples

AXIS = np.array([2, 1, 2]) / 3


@pytest.mark.parametrize(
    ("errors", "scored_on", "chosen"),
    [
        ([9, 3, 1.2, 1.1], "other paths", 2),
        ([5, 5.1, 5.2, 2], "other paths", 3),
        ([0.1, 0.001], "other paths", 0),
        ([np.inf, 12, 10], "other paths", 2),
        ([np.inf, 12, 10], "fit", 1),
    ],
)
def test_the_simplest_trial_that_is_about_as_good_as_the_best_wins(errors, scored_on, chosen):
    trials = [trial(error, size, scored_on) for size, error in enumerate(errors)]
    assert simplest(trials) is trials[chosen]


def test_a_fit_flatters_only_a_model_with_more_weights():
    large, small = trial(12, 9), trial(10, 5)
    assert simplest([large, small]) is small


def test_a_lone_point_must_match_the_branches_whichever_trial_is_best():
    trials = [trial(7.7, 14, surface=True), trial(6.6, 88), trial(6.5, 99, surface=True)]
    assert simplest(trials) is trials[1]


@pytest.mark.parametrize(
    ("mises", "lattices", "chosen"),
    [
        ({12: 0.6, 6: 1.5, 24: 0.05}, {12: 0.3}, (False, 24)),
        ({12: 2}, {12: 0.5, 8: 2.1, 32: 1.7, 128: 1.3}, (True, 12)),
        ({12: 9}, {12: 2.8, 8: 3.2, 32: 1.6, 128: 1.2}, (True, 128)),
    ],
)
def test_dear_lattices_are_chosen_only_where_they_gain(mises, lattices, chosen):
    def fit(form, *_):
        error = (lattices if form.lattice else mises)[form.states]
        return SimpleNamespace(form=form, error=error, scored_on="other paths", best=[])

    bench = SimpleNamespace(data=law_data("j2"), seed=0, fit=fit, with_limit=lambda old, *_: old)
    form = choose_general(bench, Options(flow="plastic"), None, Allowed()).form
    assert (form.lattice, form.states) == chosen


def trial(error, weights, scored_on="fit", surface=False):
    form = SimpleNamespace(surface=surface)
    return SimpleNamespace(error=error, scored_on=scored_on, best=[0] * weights, form=form)


def test_trials_see_every_turn_of_a_long_path_and_none_of_the_judges():
    stretch = np.interp(np.arange(300), [-1, 100, 202, 299], [1, 1.1, 0.9, 1])
    F = np.tile(np.eye(3), (10, 300, 1, 1))
    F[..., 0, 0] = stretch
    data = duhem.Dataset(np.arange(10).repeat(300), None, F.reshape(-1, 3, 3), np.ones((3000, 6)))
    samples = Samples.of(data, seed=0)
    coarse = samples.coarse(500)
    assert (len(samples.judges.paths), len(coarse.paths)) == (2, 5)
    assert not set(coarse.path) & set(samples.judges.path)
    assert {1.1, 0.9, 1} <= set(coarse.F[coarse.paths[0], 0, 0])


def test_shear_in_a_plane_counts_against_its_own_size():
    S = np.array([[105, 95, np.nan, 0, np.nan, np.nan]])
    (maps,) = row_weights(duhem.Dataset(np.zeros(1), None, np.eye(3)[None], S))
    assert np.linalg.norm(maps @ [5, -5, 0, 0, 0, 0]) == pytest.approx(1)
    assert np.linalg.norm(maps @ [100, 100, 0, 0, 0, 0]) == pytest.approx(1, abs=0.01)


def reinforced(data, modulus):
    """With fibres along AXIS, whose stress is linear in their Green strain."""
    stress = modulus * (AXIS @ green_strain(data.F) @ AXIS)
    return replace(data, S=data.S + np.outer(stress, pack(np.outer(AXIS, AXIS))), energy=None)


def test_stiff_fibres_are_found_with_their_direction_and_modulus():
    matrix = law_data("j2", 24, 200, family="multiaxial")
    assert stiff_modes(matrix) is None
    found = stiff_modes(reinforced(matrix, 2e6))
    (root,), dyad = found.roots, pack(np.outer(AXIS, AXIS)) * MANDEL
    np.testing.assert_allclose(np.outer(root, root), 2e6 * np.outer(dyad, dyad), atol=0.02 * 2e6)
    assert found.shear == pytest.approx(70e3 / 1.32, rel=0.3)


@pytest.mark.slow
def test_elastic_fibres_at_large_strains_get_elastic_points(tmp_path):
    data = reinforced(law_data("neo-hooke", 25, 20), 300)
    result = duhem.train(data, tmp_path / "model.onnx", iterations=30, report=False)
    assert (result["symmetry"], result["flow"], result["states"]) == ("general", "elastic", 2)
    assert result["deviatoric_error"] < 0.2
    assert duhem.check(tmp_path / "model.onnx")["passed"]


def test_a_flow_that_is_named_is_the_only_one_kept(tmp_path):
    data, options = law_data("j2"), {"iterations": 2, "report": False, "max_error": 100}
    assert duhem.train(data, tmp_path / "a.onnx", flow="viscous", **options)["flow"] == "viscous"
    with pytest.raises(duhem.InputError, match="viscous flow depends on rate"):
        duhem.train(replace(data, time=None), tmp_path / "b.onnx", flow="viscous")
    with pytest.raises(duhem.InputError, match="plastic flow needs a state"):
        duhem.train(data, tmp_path / "b.onnx", flow="plastic", states=0)
