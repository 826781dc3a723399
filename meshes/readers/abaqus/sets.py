"""The sets and surfaces of an Abaqus deck, as groups."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from duhem.base.errors import InputError
from duhem.meshes.mesh import FACETS, Group, Numbers, group_of, labels, node_set, shape_of
from duhem.meshes.readers.abaqus.cards import Card, Line, is_label
from duhem.meshes.readers.abaqus.elements import Elements
from duhem.meshes.readers.abaqus.keywords import normalised
from duhem.meshes.readers.abaqus.parts import Part


class _Labels:
    """The positions, in the order of the deck, of nodes or of elements."""

    def __init__(self, numbers: Numbers, what: str, path: Path) -> None:
        self._order = np.argsort(numbers)
        self._sorted = numbers[self._order]
        if (twice := np.diff(self._sorted) == 0).any():
            raise InputError(f"{path}: {what} {self._sorted[1:][twice][0]} is defined twice.")

    def find(self, numbers: Numbers) -> Numbers:
        """−1 for one that is not defined."""
        at = np.searchsorted(self._sorted, numbers).clip(max=len(self._sorted) - 1)
        return np.where(self._sorted[at] == numbers, self._order[at], -1)

    def between(self, first: int, last: int, step: int) -> Numbers:
        span = slice(*np.searchsorted(self._sorted, [first, last + 1]))
        return np.asarray(self._order[span][(self._sorted[span] - first) % step == 0])


class Sets:
    """The sets and surfaces of the deck and of its body. What lies in other parts is left out."""

    def __init__(self, path: Path, deck: Part, body: Part, parts: list[Part]) -> None:
        self._deck, self._body = deck, body
        self._instances = {c.option("NAME").upper(): part for part in parts for c in part.instances}
        # Without an assembly, a part stands for its own instance.
        self._instances = self._instances or {part.name.upper(): part for part in parts}
        nodes = np.concatenate([table[:, 0] for _, table in body.nodes]).astype(np.int64)
        elements = np.concatenate([block.labels for block in body.elements])
        self.element_labels = elements
        self._labels = {
            "NSET": _Labels(nodes, "node", path),
            "ELSET": _Labels(elements, "element", path),
        }
        self.blocks = [(block.kind, self._connectivity(block)) for block in body.elements]
        self._starts = np.cumsum([0, *(len(block.labels) for block in body.elements)])
        self._members: dict[tuple[Part, str, str], Numbers] = {}
        self._spellings: dict[str, str] = {}
        owners = list(dict.fromkeys([body, deck]))
        for kind in ("ELSET", "NSET"):
            for part in owners:
                for card in part.sets:
                    if card.keyword in (kind, {"ELSET": "ELEMENT", "NSET": "NODE"}[kind]):
                        self._define(part, kind, card)
        self._surfaces = [
            (part, card) for part in owners for card in part.sets if card.keyword == "SURFACE"
        ]

    def groups(self) -> Iterator[Group]:
        for (part, kind, key), members in self._members.items():
            for name in self._names(part, kind, key):
                if kind == "NSET":
                    yield node_set(name, members)
                else:
                    yield from (group_of(name, None, block) for block in self._blocks(members))
        for part, card in self._surfaces:
            key = self._key(card.option("NAME"))
            for name in self._names(part, "SURFACE", key):
                yield from self._surface(name, part, card)

    def elements_of(self, part: Part, card: Card) -> Numbers:
        """The positions of the elements that a card of this part names by ELSET=."""
        return self._resolve(part, "ELSET", [card.option("ELSET")], card.line)

    def are_cells(self, part: Part, card: Card) -> bool:
        """Whether all the elements of the card's ELSET= have the body's dimension."""
        blocks = self._blocks(self.elements_of(part, card))
        return all(shape_of(kind)[0] == self._body.dim for kind, _ in blocks)

    def nodes_of(self, part: Part, entries: list[str], line: Line) -> Numbers:
        """The positions of the nodes that these labels and set names of a part mean."""
        return self._resolve(part, "NSET", entries, line)

    def _names(self, part: Part, kind: str, key: str) -> Iterator[str]:
        """The names of a set: its own, and INSTANCE.NAME.

        If the part and the assembly both have one of that name, the short name goes to the part's
        element set, which sections use, or to the assembly's node set or surface, which loads use.
        """
        name, preferred = self._spellings[key], self._body if kind == "ELSET" else self._deck
        surfaces = (
            normalised(c.option("NAME")) for owner, c in self._surfaces if owner is preferred
        )
        taken = key in surfaces if kind == "SURFACE" else (preferred, kind, key) in self._members
        if part is preferred or not taken:
            yield name
        yield from (f"{instance.option('NAME')}.{name}" for instance in part.instances)

    def _key(self, name: str) -> str:
        """Names match regardless of case and blanks. The first spelling names the group."""
        self._spellings.setdefault(normalised(name), name)
        return normalised(name)

    def _connectivity(self, block: Elements) -> Numbers:
        nodes = self._labels["NSET"].find(block.nodes)
        if (nodes < 0).any():
            element, node = np.argwhere(nodes < 0)[0]
            raise block.card.line.error(
                f"element {block.labels[element]} uses node {block.nodes[element, node]}, which "
                "is not defined. Add it to *NODE."
            )
        return nodes

    def _define(self, part: Part, kind: str, card: Card) -> None:
        if card.keyword != kind and kind not in card.options:
            return
        key, known = (part, kind, self._key(card.option(kind))), self._labels[kind]
        found = [self._members.get(key, np.empty(0, dtype=np.int64))]
        if instance := card.options.get("INSTANCE"):
            if instance.upper() not in self._instances:
                raise card.line.error(f"there is no instance '{instance}'. Check its name.")
            part = self._instances[instance.upper()]
        in_body = part is self._body
        if card.keyword == "NODE":
            found += [known.find(t[:, 0].astype(int)) for c, t in self._body.nodes if c is card]
        elif card.keyword == "ELEMENT":
            found += [known.find(b.labels) for b in self._body.elements if b.card is card]
        elif "GENERATE" in card.options:
            found += [known.between(*_generate_range(line)) for line in card.data if in_body]
        else:
            found += [self._resolve(part, kind, line.fields(), line) for line in card.data]
        if card.keyword == "NSET" and "ELSET" in card.options:
            found += [nodes.ravel() for _, nodes in self._blocks(self.elements_of(part, card))]
        self._members[key] = np.unique(np.concatenate(found))

    def _resolve(self, part: Part, kind: str, entries: list[str], line: Line) -> Numbers:
        """The positions of what these labels and sets hold. Either may be INSTANCE.ENTRY."""
        numbers, found = [], []
        for entry in entries:
            prefix, dot, rest = entry.partition(".")
            owner = part
            if dot and prefix.upper() in self._instances:
                owner, entry = self._instances[prefix.upper()], rest
            if is_label(entry):
                numbers += [int(entry)] * (owner is self._body)
            elif (owner, kind, normalised(entry)) in self._members:
                found.append(self._members[owner, kind, normalised(entry)])
            elif owner in (self._body, self._deck):
                raise line.error(f"'{entry:.80}' is no number and no *{kind} above. Define it.")
        # Sets may hold elements that are skipped, such as springs.
        positions = self._labels[kind].find(np.array(numbers, dtype=np.int64))
        return np.concatenate([positions[positions >= 0], *found])

    def _blocks(self, elements: Numbers) -> Iterator[tuple[str, Numbers]]:
        which = np.searchsorted(self._starts, elements, side="right") - 1
        for index in np.unique(which):
            kind, nodes = self.blocks[index]
            yield kind, nodes[elements[which == index] - self._starts[index]]

    def _surface(self, name: str, part: Part, card: Card) -> Iterator[Group]:
        """Nothing for an analytical or a combined surface."""
        kind, dim = card.options.get("TYPE", "ELEMENT"), self._body.dim
        if kind not in ("ELEMENT", "NODE") or card.options.keys() & {"COMBINE", "CROP"}:
            return
        listed: dict[str, tuple[Line, list[Numbers]]] = {}
        for line in card.data:
            entry, face, *_ = *line.fields(), "", ""
            if kind == "NODE":
                yield node_set(name, self._resolve(part, "NSET", [entry], line))
            else:
                elements = self._resolve(part, "ELSET", [entry], line)
                listed.setdefault(face.upper(), (line, []))[1].append(elements)
        for face, (line, parts) in listed.items():
            for block in self._blocks(np.concatenate(parts)):
                shape = shape_of(block[0])
                if shape[0] < dim or shape not in FACETS:
                    yield group_of(name, None, block)
                    continue
                faces = [block[1][:, ring] for ring in FACETS[shape]]
                if face in [f"{s}{n + 1}" for s in "SE" for n in range(len(faces))]:
                    yield Group(name, None, dim - 1, faces[int(face[1:]) - 1])
                elif not face:
                    yield from (Group(name, None, dim - 1, self._free_faces(x)) for x in faces)
                elif face not in ("SPOS", "SNEG"):
                    raise line.error(f"a {block[0]} has no face '{face}'. Use S1, S2 and so on.")

    def _free_faces(self, faces: Numbers) -> Numbers:
        """Those of the faces, (faces, vertices), that belong to only one cell."""
        every = np.concatenate(
            [
                _corners(nodes[:, ring])
                for kind, nodes in self.blocks
                if shape_of(kind)[0] == self._body.dim
                for ring in FACETS[shape_of(kind)]
            ]
        )
        every = every[np.isin(every, np.append(faces, -1)).all(axis=1)]
        numbers = labels(np.concatenate([_corners(faces), every]) + 1)
        return np.asarray(faces[np.bincount(numbers[len(faces) :])[numbers[: len(faces)]] == 1])


def _corners(faces: Numbers) -> Numbers:
    """(faces, 4) with −1 for a vertex that a face lacks, or repeats as a collapsed one does."""
    rings = np.sort(np.pad(faces, [(0, 0), (0, 4 - faces.shape[1])], constant_values=-1))
    return np.where(np.diff(rings, prepend=-1) == 0, -1, rings)


def _generate_range(line: Line) -> tuple[int, int, int]:
    numbers = line.integers()
    if len(numbers) not in (2, 3) or numbers[1] < numbers[0] or 0 in numbers[2:]:
        raise line.error(f"GENERATE needs first, last and step, not '{line.text:.80}'.")
    first, last, step, *_ = *numbers, 1
    return first, last, step
