"""Reading the mesh of an Abaqus or CalculiX deck."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from duhem.base.errors import InputError
from duhem.meshes.mesh import DECK_AXES, MeshFile, shape_of
from duhem.meshes.readers.abaqus.cards import read_cards
from duhem.meshes.readers.abaqus.parts import placement, read_parts
from duhem.meshes.readers.abaqus.sections import Sections
from duhem.meshes.readers.abaqus.sets import Sets
from duhem.meshes.readers.abaqus.skipped import refuse_springs_and_shells, skipped_cards
from duhem.meshes.readers.building import build_mesh, fields_by_block


def read_inp(path: Path) -> MeshFile:
    cards, sources = read_cards(path)
    deck, parts = read_parts(cards)
    used = [part for part in parts if part.instances] or parts
    dim = max(part.dim for part in (deck, *used))
    bodies = [part for part in (deck, *used) if part.dim == dim]
    if dim < 2 or not bodies[0].nodes:
        raise InputError(f"{path}: it has no cells. It needs *NODE, and solid or plane *ELEMENT.")
    names = [c.option("NAME") for body in bodies for c in body.instances] or [
        body.name for body in bodies
    ]
    if len(bodies) > 1 or len(names) > 1:
        raise InputError(
            f"{path}: its cells are in more than one part or instance ({', '.join(names)}), and "
            "ties and contact are not supported. Merge them into one."
        )
    (body,) = bodies
    points = np.concatenate([table[:, 1:] for _, table in body.nodes])
    R, shift = placement(body)
    points, sets = points @ R.T + shift, Sets(path, deck, body, parts)
    sections = Sections(deck, body, sets)
    blocks, fields = [], []
    axes, fault = sections.axes(points)
    arrays = fields_by_block({} if axes is None else {DECK_AXES: axes}, sets.blocks)
    for elements, block, on_block in zip(body.elements, sets.blocks, arrays, strict=True):
        # A rigid tool or handle is a way to load the body, which the case replaces.
        if not elements.is_rigid or shape_of(block[0])[0] == dim:
            blocks.append(block)
            fields.append(on_block)
    mesh = build_mesh(path, points, blocks, sets.groups(), fields)
    skipped = skipped_cards(cards, mesh)
    refuse_springs_and_shells(cards, [deck, *used], body, sets)
    sections.refuse_duplicate_cells(len(mesh.cells))
    kinds = {each.card.option("TYPE").upper(): each.family for each in body.cells if dim == 2}
    thickness = None if dim == 3 or "axisymmetric" in kinds.values() else sections.thickness()
    return replace(
        mesh, skipped=skipped, sources=sources, kinds=kinds, thickness=thickness, axes_fault=fault
    )
