"""The plane-stress element.

Each point has one mode, which is its change of volume J − 1 times the cell's size. The thickness
stretch follows from that, and the mode's force vanishes where P33 does. With J as the unknown, a
Newton step causes no false pressure in rubber. The stiffness leaves out the terms that have P33 as
a factor.
"""

from collections.abc import Sequence

import numpy as np
from dolfinx.mesh import Mesh

from duhem.base.arrays import Array, Indices
from duhem.fem.core.basis import Section
from duhem.fem.core.cofactor import cofactor, determinant
from duhem.fem.elements.batches import Cells, Region
from duhem.fem.elements.body import Body

_ENTRIES = [0, 1, 3, 4, 8]
"""Those of F that vary."""


class PlaneStress(Body):
    def __init__(self, mesh: Mesh, order: int, regions: Sequence[Region], section: Section) -> None:
        super().__init__(mesh, order, regions, section)
        cells, self.modes = self.volumes.shape
        self._sizes = np.sqrt(self.volumes.sum(axis=1, keepdims=True) / section.thickness)
        self.contrast, self.any_incompressible = np.ones(cells), False
        self._own = np.ones((cells, self.modes))
        """The diagonal of the modes' stiffness. With the next two, it is the last condensation."""
        self._by_nodes, self._on_nodes = np.zeros((2, cells, self.modes, self.basis.size))

    def forces(self, u: Array, dt: float, tangent: bool = True, keep: bool = True) -> Array | None:
        F, minors = self._deformation(u, slice(None))
        if not self.material.attempt(F.__getitem__, dt, tangent, keep):
            return None
        P, area = self.material.P.reshape(F.shape), minors[..., 2, 2]
        # The derivatives of F33 by the rest of F, and by the mode.
        thinning = -minors * (F[..., 2, 2] / area)[..., None, None]
        swelling = 1 / (area * self._sizes)
        self.trial = F, P, thinning, swelling
        stress = (P + P[..., 2:, 2:] * thinning) * self.volumes[..., None, None]
        return np.hstack([self.basis.forces(stress), P[..., 2, 2] * swelling * self.volumes])

    def stiffness(self, cells: Cells, A: Array, extra_pressure: Array | None) -> Array:
        (_, _, thinning, swelling), size = self.trial, self.basis.size
        gradients, points = self.basis.gradients[cells], np.arange(self.modes)
        B = np.zeros((*gradients.shape[:2], 5, size + self.modes))
        for i in range(2):
            B[..., 2 * i : 2 * i + 2, i:size:2] = gradients
            B[..., 4, i:size:2] = np.vecmat(thinning[cells][..., i, :2], gradients)
        B[:, points, 4, size + points] = swelling[cells]
        weighted = (A[..., _ENTRIES, :][..., _ENTRIES] * self.volumes[cells, :, None, None]) @ B
        shape = len(B), 5 * self.modes, B.shape[3]
        return np.asarray(B.reshape(shape).mT @ weighted.reshape(shape))

    def condensed_stiffness(self, cells: Cells, A: Array, extra_pressure: Array | None) -> Array:
        K, size = self.stiffness(cells, A, None), self.basis.size
        self._own[cells] = np.einsum("cii->ci", K[:, size:, size:])
        self._by_nodes[cells] = K[:, size:, :size] / self._own[cells, :, None]
        self._on_nodes[cells] = K[:, :size, size:].mT
        return np.asarray(K[:, :size, :size] - K[:, :size, size:] @ self._by_nodes[cells])

    def condense_forces(self, mode_forces: Array) -> Array:
        return np.asarray(-np.einsum("cma,cm->ca", self._on_nodes, mode_forces / self._own))

    def recover_modes(self, moved: Array, mode_forces: Array) -> Array:
        return np.asarray(-mode_forces / self._own - np.einsum("cma,ca->cm", self._by_nodes, moved))

    def deformation_gradients(self, u: Array, cells: Indices) -> Array:
        return self._deformation(u, cells)[0]

    def pressure(self, du: Array | None = None) -> Array:
        return np.zeros_like(self.volumes)

    def pressure_forces(self, pressure: Array) -> Array:
        return np.zeros((len(pressure), self.basis.size + self.modes))

    def mean_stresses(self) -> tuple[Array, Array]:
        F, P, _, _ = self.trial
        return self._means_of(lambda c: P[c] @ F[c].mT / determinant(F[c])[..., None, None])

    def _deformation(self, u: Array, cells: Cells) -> tuple[Array, Array]:
        """F, and the cofactors that it would have with no change of thickness."""
        F = self.basis.deformation(u[:, : self.basis.size], cells)
        minors, volume = cofactor(F), 1 + u[:, self.basis.size :] / self._sizes[cells]
        area = minors[..., 2, 2]
        F[..., 2, 2] = np.divide(volume, area, out=np.full_like(area, np.nan), where=area > 0)
        return F, minors
