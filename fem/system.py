"""The stiffness matrix of a structure, in PETSc."""

import ctypes
from collections.abc import Iterable
from itertools import pairwise

import dolfinx
import numpy as np
from dolfinx import fem
from petsc4py import PETSc
from scipy import sparse

from duhem.fem.case import Solver
from duhem.fem.kernels import Compiler, kernel
from duhem.fem.solvers import LinearSolver
from duhem.material.contract import Array, Indices


class LinearSystem:
    """Sums cell matrices and solves with them. Every method is collective, `close` included.

    Prescribed entries keep their rows, so that multigrid sees whole nodes.
    """

    def __init__(
        self,
        space: fem.FunctionSpace,
        fixed: Indices,
        symmetric: bool,
        settings: Solver,
        source: str,
        compiler: Compiler,
    ) -> None:
        """`fixed` lists the prescribed ones among this rank's own entries."""
        self._comm, self._fixed = space.mesh.comm, fixed
        nodes, dim = space.dofmap.index_map, space.dofmap.index_map_bs
        self._sum = _LocalSum(space, compiler)
        self._rows = (fixed + dim * nodes.local_range[0]).astype(PETSc.IntType)
        self._matrix = _matrix(space, symmetric)
        self._solution, self._load = self._matrix.createVecs()
        self._symmetric_part = self._matrix
        if not symmetric:
            self._symmetric_part = _matrix(space, True)
            self._sum.add_to(self._symmetric_part)
            self._symmetric_part.assemble()
        self._ready, self._shift = False, 0.0
        matrices = self._matrix, self._symmetric_part
        self.solver = self._judge = LinearSolver(*matrices, settings, source)
        if settings.petsc:
            # Nothing is known of what a case's own preconditioner does with an unstable body.
            self._judge = LinearSolver(*matrices, Solver(method=settings.method), source)

    def assemble(self, parts: Iterable[tuple[Indices | slice, Array]]) -> bool:
        """Sum the matrices, (cells, n, n), of some cells after another. False unless finite."""
        self._sum.values[:] = 0
        for cells, K in parts:
            self._sum.add(cells, K)
        if not all(self._comm.allgather(bool(np.isfinite(self._sum.values.sum())))):
            return False
        self._matrix.zeroEntries()
        self._sum.add_to(self._matrix)
        self._matrix.assemble()
        self._ready, self._shift = False, 0.0
        return True

    def multiply(self, x: Array) -> Array:
        """The whole matrix, before `shift`, times a vector. Both are this rank's own entries."""
        self._solution.array[:] = x
        self._matrix.mult(self._solution, self._load)
        return np.array(self._load.array_r)

    def shift(self, shift: float) -> None:
        """Hold the prescribed entries, and raise the assembled diagonal by this much in all."""
        if self._ready and shift == self._shift:
            return
        matrix, part = self._matrix, self._symmetric_part
        if not self._ready:
            matrix.getDiagonal(self._load)
            diagonal = self._load.norm(PETSc.NormType.N1) / self._load.size
            matrix.zeroRowsColumns(self._rows, diagonal or 1.0)
        if shift != self._shift:
            matrix.shift(shift - self._shift)
        if part is not matrix:
            transpose = matrix.transpose(PETSc.Mat())
            matrix.copy(part, PETSc.Mat.Structure.SAME_NONZERO_PATTERN)
            part.axpy(1.0, transpose, PETSc.Mat.Structure.SUBSET_NONZERO_PATTERN)
            part.scale(0.5)
            transpose.destroy()
        self._ready, self._shift = True, shift
        self.solver.current = self._judge.current = False

    def is_positive(self, noise: Array) -> bool:
        """Whether every motion takes work, after `shift`. `noise` is a random load."""
        self._load.array[:] = noise
        return self._judge.is_positive(self._load, self._solution)

    def solve(self, load: Array, accuracy: float) -> Array | None:
        """After `shift`, the solution that is zero where prescribed, or None if the solver failed.

        Its residual is at most `accuracy` times the load.
        """
        self._load.array[:] = load
        self._load.array[self._fixed] = 0
        if not self.solver.solve(self._load, self._solution, accuracy):
            return None
        self._solution.array[self._fixed] = 0
        return np.array(self._solution.array_r)

    def close(self) -> None:
        self.solver.close()
        self._judge.close()
        for each in (self._matrix, self._symmetric_part, self._solution, self._load):
            each.destroy()


