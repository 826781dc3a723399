"""Algebraic multigrid on a `BlockMatrix`, with a cycle in single precision.

It is the method of PETSc's GAMG. That needs a whole scalar copy of the matrix in double precision,
which is six times the memory, and a cycle is as slow as the memory that it reads.
"""

from functools import partial

import numpy as np

from duhem.base.arrays import Array, Flags
from duhem.fem.core.kernels import Kernels, aligned, read_source
from duhem.fem.core.reductions import global_max_norm
from duhem.fem.linear.assembled import PetscPreconditioner
from duhem.fem.linear.blocks import BlockMatrix
from duhem.fem.linear.coarsening import Coarsening, coarsen, motions_of
from duhem.fem.linear.gathered import Gathered, Level
from duhem.fem.linear.smoother import Smoother, padded, with_room
from duhem.fem.linear.stiffness import Stiffness

_COARSEST = 250
"""So many nodes are factorised."""
_GATHERED, _FOR_EACH_RANK = 1000, 10
"""So many nodes are left to one rank, and so are the latter number times the ranks."""
_FLOOR = 1e-11
"""The share of the coarsest diagonal that is added to it, since a row of nodes does not feel a turn
about itself."""


class Multigrid:
    """A `Preconditioner`. The first matrix, and the positions then, decide the groups of nodes and
    how they move."""

    def __init__(self, of: Stiffness) -> None:
        self._of = of
        free = np.ones(of.nodal, dtype=bool)
        free[of.fixed] = False
        width = of.matrix.width
        # Without a unit of length, turns and shifts have stiffnesses that single precision holds.
        size = global_max_norm(of.comm, np.nan_to_num(of.positions).ravel()) or 1.0
        self._top = _Smoothed(of.matrix, of.positions / size, free.reshape(-1, width), width)

    def update(self) -> bool | None:
        matrix = self._of.matrix
        places = matrix.graph.starts[: matrix.nodes.owned]
        blocks = matrix.upper[places]
        matrix.upper[places] += self._of.nodal_springs()[..., None] * np.eye(matrix.width) / 2
        self._scale = self._of.scale
        positive = self._top.update(self._scale)
        matrix.upper[places] = blocks
        return positive

    def apply(self, load: Array) -> Array:
        top, width, fixed = self._top, self._of.matrix.width, self._of.fixed
        for column in range(width):
            top.load[: len(load) // width, column] = load[column::width]
        top.cycle()
        result = np.empty_like(load)
        for column in range(width):
            result[column::width] = top.x[: len(load) // width, column]
        result[fixed] = load[fixed]
        return np.divide(result, self._scale, out=result)

    def close(self) -> None:
        self._top.close()


def _level(matrix: BlockMatrix, positions: Array, dim: int, above: int) -> Level:
    """For a coarse matrix, whose nodes are groups of so many `above` them."""
    total, ranks = matrix.nodes.total, matrix.nodes.comm.size
    if ranks > 1 and 0 < total <= max(_GATHERED, _FOR_EACH_RANK * ranks):
        # Groups do not reach across ranks, so one rank may coarsen what many could not.
        return Gathered(matrix, positions, partial(_level, dim=dim, above=2 * total))
    if total <= _COARSEST or total > 0.7 * above:
        return _Coarsest(matrix, positions)
    return _Smoothed(matrix, positions, None, dim)


class _Smoothed:
    """A `Level` that is smoothed, and corrected from a coarser one."""

    def __init__(self, matrix: BlockMatrix, positions: Array, free: Flags | None, dim: int) -> None:
        """`free` is as for a `Smoother`."""
        self._matrix, self._positions, self._dim = matrix, positions, dim
        self._nodes, coarse = matrix.nodes, motions_of(matrix.width, dim)
        self._smoother = Smoother(matrix, free)
        source = f"#define C {coarse}\n#define COARSE_WIDE {padded(coarse)}\n"
        source += self._smoother.source + read_source(__package__, "multigrid_kernel.c")
        self._kernels = Kernels(matrix.nodes.comm, matrix.compiler, source)
        self.load, self.x = self._smoother.load, self._smoother.x
        self._below: Level | None = None

    def update(self, scale: float) -> bool | None:
        matrix, width, smoother = self._matrix, self._matrix.width, self._smoother
        positive = smoother.update(scale)
        if self._below is None:
            self._descend(coarsen(matrix, self._positions, smoother, self._dim, self._kernels))
        assert self._below is not None

        coarse = self._coarse
        coarse.clear()
        slots = np.full((2, coarse.nodes.size), -1, dtype="i4")
        room = aligned(coarse.nodes.size * width * padded(coarse.width), np.float64)
        given = matrix.graph.address, matrix.upper, *self._map, coarse.graph.address, coarse.upper
        self._kernels.call("galerkin", *given, *slots, room)
        return self._below.update(scale) and all(self._nodes.comm.allgather(positive))

    def cycle(self) -> None:
        below, owned, call = self._below, self._nodes.owned, self._kernels.call
        assert below is not None
        self._smoother.start()
        below.load[:] = 0
        call("restrict_residual", *self._map, owned, self.load, self._smoother.forces, below.load)
        self._coarse.nodes.collect(below.load)
        below.cycle()
        call("prolong", *self._map, owned, self._coarse.nodes.spread(below.x), self.x)
        self._smoother.finish()

    def close(self) -> None:
        if self._below is not None:
            self._below.close()

    def _descend(self, by: Coarsening) -> None:
        matrix, nodes, self._graph = self._matrix, by.nodes, by.graph
        self._map = by.graph.address, with_room(by.blocks)
        moved = by.graph.pattern(nodes.size)
        neighbours = moved.T.tocsr() @ (matrix.graph.pattern(self._nodes.size) @ moved)
        width = motions_of(matrix.width, self._dim)
        self._coarse = BlockMatrix(nodes, width, neighbours, True, matrix.compiler)
        self._below = _level(self._coarse, by.positions, self._dim, self._nodes.total)


class _Coarsest:
    """A `Level` that is factorised."""

    def __init__(self, matrix: BlockMatrix, positions: Array) -> None:
        self._of, self._width = Stiffness(matrix, positions, np.zeros(0, np.intp)), matrix.width
        self._factors = PetscPreconditioner(self._of, "direct") if matrix.nodes.total else None
        self.load, self.x = np.zeros((2, matrix.nodes.size, padded(matrix.width)), dtype="f4")

    def update(self, scale: float) -> bool | None:
        own = np.abs(np.einsum("nii->ni", self._of.matrix.diagonal())).ravel()
        self._of.springs, self._scale = np.where(own, _FLOOR * own, scale), scale
        return self._factors.update() if self._factors else True

    def cycle(self) -> None:
        if self._factors:
            own = slice(self._of.matrix.nodes.owned), slice(self._width)
            solution = self._factors.apply(self.load[own].ravel())
            self.x[own] = self._scale * solution.reshape(-1, self._width)

    def close(self) -> None:
        if self._factors:
            self._factors.close()
