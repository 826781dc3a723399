"""A mesh file spread over the ranks, and the nodes, facets and points that a case names."""

from collections.abc import Sequence

import basix
import dolfinx
import numpy as np
from dolfinx import fem, la

from duhem.base.arrays import Array, Flags, Indices
from duhem.base.errors import InputError
from duhem.base.parallel import Comm, together
from duhem.fem.core.exchange import GlobalRows
from duhem.fem.mesh.cell_search import pull_back
from duhem.fem.mesh.converted import MeshPart
from duhem.fem.mesh.geometry import basix_cells, coordinate_element, point_text
from duhem.fem.mesh.groups import find_group
from duhem.fem.structure.case import AXES, Place
from duhem.meshes.mesh import POSITION_TOLERANCE, Group, in_group

_PROBE_REACH = 0.05
"""How far outside a cell a probe may lie, relative to the cell: facets cut curved corners."""


class Domain:
    """Every method is collective, its errors included."""

    def __init__(self, comm: Comm, part: MeshPart) -> None:
        self.comm, self.part, self.dim = comm, part, part.file.dim
        self.file = file = part.file
        """This rank's part of the mesh file."""
        self.length = float(np.ptp(part.bounds, axis=0).max())
        self.file_nodes = GlobalRows(comm, part.nodes)
        cells = basix_cells(file)
        here = dolfinx.graph.adjacencylist(np.full((len(cells), 1), comm.rank, dtype=np.int32))
        self.mesh = dolfinx.mesh.create_mesh(
            comm,
            part.nodes[cells],
            coordinate_element(file),
            self.file_nodes.to_block(file.points[:, : file.dim]),
            (lambda *_: here._cpp_object) if comm.size > 1 else None,
        )
        before = comm.scan(len(cells)) - len(cells)
        self.order: Indices = np.array(self.mesh.topology.original_cell_index, np.intp) - before
        """(cells,) the position in the part of each of the mesh's cells."""
        self.cell_numbers = part.cells[self.order]
        """(cells,) their positions in the whole file."""
        self.cell_nodes = cells[self.order]
        """(cells, nodes) their nodes in the part."""

    def group(
        self, key: str | int, dims: Sequence[int], source: str, node_sets: bool = False
    ) -> Group:
        """This rank's part of what `find_group` finds."""
        with together(self.comm):
            return find_group(self.file, key, dims, source, node_sets)

    def nodes(self, space: fem.FunctionSpace, place: Place, source: str) -> Flags:
        """(nodes,) which of this rank's nodes of `space`, ghosts included, are at `place`."""
        if isinstance(place, dict):
            marks = self._on_plane(space.tabulate_dof_coordinates(), place)
        else:
            group = self.group(place, [*reversed(range(self.dim)), self.dim], source)
            element = space.element.basix_element
            if group.node_set:
                # A node that a higher order adds is in the set if those that place it are.
                placing = coordinate_element(self.file).tabulate(0, element.points)[0, :, :, 0]
                outside = ~np.isin(self.cell_nodes, group.vertices)
                inside = space.dofmap.list[~(outside @ (np.abs(placing) > 1e-9).T)]
            else:
                cells, entities = np.nonzero(self.members(group, group.dim))
                closure = np.array(element.entity_closure_dofs[group.dim])
                inside = space.dofmap.list[cells[:, None], closure[entities]]
            marks = np.zeros(len(space.tabulate_dof_coordinates()), dtype=bool)
            marks[inside] = True
        # A rank may hold a node of the group but none of the group's entities around it.
        shared = la.vector(space.dofmap.index_map)
        shared.array[:] = marks
        shared.scatter_reverse(la.InsertMode.add)
        shared.scatter_forward()
        self._require(marks, place, "node", source)
        return np.asarray(shared.array > 0)

    def facets(self, place: Place, source: str) -> Flags:
        """(cells, facets) which facets of this rank's cells are on the boundary at `place`."""
        topology, dim = self.mesh.topology, self.dim
        topology.create_connectivity(dim - 1, dim)
        vertices = self._entities(dim - 1)
        numbers = topology.connectivity(dim, dim - 1).array.reshape(vertices.shape[:2])
        outer = np.isin(numbers, dolfinx.mesh.exterior_facet_indices(topology))
        if isinstance(place, dict):
            chosen = outer & self._on_plane(self.file.points, place)[vertices].all(axis=2)
        elif (group := self.group(place, [dim - 1], source, node_sets=True)).node_set:
            closure = coordinate_element(self.file).entity_closure_dofs[dim - 1]
            chosen = outer & np.isin(self.cell_nodes, group.vertices)[:, closure].all(axis=2)
        else:
            chosen = self.members(group, dim - 1)
            if any(self.comm.allgather(bool((chosen & ~outer).any()))):
                raise InputError(
                    f"{source}: group '{place}' runs inside the body. Load only its boundary."
                )
        self._require(chosen, place, "boundary facet", source)
        return np.asarray(chosen)

    def members(self, group: Group, dim: int) -> Flags:
        """(cells, entities) which of the cells' entities of this dimension are in the group."""
        return in_group(self._entities(dim), group)

    def locate(self, point: Array, source: str) -> tuple[int, Array] | None:
        """The cell and the reference coordinates of `point`, on one rank, and None on the rest."""
        element = coordinate_element(self.file)
        nodes = self.file.points[self.cell_nodes, : self.dim]
        size = np.ptp(nodes, axis=1).max(axis=1)
        (near,) = np.nonzero(np.abs(nodes.mean(axis=1) - point).max(axis=1) <= 1.5 * size)
        distance, best = np.inf, None
        if len(near):
            reference, distances = pull_back(element, nodes[near], point)
            closest = np.argmin(distances / size[near])
            distance = distances[closest] / size[near[closest]]
            best = int(near[closest]), reference[closest]
        everyone = self.comm.allgather(distance)
        if min(everyone) > _PROBE_REACH:
            raise InputError(f"{source}: {point_text(point)} is outside the mesh. {self._bounds()}")
        return best if np.argmin(everyone) == self.comm.rank else None

    def _entities(self, dim: int) -> Indices:
        """(cells, entities, vertices) the file's nodes of each cell's entities of a dimension."""
        return np.asarray(self.cell_nodes[:, basix.topology(self.mesh.basix_cell())[dim]])

    def _on_plane(self, points: Array, plane: dict[str, float]) -> Flags:
        distance = points[:, [AXES.index(axis) for axis in plane]] - list(plane.values())
        return np.asarray((np.abs(distance) <= POSITION_TOLERANCE * self.length).all(axis=1))

    def _require(self, chosen: Flags, place: Place, what: str, source: str) -> None:
        if any(self.comm.allgather(bool(chosen.any()))):
            return
        if isinstance(place, dict):
            plane = ", ".join(f"{axis} = {value:g}" for axis, value in place.items())
            raise InputError(f"{source}: {{ {plane} }} selects no {what}. {self._bounds()}")
        raise InputError(
            f"{source}: group '{place}' holds no {what} of the body. It must share its nodes "
            "with the cells."
        )

    def _bounds(self) -> str:
        low, high = map(point_text, self.part.bounds[:, : self.dim])
        return f"The mesh spans {low} to {high}: check the position and its unit."
