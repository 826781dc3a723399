"""What a mesh must satisfy before a solve, and which material each of its cells has."""

import re
from collections.abc import Sequence
from typing import get_args

import basix
import dolfinx
import numpy as np

from duhem.fem.case import Case
from duhem.material.contract import Array, Indices
from duhem.material.errors import InputError
from duhem.material.files import suggestion
from duhem.meshes.mesh import CELL_TYPES, Group, MeshFile, among
from duhem.meshes.mesh import CLOSE as CLOSE


def point_text(point: Array, noise: float = 0.0) -> str:
    """A position for a message. Coordinates within `noise` of zero are shown as zero."""
    point = np.where(np.abs(point) > noise, point, 0.0)
    return "(" + ", ".join(f"{coordinate:.6g}" for coordinate in point) + ")"


def coordinate_element(file: MeshFile) -> basix.finite_element.FiniteElement:
    shape, order = CELL_TYPES[file.cell_type]
    return basix.create_element(
        basix.ElementFamily.P, basix.CellType[shape], order, basix.LagrangeVariant.equispaced
    )


def basix_cells(file: MeshFile) -> Indices:
    """(cells, nodes) the cells with their nodes in the order of `coordinate_element`."""
    shape = dolfinx.mesh.to_type(CELL_TYPES[file.cell_type][0])
    return np.asarray(file.cells[:, dolfinx.cpp.io.perm_vtk(shape, file.cells.shape[1])])


def check_elements(file: MeshFile, kind: str | None) -> None:
    """Refuse a 2-D deck whose elements are for another kind of analysis. None is an RVE's.

    A 2-D RVE is in generalised plane strain, and so in plane strain too if it is loaded so.
    """
    allowed = [kind] if kind else ["plane-strain", "generalised plane strain"]
    for name, own in file.kinds.items():
        if own in allowed:
            continue
        wanted = {"axisymmetric": "CAX", "plane-stress": "CPS"}.get(kind or "", "CPE")
        mend = f"If {wanted} is meant, replace {name} by that type in the deck"
        if kind and own in get_args(Case.model_fields["kind"].annotation):
            mend = f'Set kind = "{own}". {mend}'
        elif own == "plane-stress":
            mend = f"For plane stress, mesh the body in 3-D. {mend}"
        if own == "plane-stress":
            mend += ": gmsh writes CPS for every 2-D mesh, and its .msh file names no type"
        cause = f'kind is "{kind}"' if kind else "a 2-D cell does not vary along z"
        raise InputError(f"{file.path}: its {name} elements are {own} ones, but {cause}. {mend}.")


def check_geometry(file: MeshFile, kind: str) -> None:
    """Refuse a mesh that does not suit this kind of analysis, or that has an inverted cell."""
    if (file.dim == 3) != (kind == "3d"):
        mend = '"3d"' if file.dim == 3 else '"plane-strain" or "axisymmetric"'
        raise InputError(
            f'{file.path}: its cells are {file.dim}-D, but kind is "{kind}". Set kind = {mend}, '
            "or check that the body itself is in a physical group."
        )
    extent = np.ptp(file.points, axis=0)
    if file.dim == 2 and extent[2] > CLOSE * extent.max():
        raise InputError(f"{file.path}: z varies over this 2-D mesh. Draw it in the x-y plane.")
    if kind == "axisymmetric" and (least := file.points[:, 0].min()) < -CLOSE * extent.max():
        raise InputError(
            f"{file.path}: it reaches x = {least:.6g}, but x is the radius. Mesh only x ≥ 0."
        )

    element = coordinate_element(file)
    points, _ = basix.make_quadrature(element.cell_type, 2 * element.degree)
    slopes = element.tabulate(1, points)[1:, :, :, 0].transpose(1, 0, 2)
    nodes = file.points[basix_cells(file), : file.dim]
    volumes = np.linalg.det(slopes @ nodes[:, None])
    flat = 1e-12 * np.ptp(nodes, axis=1).max(axis=1) ** file.dim
    if file.dim == 3:
        bad = volumes.min(axis=1) <= flat
    else:
        # Either winding is common in a plane. There, an inverted cell overlaps its neighbour,
        # so that both run along their shared edge in the same direction.
        winding = np.sign(volumes[:, :1])
        bad = (volumes * winding).min(axis=1) <= flat
        if not bad.any():
            rings = np.where(winding > 0, file.vertices, file.vertices[:, ::-1])
            edges = rings * len(file.points) + np.roll(rings, 1, axis=1)
            _, edge, count = np.unique(edges, return_inverse=True, return_counts=True)
            overlaps = (count[edge.reshape(edges.shape)] > 1).sum(axis=1)
            bad = overlaps == max(1, overlaps.max())
    if bad.any():
        raise InputError(
            f"{file.path}: the cell near {point_text(nodes[bad][0].mean(axis=0))} is inverted or "
            f"flat ({bad.sum()} in all). Mend the order of its nodes, or mesh again."
        )


