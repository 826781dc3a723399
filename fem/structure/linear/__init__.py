"""The linear equations of a structure, and their solvers."""
