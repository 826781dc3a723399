"""The start of lattice points from a map of grains."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from specimens import SCALES, law_data, points

import duhem
from duhem.base.errors import InputError
from duhem.base.parallel import Alone
from duhem.export.runtimes.native import Native
from duhem.material.data.dataset import concatenate
from duhem.material.data.grain_map import GrainMap
from duhem.material.data.scales import measure
from duhem.material.equations.assembly import MAPS
from duhem.material.equations.strain_measures import components, deviator_of
from duhem.material.frameworks import build
from duhem.material.frameworks.points.clusters import grain_clusters
from duhem.material.tensors import stretch
from duhem.material.training.fitting.optimisers import Search
from duhem.material.training.fitting.weights import as_vector
from duhem.material.training.student import Student
from duhem.material.training.trainer import Run

AXES = Rotation.random(4, rng=0).as_matrix()
IRON = {"c11": 204.6e3, "c12": 137.7e3, "c44": 126.2e3, "resistance": 150.0, "hardening": 600.0}
IRON |= {"slip_rate": 1.0, "exponent": 20}


def layers(grains, axes=AXES, sides=(1, 1, 1)):
    """Across z."""
    return GrainMap.of(axes[np.reshape(grains, (1, 1, -1))], np.array(sides, dtype=float))


def with_map(data, grains):
    return replace(data, provenance={"grain_map": grains.model_dump(mode="json")})


def test_each_grain_gets_its_own_volume_and_axes():
    start = grain_clusters(layers([0, 0, 0, 0, 1, 2, 2, 2]), 3, 1)
    order, strain = np.argsort(start.shares), deviator_of(np.arange(5.0))
    np.testing.assert_allclose(start.shares[order], [1 / 8, 3 / 8, 4 / 8])
    for turn, R in zip(start.turns[order], AXES[[1, 2, 0]], strict=True):
        np.testing.assert_allclose(turn @ np.arange(5), components(R.T @ strain @ R), atol=1e-3)
    assert start.doubts.max() < 0.05


def test_too_few_points_merge_the_grains_that_are_the_same_lattice():
    quarter, slightly = Rotation.from_rotvec([[0, 0, np.pi / 2], [0.1, 0, 0]]).as_matrix()
    axes = np.array([AXES[0], AXES[1], AXES[0] @ quarter @ slightly])
    start = grain_clusters(layers([0, 1, 1, 1, 1, 1, 2, 2], axes), 2, 1)
    order = np.argsort(start.shares)
    np.testing.assert_allclose(start.shares[order], [3 / 8, 5 / 8])
    assert start.doubts[order[0]] > 3 * start.doubts[order[1]]


@pytest.mark.parametrize("grains", [[0], [0, 1], [0, 1, 2, 3] * 4])
def test_any_cell_can_be_split_into_the_most_points(grains):
    start = grain_clusters(layers(grains), 128, 32)
    assert start.shares.min() > 0
    assert start.shares.sum() == pytest.approx(1)
    np.testing.assert_allclose(np.tensordot(start.shares, start.modes, 1), 0, atol=1e-9)


def test_two_layers_can_only_shear_along_each_other():
    """Those are the jumps of strain that a laminate admits without a change of volume."""
    start = grain_clusters(layers([0, 0, 0, 1]), 2, 2)
    jumps = deviator_of(start.modes[0] - start.modes[1])
    np.testing.assert_allclose(jumps[:, :2, :2], 0, atol=1e-12)
    assert np.linalg.matrix_rank(jumps[:, :2, 2]) == 2


def test_oblique_layers_shear_along_the_plane_that_the_sides_give_them():
    i, j = np.indices((15, 15))
    grains = GrainMap.of(AXES[((i + j) % 3 == 0).astype(int)[..., None]], np.array([1.0, 2, 1]))
    start, normal = grain_clusters(grains, 2, 2), np.array([2, 1, 0]) / 5**0.5
    jumps = deviator_of(start.modes[0] - start.modes[1])
    in_plane = np.eye(3) - np.outer(normal, normal)
    np.testing.assert_allclose(in_plane @ jumps @ in_plane, 0, atol=1e-9)


def test_an_untrained_model_of_one_grain_is_stiffest_along_its_cube_diagonal():
    scales = replace(SCALES, grains=layers([2]))
    material = Native(build(points("gsm", "plastic", lattice=True), scales, 0)[0])
    lines = np.array([[1, 0, 0], [0, 1, 0], [1, 1, 0], [1, 1, 1], [1, -1, 1]]) @ AXES[2].T
    lines /= np.linalg.norm(lines, axis=1, keepdims=True)
    strains = 1e-6 * (lines[:, None] * lines[..., None] - np.eye(3) / 3)
    energy = material.update(stretch(strains), material.initial_state(5), 1).energy
    # A cubic solid's modulus is linear in the sum of the products of the squared direction cosines.
    expected = energy[0] + (energy[3] - energy[0]) * np.array([0, 0, 3 / 4, 1, 1])
    np.testing.assert_allclose(energy, expected, rtol=1e-3)
    assert energy[3] > 2 * energy[0]


@pytest.mark.slow
@pytest.mark.parametrize("exponent", [8, 20])
def test_lattice_points_learn_a_single_crystal_of_any_rate_sensitivity(tmp_path, exponent):
    turn = Rotation.from_matrix(AXES[1]).as_quat(scalar_first=True)
    law = duhem.law("crystal", **IRON | {"exponent": exponent, "orientation": tuple(turn)})
    data, other = (
        duhem.sample(law, duhem.Loading(paths=n, steps=40, amplitude=0.005, seed=n, family=family))
        for n, family in ((24, "mixed"), (6, "multiaxial"))
    )
    found = duhem.train(
        with_map(data, layers([1])),
        tmp_path / "m.onnx",
        validate=other,
        states=4,
        flow="viscoplastic",
        symmetry="general",
        iterations=200,
        report=False,
    )
    assert found["lattice"]
    assert found["deviatoric_error"] < 1.5


def test_a_model_of_known_grains_grows_into_them_and_keeps_what_its_points_share():
    data = with_map(law_data("j2"), layers([0, 1, 2, 3]))
    student = Student(data, 0, Native, Alone())
    program, trained = build(points("gsm", "plastic", 2, lattice=True), student.scales, 0)
    learned = program.weights | {"points.log_softness": np.array([-1.0])}
    grown = student.grown(Run(program, trained, Search(as_vector(learned, trained), []), 0))
    assert grown.best_weights["points.log_softness"] == -1
    strain = deviator_of(np.arange(5.0))
    seen = np.arange(5) @ grown.best_weights[MAPS][:, 2:7]
    for R in AXES:
        assert np.abs(seen - components(R.T @ strain @ R)).max(axis=1).min() < 1e-3


def test_joined_datasets_keep_a_map_unless_they_are_of_different_cells():
    plain = law_data("j2")
    one, other = (with_map(plain, layers(grains)) for grains in ([0, 1], [0, 2]))
    assert measure(concatenate([plain, one, one])).grains == layers([0, 1])
    assert measure(concatenate([one, other])).grains is None


def test_a_damaged_map_is_refused_with_its_cause(tmp_path):
    data = with_map(law_data("j2"), layers([0, 1]))
    data.provenance["grain_map"]["sites"] = [0, 2]
    with pytest.raises(InputError, match="its map of grains: some site has no orientation"):
        duhem.train(data, tmp_path / "m.onnx")
