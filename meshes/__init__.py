"""Microstructure generators, mesh readers, and the example meshes and cases."""
