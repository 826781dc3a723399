"""A periodic cell on a mesh."""
