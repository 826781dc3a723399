"""The linear equations of a structure."""

import numpy as np
from dolfinx import fem
from petsc4py import PETSc

from duhem.base.arrays import Array, Indices
from duhem.fem.core.kernels import Compiler
from duhem.fem.structure.linear.matrices import Matrices
from duhem.fem.structure.linear.options import Solver
from duhem.fem.structure.linear.solvers import LinearSolver, Plan


class LinearSystem:
    """Vectors are this rank's own entries. Every method is collective, `close` included."""

    def __init__(
        self,
        space: fem.FunctionSpace,
        fixed: Indices,
        symmetric: bool,
        settings: Solver,
        source: str,
        compiler: Compiler,
        ties: PETSc.Mat | None = None,
    ) -> None:
        """`fixed` and `ties` are as for `Matrices`."""
        self._fixed, dim = fixed, space.dofmap.index_map_bs
        plan = Plan.of(space.mesh.comm, dim * space.dofmap.index_map.size_global, dim, settings)
        blocked = plan.method == "multigrid" and symmetric and not settings.petsc and ties is None
        self.matrices = Matrices(space, fixed, symmetric, blocked, compiler, ties)
        self._solution, self._load = self.matrices.full.createVecs()
        self.solver = self._stability_solver = LinearSolver(
            self.matrices, plan, settings.petsc, source
        )
        if settings.petsc:
            # A preconditioner that the case chose may not reveal an indefinite matrix.
            self._stability_solver = LinearSolver(self.matrices, plan, {}, source)

    def multiply(self, x: Array) -> Array:
        """The full matrix times a vector. Call it before `Matrices.apply_supports`."""
        self._solution.array[:] = x
        self.matrices.full.mult(self._solution, self._load)
        return np.array(self._load.array_r)

    def is_positive_definite(self, noise: Array) -> bool:
        """Whether the supported matrix is positive definite. `noise` is a random load."""
        self._load.array[:] = noise
        return self._stability_solver.is_positive_definite(self._load, self._solution)

    def solve(self, load: Array, accuracy: float) -> Array | None:
        """Solve with the supported matrix, or return None if the solver fails.

        The solution is zero at the prescribed entries. Its residual is at most `accuracy` times the
        load.
        """
        self._load.array[:] = load
        self._load.array[self._fixed] = 0
        if not self.solver.solve(self._load, self._solution, accuracy):
            return None
        self._solution.array[self._fixed] = 0
        return np.array(self._solution.array_r)

    def close(self) -> None:
        for each in (self.solver, self._stability_solver, self.matrices):
            each.close()
        self._solution.destroy()
        self._load.destroy()
