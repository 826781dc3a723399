"""Meshes and voxels from files. formats.py chooses a mesh's reader by the suffix.

A new mesh format is one module, whose reader takes a path and returns what `building.build_mesh`
makes of its nodes, elements and groups, and an entry in `formats.READERS`.
"""
