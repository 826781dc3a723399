"""A preconditioner for periodic voxel grids: the exact inverse of the average cell, by FFT."""

import numpy as np
from petsc4py import PETSc
from scipy import fft

from duhem.material.contract import Array, Indices


class FourierPreconditioner:
    """For unknowns that are the grid's nodes in C order, less the first, and then a few more.

    The first node is held. The further unknowns close each cell matrix, and are scaled by their
    own diagonal.
    """

    def __init__(self, shape: tuple[int, ...], corners: Indices) -> None:
        """`corners`, (8, 3), holds the offset in voxels of each node of a cell."""
        self._shape = shape
        waves = np.meshgrid(
            fft.fftfreq(shape[0]), fft.fftfreq(shape[1]), fft.rfftfreq(shape[2]), indexing="ij"
        )
        offsets = (corners[None] - corners[:, None]).reshape(64, 3)
        self._phases = np.exp(2j * np.pi * np.stack(waves, axis=-1) @ offsets.T)

    def update(self, stiffness: Array) -> None:
        mean = stiffness.mean(axis=0)
        self._diagonal = np.abs(np.diag(mean)[24:]) * len(stiffness)
        blocks = ((mean + mean.T) / 2)[:24, :24].reshape(8, 3, 8, 3).transpose(0, 2, 1, 3)
        symbol = (self._phases @ blocks.reshape(64, 9)).reshape(*self._phases.shape[:3], 3, 3)
        symbol[0, 0, 0] = np.eye(3)
        # The imaginary part vanishes for a homogeneous cell. Sizes of eigenvalues keep the
        # inverse positive where the material has lost stability.
        values, vectors = np.linalg.eigh(symbol.real)
        values = np.maximum(np.abs(values), 1e-8 * np.abs(values).max(axis=-1, keepdims=True))
        inverse = (vectors / values[..., None, :]) @ vectors.mT
        inverse[0, 0, 0] = 0
        self._inverse = np.ascontiguousarray(inverse.transpose(3, 4, 0, 1, 2))

    def apply(self, pc: PETSc.PC, residual: PETSc.Vec, correction: PETSc.Vec) -> None:
        given, result = residual.array_r, correction.array_w
        nodal = len(given) - len(self._diagonal)
        forces = np.empty((3, nodal // 3 + 1))
        forces[:, 1:] = given[:nodal].reshape(-1, 3).T
        forces[:, 0] = -forces[:, 1:].sum(axis=1)
        spectrum = fft.rfftn(forces.reshape(3, *self._shape), axes=(1, 2, 3))
        spectrum = (self._inverse * spectrum).sum(axis=1)
        u = fft.irfftn(spectrum, self._shape, axes=(1, 2, 3)).reshape(3, -1)
        result[:nodal] = (u[:, 1:] - u[:, :1]).T.ravel()
        result[nodal:] = given[nodal:] / self._diagonal
