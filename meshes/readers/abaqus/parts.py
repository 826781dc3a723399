"""The parts of an Abaqus deck, with their nodes, elements and placement."""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from duhem.base.arrays import Array
from duhem.meshes.mesh import shape_of
from duhem.meshes.readers.abaqus.cards import Card, Line, is_label
from duhem.meshes.readers.abaqus.elements import Elements, is_connector, read_elements
from duhem.meshes.readers.abaqus.keywords import GENERATORS, SECTIONS

_EXPORT_ADVICE = "Export the deck with every node and element listed, in x, y and z."


@dataclass(eq=False)
class Part:
    """A *PART, an instance of one, or all outside them. Each has its own labels and sets."""

    name: str
    nodes: list[tuple[Card, Array]] = field(default_factory=list)
    """Each *NODE, with the label and the three coordinates of its nodes."""
    elements: list[Elements] = field(default_factory=list)
    connectors: list[Card] = field(default_factory=list)
    """Each *ELEMENT of springs, connectors and the like."""
    sets: list[Card] = field(default_factory=list)
    sections: list[Card] = field(default_factory=list)
    """Each section, and the *ORIENTATION and *DISTRIBUTION that it may name."""
    instances: list[Card] = field(default_factory=list)
    """The one that places it, if any does."""

    @property
    def dim(self) -> int:
        return max((shape_of(block.kind)[0] for block in self.elements), default=0)

    @property
    def cells(self) -> list[Elements]:
        """The elements of the highest dimension."""
        dim = self.dim
        return [block for block in self.elements if shape_of(block.kind)[0] == dim]


def read_parts(cards: list[Card]) -> tuple[Part, list[Part]]:
    """What stands outside all parts, and the instances or, if there are none, the parts."""
    deck = part = Part("the deck")
    parts: dict[str, Part] = {}
    placed: list[Part] = []
    origin, axes = np.zeros(3), np.eye(3)
    for card in cards:
        if card.keyword == "PART":
            if card.option("NAME").upper() in parts:
                raise card.line.error(f"a second part is named '{card.option('NAME')}'. Rename it.")
            part = parts[card.option("NAME").upper()] = Part(card.option("NAME"))
        elif card.keyword == "INSTANCE":
            if card.option("PART").upper() not in parts:
                raise card.line.error(f"there is no part '{card.option('PART')}'. Define it first.")
            # An instance may add to its part, so each has a copy.
            part = Part(**{k: v[:] for k, v in vars(parts[card.option("PART").upper()]).items()})
            part.instances.append(card)
            placed.append(part)
        elif card.keyword in ("ENDPART", "ENDINSTANCE"):
            part, origin, axes = deck, np.zeros(3), np.eye(3)
        elif card.keyword == "SYSTEM":
            origin, axes = _system(card)
        elif card.keyword in GENERATORS:
            raise card.line.error(f"*{card.keyword} is not supported. {_EXPORT_ADVICE}")
        elif card.keyword == "NODE":
            if card.options.get("SYSTEM", "RECTANGULAR") != "RECTANGULAR":
                raise card.line.error(f"these nodes are not Cartesian. {_EXPORT_ADVICE}")
            table = np.array([_node(line) for line in card.data]).reshape(-1, 4)
            table[:, 1:] = origin + table[:, 1:] @ axes
            part.nodes.append((card, table))
        elif card.keyword == "ELEMENT":
            if (elements := read_elements(card)) and len(elements.labels):
                part.elements.append(elements)
            elif is_connector(card):
                part.connectors.append(card)
        elif card.keyword in (*SECTIONS, "ORIENTATION", "DISTRIBUTION"):
            part.sections.append(card)
        if card.keyword in ("NODE", "ELEMENT", "NSET", "ELSET", "SURFACE"):
            part.sets.append(card)
    return deck, placed or list(parts.values())


def _node(line: Line) -> list[float]:
    if not is_label(line.text.partition(",")[0].strip()):
        raise line.error(f"'{line.text:.80}' must be a node's number and its coordinates.")
    return line.reals(4)


def _system(card: Card) -> tuple[Array, Array]:
    """The origin of a *SYSTEM, and its axes as rows."""
    if not card.data:
        return np.zeros(3), np.eye(3)
    origin, toward = np.reshape(card.data[0].reals(6), (2, 3))
    if len(card.data[0].fields()) <= 3:
        return origin, np.eye(3)
    x = toward - origin
    z = np.cross(x, card.data[1].reals(3) - origin) if card.data[1:] else np.eye(3)[2]
    y = np.cross(z, x)
    if not y.any():
        raise card.line.error("these points span no plane. Move one.")
    axes = np.array([np.cross(y, z), y, z])
    return origin, axes / np.linalg.norm(axes, axis=1, keepdims=True)


def placement(part: Part) -> tuple[Array, Array]:
    """R and t, such that its instance puts a point x of the part at R x + t.

    An instance is moved first, and then turned about the line through two points.
    """
    R, shift = np.eye(3), np.zeros(3)
    for line in (line for instance in part.instances for line in instance.data):
        *ends, degrees = line.reals(7)
        start, end = np.reshape(ends, (2, 3))
        if len(line.fields()) <= 3:
            shift = shift + start
        elif degrees:
            if not (length := np.linalg.norm(end - start)):
                raise line.error("the axis of this rotation has no length. Move one of its ends.")
            turn = Rotation.from_rotvec((end - start) * degrees / length, degrees=True)
            R, shift = turn.as_matrix() @ R, start + turn.apply(shift - start)
    return R, shift
