"""A periodic cell of voxels, with no mesh and no sparse matrix: see voxel_kernel.c.

The stiffness only steers Newton's method, so it and its preconditioner are in single precision
where that is enough. The forces, and so the results, are always in double precision.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from duhem.base.arrays import Array, Flags, Indices
from duhem.base.parallel import Comm, together
from duhem.fem.core.kernels import Compiler, Kernels, aligned, read_source
from duhem.fem.core.moduli import initial_moduli
from duhem.fem.core.pool import Pool
from duhem.fem.core.reductions import sum_in_place
from duhem.fem.rve.cell import Element, Solver, Totals
from duhem.fem.rve.voids import VOID
from duhem.fem.rve.voxels.fourier import CORNERS, FourierPreconditioner
from duhem.fem.rve.voxels.grid_part import GridPart
from duhem.fem.rve.voxels.pencils import Pencils
from duhem.fem.rve.voxels.stencil import Stencil
from duhem.fem.rve.voxels.voxel_solver import VoxelSolver
from duhem.material.compiled import Compiled
from duhem.material.contract import Material, heated, state_at_rest
from duhem.material.equations.softening import strength_lost
from duhem.material.tensors import cauchy

_BATCH = 16_384
"""The points whose states are kept together, and the most in one call of a material."""
_SINGLE_PRECISION = 3e5
"""Single precision is used while the contrast of stiffness, times the square of the number of
voxels along a side, is below this."""


def voxel_memory(voxels: int, state_size: float) -> float:
    """A voxel has two states at each point, a stencil, and some dozens of nodal vectors."""
    return voxels * (2 * 8 * 8 * state_size + 8 * 243 + 1600)


@dataclass
class _Batch:
    material: Material
    voxels: Indices
    places: NDArray[np.int32]
    """A `voxel` of voxel_kernel.c for each."""
    state: Array


class VoxelCell:
    """A `Cell` with one trilinear hexahedron per voxel, and a pencil of them on each rank."""

    def __init__(
        self,
        comm: Comm,
        part: GridPart,
        materials: Sequence[Material],
        element: Element,
        compiler: Compiler,
    ) -> None:
        """The phases of the `part` are positions in `materials`."""
        self.comm, self.materials, grid = comm, list(materials), part.grid
        self.nodes, self.porous, self.held = math.prod(part.shape), part.held is not None, part.held
        self._pencils = Pencils(comm, part.shape)
        ghosts = (0, 0), (0, self._pencils.ghost_rows), (0, 0)
        phases = np.pad(grid.phases, ghosts, constant_values=VOID)
        planes, ny, nz = phases.shape
        self.size, self.shape = 3 * grid.phases.size + 9, (planes, 3, *grid.phases.shape[1:])
        spacing = grid.spacing / max(grid.spacing * part.shape)
        self.volume = float(spacing.prod() * self.nodes)
        gradients = _shape_gradients(spacing, 1 if element == "reduced" else 2)
        self._points = gradients.shape[2]
        self._weight = spacing.prod() / self._points
        geometry = np.array([*spacing, self._weight, *gradients.transpose(2, 0, 1).flat])
        self._grid = np.concatenate([np.array(phases.shape), geometry.view(np.int64)])

        self._rotations = np.ascontiguousarray(grid.rotations)
        least, greatest = initial_moduli(self.materials)
        self.stiffness_scale = np.array(greatest * spacing.prod() / spacing.min() ** 2)
        single = greatest / spacing.min() ** 2 < _SINGLE_PRECISION * least
        symmetric = all(each.symmetric_tangent for each in self.materials)
        precision = np.float32 if single else np.float64
        source = (
            f"#define POINTS {self._points}\n"
            f"#define MEAN_DILATATION {int(element == 'mean-dilatation')}\n"
            f"#define SYMMETRIC {int(symmetric)}\n"
            f"#define TURNED {int((self._rotations != np.eye(3)).any())}\n"
            f"#define SINGLE {int(single)}\n"
        )
        for name in ("voxel_kernel.c", "voxel_stiffness.c", "stencil_kernel.c"):
            source += read_source(__package__, name)
        self._kernels = Kernels(comm, compiler, source, lanes=True)

        grains = np.zeros_like(phases) if grid.grains is None else np.pad(grid.grains, ghosts)
        self._batches, size = [], _BATCH // self._points
        for number, material in enumerate(materials):
            voxels, none = np.flatnonzero(phases == number), material.initial_state(0)
            places, own = np.empty((len(voxels), 17), np.int32), grains.ravel()[voxels].astype(int)
            self._kernels.call("locate", self._grid, len(voxels), voxels, own, places)
            for some in (slice(first, first + size) for first in range(0, len(voxels), size)):
                self._batches.append(_Batch(material, voxels[some], places[some], none))

        self.fourier = FourierPreconditioner(self._pencils, gradients, precision, compiler)
        given = self._pencils, self._grid, CORNERS * spacing, self._kernels
        self.stencil = Stencil(*given, precision, symmetric)
        """The last stiffness, over `stiffness_scale`."""
        self._lanes = self._kernels.size("lane_count")
        self._w, self._forces = np.zeros((2, planes + 1, 3, ny, nz))
        self._strains = aligned(_BATCH * 10, np.float64)
        self._F = np.empty((_BATCH, 3, 3))
        self._totals, self._trial = np.zeros(3), list[Array]()
        sizes = (len(each.voxels) * each.material.state_size for each in self._batches)
        self._pool = Pool(self._points * sum(sizes))

    def unknowns(self, free: Flags) -> Indices:
        nodal = self.size - 9
        macro = nodal + np.flatnonzero(free & (self.comm.rank == 0))
        return np.concatenate([np.arange(nodal), macro])

    @contextmanager
    def loading(self, free: Flags, temperature: float) -> Iterator[Solver]:
        for batch in self._batches:
            batch.state = state_at_rest(
                batch.material, len(batch.voxels) * self._points, temperature
            )
        parts = self.stencil, self.fourier, float(self.stiffness_scale), self.shape, self.held
        with closing(VoxelSolver(self.comm, *parts, free)) as solver:
            yield solver

    def forces(
        self, x: Array, dt: float, temperature: float, tangent: bool
    ) -> tuple[Array, float] | None:
        self._pencils.spread(x[:-9], self._w)
        self._forces[:] = 0
        if tangent:
            self.stencil.values[:] = 0
        sums, summed = np.zeros(10), np.zeros((3, 3, 8, 8))
        with together(self.comm):
            converged = self._integrate(
                np.eye(3).ravel() + x[-9:], dt, temperature, tangent, sums, summed
            )
        if not all(self.comm.allgather(converged)):
            return None
        sum_in_place(self.comm, sums[:9])
        if tangent:
            if np.isfinite(sum_in_place(self.comm, summed)).all():
                self.fourier.update(summed.transpose(2, 0, 3, 1).reshape(24, 24) / self.nodes)
            self.stencil.renew(summed.transpose(2, 0, 1, 3))
        return np.append(self._pencils.collected(self._forces), sums[:9]), float(sums[9])

    def multiply(self, x: Array) -> Array:
        return np.asarray(np.append(*self.stencil.product(x[:-9], x[-9:])) * self.stiffness_scale)

    def commit(self) -> Totals:
        self.restore(self._trial)
        energy, dissipation, outside = self.comm.allreduce(self._totals)
        losses = [strength_lost(one.material, one.state).max() for one in self._batches]
        loss = max(self.comm.allgather(float(max(losses, default=0))))
        return Totals(energy * self._weight, dissipation * self._weight, bool(outside), loss)

    def local(self, x: Array, temperature: float) -> tuple[Indices, Array, Array, Array, Array]:
        self._pencils.spread(x[:-9], self._w)
        found: list[Any] = [(np.zeros(0, int), *np.zeros((2, 0, 3, 3)), *np.zeros((2, 0)))]
        for batch in self._batches:
            material, turns = batch.material, self._rotations[batch.places[:, -1]]
            seen = self._deformed(batch.places, np.eye(3).ravel() + x[-9:])
            step = material.update(seen, batch.state, 0, False, **heated(material, temperature))
            fields = seen, cauchy(seen, step.S), cast(Any, material).inelastic_strain(batch.state)
            points = self._points_of(len(batch.voxels))
            F, *means = (one[points].mean(axis=1) for one in fields)
            ratios = step.range_ratio[points].max(axis=1)
            found.append((batch.voxels, F @ turns.mT, *means, ratios))
        voxels, F, stress, inelastic, ratios = map(np.concatenate, zip(*found, strict=True))
        pencils, (i, j, k) = self._pencils, np.unravel_index(voxels, self._grid[:3])
        places = i + pencils.planes.start, j + pencils.rows.start, k
        numbers = np.ravel_multi_index(places, pencils.shape)
        return numbers, F, stress, inelastic, ratios

    def save(self) -> list[Array]:
        return [batch.state for batch in self._batches]

    def restore(self, saved: list[Array]) -> None:
        for batch, state in zip(self._batches, saved, strict=True):
            batch.state = state

    def _integrate(
        self, F: Array, dt: float, temperature: float, tangent: bool, sums: Array, summed: Array
    ) -> bool:
        self._totals[:], self._trial = 0, []
        room = self._pool.take()
        results = self._forces, sums, self.stiffness_scale, self.stencil.values, summed
        done, size = np.zeros((), np.int64), self.stencil.width * self._points
        for _, group in itertools.groupby(self._batches, lambda batch: id(batch.material)):
            material = (batches := list(group))[0].material
            heat = heated(material, temperature)
            code = material.compiled(size, dt, **heat) if isinstance(material, Compiled) else None
            own = self._w, F, code and code.pointers, material.state_size
            for batch in batches:
                old, done[()] = batch.state, 0
                new, room = room[: old.size].reshape(old.shape), room[old.size :]
                self._trial.append(new)
                if code and code.lanes == self._lanes:
                    given = *self._where(batch.places), *own, old, new, int(tangent)
                    self._kernels.call("sweep", *given, done, self._totals, *results)
                if not len(left := batch.places[done:]):
                    continue
                rest = slice(done * self._points, None)
                step = material.update(self._deformed(left, F), old[rest], dt, tangent, **heat)
                if not step.converged.all():
                    return False
                new[rest], outside = step.state, step.range_ratio.max() > 1
                self._totals += step.energy.sum(), step.dissipation.sum(), outside
                P = np.ascontiguousarray(step.P)
                A = np.ascontiguousarray(step.dP_dF) if tangent else None
                self._kernels.call("integrate", *self._where(left), self._strains, P, A, *results)
        return True

    def _deformed(self, places: NDArray[np.int32], F: Array) -> Array:
        """What their material sees at each point, as a view that the next call overwrites."""
        self._kernels.call("deform", *self._where(places), self._w, F, self._strains, self._F)
        return self._F[: len(places) * self._points]

    def _points_of(self, count: int) -> Indices:
        """(count, points) where so many voxels' points are among their material's."""
        first, lane = np.divmod(np.arange(count)[:, None], self._lanes)
        first *= self._lanes
        filled = np.minimum(count - first, self._lanes)
        return np.asarray(first * self._points + np.arange(self._points) * filled + lane)

    def _where(self, places: NDArray[np.int32]) -> tuple[Any, ...]:
        return self._grid, len(places), places, self._rotations


def _shape_gradients(spacing: Array, order: int) -> Array:
    """(8, 3, order³) the gradients of a voxel's shape functions at its Gauss points."""
    along = (np.polynomial.legendre.leggauss(order)[0] + 1) / 2
    values, gradients = np.array([1 - along, along]), np.outer([-1, 1], np.ones(order))
    axes = [[gradients if axis == J else values for axis in range(3)] for J in range(3)]
    products = [np.einsum("ap,bq,cr->abcpqr", *factors).reshape(8, -1) for factors in axes]
    return np.stack(products, axis=1) / spacing[:, None]
