"""The mean-dilatation solid element: nodal forces and their exact derivative.

The material sees F̄ = (θ/J)^(1/3) F, where J = det F. In each cell, θ is J projected on constants,
or on linear functions in a quadratic quadrilateral or hexahedron, plus a part of the rest of J.
That leaves too few stiff volume constraints to lock. Linear simplices may be grouped in patches
that share one θ. The forces are the virtual work ∫ P(F̄) : δF̄, so the stiffness is symmetric if
the material's tangent is.

The projection couples the points of a cell, which UFL cannot express. So the cells are
integrated in dilatation_kernel.c.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from dolfinx.mesh import Mesh

from duhem.base.arrays import Array, Indices
from duhem.fem.core.basis import Section
from duhem.fem.core.cofactor import determinant
from duhem.fem.core.kernels import Compiler, Kernels, read_source
from duhem.fem.elements.batches import Cells, Region
from duhem.fem.elements.body import SIMPLICES, Body, projection

_SIMPLEX_STIFFNESS = 5.0
"""The stiffness against the variation of J within a quadratic simplex, in units of 2G/3. The full
bulk modulus would lock a nearly incompressible solid, and none would be far too soft in bending. Up
to a Poisson's ratio of 0.36, this leaves the usual quadratic simplex."""
_HOURGLASS_STIFFNESS = 0.005
"""The same stiffness for quadrilaterals and hexahedra. With a third of it, cells in a steel bar's
neck still zigzag, as the stress there exceeds the hardening modulus. More stiffens coarse
meshes."""


class MeanDilatation(Body):
    def __init__(
        self,
        mesh: Mesh,
        order: int,
        regions: Sequence[Region],
        compiler: Compiler,
        section: Section,
        *,
        plain: bool = False,
        stabilised: bool = True,
        patches: Indices | None = None,
    ) -> None:
        """A `plain` element has θ = J.

        Unless `stabilised`, quadrilaterals and hexahedra keep none of the rest of J, as voxels do.
        `patches`, (cells,), numbers the patch of each linear simplex. A patch lies on one rank.
        """
        super().__init__(mesh, order, regions, section)
        source = read_source(__package__, "dilatation_kernel.c")
        self._kernels = Kernels(mesh.comm, compiler, source)
        self.patches = patches
        cells, count = self.volumes.shape
        self._projection = np.broadcast_to(np.eye(count), (cells, count, count))
        simplex = mesh.basix_cell() in SIMPLICES
        if not plain and (order == 2 or not simplex):
            # The stiffness against the rest of J is kept² times the bulk modulus.
            stiffness = _SIMPLEX_STIFFNESS if simplex else _HOURGLASS_STIFFNESS * stabilised
            kept = np.sqrt(np.minimum(1, stiffness / self.contrast))[:, None, None]
            smooth = projection(self.basis.positions, self.volumes, order == 2 and not simplex)
            self._projection = smooth + kept * (self._projection - smooth)

    def forces(self, u: Array, dt: float, tangent: bool = True, keep: bool = True) -> Array | None:
        (F, cof), J = np.empty((2, *self.volumes.shape, 3, 3)), np.empty(self.volumes.shape)
        self._kernels.call("deform", *self._shapes, np.ascontiguousarray(u), F, cof, J)
        theta = self._project(J)
        valid = (J > 0) & (theta > 0)
        ratio = np.cbrt(np.divide(theta, J, out=np.full_like(J, np.nan), where=valid))
        if not self.material.attempt(
            lambda cells: ratio[cells, :, None, None] * F[cells], dt, tangent, keep
        ):
            return None

        P = self.material.P.reshape(F.shape)
        P *= ratio[..., None, None]
        mean_stress = np.einsum("cqij,cqij->cq", P, F) / 3
        # The Cauchy mean stress that the cell feels, less the one of each point.
        excess = self._project(mean_stress / theta) - mean_stress / J
        self.trial = (F, cof, J, theta, ratio, P, mean_stress, excess)
        return self._forces(P, excess)

    def like_volume(self, values: Array) -> Array:
        return self._project(values)

    def deformation_gradients(self, u: Array, cells: Indices) -> Array:
        """This does not support `patches`, whose θ depends on other cells."""
        F = self.basis.deformation(u, cells)
        J = determinant(F)
        theta = np.einsum("cpq,cq->cp", self._projection[cells], J)
        return np.asarray(np.cbrt(theta / J)[..., None, None] * F)

    def pressure(self, du: Array | None = None) -> Array:
        _, cof, J, theta, ratio, _, mean_stress, excess = self.trial
        pressure = excess + mean_stress / J
        if du is not None:
            bulk = (ratio**2 * self._volume_stiffness / 3 - 2 * mean_stress) / (3 * theta**2)
            dJ = np.einsum("cqij,cqij->cq", cof, self.basis.deformation(du) - np.eye(3))
            pressure += self._project(bulk * self._project(dJ))
        return np.asarray(pressure)

    def pressure_forces(self, pressure: Array) -> Array:
        return self._forces(None, pressure)

    def stiffness(self, cells: Cells, A: Array, extra_pressure: Array | None) -> Array:
        """With patches there is one more row and column, for the θ of the cell's patch."""
        basis, patched = self.basis, self.patches is not None
        fields = [basis.gradients, basis.hoop, None if patched else self._projection, self.volumes]
        *trial, excess = (field[cells] for field in self.trial)
        parts = [None if field is None else field[cells] for field in fields]
        parts += [*trial, excess if extra_pressure is None else excess + extra_pressure, A]
        parts = [None if part is None else np.ascontiguousarray(part) for part in parts]
        addresses = np.array([0 if part is None else part.ctypes.data for part in parts], np.uintp)
        shape = len(A), *basis.gradients.shape[1:]
        K = np.empty((shape[0], basis.size + patched, basis.size + patched))
        self._kernels.call("stiffness", addresses, *shape, K)
        return K

    def patch_gradients(self) -> Array:
        """(cells, nodes × dim) each cell's part of the derivative of its patch's θ."""
        return self._forces(None, self.patch_shares / self.volumes)

    def mean_stresses(self) -> tuple[Array, Array]:
        F, _, _, theta, _, P, _, _ = self.trial
        return self._means_of(lambda cells: P[cells] @ F[cells].mT / theta[cells, :, None, None])

    @property
    def _shapes(self) -> tuple[Any, ...]:
        return self.basis.gradients, self.basis.hoop, *self.basis.gradients.shape

    def _forces(self, P: Array | None, pressure: Array) -> Array:
        forces = np.empty((len(pressure), self.basis.size))
        given = self.volumes, P, np.ascontiguousarray(pressure), self.trial[1]
        self._kernels.call("forces", *self._shapes, *given, forces)
        return forces

    def _project(self, values: Array) -> Array:
        if self.patches is None:
            return np.asarray(np.einsum("cpq,cq->cp", self._projection, values))
        means = np.bincount(self.patches, (self.patch_shares * values)[:, 0])
        return np.asarray(means[self.patches, None], dtype=float)

    @cached_property
    def patch_shares(self) -> Array:
        """(cells, 1) each cell's fraction of the volume of its patch."""
        assert self.patches is not None
        return self.volumes / np.bincount(self.patches, self.volumes[:, 0])[self.patches, None]
