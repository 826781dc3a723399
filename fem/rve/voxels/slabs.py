"""A periodic grid cut into slabs along x, one for each rank."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from duhem.base.arrays import Array
from duhem.base.parallel import Comm

Spectrum = NDArray[np.complexfloating]


class Slabs:
    """A rank's field is (planes, 3, ny, nz). Every method is collective."""

    def __init__(self, comm: Comm, shape: tuple[int, ...]) -> None:
        self.comm, self.shape = comm, shape
        self._x, self._y = (np.arange(comm.size + 1) * n // comm.size for n in shape[:2])
        self.planes = slice(*self._x[comm.rank : comm.rank + 2].tolist())
        """This rank's planes of voxels, and of nodes."""
        self.rows = slice(*self._y[comm.rank : comm.rank + 2].tolist())
        """This rank's wave numbers along y."""
        self._before, self._after = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size

    def fill_ghost(self, field: Array) -> None:
        """Set the extra last plane of a field to the next slab's first."""
        self.comm.Sendrecv(field[0], self._before, recvbuf=field[-1], source=self._after)

    def add_ghost(self, field: Array) -> None:
        """Add the extra last plane of a field to the next slab's first."""
        received = np.empty_like(field[0])
        self.comm.Sendrecv(field[-1], self._after, recvbuf=received, source=self._before)
        field[0] += received

    def transform(self, field: NDArray[np.floating]) -> Spectrum:
        """(nx, 3, rows, nz // 2 + 1) this rank's part of a field's Fourier transform."""
        spectrum: Spectrum = fft.rfft2(field)
        if self.comm.size > 1:
            parts = np.split(spectrum, self._y[1:-1], axis=2)
            rest = (3, self.rows.stop - self.rows.start, spectrum.shape[3])
            spectrum = np.concatenate(self._swap(parts, [(n, *rest) for n in np.diff(self._x)]))
        return np.asarray(fft.fft(spectrum, axis=0, overwrite_x=True))

    def restore(self, spectrum: Spectrum) -> NDArray[np.floating]:
        """The inverse of `transform`. It overwrites its argument."""
        spectrum = fft.ifft(spectrum, axis=0, overwrite_x=True)
        if self.comm.size > 1:
            planes = self.planes.stop - self.planes.start
            shapes = [(planes, 3, n, spectrum.shape[3]) for n in np.diff(self._y)]
            spectrum = np.concatenate(self._swap(np.split(spectrum, self._x[1:-1]), shapes), axis=2)
        return np.asarray(fft.irfft2(spectrum, self.shape[1:], overwrite_x=True))

    def _swap(self, parts: list[Spectrum], shapes: Sequence[tuple[int, ...]]) -> list[Spectrum]:
        """Send one part to each rank, and receive from each one of the given shape."""
        counts = np.prod(shapes, axis=1)
        received = np.empty(counts.sum(), dtype=parts[0].dtype)
        sent = np.concatenate([part.ravel() for part in parts])
        self.comm.Alltoallv([sent, [part.size for part in parts]], [received, counts])
        pieces = np.split(received, np.cumsum(counts)[:-1])
        return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]
