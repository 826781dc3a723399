"""Numerical tools that the rest of fem shares: C kernels, shape functions, MPI and PETSc."""
