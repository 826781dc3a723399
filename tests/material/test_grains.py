"""Grains against their equations solved directly, and training's choice of them."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from specimens import BASIS, CRYSTAL, assert_derivatives, law_data, random_program, untrained
from support import succeed

import duhem
from duhem.base.parallel import Alone
from duhem.export.file.loops import find_copies, marks
from duhem.export.file.model import read_model, write_model
from duhem.export.runtimes.native import Native
from duhem.export.runtimes.onnx import OnnxRuntime
from duhem.material.data.scales import measure
from duhem.material.driving.replay import replay
from duhem.material.equations.expr import evaluate, flatten, inputs
from duhem.material.equations.step import DT, OUTPUTS, STRAIN, unknowns
from duhem.material.frameworks import Architecture, build
from duhem.material.tensors import MANDEL, pack, stretch, unpack
from duhem.material.training.fitting.objective import Objective
from duhem.material.training.selection import pruning

FEW = Architecture("dp", "tensor", 2, "viscoplastic", "general").with_grains()
PAIR = replace(FEW, states=1).with_grains()


def slip_systems():
    """(12, 5) the {111}⟨110⟩ Schmid tensors, weighted as in docs/reference/frameworks.md."""
    planes = np.array([[1, 1, 1], [-1, 1, 1], [1, -1, 1], [1, 1, -1]])
    lines = np.array([[0, 1, -1], [-1, 0, 1], [1, -1, 0]])
    dyads = np.array([np.outer(plane * line, plane) for plane in planes for line in lines])
    m = pack(dyads + dyads.mT) * MANDEL @ BASIS.T
    return m * [3**-0.5, 3**-0.5, 1, 1, 1] / (2**0.5 * 1.526)


def strained(n, seed, size=2e-3):
    strain = np.random.default_rng(seed).normal(0, size, (n, 3, 3))
    return stretch(strain + strain.mT)


@pytest.mark.parametrize("dt", [1e-4, 0.1, 1e4])
def test_a_step_solves_the_flow_rule_on_the_twelve_slip_systems(dt):
    program, m = random_program(FEW, 0, spread=0.3), slip_systems()
    material = Native(program)
    own = np.reshape(
        evaluate(flatten(material.copies.parameters), program.weights), (FEW.grains, -1)
    )
    old, state = np.zeros((FEW.grains, 6)), material.initial_state(1)
    for shape in np.cumsum(np.random.default_rng(0).normal(0, 1e-3, (4, 5)), axis=0):
        state = material.update([stretch(unpack(shape @ BASIS / MANDEL))], state, dt).state
        new = state[0, 6:].reshape(-1, 6)
        for numbers, before, after in zip(own, old, new, strict=True):
            limit, pace, rate, drag = numbers[26:]
            s = numbers[:25].reshape(5, 5) @ shape - after[:5]
            gauge = np.sum((m @ s) ** 16) ** (1 / 16)
            overstress = max(gauge - 1 - limit * (1 - (1 + pace * after[5]) ** -2), 0)
            slip = dt * rate * ((1 + overstress / drag) ** 8 - 1)
            expected = slip * np.append((m @ s / gauge) ** 15 @ m, 1)
            np.testing.assert_allclose(after - before, expected, rtol=1e-4, atol=1e-8)
        old = new
    assert old[:, 5].min() > 0


@pytest.mark.parametrize("runtime", [Native, OnnxRuntime])
@pytest.mark.slow
def test_the_loop_over_grains_gives_what_their_written_out_equations_do(runtime):
    program = random_program(PAIR, 1)
    plain = replace(program, copies=None)
    trained = [untrained(PAIR)[1]] * (runtime is Native)
    ours, theirs = runtime(program, *trained), Native(plain, untrained(PAIR)[1])
    assert ours.copies
    assert not theirs.copies

    state = theirs.update(strained(11, 0), theirs.initial_state(11), 0.1).state
    given = strained(11, 1), state, np.geomspace(1e-3, 10, 11)
    seeds = np.random.default_rng(2).normal(size=(11, 2, 6 + ours.state_size))
    steps = [vars(one.update(*given)) for one in (ours, theirs)]
    assert steps[0].pop("converged").all()
    pairs = [(steps[0][name], steps[1][name]) for name in steps[0]]
    found = ours.pullback(*given, seeds)
    pairs += zip(found.T, theirs.pullback(*given, seeds).T[: found.shape[2]], strict=True)
    for one, other in pairs:
        np.testing.assert_allclose(one, other, rtol=0, atol=1e-7 * np.abs(other).max() + 1e-12)


def test_nothing_slips_in_no_time_and_a_long_step_ends_on_the_yield_surface():
    material = Native(random_program(FEW, 1, spread=0.3))
    F, rest = strained(20, 0, size=0.03), material.initial_state(20)
    assert not material.update(F, rest, 0).state[:, 6:].any()
    slow = material.update(F, rest, 1e20)
    again = material.update(F, slow.state, 1e20)
    assert slow.converged.all()
    assert again.dissipation.max() < 1e-8 * slow.dissipation.min()
    np.testing.assert_allclose(again.dP_dF, material.update(F, slow.state, 0).dP_dF, rtol=1e-6)


@pytest.mark.parametrize(
    ("output", "place", "nodes"),
    [
        ("residual", -1, [unknowns(1)[0]]),
        ("residual", 0, [inputs("state", 26)[-1]]),
        ("stress", 0, [unknowns(8)[-1]]),
        ("drive", 0, [DT]),
        ("drive", 0, []),
        ("own", 3, [STRAIN[0]]),
        ("own", 3, []),
        ("shares", 0, []),
    ],
)
def test_equations_that_belie_their_marks_are_not_looped_over(output, place, nodes):
    program = untrained(FEW)[0]
    outputs = program.equations.outputs | marks(program.copies)
    assert find_copies(program.equations, outputs)
    outputs[output] = changed = list(outputs[output])
    changed[place : place + 1 or None] = nodes
    equations = replace(program.equations, **{name: outputs[name] for name in OUTPUTS})
    assert find_copies(equations, outputs) is None


def test_the_largest_model_fits_a_file_and_names_its_state(tmp_path):
    program = untrained(replace(FEW, states=16).with_grains())[0]
    write_model(program, tmp_path / "model.onnx")
    assert read_model(tmp_path / "model.onnx").copies.count == 24
    assert program.state.names[-2:] == ["GRAIN_24_5", "GRAIN_24_SLIP"]


def aggregate(paths):
    """Three crystals that share one strain, as in Taylor's model."""
    data = law_data("perzyna", paths, 30, 0, "multiaxial")
    data = replace(data, F=np.eye(3) + 0.3 * (data.F - np.eye(3)), energy=None, dissipation=None)
    turns = Rotation.random(3, rng=0).as_quat().tolist()
    crystals = [duhem.law("crystal", **CRYSTAL, orientation=turn) for turn in turns]
    return replace(data, S=np.mean([replay(one, data).S for one in crystals], axis=0))


