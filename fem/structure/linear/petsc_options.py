"""Handing a case's `[solver] petsc` options to PETSc, which keeps them in one global table."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from petsc4py import PETSc

from duhem.base.errors import InputError

PREFIX = "duhem_"
_GMRES = {"ksp_gmres_restart": 300, "ksp_gmres_cgs_refinement_type": "refine_ifneeded"}
"""Near a bifurcation, GMRES stalls if it restarts soon or its vectors drift from orthogonal."""


def read_options(solver: PETSc.KSP) -> None:
    """Read the options, with `_GMRES` where the case has none."""
    database = PETSc.Options(PREFIX)
    added = {key: value for key, value in _GMRES.items() if key not in database}
    for key, value in added.items():
        database[key] = value
    solver.setFromOptions()
    for key in added:
        del database[key]


@contextmanager
def case_options(values: Mapping[str, object], source: str) -> Iterator[None]:
    """Hold a case's options in PETSc's global table, and refuse those that it does not take."""
    database = PETSc.Options(PREFIX)
    for key, value in values.items():
        database[key] = value
    try:
        yield
        if unused := [key for key in values if not PETSc.Options().used(PREFIX + key)]:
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
