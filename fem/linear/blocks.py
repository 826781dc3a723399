"""A sparse matrix with a block for each pair of neighbouring nodes, as a sum over the ranks.

Each rank keeps the sum of its own cells, on its own nodes and their copies, so assembly needs no
message. Only half of a symmetric matrix is stored. blocks_kernel.c has the layout.
"""

from typing import Any

import numpy as np
from scipy import sparse

from duhem.base.arrays import Array, Flags, Indices
from duhem.fem.core.exchange import Nodes
from duhem.fem.core.kernels import Compiler, Kernels, read_source


class Graph:
    """The pattern of a sparse matrix, whose `address` is that of a `graph` in C."""

    def __init__(self, pattern: Any) -> None:
        """From a sparse array that is stored by rows, with its columns in order."""
        self.starts, self.columns = pattern.indptr.astype(np.int64), pattern.indices.astype("i4")
        self.address = np.array(
            [len(self.starts) - 1, self.starts.ctypes.data, self.columns.ctypes.data]
        )

    @property
    def rows(self) -> Indices:
        return np.repeat(np.arange(len(self.starts) - 1, dtype="i4"), np.diff(self.starts))

    def filled(self, values: Any, columns: int) -> Any:
        """The sparse array that has these numbers, or these blocks, in so many columns."""
        height, width = values.shape[1:] or (1, 1)
        kind = sparse.bsr_array if values.ndim == 3 else sparse.csr_array
        shape = height * (len(self.starts) - 1), width * columns
        return kind((values, self.columns, self.starts.astype("i4")), shape=shape)

    def pattern(self, columns: int) -> Any:
        return self.filled(np.ones(len(self.columns), dtype=bool), columns)


def incidence(groups: Indices, numbers: Indices, nodes: int) -> Any:
    """(groups, nodes) where a group has a node. The two arrays broadcast against each other."""
    groups, numbers = (each.ravel().astype("i4") for each in np.broadcast_arrays(groups, numbers))
    shape = groups.max(initial=-1) + 1, nodes
    return sparse.csr_array((np.ones(len(groups), dtype=bool), (groups, numbers)), shape)


class BlockMatrix:
    """Methods that say so are collective."""

    def __init__(
        self,
        nodes: Nodes,
        width: int,
        neighbours: Any,
        symmetric: bool,
        compiler: Compiler,
        skewed: Flags | None = None,
    ) -> None:
        """Collective. `neighbours` is a sparse pattern of this rank's nodes, and each has `width`
        values. If only some cells are unsymmetric, `skewed` may mark their nodes."""
        self.nodes, self.width, self.compiler = nodes, width, compiler
        self.symmetric = symmetric
        self.source = f"#define B {width}\n" + read_source(__package__, "blocks_kernel.c")
        self._kernels = Kernels(nodes.comm, compiler, self.source)
        upper = sparse.triu(neighbours + neighbours.T, 1, "csr")
        self.graph = Graph((upper + sparse.eye_array(nodes.size, dtype=bool)).sorted_indices())
        self.upper: Array = np.zeros((len(self.graph.columns) + 1, width, width))[:-1]
        """Kernels may read a little past its end."""
        self._parts = [(self.graph, self.upper, 1)]
        """The pattern, the blocks and the sign of the symmetric part, and of any skew part."""
        self._skewed: Indices | slice = slice(None)
        """The blocks of `upper` that the skew part has too."""
        if not symmetric:
            graph = self.graph
            if skewed is not None:
                (self._skewed,) = np.nonzero(chosen := skewed[graph.rows])
                graph = Graph(graph.filled(chosen, nodes.size) > 0)
            self._parts.append((graph, np.zeros((len(graph.columns), width, width)), -1))

    def clear(self) -> None:
        for _, blocks, _ in self._parts:
            blocks[:] = 0

    def add(self, numbers: Indices, K: Array) -> None:
        """Add the matrices of cells that have these nodes, (cells, nodes). Further rows and columns
        of K are left out."""
        given = np.ascontiguousarray(numbers, "i4"), np.ascontiguousarray(K)
        for graph, blocks, sign in self._parts:
            into = graph.address, blocks, 0 if self.symmetric else sign
            self._kernels.call("add_cells", *into, *numbers.shape, K.shape[1], *given)

    def summed(self, numbers: Indices, forces: Array) -> Array:
        """(nodes, width) the sums of such cells' forces. Further columns are left out."""
        sums = np.zeros((self.nodes.size, self.width))
        given = np.ascontiguousarray(numbers, "i4"), np.ascontiguousarray(forces)
        self._kernels.call("add_forces", sums, *numbers.shape, forces.shape[1], *given)
        return sums

    def taken(self, numbers: Indices, values: Array, further: int = 0) -> Array:
        """(cells, nodes × width) such cells' part of the values of all this rank's nodes, with room
        for so many `further` columns."""
        taken = np.empty((len(numbers), size := numbers.shape[1] * self.width + further))
        given = np.ascontiguousarray(values), *numbers.shape, size
        self._kernels.call("take_values", *given, np.ascontiguousarray(numbers, "i4"), taken)
        return taken

    def add_outer(self, groups: Graph, a: Array, b: Array, v: Array) -> None:
        """Add a vᵀ + v bᵀ for each row of `groups`. The three have a row for each of its nodes.
        No nodes may have been marked as `skewed`."""
        for graph, blocks, sign in self._parts:
            self._kernels.call("add_outer", graph.address, blocks, sign, groups.address, a, b, v)

    def is_finite(self) -> bool:
        """Collective."""
        finite = bool(np.isfinite(sum(blocks.sum() for _, blocks, _ in self._parts)))
        return all(self.nodes.comm.allgather(finite))

    def product(self, x: Array, symmetric_part: bool = False) -> Array:
        """This rank's part of the product with the values of all its nodes, (nodes, width)."""
        y = np.zeros_like(x)
        for graph, blocks, sign in self._parts[: 1 if symmetric_part else 2]:
            self._kernels.call("multiply", graph.address, blocks, sign, x, y)
        return y

    def diagonal(self) -> Array:
        """(owned, width, width) those blocks of the whole symmetric part. Collective."""
        halves = self.upper[self.graph.starts[:-1]]
        return self.nodes.collect(halves + halves.mT)

    def halves(self, symmetric_part: bool) -> Array:
        """(2, blocks, width, width) U + W and U − W. The matrix is the first plus the second's
        transpose."""
        halves = np.array([self.upper, self.upper])
        if not (self.symmetric or symmetric_part):
            halves[0, self._skewed] += self._parts[1][1]
            halves[1, self._skewed] -= self._parts[1][1]
        return halves
