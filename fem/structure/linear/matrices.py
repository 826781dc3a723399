"""A structure's stiffness in PETSc: the matrix itself, and what a preconditioner is made from."""

import ctypes
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import dolfinx
import numpy as np
from dolfinx import fem
from petsc4py import PETSc
from scipy import sparse

from duhem.base.arrays import Array, Indices
from duhem.fem.core.kernels import Compiler, kernel


class Matrices:
    """Every method is collective, and `close` must be called.

    Prescribed entries keep their rows, so that multigrid sees whole nodes.
    """

    def __init__(
        self,
        space: fem.FunctionSpace,
        fixed: Indices,
        symmetric: bool,
        blocked: bool,
        compiler: Compiler,
    ) -> None:
        """`fixed` lists the prescribed ones among this rank's own entries.

        A `blocked` matrix multiplies twice as fast, but no preconditioner can be made from it.
        """
        self._comm, self.symmetric = space.mesh.comm, symmetric
        nodes, dim = space.dofmap.index_map, space.dofmap.index_map_bs
        self._sum = _LocalSum(space, compiler)
        self._rows = (fixed + dim * nodes.local_range[0]).astype(PETSc.IntType)
        pattern = _pattern(space)
        self.whole = _matrix(space, pattern, symmetric, "baij" if blocked else "aij")
        self.part = self.whole
        """The symmetric part, as it was at the last `renew_part`."""
        if blocked or not symmetric:
            self.part = _matrix(space, pattern, True, "aij")
        self.version = self._part_version = 0
        """It rises with each change of the whole matrix."""
        self._diagonal: float | None = None
        """That of the prescribed entries, once they are held."""
        self._shift = 0.0

    def assemble(self, parts: Iterable[tuple[Indices | slice, Array]]) -> bool:
        """Sum the matrices, (cells, n, n), of some cells after another. False unless finite."""
        self._sum.values[:] = 0
        for cells, K in parts:
            self._sum.add(cells, K)
        if not all(self._comm.allgather(bool(np.isfinite(self._sum.values.sum())))):
            return False
        self._sum.put_in(self.whole)
        self._diagonal, self._shift = None, 0.0
        return True

    def hold(self, shift: float) -> None:
        """Take out the prescribed entries, and raise the assembled diagonal by this much in all."""
        if self._diagonal is None:
            diagonal = self.whole.getDiagonal()
            self._diagonal = diagonal.norm(PETSc.NormType.N1) / diagonal.size or 1.0
            diagonal.destroy()
            self.whole.zeroRowsColumns(self._rows, self._diagonal)
            self.version += 1
        if shift != self._shift:
            self.whole.shift(shift - self._shift)
            self._shift, self.version = shift, self.version + 1

    @property
    def scale(self) -> float:
        """The mean size of the diagonal, after `hold`."""
        assert self._diagonal is not None
        return self._diagonal

    def renew_part(self) -> None:
        """After `hold`."""
        if (part := self.part) is self.whole or self._part_version == self.version:
            return
        self._sum.put_in(part)
        part.zeroRowsColumns(self._rows, self.scale)
        part.shift(self._shift)
        if not self.symmetric:
            transpose = part.transpose(PETSc.Mat())
            part.axpy(1.0, transpose, PETSc.Mat.Structure.SUBSET_NONZERO_PATTERN)
            part.scale(0.5)
            transpose.destroy()
        self._part_version = self.version

    def close(self) -> None:
        self.part.destroy()
        self.whole.destroy()


class _LocalSum:
    """This rank's part of the matrix. PETSc takes whole rows several times faster than cells."""

    def __init__(self, space: fem.FunctionSpace, compiler: Compiler) -> None:
        self._scatter = kernel(space.mesh.comm, compiler, __package__, "scatter")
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
    pattern = dolfinx.cpp.la.SparsityPattern(
        comm, [dofmap.index_map] * 2, [dofmap.index_map_bs] * 2
    )
    for nodes in dofmap.list:
        pattern.insert(nodes, nodes)
    pattern.finalize()
    return pattern


def _matrix(space: fem.FunctionSpace, pattern: Any, symmetric: bool, kind: str) -> PETSc.Mat:
    """It has a block for each node, and the rigid-body modes."""
    dofmap = space.dofmap
    matrix = dolfinx.cpp.la.petsc.create_matrix(space.mesh.comm, pattern, kind)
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
