"""What the finite-element jobs need. They import dolfinx only when they are called."""

from importlib.util import find_spec

from duhem.base.errors import InputError

_NEEDED = ("dolfinx", "dolfinx_mpc", "petsc4py", "mpi4py", "meshio")


def require_dolfinx(*also: str) -> None:
    """Raise an InputError that says what to install, unless the solvers can run."""
    if missing := [name for name in (*_NEEDED, *also) if find_spec(name) is None]:
        raise InputError(
            f"Finite-element jobs need {', '.join(missing)}, and dolfinx is not on PyPI. Install "
            "with `conda install -c conda-forge fenics-dolfinx=0.11 dolfinx_mpc=0.11 mpich "
            "petsc4py python-gmsh meshio`, or use ./run in a checkout of duhem."
        )
