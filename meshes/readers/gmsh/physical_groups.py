"""The physical groups of a .msh file.

They are read by hand, since meshio keeps only the first group of an entity that is in several, and
only the last group of each name.
"""

import re
import shlex
from collections.abc import Iterator

import meshio
import numpy as np

from duhem.meshes.mesh import Group, Numbers, group_of, split_by_block
from duhem.meshes.readers.array_groups import indices_by_value
from duhem.meshes.readers.corrupt import CorruptError
from duhem.meshes.readers.gmsh.syntax import MshFile


def physical_groups(file: MshFile, mesh: meshio.Mesh) -> tuple[list[Group], Numbers]:
    """The groups by dimension and number, and (elements,) the last group of each element, or 0."""
    blocks, names = [(block.type, block.data) for block in mesh.cells], _names(file)
    groups, last_group = [], np.zeros(sum(map(len, mesh.cells)), dtype=np.int64)
    last_group_by_block = split_by_block(last_group, blocks)
    for index, number, rows in _members(file, mesh):
        cell_type, cells = blocks[index]
        name = names.get((mesh.cells[index].dim, number), "")
        groups.append(group_of(name, number, (cell_type, cells[rows])))
        last_group_by_block[index][rows] = number
    return sorted(groups, key=lambda group: (group.dim, group.number)), last_group


def _members(file: MshFile, mesh: meshio.Mesh) -> Iterator[tuple[int, int, Numbers]]:
    """For each block and each group in it: the block's index, the group's number, and its rows."""
    # Version 2.2 gives each element a group. In 4.1 a block is one entity, and that has the groups.
    for index, tags in enumerate(mesh.cell_data.get("gmsh:physical", [])):
        yield from ((index, number, rows) for number, rows in indices_by_value(tags) if number)
    if file.is_version_4 and file.has("Entities"):
        entities = _groups_of_entities(file)
        for index, block in enumerate(mesh.cells):
            entity = mesh.cell_data["gmsh:geometrical"][index][0]
            for number in entities[block.dim][entity]:
                yield index, number, np.arange(len(block))


def _groups_of_entities(file: MshFile) -> list[dict[int, list[int]]]:
    """For each dimension, the numbers of the groups that each entity is in."""
    if not (bodies := file.bodies("Entities")):
        raise CorruptError("its $Entities have no end")
    entities: list[dict[int, list[int]]] = [{}, {}, {}, {}]
    for partitioned, body in enumerate([bodies[0], *file.bodies("PartitionedEntities")]):
        stream = file.numbers(body)
        if partitioned:
            stream.ints(2 * int(stream.sizes(2)[1]))  # The ghost entities.
        for dim, count in enumerate(stream.sizes(4).tolist()):
            for _ in range(count):
                entity, parent_dim = int(stream.ints(1)[0]), dim
                if partitioned:
                    parent_dim = int(stream.ints(2)[0])
                    stream.counted_ints()  # Its partitions.
                stream.doubles(6 if dim else 3)  # Its bounding box, or a point's position.
                # A negative number only marks a reversed orientation.
                groups = list(dict.fromkeys(np.abs(stream.counted_ints()).tolist()))
                # A border between partitions repeats the groups of what it lies in.
                entities[dim][entity] = groups if parent_dim == dim else []
                if dim:
                    stream.counted_ints()  # The entities that bound it.
    return entities


def _names(file: MshFile) -> dict[tuple[int, int], str]:
    """The groups' names, by dimension and number."""
    text = b"".join(file.bodies("PhysicalNames")).decode()
    rows = re.findall(r"(?m)^[ \t]*(\d+)[ \t]+(\d+)[ \t]+(.*)", text)
    return {(int(dim), int(number)): shlex.split(name)[0].strip() for dim, number, name in rows}
