"""The stiffness of a cell of voxels, and its products with a displacement."""

import math
from typing import Any

import numpy as np

from duhem.base.arrays import Array
from duhem.fem.core.kernels import Kernels, aligned
from duhem.fem.core.reductions import sum_in_place
from duhem.fem.rve.voxels.pencils import Pencils


class Stencil:
    """voxel_stiffness.c fills its `values`, and stencil_kernel.c multiplies by them."""

    def __init__(
        self,
        pencils: Pencils,
        grid: Any,
        offsets: Array,
        kernels: Kernels,
        precision: type[np.floating],
        symmetric: bool,
    ) -> None:
        """`grid` is the kernels' own, and `offsets`, (8, 3), are those of a voxel's nodes."""
        self._pencils, self._grid, self._offsets, self._kernels = pencils, grid, offsets, kernels
        self.precision, self.symmetric, (planes, ny, nz) = precision, symmetric, grid[:3].tolist()
        self.width = wide = kernels.size("stencil_width")
        self._blocks = (planes + 1) * math.ceil(ny * nz / wide) * kernels.size("stencil_offsets")
        self.values = aligned(self._blocks * 9 * wide, precision)
        self.has_rough = symmetric and precision is np.float32
        """Whether `product` can use a copy that has 16 bits for each number."""
        words = self.has_rough * self._blocks * kernels.size("rough_words")
        self._rough = aligned(words * wide, precision)
        self._shifted = np.zeros((5, 9, (ny + 2) * nz + wide), precision)
        self._w, self._forces = np.zeros((2, planes + 1, 3, ny, nz), precision)
        self.macro = self._rest = np.zeros((9, 9))
        """The stiffness of F̄."""
        self.version, self._rough_version = 0, -1
        """It rises with each `renew`."""

    def renew(self, summed: Array) -> None:
        """Take note of new `values`, whose voxels' matrices have this sum over all ranks.

        `summed` is (8, 3, 3, 8), indexed [node a, direction i, direction k, node b].
        """
        X, self.version = self._offsets, self.version + 1
        self.macro = np.einsum("aJ,aikb,bL->iJkL", X, summed, X).reshape(9, 9)
        # The kernel's moments are right for w. For F̄, they are minus this sum over its pairs.
        d = (X[None] - X[:, None]) * (np.tri(8).T[..., None] if self.symmetric else 1)
        self._rest = self.macro + np.einsum("abJ,aikb,abL->iJkL", d, summed, d).reshape(9, 9)

    def product(
        self, w: Array, H: Array, moments: bool = True, rough: bool = False
    ) -> tuple[Array, Array]:
        """With a fluctuation w and a mean gradient H, (9,). Collective.

        Returns the nodal forces, which the next call overwrites, and any `moments`: the nine forces
        conjugate to H.
        """
        if rough and self._rough_version != self.version:
            self._kernels.call("roughen", self._blocks, self.values, self._rough)
            self._rough_version = self.version
        self._pencils.spread(w, self._w)
        sums, values = np.zeros(9), self._rough if rough else self.values
        fields = self._w, H, self._shifted, self._forces, sums if moments else None
        self._kernels.call("multiply", self._grid, values, int(rough), *fields)
        if moments:
            sums = sum_in_place(self._pencils.comm, sums) + self._rest @ H
        return self._pencils.collected(self._forces), sums
