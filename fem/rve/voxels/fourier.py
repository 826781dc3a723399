"""A preconditioner for periodic voxel grids: the exact inverse of the average voxel, by FFT."""

import itertools

import numpy as np
from numpy.typing import DTypeLike
from scipy import fft

from duhem.base.arrays import Array
from duhem.fem.core.cofactor import positive_inverse
from duhem.fem.rve.voxels.pencils import Pencils

CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))
"""(8, 3) the offset of each node of a voxel."""

_PAIRS = (CORNERS[None] - CORNERS[:, None] + 1) @ [9, 3, 1]
"""(8, 8) the place of each pair of nodes in a 3 × 3 × 3 stencil."""


class FourierPreconditioner:
    """A symmetric, positive semi-definite inverse, which ignores motions that strain nothing."""

    def __init__(self, pencils: Pencils, gradients: Array, precision: DTypeLike) -> None:
        """`gradients`, (8, 3, points), are those of a voxel's shape functions."""
        self._pencils, self._precision = pencils, precision
        nx, ny, nz = pencils.shape
        every = fft.fftfreq(nx), fft.fftfreq(ny), fft.rfftfreq(nz)
        waves = (k[own] for k, own in zip(every, pencils.waves, strict=True))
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
        # Each entry twice, for the real and the imaginary part.
        self._inverse = inverse.transpose(0, 3, 4, 1, 2).astype(self._precision).repeat(2, axis=-1)

    def apply(self, forces: Array) -> Array:
        """The displacements, (planes, 3, rows, nz), of this rank's nodes under their forces."""
        spectrum = self._pencils.transform(forces.astype(self._precision))
        parts = np.einsum("xikyz,xkyz->xiyz", self._inverse, spectrum.view(self._precision))
        return self._pencils.restore(parts.view(spectrum.dtype)).astype(float)

    def _symbol(self, pairs: Array) -> Array:
        """(*waves, m) the transform of m values for each pair of nodes, (8, 8, m).

        Its imaginary part vanishes for a homogeneous cell, and so does its value for no wave.
        """
        stencil = np.zeros((27, pairs.shape[2]))
        np.add.at(stencil, _PAIRS, pairs)
        stencil[13] -= stencil.sum(axis=0)
        symbol = stencil.reshape(3, 3, 3, -1)
        for phases in reversed(self._phases):
            symbol = np.tensordot(phases, symbol, (1, 2))
        return np.ascontiguousarray(symbol.real)
