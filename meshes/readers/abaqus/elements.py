"""The types of element of an Abaqus deck."""

import re
from dataclasses import dataclass

import numpy as np

from duhem.meshes.mesh import Numbers
from duhem.meshes.readers.abaqus.cards import Card

_SOLIDS = {
    4: "tetra", 10: "tetra10", 8: "hexahedron", 20: "hexahedron20", 27: "hexahedron27",
    5: "pyramid", 13: "pyramid13", 6: "wedge", 15: "wedge15",
}  # fmt: skip
_PLANES = {3: "triangle", 6: "triangle6", 4: "quad", 8: "quad8", 9: "quad9"}
_FAMILIES = {
    "3d": "[AD]?C3D",
    "plane-strain": "CPE|DC2D",
    "generalised plane strain": "CPEG",
    "plane-stress": "CPS",
    "axisymmetric": "CG?AX|DCAX",
    "shell or membrane": "M3D|STRI|S",
    "rigid or surface": "R3D|SFM3D",
}
"""By the analysis that they are for, the prefixes of element types. The node count follows."""
_LINES = re.compile(r"(?P<curved>T[23]D3|B[23]2)|T[23]D2|B[23]\d|(?P<rigid>R2D2|RAX2)")
_CONNECTORS = re.compile(r"(SPRING|DASHPOT)[12A]|CONN[23]D2|GAP(UNI|CYL|SPHER)T?|JOINTC")
_NO_STIFFNESS = re.compile(r"MASS|ROTARYI|HEATCAP|DCOUP[23]D|RB[23]D2|SFMG?AX[12]")
"""These have no stiffness of their own."""
_VTK_ORDER = {"hexahedron27": [*range(20), 26, 24, 23, 25, 21, 22, 20]}


@dataclass(frozen=True)
class Elements:
    card: Card
    family: str
    """A key of `_FAMILIES`, or "bar"."""
    kind: str
    labels: Numbers
    nodes: Numbers
    """(elements, nodes) labels, in VTK's order."""

    @property
    def is_rigid(self) -> bool:
        return self.family == "rigid or surface"


def read_elements(card: Card) -> Elements | None:
    """None for masses, springs and the like."""
    name = card.option("TYPE").upper()
    for family, start in _FAMILIES.items():
        kinds, digits = (_SOLIDS, r"\d+") if family == "3d" else (_PLANES, r"\d")
        if (match := re.match(f"(?:{start})({digits})", name)) and int(match[1]) in kinds:
            numbers, count = _rows(card, int(match[1]) + 1), int(match[1])
            if len(numbers) % (count + 1):
                raise card.line.error(
                    f"an element below has not the {count} nodes of a {name}. Mend it, or check "
                    "that the file is whole."
                )
            table, kind = numbers.reshape(-1, count + 1), kinds[count]
            nodes = table[:, 1:][:, _VTK_ORDER.get(kind, range(count))]
            return Elements(card, family, kind, table[:, 0], nodes)
    if match := _LINES.match(name):
        # A beam may have one more node, for its orientation.
        width = 4 if match["curved"] else 3
        rows = [line.integers()[:width] for line in card.data]
        if short := [line for line, row in zip(card.data, rows, strict=True) if len(row) < width]:
            raise short[0].error(f"a {name} has {width - 1} nodes. List them on one line.")
        table = np.array(rows, np.int64).reshape(-1, width)
        family = "rigid or surface" if match["rigid"] else "bar"
        return Elements(card, family, "line", table[:, 0], table[:, [1, -1]])
    if _NO_STIFFNESS.fullmatch(name) or _CONNECTORS.fullmatch(name):
        return None
    raise card.line.error(
        f"elements of type {name} are not supported. Use C3D, CPE or CAX elements, or remove "
        "these to solve without them."
    )


def _rows(card: Card, width: int) -> Numbers:
    """Its numbers. If each line has a whole element, any entries after that are ignored."""
    rows = [line.integers() for line in card.data]
    # Several elements may share a line.
    spare = all(
        width <= len(row) and (len(row) < 2 * width or not any(row[width:])) for row in rows
    )
    return np.fromiter((n for row in rows for n in row[: width if spare else None]), np.int64)


def is_connector(card: Card) -> bool:
    """Whether this defines springs, dashpots, gaps or connectors."""
    return card.keyword == "ELEMENT" and bool(_CONNECTORS.fullmatch(card.option("TYPE").upper()))
