"""The count of internal variables, on materials whose count is known."""

from dataclasses import replace

import numpy as np
import pytest
from closed_forms import (
    dataset,
    loading,
    maxwell,
    multiplicative,
    plastic,
    quasilinear,
    small,
    trace,
)
from specimens import law_data

import duhem
from duhem.material.hidden.counting import search

BRANCHES = [(1.0, 0.1), (0.7, 1.0), (0.5, 10.0), (0.8, 100.0)]


def verdict(data):
    result = duhem.discover(data)
    return tuple(result[k] for k in ("hidden_variables", "memory", "rate_dependent", "conclusive"))


def axial(time, strain, stress):
    """One path for each row of the arrays, with F11 and S11 alone."""
    time, strain, stress = np.broadcast_arrays(*np.atleast_2d(time, strain, stress))
    F = np.eye(3) + strain.reshape(-1, 1, 1) * np.diag([1, 0, 0])
    S = np.where(np.arange(6) == 0, stress.reshape(-1, 1), np.nan)
    return duhem.Dataset(np.repeat(np.arange(len(time)), time.shape[1]), time.ravel(), F, S)


@pytest.mark.parametrize(
    ("count", "noise"), [*((n, 0) for n in range(5)), (0, 1e-3), (1, 1e-3), (2, 1e-3)]
)
def test_maxwell_branches_are_counted_and_timed(count, noise):
    load = loading("holds", "multiaxial", 6, 60, 0.01, "rates", seed=count)
    result = duhem.discover(dataset(maxwell(BRANCHES[:count]), load, noise=noise))
    assert (result["hidden_variables"], result["conclusive"]) == (count, True)
    assert result["memory"] == result["rate_dependent"] == (count > 0)
    times = [mechanism["time"] for mechanism in result["mechanisms"]]
    assert times == pytest.approx([tau for _, tau in BRANCHES[:count]], rel=0.02)
    assert result["noise"] == pytest.approx(100 * noise, rel=0.1, abs=1e-4)


@pytest.mark.parametrize(
    ("material", "load", "components"),
    [
        (maxwell(BRANCHES[:3], "implicit"), ("walk", "shear", 2, 100, 0.01, "uneven"), [3]),
        (quasilinear("yeoh", BRANCHES[:3]), ("sines", "rotating", 4, 80, 0.4, "rates"), range(6)),
        (multiplicative(BRANCHES[:3]), ("holds", "isochoric", 3, 100, 0.7, "growing"), [0]),
        (
            lambda t, F: maxwell(BRANCHES[:3])(t, F) + 1e4 * trace(small(F)) * np.eye(3),
            ("sines", "multiaxial", 3, 80, 0.01),
            range(6),
        ),
    ],
    ids=["backward Euler", "Yeoh", "multiplicative", "stiff bulk"],
)
def test_other_kinds_of_maxwell_material(material, load, components):
    assert verdict(dataset(material, loading(*load), components)) == (3, True, True, True)


@pytest.mark.parametrize("count", [1, 4])
def test_the_closed_form_under_sine_waves_in_other_units(count):
    rng, t = np.random.default_rng(1), np.linspace(0, 40, 200)
    w, a = rng.uniform(0.1, 3, (8, 3, 1)), 0.005 * rng.normal(size=(8, 3, 1))
    stress = strain = (a * np.sin(w * t)).sum(axis=1)
    for g, tau in BRANCHES[:count]:
        x = w * tau
        wave = (np.cos(w * t) + x * np.sin(w * t) - np.exp(-t / tau)) * x / (1 + x**2)
        stress = stress + g * (a * wave).sum(axis=1)
    assert verdict(axial(1e-6 * t, strain, 1e9 * stress)) == (count, True, True, True)


def test_a_long_relaxation_test_is_thinned_without_losing_its_fast_branch():
    t = np.linspace(0, 300, 20_000)
    result = duhem.discover(axial(t, 0.01, 1 + sum(g * np.exp(-t / tau) for g, tau in BRANCHES)))
    assert result["rows_used"] == 1000
    assert [one["time"] for one in result["mechanisms"]] == pytest.approx([0.1, 1, 10, 100], 0.01)


@pytest.mark.parametrize(
    ("law", "expected"),
    [
        ("neo-hooke", (0, False, False, True)),
        ("j2", (1, True, False, True)),
        ("perzyna", (1, True, True, True)),
        ("prony", (3, True, True, True)),
    ],
)
def test_the_classical_laws_under_mixed_loading(law, expected):
    assert verdict(replace(law_data(law), rate_independent=False)) == expected


def test_solved_lateral_stretches_do_not_give_the_stress_away():
    data = law_data("j2", family="uniaxial")
    data = data.select([i for i, rows in enumerate(data.paths) if data.S[rows, 0].max() > 1])
    data = replace(data, S=np.where(np.arange(6) == 0, data.S, np.nan))
    assert verdict(data)[:3] == (1, True, False)


@pytest.mark.parametrize("kind", ["ogden", "gent"])
def test_rubber_at_large_strain_has_no_memory(kind):
    load = loading("sines", "rotating", 6, 80, 0.8, "rates")
    assert verdict(dataset(quasilinear(kind, []), load)) == (0, False, False, True)


def test_yield_surfaces_are_counted_without_time():
    load = loading("sines", "multiaxial", 3, 80, 0.02)
    result = duhem.discover(dataset(plastic([0.002, 0.008]), load, noise=1e-3, timed=False))
    assert [one["strain"] for one in result["mechanisms"]] == pytest.approx([0.002, 0.008], 0.03)
    assert result["rate_dependent"] is False


def test_relaxation_beside_yielding():
    def material(time, F):
        return plastic([0.004])(time, F) + maxwell(BRANCHES[1:2])(time, F)

    result = duhem.discover(dataset(material, loading("holds", "shear", 6, 25, 0.02, "rates")))
    assert [one["kind"] for one in result["mechanisms"]] == ["relaxing", "yielding"]


@pytest.mark.parametrize(
    ("material", "load", "options", "doubt"),
    [
        (plastic([0.002]), ("ramp", "isochoric", 1, 60, 0.02), {}, "No path unloads"),
        (maxwell([]), ("cycles", "axial", 1, 4, 0.02), {}, "too few"),
        (maxwell(BRANCHES), ("sines", "axial", 2, 80, 0.02), {"noise": 0.1}, "may be more"),
        (maxwell([]), ("sines", "axial", 2, 80, 0.02), {"noise": 0.2}, "would not be seen"),
        (maxwell(BRANCHES[1:2]), ("holds", "axial", 2, 80, 0.02), {"timed": False}, "add a time"),
    ],
)
def test_it_says_when_the_data_cannot_tell(material, load, options, doubt):
    result = duhem.discover(dataset(material, loading(*load), **options))
    assert not result["conclusive"]
    assert doubt in " ".join(result["doubts"])
    assert type(result["hidden_variables"]) is int


def test_one_rate_cannot_tell_rate_dependence():
    data = dataset(plastic([0.002]), loading("cycles", "shear", 1, 100, 0.02))
    assert verdict(data) == (1, True, None, True)


def test_a_search_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(search, "_BUDGET", 1e-3)
    assert not verdict(law_data("prony"))[3]
