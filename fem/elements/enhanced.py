"""The enhanced element: linear quadrilaterals and hexahedra that bend.

Each cell has Wilson's incompatible modes, 1 − ξ² along each of its axes, as internal unknowns. They
remove the false shear that the nodes alone would give a bent cell, and let it contract laterally.
The nodes and the modes give a point's departure D from the cell's mean deformation gradient G.
enhanced_point.py derives from those the strain d, and the F that the material sees.

The logarithm of a point's volume ratio is that of the whole cell, plus the linear part of tr d. The
modes can cancel that part, so one volume constraint remains for each cell, as in the
mean-dilatation element. The forces are the virtual work, so the stiffness is symmetric if the
material's tangent is.
"""

from collections.abc import Sequence
from itertools import combinations

import basix
import numpy as np
from dolfinx.mesh import Mesh

from duhem.base.arrays import Array, Indices
from duhem.fem.core.basis import Section
from duhem.fem.core.cofactor import cofactor, cofactor_derivative, determinant
from duhem.fem.core.kernels import Compiler, Kernels, aligned
from duhem.fem.core.moduli import initial_moduli
from duhem.fem.elements.body import BLOCK, Body, projection
from duhem.fem.elements.enhanced_point import kernel_source
from duhem.fem.elements.points import Region

_HOURGLASS_STIFFNESS = 1e-3
"""A stiffness against d, in units of 2G. It replaces the hardening that perfect plasticity
lacks."""
_LONG_TIME = 1e30
"""A step of this duration gives a viscous material's relaxed stiffness."""
_DIFFERENCE_STEP = 1e-4
"""The fraction of a displacement over which the change of volume is taken by central
differences."""


