"""`void` as a phase."""

import numpy as np
import pytest
from cell_support import SOFT, assert_close, generate, history, on_ranks, write_case
from fem_support import layers

import duhem
from duhem.material.tensors import log_strain, trace

VOID, SOLID = {"law": "void"}, {"law": "saint-venant", "young": 1000.0, "poisson": 0.0}
PULL = history([1], [np.diag([0, 1e-6, 0])]) + "[loading]\nsteps = 1\n"
STRAINS = [[0.004, 0.002, 0], [0, 0.003, 0], [0.001, 0, 0.005]]
SWELL = history([1], [STRAINS]) + "[loading]\nsteps = 4\n[solver]\naccuracy = 0\n"


def pore():
    voxels = np.zeros((6, 5, 5), int)
    voxels[1:4, 1:4, 1:4] = voxels[4, 2, 2] = 1
    return voxels


@pytest.mark.parametrize("kind", ["voxels", "assembled", "mesh"])
def test_a_wall_beside_a_void_carries_its_share(kind, tmp_path):
    cell, phases = np.array([0, 0, 0, 1]).reshape(4, 1, 1), [SOLID, VOID]
    if kind == "mesh":
        cell, phases = layers(tmp_path / "m.msh", 3, True, 1).name, {"soft": SOLID, "stiff": VOID}
    case = write_case(
        tmp_path, cell, phases, PULL + "[solver]\nassemble = true\n" * (kind == "assembled")
    )
    summary = duhem.rve(case, tmp_path / "data.h5")
    assert list(summary["fractions"].values()) == pytest.approx([0.75, 0.25])
    assert_close(duhem.read_dataset(tmp_path / "data.h5").S, [[0, 0.75e-3, 0, 0, 0, 0]], 1e-5)


def test_a_pore_is_the_limit_of_a_soft_phase_in_both_solvers_and_on_two_ranks(tmp_path):
    soft = generate(write_case(tmp_path, pore(), [SOFT, SOLID | {"young": 0.1}], SWELL), tmp_path).S
    for more in ("assemble = true\n", "", "ranks_per_path = 2\n"):
        case = write_case(tmp_path, pore(), [SOFT, VOID], SWELL + more)
        if "ranks" in more:
            on_ranks(2, tmp_path, [(str(case), "data.h5", {})])
        else:
            duhem.rve(case, tmp_path / "data.h5")
        data = duhem.read_dataset(tmp_path / "data.h5")
        assert data.dissipation.sum() > data.energy[-1]
        assert_close(data.S, soft, 1e-4)


def test_a_grain_that_floats_in_a_pore_carries_nothing(tmp_path):
    (voxels := pore())[2, 2, 2] = 0
    with_grain = generate(write_case(tmp_path, voxels, [SOFT, VOID], SWELL), tmp_path)
    assert_close(
        with_grain.S, generate(write_case(tmp_path, pore(), [SOFT, VOID], SWELL), tmp_path).S
    )


def test_the_paths_of_a_porous_cell_yield_under_pressure(tmp_path):
    case = write_case(tmp_path, pore(), [SOFT, VOID], "[loading]\namplitude = 0.02\nsteps = 12\n")
    data = generate(case, tmp_path, paths=1, loading="multiaxial")
    # A hollow sphere yields at a pressure of (2/3) σ ln(1/f), which is at a volume strain of 0.004.
    assert np.abs(trace(log_strain(data.F))).max() > 0.008


@pytest.mark.parametrize(
    ("voxels", "cause"),
    [([1, 1], "every phase of the cell is void"), ([0, 1, 0, 1], "separate pieces")],
)
def test_a_cell_that_is_no_one_solid_is_refused(voxels, cause, tmp_path):
    cell = np.tile(np.reshape(voxels, (-1, 1, 1)), (1, 2, 2))
    with pytest.raises(duhem.InputError, match=cause):
        generate(write_case(tmp_path, cell, [SOLID, VOID], PULL), tmp_path)
