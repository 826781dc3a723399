"""Reading gmsh's .msh files, versions 2.2 and 4.1, as text or binary."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import replace
from io import StringIO
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import meshio
import numpy as np
from meshio.gmsh._gmsh41 import _read_entities
from meshio.gmsh.main import read_buffer

from duhem.base.errors import InputError
from duhem.meshes.mesh import GRAIN_AXES, MeshFile, Numbers, group_of
from duhem.meshes.readers.building import build_mesh
from duhem.meshes.readers.damage import damaged
from duhem.meshes.readers.gmsh import neper
from duhem.meshes.readers.gmsh.views import element_data, element_tags, sections
from duhem.meshes.readers.tags import places_of_values


def read_msh(path: Path) -> MeshFile:
    """meshio alone would read a truncated file as far as it goes."""
    mend = "Save it again from gmsh, in one of these versions."
    with damaged(path, "gmsh mesh of version 2.2 or 4.1", mend, meshio.ReadError):
        content = path.read_bytes()
        header = re.search(rb"\$MeshFormat\s+(2\S*|4\.1) +([01]) +(\d)", content[:65536])
        if header is None:
            raise ValueError("it has no such header")
        if (end := content.rfind(b"$EndElements")) < 0:
            raise ValueError("it ends before its elements do")
        modern, binary = header[1] == b"4.1", header[2] == b"1"
        views = re.compile(rb"\$(Element|Node|ElementNode)Data").search(content, end)
        plain, entity_groups = content[: views.start() if views else None], None
        # meshio keeps only the first group of an entity that is in several, and refuses a file
        # with an entity that is in none. So it reads the entities apart from the rest.
        if modern and (found := re.search(rb"(?s)\$Entities\r?\n(.*?\$EndEntities)", plain)):
            with _as_file(found[1]) as file:
                entity_groups = _read_entities(file, not binary, int(header[3]))[0]
            plain = plain[: found.start()] + plain[found.end() :]
        # meshio also warns of partition numbers, which do not matter.
        with _as_file(plain) as file, redirect_stderr(StringIO()):
            raw = read_buffer(file)
        blocks = [(block.type, block.data) for block in raw.cells]
        if not any(len(cells) for _, cells in blocks):
            return build_mesh(path, raw.points, [], [])
        if not modern and not binary:
            _check_nodes(path, plain, len(raw.points))
        tags = element_tags(content, blocks, modern, binary)
        members = list(_members(raw, entity_groups))
        names = _names(plain)
        groups = sorted(
            (
                group_of(
                    names.get((raw.cells[i].dim, n), ""), n, (blocks[i][0], blocks[i][1][rows])
                )
                for i, n, rows in members
            ),
            key=lambda group: (group.dim, group.number),
        )
        fields = element_data(content, blocks, tags, binary)
        starts = np.cumsum([0, *(len(cells) for _, cells in blocks)])
        grains, doubt = np.zeros(len(tags), dtype=np.int64), ""
        for index, number, rows in members:
            grains[starts[index] + rows] = number
        groups += neper.phase_groups(content, blocks, grains)
        if neper.has_orientations(content):
            axes, doubt = neper.orientations(path, content, blocks, grains, tags)
            for arrays, own in zip(fields, np.split(axes, starts[1:-1]), strict=True):
                arrays[GRAIN_AXES] = own
    return replace(build_mesh(path, raw.points, blocks, groups, fields), axes_fault=doubt)


@contextmanager
def _as_file(content: bytes) -> Iterator[IO[bytes]]:
    """meshio reads with np.fromfile, which needs a real file."""
    with TemporaryFile() as file:
        file.write(content)
        file.seek(0)
        yield file


def _check_nodes(path: Path, content: bytes, count: int) -> None:
    """meshio mistakes a node 0 for the last, and keeps the later of two with one number."""
    numbers = np.array(sections(content, b"Nodes")[-1].split()[1::4], dtype=float)
    if len(np.unique(numbers[numbers > 0])) != count:
        raise InputError(f"{path}: each node needs a number of its own, from 1 on. Renumber them.")


def _names(content: bytes) -> dict[tuple[int, int], str]:
    """By dimension and number. meshio keeps only the last group of each name."""
    text = b"".join(sections(content, b"PhysicalNames")).decode()
    rows = re.findall(r"(?m)^[ \t]*(\d+)[ \t]+(\d+)[ \t]+(.*)", text)
    return {(int(dim), int(number)): shlex.split(name)[0].strip() for dim, number, name in rows}


def _members(raw: Any, entity_groups: Any) -> Iterator[tuple[int, int, Numbers]]:
    """The position of each block, the number of each physical group in it, and its rows there."""
    for index, block in enumerate(raw.cells):
        if "gmsh:physical" in raw.cell_data:
            tags = raw.cell_data["gmsh:physical"][index]
            yield from ((index, n, rows) for n, rows in places_of_values(tags) if n)
        elif entity_groups and len(block.data):
            entity = raw.cell_data["gmsh:geometrical"][index][0]
            # A negative number only marks a reversed orientation.
            for number in dict.fromkeys(abs(int(n)) for n in entity_groups[block.dim][entity]):
                yield index, number, np.arange(len(block.data))
