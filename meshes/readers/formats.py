"""Reading a mesh in the format that its suffix names."""

from pathlib import Path

from duhem.base.errors import InputError
from duhem.meshes.mesh import MeshFile
from duhem.meshes.readers.abaqus.inp import read_inp
from duhem.meshes.readers.gmsh.msh import read_msh
from duhem.meshes.readers.vtk.vtu import read_vtu
from duhem.meshes.readers.xdmf import read_xdmf

READERS = {
    ".msh": read_msh,
    ".inp": read_inp,
    ".xdmf": read_xdmf,
    ".xmf": read_xdmf,
    ".vtu": read_vtu,
}


def read_mesh(path: Path) -> MeshFile:
    if (reader := READERS.get(path.suffix.lower())) is None:
        raise InputError(
            f"{path}: the name of a mesh ends in one of {', '.join(READERS)}. Convert it, with "
            "gmsh or meshio."
        )
    return reader(path)
