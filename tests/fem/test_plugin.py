"""A material in a UFL form of the user's own."""

import sys

import numpy as np
import pytest
import ufl
from dolfinx import fem, io, mesh
from fem_support import STEEL, hold, run_case
from mpi4py import MPI
from support import ROOT, mpiexec

import duhem
from duhem.fem.plugin import MaterialProblem, QuadratureMaterial, Region


def test_the_example_on_two_ranks_agrees_with_duhem_solve(tmp_path):
    done = mpiexec(2, sys.executable, ROOT / "examples/own_form.py")
    assert done.returncode == 0, done.stderr
    with io.XDMFFile(MPI.COMM_SELF, tmp_path / "bar.xdmf", "w") as file:
        file.write_mesh(mesh.create_box(MPI.COMM_SELF, [(0, 0, 0), (4, 1, 1)], (4, 2, 2)))
    _, history = run_case(
        tmp_path,
        f'mesh = "bar.xdmf"\n[materials.all]\n{STEEL}[time]\nsteps = 5\n'
        + hold(("{ x = 0 }", "xyz"), ("{ x = 4 }", "yz"))
        + '[[displacement]]\nname = "grip"\non = { x = 4 }\nx = [[0.8, 0.02], [1, 0.015]]\n',
    )
    printed = np.loadtxt(done.stdout.splitlines())
    np.testing.assert_allclose(printed, history[["grip.u_x", "grip.force_x"]], atol=1e-4)
    assert 250 < printed[3, 1] < 270


def test_two_regions_under_a_load_that_is_held_and_one_that_fails():
    square = mesh.create_unit_square(MPI.COMM_SELF, 2, 1)
    V = fem.functionspace(square, ("Lagrange", 1, (2,)))
    u, v, load = fem.Function(V), ufl.TestFunction(V), fem.Constant(square, 0.0)
    left = mesh.compute_midpoints(square, 2, np.arange(4, dtype=np.int32))[:, 0] < 0.5
    laws = (duhem.law("saint-venant", young=young, poisson=0) for young in (1.0, 2.0))
    regions = [Region(law, np.flatnonzero(c)) for law, c in zip(laws, (left, ~left), strict=True)]
    with pytest.raises(duhem.InputError, match="is in 0 regions"):
        QuadratureMaterial(square, 1, regions[:1])
    points = QuadratureMaterial(square, 1, regions)

    H = ufl.grad(u)
    F = ufl.Identity(3) + ufl.as_matrix([[H[0, 0], H[0, 1], 0], [H[1, 0], H[1, 1], 0], [0, 0, 0]])
    residual = (ufl.inner(points.stress, ufl.derivative(F, u, v)) - load * v[0].dx(0)) * points.dx
    held = fem.locate_dofs_geometrical(V, lambda x: x[0] < 1e-9)
    with pytest.raises(duhem.InputError, match="F must be 3 × 3"):
        MaterialProblem(points, H, residual, u)
    problem = MaterialProblem(points, F, residual, u, [fem.dirichletbc(np.zeros(2), held, V)])

    # Each nominal stress is E λ (λ² − 1)/2, so nothing bears a compression of E.
    load.value = 0.264
    assert problem.solve(1.0) <= 5
    stretches = [np.roots([young / 2, 0, -young / 2, -0.264]).real.max() for young in (1, 2)]
    assert u.x.array.max() == pytest.approx(np.mean(stretches) - 1)
    assert problem.solve(1.0) == 0
    before = u.x.array.copy(), points.state
    load.value = -1
    with pytest.raises(duhem.WorkError, match="did not converge"):
        problem.solve(1.0)
    np.testing.assert_equal((u.x.array, points.state), before)
    load.value = 0
    problem.solve(1.0)
    np.testing.assert_allclose(u.x.array, 0, atol=1e-9)


def pulled_cube(**options):
    cube = mesh.create_unit_cube(MPI.COMM_SELF, 3, 2, 2, mesh.CellType.hexahedron)
    V = fem.functionspace(cube, ("Lagrange", 1, (3,)))
    u, v, load = fem.Function(V), ufl.TestFunction(V), fem.Constant(cube, 0.0)
    steel = duhem.law("j2", young=200e3, poisson=0.3, yield_stress=250, hardening=500)
    points, bcs = QuadratureMaterial(cube, 2, steel), []
    for axis in range(3):
        face = mesh.locate_entities_boundary(cube, 2, lambda x, axis=axis: x[axis] < 1e-9)
        held = fem.locate_dofs_topological(V.sub(axis), 2, face)
        bcs.append(fem.dirichletbc(0.0, held, V.sub(axis)))
    residual = (ufl.inner(points.stress, ufl.grad(v)) - load * v[0].dx(0)) * points.dx
    return (
        MaterialProblem(points, ufl.Identity(3) + ufl.grad(u), residual, u, bcs, options),
        u,
        load,
    )


def test_options_are_those_of_their_own_problem_and_outlast_a_second_try():
    pulled_cube(snes_type="ksponly")
    problem, _, load = pulled_cube(snes_linesearch_order=2, snes_linesearch_max_it=7)
    assert problem.solver.getType() == "newtonls"
    tolerances = (search := problem.solver.getLineSearch()).getTolerances()
    load.value = 1e5
    with pytest.raises(duhem.WorkError, match="did not converge"):
        problem.solve(1.0)
    assert (search.getType(), search.getOrder(), search.getTolerances()) == ("bt", 2, tolerances)
    assert tolerances[-1] == 7


@pytest.mark.parametrize("steps", [2, 10])
def test_a_nearly_perfectly_plastic_cube_is_pulled_past_its_yield_stress(steps):
    problem, u, load = pulled_cube()
    for load.value in np.linspace(0, 275, steps + 1)[1:]:
        problem.solve(1.0)
    # Kirchhoff's stress is the nominal one times the stretch.
    stretch = 1 + u.x.array.max()
    stress = 275 * stretch
    assert np.log(stretch) == pytest.approx(stress / 200e3 + (stress - 250) / 500, rel=1e-3)