class Enhanced(Body):
    def __init__(
        self, mesh: Mesh, regions: Sequence[Region], compiler: Compiler, section: Section
    ) -> None:
        super().__init__(mesh, 1, regions, section)
        (cells, points), basis = self.volumes.shape, self.basis
        self.modes = mesh.topology.dim * basis.dim
        nodes, symmetric = basis.size // basis.dim, self.material.symmetric
        source = f"#define SYMMETRIC {int(symmetric)}\n"
        source += kernel_source(basis.dim, nodes, mesh.topology.dim, points)
        self._kernels = Kernels(mesh.comm, compiler, source)
        self._workspace = aligned(self._kernels.size("workspace_bytes") // 8, np.float64)
        blocks = -(-cells // BLOCK)
        each = BLOCK * self.modes * (self.modes + basis.size * (1 if symmetric else 2))
        self._condensed = aligned(blocks * each, np.float64).reshape(blocks, each)

        hourglass = np.zeros((cells, 1))
        for region in regions:
            # This stiffness never relaxes, so it must be small beside the relaxed modulus too.
            softest = min(initial_moduli([region.material], dt)[0] for dt in (0.0, _LONG_TIME))
            hourglass[region.cells] = _HOURGLASS_STIFFNESS * softest
        natural = np.broadcast_to(self.material.points, (cells, *self.material.points.shape))
        parts = [
            *self._shape_gradients(),
            projection(natural, self.volumes, True),
            self.volumes,
            hourglass,
        ]
        self._table = _blocked([part.reshape(cells, np.prod(part.shape[1:])) for part in parts])
        del basis.gradients, basis.inverse_jacobian

    def forces(self, u: Array, dt: float, tangent: bool = True) -> Array | None:
        F = self._deform(u, self._table)
        if not self.material.update(F.reshape(-1, 3, 3), dt, tangent):
            return None
        self.trial = u, F, self.material.P.reshape(F.shape).copy()
        return self._forces(self.trial[2])

    def stiffness(self, cells: slice = slice(None), extra_pressure: Array | None = None) -> Array:
        size = self.basis.size + self.modes
        K = np.empty((len(self.volumes[cells]), size, size))
        self._stiffness(cells, extra_pressure, K, None)
        return K

    def condensed_stiffness(self, cells: slice, extra_pressure: Array | None) -> Array:
        K = np.empty((len(self.volumes[cells]), self.basis.size, self.basis.size))
        self._stiffness(cells, extra_pressure, K, self._condensed[cells.start // BLOCK :])
        return K

    def condense_forces(self, mode_forces: Array) -> Array:
        forces = np.empty((len(mode_forces), self.basis.size))
        self._kernels.call("condense_forces", len(forces), self._condensed, mode_forces, forces)
        return forces

    def recover_modes(self, moved: Array, mode_forces: Array) -> Array:
        step = np.empty_like(mode_forces)
        self._kernels.call(
            "recover_modes", len(step), self._condensed, np.hstack([moved, mode_forces]), step
        )
        return step

    def deformation_gradients(self, u: Array, cells: Indices) -> Array:
        return self._deform(u, _blocked([self._table[cells // BLOCK, :, cells % BLOCK]]))

    def pressure(self, du: Array | None = None) -> Array:
        u, F, P = self.trial
        volume, work = _determinant(F), np.einsum("cqij,cqij->cq", P, F) / 3
        pressure = work / volume
        if du is not None:
            FAF = self._tangent_along(F)
            after, before = (
                self._deform(u + sign * _DIFFERENCE_STEP * du, self._table) for sign in (1, -1)
            )
            dJ = (_determinant(after) - _determinant(before)) / (2 * _DIFFERENCE_STEP)
            pressure += (FAF / 3 - 2 * work) / (3 * volume**2) * dJ
        return np.asarray(pressure)

    def pressure_forces(self, pressure: Array) -> Array:
        _, F, P = self.trial
        return self._forces(P + pressure[..., None, None] * cofactor(F)) - self._forces(P)

    def cauchy(self) -> Array:
        _, F, P = self.trial
        return np.asarray(P @ F.mT / _determinant(F)[..., None, None])

    def _deform(self, u: Array, table: Array) -> Array:
        """(cells, points, 3, 3) the F that the materials see, or NaN in an inverted cell."""
        F = np.empty((len(u), self.volumes.shape[1], 3, 3))
        self._kernels.call("deform", self._workspace, len(u), table, u, F)
        return F

    def _forces(self, P: Array) -> Array:
        u = self.trial[0]
        forces: Array = np.empty_like(u)
        self._kernels.call("forces", self._workspace, len(u), self._table, u, P, forces)
        return forces

    def _stiffness(
        self, cells: slice, extra_pressure: Array | None, *results: Array | None
    ) -> None:
        u, F, P = (each[cells] for each in self.trial)
        A = self.material.dP_dF.reshape(*self.volumes.shape, 9, 9)[cells]
        if extra_pressure is not None:
            more = extra_pressure[cells, :, None, None]
            P, A = P + more * cofactor(F), A + more * cofactor_derivative(F)
        given = self._table[(cells.start or 0) // BLOCK :], u, P, A
        self._kernels.call("stiffness", self._workspace, len(u), *given, *results)

    def _shape_gradients(self) -> tuple[Array, Array, Array]:
        """The gradients that give G, D and the F of the nodes alone.

        Their shapes are (cells, 3, nodes + modes), (cells, points, 3, nodes + modes) and (cells,
        points, 3, nodes). Under axisymmetry, the third direction is the hoop.
        """
        basis, volumes, cell = self.basis, self.volumes, self.space.mesh.basix_cell()
        dim, corners = basis.nodes.shape[2], 2 * basix.geometry(cell) - 1
        at = 2 * self.material.points - 1

        def mean(values: Array) -> Array:
            return np.asarray(
                np.einsum("cq,cq...->c...", volumes / volumes.sum(1)[:, None], values)
            )

        gradients = np.pad(basis.gradients, [(0, 0), (0, 0), (0, 3 - basis.dim), (0, 0)])
        if basis.hoop is not None:
            gradients[:, :, 2] = basis.hoop
        uniform = mean(gradients)
        axes = corners.T @ basis.nodes / len(corners)
        lengths, across = np.linalg.norm(axes, axis=2), np.linalg.inv(axes)

        varying = np.zeros((*gradients.shape[:3], gradients.shape[3] + dim))
        varying[:, :, :dim, -dim:] = across[:, None] * -2 * at[:, None]
        hourglass_gradients, amplitudes = [], []
        for along in (list(each) for n in (2, 3) for each in combinations(range(dim), n)):
            # The amplitude of this hourglass mode, which is zero in any linear field.
            pattern = corners[:, along].prod(axis=1)
            linear = np.einsum(
                "cJ,cJa->ca", pattern @ basis.nodes, uniform[:, :dim, : len(corners)]
            )
            amplitudes.append((pattern - linear) / len(corners))
            natural = at[:, along].prod(axis=1)[:, None] / at * np.isin(range(dim), along)
            # ξηζ would shear a thin plate that bends, so its gradients scale with the longest side.
            scale = lengths / lengths.max(axis=1)[:, None] if len(along) == 3 else np.ones(dim)
            hourglass_gradients.append(natural @ (across * scale[..., None, :]).mT)
        hourglasses = np.stack(amplitudes, axis=1)[:, None]
        varying[:, :, :dim, : len(corners)] = np.stack(hourglass_gradients, axis=3) @ hourglasses
        if basis.hoop is not None:
            varying[:, :, 2, : len(corners)] = basis.hoop
        # With a mean of zero, a uniform stress does no work on D, which is the patch test.
        varying -= mean(varying)[:, None]
        return np.pad(uniform, [(0, 0), (0, 0), (0, dim)]), varying, gradients


def _blocked(parts: list[Array]) -> Array:
    """(blocks, columns, BLOCK) arrays of shape (cells, ...) joined in the kernel's layout.

    Copies of the last cell fill up the last block.
    """
    cells, width = len(parts[0]), sum(part.shape[1] for part in parts)
    blocks, start = -(-cells // BLOCK), 0
    table = aligned(blocks * width * BLOCK, np.float64).reshape(blocks, width, BLOCK)
    rows = np.arange(blocks * BLOCK).clip(max=cells - 1).reshape(blocks, BLOCK)
    for part in parts:
        table[:, start : start + part.shape[1]] = part[rows].mT
        start += part.shape[1]
    return np.asarray(table)


def _determinant(F: Array) -> Array:
    return determinant(F, cofactor(F))
