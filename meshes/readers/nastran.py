"""Reading the mesh of Nastran's bulk data.

It is read by hand, since meshio drops some continuation lines, and any element that it does not
know.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from duhem.base.errors import InputError
from duhem.meshes.mesh import Block, MeshFile, group_of, node_count
from duhem.meshes.readers.building import build_mesh
from duhem.meshes.readers.corrupt import CorruptError, refuse_corrupt

_ELEMENTS = {
    "CTETRA": ["tetra", "tetra10"], "CPYRAM": ["pyramid", "pyramid13"],
    "CPYRA": ["pyramid", "pyramid13"], "CPENTA": ["wedge", "wedge15"],
    "CHEXA": ["hexahedron", "hexahedron20"], "CTRIA6": ["triangle6"], "CQUAD8": ["quad8"],
    **{name: ["triangle"] for name in ("CTRIA3", "CTRIAR", "CPLSTN3")},
    **{name: ["quad"] for name in ("CQUAD4", "CQUADR", "CPLSTN4")},
    **{name: ["line"] for name in ("CBAR", "CBEAM", "CROD")},
}  # fmt: skip
"""What each may be, by its number of nodes."""
_VTK_ORDER = {
    "hexahedron20": [*range(12), 16, 17, 18, 19, 12, 13, 14, 15],
    "wedge15": [*range(9), 12, 13, 14, 9, 10, 11],
}
_NO_ELEMENT = r"CORD\w+|CONM\d|CMASS\d"
_JOINS = r"RBE\d|RBAR1?|RROD|RSPLINE|MPC|CELAS\d|CBUSH\w*|CGAP|CWELD|CFAST|BGSET|BCTSET|BCONECT"


def read_nastran(path: Path) -> MeshFile:
    """The cells of the property 7 are the group "property=7"."""
    text = path.read_text(encoding="utf-8-sig", errors="replace").upper().expandtabs()
    # A file of bulk data alone, as gmsh writes it, has no line to start it.
    bulk, *end = re.split(r"(?m)^ *ENDDATA", re.split(r"(?m)^ *BEGIN +BULK.*\n", text)[-1])
    if not end:
        raise InputError(f"{path}: it has no ENDDATA, so it may be cut short. Add that line.")
    places, points, skipped = dict[int, int](), list[list[float]](), dict[str, None]()
    thicknesses: dict[int, float] = {}
    elements: list[tuple[str, int, list[int]]] = []
    with refuse_corrupt(path, "file of bulk data", "Export it again."):
        for name, *fields in _cards(bulk):
            if name == "GRID":
                if int(fields[1] or 0) or int(fields[0]) in places:
                    raise InputError(
                        f"{path}: GRID {fields[0]} comes twice, or is in a coordinate system of "
                        "its "
                        "own. Export each node once, in the basic coordinates."
                    )
                places[int(fields[0])] = len(points)
                points.append([*map(_real, fields[2:5])])
            elif kinds := _ELEMENTS.get(name):
                nodes = [int(x) for x in fields[2 : 2 + node_count(kinds[-1])] if x]
                if (kind := next((x for x in kinds if node_count(x) == len(nodes)), None)) is None:
                    raise CorruptError(f"{name} {fields[0]} has {len(nodes)} nodes")
                elements.append((kind, int(fields[1] or fields[0]), nodes))
            elif name == "PSHELL":
                thicknesses[int(fields[0])] = _real(fields[2]) or 1.0
            elif re.fullmatch(f"INCLUDE.*|GRDSET|(?!{_NO_ELEMENT}|{_JOINS})C.*", name):
                raise InputError(
                    f"{path}: its {name.split()[0]} is not read, and the mesh may be another "
                    "without "
                    "it. Export one file of GRID cards and solid elements, or CQUAD and CTRIA ones."
                )
            else:
                skipped[name] = None
        if absent := {number for *_, nodes in elements for number in nodes} - places.keys():
            raise CorruptError(f"it has no GRID {min(absent)}")
    blocks, groups = list[Block](), []
    for (kind, number), run in groupby(elements, lambda element: element[:2]):
        cells = np.array([[places[label] for label in labels] for *_, labels in run])
        blocks.append((kind, cells[:, _VTK_ORDER.get(kind, slice(None))]))
        groups.append(group_of(f"property={number}", number, blocks[-1]))
    mesh = build_mesh(path, np.array(points), blocks, groups)
    if mesh.pieces().any() and (joins := [x for x in skipped if re.fullmatch(_JOINS, x)]):
        raise InputError(
            f"{path}: its {joins[0]} is not supported, and the mesh is in pieces that it may join. "
            "Merge them so that they share their nodes, or remove it."
        )
    given = {thicknesses.get(one.number or 0, 1.0) for one in groups if one.dim == mesh.dim == 2}
    if len(given) > 1:
        raise InputError(
            f"{path}: its PSHELL cards differ in thickness, and a plane mesh has one. Give them "
            "all the same, or mesh the body in 3-D."
        )
    return replace(mesh, skipped=list(skipped), thickness=max(given, default=None))


def _cards(bulk: str) -> Iterator[list[str]]:
    """The name and the fields of each, in free, small or large format."""
    card: list[str] = []
    for line in filter(str.strip, (line.partition("$")[0] for line in bulk.splitlines())):
        start = (line.split(",")[0] if "," in line else line[:8]).strip()
        width = 16 if "*" in start else 8
        fields = (
            line.split(",")[1:]
            if "," in line
            else [line[i : i + width] for i in range(8, 72, width)]
        )
        if start and start[0] not in "+*":
            yield from [card] * bool(card)
            card = [start.rstrip("* ")]
        # What follows the line's last field only marks its continuation.
        count = 64 // width if len(fields) <= 1 + 64 // width else len(fields)
        card += [x.strip() for x in [*fields, *[""] * 8][:count] if not re.match(r" *\+[A-Z]", x)]
    yield from [card] * bool(card)


def _real(text: str) -> float:
    """Nastran may leave out the E of an exponent."""
    return float(re.sub(r"(?<=[\d.])(?=[+-])|D", "E", text) or 0)
