"""Whether cells that touch are joined, and none overlaps another.

A facet that only one cell has must face empty space, or be one side of a crack.
"""

import basix
import numpy as np
from scipy.spatial import KDTree

from duhem.base.arrays import Array, Flags, Indices, extremes
from duhem.base.errors import InputError
from duhem.fem.mesh.cell_search import PointTree, outward_normals, pull_back
from duhem.fem.mesh.geometry import basix_cells, coordinate_element, equal_pairs, point_text
from duhem.meshes.mesh import FACETS, POSITION_TOLERANCE, MeshFile, components, labels, shape_of

_TOUCH = 1e-3
"""Cells do not touch if their gap is over this fraction of their thickness, in any size of mesh."""
_MATCH = 1e-2
"""Nodes on the two sides of a crack match if they are within this fraction of that thickness."""
_SLIVER = 29
"""Facets that meet at fewer degrees are taken for two meshes of one curved surface."""
_PORE, _RARE = 15, 0.02
"""Missing tetrahedra may leave pores as sharp as `_PORE` degrees, at up to the fraction `_RARE` of
the facets. Those are not taken for slivers."""
_FEW_FACETS = 5000
"""A boundary of up to this many facets is tried at many points of each."""
_BATCH = 1 << 15
_JOIN = "Mesh the parts together: in gmsh, with BooleanFragments or Coherence."


def check_conforming(file: MeshFile) -> None:
    """Refuse hanging nodes, faces that touch but do not match, and cells that overlap.

    The cells must not be inverted.
    """
    boundary, pieces = _Boundary(file), file.pieces()
    if (apart := pieces != pieces[boundary.places]).any():
        raise boundary.unmerged(file.points[apart.argmax()])
    (free,) = np.nonzero(~boundary.cracks() & ~boundary.tied)
    if len(free):
        _check_contact(boundary, free)
        _check_slivers(boundary, free)


