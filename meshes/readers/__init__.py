"""Meshes and voxels from files. formats.py chooses the reader by the suffix."""
