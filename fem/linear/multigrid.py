"""Algebraic multigrid on a `BlockMatrix`, with a cycle in single precision.

It is the method of PETSc's GAMG. That needs a whole scalar copy of the matrix in double precision,
which is six times the memory, and a cycle is as slow as the memory that it reads.
"""

from typing import Any

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from duhem.base.arrays import Array, Flags
from duhem.fem.core.cofactor import positive_inverse
from duhem.fem.core.kernels import Kernels, read_source
from duhem.fem.linear.assembled import PetscPreconditioner
from duhem.fem.linear.blocks import BlockMatrix
from duhem.fem.linear.coarsening import Coarsening, coarsen, motions_of
from duhem.fem.linear.stiffness import Stiffness

_COARSEST = 250
"""So many nodes are factorised, and so are three for each rank."""
_SMOOTHED = 0.12, 1.1
"""The part of the spectrum that the smoother damps, over the estimate of its top."""
_DEGREE, _LANCZOS_STEPS = 2, 10
_SMOOTHER_FLOOR, _COARSEST_FLOOR = 1e-4, 1e-11
"""Shares of the diagonal that are added to it, since a row of nodes does not feel a turn about
itself."""


class Multigrid:
    """A `Preconditioner`. The first matrix decides the groups of nodes, and how they move."""

    def __init__(self, of: Stiffness) -> None:
        self._of = of
        free = np.ones(of.nodal, dtype=bool)
        free[of.fixed] = False
        width = of.matrix.width
        self._top = _Level(of.matrix, of.positions, free.reshape(-1, width), width)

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


class _Level:
    """Its `cycle` sets the owned rows of `x` from those of `load`."""

    def __init__(self, matrix: BlockMatrix, positions: Array, free: Flags | None, dim: int) -> None:
        """Without `free`, it is the entries that have any stiffness."""
        self._matrix, self._positions, self._free, self._dim = matrix, positions, free, dim
        nodes, coarse = matrix.nodes, motions_of(matrix.width, dim)
        self._nodes, wide = nodes, _padded(matrix.width)
        sizes = {"C": coarse, "WIDE": wide, "COARSE_WIDE": _padded(coarse)}
        source = "".join(f"#define {name} {size}\n" for name, size in sizes.items())
        source += matrix.source + read_source(__package__, "multigrid_kernel.c")
        self._kernels = Kernels(nodes.comm, matrix.compiler, source)
        self.load, self.x, self._y, self._step = np.zeros((4, nodes.size, wide), dtype="f4")
        self._rough = _with_room(matrix.upper)
        self._inverse = np.zeros((nodes.owned, matrix.width, wide), dtype="f4")
        self._below: _Level | _Coarsest | None = None

    def update(self, scale: float) -> bool | None:
        """As for a `Preconditioner`. A cycle inverts the matrix over `scale`."""
        matrix, width = self._matrix, self._matrix.width
        np.multiply(matrix.upper, 1 / scale, out=self._rough, casting="same_kind")
        blocks = matrix.diagonal() / scale
        own = np.einsum("nii->ni", blocks)
        free = own != 0 if self._free is None else self._free
        own *= 1 + _SMOOTHER_FLOOR * (self._free is None)
        pairs = free[:, None] & free[..., None]
        inverse, positive = positive_inverse(np.where(pairs, blocks, np.eye(width)))
        self._inverse[..., :width] = inverse = inverse * pairs
        top = self._largest_eigenvalue()
        self._factors = _chebyshev(*(top * each for each in _SMOOTHED))
        if self._below is None:
            damping = inverse * (4 / (3 * top * scale))
            self._descend(coarsen(matrix, self._positions, free, damping, self._dim, self._kernels))
        assert self._below is not None

        coarse = self._coarse
        coarse.clear()
        slots = np.full((2, coarse.nodes.size), -1, dtype="i4")
        room = np.empty((coarse.nodes.size, width, coarse.width))
        given = matrix.graph.address, matrix.upper, *self._map, coarse.graph.address, coarse.upper
        self._kernels.call("galerkin", *given, *slots, room)
        return self._below.update(scale) and all(self._nodes.comm.allgather(bool(positive.all())))

    def cycle(self) -> None:
        below, owned, call = self._below, self._nodes.owned, self._kernels.call
        assert below is not None
        self._smooth(from_zero=True)
        below.load[:] = 0
        call("restrict_residual", *self._map, owned, self.load, self._product(), below.load)
        self._coarse.nodes.collect(below.load)
        below.cycle()
        call("prolong", *self._map, owned, self._coarse.nodes.spread(below.x), self.x)
        self._smooth(from_zero=False)

    def close(self) -> None:
        if self._below is not None:
            self._below.close()

    def _descend(self, by: Coarsening) -> None:
        matrix, nodes, self._graph = self._matrix, by.nodes, by.graph
        self._map = by.graph.address, _with_room(by.blocks)
        moved = by.graph.pattern(nodes.size)
        neighbours = moved.T.tocsr() @ (matrix.graph.pattern(self._nodes.size) @ moved)
        width = motions_of(matrix.width, self._dim)
        self._coarse = BlockMatrix(nodes, width, neighbours, True, matrix.compiler)
        few = nodes.total <= max(_COARSEST, 3 * nodes.comm.size)
        if few or nodes.total > 0.7 * self._nodes.total:
            self._below = _Coarsest(self._coarse, by.positions)
        else:
            self._below = _Level(self._coarse, by.positions, None, self._dim)

    def _smooth(self, from_zero: bool) -> None:
        for number, factors in enumerate(self._factors):
            self._relax(factors, self.load, None if from_zero and not number else self._product())

    def _relax(self, factors: Any, load: Any, product: Any) -> None:
        given = factors, self._inverse, load, product, self._step, self.x
        self._kernels.call("relax", self._nodes.owned, *given)

    def _product(self) -> Any:
        given = self._matrix.graph.address, self._rough, self._nodes.spread(self.x), self._y
        self._kernels.call("rough_multiply", *given)
        return self._nodes.collect(self._y)

    def _largest_eigenvalue(self) -> float:
        """Of the matrix over its diagonal blocks, by Lanczos's method."""
        comm, x, plain = self._nodes.comm, self.x[: self._nodes.owned], np.array([0, 1], "f4")
        residual = np.random.default_rng(comm.rank).random(x.shape, "f4") - 0.5
        # Soft nodes must count as much as stiff ones.
        own = np.einsum("nii->ni", self._inverse[..., : self._matrix.width])
        residual[:, : own.shape[1]] *= np.divide(1, np.sqrt(own), where=own > 0, out=0 * own)
        last, diagonal, beside = np.zeros_like(residual), list[float](), list[float]()
        for _ in range(_LANCZOS_STEPS):
            self._relax(plain, residual, None)
            size = float(np.sqrt(abs(comm.allreduce(float(np.vdot(residual, x))))))
            if not size > 1e-3 * bool(diagonal):
                break
            x /= size
            residual /= size
            product = self._product()
            diagonal.append(comm.allreduce(float(np.vdot(product, x))))
            beside.append(size)
            residual, last = product - diagonal[-1] * residual - size * last, residual
            residual[:, own.shape[1] :] = 0
        return float(max(1.0, *eigvalsh_tridiagonal(diagonal or [1.0], beside[1:])))


