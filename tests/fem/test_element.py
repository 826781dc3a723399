"""The element's forces and stiffness, against differences and against dolfinx's assembler."""

import numpy as np
import pytest
import ufl
from dolfinx import fem, mesh
from mpi4py import MPI
from scipy.spatial.transform import Rotation

import duhem
from duhem.export.compiler.cc import load_library
from duhem.fem.core.basis import Section
from duhem.fem.elements.batches import Region
from duhem.fem.elements.enhanced import Enhanced
from duhem.fem.elements.mean_dilatation import MeanDilatation
from duhem.fem.plugin import QuadratureMaterial
from duhem.fem.structure.surface import facet_groups

J2 = {"young": 200.0, "poisson": 0.3, "yield_stress": 4.0, "hardening": 10.0}
ELEMENTS = [
    (cell, order, axisymmetric)
    for cell in ("triangle", "quadrilateral", "tetrahedron", "hexahedron")
    for order in (1, 2)
    for axisymmetric in ((False, True) if cell in ("triangle", "quadrilateral") else (False,))
]


def regions_of(domain, **more):
    cells = np.arange(domain.topology.index_map(domain.topology.dim).size_local)
    return [
        Region(duhem.law("j2", **J2, **more), cells[::2]),
        Region(duhem.law("neo-hooke", young=50.0, poisson=0.45), cells[1::2]),
        Region(duhem.law("saint-venant", young=1.0, poisson=0.0), cells[:0]),
    ]


def strained_body(cell, order, axisymmetric=False, plain=False, enhanced=False, **more):
    """Distorted cells of two materials, and a displacement that makes the first one flow."""
    kind, rng = mesh.to_type(cell), np.random.default_rng(1)
    if cell in ("triangle", "quadrilateral"):
        domain = mesh.create_unit_square(MPI.COMM_SELF, 2, 1, kind)
    else:
        domain = mesh.create_unit_cube(MPI.COMM_SELF, 2, 1, 1, kind)
    dim = domain.topology.dim
    domain.geometry.x[:, :dim] += rng.uniform(0.3, 0.4, (len(domain.geometry.x), dim))
    regions = regions_of(domain, **more)
    section = axisymmetric if isinstance(axisymmetric, Section) else Section(axisymmetric)
    if enhanced:
        body = Enhanced(domain, regions, load_library, section)
    else:
        body = MeanDilatation(domain, order, regions, load_library, section, plain=plain)
    return body, rng.normal(0, 0.04 / order**2, body.basis.dofs.max() + 1)


def stiffness(body, condensed=False):
    """(cells, values, values)"""
    cells, matrices = zip(*body.matrices(condensed), strict=True)
    numbers = np.concatenate([np.arange(len(body.volumes))[part] for part in cells])
    return np.concatenate(matrices)[np.argsort(numbers)]


def differences(function, u):
    steps = 1e-6 * np.eye(u.shape[1])
    return np.stack([(function(u + h) - function(u - h)) / 2e-6 for h in steps], axis=2)


@pytest.mark.parametrize(("cell", "order", "axisymmetric"), ELEMENTS)
def test_stiffness_is_the_derivative_of_the_forces(cell, order, axisymmetric):
    body, x = strained_body(cell, order, axisymmetric)
    u = x[body.basis.dofs]
    expected = differences(lambda u: body.forces(u, 1.0), u)
    body.forces(u, 1.0)
    K = stiffness(body)
    body.material.commit()
    assert body.material.dissipated.max() > 0
    np.testing.assert_allclose(K, expected, atol=1e-7 * np.abs(K).max())
    np.testing.assert_allclose(K, K.mT, atol=1e-9 * np.abs(K).max())


@pytest.mark.parametrize(("cell", "order", "axisymmetric"), ELEMENTS)
def test_the_load_stiffness_of_a_pressure_is_the_derivative_of_its_forces(
    cell, order, axisymmetric, monkeypatch
):
    monkeypatch.setattr("duhem.fem.structure.surface._BATCH", 7)
    body, x = strained_body(cell, order, axisymmetric)
    u = x[body.basis.dofs]
    for group in facet_groups(body.space, np.ones((len(u), 3), dtype=bool), Section(axisymmetric)):
        expected = differences(group.pressure, u)
        cells, K = map(np.concatenate, zip(*group.pressure_derivatives(u), strict=True))
        assert cells.tolist() == group.cells.tolist()
        np.testing.assert_allclose(K, expected, atol=1e-7)


