"""What data is taken to show of a material's symmetry, before any anisotropic model is fitted."""

from dataclasses import replace

import numpy as np
import pytest
from specimens import CRYSTAL, HARDENING, LAWS, law_data

import duhem
from duhem.material.driving.replay import replay
from duhem.material.tensors import MANDEL, pack, stretch, unpack
from duhem.material.training.fitting.anchors import anchors
from duhem.material.training.selection.symmetry import from_misfit, from_symmetric_paths

ROUND = CRYSTAL | {
    "c44": (CRYSTAL["c11"] - CRYSTAL["c12"]) / 2,
    "orientation": [0.5, 0.7, 0.1, 0.5],
}
"""A crystal whose elasticity is isotropic, so that only its flow is not."""


def crystal_data(family, paths=16, steps=40):
    loading = duhem.Loading(family=family, paths=paths, steps=steps, rates=(1e-3, 1e-3))
    return duhem.sample(duhem.law("crystal", **ROUND), loading)


def along_axes(law, components, size):
    """Two cycles in each of these components of the strain."""
    turn = np.linspace(0, 1, 41)[1:]
    peaks = np.multiply.outer([size, -1.5 * size], unpack(np.eye(6)[components] / MANDEL))
    F = stretch(np.sin(2 * np.pi * turn)[:, None, None] * peaks.reshape(-1, 1, 3, 3))
    rows = np.arange(len(F)).repeat(40), np.tile(turn, len(F)), F.reshape(-1, 3, 3)
    data = duhem.Dataset(*rows, np.zeros((40 * len(F), 6)))
    return replace(data, S=replay(law, data).S)


@pytest.mark.parametrize("name", LAWS)
def test_an_isotropic_law_shows_none(name):
    assert from_symmetric_paths(law_data(name)).strength < 0.01


@pytest.mark.parametrize("family", ["uniaxial", "shear", "stretch"])
@pytest.mark.parametrize("name", LAWS)
def test_loads_along_the_axes_neither_show_anisotropy_nor_rule_it_out(name, family):
    assert from_symmetric_paths(law_data(name, family=family)) is None


def test_a_cubic_crystal_that_is_loaded_along_its_axes_shows_in_its_stiffness():
    data = along_axes(duhem.law("crystal", **CRYSTAL), range(6), 1e-4)
    moduli = np.repeat([CRYSTAL["c11"] - CRYSTAL["c12"], 2 * CRYSTAL["c44"]], [2, 3])
    expected = 100 * np.linalg.norm(moduli - moduli.mean()) / np.linalg.norm(moduli)
    assert from_symmetric_paths(data).strength == pytest.approx(expected, rel=1e-3)


def test_its_flow_shows_in_the_misfit_or_is_left_open():
    data = along_axes(duhem.law("crystal", **ROUND | {"orientation": [1, 0, 0, 0]}), range(6), 0.01)
    assert from_symmetric_paths(data) is None
    found = from_misfit(data, replay(duhem.law("j2", **HARDENING), data).S)
    assert found.anisotropic or found.strength is None


@pytest.mark.slow
def test_a_metal_that_is_loaded_along_the_axes_stays_isotropic(tmp_path):
    data = along_axes(duhem.law("j2", **HARDENING), range(6), 0.01)
    result = duhem.train(data, tmp_path / "model.onnx", iterations=5, report=False)
    assert result["symmetry"] == "isotropic"


def test_noise_is_not_anisotropy():
    data = law_data("j2")
    noise = np.random.default_rng(0).normal(size=data.S.shape) * 0.1 * np.abs(data.S).mean()
    assert not from_symmetric_paths(replace(data, S=data.S + noise)).anisotropic


@pytest.mark.parametrize("family", ["mixed", "uniaxial", "shear"])
def test_anisotropic_flow_shows_on_symmetric_paths(family):
    assert from_symmetric_paths(crystal_data(family)).anisotropic


def test_the_strength_is_the_share_of_the_stress_that_is_out_of_line():
    strain = np.linspace(1e-4, 1e-2, 50)[:, None] * [1, -0.5, -0.5, 0, 0, 0]
    S = strain + strain[:, :1] * [0, 0, 0, 0.1, 0, 0]
    data = duhem.Dataset(np.zeros(50), None, stretch(unpack(strain)), S)
    assert from_symmetric_paths(data).strength == pytest.approx(100 * (0.02 / 1.52) ** 0.5)


def test_paths_with_no_symmetry_are_judged_by_an_isotropic_misfit():
    poor = duhem.law("j2", **HARDENING | {"yield_stress": 150})
    metal, crystal = (
        law_data("perzyna", paths=32, family="multiaxial"),
        crystal_data("multiaxial", 32),
    )
    assert from_symmetric_paths(metal) is None
    assert not from_misfit(metal, replay(poor, metal).S).anisotropic
    assert from_misfit(crystal, replay(poor, crystal).S).anisotropic


def test_data_that_cannot_show_anisotropy_says_why(tmp_path):
    data = law_data("neo-hooke")
    data = replace(data, S=data.S * [1, *[np.nan] * 5])
    result = duhem.train(data, tmp_path / "model.onnx", iterations=2, report=False)
    assert (result["symmetry"], result["anisotropy"]["strength"]) == ("isotropic", None)
    assert "all six" in result["anisotropy"]["reason"]


def test_anchors_have_the_elastic_stiffness_and_need_elastic_steps():
    held = anchors(crystal_data("mixed", paths=24, steps=400))
    law = duhem.law("crystal", **ROUND)
    exact = pack(law.update(held.F, law.initial_state(6), 0).S)
    gaps = np.linalg.norm((held.S - exact) * MANDEL, axis=1)
    assert (gaps < 3e-3 * np.linalg.norm(exact * MANDEL, axis=1)).all()
    assert anchors(crystal_data("mixed", paths=24, steps=8)) is None
