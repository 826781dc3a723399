"""Coupled points: against closed forms, against their equations written out, and in training."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from specimens import (
    BASIS,
    LAWS,
    coupon_of,
    label,
    law_data,
    points,
    random_program,
    untrained,
    zigzag,
)
from support import succeed

import duhem
from duhem.base.parallel import Alone
from duhem.export.file.model import read_model, write_model
from duhem.export.runtimes.native import Native
from duhem.export.runtimes.onnx import OnnxRuntime
from duhem.material.data.dataset import concatenate
from duhem.material.data.scales import measure
from duhem.material.driving.replay import errors, replay
from duhem.material.equations.assembly import MAPS, SPRING, point_parameters, totals
from duhem.material.equations.expr import flatten, inputs, substitute
from duhem.material.equations.step import STRAIN, Equations, unknowns
from duhem.material.frameworks import build
from duhem.material.tensors import MANDEL, green_strain, log_strain, pack, stretch, unpack
from duhem.material.training.fitting.objective import Objective

RUNTIMES = pytest.mark.parametrize("runtime", [Native, OnnxRuntime])


def strained(n, seed, size=2e-3):
    strain = np.random.default_rng(seed).normal(0, size, (n, 3, 3))
    return stretch(strain + strain.mT)


def named(program, name):
    """A positive parameter of each point."""
    common, offsets = (program.weights[f"points.log_{name}{end}"] for end in ("", ".offsets"))
    return np.exp(common + offsets[:, 0] * (1 if name in ("modulus", "threshold") else 0.3))


def written_out(program):
    """The same model as one large set of equations, which the plain solver takes."""
    a, e, maps = program.assembly, program.equations, program.weights[MAPS]
    law, z = a.law, unknowns(a.points * len(a.law.residual) + a.shared)
    old, x = inputs("state", program.state.size), np.append(z[-a.shared :], a.measures)
    leaves = flatten(
        STRAIN[: len(law.stress)],
        point_parameters(a.parameters.shape[1]),
        inputs("state", law.state.size),
        unknowns(len(law.residual)),
    )
    each = (
        maps,
        a.parameters,
        old[6 : -a.shared].reshape(a.points, -1),
        z[: -a.shared].reshape(a.points, -1),
    )
    found = {
        name: np.array(
            [
                substitute(part, leaves, flatten(x @ B, *rest))
                for B, *rest in zip(*each, strict=True)
            ]
        )
        for name, part in law.outputs.items()
    }
    force, w = np.tensordot(found["stress"], maps, ((0, 1), (0, 2))), x[: a.shared]
    sums = [
        *force[a.shared :],
        found["energy"].sum() + SPRING * (w @ w) / 2,
        found["dissipation"].sum(),
    ]
    whole = substitute(
        flatten(e.stress, e.energy, e.dissipation), flatten(*totals(len(a.measures))), sums
    )
    guess = flatten(substitute(found["guess"], w, old[-a.shared :]), old[-a.shared :])
    residual = flatten(found["residual"], force[: a.shared] + SPRING * w)
    state = flatten(STRAIN, found["new_state"], w)
    parts = (guess, residual, whole[:6], state, whole[6], whole[7], [])
    return replace(program, equations=Equations(*map(flatten, parts), program.state), assembly=None)


@RUNTIMES
def test_the_loop_over_points_gives_what_their_written_out_equations_do(runtime):
    program = random_program(points("dp", "viscoplastic", 4), 1, spread=0.1)
    ours, theirs = runtime(program), OnnxRuntime(written_out(program))
    state = theirs.update(strained(11, 0), theirs.initial_state(11), 0.1).state
    given = strained(11, 1), state, np.geomspace(1e-3, 10, 11)
    seeds = np.random.default_rng(2).normal(size=(11, 2, 6 + ours.state_size))
    steps = [vars(one.update(*given)) for one in (ours, theirs)]
    assert steps[0].pop("converged").all()
    assert steps[0]["dissipation"].min() > 0
    pairs = [(steps[0][name], steps[1][name]) for name in steps[0]]
    if runtime is Native:
        flat = Native(theirs.program).pullback(*given, seeds)
        pairs += zip(ours.pullback(*given, seeds).T, flat.T, strict=True)
    for one, other in pairs:
        np.testing.assert_allclose(one, other, rtol=0, atol=1e-7 * np.abs(other).max() + 1e-12)


@RUNTIMES
def test_two_points_in_series_have_the_harmonic_mean_of_their_moduli(runtime):
    program = untrained(points("gsm", "plastic", 2))[0]
    maps = np.zeros_like(program.weights[MAPS])
    # The shared unknown adds to the first point the shear that it takes from the second.
    maps[:, 0, 2], maps[:, 1 + 2, 2] = (1, -1), 1
    series, parallel = (maps * np.append(factor, np.ones(12))[:, None] for factor in (1, 0))
    slopes = [
        runtime(replace(program, weights=program.weights | {MAPS: one}))
        .update([np.eye(3)], np.zeros((1, program.state.size)), 0)
        .dP_dF[0, 0, 1, 0, 1]
        for one in (series, parallel)
    ]
    first, second = named(program, "modulus")
    shear = program.weights["energy_scale"] / program.weights["strain_scale"] ** 2 / 2
    lost = (first - second) ** 2 / (first + second + SPRING)
    assert slopes[1] - slopes[0] == pytest.approx(shear * lost, rel=1e-9)


def slip_systems():
    """(12, 5) the {111}⟨110⟩ Schmid tensors, weighted as in docs/reference/frameworks.md."""
    planes = np.array([[1, 1, 1], [-1, 1, 1], [1, -1, 1], [1, 1, -1]])
    lines = np.array([[0, 1, -1], [-1, 0, 1], [1, -1, 0]])
    dyads = np.array([np.outer(plane * line, plane) for plane in planes for line in lines])
    m = pack(dyads + dyads.mT) * MANDEL @ BASIS.T
    return m * [3**-0.5, 3**-0.5, 1, 1, 1] / (2**0.5 * 1.526)


@pytest.mark.parametrize("dt", [None, 1e-4, 0.1, 1e4])
def test_a_lattice_point_solves_the_flow_rule_on_the_twelve_slip_systems(dt):
    program = untrained(points("gsm", "viscoplastic" if dt else "plastic", lattice=True))[0]
    material, m, w = Native(program), slip_systems(), program.weights
    yields, n = w["points.yield_scale"] * (1 / 8 + named(program, "threshold")), 20 if dt else 44
    old, state = np.zeros((6, 6)), material.initial_state(1)
    for shape in np.cumsum(np.random.default_rng(0).normal(0, 1e-3, (4, 5)), axis=0):
        F = [stretch(unpack(shape @ BASIS / MANDEL))]
        state = material.update(F, state, dt or 0).state
        on_slip = material.potentials.forces(F, state)[0, 11:42:6]
        rise = -on_slip / (w["energy_scale"] * named(program, "modulus") * yields**2)
        new, x = state[0, 6:42].reshape(6, 6), np.append(state[0, 42:], shape / w["strain_scale"])
        s = x @ w[MAPS][:, :8] * [0.6, 0.6, 1, 1, 1] / yields[:, None] - new[:, :5]
        gauge = np.sum((s @ m.T) ** n, axis=1) ** (1 / n)
        overstress = np.maximum(gauge - 1 - rise, 0)
        slip = new[:, 5] - old[:, 5]
        if dt:
            over, creep = overstress / (1 + 0.5 * rise), dt * w["points.rate_scale"] * 1e-4 / yields
            flow = creep * ((1 + over / 0.8) ** 16 - 1)
            potential = creep * (0.8 * ((1 + over / 0.8) ** 17 - 1) / 17 - over)
            np.testing.assert_allclose(slip, flow + 0.5 * (over * flow - potential), 1e-4, 1e-8)
        else:
            flow = slip
            assert overstress.max() < 1e-8
        normal = (s @ m.T / gauge[:, None]) ** (n - 1) @ m
        np.testing.assert_allclose(new[:, :5] - old[:, :5], flow[:, None] * normal, 1e-4, 1e-8)
        old = new
    assert old[:, 5].min() > 0


@pytest.mark.parametrize("lattice", [False, True])
def test_nothing_slips_in_no_time_and_a_long_step_ends_on_the_yield_surface(lattice):
    material = Native(random_program(points("gsm", "viscoplastic", lattice=lattice), 1, spread=0.3))
    F, rest = strained(20, 0, size=0.03), material.initial_state(20)
    assert not material.update(F, rest, 0).dissipation.any()
    slow = material.update(F, rest, 1e20)
    again = material.update(F, slow.state, 1e20)
    assert slow.converged.all()
    assert again.dissipation.max() < 1e-8 * slow.dissipation.min()


def test_a_stiff_fibre_that_turns_takes_no_stress():
    """Shear of 20 % across a fibre turns it and leaves its length, which ln U alone would miss."""
    program = untrained(points("gsm", "plastic", 2))[0]
    maps = np.zeros_like(program.weights[MAPS])
    along_x = np.append(BASIS[:, 0], 1 / 3)
    maps[0, 1:, 5] = 100 * np.tile(along_x, 2)
    with_fibre, without = (
        Native(replace(program, weights=program.weights | {MAPS: one})) for one in (maps, 0 * maps)
    )
    F = np.array([[[1, 0.2, 0], [0, 1, 0], [0, 0, 1]], np.diag([1.001, 1, 1])])
    carried = (
        with_fibre.update(F, without.initial_state(2), 1).S
        - without.update(F, without.initial_state(2), 1).S
    )
    assert abs(log_strain(F)[0, 0, 0]) > 5e-3
    assert np.abs(carried[0]).max() < 1e-9 * carried[1, 0, 0]


@pytest.mark.parametrize(
    "architecture", [points("dp", "viscous"), points("mp", "plastic", lattice=True)], ids=label
)
def test_the_gradient_along_paths_and_coupon_tests_matches_differences(architecture):
    paths = law_data("perzyna", paths=11, steps=20)
    # A step of no time, as in a file that starts with a row at time zero.
    paths = replace(paths, time=np.append(0, paths.time[1:]))
    strain = zigzag([0, 0.006, -0.003], 15)
    test = coupon_of(strain, 100 * np.tanh(500 * strain), np.arange(15.0))
    data = concatenate([paths, test.dataset()])
    program, trained = build(architecture, measure(data), seed=0)
    objective = Objective(Native(program, trained), program.weights, trained, data, Alone())
    rng = np.random.default_rng(0)
    x, direction, h = (
        rng.normal(objective.initial, 0.05),
        rng.normal(size=len(objective.initial)),
        1e-6,
    )
    loss, gradient = objective.gradient(x)
    assert loss == pytest.approx(objective.rollout(x).loss, rel=1e-6)
    ahead, behind = (objective.rollout(x + step * direction).loss for step in (h, -h))
    assert gradient @ direction == pytest.approx((ahead - behind) / (2 * h), rel=1e-4)


@pytest.mark.slow
def test_the_largest_model_fits_a_file_and_names_its_state(tmp_path):
    write_model(untrained(points("dp", "viscoplastic", 64))[0], tmp_path / "model.onnx")
    again = read_model(tmp_path / "model.onnx")
    assert (again.assembly.points, again.assembly.shared) == (64, 32)
    assert again.state.names[-34:-31] == ["POINT_64_STRAIN5", "POINT_64_STRAIN6", "SHARED_1"]


def layered(paths, seed=0, family="mixed"):
    """Two von Mises materials side by side, of which one has its axes squashed: anisotropic."""
    data, squash = law_data("j2", paths, 40, seed, family), np.diag([1.3, 0.8, 1])
    other = replace(data, F=stretch(squash @ log_strain(data.F) @ squash))
    S = squash @ unpack(replay(duhem.law("j2", **LAWS["j2"]), other).S) @ squash
    return replace(data, S=data.S + pack(S), energy=None, dissipation=None, time=None)


ON_TWO_RANKS = (
    'import duhem; duhem.train("data.h5", "model.onnx", states=6, iterations=200, minutes=1000)'
)


@pytest.mark.slow
def test_points_are_trained_on_two_ranks_and_then_further(tmp_path):
    duhem.write_dataset(layered(25), data := tmp_path / "data.h5")
    succeed("mpiexec", "-n", 2, sys.executable, "-c", ON_TWO_RANKS, cwd=tmp_path)
    first = duhem.load(model := tmp_path / "model.onnx").description
    assert [first[key] for key in ("symmetry", "flow", "states", "shared")] == [
        "general",
        "plastic",
        6,
        3,
    ]
    assert first["deviatoric_error"] < 2
    further = duhem.train(data, tmp_path / "further.onnx", start_from=model, iterations=20)
    assert (
        further["training_errors"]["deviatoric_error"]
        < 1.01 * first["training_errors"]["deviatoric_error"]
    )


@pytest.mark.slow
def test_a_poor_fit_of_points_resumes_from_its_checkpoint(tmp_path):
    options = {"states": 6, "iterations": 5, "report": False}
    with pytest.raises(duhem.WorkError, match="The work is kept"):
        duhem.train(layered(10), tmp_path / "model.onnx", max_error=1e-3, **options)
    result = duhem.train(layered(10), tmp_path / "model.onnx", **options | {"iterations": 9})
    assert (result["resumed"], result["iterations"]) == (True, 9)


@pytest.mark.slow
def test_the_components_in_one_plane_can_give_an_anisotropic_model(tmp_path):
    data = layered(25)
    data = replace(data, S=np.where([True, True, False, True, False, False], data.S, np.nan))
    result = duhem.train(data, tmp_path / "model.onnx", states=6, iterations=100, report=False)
    assert result["symmetry"] == "general"
    assert result["error"] < 2


@pytest.mark.slow
def test_points_learn_a_third_order_stiffness_of_any_symmetry(tmp_path):
    """W = μ |E|² + K (tr E)²/2 + c E12 E13 E23, whose last term a cubic cell has."""

    def cubic(seed):
        F = strained(240, seed, size=0.012)
        E = green_strain(F)
        S = 2 * E + 3 * np.trace(E, axis1=1, axis2=2)[:, None, None] * np.eye(3)
        S = pack(S) + 20 * np.pad(pack(E)[:, [4, 3, 3]] * pack(E)[:, [5, 5, 4]], [(0, 0), (3, 0)])
        return duhem.Dataset(np.arange(len(F)), None, F, S)

    model = tmp_path / "m.onnx"
    duhem.train(cubic(0), model, symmetry="general", flow="elastic", minutes=999, iterations=30)
    other = cubic(1)
    assert errors(other, replay(duhem.load(model), other).S)["deviatoric_error"] < 1