class _Boundary:
    """The facets that only one cell has."""

    def __init__(self, file: MeshFile) -> None:
        self.file, self.points = file, file.points[:, : file.dim]
        self.element, self.nodes = coordinate_element(file), basix_cells(file)
        self.close = POSITION_TOLERANCE * np.ptp(self.points, axis=0).max()
        rings = np.array(FACETS[shape_of(file.cell_type)])
        # basix has the same facets, but in an order of its own.
        own = [set(file.cells[0, ring]) for ring in rings]
        listed = [set(self.nodes[0, f]) for f in basix.topology(self.element.cell_type)[-2]]
        closures = self.element.entity_closure_dofs[file.dim - 1]
        self.closures = np.array([closures[listed.index(facet)] for facet in own])
        """(facets of a cell, nodes) in the order of `FACETS`, as positions in `nodes`."""
        self.corners = basix.geometry(self.element.cell_type)[self.closures[:, : rings.shape[1]]]

        self.neighbours = self._neighbours(rings)
        """(cells, facets) the cell across each, or −1."""
        self.cells, self.sides = np.nonzero(self.neighbours < 0)
        self.vertices = file.cells[self.cells[:, None], rings[self.sides]]
        """(facets, vertices) around each."""
        self.facet_nodes = self.nodes[self.cells[:, None], self.closures[self.sides]]
        self.normals = np.empty((len(self.cells), file.dim))
        self.thickness = np.empty(len(self.cells))
        """(facets,) the least height of each one's cell."""
        for start in range(0, len(self.cells), _BATCH):
            batch = slice(start, start + _BATCH)
            vertices = self.points[file.vertices[self.cells[batch]]]
            normals = outward_normals(vertices)
            self.normals[batch] = normals[np.arange(len(normals)), self.sides[batch]]
            self.thickness[batch] = _thickness(vertices, normals)
        self.tied = np.zeros(len(self.cells), dtype=bool)
        for nodes in file.tied_nodes():
            self.tied |= np.isin(self.vertices, nodes).all(axis=1)
        self.places, self.matches = self._coincident()
        """(nodes,) each: the first node that coincides with each node, and the first that matches
        it across a crack."""

    def error(self, cause: str, point: Array, mend: str = _JOIN) -> InputError:
        place = point_text(point[: self.file.dim], self.close)
        return InputError(f"{self.file.path}: {cause.format(place)}. {mend}")

    def unmerged(self, point: Array) -> InputError:
        return self.error(
            "two pieces touch at {} but share no node, so each is free to move through the other",
            point,
            "Merge their nodes: in gmsh, with BooleanFragments or Coherence.",
        )

    def cracks(self) -> Flags:
        """(facets,) those that face a twin of the same body, node for node."""
        a, b = equal_pairs(labels(self.matches[self.vertices]))
        cracks = np.zeros(len(self.cells), dtype=bool)
        facing = np.einsum("ni,ni->n", self.normals[a], self.normals[b]) < 0
        facing &= ~(self.tied[a] & self.tied[b])
        if not facing.any():
            return cracks
        a, b = a[facing], b[facing]
        bodies = self._bodies()
        joined = bodies[self.cells[a]] == bodies[self.cells[b]]
        a_places, b_places = (np.sort(self.places[self.vertices[each]]) for each in (a, b))
        if (unmerged := a[~joined & (a_places == b_places).all(axis=1)]).size:
            ring = self.vertices[unmerged[0]]
            doubled = np.bincount(self.places)[self.places[ring]] > 1
            raise self.unmerged(self.points[ring[doubled.argmax()]])
        cracks[a[joined]] = cracks[b[joined]] = True
        return cracks

    def _bodies(self) -> Indices:
        """(cells,) equal numbers for those that whole facets connect."""
        cells, sides = np.nonzero(self.neighbours >= 0)
        links = np.column_stack([cells, self.neighbours[cells, sides]])
        return components(links, len(self.neighbours))

    def _neighbours(self, rings: Indices) -> Indices:
        facets = self.file.cells[:, rings].reshape(-1, rings.shape[1])
        numbers = labels(facets)
        a, b = equal_pairs(numbers)
        bad = np.bincount(numbers)[numbers[a]] > 2
        if self.file.dim == 3:
            # Cells on opposite sides of a facet run around it in opposite directions.
            first = facets[a].argmin(axis=1), facets[b].argmin(axis=1)
            bad |= facets[a, (first[0] + 1) % rings.shape[1]] != facets[b, first[1] - 1]
        if bad.any():
            centre = self.points[facets[a[bad][0]]].mean(axis=0)
            raise self.error("cells overlap at the face that they share near {}", centre)
        across = np.full(len(facets), -1)
        across[a], across[b] = b // len(rings), a // len(rings)
        if self.element.degree > 1:
            nodes = self.nodes[:, self.closures].reshape(len(facets), -1)
            # In the corner of a crack, a facet may have its vertices on the front and an edge open.
            nodes = np.sort(np.where(np.isin(nodes, nodes[across < 0]), -1, nodes))
            if (bad := (nodes[a] != nodes[b]).any(axis=1)).any():
                raise self.error(
                    "two cells share the corners of the face near {}, but not its other nodes",
                    self.points[facets[a[bad][0]]].mean(axis=0),
                    "Merge those nodes.",
                )
        return across.reshape(-1, len(rings))

    def _coincident(self) -> tuple[Indices, Indices]:
        thickness = np.full(len(self.points), np.inf)
        np.minimum.at(thickness, self.facet_nodes, self.thickness[:, None])
        (nodes,) = np.nonzero(thickness < np.inf)
        points, reach = self.points[nodes], _MATCH * thickness[nodes]
        tree = KDTree(points)
        crowded = tree.query(points, [2], distance_upper_bound=reach.max())[0][:, 0] <= reach
        distance, other = tree.query(points[crowded], min(8, len(nodes)))
        links = np.stack(np.broadcast_arrays(nodes[crowded, None], nodes[other]), axis=2)
        least = thickness[links].min(axis=2)

        def firsts(within: Array) -> Indices:
            numbers = components(links[distance <= within], len(self.points))
            return np.unique(numbers, return_index=True)[1][numbers]

        return firsts(np.minimum(self.close, _TOUCH * least)), firsts(_MATCH * least)


def _thickness(vertices: Array, normals: Array) -> Array:
    low, high = extremes(vertices @ normals.mT, 1)
    return extremes(high - low, 1)[0]


def _samples(boundary: _Boundary, free: Indices) -> Array:
    """(facets, samples, dim) points within these facets, clear of their edges."""
    shape = basix.cell.sub_entity_type(boundary.element.cell_type, boundary.file.dim - 1, 0)
    parts = 7 if len(free) <= _FEW_FACETS else 3 if shape == basix.CellType.triangle else 2
    lattice = basix.create_lattice(shape, parts, basix.LatticeType.equispaced, False)
    samples = np.empty((len(free), len(lattice), boundary.file.dim))
    for side, corners in enumerate(boundary.corners):
        reference = corners[0] + lattice @ (corners[1 : boundary.file.dim] - corners[0])
        weights = boundary.element.tabulate(0, reference)[0, :, :, 0][:, boundary.closures[side]]
        own = boundary.sides[free] == side
        samples[own] = weights @ boundary.points[boundary.facet_nodes[free[own]]]
    return samples


