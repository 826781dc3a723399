"""Reading gmsh's .msh files, versions 2.2 and 4.1, as text or binary."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import meshio
import numpy as np
from meshio.gmsh._gmsh41 import _read_entities
from meshio.gmsh.main import read_buffer

from duhem.meshes.building import build_mesh
from duhem.meshes.errors import damaged
from duhem.meshes.mesh import Group, MeshFile, group_of
from duhem.meshes.views import element_data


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
        with _as_file(plain) as file:
            raw = read_buffer(file)
        groups = sorted(_groups(raw, entity_groups), key=lambda group: (group.dim, group.number))
        blocks = [(block.type, block.data) for block in raw.cells]
        fields = element_data(content, blocks, modern, binary) if views and blocks else []
    return build_mesh(path, raw.points, blocks, groups, fields)


@contextmanager
def _as_file(content: bytes) -> Iterator[IO[bytes]]:
    """meshio reads with np.fromfile, which needs a real file."""
    with TemporaryFile() as file:
        file.write(content)
        file.seek(0)
        yield file


def _groups(raw: Any, entity_groups: Any) -> Iterator[Group]:
    """Each block's part of each physical group."""
    names = {(int(d), int(n)): name.strip() for name, (n, d) in raw.field_data.items()}
    for index, block in enumerate(raw.cells):
        parts = {}
        if "gmsh:physical" in raw.cell_data:
            tags = raw.cell_data["gmsh:physical"][index]
            parts = {int(n): block.data[tags == n] for n in np.unique(tags[tags != 0])}
        elif entity_groups and len(block.data):
            entity = raw.cell_data["gmsh:geometrical"][index][0]
            # A negative number only marks a reversed orientation.
            parts = {abs(int(n)): block.data for n in entity_groups[block.dim][entity]}
        for number, cells in parts.items():
            yield group_of(names.get((block.dim, number), ""), number, (block.type, cells))
