"""A periodic cell on a mesh, whose elements, stiffness and unknowns the ranks divide.

Each rank assembles its elements as if they were not periodic. An image of a node is a copy of it,
as a ghost is, whose displacement differs by (F̄ − I) times their distance.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import dolfinx
import numpy as np
from mpi4py import MPI

from duhem.base.arrays import Array, Flags, Indices
from duhem.base.parallel import Comm, together
from duhem.fem.core.basis import Section
from duhem.fem.core.exchange import Nodes
from duhem.fem.core.kernels import Compiler
from duhem.fem.core.reductions import sum_in_place
from duhem.fem.elements.batches import Region
from duhem.fem.elements.body import Body
from duhem.fem.elements.enhanced import Enhanced
from duhem.fem.elements.mean_dilatation import MeanDilatation
from duhem.fem.elements.points import Committed
from duhem.fem.linear.blocks import BlockMatrix, incidence
from duhem.fem.linear.mixed import Constraints
from duhem.fem.linear.solvers import DIRECT_LIMIT, LinearSolver, Plan, factor_bytes
from duhem.fem.linear.stiffness import Stiffness
from duhem.fem.mesh.geometry import basix_cells, coordinate_element
from duhem.fem.rve.cell import Element, Solver, Totals
from duhem.fem.rve.meshed.patches import Patches
from duhem.fem.rve.meshed.periodic_part import PeriodicPart
from duhem.material.contract import Material


def mesh_memory(cells: int, nodes_per_cell: int, nodes: int, dim: int, state_size: float) -> float:
    """Counts the fields at the points, the matrix with its preconditioner, and reading the mesh."""
    points = nodes_per_cell if nodes_per_cell != dim + 1 else 1
    per_cell = points * (3 * state_size + 200) + 15 * nodes_per_cell**2
    factors = 4 * factor_bytes(min(3 * nodes, DIRECT_LIMIT[dim]), dim)
    return cells * (8 * per_cell + 200 * nodes_per_cell) + factors


class MeshCell:
    """A `Cell` of any mesh. A 2-D mesh is the section of a cell that does not vary along z."""

    def __init__(
        self,
        comm: Comm,
        part: PeriodicPart,
        materials: Sequence[Material],
        element: Element,
        compiler: Compiler,
    ) -> None:
        """`part.phases` are positions in `materials`."""
        self.comm, self.materials, self._dim = comm, list(materials), part.file.dim
        self.nodes, self.porous, self.volume = part.all_nodes, part.porous, part.volume
        file, shape = part.file, coordinate_element(part.file)
        cells, points = basix_cells(file), file.points[:, : file.dim]
        mesh = dolfinx.mesh.create_mesh(MPI.COMM_SELF, cells, shape, points)
        order = np.array(mesh.topology.original_cell_index)
        self._numbers, regions = part.cells[order], []
        for number, material in enumerate(materials):
            (members,) = np.nonzero(part.phases[order] == number)
            axes = None if part.rotations is None else part.rotations[order[members]].mT[:, :2]
            regions.append(Region(material, members, axes))
        section = Section(prism=file.dim == 2)
        self._body: Body
        if element == "enhanced":
            self._body = Enhanced(mesh, regions, compiler, section)
        else:
            self._body = MeanDilatation(
                mesh,
                shape.degree,
                regions,
                compiler,
                section,
                plain=element == "full",
                stabilised=False,
                patches=None if part.patches is None else part.patches[order],
            )
        self._lay_out(part, cells[order])
        groups = np.arange(len(cells)) if self._body.patches is None else self._body.patches
        cliques = incidence(groups[:, None], self._cells, self._shared.size)
        neighbours, symmetric = cliques.T.tocsr() @ cliques, self._body.material.symmetric
        self._matrix = BlockMatrix(self._shared, 3, neighbours, symmetric, compiler)
        self._patches: Patches | None = None
        if isinstance(self._body, MeanDilatation) and self._body.patches is not None:
            self._patches = Patches(self._body, self._cells, self._matrix)
        incompressible = any(comm.allgather(self._body.any_incompressible))
        mixed = incompressible and self._dim == 3 and self._patches is not None
        self._plan = Plan.of(comm, 3 * self.nodes, self._dim, "auto", incompressible, True, mixed)
        wanted = mixed and self._plan.method == "multigrid"
        self._constraints = self._patches.constraints() if self._patches and wanted else None

    def _lay_out(self, part: PeriodicPart, cells: Indices) -> None:
        """Number the owned nodes, the cells' modes, a prism's extra node, and then the copies."""
        comm, owned, prism = self.comm, part.owned, 3 - self._dim
        modes = np.arange(len(cells) * (self._body.modes // 3)).reshape(len(cells), -1)
        extra = modes.size + prism
        before = np.cumsum([0, *comm.allgather(extra)])
        self._shared = Nodes(comm, owned + extra, part.originals + before[part.owners])
        last = np.full((len(cells), prism), owned + modes.size)
        self._cells = np.hstack([cells + extra * (cells >= owned), last, owned + modes])
        """(cells, nodes + modes)"""
        self._arms = np.insert(part.file.points, [owned] * extra, 0, axis=0)
        """(nodes, 3) what F̄ − I multiplies in the displacement of each."""
        self._arms[owned + modes.size : owned + extra, 2] = 1
        self._positions = self._arms[: owned + extra].copy()
        self._positions[owned:] = np.nan
        # The first node is held, which removes the translations.
        held = [0] * (comm.rank == 0) + [owned + modes.size] * prism
        self._fixed = (3 * np.array(held, np.intp)[:, None] + np.arange(3)).ravel()
        self.size = 3 * self._shared.owned + 9

    def unknowns(self, free: Flags) -> Indices:
        macro = self.size - 9 + np.flatnonzero(free & (self.comm.rank == 0))
        return np.append(np.delete(np.arange(self.size - 9), self._fixed), macro)

    @contextmanager
    def loading(self, free: Flags, temperature: float) -> Iterator[Solver]:
        self._body.material.reset(temperature)
        border = self._arms @ np.eye(9)[free].reshape(-1, 3, 3).mT
        self._stiffness = Stiffness(self._matrix, self._positions, self._fixed, border=border)
        with closing(_MeshSolver(self._stiffness, self._plan, free, self._constraints)) as solver:
            yield solver

    def forces(
        self, x: Array, dt: float, temperature: float, tangent: bool
    ) -> tuple[Array, float] | None:
        self._body.material.temperature = temperature
        u = self._displacements(x)
        self._u = self._matrix.taken(self._cells, u)
        with together(self.comm):
            forces = self._body.forces(self._u, dt, tangent)
        if any(self.comm.allgather(forces is None)):
            return None
        assert forces is not None
        if tangent and not self._assemble(u):
            return None
        nodal = self._matrix.summed(self._cells, forces)
        return self._conjugate(nodal), float(np.vdot(forces, forces))

    def multiply(self, x: Array) -> Array:
        return self._conjugate(self._matrix.product(self._displacements(x)))

    def commit(self) -> Totals:
        material, volumes = self._body.material, self._body.volumes.ravel()
        before = material.dissipated
        material.commit()
        added = material.dissipated - before
        mine = [volumes @ material.energy, volumes @ added, material.left_range.sum()]
        energy, dissipation, outside = sum_in_place(self.comm, np.array(mine))
        loss = max(self.comm.allgather(material.largest_strength_loss()))
        return Totals(energy, dissipation, bool(outside), loss)

    def local(self, x: Array, temperature: float) -> tuple[Indices, Array, Array, Array, Array]:
        self.forces(x, 0.0, temperature, False)
        body = self._body
        weights = body.shares()
        F = body.deformation_gradients(self._u, np.arange(len(weights)))
        inelastic = (weights * body.material.inelastic_from_rest().reshape(weights.shape)).sum(1)
        ratios = body.material.range_ratio.reshape(weights.shape).max(axis=1)
        mean_F = np.einsum("cq,cqij->cij", weights, F)
        return self._numbers, mean_F, body.mean_stresses()[0], inelastic, ratios

    def save(self) -> Committed:
        return self._body.material.committed

    def restore(self, saved: Committed) -> None:
        self._body.material.return_to(saved)

    def _displacements(self, x: Array) -> Array:
        w = self._shared.everywhere(x[:-9].reshape(-1, 3))
        return np.asarray(w + self._arms @ x[-9:].reshape(3, 3).T)

    def _conjugate(self, forces: Array) -> Array:
        """From the forces on this rank's nodes, those on x."""
        moments = sum_in_place(self.comm, forces.T @ self._arms)
        return np.append(self._shared.collect(forces), moments)

    def _assemble(self, u: Array) -> bool:
        """At these displacements of the nodes. Return whether the stiffness is finite."""
        self._stiffness.displace(u[: self._shared.owned])
        self._matrix.clear()
        if self._patches:
            self._patches.assemble()
        else:
            for cells, K in self._body.matrices(condensed=False):
                self._matrix.add(self._cells[cells], K)
        return self._stiffness.renew()


