"""RVEs under mpiexec: a cell split across ranks, and paths taken from the pool."""

import sys

import meshio
import numpy as np
import pytest
from cell_support import (
    SOFT,
    STIFF,
    assert_close,
    assert_hill_mandel,
    assert_is_laminate,
    assert_is_law,
    generate,
    history,
    on_ranks,
    write_case,
)
from fem_support import layers
from support import mpiexec

import duhem
from duhem.fem.rve.voxels.pencils import arrangement

pytestmark = pytest.mark.slow

SPLIT = "\n[solver]\nranks_per_path = 3\n"
SPECKLED = (np.random.default_rng(0).random((5, 2, 3)) < 0.3).astype(int)
ONE = {"paths": 1, "steps": 12, "loading": "multiaxial"}
TWO = {"paths": 2, "steps": 8}
CYCLE = history([1, 2], np.multiply.outer([4e-3, -2e-3], [[1, 1, 0], [0, -0.5, 0], [0, 0, -0.4]]))
CASES = {
    "homogeneous": (np.zeros((3, 2, 2), dtype=int), [SOFT], SPLIT, TWO),
    "laminate": (np.tile([0, 1, 0, 0], (3, 2, 1)).T, [SOFT, STIFF], SPLIT, ONE),
    "meshed": ("cell.msh", {"soft": SOFT, "stiff": STIFF}, SPLIT, ONE),
    "meshes": ("../meshed/cell.msh", {"soft": SOFT, "stiff": STIFF}, "", {"paths": 4, "steps": 4}),
    "work": (SPECKLED, [SOFT, STIFF], CYCLE + SPLIT, {"steps": 100}),
    "split": (SPECKLED, [SOFT, STIFF], SPLIT, TWO),
    "assembled": (SPECKLED, [SOFT, STIFF], SPLIT + "assemble = true", TWO),
    "thin": (SPECKLED[:2], [SOFT, STIFF], SPLIT, TWO),
    "pool": (SPECKLED, [SOFT, STIFF], "", {"paths": 5, "steps": 8}),
    "few": (SPECKLED, [SOFT, STIFF], "", ONE),
    "crushed": (
        SPECKLED,
        [STIFF, STIFF],
        "[[history]]\ntime = [1]\nP11 = -1e6" + SPLIT,
        {"steps": 2},
    ),
}


@pytest.fixture(scope="module", params=[2, 3])
def run(request, tmp_path_factory):
    """All cases in one launch, since starting is the slow part."""
    folder = tmp_path_factory.mktemp("ranks")
    for name, (cell, phases, extra, _) in CASES.items():
        (folder / name).mkdir()
        write_case(folder / name, cell, phases, extra)
    layers(folder / "meshed/cell.msh", 3, True, 1)
    jobs = [(f"{name}/case.toml", f"{name}.h5", case[3]) for name, case in CASES.items()]
    return folder, dict(zip(CASES, on_ranks(request.param, folder, jobs), strict=True))


def result(run, name):
    folder, summaries = run
    assert isinstance(summaries[name], dict), summaries[name]
    return duhem.read_dataset(folder / f"{name}.h5")


def test_a_split_cell_has_the_exact_answers(run):
    assert_is_law(result(run, "homogeneous"), SOFT)
    assert_is_laminate(result(run, "laminate"), 0, 0.25)
    assert_is_laminate(result(run, "meshed"), 0, 0.25)
    assert_hill_mandel(result(run, "work"))
    assert {run[1][name]["teams"] for name in ("homogeneous", "laminate", "meshed", "work")} == {1}


@pytest.mark.parametrize("name", ["split", "assembled", "thin", "pool", "few", "meshes"])
def test_the_data_does_not_depend_on_the_number_of_ranks(run, name):
    many, summary = result(run, name), run[1][name]
    one = generate(run[0] / name / "case.toml", run[0] / name, **CASES[name][3])
    whole_paths = name in ("pool", "few", "meshes")
    assert (summary["teams"] == summary["ranks"]) == whole_paths
    for column in ("F", "S", "energy", "dissipation"):
        assert_close(getattr(many, column), getattr(one, column), 0 if whole_paths else 1e-6)
    assert many.provenance["inputs"] == one.provenance["inputs"]


def test_only_rank_0_reads_the_mesh_of_a_split_cell(run):
    script = """
import duhem
from duhem.fem.rve import microstructure
from mpi4py import MPI
if MPI.COMM_WORLD.rank:
    del microstructure.read_mesh
assert duhem.rve("meshed/case.toml", "alone.h5", paths=1, steps=1, fields=0)["teams"] == 1
"""
    done = mpiexec(2, sys.executable, "-c", script, cwd=run[0])
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("shape", [(3, 5, 4), (2, 3, 1), (4, 130, 1)])
@pytest.mark.parametrize("ranks", [4, 7])
def test_pencils_give_the_data_and_the_fields_of_one_rank(tmp_path, ranks, shape):
    """Seven ranks leave one over, and one voxel along z leaves some with no waves. A long axis
    has the FFT."""
    voxels = np.random.default_rng(1).integers(0, 2, shape)
    voxels[0, 0, 0] = 2
    case = write_case(tmp_path, voxels, [SOFT, STIFF, {"law": "void"}], SPLIT.replace("3", "7"))
    options = {"paths": 1, "steps": 4, "loading": "multiaxial", "fields": 0}
    (many,) = on_ranks(ranks, tmp_path, [("case.toml", "many.h5", options)])
    one = duhem.rve(case, tmp_path / "one.h5", **options)
    assert many["teams"] == 1
    assert_close(np.array(many["stiffness"]), np.array(one["stiffness"]), 1e-6)
    assert_close(*(duhem.read_dataset(tmp_path / f"{x}.h5").S for x in ("many", "one")), 1e-6)
    steps = [meshio.read(tmp_path / f"{x}.fields/step-000004.vtu") for x in ("many", "one")]
    assert_close(*(step.cell_data["cauchy_stress"][0] for step in steps), 1e-4)


@pytest.mark.parametrize(
    ("ranks", "shape", "counts"),
    [
        (2, (52, 52, 52), (2, 1)),
        (1024, (256, 256, 256), (64, 16)),
        (8, (256, 256, 1), (8, 1)),
        (7, (3, 5, 4), (3, 2)),
        (8, (1, 64, 64), (1, 8)),
        (100, (4, 3, 9), (4, 3)),
    ],
)
def test_few_ranks_take_slabs_and_many_take_pencils(ranks, shape, counts):
    assert arrangement(ranks, shape) == counts


def test_a_path_that_fails_in_a_split_cell_stops_every_rank(run):
    assert "Path 0 failed at step 1" in run[1]["crushed"]
