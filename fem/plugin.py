"""Any duhem material in a UFL form of your own. docs/guide/dolfinx.md is the guide."""

# mypy: allow-untyped-calls

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import ufl
from dolfinx import fem
from dolfinx.fem.petsc import NonlinearProblem, assign
from numpy.typing import ArrayLike
from petsc4py import PETSc

from duhem.base.arrays import Array
from duhem.base.errors import InputError, WorkError
from duhem.fem.core.krylov import default_options
from duhem.fem.elements.batches import Region
from duhem.fem.elements.quadrature import QuadratureMaterial
from duhem.fem.stepping.localisation import Localisation, require_unique

__all__ = ["MaterialProblem", "QuadratureMaterial", "Region", "evaluator", "jacobian"]

_PREFIX = "duhem_form_"
_OPTIONS = {
    "snes_rtol": 1e-9,
    "snes_stol": 1e-10,
    "snes_max_it": 30,
    "ksp_type": "preonly",
    "pc_type": "lu",
    "pc_factor_mat_solver_type": "mumps",
}
_SURER_SEARCH = "bisection"
"""The usual line search wants the residual to fall, and can stall at a yield point or where a part
turns. This one seeks the least energy, and takes several times the updates."""
_REASONS = {v: k for k, v in vars(PETSc.SNES.ConvergedReason).items() if k.startswith("DIVERGED")}


def evaluator(points: QuadratureMaterial, F: Any) -> Callable[[], Array]:
    """A function that gives the present values of the UFL expression F, for `points.update`."""
    if F.ufl_shape != (3, 3):
        raise InputError(
            f"F must be 3 × 3, and its shape is {F.ufl_shape}. In a plane, add F33 with "
            "ufl.as_matrix: 1 for plane strain, or the hoop stretch."
        )
    expression = fem.Expression(F, points.points, points.comm)
    cells = np.arange(points.cells, dtype=np.int32)
    return lambda: np.asarray(expression.eval(points.mesh, cells)).reshape(-1, 3, 3)


def jacobian(points: QuadratureMaterial, F: Any, residual: Any, u: fem.Function) -> Any:
    """The derivative of a form by u, with that of `points.stress` through F."""
    du, (i, J, k, L) = ufl.TrialFunction(u.function_space), ufl.indices(4)
    dF = ufl.algorithms.expand_derivatives(ufl.derivative(F, u, du))
    dP = ufl.as_tensor(points.tangent[i, J, k, L] * dF[k, L], (i, J))
    return ufl.derivative(residual, u, du) + ufl.derivative(residual, points.stress, dP)


class MaterialProblem:
    """residual = 0, for a form that holds `points.stress`. Every method is collective."""

    def __init__(
        self,
        points: QuadratureMaterial,
        F: Any,
        residual: Any,
        u: fem.Function,
        bcs: Sequence[fem.DirichletBC] = (),
        petsc_options: Mapping[str, Any] | None = None,
        localisation: Localisation = "stop",
    ) -> None:
        """F is a 3 × 3 expression of u. `petsc_options` override Newton's method with MUMPS."""
        self._points, self._u, self._F = points, u, evaluator(points, F)
        self._watched = localisation == "stop"
        self._problem = NonlinearProblem(
            residual,
            u,
            bcs=list(bcs),
            J=jacobian(points, F, residual, u),
            petsc_options_prefix=_PREFIX,
        )
        self.solver: PETSc.SNES = self._problem.solver
        # dolfinx would leave them in PETSc's global table, for the next problem to find.
        self._options = partial(default_options, _PREFIX, _OPTIONS | dict(petsc_options or {}))
        with self._options():
            self.solver.setFromOptions()

    def solve(self, dt: float, temperature: ArrayLike | None = None) -> int:
        """Take a step of duration dt, commit it, and return the number of iterations.

        A `temperature` holds from the end of this step on: one number, or one for each point.

        Raises WorkError if it fails, with u and the state as they were, to try a shorter one.
        It does so too where a material softens, unless `localisation` is "continue".
        """
        points, u, before = self._points, self._u, self._u.x.array.copy()
        if temperature is not None:
            points.temperature = temperature
        vector, assembly = self.solver.getFunction()
        assemble, args, kwargs = assembly
        norms = []

        def residual(snes: PETSc.SNES, x: PETSc.Vec, forces: PETSc.Vec) -> None:
            x.ghostUpdate(PETSc.InsertMode.INSERT, PETSc.ScatterMode.FORWARD)
            assign(x, u)
            if points.update(self._F(), dt):
                assemble(snes, x, forces, *args, **kwargs)
                norms.append(forces.norm())
            else:
                forces.set(np.inf)  # The line search then shortens its step.

        self.solver.setFunction(residual, vector)
        try:
            with self._options():
                self._problem.solve()
                if self.solver.getConvergedReason() <= 0:
                    u.x.array[:] = before
                    self._search_surely()
        finally:
            self.solver.setFunction(assemble, vector, args, kwargs)
        if (reason := self.solver.getConvergedReason()) <= 0 or not points.update(self._F(), dt):
            u.x.array[:] = before
            cause = _REASONS.get(reason, "a material update failed")
            raise WorkError(f"The step did not converge ({cause}). Try a shorter one.")
        earlier = points.committed
        points.commit()
        try:
            require_unique(self._watched * points.largest_strength_loss())
        except WorkError:
            u.x.array[:], points.committed = before, earlier
            raise
        # A step that holds the load starts from a residual that is only rounding.
        self.solver.atol = max(self.solver.atol, self.solver.rtol * norms[0])
        return int(self.solver.getIterationNumber())

    def _search_surely(self) -> None:
        """Solve with the surer line search. A change of type resets the usual one's settings."""
        search = self.solver.getLineSearch()
        kind, order, tolerances = search.getType(), search.getOrder(), search.getTolerances()
        search.setType(_SURER_SEARCH)
        try:
            self._problem.solve()
        finally:
            search.setType(kind)
            search.setFromOptions()
            search.setOrder(order)
            search.setTolerances(*tolerances)