class _MeshSolver:
    """A `Solver`, whose unknowns leave out the entries that are held."""

    def __init__(
        self, stiffness: Stiffness, plan: Plan, free: Flags, constraints: Constraints | None
    ) -> None:
        self._of, self._free = stiffness, free
        self._solver = LinearSolver(stiffness, plan, constraints)
        self._probe = LinearSolver(stiffness, plan) if constraints else self._solver
        self._unknowns = np.delete(np.arange(stiffness.size), stiffness.fixed)

    def solve(self, load: Array, accuracy: float, diagonal: Array | float) -> Array | None:
        self._of.set_springs(self._padded(diagonal))
        return self._change(self._solver.solve(self._padded(load), accuracy))

    def estimate(self, load: Array, accuracy: float, diagonal: Array | float) -> Array | None:
        self._of.set_springs(self._padded(diagonal))
        return self._change(self._solver.estimate(self._padded(load), accuracy))

    def _change(self, v: Array | None) -> Array | None:
        if v is None:
            return None
        v[self._of.fixed], H = 0, np.zeros(9)
        H[self._free] = self._of.sizes(v)
        return np.append(v[: self._of.nodal], H)

    def is_positive_definite(self, noise: Array, diagonal: Array | float) -> bool:
        self._of.set_springs(self._padded(diagonal))
        return self._probe.is_positive_definite(self._padded(noise))

    def close(self) -> None:
        for solver in dict.fromkeys([self._solver, self._probe]):
            solver.close()

    def _padded(self, values: Array | float) -> Array:
        padded = np.zeros(self._of.size)
        padded[self._unknowns] = values
        return padded
