"""What Neper adds to a gmsh file: the orientations of its grains, their phases, and node sets."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.meshes.mesh import Block, Group, Numbers, are_cells, group_of, node_set, split_by_block
from duhem.meshes.readers.gmsh.connectivity import node_numbers
from duhem.meshes.readers.gmsh.syntax import MshFile
from duhem.meshes.rotations import (
    DESCRIPTORS,
    NEPER_NAMES,
    grain_axes,
    invalid_rows,
    look_like_radians,
)

_SWAPPED_SINCE = (2, 3)
"""The $MeshVersion of Neper 4.10, which renamed the usual convention from active to passive."""


def has_orientations(file: MshFile) -> bool:
    return file.has("ElsetOrientations") or file.has("ElementOrientations")


def orientations(
    path: Path, file: MshFile, blocks: Sequence[Block], grains: Numbers, element_numbers: Numbers
) -> tuple[Array, str]:
    """(elements, 2, 3) the x and y axes of each cell's lattice, and `MeshFile.axes_fault`.

    `grains` and `element_numbers` have a row for each element of the blocks.
    """
    name = "ElementOrientations" if file.has("ElementOrientations") else "ElsetOrientations"
    place = f"{path}, ${name}"
    found = file.bodies(name)
    if len(found) != 1 or len(words := found[0].decode().split()) < 2:
        raise InputError(f"{place}: it must come once, and whole. Save the mesh again.")
    descriptor, _, convention = words[1].partition(":")
    numbers, R = _parse_rows(place, NEPER_NAMES.get(descriptor, descriptor), words[0], words[2:])
    inverse, fault = _is_inverse(place, file, convention)
    # The convention does not matter if each rotation is its own inverse.
    if np.allclose(R, R.mT):
        fault = ""

    is_cell = are_cells(blocks)
    keys = (grains if name == "ElsetOrientations" else element_numbers)[is_cell]
    if name == "ElementOrientations" and not np.array_equal(np.sort(keys), np.sort(numbers)):
        # Neper counts its cells from 1 here, even if faces and edges come before them.
        keys = np.arange(1, len(keys) + 1)
    if (unlisted := ~np.isin(keys, numbers)).any():
        raise InputError(f"{place}: it has no row for number {keys[unlisted][0]}. Add one.")
    order = np.argsort(numbers)
    axes = np.full((len(element_numbers), 2, 3), np.nan)
    axes[is_cell] = (R if inverse else R.mT)[order[np.searchsorted(numbers[order], keys)], :2]
    return axes, fault


def phase_groups(file: MshFile, blocks: Sequence[Block], grains: Numbers) -> Iterator[Group]:
    """The cells of each phase of $Groups, as "group1" and so on."""
    for section in file.bodies("Groups"):
        entity, _, *words = section.split()
        if entity != b"elset":
            continue
        table = np.array(words, dtype=np.int64).reshape(-1, 2)
        for phase in np.unique(table[:, 1]).tolist():
            in_phase = are_cells(blocks) & np.isin(grains, table[table[:, 1] == phase, 0])
            for (cell_type, cells), rows in zip(
                blocks, split_by_block(in_phase, blocks), strict=True
            ):
                if rows.any():
                    yield group_of(f"group{phase}", phase, (cell_type, cells[rows]))


def node_sets(file: MshFile) -> Iterator[Group]:
    """Those of $NSets, such as "x0"."""
    for section in file.bodies("NSets"):
        words, numbers = iter(section.split()), node_numbers(file)
        for _ in range(int(next(words, b""))):
            name, count = next(words, b"").decode(), int(next(words, b""))
            listed = np.array([next(words, b"") for _ in range(count)], dtype=np.int64)
            yield node_set(name, np.flatnonzero(np.isin(numbers, listed)))


def _parse_rows(place: str, descriptor: str, count: str, words: list[str]) -> tuple[Numbers, Array]:
    if descriptor not in DESCRIPTORS:
        raise InputError(f"{place}: '{descriptor:.40}' is not one of {', '.join(DESCRIPTORS)}.")
    width, what, _ = DESCRIPTORS[descriptor]
    if not words or len(words) != int(count) * (1 + width):
        raise InputError(f"{place}: it must have {count} rows, each of a number and {what}.")
    table = np.array(words, dtype=float).reshape(-1, 1 + width)
    numbers, values = table[:, 0].astype(np.int64), table[:, 1:]
    if len(np.unique(numbers)) < len(numbers):
        raise InputError(f"{place}: two rows have the same number. Remove one.")
    if (bad := invalid_rows(descriptor, values)).any():
        raise InputError(
            f"{place}: row {numbers[bad][0]} is {values[bad][0].tolist()}. Give {what}."
        )
    if descriptor.startswith("euler") and look_like_radians(values):
        raise InputError(
            f"{place}: no angle is over 2π, so they look like radians, but Neper's are degrees. "
            "Convert them or, if they are degrees, add 360 to one."
        )
    return numbers, grain_axes(descriptor, values)


def _is_inverse(place: str, file: MshFile, convention: str) -> tuple[bool, str]:
    """Whether the rows rotate the lattice into the sample, and a message if that is uncertain."""
    if convention not in ("", "active", "passive"):
        raise InputError(f"{place}: its convention is '{convention:.40}'. Use active or passive.")
    if not convention:
        return False, ""
    if version := re.match(rb"\s*(\d+)\.(\d+)", b"".join(file.bodies("MeshVersion"))):
        return (convention == "active") == (
            (int(version[1]), int(version[2])) >= _SWAPPED_SINCE
        ), ""
    return convention == "active", (
        f"{place}: the file has no $MeshVersion, and Neper 4.10 swapped the meanings of active "
        f"and passive. Add that section, with 2.3 if '{convention}' has its present meaning and "
        "2.2 if it has the earlier one"
    )
