"""A preconditioner for periodic voxel grids: the exact inverse of the average voxel, by FFT."""

import itertools
import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import fft

from duhem.base.arrays import Array
from duhem.fem.core.cofactor import positive_inverse
from duhem.fem.core.kernels import Compiler, Kernels, read_source
from duhem.fem.rve.voxels.pencils import Pencils
from duhem.fem.rve.voxels.transform import Transform

CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))
"""(8, 3) the offset of each node of a voxel."""

_PAIRS = (CORNERS[None] - CORNERS[:, None] + 1) @ [9, 3, 1]
"""(8, 8) the place of each pair of nodes in a 3 × 3 × 3 stencil."""


class FourierPreconditioner:
    """A symmetric, positive semi-definite inverse, which ignores motions that strain nothing."""

    def __init__(
        self, pencils: Pencils, gradients: Array, precision: DTypeLike, compiler: Compiler
    ) -> None:
        """`gradients`, (8, 3, points), are those of a voxel's shape functions."""
        self._pencils, self._precision = pencils, precision
        source = f"#define REAL {'float' if precision is np.float32 else 'double'}\n"
        source += "".join(
            read_source(__package__, f"{x}_kernel.c") for x in ("transform", "fourier")
        )
        self._kernels = Kernels(pencils.comm, compiler, source)
        x, y, z = map(fft.rfftfreq, pencils.shape)
        self._lay_out(len(x), len(y), len(z))
        y, z = y[pencils.x.own(len(y))], z[pencils.y.own(len(z))]
        waves = np.append(x, -x), np.append(y, -y), z
        self._phases = [np.exp(2j * np.pi * np.outer(k, [-1, 0, 1])) for k in waves]
        # These are the translations and, with one point in a voxel, its hourglass modes.
        laplacian = np.einsum("aJq,bJq->ab", gradients, gradients)
        self._strains = self._symbol(laplacian[..., None])[..., 0] > 1e-13 * laplacian.trace()

    def update(self, matrix: Array) -> None:
        """Adapt to the average voxel's stiffness, (24, 24)."""
        blocks = ((matrix + matrix.T) / 2).reshape(8, 3, 8, 3).transpose(0, 2, 1, 3)
        symbol = self._symbol(blocks.reshape(8, 8, 9)).reshape(*self._strains.shape, 3, 3)
        symbol[~self._strains] = np.eye(3)
        inverse = positive_inverse(symbol)[0]
        inverse[~self._strains] = 0
        nx, ny, nz = self._strains.shape
        signs = inverse.reshape(2, nx // 2, 2, ny // 2, nz, 9)
        self._inverse = signs.transpose(1, 0, 2, 5, 3, 4).astype(self._precision, order="C")

    def apply(self, forces: Array) -> Any:
        """The displacements, (planes, 3, rows, nz), of this rank's nodes under their forces. The
        next call overwrites them."""
        self._field[...] = forces
        for transform, line, parts, places in self._stages:
            transform.forward()
            line.exchange(parts, places)
        self._along_x.forward()
        sizes = len(self._inverse), math.prod(self._inverse.shape[4:])
        self._kernels.call("apply", *sizes, self._inverse, self._spectrum)
        self._along_x.back()
        for transform, line, parts, places in reversed(self._stages):
            line.exchange(places, parts)
            transform.back()
        return self._field

    def _lay_out(self, hx: int, hy: int, hz: int) -> None:
        """For so many waves along each axis. Each transform but the last is followed by an exchange
        that makes the next axis whole, and shares out its own waves."""
        pencils, (nx, ny, nz) = self._pencils, self._pencils.shape
        x, y = pencils.x, pencils.y
        planes, rows, own_y, own_z = (
            each.stop - each.start for each in (pencils.planes, pencils.rows, x.own(hy), y.own(hz))
        )
        shapes = [
            (planes, 3, rows, nz),
            (planes, 3, rows, hz, 2),
            *[(planes, 3, ny, own_z, 2)] * (y.count > 1),
            (nx, 3, 2, own_y, own_z, 2),
            (2, hx, 3, 2, own_y, own_z, 2),
        ]
        # Each is made from the one before, so two places in the cache do for all.
        rooms = itertools.cycle(np.zeros((2, max(map(math.prod, shapes))), self._precision))
        self._field, *along_z, slabs, self._spectrum = (
            next(rooms)[: math.prod(shape)].reshape(shape) for shape in shapes
        )
        places = x.parts(slabs, 0)
        counts = [len(each) for each in x.parts(np.arange(hy), 0)]
        pieces = [np.zeros((planes, 3, 2, n, own_z, 2), self._precision) for n in counts]
        pieces[x.place] = places[x.place]
        transform = partial(Transform, kernels=self._kernels)
        self._along_x = transform(slabs, 0, [self._spectrum])
        self._stages = [
            (
                transform(self._field, 3, along_z[:1]),
                y,
                y.parts(along_z[0], 3),
                y.parts(along_z[-1], 2),
            ),
            (transform(along_z[-1], 2, pieces), x, pieces, places),
        ]

    def _symbol(self, pairs: Array) -> Array:
        """(*waves, m) the transform of m values for each pair of nodes, (8, 8, m).

        Its imaginary part vanishes for a homogeneous cell, and so does its value for no wave.
        """
        stencil = np.zeros((27, pairs.shape[2]))
        np.add.at(stencil, _PAIRS, pairs)
        stencil[13] -= stencil.sum(axis=0)
        symbol = stencil.reshape(3, 3, 3, -1)
        for phases in self._phases[:0:-1]:
            symbol = np.tensordot(phases, symbol, (1, 2))
        # The last axis makes it large, so only the real part is formed.
        phases, parts = self._phases[0], np.concatenate([symbol.real, -symbol.imag], axis=2)
        return np.tensordot(np.hstack([phases.real, phases.imag]), parts, (1, 2))
