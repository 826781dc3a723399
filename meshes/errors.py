"""The error that this package raises."""


class MeshError(ValueError):
    """A mesh or microstructure is at fault. The message names the file, cause and mend."""
