"""Helpers that several tests of the mesh readers use."""


def places(file):
    """The positions of the vertices of each group, by its name and dimension."""
    return {(g.name, g.dim): file.points[g.vertices] for g in file.groups}
