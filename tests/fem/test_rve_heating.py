"""Cells whose phases expand, or depend on temperature."""

import numpy as np
import pytest
from cell_support import SOFT, STIFF, assert_close, generate, material, on_ranks, write_case
from fem_support import layers
from specimens import HEATED

import duhem
from duhem.material.driving.replay import replay

PHASES = {"soft": SOFT | {"expansion": 23e-6}, "stiff": STIFF | {"expansion": 5e-6}}
LAMINATE = (np.indices((4, 2, 2))[0] == 3).astype(int)
HOT = {"law": "perzyna", "expansion": 2e-5} | HEATED


@pytest.mark.parametrize("meshed", [False, True])
def test_a_laminate_expands_by_its_closed_form(tmp_path, meshed):
    cell = layers(tmp_path / "m.msh", 3, True, 1).name if meshed else LAMINATE
    case = write_case(tmp_path, cell, PHASES if meshed else [*PHASES.values()])
    result = duhem.rve(case, tmp_path / "data.h5", paths=1, steps=4, temperatures=[300, 400])
    young, poisson, alpha = (
        np.array([one[key] for one in PHASES.values()]) for key in ("young", "poisson", "expansion")
    )
    share = np.array([0.75, 0.25])
    along = np.average(alpha, weights=share * young / (1 - poisson))
    across = share @ (alpha + 2 * poisson / (1 - poisson) * (alpha - along))
    assert result["expansion"] == pytest.approx(
        [across, along, along, 0, 0, 0], rel=1e-4, abs=1e-11
    )


def test_a_uniform_cell_is_its_law_at_every_temperature(tmp_path):
    case = write_case(tmp_path, np.zeros((2, 2, 2), int), [HOT], "[solver]\naccuracy = 0\n")
    data = generate(case, tmp_path, paths=6, steps=12, temperatures=[300, 690])
    spans = [np.ptp(data.temperature[rows]) for rows in data.paths]
    assert (min(spans), max(spans)) == (0, pytest.approx(390, rel=0.05))
    assert_close(data.S, replay(material(HOT), data).S, 1e-5)
    assert_close(generate(case, tmp_path, "again.h5", follow=tmp_path / "data.h5").S, data.S, 1e-5)


def test_free_cooling_makes_the_soft_phase_yield_and_leaves_no_mean_stress(tmp_path):
    stresses = "".join(f"P{place} = 0\n" for place in (11, 22, 33))
    history = f"[[history]]\ntime = [1]\nstart_temperature = 700\ntemperature = [300]\n{stresses}"
    soft = PHASES["soft"] | {"hardening": 0}
    data = generate(
        write_case(tmp_path, LAMINATE, [soft, PHASES["stiff"]], history), tmp_path, steps=20
    )
    assert data.temperature[[0, -1]].tolist() == [700, 300]
    assert np.abs(data.S).max() < 1e-3
    # The soft layers pull with their yield stress on the stiff ones, which are a third as thick.
    squeezed = 3 * 120 * (1 - 0.2) / 140e3
    assert data.F[-1, 1, 1] - 1 == pytest.approx(-400 * 5e-6 - squeezed, rel=0.02)
    assert data.dissipation.sum() > 0.1


@pytest.mark.slow
def test_two_ranks_make_the_data_of_one(tmp_path):
    case = write_case(tmp_path, LAMINATE, [HOT, PHASES["stiff"]])
    options = {"paths": 3, "steps": 10, "temperatures": [300, 690]}
    on_ranks(2, tmp_path, [("case.toml", "two.h5", options)])
    one, two = generate(case, tmp_path, **options), duhem.read_dataset(tmp_path / "two.h5")
    assert np.array_equal(one.temperature, two.temperature)
    assert_close(two.S, one.S, 1e-5)


def test_a_phase_that_depends_on_temperature_needs_one(tmp_path):
    with pytest.raises(duhem.InputError, match="the phase '0' depends on temperature"):
        generate(write_case(tmp_path, LAMINATE, [HOT, STIFF]), tmp_path)
