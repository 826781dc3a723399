"""A picture of a microstructure: three faces of its voxels, or the surface of its mesh."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from duhem.base.arrays import Array, Indices
from duhem.meshes.mesh import FACETS, MeshFile, labels, shape_of
from duhem.meshes.voxels import Grid

_VIEW = np.array([[-0.6, 0.8, 0], [-0.38, -0.285, 0.88], [0.704, 0.528, 0.475]])
"""The directions of right, of up, and of the eye."""
_MOST_NAMES = 10


def cell_figure(
    cell: Grid | MeshFile, phases: Indices, fractions: dict[str, float], turns: Array | None
) -> Figure:
    """`phases` are positions in `fractions`, or negative in a void. `turns` shade the grains."""
    corners, cells = _voxel_faces(cell) if isinstance(cell, Grid) else _mesh_faces(cell)
    plane = isinstance(cell, MeshFile) and cell.dim == 2
    seen = corners @ (np.eye(3) if plane else _VIEW).T
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    light = 0.6 + 0.4 * np.abs(normals @ [0.5, 0.2, 0.84]) / np.linalg.norm(normals, axis=1)
    own, palette = phases.ravel()[cells], colormaps["tab10"](np.arange(len(fractions)) % 10)[:, :3]
    colours = np.where(own[:, None] < 0, 1.0, palette[own])
    if turns is not None:
        grains = (
            cells
            if not isinstance(cell, Grid) or cell.grains is None
            else cell.grains.ravel()[cells]
        )
        colours = (colours + np.abs(turns[grains, 2])) / 2
    order, figure = np.argsort(seen[..., 2].mean(axis=1)), Figure(figsize=(6, 4.6))
    axes, shaded = figure.add_axes((0.02, 0.02, 0.7, 0.96)), (colours * light[:, None])[order]
    polygons: Any = seen[order, :, :2]
    axes.add_collection(PolyCollection(polygons, facecolors=shaded, antialiased=False))
    axes.autoscale()
    axes.set_aspect("equal")
    axes.set_axis_off()
    keys = [Patch(color=x) for x in palette[:_MOST_NAMES]]
    names = [f"{name}: {share:.1%}".replace("$", r"\$") for name, share in fractions.items()]
    title = "phase" if plane else "phase (z is up, y right)"
    figure.legend(keys, names[:_MOST_NAMES], loc="center right", title=title, frameon=False)
    return figure


def _voxel_faces(grid: Grid) -> tuple[Array, Indices]:
    """(faces, 4, 3) those on the far side along each axis, and the voxel of each."""
    shape, corners, cells = grid.phases.shape, [], []
    for axis in range(3):
        ranges: Sequence[Any] = [range(n) if i != axis else [n - 1] for i, n in enumerate(shape)]
        places = np.stack(np.meshgrid(*ranges), axis=-1).reshape(-1, 3)
        square = np.insert([[0, 0], [1, 0], [1, 1], [0, 1]], axis, 1, axis=1)
        corners.append((places[:, None] + square) * grid.spacing)
        cells.append(np.ravel_multi_index(tuple(places.T), shape))
    return np.concatenate(corners), np.concatenate(cells)


def _mesh_faces(mesh: MeshFile) -> tuple[Array, Indices]:
    if mesh.dim == 2:
        return mesh.points[mesh.vertices], np.arange(len(mesh.cells))
    rings = np.array(FACETS[shape_of(mesh.cell_type)])
    faces = mesh.cells[:, rings].reshape(-1, rings.shape[1])
    numbers = labels(faces)
    (outer,) = np.nonzero(np.bincount(numbers)[numbers] == 1)
    return mesh.points[faces[outer]], outer // len(rings)