class _Coarsest:
    """A `_Level` that is factorised."""

    def __init__(self, matrix: BlockMatrix, positions: Array) -> None:
        self._of, self._width = Stiffness(matrix, positions, np.zeros(0, np.intp)), matrix.width
        self._factors = PetscPreconditioner(self._of, "direct") if matrix.nodes.total else None
        self.load, self.x = np.zeros((2, matrix.nodes.size, _padded(matrix.width)), dtype="f4")

    def update(self, scale: float) -> bool | None:
        own = np.abs(np.einsum("nii->ni", self._of.matrix.diagonal())).ravel()
        self._of.springs, self._scale = np.where(own, _COARSEST_FLOOR * own, scale), scale
        return self._factors.update() if self._factors else True

    def cycle(self) -> None:
        if self._factors:
            own = slice(self._of.matrix.nodes.owned), slice(self._width)
            solution = self._factors.apply(self.load[own].ravel())
            self.x[own] = self._scale * solution.reshape(-1, self._width)

    def close(self) -> None:
        if self._factors:
            self._factors.close()


def _padded(width: int) -> int:
    return 4 if width <= 4 else 8


def _with_room(blocks: Any) -> Any:
    """A copy in single precision, past whose end the kernels may read a few zeros."""
    copy = np.zeros((len(blocks) + 2, *blocks.shape[1:]), dtype="f4")[: len(blocks)]
    copy[:] = blocks
    return copy


def _chebyshev(low: float, high: float) -> Any:
    """For each step, the factors on the step before and on the scaled residual."""
    centre, radius = (high + low) / 2, (high - low) / 2
    factors, ratio = [(0.0, 1 / centre)], radius / centre
    for _ in range(_DEGREE - 1):
        following = 1 / (2 * centre / radius - ratio)
        factors.append((following * ratio, 2 * following / radius))
        ratio = following
    return np.array(factors, dtype="f4")
