from itertools import islice

import numpy as np
import pytest
from specimens import coupon_of, law_data, points, zigzag

from duhem.base.parallel import Alone
from duhem.export.runtimes.native import Native
from duhem.material.data.dataset import concatenate
from duhem.material.data.scales import measure
from duhem.material.frameworks import build
from duhem.material.training.fitting.lbfgs import lbfgs
from duhem.material.training.fitting.objective import Objective
from duhem.material.training.fitting.optimisers import Search
from duhem.material.training.fitting.preconditioner import Preconditioner


def objective_of(data, scales, flow="viscous"):
    program, trained = build(points("dp", flow), scales, seed=0)
    return Objective(Native(program, trained), program.weights, trained, data, Alone())


def coupons():
    strain = zigzag([0, 0.006, -0.003], 15)
    one = coupon_of(strain, 100 * np.tanh(500 * strain), np.arange(15.0)).dataset()
    return concatenate([one] * 11)


@pytest.mark.parametrize("controlled", [False, True], ids=["driven", "mixed control"])
def test_a_sketch_has_the_curvature_that_differences_of_the_residuals_give(controlled):
    paths = law_data("perzyna", paths=11, steps=20)
    objective = objective_of(coupons() if controlled else paths, measure(paths))
    rng, draws, h = np.random.default_rng(0), 32, 1e-6
    x = rng.normal(objective.initial, 0.05)
    sketch = objective.sketch(x, 11 * draws)
    assert sketch.shape == (len(x), 11 * draws)
    for direction in rng.normal(size=(4, len(x))):
        ahead, behind = (objective.rollout(x + step * direction).residuals for step in (h, -h))
        exact = np.sum(((ahead - behind) / h) ** 2)
        assert np.sum((direction @ sketch) ** 2) / draws == pytest.approx(exact, rel=0.3)


def test_a_sketch_of_many_paths_takes_only_some():
    paths = law_data("perzyna", paths=96, steps=4)
    objective = objective_of(paths, measure(paths))
    assert 16 <= objective.sketch(objective.initial, 16).shape[1] <= 32


def test_the_stiffer_half_of_the_directions_is_cut_by_a_power_of_its_curvature():
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 6)))[0]
    roots = np.array([100, 10, 1, 0.1])
    useless = np.array([[0, np.nan]] * 6)
    matrix = Preconditioner(np.hstack([1e25 * axes[:, :4] * roots, useless]))(np.eye(6))
    assert axes.T @ matrix @ axes == pytest.approx(np.diag([100**-0.7, *[1] * 5]), abs=1e-5)


@pytest.mark.parametrize("columns", [0, 3])
def test_a_sketch_that_shows_nothing_changes_nothing(columns):
    assert np.array_equal(Preconditioner(np.zeros((4, columns)))(np.eye(4)), np.eye(4))


def test_a_fit_gets_further_with_its_sketches_than_without(monkeypatch):
    paths = law_data("perzyna", paths=16, steps=30)

    def fitted(objective):
        search = Search.at(objective.initial, objective)
        assert len(list(islice(lbfgs(objective, search), 40))) == 40
        return search.error

    objective = objective_of(paths, measure(paths), "viscoplastic")
    error = fitted(objective)
    monkeypatch.setattr(objective, "sketch", lambda x, wanted: np.zeros((len(x), 0)))
    assert error < 0.8 * fitted(objective)
