"""Making a `MeshFile` of the elements and groups that a reader has found."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from meshio._mesh import topological_dimension
from numpy.typing import NDArray

from duhem.base.arrays import distinct
from duhem.base.errors import InputError
from duhem.meshes.mesh import (
    CELL_TYPES,
    FACETS,
    Block,
    Group,
    MeshFile,
    Numbers,
    components,
    in_group,
    labels,
    node_count,
    shape_of,
    split_by_block,
)
from duhem.meshes.readers.splitting import Splitting, needs_splitting, right_handed

# meshio 5.3 reads these two types, and then fails to find their dimension.
topological_dimension.update(wedge15=3, pyramid13=3)

Arrays = Mapping[str, NDArray[Any]]
"""Arrays by name, each with a row for every cell or for every node."""

_SERENDIPITY = {
    "quad8": ("quad9", [range(8)]),
    "hexahedron20": (
        "hexahedron27",
        [
            (0, 3, 7, 4, 11, 19, 15, 16),
            (1, 2, 6, 5, 9, 18, 13, 17),
            (0, 1, 5, 4, 8, 17, 12, 16),
            (3, 2, 6, 7, 10, 18, 14, 19),
            (0, 1, 2, 3, 8, 9, 10, 11),
            (4, 5, 6, 7, 12, 13, 14, 15),
        ],
    ),
}
"""For each serendipity type: the Lagrange type, and each face's corner and mid-side nodes."""
_KNOWN = (*CELL_TYPES, *_SERENDIPITY, "pyramid", "pyramid13", "wedge", "wedge15", "wedge18")


def build_mesh(
    path: Path,
    points: NDArray[Any],
    blocks: Sequence[Block],
    groups: Iterable[Group],
    fields: Sequence[Arrays] = (),
    on_nodes: Arrays | None = None,
) -> MeshFile:
    """The mesh of the blocks that have the highest dimension. Groups of one name are merged.

    Cells that are not all of one type that a `MeshFile` may have are split into simplices.

    `fields` gives the arrays on the cells of each block, and `on_nodes` those on the points.
    """
    listed = [(x, y) for x, y in zip(blocks, fields or repeat({}), strict=False) if len(x[1])]
    dim = max((shape_of(cell_type)[0] for (cell_type, _), _ in listed), default=0)
    if dim < 2:
        raise InputError(
            f"{path}: it has no cells. Mesh the volumes or surfaces and, in gmsh, put them in "
            "physical groups."
        )
    for (name, each), _ in listed:
        if shape_of(name)[0] == dim and (name not in _KNOWN or each.shape[1] != node_count(name)):
            raise InputError(
                f"{path}: its cells are {name}. Mesh it with linear or quadratic triangles, "
                "quadrilaterals, tetrahedra, pyramids, wedges or hexahedra."
            )
        check_node_indices(path, each, len(points))
    blocks = [block for block, _ in listed if shape_of(block[0])[0] < dim]
    arrays = [each for each in listed if shape_of(each[0][0])[0] == dim]
    on_nodes = {k: v.ravel() for k, v in (on_nodes or {}).items() if v.size == len(points)}
    origins = None
    if needs_splitting([block for block, _ in arrays]):
        arrays = [(right_handed(x, points) if "wedge" in x[0] else x, y) for x, y in arrays]
        splitting = Splitting(path, points, [block for block, _ in arrays])
        arrays, origins = _split(splitting, arrays)
        blocks, groups = [*map(splitting.faces, blocks)], map(splitting.group, groups)
        points = splitting.extended(points)
        on_nodes = {name: splitting.extended(values) for name, values in on_nodes.items()}
    cell_type = arrays[0][0][0]
    cells = np.concatenate([each for (_, each), _ in arrays]).astype(np.int64)
    # Some formats repeat a cell for each group that it is in.
    _, firsts, same = np.unique(labels(cells), return_index=True, return_inverse=True)
    vectors = _cell_fields(arrays, np.argsort(np.argsort(firsts))[same])
    cells = cells[firsts := np.sort(firsts)]
    parents = None if origins is None else np.unique(origins[firsts], return_inverse=True)[1]
    groups = list(groups)
    if stray := _find_shell_or_bar(blocks, groups, cells, cell_type, len(points)):
        raise InputError(
            f"{path}: the {stray[0]} at {points[stray[1]].mean(axis=0).tolist()} is joined to the "
            "cells but is no face or edge of them. It stands for shells, beams or trusses, which "
            "would carry no load. Mesh that part as the rest is, or remove it."
        )
    used = distinct(cells)
    scalars = {name: values[used].astype(float) for name, values in on_nodes.items()}
    renumber = np.full(len(points) + 1, -1)
    renumber[used] = np.arange(len(used))
    points = np.pad(np.array(points[used], dtype=float), [(0, 0), (0, 3 - points.shape[1])])
    if (bad := ~np.isfinite(points).all(axis=1)).any():
        raise InputError(f"{path}: a node lies at {points[bad][0].tolist()}. Make it finite.")
    cells = renumber[cells]

    # A face of another shape, such as a triangle among hexahedra, cannot belong to these cells.
    widths = (1, 2, 3 if cell_type.startswith("t") else 4, shape_of(cell_type)[1])
    parts: dict[tuple[int, str, int | None, bool], list[Numbers]] = {}
    for group in groups:
        own = parts.setdefault((group.dim, group.name, group.number, group.node_set), [])
        fits = group.vertices.shape[1] == widths[group.dim]
        own.append(group.vertices if fits else np.empty((0, widths[group.dim]), dtype=np.int64))
    joined = [
        Group(name, number, d, renumber[np.concatenate(own)], nodes)
        for (d, name, number, nodes), own in parts.items()
    ]
    mesh = MeshFile(path, points, cell_type, dim, cells, joined, vectors, sources=[path])
    mesh = replace(mesh, node_fields=scalars, parents=parents)
    return _with_centre_nodes(mesh) if cell_type in _SERENDIPITY else mesh


