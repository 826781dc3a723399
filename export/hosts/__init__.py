"""Materials as source code for other solvers. docs/guide/umat.md is the guide."""
