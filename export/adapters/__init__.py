"""Materials for solvers that are written in Python. Each imports its solver when it is called."""