def find_group(
    file: MeshFile, key: str | int, dims: Sequence[int], source: str, node_sets: bool = False
) -> Group:
    """The group of this name or number, of the first dimension in `dims` that has one.

    With `node_sets`, one of those serves if there is no other.
    """
    text = str(key).strip()

    def rank(group: Group) -> int | None:
        if group.dim in dims:
            return dims.index(group.dim)
        return len(dims) if node_sets and group.node_set else None

    named = [group for group in file.groups if group.name == text and text]
    named = named or [g for g in file.groups if g.name and _folded(g.name) == _folded(text)]
    numbered = [group for group in file.groups if str(group.number) == text]
    found = (named or numbered) if isinstance(key, str) else (numbered or named)
    if ranks := [place for group in found if (place := rank(group)) is not None]:
        first, *others = (group for group in found if rank(group) == min(ranks))
        if any(not np.array_equal(first.vertices, other.vertices) for other in others):
            twins = any(other.name == first.name for other in others)
            names = " or ".join(f"'{g.number if twins else g.name}'" for g in (first, *others))
            raise InputError(f"{source}: '{text}' could be {names}. Give one of these names.")
        return first
    known = [group.name or str(group.number) for group in file.groups if rank(group) is not None]
    cause = f"{file.path.name} has no group '{text}'"
    if found:
        what = "a node set" if found[0].node_set else f"{found[0].dim}-D"
        cause = f"group '{text}' is {what}, and a {dims[0]}-D one is needed here"
    if not known:
        lost = " In version 2.2, Mesh.SaveAll drops them." * (file.path.suffix == ".msh")
        raise InputError(f"{source}: {cause}. Define one in the mesh.{lost}")
    mend = suggestion(text, known)
    raise InputError(f"{source}: {cause}. {mend if len(mend) < 400 else mend[:400] + ' …'}")


def _folded(name: str) -> str:
    return "=".join(part.strip() for part in name.casefold().split("="))


def assign_materials(
    file: MeshFile, keys: Sequence[str], source: str, table: str = "materials"
) -> Indices:
    """(cells,) each cell's position in `keys`, which name regions. "all" takes the rest."""
    owner = np.full(len(file.cells), -1)
    rest = [index for index, key in enumerate(keys) if _folded(key) == "all"]
    for index, key in enumerate(keys):
        if index not in rest[:1]:
            group = find_group(file, key, [file.dim], f"{source}, [{table}.{key}]")
            inside = among(file.vertices, group)
            if (other := owner[inside].max(initial=-1)) >= 0:
                shared = file.points[file.vertices[inside & (owner == other)][0]].mean(axis=0)
                raise InputError(
                    f"{source}: regions '{keys[other]}' and '{key}' share cells, as the one near "
                    f"{point_text(shared)}, and each has a material. Remove one, or use "
                    f"[{table}.all] for the larger."
                )
            owner[inside] = index
    if rest:
        owner[owner < 0] = rest[0]
    if (owner < 0).any():
        cell = file.vertices[owner < 0][:1]
        groups = [g for g in file.groups if g.dim == file.dim and among(cell, g).any()]
        name = str(groups[0].name or groups[0].number) if groups else "all"
        name = name if re.fullmatch(r"[\w-]+", name, re.ASCII) else f'"{name}"'
        raise InputError(
            f"{source}: the cell near {point_text(file.points[cell[0]].mean(axis=0))} has no "
            f"material. Add [{table}.{name}]."
        )
    return owner
