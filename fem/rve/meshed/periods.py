"""The pairs of nodes that a periodic mesh has in common with its copies."""

import numpy as np
from scipy.spatial import KDTree

from duhem.base.arrays import Array, Indices
from duhem.base.errors import InputError
from duhem.fem.mesh.cell_search import outward_normals
from duhem.fem.mesh.geometry import facet_vertices, point_text
from duhem.meshes.mesh import FACETS, POSITION_TOLERANCE, MeshFile, components, labels, shape_of

_MEND = "Mesh opposite faces alike, with gmsh's setPeriodic."


def periods(file: MeshFile) -> tuple[Array, Indices]:
    """(dim,) the periods along the axes, and (pairs, 2) nodes that are images of each other."""
    points = file.points[:, : file.dim]
    try:
        return np.ptp(points, axis=0), np.hstack([_pairs(file, x) for x in range(file.dim)]).T
    except InputError:
        if (found := _without_flat_faces(file)) is None:
            raise
    return found


def _without_flat_faces(file: MeshFile) -> tuple[Array, Indices] | None:
    """Those of a mesh that fills space with its copies, as Neper's whole grains do."""
    points, rings = file.points[:, : file.dim], np.array(FACETS[shape_of(file.cell_type)])
    facets = file.cells[:, rings].reshape(-1, rings.shape[1])
    numbers, close = labels(facets), POSITION_TOLERANCE * np.ptp(points, axis=0).max()
    outer = facets[is_outer := np.bincount(numbers)[numbers] == 1]
    normals = outward_normals(points[file.vertices]).reshape(-1, file.dim)
    centres, sides = points[outer].mean(axis=1), np.zeros(file.dim)
    for axis in range(file.dim):
        # The period is the commonest distance between facets that lie back to back along it.
        in_line = KDTree(np.delete(centres, axis, 1)).query_pairs(close, output_type="ndarray")
        in_line = in_line[np.einsum("ni,ni->n", *normals[is_outer][in_line.T]) < -0.99]
        gaps = np.sort(np.abs(np.subtract(*centres[in_line.T, axis])))
        if not len(gaps := gaps[gaps > np.ptp(points[:, axis]) / 4]):
            return None
        reach = np.searchsorted(gaps, gaps + 2 * close)
        first = np.argmax(reach - np.arange(len(gaps)))
        sides[axis] = np.median(gaps[first : reach[first]])
    # A tiny negative number has the period itself as its remainder.
    wrapped = points % sides % sides
    pairs = KDTree(wrapped, boxsize=sides).query_pairs(2 * close, output_type="ndarray")
    images = components(pairs, len(points))
    places = KDTree(centres % sides % sides, boxsize=sides)
    twins = places.query_pairs(2 * close, output_type="ndarray")
    alike = np.equal(*np.sort(images[outer[twins.T]])).all()
    return (
        (sides, pairs)
        if alike and np.array_equal(np.sort(twins, None), range(len(outer)))
        else None
    )


def _pairs(file: MeshFile, axis: int) -> Indices:
    """(2, n) the nodes of the far face along an axis, and their images on the near one."""
    points, name = file.points[:, : file.dim], "xyz"[axis]
    ends = points[:, axis].min(), points[:, axis].max()
    close = POSITION_TOLERANCE * np.ptp(points, axis=0).max()
    faces = [np.flatnonzero(np.abs(points[:, axis] - end) <= close) for end in ends]
    across, facets = np.delete(points, axis, axis=1), facet_vertices(file)
    tiles = [facets[np.isin(facets, face).all(axis=2)] for face in faces]
    for end, tile in zip(ends, tiles, strict=True):
        if not len(tile):
            raise InputError(
                f"{file.path}: the mesh is not periodic: it has no flat face at {name} = "
                f"{end:.6g}. Mesh a box along the axes, or a solid that fills space with its "
                "copies along them."
            )
    for side in (0, 1):
        here, there = faces[side], faces[1 - side]
        distance, nearest = KDTree(across[there]).query(across[here])
        if (lone := distance > close).any():
            raise InputError(
                f"{file.path}: the mesh is not periodic: the node at "
                f"{point_text(points[here[lone][0]], close)} has no partner on the face {name} = "
                f"{ends[1 - side]:.6g} ({lone.sum()} have none). {_MEND}"
            )
    image = np.arange(len(points))
    image[here] = there[nearest]
    both = np.concatenate([tiles[0], image[tiles[1]]])
    label = labels(both)
    if (lone := np.bincount(label)[label] != 2).any():
        raise InputError(
            f"{file.path}: the mesh is not periodic: the faces across {name} have the same nodes "
            f"but not the same facets near {point_text(points[both[lone][0]].mean(axis=0), close)}"
            f". {_MEND}"
        )
    return np.array([here, image[here]])
