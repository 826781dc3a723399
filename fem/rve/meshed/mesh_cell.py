"""A periodic cell on a dolfinx mesh, with an assembled stiffness.

The ranks divide the elements and the factorisation. Each holds all of x, which is small beside
those.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

import dolfinx
import numpy as np
from mpi4py import MPI
from petsc4py import PETSc
from scipy import sparse

from duhem.base.arrays import Array, Flags, Indices
from duhem.base.parallel import Comm, together
from duhem.fem.core.basis import Section
from duhem.fem.core.kernels import Compiler
from duhem.fem.core.krylov import Krylov
from duhem.fem.core.memory import MemoryEstimate
from duhem.fem.core.reductions import sum_in_place
from duhem.fem.core.sparse import direct_solver, negative_pivots, sparse_matrix
from duhem.fem.elements.body import Body
from duhem.fem.elements.enhanced import Enhanced
from duhem.fem.elements.mean_dilatation import MeanDilatation
from duhem.fem.elements.points import Committed, Region
from duhem.fem.mesh.geometry import basix_cells, coordinate_element
from duhem.fem.rve.cell import Element, Solver, Totals
from duhem.fem.rve.meshed.periodic_mesh import PeriodicMesh
from duhem.material.contract import Material

_ITERATIONS = 30
"""How many iterations a solve may take before the stiffness is factorised again."""


def mesh_memory(
    cells: int, nodes_per_cell: int, nodes: int, dim: int, state_size: float
) -> MemoryEstimate:
    """Counts the fields at the points, the copies of the element matrices, and the factors."""
    points = nodes_per_cell if nodes_per_cell != dim + 1 else 1
    per_cell = points * (3 * state_size + 400) + 8 * (3 * nodes_per_cell + 4) ** 2
    factors = 180 * (3 * nodes) ** (4 / 3) if dim == 3 else 600 * 3 * nodes
    return MemoryEstimate(8 * (cells * per_cell + factors), 200 * cells * nodes_per_cell)


class MeshCell:
    """A `Cell` of any mesh. A 2-D mesh is the section of a cell that does not vary along z."""

    def __init__(
        self,
        comm: Comm,
        mesh: PeriodicMesh,
        materials: Sequence[Material],
        element: Element,
        compiler: Compiler,
    ) -> None:
        """`mesh.phases` are positions in `materials`."""
        self.comm, self.materials = comm, list(materials)
        self.nodes, self.porous = int(mesh.images.max() + 1), bool(mesh.volumes().sum() < 1 - 1e-6)
        self.volume = float(np.prod(mesh.sides / mesh.sides.max()))
        file, plain = mesh.file, element == "full"
        patches = None if plain else mesh.patches()
        groups = np.arange(len(file.cells)) if patches is None else patches
        (mine,) = np.nonzero(groups * comm.size // (groups.max() + 1) == comm.rank)

        points = (file.points - file.points.min(axis=0))[:, : file.dim] / mesh.sides.max()
        cells, shape = basix_cells(file), coordinate_element(file)
        used, local = np.unique(cells[mine], return_inverse=True)
        part = dolfinx.mesh.create_mesh(MPI.COMM_SELF, local, shape, points[used])
        self._numbers = mine = mine[part.topology.original_cell_index]
        regions = []
        for number, material in enumerate(materials):
            (members,) = np.nonzero(mesh.phases[mine] == number)
            axes = None if mesh.rotations is None else mesh.rotations[mine[members]].mT[:, :2]
            regions.append(Region(material, members, axes))
        section = Section(prism=file.dim == 2)
        self._body: Body
        if element == "enhanced":
            self._body = Enhanced(part, regions, compiler, section)
        else:
            own = None if patches is None else patches[mine]
            self._body = MeanDilatation(
                part,
                shape.degree,
                regions,
                compiler,
                section,
                plain=plain,
                stabilised=False,
                patches=own,
            )
        # A cell's modes count as nodes of its own, which come after those of the mesh.
        count = self._body.modes // 3
        modes = self.nodes + count * mine[:, None] + np.arange(count)
        self.size = 3 * (self.nodes + count * len(cells)) + 9
        self._to_cells = _cell_map(
            mesh.images[cells[mine]], modes, self._body.basis.nodes, self.size
        )
        self._linearised: tuple[sparse.csr_array, sparse.bsr_array] | None = None

    def unknowns(self, free: Flags) -> Indices:
        return np.array_split(self._all_unknowns(free), self.comm.size)[int(self.comm.rank)]

    @contextmanager
    def loading(self, free: Flags, temperature: float) -> Iterator[Solver]:
        self._body.material.reset(temperature)
        with closing(_MeshSolver(self, self._all_unknowns(free), self.unknowns(free))) as solver:
            yield solver

    def forces(
        self, x: Array, dt: float, temperature: float, tangent: bool
    ) -> tuple[Array, float] | None:
        self._body.material.temperature = temperature
        if tangent:
            self._linearised = None
        self._u = (self._to_cells @ x).reshape(len(self._body.volumes), -1)
        with together(self.comm):
            forces = self._body.forces(self._u, dt)
        if any(self.comm.allgather(forces is None)):
            return None
        assert forces is not None
        return sum_in_place(self.comm, self._to_cells.T @ forces.ravel()), float(
            np.vdot(forces, forces)
        )

    def multiply(self, x: Array) -> Array:
        to_cells, blocks = self._stiffness()
        return sum_in_place(self.comm, to_cells.T @ (blocks @ (to_cells @ x)))

    def commit(self) -> Totals:
        material, volumes = self._body.material, self._body.volumes.ravel()
        before = material.dissipated
        material.commit()
        added = material.dissipated - before
        mine = [volumes @ material.energy, volumes @ added, material.left_range.sum()]
        energy, dissipation, outside = sum_in_place(self.comm, np.array(mine))
        return Totals(energy, dissipation, bool(outside), material.largest_strength_loss())

    def local(self, x: Array, temperature: float) -> tuple[Indices, Array, Array, Array, Array]:
        self.forces(x, 0.0, temperature, False)
        body = self._body
        weights = body.volumes / body.volumes.sum(axis=1, keepdims=True)
        F = body.deformation_gradients(self._u, np.arange(len(weights)))
        means = (np.einsum("cq,cqij->cij", weights, one) for one in (F, body.cauchy()))
        inelastic = (weights * body.material.inelastic_from_rest().reshape(weights.shape)).sum(1)
        ratios = body.material.range_ratio.reshape(weights.shape).max(axis=1)
        return self._numbers, next(means), next(means), inelastic, ratios

    def save(self) -> Committed:
        return self._body.material.committed

    def restore(self, saved: Committed) -> None:
        self._body.material.committed = saved

    def _all_unknowns(self, free: Flags) -> Indices:
        # The first node is held, which removes the translations.
        return np.concatenate([np.arange(3, self.size - 9), self.size - 9 + np.flatnonzero(free)])

    def _stiffness(self) -> tuple[sparse.csr_array, sparse.bsr_array]:
        """T and the block-diagonal K, such that this rank's part of the stiffness is Tᵀ K T."""
        if self._linearised is None:
            K, to_cells, patches = self._body.stiffness(), self._to_cells, self._body.patches
            cells, size = K.shape[:2]
            if patches is not None and isinstance(self._body, MeanDilatation):
                gradients = self._body.patch_gradients().ravel()
                places = patches.repeat(size - 1), np.arange(len(gradients))
                theta = sparse.csr_array((gradients, places)) @ to_cells
                rows = np.column_stack([places[1].reshape(cells, -1), len(gradients) + patches])
                to_cells = sparse.vstack([to_cells, theta], format="csr")[rows.ravel()]
            blocks = sparse.bsr_array((K, np.arange(cells), np.arange(cells + 1)))
            self._linearised = to_cells, blocks
        return self._linearised

    def is_finite(self) -> bool:
        """Whether the last stiffness is finite on all ranks."""
        return all(self.comm.allgather(bool(np.isfinite(self._stiffness()[1].data).all())))

    def assembled(self, unknowns: Indices) -> sparse.coo_array:
        """This rank's contribution to the symmetric part of the last stiffness."""
        to_cells, blocks = self._stiffness()
        if not self._body.material.symmetric:
            blocks = (blocks + blocks.T) / 2
        to_cells = to_cells[:, unknowns]
        return (to_cells.T @ (blocks.tocsr() @ to_cells)).tocoo()


