"""The linear equations of a meshed body, and their solvers."""
