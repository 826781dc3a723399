"""Reading gmsh's .msh files, versions 2.2 and 4.1, as text or binary."""

from dataclasses import replace
from pathlib import Path

import meshio

from duhem.meshes.mesh import GRAIN_AXES, MeshFile
from duhem.meshes.readers.building import build_mesh, fields_by_block
from duhem.meshes.readers.corrupt import refuse_corrupt
from duhem.meshes.readers.gmsh import neper
from duhem.meshes.readers.gmsh.connectivity import (
    check_node_numbers,
    element_numbers,
    in_vtk_order,
    node_numbers,
    read_with_meshio,
)
from duhem.meshes.readers.gmsh.physical_groups import physical_groups
from duhem.meshes.readers.gmsh.syntax import MshFile
from duhem.meshes.readers.gmsh.views import views_on


def read_msh(path: Path) -> MeshFile:
    advice = "Save it again from gmsh, in one of these versions."
    with refuse_corrupt(path, "gmsh mesh of version 2.2 or 4.1", advice, meshio.ReadError):
        file = MshFile(path.read_bytes())
        raw = read_with_meshio(file)
        blocks = [(block.type, block.data) for block in raw.cells]
        if not any(len(cells) for _, cells in blocks):
            return build_mesh(path, raw.points, [], [])
        check_node_numbers(path, file, len(raw.points))
        numbers = element_numbers(file, blocks)
        blocks = [*map(in_vtk_order, blocks)]
        # In Neper's meshes, the physical group of a cell is its grain.
        groups, grains = physical_groups(file, raw)
        fields, axes_fault = views_on("ElementData", file, numbers), ""
        on_nodes = views_on("NodeData", file, node_numbers(file)) if file.bodies("NodeData") else {}
        groups += neper.phase_groups(file, blocks, grains)
        groups += neper.node_sets(file)
        if neper.has_orientations(file):
            fields[GRAIN_AXES], axes_fault = neper.orientations(path, file, blocks, grains, numbers)
    mesh = build_mesh(path, raw.points, blocks, groups, fields_by_block(fields, blocks), on_nodes)
    return replace(mesh, axes_fault=axes_fault)
