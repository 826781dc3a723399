"""Microstructures as files of voxels. Each format has a function from a path to a `Scan`."""
