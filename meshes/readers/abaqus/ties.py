"""The *TIE cards of a deck. Where their nodes match, those are merged."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from duhem.base.arrays import Array
from duhem.meshes.mesh import (
    EDGES,
    POSITION_TOLERANCE,
    Block,
    Group,
    Numbers,
    components,
    shape_of,
)
from duhem.meshes.readers.abaqus.cards import Card
from duhem.meshes.readers.abaqus.keywords import normalised


def tied(
    cards: list[Card], points: Array, blocks: Sequence[Block], groups: list[Group]
) -> tuple[list[Block], list[Group], list[tuple[str, str]]]:
    """The blocks and the groups with merged nodes, and the names of the surfaces that do not match.

    A tie to something that has no cells, such as a rigid tool, is a way to load the body.
    """
    close, pairs, rest = POSITION_TOLERANCE * np.ptp(points, axis=0).max(), [], []
    for card, line in ((c, line) for c in cards if c.keyword == "TIE" for line in c.data):
        sides = [
            [x for x in groups if normalised(x.name) == normalised(name) and len(x.vertices)]
            for name in line.fields()[:2]
        ]
        if len(sides) < 2 or not all(sides):
            continue
        if any(word.startswith("CYCLIC") for word in card.options):
            raise card.line.error("cyclic symmetry is not supported. Mesh the whole body.")
        first, second = (_nodes(side, blocks) for side in sides)
        distances, nearest = KDTree(points[second]).query(points[first])
        others = KDTree(points[first]).query(points[second])[0]
        if (distances <= close).all() and (others <= close).all() and _same_faces(sides, points):
            pairs.append(np.column_stack([first, second[nearest]]))
        elif not np.isin(first, second).all():
            rest.append((sides[0][0].name, sides[1][0].name))
    if not pairs:
        return list(blocks), groups, rest
    same = components(np.concatenate(pairs), len(points))
    kept = np.unique(same, return_index=True)[1][same]
    merged = [replace(group, vertices=kept[group.vertices]) for group in groups]
    return [(name, kept[nodes]) for name, nodes in blocks], merged, rest


def _nodes(surface: list[Group], blocks: Sequence[Block]) -> Numbers:
    """With those in the middle of its edges."""
    found = [vertices := np.concatenate([group.vertices.ravel() for group in surface])]
    edges = [x.vertices for x in surface if not x.node_set]
    sides = [np.sort([x, np.roll(x, 1, axis=1)], axis=0).reshape(2, -1) for x in edges]
    keys = np.concatenate([vertices[:0], *((a << 32) + b for a, b in sides)])
    for name, nodes in blocks:
        if (shape := shape_of(name)) in EDGES and nodes.shape[1] > shape[1]:
            ends = np.sort(nodes[:, EDGES[shape]])
            inside = np.isin((ends[..., 0] << 32) + ends[..., 1], keys)
            found.append(nodes[:, shape[1] : shape[1] + inside.shape[1]][inside])
    return np.unique(np.concatenate(found))


def _same_faces(sides: list[list[Group]], points: Array) -> bool:
    """Two meshes may have the same nodes, and split the space between them differently."""
    if any(group.node_set for side in sides for group in side):
        return True
    first, second = (np.vstack([points[x.vertices].mean(axis=1) for x in side]) for side in sides)
    close = POSITION_TOLERANCE * np.ptp(points, axis=0).max()
    return bool((KDTree(second).query(first)[0] <= close).all())
