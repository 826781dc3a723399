"""Gauss–Seidel sweeps over the nodes of a `BlockMatrix`, in single precision.

A sweep reads each block once, and gives the residual too. It takes the blocks between a rank's own
nodes. The outer blocks, which reach a copy of a node, act with the values from before the sweep.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import eigvalsh_tridiagonal

from duhem.base.arrays import Flags, Indices
from duhem.fem.core.cofactor import positive_inverse
from duhem.fem.core.kernels import Kernels, read_source
from duhem.fem.linear.blocks import BlockMatrix, Graph

_SWEEPS, _LANCZOS_STEPS = 2, 10
_FLOOR = 1e-4
"""The share of the diagonal that a coarse level adds to it, since a row of nodes does not feel a
turn about itself."""
_NONE = 1e-26
"""An entry with less than this share of the usual stiffness has none but from rounding."""
_DAMPING = 0.6
"""Let λ be the top eigenvalue of the outer couplings over the diagonal. Sweeps converge for any
positive matrix if the nodes with such couplings have their diagonal raised over (1 + λ) / 2 times.
This takes the place of the half."""


class Smoother:
    """Improves `x`, for the `load`. Their rows are `padded`. Every method is collective."""

    def __init__(self, matrix: BlockMatrix, free: Flags | None) -> None:
        """`free`, (owned, width), are the entries that move, or else all that have a stiffness."""
        self._matrix, self._given = matrix, free
        nodes, graph, wide = matrix.nodes, matrix.graph, padded(matrix.width)
        self.source = f"#define WIDE {wide}\n{matrix.source}"
        self.source += read_source(__package__, "smoother_kernel.c")
        self._kernels = Kernels(nodes.comm, matrix.compiler, self.source)
        self.load, self.x, self.forces, self._step = np.zeros((4, nodes.size, wide), dtype="f4")
        self._inverse = np.zeros((nodes.owned, matrix.width, wide), dtype="f4")
        # The outer blocks are kept turned, so that only the rows of the copies have any.
        (places,) = np.nonzero(graph.columns >= nodes.owned)
        self._places = places[np.argsort(graph.columns[places], kind="stable")]
        ends = graph.columns[places], graph.rows[places]
        self._graph = Graph(sparse.csr_array((places >= 0, ends), (nodes.size, nodes.size)))
        self._inner, self._outer = with_room(matrix.upper), with_room(matrix.upper[places])
        at_edge = np.bincount(self._graph.columns, minlength=nodes.size) > 0
        (self._at_edge,) = np.nonzero(nodes.collect(at_edge, np.logical_or))
        self._has_edge = any(nodes.comm.allgather(nodes.size > nodes.owned))

    def update(self, scale: float) -> bool:
        """Take the matrix over `scale`. Return whether this rank's diagonal blocks are positive."""
        matrix, width, self.scale = self._matrix, self._matrix.width, scale
        np.multiply(matrix.upper, 1 / scale, out=self._inner, casting="same_kind")
        halves = self._inner[places := matrix.graph.starts[:-1]]
        self._inner[places] = (halves + halves.mT) / 2
        outer, self._inner[self._places] = self._inner[self._places].mT, 0

        blocks = matrix.diagonal() / scale
        own = np.einsum("nii->ni", blocks)
        self.free: Flags = np.abs(own) > _NONE if self._given is None else self._given
        own *= 1 + _FLOOR * (self._given is None)
        pairs = self.free[:, None] & self.free[..., None]
        inverse, positive = positive_inverse(np.where(pairs, blocks, np.eye(width)))
        self._inverse[..., :width], self._raised = inverse * pairs, 1.0
        if self._has_edge:
            self._outer[:] = outer * (self._graph.rows != self._graph.columns)[:, None, None]
            top = self._top(self._at_edge, self._inverse[self._at_edge], self._outer_forces)
            self._raised = max(1.0, _DAMPING * (1 + top))
            self._outer[:] = outer
            self._inverse[self._at_edge] /= self._raised
        return bool(positive.all())

    def jacobi(self) -> Any:
        """(owned, width, width) the blocks of the step of Jacobi's that smooths best."""
        inverse = self._inverse.copy()
        inverse[self._at_edge] *= self._raised
        top = max(1, self._top(slice(len(inverse)), inverse, self._forces))
        return inverse[..., : self._matrix.width] * (4 / 3 / top)

    def start(self) -> None:
        """Sweep from zero, and leave the product of the matrix and `x` in `forces`."""
        self.x[:] = self.forces[:] = 0
        for _ in range(_SWEEPS):
            self._step[len(self._inverse) :] = 0
            self._sweep("sweep_back", self._step)
            self._add_outer(self._step)

    def finish(self) -> None:
        """Sweep the other way from any `x`, which makes a cycle symmetric."""
        for _ in range(_SWEEPS):
            self._outer_forces()
            self._sweep("sweep_on")

    def _sweep(self, name: str, *more: Any) -> None:
        given = self._matrix.graph.address, self._inner, len(self._inverse), self._inverse
        self._kernels.call(name, *given, self.load, self.x, self.forces, *more)

    def _add_outer(self, x: Any) -> None:
        if self._has_edge:
            nodes = self._matrix.nodes
            self.forces[nodes.owned :] = 0
            given = self._graph.address, self._outer, nodes.owned, nodes.spread(x), self.forces
            self._kernels.call("rough_multiply", *given)
            nodes.collect(self.forces)

    def _outer_forces(self) -> None:
        self.forces[:] = 0
        self._add_outer(self.x)

    def _forces(self) -> None:
        self._outer_forces()
        given = self._matrix.graph.address, self._inner, 0, self.x, self.forces
        self._kernels.call("rough_multiply", *given)

    def _top(self, rows: Indices | slice, inverse: Any, multiply: Callable[[], None]) -> float:
        """The largest eigenvalue of these blocks times a map from `x` to `forces`, by Lanczos's
        method. The map involves only these `rows`."""
        comm, width, x = self._matrix.nodes.comm, self._matrix.width, np.empty_like(self.x[rows])
        residual = np.random.default_rng(comm.rank).random(x.shape, "f4") - 0.5
        # Soft nodes must count as much as stiff ones.
        own = np.einsum("nii->ni", inverse[..., :width])
        residual[:, :width] *= np.divide(1, np.sqrt(own), where=own > 0, out=0 * own)
        last, diagonal, beside = np.zeros_like(residual), list[float](), list[float]()
        for _ in range(_LANCZOS_STEPS):
            self._kernels.call("divide", len(x), inverse, residual, x)
            size = float(np.sqrt(abs(comm.allreduce(float(np.vdot(residual, x))))))
            if not size > 1e-3 * bool(diagonal):
                break
            x /= size
            residual /= size
            self.x[rows] = x
            multiply()
            forces = self.forces[rows]
            diagonal.append(comm.allreduce(float(np.vdot(forces, x))))
            beside.append(size)
            residual, last = forces - diagonal[-1] * residual - size * last, residual
            residual[:, width:] = 0
        return float(max(eigvalsh_tridiagonal(diagonal or [0.0], beside[1:])))


def padded(width: int) -> int:
    """The length of the vectors in which the kernels hold so many values of a node."""
    return 4 if width <= 4 else 8


def with_room(blocks: Any) -> Any:
    """A copy in single precision, past whose end the kernels may read a few zeros."""
    copy = np.zeros((len(blocks) + 2, *blocks.shape[1:]), dtype="f4")[: len(blocks)]
    copy[:] = blocks
    return copy
