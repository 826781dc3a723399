"""What learned models guarantee for any weights, and that the audit notices when one does not."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from specimens import (
    ARCHITECTURES,
    CRYSTAL,
    HARDENING,
    SCALES,
    label,
    law_data,
    points,
    random_program,
)

import duhem
from duhem.export.runtimes.native import Native
from duhem.material.checks.audit import audit
from duhem.material.checks.random_paths import random_paths, refined
from duhem.material.driving.replay import replay
from duhem.material.equations.program import Program
from duhem.material.equations.step import Equations
from duhem.material.frameworks import FRAMEWORKS, Architecture
from duhem.material.tensors import MANDEL, green_strain, pack, stretch

TENSOR = [one for one in ARCHITECTURES if one.state == "tensor" and (one.states or one.mechanisms)]


@cache
def compiled(architecture):
    """The model, and the hyperelastic material of its equilibrium energy."""
    program = random_program(architecture, 0)
    if not (energy := program.equations.equilibrium_energy):
        return Native(program), None
    equations = Equations.hyperelastic(energy)
    return Native(program), Native(Program(equations, program.weights, True, True))


def random_model(architecture, seed, spread=0.5):
    weights = random_program(architecture, seed, spread).weights
    return [material and material.with_weights(weights) for material in compiled(architecture)]


def violations(findings):
    return {finding.name: finding.value for finding in findings if finding.passed is False}


@pytest.mark.parametrize("architecture", ARCHITECTURES, ids=label)
@settings(max_examples=3, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 10**6))
@pytest.mark.slow
def test_every_guarantee_holds_for_random_weights(architecture, seed):
    material, equilibrium = random_model(architecture, seed, 1 if architecture in TENSOR else 0.5)
    isotropic = architecture.symmetry == "isotropic"
    assert not violations(audit(material, SCALES.range, seed, None, equilibrium, isotropic))


@pytest.mark.parametrize("architecture", TENSOR, ids=label)
def test_100000_updates_converge_out_to_three_times_the_range(architecture):
    for seed, steps in enumerate([2, 5, 10, 50]):
        data = random_paths(SCALES.range, 3, 25_000 // steps, steps, seed)
        response = replay(random_model(architecture, seed, 1)[0], data)
        assert response.converged.all()
        assert response.dissipation.min() >= 0


@pytest.mark.parametrize("state", ["tensor", "scalar"])
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_plastic_model_has_an_elastic_range_and_a_repeated_update_is_elastic(framework, state):
    material = random_model(Architecture(framework, state, 6, "plastic"), 2)[0]
    direction = np.random.default_rng(0).normal(size=(20, 3, 3))
    direction += direction.mT
    small = material.update(stretch(1e-6 * direction), material.initial_state(20), 1)
    assert not small.dissipation.any()
    assert not small.state[:, 6:].any()

    F = stretch(3e-3 * direction)
    first = material.update(F, material.initial_state(20), 1)
    second = material.update(F, first.state, 1)
    assert first.dissipation.max() > 0
    assert not second.dissipation.any()
    assert np.abs(second.state - first.state).max() < 1e-14
    assert np.abs(second.dP_dF - small.dP_dF).max() < 0.5 * np.abs(small.dP_dF).max()


class Broken:
    """`j2`, with its steps tampered with."""

    rate_independent, symmetric_tangent = True, False

    def __init__(self, tamper):
        self._law, self._tamper = duhem.law("j2", **HARDENING), tamper
        self.state_size, self.initial_state = self._law.state_size, self._law.initial_state

    def update(self, F, state, dt, tangent=True):
        return self._tamper(self._law.update(F, state, dt), np.nan_to_num(F), state, dt)


def overwrite(step, F, state, dt):
    state[:] = step.state
    return step


FAULTS = {
    "stress at rest": lambda step, *_: replace(step, S=step.S + 1e-3 * np.eye(3)),
    "dissipation": lambda step, *_: replace(step, dissipation=step.dissipation - 1e-9),
    "free energy": lambda step, *_: replace(step, energy=step.energy - step.dissipation),
    "net work": lambda step, *_: replace(step, S=-step.S),
    "objectivity": lambda step, F, *_: replace(step, S=F @ step.S @ F.mT),
    "isotropy": lambda step, *_: replace(step, S=step.S * [[1.001, 1, 1], [1, 1, 1], [1, 1, 1]]),
    "rate independence": lambda step, F, state, dt: replace(
        step, S=step.S * (1 + 1e-9 * np.reshape(dt, (-1, 1, 1)))
    ),
    "convergence": lambda step, *_: replace(step, converged=step.converged & (step.energy < 5)),
    "tangent": lambda step, *_: replace(step, tangent=1.001 * step.dP_dF),
    "isolation": lambda step, *_: replace(step, converged=step.converged & step.converged.all()),
    "purity": overwrite,
}


def test_the_audit_passes_a_sound_material():
    assert duhem.check(Broken(lambda step, *_: step))["passed"]


def test_a_crystal_is_not_held_to_isotropy():
    rows = {row["name"]: row for row in duhem.check(duhem.law("crystal", **CRYSTAL))["checks"]}
    assert rows["isotropy"]["value"] > 0.01
    assert rows["isotropy"]["passed"] is None


@pytest.mark.parametrize("fault", FAULTS)
def test_the_audit_catches_a_broken_material(fault):
    result = duhem.check(Broken(FAULTS[fault]))
    assert not result["passed"]
    assert fault in [row["name"] for row in result["checks"] if row["passed"] is False]


def test_the_audit_catches_a_wrong_runtime_and_an_energy_that_is_not_polyconvex():
    sound, other = (duhem.law("saint-venant", young=E, poisson=0.3) for E in (1, 1.000001))
    covered = replace(SCALES.range, shape=0.3, compression=-0.3)
    findings = audit(sound, covered, other_runtime=other, equilibrium=sound)
    assert set(violations(findings)) == {"runtimes", "polyconvexity"}
    lost = next(finding for finding in findings if finding.name == "ellipticity")
    assert 0 < lost.value < 3
    assert lost.passed is None


@pytest.mark.parametrize(
    "architecture",
    [
        points("gsm", "plastic"),
        points("mp", "viscoplastic", 5),
        points("dp", "viscoplastic", lattice=True),
    ],
    ids=label,
)
def test_the_work_on_points_is_stored_or_dissipated(architecture):
    data = refined(law_data("perzyna", family="multiaxial").select([0]), 200)
    response = replay(Native(random_program(architecture, 0, spread=0.3)), data)
    strain, stress = (
        np.vstack([np.zeros(6), x * MANDEL]) for x in (pack(green_strain(data.F)), response.S)
    )
    work = np.sum(np.diff(strain, axis=0) * (stress[1:] + stress[:-1]) / 2)
    assert response.dissipation.sum() > 0.1 * work
    assert response.energy[-1] + response.dissipation.sum() == pytest.approx(work, rel=3e-3)
