"""Pores: the cells of a `void` phase are left out, and so is any solid that floats in one."""

from dataclasses import replace

import numpy as np

from duhem.base.arrays import Flags, Indices
from duhem.base.errors import InputError
from duhem.fem.rve.meshed.periodic_mesh import PeriodicMesh
from duhem.meshes.mesh import components
from duhem.meshes.voxels import Grid

VOID = -1
"""The phase of a voxel that carries nothing."""


def without_voids(cell: Grid | PeriodicMesh, solid: Flags, source: str) -> Grid | PeriodicMesh:
    """`solid` marks the phases that are not void. The result numbers those alone."""
    if solid.all():
        return cell
    if not solid.any():
        raise InputError(f"{source}: every phase of the cell is void. Give one a material.")
    phases = np.where(solid, np.cumsum(solid) - 1, VOID)[cell.phases]
    if isinstance(cell, Grid):
        return replace(cell, phases=np.where(_carrying(phases != VOID, source), phases, VOID))
    return solid_part(replace(cell, phases=phases), source)


def solid_part(mesh: PeriodicMesh, source: str) -> PeriodicMesh:
    """The nodes all stay in the file."""
    kept = mesh.phases != VOID
    if kept.all():
        return mesh
    cells = mesh.file.cells[kept]
    used, images = np.unique(mesh.images[cells], return_inverse=True)
    if components(images, len(used)).any():
        raise _in_pieces(source)
    numbers = np.zeros_like(mesh.images)
    numbers[cells] = images
    rotations = None if mesh.rotations is None else mesh.rotations[kept]
    file = replace(mesh.file, cells=cells)
    return PeriodicMesh(file, mesh.phases[kept], numbers, mesh.sides, rotations)


def _carrying(solid: Flags, source: str) -> Flags:
    """The largest piece. Voxels that share only an edge or a corner would be a hinge."""
    numbers = np.arange(solid.size).reshape(solid.shape)
    links = [
        np.column_stack([numbers[both], np.roll(numbers, 1, axis)[both]])
        for axis in range(3)
        for both in [solid & np.roll(solid, 1, axis)]
    ]
    piece = components(np.vstack(links), solid.size).reshape(solid.shape)
    largest = piece == np.bincount(piece[solid]).argmax()
    others = solid & ~largest
    # Another piece may carry load only if it runs through the cell.
    for axis, planes in enumerate(np.nonzero(others)):
        if solid.shape[axis] > 1 and _most_planes(piece[others], planes) == solid.shape[axis]:
            raise _in_pieces(source)
    return np.asarray(largest)


def _most_planes(pieces: Indices, planes: Indices) -> int:
    return int(np.bincount(np.unique([pieces, planes], axis=1)[0]).max(initial=0))


def _in_pieces(source: str) -> InputError:
    return InputError(
        f"{source}: the void cuts the cell into separate pieces, which could drift apart. Is the "
        "right phase void? If so, give it a soft elastic law instead."
    )
