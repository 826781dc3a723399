"""The mean-dilatation solid element: nodal forces and their exact derivative.

The material sees F̄ = (θ/J)^(1/3) F, where J = det F and θ is J projected, cell by cell, on
polynomials of one degree less than the displacement. That leaves too few volume constraints to
lock. Simplices have as many points as those polynomials have terms, so there θ is J, unless linear
ones are grouped in patches that share one θ. The forces are the virtual work ∫ P(F̄) : δF̄, so the
stiffness is symmetric if the material's tangent is.

The projection couples the points of a cell, which UFL cannot express. So the cell integrals are
batched matrix products here, and nothing is compiled.
"""

from collections.abc import Sequence

import basix
import numpy as np
from dolfinx import fem
from dolfinx.mesh import Mesh

from duhem.fem.coupling import QuadratureMaterial, Region
from duhem.fem.kinematics import Basis, cofactor, cofactor_slope
from duhem.material.contract import Array, Indices

SIMPLICES = (basix.CellType.triangle, basix.CellType.tetrahedron)

_CHUNK = 120_000
"""How many entries of ∂F/∂u are formed at once: few enough to stay in the processor's cache."""


class Body:
    """This rank's cells, with their materials. The mesh has no ghost cells."""

    def __init__(
        self,
        mesh: Mesh,
        order: int,
        regions: Sequence[Region],
        axisymmetric: bool = False,
        *,
        prism: bool = False,
        plain: bool = False,
        patches: Indices | None = None,
    ) -> None:
        """`Basis` explains `prism`. A `plain` element has θ = J.

        `patches`, (cells,), numbers the patch of each linear simplex. A patch lies on one rank.
        """
        dim, cell = mesh.topology.dim, mesh.basix_cell()
        degree = max(1, 2 * order - 2) if cell in SIMPLICES else 2 * order
        points, weights = basix.make_quadrature(cell, degree)
        cells = np.arange(mesh.topology.index_map(dim).size_local)

        self.space = fem.functionspace(mesh, ("Lagrange", order, (dim,)))
        self.material = QuadratureMaterial(mesh, degree, regions)
        self.basis = Basis(self.space, cells, points, axisymmetric, prism)
        self.volumes: Array = self.basis.measure * weights
        """(cells, points) the reference volume that each point stands for."""
        self.patches = patches
        if cell in SIMPLICES or plain:
            # A constant θ would make quadratic simplices far too soft in bending.
            count = len(weights)
            self._projection = np.broadcast_to(np.eye(count), (len(cells), count, count))
        else:
            self._projection = _projection(self.basis.positions, self.volumes, linear=order == 2)

    def forces(self, u: Array, dt: float) -> Array | None:
        """Try a step to the cells' displacements u, (cells, nodes × dim), and give their forces.

        Collective. None if a cell turned inside out or a point failed, on any rank.
        """
        F = self.basis.deformation(u)
        cof = cofactor(F)
        J = np.einsum("cqj,cqj->cq", F[..., 0, :], cof[..., 0, :])
        theta = self._project(J)
        valid = (J > 0) & (theta > 0)
        ratio = np.cbrt(np.divide(theta, J, out=np.full_like(J, np.nan), where=valid))
        if not self.material.update((ratio[..., None, None] * F).reshape(-1, 3, 3), dt):
            return None

        P = self.material.P.reshape(F.shape) * ratio[..., None, None]
        mean_stress = np.einsum("cqij,cqij->cq", P, F) / 3
        # The Cauchy mean stress that the cell feels, less the one of each point.
        excess = self._project(mean_stress / theta) - mean_stress / J
        self._tried = (F, cof, J, theta, ratio, P, mean_stress, excess)
        stress = P + excess[..., None, None] * cof
        return self.basis.forces(stress * self.volumes[..., None, None])

    def stiffness(self) -> Array:
        """(cells, nodes × dim, nodes × dim) the derivative of the last `forces`.

        With patches there is one more row and column, for the θ of the cell's patch.
        """
        cells, points = self.volumes.shape
        size = self.basis.size + (self.patches is not None)
        K = np.empty((cells, size, size))
        chunk = max(1, _CHUNK // (9 * points * size))
        for start in range(0, cells, chunk):
            part = slice(start, start + chunk)
            strains, moduli = self._linearise(part)
            stresses = (moduli @ strains).reshape(-1, 10 * points, size)
            np.matmul(strains.reshape(stresses.shape).mT, stresses, out=K[part])
        return K

    def patch_slopes(self) -> Array:
        """(cells, nodes × dim) each cell's part of the derivative of its patch's θ."""
        return self.basis.forces(self._tried[1] * self._shares()[..., None, None])

    def cauchy(self) -> Array:
        """(cells, points, 3, 3) the Cauchy stress of the last `forces`."""
        F, _, _, theta, _, P, _, _ = self._tried
        return np.asarray(P @ F.mT / theta[..., None, None])

    def _linearise(self, part: slice) -> tuple[Array, Array]:
        """The second variation of the work, in ten strains: δF, and s = δ ln (θ/J)^(1/3).

        Returns their derivatives with respect to u, and the 10 × 10 moduli times the volumes.
        """
        F, cof, J, theta, ratio, P, mean_stress, excess = (field[part] for field in self._tried)
        shape, volumes = J.shape, self.volumes[part]
        strains = self.basis.operator(part, rows=10)
        dJ = (cof.reshape(*shape, 1, 9) @ strains[:, :, :9])[:, :, 0]
        strains[:, :, 9] = -dJ / (3 * J[..., None])
        if self.patches is None:
            strains[:, :, 9] += self._projection[part] @ dJ / (3 * theta[..., None])
        else:
            strains = np.pad(strains, [(0, 0), (0, 0), (0, 0), (0, 1)])
            strains[:, :, 9, -1] = 1 / (3 * theta)

        A = self.material.dP_dF.reshape(*self.volumes.shape, 9, 9)[part]
        A = A * (volumes * ratio**2)[..., None, None]
        flat = F.reshape(*shape, 9)
        AF, FA = (A @ flat[..., None])[..., 0], (flat[..., None, :] @ A)[..., 0, :]
        mixed = P - 3 * (mean_stress / J)[..., None, None] * cof
        mixed = mixed.reshape(*shape, 9) * volumes[..., None]
        A += cofactor_slope(F * (volumes * excess)[..., None, None])
        moduli = np.empty((*shape, 10, 10))
        moduli[..., :9, :9] = A
        moduli[..., :9, 9] = AF + mixed
        moduli[..., 9, :9] = FA + mixed
        moduli[..., 9, 9] = np.einsum("cqi,cqi->cq", flat, AF) - 6 * volumes * mean_stress
        return strains, moduli

    def _project(self, values: Array) -> Array:
        if self.patches is None:
            return np.asarray(np.einsum("cpq,cq->cp", self._projection, values))
        means = np.bincount(self.patches, (self._shares() * values)[:, 0])
        return np.asarray(means[self.patches, None], dtype=float)

    def _shares(self) -> Array:
        """(cells, 1) each cell's share of the volume of its patch."""
        assert self.patches is not None
        return self.volumes / np.bincount(self.patches, self.volumes[:, 0])[self.patches, None]


def _projection(positions: Array, volumes: Array, linear: bool) -> Array:
    """(cells, points, points) the L2 projection on constant, or linear, functions of position."""
    modes = np.ones((*volumes.shape, 1))
    if linear:
        modes = np.concatenate([modes, positions - positions.mean(axis=1, keepdims=True)], axis=2)
    root = np.sqrt(volumes)[..., None]
    orthonormal = np.linalg.qr(modes * root).Q
    return np.asarray((orthonormal / root) @ (orthonormal * root).mT)
