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

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from dolfinx.mesh import Mesh

from duhem.base.arrays import Array, Indices
from duhem.base.parallel import together
from duhem.fem.core.basis import Section
from duhem.fem.core.cofactor import cofactor, cofactor_derivative, determinant
from duhem.fem.core.kernels import Compiler, Kernels, aligned
from duhem.fem.core.moduli import initial_moduli
from duhem.fem.elements.batches import Cells, Region
from duhem.fem.elements.body import Body
from duhem.fem.elements.enhanced_point import kernel_source
from duhem.fem.elements.points import Call
from duhem.material.contract import Step

_HOURGLASS_STIFFNESS = 1e-3
"""A stiffness against d, in units of 2G. It replaces the hardening that perfect plasticity
lacks."""
_LONG_TIME = 1e30
"""A step of this duration gives a viscous material's relaxed stiffness."""
_DIFFERENCE_STEP = 1e-4
"""The fraction of a displacement over which the change of volume is taken by central
differences."""
_MANY_CELLS = 10_000
"""With more cells than this, none nearly incompressible, what condensing leaves is kept in single
precision. It only steers Newton's method."""
_MEANS = 10
"""A cell's `mean_stresses` are nine components and the von Mises size. The kernel gives them with
the forces, so no point need keep its stress."""
_ALL, _NO_MATERIAL = slice(None), (None, 0, None, None, None)


