"""Running gmsh so that it meshes alike for every user."""

from collections.abc import Iterator
from contextlib import contextmanager

import gmsh


@contextmanager
def gmsh_session() -> Iterator[None]:
    """A session that ignores the user's configuration files, and prints nothing."""
    gmsh.initialize(readConfigFiles=False, interruptible=False)
    try:
        gmsh.option.setNumber("General.Terminal", 0)
        yield
    finally:
        gmsh.finalize()
