"""Reading the mesh of an Abaqus or CalculiX deck."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from duhem.base.errors import InputError
from duhem.meshes.mesh import DECK_AXES, Block, Group, MeshFile, group_of, shape_of
from duhem.meshes.readers.abaqus.cards import read_cards
from duhem.meshes.readers.abaqus.parts import Part, placement, read_parts
from duhem.meshes.readers.abaqus.sections import Sections
from duhem.meshes.readers.abaqus.sets import Sets
from duhem.meshes.readers.abaqus.skipped import refuse_springs_and_shells, skipped_cards
from duhem.meshes.readers.abaqus.ties import tied
from duhem.meshes.readers.building import Arrays, build_mesh, fields_by_block


def read_inp(path: Path) -> MeshFile:
    cards, sources = read_cards(path)
    deck, parts = read_parts(cards)
    dim = max(part.dim for part in (deck, *parts))
    bodies = [part for part in (deck, *parts) if part.dim == dim]
    if dim < 2 or not all(body.nodes for body in bodies):
        raise InputError(f"{path}: it has no cells. It needs *NODE, and solid or plane *ELEMENT.")
    if len(loose := [x.name for x in bodies if x is not deck and not x.instances]) > 1:
        raise InputError(f"{path}: nothing places its parts {', '.join(loose)}. Add *INSTANCE.")
    sets = {body: Sets(path, deck, body, parts) for body in bodies}
    sections = {body: Sections(deck, body, sets[body]) for body in bodies}
    points, fault = np.empty((0, 3)), ""
    blocks: list[Block] = []
    fields: list[Arrays] = []
    groups: list[tuple[Part, Group]] = []
    for body, own in sets.items():
        (R, shift), first = placement(body), len(points)
        placed = np.concatenate([table[:, 1:] for _, table in body.nodes]) @ R.T + shift
        axes, cause = sections[body].axes(placed, any(x.is_oriented for x in sections.values()))
        arrays = fields_by_block({} if axes is None else {DECK_AXES: axes}, own.blocks)
        for elements, (kind, nodes), on_block in zip(
            body.elements, own.blocks, arrays, strict=True
        ):
            # A rigid tool or handle is a way to load the body, which the case replaces.
            if not elements.is_rigid or shape_of(kind)[0] == dim:
                blocks.append((kind, first + nodes))
                fields.append(on_block)
            if len(bodies) > 1 and body.instances and shape_of(kind)[0] == dim:
                groups.append((body, group_of(body.instances[0].option("NAME"), None, blocks[-1])))
        groups += [(body, replace(x, vertices=first + x.vertices)) for x in own.groups()]
        points, fault = np.concatenate([points, placed]), fault or cause
    blocks, named, ties = tied(cards, points, blocks, _unambiguous(groups, deck))
    mesh = replace(build_mesh(path, points, blocks, named, fields), ties=ties)
    skipped = skipped_cards(cards, mesh)
    refuse_springs_and_shells(cards, [deck, *parts], sets)
    for one in sections.values():
        one.refuse_duplicate_cells()
    cells = [each for body in bodies for each in body.cells if dim == 2]
    kinds = {each.card.option("TYPE").upper(): each.family for each in cells}
    plane = dim == 2 and "axisymmetric" not in kinds.values()
    given = [one.thickness() for one in sections.values() if plane]
    if len({one or 1.0 for one in given}) > 1:
        raise InputError(
            f"{path}: its parts differ in thickness, and a plane mesh has one. Give them all the "
            "same, or mesh the body in 3-D."
        )
    thickness = next(filter(None, given), None)
    return replace(
        mesh, skipped=skipped, sources=sources, kinds=kinds, thickness=thickness, axes_fault=fault
    )


def _unambiguous(groups: list[tuple[Part, Group]], deck: Part) -> list[Group]:
    """A name that two parts use must be given with its instance."""
    shared = {value.upper() for card in deck.sets for value in card.options.values()}
    parts = defaultdict(set)
    for body, group in groups:
        parts[group.name.upper()].add(body.name)
    return [x for _, x in groups if (key := x.name.upper()) in shared or len(parts[key]) == 1]
