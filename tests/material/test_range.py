"""A range reads histories alone, so here it watches classical laws, which need no training."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from specimens import AMPLITUDES, LAWS, law_data

import duhem
from duhem.export.file.model import read_model, write_model
from duhem.export.runtimes.native import Native
from duhem.export.runtimes.onnx import OnnxRuntime
from duhem.material.checks.random_paths import refined
from duhem.material.data.dataset import concatenate
from duhem.material.data.scales import measure
from duhem.material.driving.replay import replay
from duhem.material.tensors import stretch
from duhem.material.training.range.limits import survey

TENSION, SHEAR = np.diag([2, -1, -1]) / 6**0.5, np.diag([0, 1, -1]) / 2**0.5
TURN = Rotation.from_rotvec([0.3, -0.5, 0.8]).as_matrix()


def watched(name, data, isotropic=False):
    law = duhem.law(name, **LAWS[name])
    limits = survey(
        law.program,
        data,
        replay(law, data),
        measure(data),
        Native,
        isotropic=isotropic,
        elastic=False,
    )
    return Native(limits.on(law.program))


@cache
def mixed(name, timed=False):
    data = law_data(name, paths=24)
    return watched(name, replace(data, rate_independent=False) if timed else data)


def path(strain, time=None):
    blank = np.zeros((len(strain), 6))
    return duhem.Dataset(np.zeros(len(strain), dtype=int), time, stretch(np.array(strain)), blank)


def ramp(*corners, steps=20):
    """Straight from rest through these strains."""
    corners = np.array([0 * corners[0], *corners])
    return np.concatenate(np.linspace(corners[:-1], corners[1:], steps + 1, axis=1)[:, 1:])


def measured(name, data):
    return replace(data, S=replay(duhem.law(name, **LAWS[name]), data).S)


def follow(material, data):
    """The ratio of each step, and the ways in which the range has been left at the end."""
    state, ratios = material.initial_state(1), []
    for F, dt in zip(data.F, data.dt, strict=True):
        step = material.update([F], state, dt, tangent=False)
        state = step.state
        ratios.append(step.range_ratio[0])
    return np.array(ratios), {name for name, left in material.causes(state).items() if left}


@pytest.mark.parametrize("name", ["neo-hooke", "j2", "perzyna", "prony"])
def test_the_data_is_inside_and_fresh_paths_like_it_mostly_are(name):
    assert replay(mixed(name), law_data(name, paths=24)).in_range.all()
    assert replay(mixed(name), law_data(name, paths=60, seed=1)).in_range.mean() > 0.95


def test_each_ratio_is_its_measure_over_its_limit():
    material = mixed("perzyna")
    limit = material.description["range"]

    def ratio(strain, time):
        return follow(material, path([strain], np.array([time])))[0][0]

    assert ratio(2 * limit["shape"] * SHEAR, 1) == pytest.approx(2)
    assert ratio(limit["compression"] * np.eye(3), 1) == pytest.approx(3)
    assert ratio(0.5 * limit["shape"] * SHEAR, 4 * limit["duration"]) == pytest.approx(4)
    strain = ramp(0.5 * limit["shape"] * SHEAR, steps=100)
    fast = np.linspace(0, 0.5 * limit["shape"] / (5 * limit["rate"]), 101)[1:]
    assert follow(material, path(strain, fast))[0][-1] == pytest.approx(5, rel=1e-3)
    assert ratio(0.1 * limit["shape"] * SHEAR, 0) > 1
    assert ratio(0 * SHEAR, 1e9) == 0


@pytest.mark.parametrize("steps", [1, 7, 300])
def test_a_long_hold_is_flagged_in_any_number_of_steps(steps):
    material = mixed("prony")
    longest = material.description["range"]["duration"]
    time = np.append(1, 1 + np.linspace(0, 10 * longest, steps + 1)[1:])
    ratios, causes = follow(material, path([0.1 * SHEAR] * len(time), time))
    assert "time" in causes
    assert ratios[-1] >= 10


def test_cycles_count_while_they_slip_and_elastic_ones_never_do():
    material = mixed("j2")
    for size, expected in ((0.01, {"dissipation"}), (0.001, set())):
        cycles = path(ramp(*[size * SHEAR, -size * SHEAR] * 100, steps=2))
        assert follow(material, cycles)[1] == expected
    dissipated = replay(
        material, cycles := path(ramp(*[0.01 * SHEAR, -0.01 * SHEAR] * 50, steps=2))
    )
    ratio = dissipated.dissipation.sum() / material.description["range"]["dissipation"]
    assert follow(material, cycles)[0][-1] == pytest.approx(ratio)


def test_time_is_bounded_only_if_the_source_may_feel_it():
    strain = ramp(0.01 * SHEAR)
    for duration, cause in ((1e-6, "rate"), (1e6, "time")):
        data = path(strain, np.linspace(0, duration, 21)[1:])
        assert not follow(mixed("j2"), data)[1]
        assert cause in follow(mixed("j2", timed=True), data)[1]
        assert not follow(Native(mixed("j2", timed=True).program.without_clock()), data)[1]


def test_a_slow_rate_is_noticed_within_the_time_of_a_long_test():
    cycles = ramp(*[0.01 * SHEAR, -0.01 * SHEAR] * 50, steps=5)
    material = watched("j2", measured("j2", path(cycles, np.arange(1.0, 501))))
    assert not follow(material, path(ramp(0.01 * SHEAR), np.linspace(0, 4, 21)[1:]))[1]
    assert follow(material, path(ramp(0.01 * SHEAR), np.linspace(0, 400, 21)[1:]))[1] == {"rate"}


@pytest.mark.parametrize(
    ("corners", "isotropic", "inside"),
    [
        ([TENSION], False, True),
        ([TURN @ TENSION @ TURN.T], True, True),
        ([TURN @ TENSION @ TURN.T], False, False),
        ([-TENSION], True, False),
        ([SHEAR], True, False),
        ([TENSION, 0.5 * TENSION], True, False),
        ([0.5 * TENSION, 0.7 * np.roll(TENSION, 1, (0, 1))], True, False),
    ],
    ids=["same", "turned, isotropic", "turned", "compression", "shear", "unloading", "turning"],
)
def test_one_tensile_test_vouches_for_no_other_direction(corners, isotropic, inside):
    material = watched("j2", measured("j2", path(ramp(0.02 * TENSION))), isotropic)
    for steps in (1, 40):
        causes = follow(material, path(0.015 * ramp(*corners, steps=steps)))[1]
        assert causes == (set() if inside else {"direction"})


def test_a_strain_of_rounding_has_no_direction_to_unload_from():
    material = watched("j2", measured("j2", path(ramp(0.02 * TENSION))), isotropic=True)
    assert not follow(material, path([-1e-15 * TENSION, 0.01 * TENSION]))[1]


def test_proportional_paths_in_all_directions_do_not_vouch_for_a_turn():
    rng = np.random.default_rng(0)
    shapes = [
        Q @ one @ Q.T for Q in Rotation.random(6, rng).as_matrix() for one in (TENSION, SHEAR)
    ]
    paths = [path(0.02 * ramp(one, -one)) for one in shapes]
    material = watched("j2", measured("j2", concatenate(paths)))
    assert not follow(material, path(0.015 * ramp(SHEAR, -SHEAR)))[1]
    assert follow(material, path(0.01 * ramp(SHEAR, SHEAR + TENSION)))[1] == {"direction"}


def test_a_far_excursion_is_remembered_and_a_slight_one_is_not():
    material = mixed("neo-hooke")
    edge = material.description["range"]["shape"] * SHEAR
    for reach, last in ((1.1, 0.5), (2, 2)):
        ratios = follow(material, path(ramp(reach * edge, 0.5 * edge)))[0]
        assert (ratios.max(), ratios[-1]) == pytest.approx((reach, last), rel=1e-4)


@pytest.mark.parametrize("name", ["j2", "perzyna", "prony"])
def test_finer_steps_clear_no_flag(name):
    material = watched(name, law_data(name, family="uniaxial"))
    loading = duhem.Loading(paths=16, steps=12, amplitude=1.5 * AMPLITUDES[name], rates=(1e-5, 100))
    data = duhem.sample(duhem.law(name, **LAWS[name]), loading)
    coarse, fine = (replay(material, one).in_range for one in (data, refined(data, 16)))
    left = [~np.logical_and.accumulate(x.reshape(16, -1), axis=1) for x in (coarse, fine)]
    assert 0.3 < left[0].mean() < 1
    assert left[1][:, 15::16][left[0]].all()


def test_the_file_and_both_runtimes_keep_the_same_watch(tmp_path):
    data = measured("perzyna", path(ramp(0.02 * TENSION), np.arange(1.0, 21)))
    material = watched("perzyna", data)
    write_model(material.program, tmp_path / "model.onnx")
    again = read_model(tmp_path / "model.onnx")
    assert (again.monitor, again.equations) == (
        material.program.monitor,
        material.program.equations,
    )
    assert len(again.monitor.entries) == 9
    other = law_data("perzyna").select([1])
    ours, theirs = (follow(one, other) for one in (material, OnnxRuntime(again)))
    np.testing.assert_allclose(theirs[0], ours[0], rtol=1e-7)
    assert theirs[1] == ours[1] >= {"direction"}