def test_both_derivatives_by_the_weights_match_differences():
    data = aggregate(3)
    # A step of no time, as in a file that starts with a row at time zero.
    data = replace(data, time=np.append(0, data.time[1:]))
    assert data.dt.min() == 0
    program, trained = build(FEW, measure(data), seed=0)
    objective = Objective(Native(program, trained), program.weights, trained, data, Alone())
    assert_derivatives(objective, 1e-6, 1e-4)


BRIEFLY = """
import duhem
from duhem.material.training.fitting import optimisers

optimisers._ITERATIONS = 20
duhem.train("data.h5", "model.onnx", states=2, symmetry="general", minutes=1000)
"""


@pytest.mark.slow
def test_crystals_get_grains_on_two_ranks_and_can_be_trained_further(tmp_path):
    duhem.write_dataset(aggregate(30), data := tmp_path / "data.h5")
    succeed("mpiexec", "-n", 2, sys.executable, "-c", BRIEFLY, cwd=tmp_path)
    result = read_model(model := tmp_path / "model.onnx").record.as_json()
    assert (result["grains"], result["branches"], result["sliders"]) == (6, 0, 0)
    assert result["deviatoric_error"] < 5

    further = duhem.train(data, tmp_path / "further.onnx", start_from=model, iterations=1)
    assert further["grains"] == 6
    assert further["deviatoric_error"] < 5
    with pytest.raises(duhem.InputError, match=r"it has grains.*Drop --no-sliders"):
        duhem.train(data, tmp_path / "refused.onnx", start_from=model, sliders=False)


@pytest.mark.slow
def test_thinning_drops_a_twin_before_a_grain_of_its_own():
    data = aggregate(6)
    program, trained = build(replace(FEW, grains=4), measure(data), seed=0)
    for twins in ([0, 3], [1, 2]):
        axes = program.weights["grains.axes"].copy()
        axes[twins[0]] = axes[twins[1]]
        weights = program.weights | {"grains.axes": axes}
        objective = Objective(Native(program, trained), weights, trained, data, Alone())
        (dropped,) = {0, 1, 2, 3} - {*pruning._most_needed(objective, objective.initial, 3)}
        assert dropped in twins
