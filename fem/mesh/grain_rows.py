"""Which row of a table of orientations each cell of a mesh takes."""

import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from duhem.base.arrays import Indices
from duhem.base.errors import InputError
from duhem.fem.mesh.orientations import Grains
from duhem.meshes.mesh import Group, MeshFile, labels

_NUMBERED = re.compile(r"(.*?)(\d{1,15})(\D*)")


def grain_rows(mesh: MeshFile, grains: Grains) -> Indices:
    """(cells,) the row of the table that each cell takes.

    A cell's grain number comes from the one series of numbered groups that holds each cell once and
    fits the table. Rows that have no numbers count from 0 if a group has the number 0, and from 1
    if the highest number is the count of rows.
    """
    series, count = dict(_series(mesh)), len(grains.rotations)
    if named := {name: own for name, own in series.items() if name.casefold() == grains.key}:
        series = named
    elif grains.key != "grain":
        raise InputError(
            f"{grains.path}: its column '{grains.key}' names no series of groups of "
            f"{mesh.path.name}. Name it {' or '.join(['grain', *series][:5])}."
        )
    fits = {}
    for name, numbers in series.items():
        if grains.numbers is not None or numbers.min() == 0 or numbers.max() == count:
            rows = grains.rows(numbers, first=int(numbers.min() > 0))
            if rows.min() >= 0:
                fits[name] = rows
    # A series that needs every row is meant, rather than one of a few phases.
    full = {name: rows for name, rows in fits.items() if len(np.unique(rows)) == count}
    if not full and grains.numbers is None and count == mesh.rows[-1] + 1:
        fits["the order of the cells"] = mesh.rows
    elif full or any((own != other).any() for own, other in pairwise(series.values())):
        fits = full
    if not fits:
        spans = [f"{name} {own.min()} to {own.max()}" for name, own in series.items()]
        has = f"has {', and '.join(spans[:5])}" if spans else "has none that hold each cell once"
        raise InputError(
            f"{grains.path}: its {count} rows fit no series of numbered groups: {mesh.path.name} "
            f"{has}. Give each grain a group and a row, and put the group's number in a column "
            "that has the name of its series."
        )
    first, *others = fits.values()
    if any((rows != first).any() for rows in others):
        raise InputError(
            f"{grains.path}: the grains of {mesh.path.name} could be "
            f"{' or '.join(fits)}. Number the rows, in a column that has the name of the series."
        )
    return first


def _series(mesh: MeshFile) -> Iterator[tuple[str, Indices]]:
    """The name of each series of groups that holds each cell once, and each cell's number in it."""
    found: dict[str, list[tuple[int, Group]]] = {}
    for group in mesh.groups:
        if group.dim == mesh.dim and len(group.vertices):
            for name, number in _memberships(group):
                found.setdefault(name, []).append((number, group))
    for name, members in found.items():
        sizes = [len(group.vertices) for _, group in members]
        if sum(sizes) >= len(mesh.cells):
            every = labels(np.concatenate([mesh.vertices, *(g.vertices for _, g in members)]))
            own, listed = np.split(every, [len(mesh.cells)])
            given, numbers = np.repeat([n for n, _ in members], sizes), np.empty(len(every), int)
            numbers[listed] = given
            if np.isin(own, listed).all() and (numbers[listed] == given).all():
                yield name, numbers[own]


def _memberships(group: Group) -> Iterator[tuple[str, int]]:
    """The series that a group may belong to, each with the group's number in it.

    The number is the value of a cell array, the last number in the name, or a physical tag.
    """
    if group.number is not None and group.name.endswith(f"={group.number}"):
        yield group.name.rpartition("=")[0], group.number
        return
    if match := _NUMBERED.fullmatch(group.name):
        yield (match[1] + match[3]).strip(" _-.").casefold() or "set", int(match[2])
    if group.number is not None:
        yield "physical", group.number
