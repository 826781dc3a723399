"""The groups of a mesh that a case names, and the material of each cell."""

import re
from collections.abc import Sequence

import numpy as np

from duhem.base.arrays import Indices
from duhem.base.errors import InputError
from duhem.base.settings import suggestion
from duhem.fem.mesh.geometry import point_text
from duhem.meshes.mesh import Group, MeshFile, in_group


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

    found = groups_called(file, key)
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


def groups_called(file: MeshFile, key: str | int) -> list[Group]:
    """Those of any dimension."""
    text = str(key).strip()
    named = [group for group in file.groups if group.name == text and text]
    named = named or [g for g in file.groups if g.name and _folded(g.name) == _folded(text)]
    numbered = [group for group in file.groups if str(group.number) == text]
    return (named or numbered) if isinstance(key, str) else (numbered or named)


def _folded(name: str) -> str:
    return "".join(name.casefold().split())


def assign_materials(
    file: MeshFile, keys: Sequence[str], source: str, table: str = "materials"
) -> Indices:
    """(cells,) each cell's position in `keys`, which name regions. "all" takes the rest."""
    owner = np.full(len(file.cells), -1)
    rest = [index for index, key in enumerate(keys) if _folded(key) == "all"]
    for index, key in enumerate(keys):
        if index not in rest[:1]:
            group = find_group(file, key, [file.dim], f"{source}, [{table}.{key}]")
            inside = in_group(file.vertices, group)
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
        groups = [g for g in file.groups if g.dim == file.dim and in_group(cell, g).any()]
        name = str(groups[0].name or groups[0].number) if groups else "all"
        name = name if re.fullmatch(r"[\w-]+", name, re.ASCII) else f'"{name}"'
        raise InputError(
            f"{source}: the cell near {point_text(file.points[cell[0]].mean(axis=0))} has no "
            f"material. Add [{table}.{name}]."
        )
    return owner
