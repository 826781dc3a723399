"""A structure's stiffness in PETSc: the matrix itself, and what a preconditioner is made from."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import dolfinx
import numpy as np
from dolfinx import fem
from petsc4py import PETSc
from scipy import sparse

from duhem.base.arrays import Array, Indices
from duhem.fem.core.kernels import Compiler, Kernels, read_source


class Matrices:
    """The full stiffness matrix and its symmetric part.

    Every method is collective, and `close` must be called. Prescribed entries keep their rows, so
    that multigrid sees whole nodes.
    """

    def __init__(
        self,
        space: fem.FunctionSpace,
        fixed: Indices,
        symmetric: bool,
        blocked: bool,
        compiler: Compiler,
        ties: PETSc.Mat | None = None,
    ) -> None:
        """`fixed` lists those of this rank's own entries that are prescribed, or follow others.
        With the `ties` T by which they do, the stiffness is Tᵀ K T.

        A `blocked` matrix multiplies twice as fast, but no preconditioner can be made from it.
        """
        self._comm, self.symmetric = space.mesh.comm, symmetric
        nodes, dim = space.dofmap.index_map, space.dofmap.index_map_bs
        self._sum = _LocalSum(space, compiler)
        self._rows = (fixed + dim * nodes.local_range[0]).astype(PETSc.IntType)
        pattern = _pattern(space)
        self._ties = ties
        self._untied = None if ties is None else _matrix(space, pattern, False, "aij")

        def empty(symmetric: bool, kind: str) -> PETSc.Mat:
            if self._untied is None:
                return _matrix(space, pattern, symmetric, kind)
            self._sum.put_in(self._untied)
            return _described(self._untied.ptap(ties), space, symmetric)

        self.full = empty(symmetric, "baij" if blocked else "aij")
        self.symmetric_part = self.full
        """The symmetric part, as it was at the last `update_symmetric_part`."""
        if blocked or not symmetric:
            self.symmetric_part = empty(True, "aij")
        self.version = self._part_version = 0
        """`version` rises with each change of the full matrix."""
        self._diagonal: float | None = None
        """The diagonal value of the prescribed rows, or None before `apply_supports`."""
        self._shift = 0.0

    def assemble(self, parts: Iterable[tuple[Indices | slice, Array]]) -> bool:
        """Sum batches of cells and their matrices, (cells, n, n). Return whether all is finite."""
        self._sum.values[:] = 0
        for cells, K in parts:
            self._sum.add(cells, K)
        if not all(self._comm.allgather(bool(np.isfinite(self._sum.values.sum())))):
            return False
        self._fill(self.full)
        self._diagonal, self._shift = None, 0.0
        return True

    def apply_supports(self, shift: float) -> None:
        """Decouple the prescribed entries, and set the total shift of the assembled diagonal."""
        if self._diagonal is None:
            diagonal = self.full.getDiagonal()
            self._diagonal = diagonal.norm(PETSc.NormType.N1) / diagonal.size or 1.0
            diagonal.destroy()
            self.full.zeroRowsColumns(self._rows, self._diagonal)
            self.version += 1
        if shift != self._shift:
            self.full.shift(shift - self._shift)
            self._shift, self.version = shift, self.version + 1

    @property
    def scale(self) -> float:
        """The mean size of the diagonal, after `apply_supports`."""
        assert self._diagonal is not None
        return self._diagonal

    def update_symmetric_part(self) -> None:
        """Bring `symmetric_part` up to date. `apply_supports` must have been called."""
        if (
            symmetric_part := self.symmetric_part
        ) is self.full or self._part_version == self.version:
            return
        self._fill(symmetric_part)
        symmetric_part.zeroRowsColumns(self._rows, self.scale)
        symmetric_part.shift(self._shift)
        if not self.symmetric:
            transpose = symmetric_part.transpose(PETSc.Mat())
            symmetric_part.axpy(1.0, transpose, PETSc.Mat.Structure.SUBSET_NONZERO_PATTERN)
            symmetric_part.scale(0.5)
            transpose.destroy()
        self._part_version = self.version

    def close(self) -> None:
        for matrix in (self.symmetric_part, self.full, self._untied):
            if matrix is not None:
                matrix.destroy()

    def _fill(self, matrix: PETSc.Mat) -> None:
        self._sum.put_in(matrix if self._untied is None else self._untied)
        if self._untied is not None:
            self._untied.ptap(self._ties, matrix)


class _LocalSum:
    """This rank's part of the matrix. PETSc takes whole rows several times faster than cells."""

    def __init__(self, space: fem.FunctionSpace, compiler: Compiler) -> None:
        source = read_source(__package__, "scatter_kernel.c")
        self._kernels = Kernels(space.mesh.comm, compiler, source)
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
        self._kernels.call("scatter", *given[0].shape, self._dim, *arrays)

    def put_in(self, matrix: PETSc.Mat) -> None:
        matrix.zeroEntries()
        for first, last in pairwise(self._runs):
            rows, span = self._row_nodes[first:last, None], slice(*self._starts[[first, last]])
            columns = self._columns[span].reshape(len(rows), -1)
            values = self.values.reshape(-1, self._dim**2)[span].reshape(len(rows), -1)
            numbers = (each.astype(PETSc.IntType) for each in (rows, columns))
            matrix.setValuesBlockedRCV(*numbers, values, addv=True)
        matrix.assemble()


def _pattern(space: fem.FunctionSpace) -> Any:
    comm, dofmap = space.mesh.comm, space.dofmap
    # dolfinx has no public way to make a pattern, or a matrix, without a form.
    pattern = dolfinx.cpp.la.SparsityPattern(
        comm, [dofmap.index_map] * 2, [dofmap.index_map_bs] * 2
    )
    for nodes in dofmap.list:
        pattern.insert(nodes, nodes)
    pattern.finalize()
    return pattern


def _matrix(space: fem.FunctionSpace, pattern: Any, symmetric: bool, kind: str) -> PETSc.Mat:
    """An empty matrix with a block for each node."""
    matrix = dolfinx.cpp.la.petsc.create_matrix(space.mesh.comm, pattern, kind)
    return _described(matrix, space, symmetric)


def _described(matrix: PETSc.Mat, space: fem.FunctionSpace, symmetric: bool) -> PETSc.Mat:
    """With its symmetry, and the rigid-body modes for multigrid."""
    dofmap = space.dofmap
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
