"""A periodic cell's accuracy in time, its stability, and its bending."""

import meshio
import numpy as np
import pytest
from cell_support import generate, write_case

import duhem
from duhem.commands.rve import describe

NORTON = {
    "law": "perzyna", "young": 200e3, "poisson": 0.3, "yield_stress": 20, "viscosity": 3000,
    "exponent": 5,
}  # fmt: skip
STEEL = {"law": "neo-hooke", "young": 200e3, "poisson": 0.0}
ONE = np.zeros((1, 1, 1), dtype=int)


def relaxed_shear(times, strain):
    """After a sudden shear. The von Mises stress falls by 3G times the plastic strain."""
    G = 200e3 / 2.6
    excess = ((np.sqrt(3) * G * strain - 20) ** -4 + 12 * G * times / 3000**5) ** -0.25
    return (20 + excess) / np.sqrt(3)


@pytest.mark.parametrize("solver", ["", "\n[solver]\nassemble = true"])
def test_a_history_s_hold_relaxes_to_one_per_cent(tmp_path, solver):
    stages = "[[history]]\ntime = [1e-6, 3600]\nF12 = [0.004, 0.004]"
    data = generate(write_case(tmp_path, ONE, [NORTON], stages + solver), tmp_path, steps=6)
    assert list(data.time[2:]) == pytest.approx([1e-6, 1200, 2400, 3600])
    expected = relaxed_shear(data.time[2:], 0.004)
    np.testing.assert_allclose(data.S[2:, 3], expected, rtol=0, atol=0.01 * expected[0])


def test_a_history_s_ramp_of_stress_creeps_to_one_per_cent(tmp_path):
    stages = "[[history]]\ntime = [3600]\nP11 = 300\nP22 = 0\nP33 = 0"
    data = generate(write_case(tmp_path, ONE, [NORTON], stages), tmp_path, steps=2)
    creep = 3600 * 280 / 300 * (280 / 3000) ** 5 / 6
    # The section's contraction adds 2 % to that.
    assert data.F[-1, 0, 0] - 1 == pytest.approx(300 / 200e3 + 1.025 * creep, rel=0.01)


def test_a_followed_path_with_a_long_hold_is_accurate_and_keeps_its_rows(tmp_path):
    (tmp_path / "hold.csv").write_text("time,F12\n1e-6,0.004\n100,0.004\n3600,0.004\n")
    data = generate(write_case(tmp_path, ONE, [NORTON]), tmp_path, follow=tmp_path / "hold.csv")
    expected = relaxed_shear(np.array([1e-6, 100, 3600]), 0.004)
    np.testing.assert_allclose(data.S[:, 3], expected, rtol=0, atol=0.01 * expected[0])


def test_a_family_s_steps_are_refined_only_if_the_case_asks(tmp_path):
    options = {"paths": 2, "steps": 6, "loading": "multiaxial"}
    plain = duhem.rve(write_case(tmp_path, ONE, [NORTON]), tmp_path / "a.h5", **options)
    case = write_case(tmp_path, ONE, [NORTON], "[solver]\naccuracy = 0.02")
    refined = duhem.rve(case, tmp_path / "b.h5", **options)
    assert plain["rows"] == refined["rows"] == 12
    assert plain["refinements"] == 0 < refined["refinements"]


def lattice(path, length=60, cells=24):
    """A cross of struts that are 1 thick and one cell across, with its joint in the middle."""
    arm = np.linspace(0.5, length / 2, cells // 2 + 1)
    lines = np.concatenate([-arm[::-1], arm])
    n, middle = len(lines), cells // 2
    points = np.stack(np.meshgrid(lines, lines, [0], indexing="ij"), axis=-1).reshape(-1, 3)
    corners = [i * n + j for i in range(n - 1) for j in range(n - 1) if middle in (i, j)]
    meshio.write_points_cells(path, points, [("quad", np.add.outer(corners, [0, n, n + 1, 1]))])
    return path.name


def test_a_lattice_of_thin_struts_shears_by_bending(tmp_path):
    stages = "[[history]]\ntime = [1]\nF12 = 1e-5"
    case = write_case(tmp_path, lattice(tmp_path / "cross.vtu"), {"all": STEEL}, stages)
    # Between the joints, the struts are 59 long.
    assert generate(case, tmp_path, steps=1).S[0, 3] / 1e-5 == pytest.approx(
        100e3 / 59**3, rel=0.02
    )


@pytest.mark.parametrize("steps", [2, 30])
def test_a_lattice_s_struts_buckle(tmp_path, steps):
    stages = "[[history]]\ntime = [1]\nF11 = 0.996"
    case = write_case(tmp_path, lattice(tmp_path / "cross.vtu", cells=60), {"all": STEEL}, stages)
    summary = duhem.rve(case, tmp_path / "data.h5", steps=steps)
    euler = 4 * np.pi**2 * 200e3 / 12 / 59**2
    assert -60 * duhem.read_dataset(tmp_path / "data.h5").S[-1, 0] == pytest.approx(euler, rel=0.02)
    assert "On 1 path the cell passed a bifurcation" in describe(summary)


@pytest.mark.slow
def test_a_stiff_layer_of_voxels_buckles_in_a_soft_one(tmp_path):
    layers = np.tile([0, 0, 0, 0, 1, 1, 1, 1], (120, 1))[..., None]
    stages = "[[history]]\ntime = [1]\nF11 = 0.988"
    case = write_case(tmp_path, layers, [STEEL, STEEL | {"young": 0.2}], stages)
    force = -8 * generate(case, tmp_path, steps=3).S[-1, 0]
    assert force == pytest.approx(4 * np.pi**2 * 200e3 * 4**3 / 12 / 120**2, rel=0.04)


def test_a_stress_past_the_largest_that_a_cell_bears_is_named(tmp_path):
    stages = "[[history]]\ntime = [1]\nP11 = 400\nP22 = 0\nP33 = 0"
    steel = {"law": "j2", "young": 200e3, "poisson": 0.3, "yield_stress": 250, "hardening": 500}
    # The nominal stress (250 + 500 p) exp(−p) is largest at p = 1/2.
    with pytest.raises(duhem.WorkError, match=r"last stable state has P11 = 302\.\d at F11 = 1\.6"):
        duhem.rve(write_case(tmp_path, ONE, [steel], stages), tmp_path / "data.h5", steps=3)