def _check_contact(boundary: _Boundary, free: Indices) -> None:
    """Refuse a node or another point of a free facet that is on or in a cell that lacks it."""
    samples = _samples(boundary, free)
    nodes, first = np.unique(boundary.facet_nodes[free], return_index=True)
    # At the rim of a tie, a node lies on the other side's cells.
    loose = ~np.isin(nodes, boundary.facet_nodes[boundary.tied])
    nodes, first = nodes[loose], first[loose]
    points = np.concatenate([boundary.points[nodes], samples.reshape(-1, boundary.file.dim)])
    facets = np.concatenate(
        [free[first // boundary.closures.shape[1]], free.repeat(samples.shape[1])]
    )
    linear = basix.create_element(basix.ElementFamily.P, boundary.element.cell_type, 1)
    tree, count = PointTree(points), linear.dim
    straight = linear.tabulate(0, boundary.element.points)[0, :, :, 0]
    for start in range(0, len(boundary.nodes), _BATCH):
        cell_nodes = boundary.nodes[start : start + _BATCH]
        positions = boundary.points[cell_nodes]
        vertices = boundary.points[boundary.file.vertices[start : start + _BATCH]]
        reach = np.minimum(boundary.close, _TOUCH * _thickness(vertices, outward_normals(vertices)))
        # A quadratic cell strays from its straight one by less than twice what its nodes do.
        bulge = np.linalg.norm(positions - straight @ positions[:, :count], axis=2).max(axis=1)
        hits = []
        for cells, found in tree.near(vertices, 2 * bulge + reach):
            owners, is_node = boundary.cells[facets[found]], found < len(nodes)
            own = (owners == cells + start) | (owners == boundary.neighbours[cells + start].T).any(
                0
            )
            matches = boundary.matches[nodes[found[is_node]]]
            own[is_node] |= (matches == boundary.matches[cell_nodes[cells[is_node]]].T).any(axis=0)
            if not own.all():
                cells, found = cells[~own], found[~own]
                _, distance = pull_back(boundary.element, positions[cells], points[found])
                touch = np.minimum(reach[cells], _TOUCH * boundary.thickness[facets[found]])
                hits += found[distance <= touch].tolist()
        if hits and min(hits) < len(nodes):
            raise boundary.error(
                "the node at {} is a hanging node: it lies on or in a cell that does not have it, "
                "so cells touch or overlap there without being joined",
                points[min(hits)],
            )
        if hits:
            raise boundary.error(
                "the face at {} lies on or in another cell but matches none of its faces, as "
                "beside a hanging node, so cells touch or overlap there without being joined",
                points[min(hits)],
            )


def _check_slivers(boundary: _Boundary, free: Indices) -> None:
    """Refuse a facet that meets, at each of its vertices, another that lies almost flat on it.

    On a curved or warped interface, hanging nodes and crossed diagonals leave such a sliver of
    space, and do not touch the facet that they belong on.
    """
    width, normals = boundary.vertices.shape[1], boundary.normals[free]
    places = boundary.places[boundary.vertices[free]].ravel()
    # Most nodes have no two facets that face each other, since all look much the same way.
    sums = np.zeros_like(boundary.points)
    np.add.at(sums, places, normals.repeat(width, axis=0))
    along = np.einsum("ni,ni->n", sums[places], normals.repeat(width, axis=0))
    folded = np.isin(places, places[along <= 0.3 * np.linalg.norm(sums[places], axis=1) + 1e-9])
    corners = np.flatnonzero(folded)[np.argsort(places[folded], kind="stable")]
    counts = np.bincount(places[corners])
    ends = np.cumsum(counts)[places[corners]]
    starts = ends - counts[places[corners]]
    wide, narrow = np.cos(np.radians([_SLIVER, _PORE]))
    # The cosine of the least angle between each corner and one that lies over it.
    met = np.zeros(len(places))

    def edges(corner: Indices) -> Array:
        """(corners, dim − 1, dim) those that leave each."""
        ring = (corner[:, None] + [0, 1, -1][: boundary.file.dim]) % width
        tips = boundary.points[boundary.vertices[free[corner // width, None], ring]]
        return np.asarray(tips[:, 1:] - tips[:, :1])

    def covers(own: Array, other: Array) -> Flags:
        """Whether the middle of the other corner lies over this one."""
        coordinates = np.linalg.solve(own @ own.mT, own @ other.sum(axis=1)[..., None])
        return np.asarray((coordinates > 1e-3).all(axis=(1, 2)))

    # Each corner is paired with each other at its place, in turn.
    waiting, turn = np.arange(len(corners)), 0
    while len(waiting):
        a, b = corners[waiting], corners[starts[waiting] + turn]
        cosine = -np.einsum("ni,ni->n", normals[a // width], normals[b // width])
        a, b, cosine, turn = a[cosine > wide], b[cosine > wide], cosine[cosine > wide], turn + 1
        waiting = waiting[starts[waiting] + turn < ends[waiting]]
        own, other = edges(a), edges(b)
        rise = np.einsum("ni,nki->n", normals[a // width], other)
        outside = rise >= -_TOUCH * boundary.thickness[free[a // width]]
        over = outside & (covers(own, other) | covers(other, own))
        met[a] = np.maximum(met[a], cosine * over)
    closed = met.reshape(-1, width).min(axis=1)
    if closed.max() > (narrow if width == 3 and (closed > wide).mean() < _RARE else wide):
        raise boundary.error(
            "the face near {} shares its corners with faces that lie almost on it but do not "
            "match it, as at a hanging node on a curved surface, so the cells are not joined there",
            boundary.points[boundary.vertices[free[closed.argmax()]]].mean(axis=0),
        )
