"""A preconditioner for periodic voxel grids: the exact inverse of the average voxel, by FFT."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import fft

from duhem.base.arrays import Array
from duhem.fem.core.cofactor import positive_inverse
from duhem.fem.core.kernels import Compiler, Kernels, read_source
from duhem.fem.rve.voxels.pencils import Pencils

CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))
"""(8, 3) the offset of each node of a voxel."""

_PAIRS = (CORNERS[None] - CORNERS[:, None] + 1) @ [9, 3, 1]
"""(8, 8) the place of each pair of nodes in a 3 × 3 × 3 stencil."""
_SHORT = 8
"""Up to so many SIMD vectors long, a product with a transform's matrix is faster than the FFT."""


class _Transform:
    """The real Fourier transform along an axis of some length, as real numbers.

    The last axis of a field becomes its waves, each with a real and an imaginary part. Any other
    becomes those two parts, each with all waves.
    """

    def __init__(self, length: int, last: bool, kernels: Kernels, precision: DTypeLike) -> None:
        self._length, self._last, self._kernels = length, last, kernels
        self._spectrum = (length // 2 + 1, 2) if last else (2, length // 2 + 1)
        self._matrices = None
        if length <= _SHORT * kernels.size("lanes"):
            there = self.forward(np.eye(length, dtype=precision), 1).reshape(length, -1)
            units = np.eye(there.shape[1], dtype=precision).reshape(-1, *self._spectrum)
            self._matrices = [(x if last else x.T).copy() for x in (there, self.back(units, 1))]

    def forward(self, field: Any, axis: int) -> Any:
        if self._matrices:
            return self._product(self._matrices[0], field, axis, axis + 1, self._spectrum)
        waves = fft.rfft(field, axis=axis)
        return np.stack([waves.real, waves.imag], axis + self._last)

    def back(self, spectrum: Any, axis: int) -> Any:
        if self._matrices:
            return self._product(self._matrices[1], spectrum, axis, axis + 2, (self._length,))
        real, imaginary = np.moveaxis(spectrum, axis + self._last, 0)
        return fft.irfft(real + 1j * imaginary, self._length, axis, overwrite_x=True)

    def _product(self, matrix: Any, field: Any, start: int, stop: int, new: tuple[int, ...]) -> Any:
        """With the axes `new` in the place of those from `start` to `stop`."""
        field, before, after = np.ascontiguousarray(field), field.shape[:start], field.shape[stop:]
        result, count = np.empty(before + new + after, field.dtype), math.prod(before)
        if self._last:
            self._kernels.call("products", 1, count, *matrix.shape, field, matrix, result)
        else:
            sizes = count, *matrix.shape, math.prod(after)
            self._kernels.call("products", *sizes, matrix, field, result)
        return result


class FourierPreconditioner:
    """A symmetric, positive semi-definite inverse, which ignores motions that strain nothing."""

    def __init__(
        self, pencils: Pencils, gradients: Array, precision: DTypeLike, compiler: Compiler
    ) -> None:
        """`gradients`, (8, 3, points), are those of a voxel's shape functions."""
        self._pencils, self._precision = pencils, precision
        source = f"#define REAL {'float' if precision is np.float32 else 'double'}\n"
        source += read_source(__package__, "fourier_kernel.c")
        self._kernels = Kernels(pencils.comm, compiler, source)
        self._transforms = [
            _Transform(length, axis == 2, self._kernels, precision)
            for axis, length in enumerate(pencils.shape)
        ]
        x, y, z = map(fft.rfftfreq, pencils.shape)
        self._counts = len(y), len(z)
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

    def apply(self, forces: Array) -> Array:
        """The displacements, (planes, 3, rows, nz), of this rank's nodes under their forces."""
        (x, y, z), pencils = self._transforms, self._pencils
        (nx, ny, _), (waves_y, waves_z) = pencils.shape, self._counts
        field = pencils.y.turned(z.forward(forces.astype(self._precision), 3), 3, 2, ny)
        field = pencils.x.turned(y.forward(field, 2), 3, 0, nx)
        field = np.ascontiguousarray(x.forward(field, 0))
        sizes = len(self._inverse), math.prod(self._inverse.shape[4:])
        self._kernels.call("apply", *sizes, self._inverse, field)
        field = pencils.x.turned(x.back(field, 0), 0, 3, waves_y)
        field = pencils.y.turned(y.back(field, 2), 2, 3, waves_z)
        return np.asarray(z.back(field, 3), dtype=float)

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
