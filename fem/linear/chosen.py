"""The solver that a case chooses through `[solver] petsc`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from petsc4py import PETSc

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.fem.core.krylov import LONG_GMRES, MAX_ITERATIONS, default_options
from duhem.fem.linear.assembled import Assembled, mumps_options
from duhem.fem.linear.stiffness import Stiffness

_PREFIX = "duhem_"


class ChosenSolver:
    """PETSc's own, with these options on top of the method's. It reuses nothing. Collective."""

    def __init__(self, of: Stiffness, method: str, options: Mapping[str, Any], source: str) -> None:
        self._of, self._options, self._source = of, options, f"{source}, [solver]"
        self.method, self.iterations, self._version = method, 0, -1
        self._whole = Assembled(of, symmetric_part=False)
        # Only a preconditioner of the case's own can take an unsymmetric matrix.
        self._part = self._whole if of.symmetric or "pc_type" in options else Assembled(of)
        self._solver: PETSc.KSP | None = None

    def solve(self, load: Array, accuracy: float) -> Array | None:
        """As in `LinearSolver`."""
        options, whole, first = self._options, self._whole, self._solver is None
        if self._version != self._of.version:
            for each in dict.fromkeys([whole, self._part]):
                each.update()
            self._version = self._of.version
        # The levels of multigrid read their options only when they are first used.
        usual = default_options(_PREFIX, {**LONG_GMRES, **mumps_options(self._of.comm)})
        with _held(options if first else {}, self._source), usual:
            solver = self._solver = self._solver or self._start()
            most = options.get("ksp_max_it", MAX_ITERATIONS)
            solver.setTolerances(options.get("ksp_rtol", accuracy), 0, 1e20, most)
            whole.load.array[:] = load
            solver.solve(whole.load, whole.solution)
        self.iterations += solver.getIterationNumber()
        solution = np.array(whole.solution.array_r)
        solved = solver.getConvergedReason() > 0 and np.isfinite(solution).all()
        if all(self._of.comm.allgather(solved)):
            return solution
        # PETSc remembers most failures of a factorisation, and would fail the retry too.
        solver.destroy()
        self._solver = None
        return None

    def close(self) -> None:
        if self._solver is not None:
            self._solver.destroy()
        for each in dict.fromkeys([self._whole, self._part]):
            each.close()

    def _start(self) -> PETSc.KSP:
        solver = self._part.solver(self.method, _PREFIX)
        solver.setOperators(self._whole.matrix, self._part.matrix)
        # Not conjugate gradients: an unstable equilibrium must be found before it can be left.
        solver.setType("gmres")
        solver.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)
        solver.setFromOptions()
        return solver


@contextmanager
def _held(values: Mapping[str, object], source: str) -> Iterator[None]:
    """Hold a case's options in PETSc's global table, and refuse those that it does not take."""
    database = PETSc.Options(_PREFIX)
    for key, value in values.items():
        database[key] = value
    try:
        yield
        if unused := [key for key in values if not PETSc.Options().used(_PREFIX + key)]:
            raise InputError(
                f"{source}: this PETSc solver has no option '{unused[0]}'. Check it, or remove it."
            )
    except PETSc.Error as error:
        if not values:
            raise
        cause = str(error).strip().splitlines()[-1]
        raise InputError(f"{source}: PETSc refuses these options ({cause}). Check them.") from None
    finally:
        for key in values:
            del database[key]
