"""Choosing the form of a model: its symmetry, its kind of flow and its size."""
