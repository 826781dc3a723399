"""The real Fourier transform along one axis, between arrays that stay in their places."""

import math
from typing import Any

import numpy as np
from scipy import fft

from duhem.fem.core.kernels import Kernels

_SHORT = 8
"""Up to so many SIMD vectors long, a product with a transform's matrix is faster than the FFT."""


class Transform:
    """The last axis of a field becomes its waves, each with a real and an imaginary part. Any other
    becomes those two parts, each with all waves."""

    def __init__(self, field: Any, axis: int, pieces: list[Any], kernels: Kernels) -> None:
        """The `pieces` of the spectrum have some of the waves each, so that one can go to another
        rank as it is. The last axis has one piece. `kernels` include transform_kernel.c."""
        self._field, self._axis, self._pieces, self._kernels = field, axis, pieces, kernels
        self._length, self._last = field.shape[axis], axis == field.ndim - 1
        self._calls: list[tuple[Any, ...]] = []
        if self._length > _SHORT * kernels.size("lanes"):
            return
        there = self._spectrum(np.eye(self._length), 1)
        units = np.eye(there[0].size).reshape(-1, *there.shape[1:])
        matrices = there.reshape(self._length, -1), self._values(units, 1)
        count, after = math.prod(field.shape[:axis]), math.prod(field.shape[axis + 1 :])
        ends = [field], pieces
        for matrix, (source, target) in zip(matrices, (ends, ends[::-1]), strict=True):
            if self._last:
                given = source[0], matrix.astype(field.dtype, order="C"), target[0]
                self._calls.append(("product", count, *matrix.shape, *given))
            else:
                rows = (_rows(each, axis, 1 + (each is pieces)) for each in (source, target))
                turned = matrix.T.astype(field.dtype, order="C")
                self._calls.append(("products", count, *turned.shape, after, turned, *rows))

    def forward(self) -> None:
        if self._calls:
            self._kernels.call(*self._calls[0])
            return
        spectrum, along = self._spectrum(self._field, self._axis), self._axis + (not self._last)
        ends = np.cumsum([piece.shape[along] for piece in self._pieces])
        for piece, part in zip(self._pieces, np.split(spectrum, ends[:-1], along), strict=True):
            piece[...] = part

    def back(self) -> None:
        if self._calls:
            self._kernels.call(*self._calls[1])
            return
        spectrum = np.concatenate(self._pieces, self._axis + (not self._last))
        self._field[...] = self._values(spectrum, self._axis)

    def _spectrum(self, field: Any, axis: int) -> Any:
        waves = fft.rfft(field, axis=axis)
        return np.stack([waves.real, waves.imag], axis + self._last)

    def _values(self, spectrum: Any, axis: int) -> Any:
        real, imaginary = np.moveaxis(spectrum, axis + self._last, 0)
        return fft.irfft(real + 1j * imaginary, self._length, axis, overwrite_x=True)


def _rows(pieces: list[Any], first: int, count: int) -> Any:
    """The `rows` of transform_kernel.c that so many axes of contiguous arrays run through. The
    pieces are joined along the last of those axes."""
    tables = []
    for piece in pieces:
        shape, size = piece.shape[first : first + count], math.prod(piece.shape[first + count :])
        offsets = piece.itemsize * size * np.arange(math.prod(shape)).reshape(shape)
        step = np.full(shape, piece.itemsize * size * offsets.size)
        tables.append(np.stack([piece.ctypes.data + offsets, step], axis=-1))
    return np.concatenate(tables, axis=-2, dtype=np.int64)
