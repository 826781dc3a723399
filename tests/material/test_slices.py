"""The slices of a model's potentials, against its own update and closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from specimens import label, law_data, points, random_program

from duhem.export.runtimes.native import Native
from duhem.material.checks.slices import Slices
from duhem.material.driving.replay import replay
from duhem.material.frameworks import Architecture


def visited(program, scale=1.0):
    """The potentials, and the steps of two metal paths whose strain is scaled."""
    material, data = Native(program), law_data("perzyna").select([1, 3])
    data = replace(data, F=np.eye(3) + scale * (data.F - np.eye(3)))
    step = material.update(data.F, replay(material, data, True).old_state, data.dt, False)
    return Slices(program, Native, data.F, step.state), data.F, step


@pytest.mark.parametrize(
    "architecture",
    [
        points("gsm", "plastic"),
        points("dp", "viscoplastic", lattice=True),
        Architecture("dp", "tensor", 6, "viscoplastic"),
        Architecture("mp", "tensor", 6, "plastic"),
        Architecture("gsm", "scalar", 6, "plastic"),
        Architecture("mp", "scalar", 6, "viscous"),
    ],
    ids=label,
)
def test_the_energy_is_that_of_the_update_and_fresh_material_does_not_relax(architecture):
    program = random_program(architecture, seed=0, spread=0.1)
    potentials, F, step = visited(program)
    np.testing.assert_allclose(potentials.energy(F, step.state[:, 6:]), step.energy, rtol=1e-7)
    fresh = np.zeros_like(step.state)
    relaxed = Native(program).update(F, fresh, 1.0, False).energy
    assert np.mean(potentials.energy(F, fresh[:, 6:]) / relaxed) > 1.02
    for plane in (potentials.energy_by_strain(), potentials.energy_by_state(), potentials.flow()):
        assert np.isfinite(plane.values).all()
        assert np.ptp(plane.values) > 0


def test_linear_viscous_flow_has_the_potential_of_its_dashpots():
    program = random_program(Architecture("gsm", "tensor", 6, "viscous"), seed=0, spread=0)
    # At tiny strains the branches are plain Maxwell elements, whose φ is half their power.
    potentials, F, _ = visited(program, scale=1e-4)
    plane, material = potentials.flow(), Native(program)
    radius = np.hypot(plane.x, plane.y)
    F = np.diag(np.exp(radius.max() * np.array([1, -1, 0]) / 2**0.5))[None]
    sudden = material.update(F, material.initial_state(1), 0)
    power = material.update(F, sudden.state, 1e-9).dissipation / 1e-9
    expected = power / 2 * (radius / radius.max()) ** 2
    np.testing.assert_allclose(plane.values, expected, rtol=1e-3, atol=1e-9 * power[0])
    assert plane.edge is None


def test_an_isotropic_yield_set_is_a_circle_that_the_update_confirms():
    program = random_program(Architecture("gsm", "tensor", 6, "plastic"), seed=0, spread=0.1)
    radii = np.linalg.norm(visited(program)[0].flow().edge, axis=1)
    np.testing.assert_allclose(radii, radii[0], rtol=1e-3)
    shear = np.multiply.outer([0.99, 1.01], radii[0] * np.array([1, -1, 0]) / 2**0.5)
    material = Native(program)
    step = material.update(np.exp(shear)[:, None] * np.eye(3), material.initial_state(2), 1)
    assert step.dissipation[0] == 0 < step.dissipation[1]
