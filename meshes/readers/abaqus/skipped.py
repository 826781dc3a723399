"""The cards of a deck that are not read, and whether the structure is the same without them."""

import re
from collections.abc import Iterator

import numpy as np

from duhem.meshes.mesh import Group, MeshFile, shape_of
from duhem.meshes.readers.abaqus.cards import Card
from duhem.meshes.readers.abaqus.keywords import (
    CONNECTOR_PROPERTIES,
    CONSTRAINTS,
    DELIMITERS,
    INTERACTIONS,
    MODIFIERS,
    PARAMETERS,
    SECTIONS,
)
from duhem.meshes.readers.abaqus.parts import Part
from duhem.meshes.readers.abaqus.sets import Sets

_NO_EFFECT = re.compile(r"HEADING|RESTART|END\w+|\w*(OUTPUT|PRINT|FILE)")
"""Keywords that do not affect the results."""


def skipped_cards(cards: list[Card], mesh: MeshFile) -> list[str]:
    """The keywords of the cards that are not read. One that defines the structure is refused.

    A constraint within one piece of the mesh is a way to hold or load it, which the case replaces.
    """
    skipped: dict[str, str] = {}
    pieces = int(mesh.pieces().max()) + 1
    groups: dict[str, list[Group]] = {}
    for group in mesh.groups:
        if (group.vertices >= 0).any():
            groups.setdefault(group.name.upper(), []).append(group)
    for card in cards:
        sides = (x.upper() for line in card.data for x in line.fields()[:2])
        if card.keyword == "TIE" and all(side in groups for side in sides):
            continue
        name = " ".join(card.line.fields()[0].upper().split())
        if cause := next(_reasons_to_refuse(card, groups, mesh.dim, pieces), None):
            raise card.line.error(f"{name} {cause}, or remove the card to solve without it.")
        if not (card.keyword in (*PARAMETERS, *DELIMITERS) or _NO_EFFECT.fullmatch(card.keyword)):
            skipped.setdefault(card.keyword, name)
    return list(skipped.values())


def refuse_springs_and_shells(
    cards: list[Card], parts: list[Part], bodies: dict[Part, Sets]
) -> None:
    """Refuse springs between nodes of the cells, and shells and bars that are bonded to them."""
    keywords = {card.keyword: card for card in cards}
    if keywords.keys() & CONNECTOR_PROPERTIES:
        used = {
            sets: np.concatenate([x.ravel() for k, x in sets.blocks if shape_of(k)[0] == body.dim])
            for body, sets in bodies.items()
        }
        for part, line in ((p, line) for p in parts for card in p.connectors for line in card.data):
            ends = {sets: sets.nodes_of(part, line.fields()[1:3], line) for sets in used}
            if sum(np.isin(np.unique(ends[sets]), used[sets]).sum() for sets in used) == 2:
                raise line.error(
                    "this spring or connector joins two nodes of the cells, and would carry no "
                    "load. Mesh it as a solid, or remove it to solve without it."
                )
    bond = next((keywords[keyword] for keyword in CONSTRAINTS if keyword in keywords), None)
    rigid = [c.options.get("ELSET", "").upper() for c in cards if c.keyword == "RIGIDBODY"]
    # The assembly names the elements of a rigid part by a set of its own.
    has_rigid_part = any(rigid)
    for part, card in ((p, c) for p in parts for c in p.sections if c.keyword in SECTIONS):
        if bond is None or (part not in bodies and part.instances and has_rigid_part):
            continue
        if part in bodies and card.keyword == "SOLIDSECTION":
            has_others = len(part.cells) < len(part.elements)
            is_member = has_others and not bodies[part].are_cells(part, card)
        else:
            is_member = bool(part.elements)
        if is_member and card.options.get("ELSET", "").upper() not in rigid:
            raise card.line.error(
                f"this section is for shells, beams or trusses, which the *{bond.keyword} of line "
                f"{bond.line.number} may bond to the cells, and they would carry no load. Mesh "
                "them as solids, or remove the section to solve without them."
            )


def _reasons_to_refuse(
    card: Card, groups: dict[str, list[Group]], dim: int, pieces: int
) -> Iterator[str]:
    """How the structure would differ without this card, and what to do about it."""
    merge = "Merge the mesh so that they share their nodes"
    if card.keyword in MODIFIERS:
        yield "is not supported, and the body would be another. Put what it does into the mesh"
    if pieces > 1 and card.keyword in INTERACTIONS:
        yield f"is not supported, and the mesh is {pieces} pieces that it may join. {merge}"
    elements = groups.get(card.options.get("ELSET", "").upper(), [])
    dims = {group.dim for group in elements if not group.node_set}
    if card.keyword == "RIGIDBODY" and dim in dims:
        yield "is not supported, and its cells would deform. Give them a stiff material in the case"
    if card.keyword in SECTIONS and dims and dim not in dims:
        yield "is for shells, beams or trusses, which would carry no load. Mesh them as solids"
