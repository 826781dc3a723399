"""What the contract promises, for every law and framework in both runtimes."""

from functools import partial

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from specimens import (
    ARCHITECTURES,
    CRYSTAL,
    HARDENING,
    LAWS,
    SOLIDS,
    label,
    random_program,
    with_limits,
)

import duhem
from duhem.export.runtimes.native import Native
from duhem.export.runtimes.onnx import OnnxRuntime
from duhem.material.laws import law_program

LOW = {"drucker-prager": {"cohesion": 5.0}, "mullins": {"m": 1e-4}}
"""So that they are inelastic at the strains of these tests."""
PROGRAMS = {
    **{name: partial(law_program, name, parameters, name) for name, parameters in LAWS.items()},
    **{name: partial(law_program, name, SOLIDS[name] | LOW.get(name, {}), name) for name in SOLIDS},
    "j2-kinematic": partial(law_program, "j2", HARDENING | {"kinematic": 3000}, "j2"),
    "perzyna-root": partial(law_program, "perzyna", LAWS["perzyna"] | {"exponent": 0.5}, "perzyna"),
    "crystal": partial(law_program, "crystal", CRYSTAL, "crystal"),
    **{
        label(one): lambda one=one: with_limits(random_program(one, seed=1))
        for one in ARCHITECTURES
    },
}
N, DT = 37, 0.05


@pytest.fixture(scope="module", params=PROGRAMS)
def both(request):
    program = PROGRAMS[request.param]()
    return Native(program), OnnxRuntime(program)


@pytest.fixture(params=[0, 1], ids=["native", "onnxruntime"])
def material(both, request):
    return both[request.param]


@pytest.fixture(scope="module")
def point(both):
    """A next F, and the state after a history that turns. Some points go on and some unload."""
    rng, state = np.random.default_rng(0), both[0].initial_state(N)
    F = np.tile(np.eye(3), (N, 1, 1))
    for _ in range(3):
        F = F + 2e-3 * rng.normal(size=F.shape)
        state = both[0].update(F, state, DT).state
    return F + np.geomspace(1e-5, 4e-3, N)[:, None, None] * rng.normal(size=F.shape), state


def close(ours, theirs, tolerance):
    return np.abs(ours - theirs).max() <= tolerance * np.abs(theirs).max()


def test_the_tangent_is_the_derivative_of_the_update(material, point):
    F, state = point
    step = material.update(F, state, DT)

    def error(h):
        moves = h * np.eye(9).reshape(9, 1, 3, 3)
        ahead, behind = (
            material.update((F + move).reshape(-1, 3, 3), np.tile(state, (9, 1)), DT, False).P
            for move in (moves, -moves)
        )
        differences = ((ahead - behind) / (2 * h)).reshape(9, N, 9).transpose(1, 2, 0)
        return np.abs(step.dP_dF.reshape(N, 9, 9) - differences).max(axis=(1, 2))

    assert step.converged.all()
    # The longer difference may straddle a yield point, and the shorter one has more rounding.
    assert np.minimum(error(2e-8), error(2e-9)).max() <= 2e-6 * np.abs(step.dP_dF).max()
    assert close(step.P, F @ step.S, 1e-14)
    if material.symmetric_tangent:
        assert close(step.dP_dF, step.dP_dF.transpose(0, 3, 4, 1, 2), 1e-8)


def test_a_rigid_rotation_changes_nothing(material, point):
    F, state = point
    Q = Rotation.random(N, rng=1).as_matrix()
    still, turned = material.update(F, state, DT), material.update(Q @ F, state, DT)
    assert close(turned.S, still.S, 1e-9)
    assert close(turned.P, Q @ still.P, 1e-9)
    assert close(turned.state, still.state, 1e-9)


@pytest.mark.parametrize("dt", [0, 1, 1e6])
def test_there_is_no_stress_at_rest(material, dt):
    state = material.initial_state(2)
    step = material.update([np.eye(3)] * 2, state, dt)
    stiffness = np.abs(step.dP_dF).max()
    assert state.shape == (2, material.state_size)
    assert not state.any()
    assert step.converged.all()
    assert np.abs(step.S).max() < 1e-14 * stiffness
    assert np.abs(step.energy).max() < 1e-14 * stiffness
    own = material.state_size - len(material.program.monitor.entries)
    assert np.abs(step.state[:, :own]).max() < 1e-14
    assert step.range_ratio.max() < 1e-7


@pytest.mark.parametrize("dt", [0, 1e-6, DT, 10])
def test_dissipation_is_never_negative(material, point, dt):
    step = material.update(*point, dt)
    assert step.converged.all()
    assert (step.dissipation >= 0).all()


def test_the_update_is_pure(material, point):
    F, state = (array.copy() for array in point)
    first = material.update(F, state, DT)
    material.update(F[::-1], first.state, 1.0)
    again = material.update(F, state, DT, tangent=False)
    assert np.array_equal(F, point[0])
    assert np.array_equal(state, point[1])
    assert not np.shares_memory(first.state, state)
    assert np.array_equal(first.S, again.S)
    assert np.array_equal(first.state, again.state)
    assert not hasattr(again, "dP_dF")


def test_a_bad_point_fails_alone(material, point):
    F, state = (array.copy() for array in point)
    F[1], F[2], F[3, 0, 0], F[4, 1, 2], state[5, -1] = -F[1], 0, np.nan, np.inf, np.nan
    bad = np.isin(range(N), range(1, 6))
    step, clean = material.update(F, state, DT), material.update(*point, DT)
    assert np.array_equal(step.converged, ~bad)
    assert not step.in_range[bad].any()
    assert np.array_equal(step.state[bad], state[bad], equal_nan=True)
    for name in ("S", "P", "dP_dF", "energy", "dissipation"):
        assert not getattr(step, name)[bad].any()
        assert close(getattr(step, name)[~bad], getattr(clean, name)[~bad], 1e-12)


def test_no_points_give_empty_arrays(material):
    step = material.update(np.empty((0, 3, 3)), material.initial_state(0), DT)
    assert step.dP_dF.shape == (0, 3, 3, 3, 3)
    assert step.state.shape == (0, material.state_size)


def test_the_runtimes_agree(both, point):
    native, portable = (material.update(*point, DT) for material in both)
    for name in ("S", "P", "dP_dF", "state", "energy", "dissipation", "range_ratio"):
        assert close(getattr(native, name), getattr(portable, name), 1e-8), name


@pytest.mark.parametrize(
    ("F", "size", "dt", "message"),
    [
        (np.eye(3), 16, 1, r"shape \(n, 3, 3\)"),
        ([np.eye(3)], 6, 1, "initial_state"),
        ([np.eye(3)], 16, -1, "dt must be finite and not negative"),
        ([np.eye(3)], 16, np.nan, "dt must be finite"),
        ([np.eye(3)], 16, [1, 1], "one per point"),
    ],
)
def test_wrong_arguments_are_named(F, size, dt, message):
    with pytest.raises(duhem.InputError, match=message):
        duhem.law("j2", **HARDENING).update(F, np.zeros((1, size)), dt)
