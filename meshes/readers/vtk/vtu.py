"""Reading VTK's unstructured grids.

They are read by hand, since meshio keeps only the last piece and skips the cells that it does not
know, and VTK's own package brings Qt and OpenGL with it.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from duhem.base.errors import InputError
from duhem.meshes.mesh import (
    POSITION_TOLERANCE,
    Block,
    Group,
    MeshFile,
    Numbers,
    components,
    labels,
)
from duhem.meshes.readers.array_groups import cell_groups, node_sets
from duhem.meshes.readers.building import Arrays, build_mesh, check_node_indices
from duhem.meshes.readers.corrupt import refuse_corrupt
from duhem.meshes.readers.vtk.cell_types import cell_blocks
from duhem.meshes.readers.vtk.xml_arrays import VtkFile

_GHOST, _HIDDEN = 1, 8 | 32
"""Bits of a cell's vtkGhostType."""


@dataclass(frozen=True)
class _Piece:
    points: NDArray[np.float64]
    ids: NDArray[Any] | None
    """(nodes,) their numbers in the whole mesh, if the file gives them."""
    node_arrays: Arrays
    blocks: list[tuple[Block, Arrays]]
    ghosts: list[Block]
    """Copies of the cells of other pieces."""


def read_vtu(path: Path) -> MeshFile:
    with refuse_corrupt(path, "VTU file", "Export it again, as an unstructured grid."):
        file = VtkFile(path)
        listed = file.root.findall("UnstructuredGrid/Piece")
        pieces = [_piece(path, file, each) for each in listed if int(each.attrib["NumberOfCells"])]
        if not pieces:
            raise InputError(f"{path}: it has no cells. Export a mesh, as an unstructured grid.")
        points = np.concatenate([piece.points for piece in pieces])
        starts = np.cumsum([len(piece.points) for piece in pieces])[:-1]
        numbers = np.split(_merged_nodes(path, pieces, points), starts)
        blocks: list[Block] = []
        ghosts: list[Block] = []
        groups: list[Group] = []
        fields: list[Arrays] = []
        for piece, nodes in zip(pieces, numbers, strict=True):
            groups += node_sets(piece.node_arrays, nodes)
            ghosts += [(cell_type, nodes[cells]) for cell_type, cells in piece.ghosts]
            for (cell_type, cells), arrays in piece.blocks:
                blocks.append((cell_type, nodes[cells]))
                fields.append(arrays)
                groups += cell_groups(blocks[-1], arrays)
        _refuse_partial_mesh(path, points, blocks, ghosts)
    names = [name for name in pieces[0].node_arrays if all(name in x.node_arrays for x in pieces)]
    on_nodes = {k: np.concatenate([x.node_arrays[k].ravel() for x in pieces]) for k in names}
    return build_mesh(path, points, blocks, groups, fields, on_nodes)


