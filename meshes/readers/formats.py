"""Reading a mesh in the format that its suffix names."""

from collections.abc import Callable
from pathlib import Path

from duhem.base.errors import InputError
from duhem.meshes.mesh import MeshFile
from duhem.meshes.readers.abaqus.inp import read_inp
from duhem.meshes.readers.exodus import read_exodus
from duhem.meshes.readers.gmsh.msh import read_msh
from duhem.meshes.readers.med import read_med
from duhem.meshes.readers.nastran import read_nastran
from duhem.meshes.readers.vtk.vtu import read_vtu
from duhem.meshes.readers.xdmf import read_xdmf

READERS: dict[str, Callable[[Path], MeshFile]] = {
    ".msh": read_msh,
    ".msh2": read_msh,
    ".msh4": read_msh,
    ".inp": read_inp,
    ".xdmf": read_xdmf,
    ".xmf": read_xdmf,
    ".vtu": read_vtu,
    **dict.fromkeys((".bdf", ".nas", ".fem", ".dat"), read_nastran),
    **dict.fromkeys((".med", ".mmed", ".rmed"), read_med),
    **dict.fromkeys((".exo", ".e", ".ex2", ".g"), read_exodus),
}


def usual_suffixes() -> list[str]:
    """The first suffix of each format."""
    first: dict[object, str] = {}
    for suffix, reader in READERS.items():
        first.setdefault(reader, suffix)
    return list(first.values())


def read_mesh(path: Path) -> MeshFile:
    if (reader := READERS.get(path.suffix.lower())) is None:
        raise InputError(
            f"{path}: the name of a mesh ends in one of {', '.join(READERS)}. Convert it, with "
            "gmsh or meshio."
        )
    return reader(path)
