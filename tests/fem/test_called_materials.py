"""The enhanced element calls a cheap material from C. It must get what `update` gives."""

import numpy as np
import pytest
from dolfinx import mesh
from mpi4py import MPI
from specimens import HEATED, short_steps_only

import duhem
from duhem.export.compiler.cc import load_library
from duhem.export.runtimes.native import Native
from duhem.fem.core.basis import Section
from duhem.fem.elements.batches import Region
from duhem.fem.elements.enhanced import Enhanced

J2 = {"young": 200.0, "poisson": 0.3, "yield_stress": 1.0, "hardening": 10.0}


class Uncompiled:
    """A material that offers no C."""

    def __init__(self, material):
        self._material = material

    def __getattr__(self, name):
        return getattr(self._material, name)


def history(material, dim, size, temperature=None):
    """All that two steps give. A region in rotated axes lies between the cells of the other."""
    if dim == 3:
        domain = mesh.create_unit_cube(MPI.COMM_SELF, 7, 2, 2, mesh.CellType.hexahedron)
    else:
        domain = mesh.create_unit_square(MPI.COMM_SELF, 7, 4, mesh.CellType.quadrilateral)
    cells, rng = np.arange(28), np.random.default_rng(0)
    regions = [
        Region(material, cells[cells % 3 > 0]),
        Region(material, cells[::3], rng.normal(size=(10, 2, 3))),
    ]
    body = Enhanced(domain, regions, load_library, Section())
    body.material.reset(temperature)
    u, found = rng.normal(0, size, (28, body.basis.size + body.modes)), []
    for factor in (1, 2):
        body.material.temperature = temperature and temperature + 40 * factor
        found.append(body.forces(factor * u, 0.5))
        found += [K for condensed in (False, True) for _, K in body.matrices(condensed)]
        found.append(body.condense_forces(np.ones((28, body.modes))))
        found += [*body.mean_stresses(), body.pressure()]
        body.material.commit()
        found += [body.material.state, body.material.energy, body.material.dissipated]
    assert body.material.dissipated.max() > 0
    return found


def assert_same(material, monkeypatch, *case):
    """Returns whether each call from C converged."""
    expected, outcomes, call = history(Uncompiled(material), *case), [], Enhanced._call_through
    monkeypatch.setattr(
        Enhanced, "_call_through", lambda *given: outcomes.append(call(*given)) or outcomes[-1]
    )
    for found, wanted in zip(history(material, *case), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-9 * np.abs(wanted).max())
    return outcomes


@pytest.mark.parametrize("dim", [2, 3])
def test_forces_matrices_and_states_are_those_of_update(dim, monkeypatch):
    assert assert_same(duhem.law("j2", **J2), monkeypatch, dim, 2e-3) == [True] * 12


def test_the_material_gets_its_time_step_and_temperature(monkeypatch):
    material = duhem.law("perzyna", expansion=2e-5, **HEATED)
    assert assert_same(material, monkeypatch, 3, 2e-3, 400.0) == [True] * 12


def test_a_batch_that_needs_substeps_gets_them(monkeypatch):
    monkeypatch.setattr("duhem.fem.elements.batches._CHEAP", (99, 99))
    assert assert_same(Native(short_steps_only()), monkeypatch, 3, 2e-3) == [False] * 12