class Enhanced(Body):
    calls_material = True

    def __init__(
        self, mesh: Mesh, regions: Sequence[Region], compiler: Compiler, section: Section
    ) -> None:
        super().__init__(mesh, 1, regions, section)
        cells, basis, dim = len(self.volumes), self.basis, mesh.topology.dim
        self.modes, symmetric = dim * basis.dim, self.material.symmetric
        many = dim == 3 and mesh.topology.index_map(dim).size_global > _MANY_CELLS
        single = many and not self.any_incompressible
        source = f"#define KEPT {'float' if single else 'double'}\n"
        with together(mesh.comm):
            kind = mesh.basix_cell(), section.axisymmetric, section.prism
            source += kernel_source(*kind, symmetric)
        self._kernels = Kernels(mesh.comm, compiler, source, lanes=True)
        self._lanes = self._kernels.size("lane_count")
        self._workspace = aligned(self._kernels.size("workspace_bytes") // 8, np.float64)
        each = self.modes * (self.modes + basis.size * (1 if symmetric else 2))
        self._condensed = np.zeros((cells, each), np.float32 if single else np.float64)

        self._hourglass = np.zeros(cells)
        for region in regions:
            # This stiffness never relaxes, so it must be small beside the relaxed modulus too.
            softest = min(initial_moduli([region.material], dt)[0] for dt in (0.0, _LONG_TIME))
            self._hourglass[region.cells] = _HOURGLASS_STIFFNESS * softest

    def forces(self, u: Array, dt: float, tangent: bool = True, keep: bool = True) -> Array | None:
        forces, means = np.empty(u.shape), np.empty((len(u), _MEANS))
        left = np.ones(len(u), dtype=bool)

        def direct(call: Call) -> Step | None:
            """A batch's step, and its forces with it. `Points` has no use for S."""
            own, count = u[call.cells], len(call.state)
            # Only `pressure` needs the stress at each point.
            P = np.empty((count * self.any_incompressible, 3, 3))
            shapes = own.shape, (len(own), _MEANS), call.state.shape, (3, count)
            f, mean, state, scalars = results = [*map(np.empty, shapes)]
            if not self._call_through(call, "forces", own, P if len(P) else None, *results):
                return None
            forces[call.cells], means[call.cells], left[call.cells] = f, mean, False
            energy, dissipation, ratio = scalars
            return Step(P[:0], P, None, state, energy, dissipation, np.ones(count, bool), ratio)

        if not self.material.attempt(
            lambda cells: self._deform(u[cells], cells), dt, tangent, keep, direct
        ):
            return None
        self.trial = u, means
        if left.all():
            return self._forces(self.material.stress_of(_ALL), _ALL, means)
        rest = np.empty((len(cells := np.flatnonzero(left)), _MEANS))
        forces[cells] = self._forces(self.material.stress_of(cells), cells, rest)
        means[cells] = rest
        return forces

    def stiffness(self, cells: Cells, A: Array, extra_pressure: Array | None) -> Array:
        return self._stiffness(cells, A, extra_pressure, False)

    def condensed_stiffness(self, cells: Cells, A: Array, extra_pressure: Array | None) -> Array:
        return self._stiffness(cells, A, extra_pressure, True)

    def condense_forces(self, mode_forces: Array) -> Array:
        forces = np.empty((len(mode_forces), self.basis.size))
        self._kernels.call("condense_forces", len(forces), self._condensed, mode_forces, forces)
        return forces

    def recover_modes(self, moved: Array, mode_forces: Array) -> Array:
        step = np.empty_like(mode_forces)
        self._kernels.call("recover_modes", len(step), self._condensed, moved, mode_forces, step)
        return step

    def deformation_gradients(self, u: Array, cells: Indices) -> Array:
        return self._deform(u, cells)

    def pressure(self, du: Array | None = None) -> Array:
        u, P, F = self.trial[0], self.material.stress_of(_ALL), self._strained(_ALL)
        volume, work = determinant(F), np.einsum("cqij,cqij->cq", P, F) / 3
        pressure = work / volume
        if du is not None:
            after, before = (self._deform(u + sign * _DIFFERENCE_STEP * du) for sign in (1, -1))
            dJ = (determinant(after) - determinant(before)) / (2 * _DIFFERENCE_STEP)
            pressure += (self._volume_stiffness / 3 - 2 * work) / (3 * volume**2) * dJ
        return np.asarray(pressure)

    def pressure_forces(self, pressure: Array) -> Array:
        P, minors = self.material.stress_of(_ALL), cofactor(self._strained(_ALL))
        return self._forces(P + pressure[..., None, None] * minors) - self._forces(P)

    def mean_stresses(self) -> tuple[Array, Array]:
        means = self.trial[1]
        return means[:, :9].reshape(-1, 3, 3), means[:, 9]

    def _strained(self, cells: Cells) -> Array:
        return self._deform(self.trial[0][cells], cells)

    def _deform(self, u: Array, cells: Cells = _ALL) -> Array:
        """(cells, points, 3, 3) the F that the materials see, or NaN in an inverted cell."""
        F = np.empty((len(u), self.volumes.shape[1], 3, 3))
        self._call("deform", cells, u, F)
        return F

    def _forces(self, P: Array, cells: Cells = _ALL, means: Array | None = None) -> Array:
        forces: Array = np.empty_like(u := self.trial[0][cells])
        self._call("forces", cells, u, P, forces, means, None, None, *_NO_MATERIAL)
        return forces

    def _stiffness(
        self, cells: Cells, A: Array, extra_pressure: Array | None, condensed: bool
    ) -> Array:
        u, P = self.trial[0][cells], self.material.stress_of(cells)
        if extra_pressure is not None:
            more, F = extra_pressure[..., None, None], self._strained(cells)
            P, A = P + more * cofactor(F), A + more * cofactor_derivative(F)
        with self._results(cells, len(u), condensed) as (K, left):
            self._call("stiffness", cells, u, P, A, K, left, *_NO_MATERIAL)
        return K

    def _direct_stiffness(self, call: Call, condensed: bool) -> Array | None:
        u = self.trial[0][call.cells]
        with self._results(call.cells, len(u), condensed) as (K, left):
            return K if self._call_through(call, "stiffness", u, None, None, K, left) else None

    @contextmanager
    def _results(
        self, cells: Cells, count: int, condensed: bool
    ) -> Iterator[tuple[Array, Array | None]]:
        """Room for the cells' matrices, and for what condensing leaves."""
        size = self.basis.size + (0 if condensed else self.modes)
        left = self._condensed[cells] if condensed else None
        yield np.empty((count, size, size)), left
        if condensed and not isinstance(cells, slice):
            self._condensed[cells] = left

    def _call_through(self, call: Call, name: str, u: Array, *arrays: Array | None) -> bool:
        """`_call` with the material, and whether all its points converged without substeps."""
        if call.code.lanes != self._lanes:
            return False
        state, report = np.ascontiguousarray(call.state), np.zeros(2)
        called = call.code.pointers, state.shape[1], state, call.turns, report
        self._call(name, call.cells, u, *arrays, *called)
        self.material.seconds += report[0]
        return not report[1]

    def _call(self, name: str, cells: Cells, u: Array, *arrays: Any) -> None:
        shapes = (each[cells] for each in (self.basis.nodes, self.volumes, self._hourglass))
        self._kernels.call(name, self._workspace, len(u), *shapes, u, *arrays)