class _MeshSolver:
    """A `Solver` by GMRES, with the factors of the symmetric part of an earlier stiffness."""

    def __init__(self, cell: MeshCell, all_unknowns: Indices, mine: Indices) -> None:
        self._cell, self._all_unknowns, self._mine = cell, all_unknowns, mine
        self._krylov = Krylov(cell.comm, len(mine), "fgmres", self._multiply, self._precondition)
        self._factors = ExitStack()
        self._factorisation_cost, self._extra_iterations = len(all_unknowns) ** (2 / 3) / 10, np.inf
        """The cost of a factorisation, and what reusing the last one has cost, in iterations."""
        self._diagonal: Array | float = 0.0
        self._negative = 0

    def solve(self, load: Array, accuracy: float, diagonal: Array | float) -> Array | None:
        self._diagonal = diagonal
        for _ in range(2 if self._cell.is_finite() else 0):
            if self._extra_iterations > self._factorisation_cost:
                self._factorise()
            v, solved = self._krylov.solve(load, accuracy, _ITERATIONS)
            self._extra_iterations += max(0, self._krylov.iterations - 2) if solved else np.inf
            if solved:
                return self._expanded(v)
        return None

    def is_positive_definite(self, noise: Array, diagonal: Array | float) -> bool:
        self._diagonal = diagonal
        if self._extra_iterations <= self._factorisation_cost and not self._negative:
            verdict = self._krylov.is_positive_definite(noise, _ITERATIONS)
            if verdict is not None:
                return verdict
        self._factorise()
        return not self._negative

    def close(self) -> None:
        self._krylov.close()
        self._factors.close()

    def _factorise(self) -> None:
        self._factors.close()
        part = self._cell.assembled(self._all_unknowns)
        own = np.searchsorted(self._all_unknowns, self._mine)
        rows, columns = (np.concatenate([each, own]).astype(PETSc.IntType) for each in part.coords)
        matrix = sparse_matrix(self._cell.comm, len(own), rows, columns)
        values = np.concatenate([part.data, np.broadcast_to(self._diagonal, own.shape)])
        matrix.setValuesCOO(values, PETSc.InsertMode.INSERT_VALUES)
        self._solver = direct_solver(matrix)
        self._solution, self._load = matrix.createVecs()
        pc = self._solver.getPC()
        for each in (matrix, self._solver, pc, self._solution, self._load):
            self._factors.callback(each.destroy)
        self._solver.setUp()
        self._negative, self._extra_iterations = negative_pivots(pc), 0

    def _expanded(self, v: Array) -> Array:
        x = np.zeros(self._cell.size)
        x[self._mine] = v
        return sum_in_place(self._cell.comm, x)

    def _multiply(self, v: Array) -> Array:
        return np.asarray(self._cell.multiply(self._expanded(v))[self._mine] + self._diagonal * v)

    def _precondition(self, load: Array) -> Array:
        self._load.array[:] = load
        self._solver.solve(self._load, self._solution)
        return np.array(self._solution.array_r)


def _cell_map(images: Indices, modes: Indices, positions: Array, size: int) -> sparse.csr_array:
    """The map from x to the cells' values, less a translation of each cell.

    `images` is (cells, nodes), `modes` (cells, modes), and `positions` (cells, nodes, dim).
    """
    cells, nodes, dim = positions.shape
    offsets = np.zeros((cells, nodes + 3 - dim + modes.shape[1], 3))
    offsets[:, :nodes, :dim] = positions - positions[:, :1]
    offsets[:, nodes : nodes + 3 - dim, 2] = 1
    rows = np.delete(
        np.arange(offsets.size // 3).reshape(cells, -1), range(nodes, nodes + 3 - dim), 1
    )
    shape = offsets.size // 3, size // 3 - 3
    picks = sparse.coo_array(
        (np.ones(rows.size), (rows.ravel(), np.hstack([images, modes]).ravel())), shape=shape
    )
    arms = sparse.coo_array(offsets.reshape(-1, 3))
    affine = [sparse.kron(arms, np.eye(3)[:, [i]], "coo") for i in range(3)]
    to_cells = sparse.csr_array(sparse.hstack([sparse.kron(picks, np.eye(3), "coo"), *affine]))
    to_cells.eliminate_zeros()
    return to_cells
