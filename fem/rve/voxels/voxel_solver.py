"""Linear solves on voxels, by Krylov methods that are preconditioned by the average voxel."""

import math
from functools import partial

import numpy as np

from duhem.base.arrays import Array, Flags
from duhem.base.parallel import Comm
from duhem.fem.core.cofactor import positive_inverse
from duhem.fem.core.krylov import MAX_ITERATIONS, Krylov, conjugate_gradients, joined
from duhem.fem.core.reductions import global_norm, sum_in_place
from duhem.fem.rve.voxels.fourier import FourierPreconditioner
from duhem.fem.rve.voxels.stencil import Stencil

_ROUGH = 0.01
"""A solve to this accuracy, or less, first tries the quickest method."""


class VoxelSolver:
    """A `Solver`."""

    def __init__(
        self,
        comm: Comm,
        stencil: Stencil,
        fourier: FourierPreconditioner,
        scale: float,
        shape: tuple[int, ...],
        held: Flags | None,
        free: Flags,
    ) -> None:
        """The stiffness is `scale` times the stencil. `shape` is that of this rank's nodal values,
        `held` is as in `GridPart`, and `free`, (9,), marks the unknown entries of F̄."""
        self._comm, self._stencil, self._fourier, self._scale = comm, stencil, fourier, scale
        self._shape, self._held, self._nodal = shape, held, math.prod(shape)
        self._mixed, self._free = bool(free.any()), free & (comm.rank == 0)
        self._diagonal: Array | float = 0.0
        self._quick, self._rough = stencil.symmetric, stencil.has_rough
        """Whether conjugate gradients, and the rough stencil, have served so far on this path."""
        self._checked = -1
        """The last version of the stencil whose rough copy was compared with it."""
        size = self._nodal + int(self._free.sum())
        self._methods = [
            Krylov(comm, size, method, self._multiply, self._precondition)
            for method in ("minres" if stencil.symmetric else "bcgs", "gmres")
        ]

    def solve(self, load: Array, accuracy: float, diagonal: Array | float) -> Array | None:
        if not self._prepare(diagonal):
            return None
        v = self._quickly(load, accuracy) if self._quick and accuracy >= _ROUGH else None
        # Perfect plasticity can make the tangent indefinite. The short recurrences can break down
        # on a nearly exact preconditioner, and GMRES cannot.
        for krylov in self._methods:
            if v is None and (found := krylov.solve(load, accuracy, MAX_ITERATIONS))[1]:
                v = found[0]
        return None if v is None else np.append(v[: self._nodal], self._mean(v)) / self._scale

    estimate = solve

    def is_positive_definite(self, noise: Array, diagonal: Array | float) -> bool:
        if (held := self._held) is not None:
            # Nothing resists a load on a node in a pore, or one that moves the solid as a whole.
            nodal = noise[: self._nodal].reshape(self._shape) * held
            sums = self._comm.allreduce(np.append(nodal.sum(axis=(0, 2, 3)), held.sum()))
            nodal -= held * sums[:3, None, None] / sums[3]
            noise = np.append(nodal, noise[self._nodal :])
        return self._prepare(diagonal) and bool(
            self._methods[0].is_positive_definite(noise, MAX_ITERATIONS)
        )

    def close(self) -> None:
        for krylov in self._methods:
            krylov.close()

    def _quickly(self, load: Array, accuracy: float) -> Array | None:
        """By conjugate gradients, with as few bytes as will do."""
        multiply, precision = partial(self._multiply, rough=self._rough), self._stencil.precision
        given = self._comm, multiply, self._precondition, load, precision, accuracy, MAX_ITERATIONS
        if (found := conjugate_gradients(*given)) is None:
            self._quick = False
            return None
        v, residual = found
        if self._rough and self._checked != self._stencil.version:
            error = joined(self._multiply(v), np.empty_like(load)) + residual - load
            if global_norm(self._comm, error) > _ROUGH / 2 * global_norm(self._comm, load):
                self._rough = False
                return self._quickly(load, accuracy)
            self._checked = self._stencil.version
        return v

    def _prepare(self, diagonal: Array | float) -> bool:
        if finite := bool(np.isfinite(self._stencil.macro).all()):
            block = self._stencil.macro[np.ix_(self._free, self._free)]
            self._compliance = positive_inverse((block + block.T) / 2)[0]
            self._diagonal = diagonal / self._scale
        return finite

    def _mean(self, v: Array) -> Array:
        H = np.zeros(9)
        H[self._free] = v[self._nodal :]
        return sum_in_place(self._comm, H) if self._mixed else H

    def _multiply(self, v: Array, rough: bool = False) -> Array | tuple[Array, Array]:
        forces, moments = self._stencil.product(v[: self._nodal], self._mean(v), self._mixed, rough)
        parts = forces, moments[self._free]
        return np.append(*parts) + self._diagonal * v if np.ndim(self._diagonal) else parts

    def _precondition(self, v: Array) -> tuple[Array, Array]:
        w = self._fourier.apply(v[: self._nodal].reshape(self._shape))
        return w, self._compliance @ v[self._nodal :]