class _LocalSum:
    """This rank's part of the matrix. PETSc takes whole rows several times faster than cells."""

    def __init__(self, space: fem.FunctionSpace, compiler: Compiler) -> None:
        self._scatter = kernel(space.mesh.comm, compiler, "scatter")
        self._scatter.argtypes = [*[ctypes.c_int64] * 3, *[ctypes.c_void_p] * 6]
        dofmap, self._dim = space.dofmap, space.dofmap.index_map_bs
        shape = dofmap.list.shape
        self._nodes = dofmap.index_map.local_to_global(dofmap.list.ravel()).reshape(shape)
        used, numbers = np.unique(self._nodes.ravel(), return_inverse=True)
        entries = np.ones(numbers.size, dtype=bool), (np.arange(numbers.size) // shape[1], numbers)
        incidence = sparse.csr_array(entries, (shape[0], len(used)))
        graph = (incidence.T @ incidence).tocsr()
        # Rows of one length lie together, because one call to PETSc takes many of those.
        order = np.argsort(np.diff(graph.indptr), kind="stable")
        graph = graph[order].sorted_indices()
        self._rows, self._row_nodes = np.argsort(order)[numbers].reshape(shape), used[order]
        self._starts, self._columns = graph.indptr.astype(np.int64), used[graph.indices]
        self._runs = [*np.unique(np.diff(self._starts), return_index=True)[1], len(used)]
        self.values = np.zeros(self._dim**2 * graph.nnz)

    def add(self, cells: Indices | slice, K: Array) -> None:
        given = [np.ascontiguousarray(each) for each in (self._rows[cells], self._nodes[cells], K)]
        arrays = (*given, self._starts, self._columns, self.values)
        self._scatter(*given[0].shape, self._dim, *(array.ctypes.data for array in arrays))

    def add_to(self, matrix: PETSc.Mat) -> None:
        for first, last in pairwise(self._runs):
            rows, span = self._row_nodes[first:last, None], slice(*self._starts[[first, last]])
            columns = self._columns[span].reshape(len(rows), -1)
            values = self.values.reshape(-1, self._dim**2)[span].reshape(len(rows), -1)
            numbers = (each.astype(PETSc.IntType) for each in (rows, columns))
            matrix.setValuesBlockedRCV(*numbers, values, addv=True)


def _matrix(space: fem.FunctionSpace, symmetric: bool) -> PETSc.Mat:
    comm, dofmap = space.mesh.comm, space.dofmap
    pattern = dolfinx.cpp.la.SparsityPattern(
        comm, [dofmap.index_map] * 2, [dofmap.index_map_bs] * 2
    )
    for nodes in dofmap.list:
        pattern.insert(nodes, nodes)
    pattern.finalize()
    matrix = dolfinx.cpp.la.petsc.create_matrix(comm, pattern, "aij")
    matrix.setOption(PETSc.Mat.Option.SYMMETRIC, symmetric)
    matrix.setOption(PETSc.Mat.Option.SYMMETRY_ETERNAL, True)
    positions = matrix.createVecRight()
    owned = space.tabulate_dof_coordinates()[: dofmap.index_map.size_local, : dofmap.index_map_bs]
    positions.array[:] = owned.ravel()
    modes = PETSc.NullSpace().createRigidBody(positions)
    matrix.setNearNullSpace(modes)
    modes.destroy()
    positions.destroy()
    return matrix