def _split(
    splitting: Splitting, arrays: list[tuple[Block, Arrays]]
) -> tuple[list[tuple[Block, Arrays]], Numbers]:
    """The blocks as simplices, and the position of the cell that each of those is part of."""
    found: list[tuple[Block, Arrays]] = []
    origins, first = [], 0
    for block, values in arrays:
        simplices, rows = splitting.cells(block)
        found.append((simplices, {name: each[rows] for name, each in values.items()}))
        origins.append(first + rows)
        first += len(block[1])
    return found, np.concatenate(origins)


def check_node_indices(path: Path, nodes: NDArray[np.integer[Any]], count: int) -> None:
    if nodes.size and (nodes.min() < 0 or nodes.max() >= count):
        raise InputError(f"{path}: a cell uses a node that is not listed. Export the mesh again.")


def fields_by_block(arrays: Arrays, blocks: Sequence[Block]) -> list[Arrays]:
    """Each block's part of arrays that have a row for every element of the blocks."""
    parts = {name: split_by_block(values, blocks) for name, values in arrays.items()}
    return [{name: parts[name][index] for name in parts} for index in range(len(blocks))]


def _find_shell_or_bar(
    blocks: Sequence[Block], groups: list[Group], cells: Numbers, cell_type: str, nodes: int
) -> tuple[str, Numbers] | None:
    """The shape and nodes of an element that is joined to the cells but is no face or edge.

    Lines that are in no group and meet the cells at only one node are construction lines of the
    geometry, and do not count.
    """
    dim, used = shape_of(cell_type)[0], np.bincount(cells.ravel(), minlength=nodes) > 0
    facets = np.array(FACETS[shape_of(cell_type)])
    edges = np.stack([facets, np.roll(facets, 1, axis=1)], axis=2).reshape(-1, 2)
    for name, shape in ("triangle", (2, 3)), ("quadrilateral", (2, 4)), ("line", (1, 2)):
        own = [each[:, : shape[1]] for other, each in blocks if shape_of(other) == shape]
        if shape[0] == dim or not own:
            continue
        elements = np.concatenate(own).astype(np.int64)
        near = cells[np.isin(cells, elements).sum(axis=1) >= shape[1]]
        entities = near[:, facets if shape[0] == 2 else edges]
        listed = Group("", None, shape[0], entities.reshape(-1, entities.shape[2]))
        elements = elements[~in_group(elements, listed)]
        component = components(elements, nodes)
        shared_nodes = np.bincount(component, used)[component[elements[:, 0]]]
        is_structural = (shared_nodes > 1) | (shape[0] == 2)
        for group in groups:
            if group.dim == shape[0] and len(elements):
                is_structural |= in_group(elements, group)
        if (found := is_structural & (shared_nodes > 0)).any():
            return name, elements[found][0]
    return None


def _cell_fields(
    blocks: list[tuple[Block, Arrays]], numbers: Numbers
) -> dict[str, NDArray[np.float64]]:
    """The blocks' arrays that have several components. `numbers` gives the cell of each row."""
    vectors: dict[str, NDArray[np.float64]] = {}
    start = 0
    for (_, cells), arrays in blocks:
        for name, values in arrays.items():
            if values.size > len(cells):
                rows = values.reshape(len(cells), -1)
                if name not in vectors:
                    vectors[name] = np.full((numbers.max() + 1, rows.shape[1]), np.nan)
                given = ~np.isnan(rows).all(axis=1)
                vectors[name][numbers[start : start + len(cells)][given]] = rows[given]
        start += len(cells)
    return vectors


def _with_centre_nodes(mesh: MeshFile) -> MeshFile:
    """Serendipity cells as Lagrange cells of the same shape, with face and body centres added."""
    cell_type, face_nodes = _SERENDIPITY[mesh.cell_type]
    faces = mesh.cells[:, np.array(face_nodes)].reshape(-1, 8)
    _, first, which = np.unique(labels(faces[:, :4]), return_index=True, return_inverse=True)
    # The weights are the serendipity shape functions at the centre.
    added = [(faces[first], np.repeat([-0.25, 0.5], 4))]
    columns = [mesh.cells, len(mesh.points) + which.reshape(len(mesh.cells), -1)]
    if mesh.dim == 3:
        added.append((mesh.cells, np.repeat([-0.25, 0.25], [8, 12])))
        columns.append(len(mesh.points) + len(first) + np.arange(len(mesh.cells))[:, None])

    def with_new_nodes(group: Group) -> Group:
        inside = np.concatenate([np.isin(nodes, group.vertices).all(axis=1) for nodes, _ in added])
        more = len(mesh.points) + np.argwhere(inside)
        return replace(group, vertices=np.concatenate([group.vertices, more]))

    def extended(values: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.concatenate(
            [values, *(np.tensordot(values[nodes], x, (1, 0)) for nodes, x in added)]
        )

    points, scalars = extended(mesh.points), {k: extended(v) for k, v in mesh.node_fields.items()}
    groups = [with_new_nodes(group) if group.node_set else group for group in mesh.groups]
    return replace(
        mesh,
        points=points,
        cell_type=cell_type,
        cells=np.hstack(columns),
        groups=groups,
        node_fields=scalars,
    )