@pytest.mark.parametrize(
    ("cell", "section", "kinematic"),
    [
        ("hexahedron", Section(), 0),
        ("hexahedron", Section(), 8),
        ("quadrilateral", Section(thickness=2), 0),
        ("quadrilateral", Section(axisymmetric=True), 8),
        ("quadrilateral", Section(prism=True), 0),
    ],
)
def test_the_enhanced_stiffness_is_exact_and_so_is_its_condensation(cell, section, kinematic):
    body, _ = strained_body(cell, 1, section, enhanced=True, kinematic=kinematic)
    n, rng = body.basis.size, np.random.default_rng(2)
    u = rng.normal(0, 0.03, (2, n + body.modes))
    expected = differences(lambda u: body.forces(u, 1.0), u)
    body.forces(u, 1.0)
    K = stiffness(body)
    np.testing.assert_allclose(K, expected, atol=1e-7 * np.abs(K).max())

    # Condensed, with one node's values held, it solves the whole system.
    load, held = rng.normal(size=u.shape), 6
    whole = -np.linalg.solve(
        K[:, held:, held:] + np.diag(np.arange(held, u.shape[1]) < n), load[:, held:, None]
    )
    nodal = stiffness(body, True)[:, held:, held:] + np.eye(n - held)
    mode_forces = load[:, n:].copy()
    moved = -np.linalg.solve(
        nodal, (load[:, :n] + body.condense_forces(mode_forces))[:, held:, None]
    )[..., 0]
    modes = body.recover_modes(np.pad(moved, [(0, 0), (held, 0)]), mode_forces)
    np.testing.assert_allclose(np.hstack([moved, modes]), whole[..., 0], rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("axes", [None, [[1, 1, 0], [0, 1, 0]]], ids=["called", "turned"])
@pytest.mark.parametrize(
    ("cell", "section"),
    [
        ("hexahedron", Section()),
        ("quadrilateral", Section(axisymmetric=True)),
        ("quadrilateral", Section(prism=True)),
    ],
)
def test_an_enhanced_cell_has_the_mean_of_saint_venant_s_stress(cell, section, axes):
    domain, cells = strained_body(cell, 1)[0].space.mesh, np.arange(2)
    law = duhem.law("saint-venant", young=2.5, poisson=0.25)
    body = Enhanced(domain, [Region(law, cells, axes)], load_library, section)
    body.forces(u := np.random.default_rng(4).normal(0, 0.03, (2, body.basis.size + body.modes)), 1)

    F = body.deformation_gradients(u, cells)
    E = (F.mT @ F - np.eye(3)) / 2
    S = np.linalg.trace(E)[..., None, None] * np.eye(3) + 2 * E
    stress = F @ S @ F.mT / np.linalg.det(F)[..., None, None]
    principal = np.linalg.eigvalsh(stress)
    von_mises = np.linalg.norm(principal - np.roll(principal, 1, axis=2), axis=2) / np.sqrt(2)
    for found, at_points in zip(body.mean_stresses(), (stress, von_mises), strict=True):
        expected = np.einsum("cq,cq...->c...", body.shares(), at_points)
        np.testing.assert_allclose(found, expected, atol=1e-12)


def test_the_enhanced_forces_turn_with_the_cell():
    body, _ = strained_body("hexahedron", 1, enhanced=True)
    u = np.random.default_rng(3).normal(0, 0.03, (2, 11, 3))
    R = Rotation.from_rotvec([0.3, -2, 1]).as_matrix()
    X = np.pad(body.basis.nodes, [(0, 0), (0, 3), (0, 0)])
    forces, turned = (body.forces(v.reshape(2, 33), 1.0) for v in (u, (X + u) @ R.T - X))
    np.testing.assert_allclose(turned.reshape(u.shape), forces.reshape(u.shape) @ R.T, atol=1e-11)


@pytest.mark.parametrize("stretch", [0.3, 3.0])
@pytest.mark.parametrize("aspect", [0.1, 1, 10])
def test_no_stress_makes_a_cell_of_rubber_prefer_to_hourglass(stretch, aspect):
    box = mesh.create_box(
        MPI.COMM_SELF, [[0, 0, 0], [aspect, 1, 1]], [1] * 3, mesh.CellType.hexahedron
    )
    rubber = Region(duhem.law("neo-hooke", young=3.0, poisson=0.499), np.arange(1))
    body = Enhanced(box, [rubber], load_library, Section())
    X = body.basis.nodes[0]
    u = np.vstack([X * ([stretch, stretch**-0.5, stretch**-0.5] - np.ones(3)), np.zeros((3, 3))])
    body.forces(u.reshape(1, 33), 1.0)
    signs = np.sign(X - X.mean(axis=0))
    patterns = np.column_stack([signs * np.roll(signs, 1, axis=1), signs.prod(axis=1)])
    modes = np.kron(patterns, np.eye(3))
    assert np.linalg.eigvalsh(modes.T @ stiffness(body, True)[0] @ modes).min() > 0


def test_ufl_forms_on_the_quadrature_functions_give_the_same_system():
    body, x = strained_body("tetrahedron", 2, plain=True)
    dofs = body.basis.dofs
    forces = np.bincount(dofs.ravel(), body.forces(x[dofs], 1.0).ravel())
    K = np.zeros((len(x), len(x)))
    np.add.at(K, (dofs[:, :, None], dofs[:, None, :]), stiffness(body))

    dv, du = ufl.grad(ufl.TestFunction(body.space)), ufl.grad(ufl.TrialFunction(body.space))
    points = QuadratureMaterial(body.space.mesh, 2, regions_of(body.space.mesh))
    assert points.update(body.basis.deformation(x[dofs]).reshape(-1, 3, 3), 1.0)
    i, j, k, m = ufl.indices(4)
    work = fem.form(ufl.inner(points.stress, dv) * points.dx)
    slope = fem.form(dv[i, j] * points.tangent[i, j, k, m] * du[k, m] * points.dx)
    np.testing.assert_allclose(forces, fem.assemble_vector(work).array, atol=1e-11)
    np.testing.assert_allclose(K, fem.assemble_matrix(slope).to_dense(), atol=1e-10)


def test_a_cell_turned_inside_out_fails_and_leaves_the_state():
    body, x = strained_body("hexahedron", 1)
    u = x[body.basis.dofs]
    before = body.forces(u, 1.0)
    mirrored = (body.basis.nodes * [-2, 0, 0]).reshape(u.shape)
    assert body.forces(mirrored, 1.0) is None
    np.testing.assert_array_equal(body.forces(u, 1.0), before)
