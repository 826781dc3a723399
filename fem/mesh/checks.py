"""What a mesh must satisfy before a solve."""

from typing import Literal, get_args

import basix
import numpy as np

from duhem.base.errors import InputError
from duhem.fem.core.cofactor import determinant
from duhem.fem.mesh.geometry import basix_cells, coordinate_element, point_text
from duhem.meshes.mesh import POSITION_TOLERANCE, MeshFile

Kind = Literal["3d", "plane-strain", "plane-stress", "axisymmetric"]
"""The kind of a structural analysis."""
_BATCH = 2048
"""Cells that are checked at once: few enough to stay in the processor's cache."""


def check_elements(file: MeshFile, kind: str | None) -> None:
    """Refuse a 2-D deck whose elements are for another kind of analysis.

    `kind` is None for an RVE. A 2-D RVE is in generalised plane strain, of which plane strain is a
    special case.
    """
    allowed = [kind] if kind else ["plane-strain", "generalised plane strain"]
    for name, own in file.kinds.items():
        if own in allowed:
            continue
        wanted = {"axisymmetric": "CAX", "plane-stress": "CPS"}.get(kind or "", "CPE")
        mend = f"If {wanted} is meant, replace {name} by that type in the deck"
        if kind and own in get_args(Kind):
            mend = f'Set kind = "{own}". {mend}'
        elif own == "plane-stress":
            mend = f"For plane stress, mesh the cell in 3-D. {mend}"
        if own == "plane-stress":
            mend += ": gmsh writes CPS for every 2-D mesh, and its .msh file names no type"
        cause = f'kind is "{kind}"' if kind else "a 2-D cell does not vary along z"
        ones = "ones" + (f" of thickness {file.thickness:g}" if file.thickness else "")
        raise InputError(f"{file.path}: its {name} elements are {own} {ones}, but {cause}. {mend}.")


def check_geometry(file: MeshFile, kind: str) -> None:
    """Refuse a mesh that does not suit this kind of analysis, or that has an inverted cell."""
    if (file.dim == 3) != (kind == "3d"):
        mend = '"3d"' if file.dim == 3 else '"plane-strain", "plane-stress" or "axisymmetric"'
        raise InputError(
            f'{file.path}: its cells are {file.dim}-D, but kind is "{kind}". Set kind = {mend}, '
            "or check that the body itself is in a physical group."
        )
    extent = np.ptp(file.points, axis=0)
    if file.dim == 2 and extent[2] > POSITION_TOLERANCE * extent.max():
        raise InputError(f"{file.path}: z varies over this 2-D mesh. Draw it in the x-y plane.")
    if (
        kind == "axisymmetric"
        and (least := file.points[:, 0].min()) < -POSITION_TOLERANCE * extent.max()
    ):
        raise InputError(
            f"{file.path}: it reaches x = {least:.6g}, but x is the radius. Mesh only x ≥ 0."
        )

    element = coordinate_element(file)
    points, _ = basix.make_quadrature(element.cell_type, 2 * element.degree)
    gradients, cells = element.tabulate(1, points)[1:, :, :, 0], basix_cells(file)
    volumes, flat = np.empty((len(points), len(cells))), np.empty(len(cells))
    for start in range(0, len(cells), _BATCH):
        nodes = file.points.T[: file.dim, None, cells[batch := slice(start, start + _BATCH)].T]
        volumes[:, batch] = determinant(np.moveaxis(gradients @ nodes, (0, 1), (2, 3)))
        flat[batch] = 1e-12 * np.ptp(nodes, axis=2).max(axis=(0, 1)) ** file.dim
    if file.dim == 3:
        bad = volumes.min(axis=0) <= flat
    else:
        # Either winding is common in a plane. There, an inverted cell overlaps its neighbour,
        # so that both run along their shared edge in the same direction.
        winding = np.sign(volumes[0])
        bad = (volumes * winding).min(axis=0) <= flat
        if not bad.any():
            rings = np.where(winding[:, None] > 0, file.vertices, file.vertices[:, ::-1])
            edges = rings * len(file.points) + np.roll(rings, 1, axis=1)
            _, edge, count = np.unique(edges, return_inverse=True, return_counts=True)
            overlaps = (count[edge.reshape(edges.shape)] > 1).sum(axis=1)
            bad = overlaps == max(1, overlaps.max())
    if bad.any():
        centre = file.points[cells[bad.argmax()], : file.dim].mean(axis=0)
        raise InputError(
            f"{file.path}: the cell near {point_text(centre)} is inverted or flat ({bad.sum()} in "
            "all). Mend the order of its nodes, or mesh again."
        )
