"""Finite elements in dolfinx: the periodic RVE and the structural solver."""
