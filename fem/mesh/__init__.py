"""From a mesh file to a mesh that can be solved: checks, groups and material axes."""