def _piece(path: Path, file: VtkFile, piece: Element) -> _Piece:
    nodes, count = (int(piece.attrib[key]) for key in ("NumberOfPoints", "NumberOfCells"))

    def arrays(tag: str, rows: int) -> dict[str, NDArray[Any]]:
        listed = piece.findall(f"{tag}/DataArray")
        numeric = (each for each in listed if each.get("type") not in ("String", "Bit"))
        return {each.get("Name", ""): file.values(each, rows) for each in numeric}

    (points,) = arrays("Points", nodes).values()
    parts = {each.get("Name"): each for each in piece.findall("Cells/DataArray")}
    types, offsets = (file.values(parts[n], count)[:, 0].astype(int) for n in ("types", "offsets"))
    # Some writers set NumberOfComponents to the nodes per cell, though the array is flat.
    parts["connectivity"].attrib.pop("NumberOfComponents", None)
    connectivity = file.values(parts["connectivity"], int(offsets[-1]))[:, 0].astype(np.int64)
    check_node_indices(path, connectivity, nodes)
    on_nodes, on_cells = arrays("PointData", nodes), arrays("CellData", count)
    flags = on_cells.get("vtkGhostType", np.zeros(count)).ravel().astype(int)
    if (flags & _HIDDEN).any():
        raise InputError(
            f"{path}: cell {(flags & _HIDDEN).argmax()} is marked as hidden. Remove the hidden "
            "cells if they are no part of the body, and the array vtkGhostType if they are."
        )
    is_ghost = (
        (flags & _GHOST) | on_cells.get("vtkGhostLevels", flags * 0).ravel().astype(int)
    ) > 0
    blocks: list[tuple[Block, Arrays]] = []
    ghosts: list[Block] = []
    version = float(file.root.get("version", "0.1"))
    for cell_type, cells, rows in cell_blocks(path, types, offsets, connectivity, version):
        own = ~is_ghost[rows]
        if own.any():
            blocks.append(((cell_type, cells[own]), {k: v[rows[own]] for k, v in on_cells.items()}))
        if not own.all():
            ghosts.append((cell_type, cells[~own]))
    named = [each.get("GlobalIds", "") for each in piece.findall("PointData")]
    ids = next((on_nodes[name].ravel() for name in named if name and name in on_nodes), None)
    return _Piece(points.astype(float), ids, on_nodes, blocks, ghosts)


def _merged_nodes(path: Path, pieces: list[_Piece], points: NDArray[np.float64]) -> Numbers:
    """(nodes,) the index of each node's first copy. Pieces repeat the nodes that they share.

    Two nodes of one piece stay apart, since they may be the two sides of a crack.
    """
    if len(pieces) == 1:
        return np.arange(len(points))
    owner = np.repeat(np.arange(len(pieces)), [len(piece.points) for piece in pieces])
    used, tolerance = (
        np.zeros(len(points), dtype=bool),
        POSITION_TOLERANCE * np.ptp(points, axis=0).max(),
    )
    for number, piece in enumerate(pieces):
        start = np.searchsorted(owner, number)
        for _, cells in [*(block for block, _ in piece.blocks), *piece.ghosts]:
            used[start + cells] = True
            sides = np.linalg.norm(np.diff(piece.points[cells], axis=1), axis=2)
            tolerance = min(tolerance, 1e-3 * sides[sides > 0].min(initial=np.inf))
    (nodes,) = np.nonzero(used)
    pairs = nodes[KDTree(points[nodes]).query_pairs(tolerance, output_type="ndarray")]
    pairs = pairs[owner[pairs[:, 0]] != owner[pairs[:, 1]]]
    if len(given := [piece.ids for piece in pieces if piece.ids is not None]) == len(pieces):
        pairs = pairs[np.equal(*np.concatenate(given)[pairs.T])]
    same = components(pairs, len(points))
    _, first, count = np.unique(same * len(pieces) + owner, return_index=True, return_counts=True)
    if (count > 1).any():
        raise InputError(
            f"{path}: a piece has two nodes at {points[first[count.argmax()]].tolist()}, where it "
            "meets another, so it is open which are joined. Save the mesh in one piece, or with "
            "GlobalIds."
        )
    return np.asarray(np.unique(same, return_index=True)[1][same])


def _refuse_partial_mesh(
    path: Path, points: NDArray[np.float64], blocks: list[Block], ghosts: list[Block]
) -> None:
    """Each ghost cell must be a copy of a cell that the file has."""
    for cell_type in dict(ghosts):
        own, copies = ([cells for k, cells in each if k == cell_type] for each in (blocks, ghosts))
        every, count = np.concatenate([*own, *copies]), sum(map(len, own))
        numbers = labels(every)
        if (lone := ~np.isin(numbers[count:], numbers[:count])).any():
            raise InputError(
                f"{path}: the cell at {points[every[count:][lone][0]].mean(axis=0).tolist()} is a "
                "ghost of one that the file lacks, so this is only a part of a mesh. Save the "
                "whole mesh in one file."
            )
