"""What the sections of an Abaqus deck give its cells: material axes, and a thickness."""

import numpy as np
from scipy.spatial.transform import Rotation

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.meshes.mesh import Numbers, are_cells, labels, shape_of
from duhem.meshes.readers.abaqus.cards import Card, is_label
from duhem.meshes.readers.abaqus.parts import Part, placement
from duhem.meshes.readers.abaqus.sets import Sets


class _UnsupportedOrientation(Exception):
    """This is no InputError yet, since the case may give axes of its own."""


class Sections:
    def __init__(self, deck: Part, body: Part, sets: Sets) -> None:
        self._body, self._sets = body, sets
        self._cards = [(p, card) for p in dict.fromkeys([deck, body]) for card in p.sections]
        self._solid = [(p, card) for p, card in self._cards if card.keyword == "SOLIDSECTION"]
        self._is_cell = are_cells(sets.blocks)
        turned = {"ORIENTATION", "COMPOSITE"}
        self._oriented = [each for each in self._solid if each[1].options.keys() & turned]
        self.is_oriented = bool(self._oriented)

    def axes(self, points: Array, wanted: bool) -> tuple[Array | None, str]:
        """(elements, 2, 3) the material x and y if they are `wanted`, and why any are NaN."""
        if not wanted:
            return None, ""
        named, tables = (
            {c.option("NAME").upper(): (p, c) for p, c in self._cards if c.keyword == keyword}
            for keyword in ("ORIENTATION", "DISTRIBUTION")
        )
        known = {name: card for name, (_, card) in tables.items()}
        found, fault = np.tile(np.eye(2, 3), (len(self._is_cell), 1, 1)), ""
        centres = np.vstack([points[nodes].mean(axis=1) for _, nodes in self._sets.blocks])
        for part, section in self._oriented:
            elements, card = self._sets.elements_of(part, section), section
            try:
                if "COMPOSITE" in section.options:
                    raise _UnsupportedOrientation("the layers of a section are not read")
                if (name := section.option("ORIENTATION")).upper() not in named:
                    raise _UnsupportedOrientation(f"there is no *ORIENTATION '{name}'")
                owner, card = named[name.upper()]
                R, shift = placement(owner)
                local, numbers = (centres[elements] - shift) @ R, self._sets.element_labels
                found[elements] = _local_axes(card, known, numbers[elements], local) @ R.T
            except _UnsupportedOrientation as cause:
                found[elements], fault = np.nan, fault or str(card.line.error(str(cause)))
        return found, fault

    def thickness(self) -> float | None:
        """The cells' common thickness, or None if no section gives one. A missing one is 1."""
        given = [card.data[0].reals(1)[0] if card.data else 0.0 for _, card in self._solid]
        if not any(given):
            return None
        values, stated = np.ones(len(self._is_cell)), None
        for (part, card), value in zip(self._solid, given, strict=True):
            elements = self._sets.elements_of(part, card)
            values[elements] = value or 1.0
            if value and self._is_cell[elements].any():
                if not 0 < value < np.inf:
                    raise card.data[0].error(f"the thickness is {value}. Make it positive.")
                stated = stated or (card, value)
        if stated is None:
            return None
        card, value = stated
        if (other := self._is_cell & ~np.isclose(values, value, rtol=1e-9, atol=0)).any():
            raise card.line.error(
                f"this section is {value:g} thick, but element "
                f"{self._sets.element_labels[other][0]} is {values[other][0]:g}, and a plane mesh "
                "has one thickness. Give every element that one, or mesh the body in 3-D."
            )
        return value

    def refuse_duplicate_cells(self) -> None:
        """A cell that is listed twice counts once. It is refused if both copies have a section."""
        blocks = [block.nodes[:, : shape_of(block.kind)[1]] for block in self._body.cells]
        numbers = labels(np.concatenate([np.pad(x, [(0, 0), (0, 8 - x.shape[1])]) for x in blocks]))
        if numbers.max() + 1 == len(numbers):
            return
        has_section = np.zeros(len(self._is_cell), dtype=bool)
        for part, card in self._solid:
            has_section[self._sets.elements_of(part, card)] = True
        numbers = numbers[has_section[self._is_cell]]
        if len(duplicates := numbers[np.bincount(numbers)[numbers] > 1]):
            a, b, *_ = self._sets.element_labels[has_section & self._is_cell][
                numbers == duplicates[0]
            ]
            raise InputError(
                f"{self._body.cells[0].card.line.path}: elements {a} and {b} have the same nodes, "
                "and each has a section. Cells may not overlap. Remove one."
            )


def _local_axes(card: Card, known: dict[str, Card], elements: Numbers, centres: Array) -> Array:
    """(elements, 2, 3) the directions of x and y that an *ORIENTATION gives these elements.

    `known` holds the deck's *DISTRIBUTION cards by name.
    """
    system = card.options.get("SYSTEM", "RECTANGULAR")
    if system not in ("RECTANGULAR", "CYLINDRICAL"):
        raise _UnsupportedOrientation(f"SYSTEM={system} is not read")
    if (definition := card.options.get("DEFINITION", "COORDINATES")) != "COORDINATES":
        raise _UnsupportedOrientation(f"DEFINITION={definition} is not read")
    if not card.data:
        raise card.line.error("this *ORIENTATION has no points. Add them.")
    first, *more = card.data
    if (table := known.get("".join(first.fields()).upper())) is None:
        a, b, origin = np.reshape(first.reals(9), (3, 3))
    else:
        a, b, origin = *_distribution_points(table, elements), np.zeros(3)
    if system == "CYLINDRICAL":
        y = np.cross(b - a, centres - a)
        x = np.cross(y, b - a)
    else:
        x = a - origin
        y = np.cross(np.cross(x, b - origin), x)
    axes = np.stack([np.broadcast_to(each, centres.shape) for each in (x, y)], axis=1)
    lengths = np.linalg.norm(axes, axis=2, keepdims=True)
    axes = np.divide(axes, lengths, out=np.full(axes.shape, np.nan), where=lengths > 0)
    for line in more[:1]:
        if "".join(line.fields()[1:]).upper() in known:
            raise _UnsupportedOrientation("a *DISTRIBUTION of angles is not read")
        about, degrees = line.reals(2)
        if about not in (0, 1, 2, 3):
            raise line.error("a rotation is about the axis 1, 2 or 3.")
        turn = Rotation.from_rotvec(np.eye(3)[max(int(about), 1) - 1] * degrees, degrees=True)
        frame = np.concatenate([axes, np.cross(axes[:, :1], axes[:, 1:])], axis=1)
        axes = turn.as_matrix().T[:2] @ frame
    return np.asarray(axes)


def _distribution_points(card: Card, elements: Numbers) -> Array:
    """(2, elements, 3) the points a and b. A line without a label is the default."""
    if card.options.get("LOCATION", "ELEMENT") != "ELEMENT":
        raise _UnsupportedOrientation("its *DISTRIBUTION is not on elements")
    rows, default = {}, [np.nan] * 6
    for line in card.data:
        if is_label(label := line.text.partition(",")[0].strip()):
            rows[int(label)] = line.reals(7)[1:]
        elif label:
            raise _UnsupportedOrientation(
                f"its *DISTRIBUTION must list elements by number, not '{label:.80}'"
            )
        else:
            default = line.reals(7)[1:]
    values = np.array([rows.get(label, default) for label in elements.tolist()])
    return values.reshape(-1, 2, 3).transpose(1, 0, 2)
