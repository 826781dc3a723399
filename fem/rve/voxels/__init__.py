"""A periodic cell of voxels, solved without a matrix."""
