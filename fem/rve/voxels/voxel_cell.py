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
from duhem.fem.core.cofactor import positive_inverse
from duhem.fem.core.kernels import Compiler, Kernels, aligned, read_source
from duhem.fem.core.krylov import Krylov
from duhem.fem.core.moduli import initial_moduli
from duhem.fem.core.reductions import sum_in_place
from duhem.fem.rve.cell import Element, Solver, Totals
from duhem.fem.rve.voids import VOID
from duhem.fem.rve.voxels.fourier import CORNERS, FourierPreconditioner
from duhem.fem.rve.voxels.grid_part import GridPart
from duhem.fem.rve.voxels.pencils import Pencils
from duhem.material.compiled import Compiled
from duhem.material.contract import Material, heated, state_at_rest
from duhem.material.equations.softening import strength_lost
from duhem.material.tensors import cauchy

_BATCH = 16_384
"""The points whose states are kept together, and the most in one call of a material."""
_SINGLE_PRECISION = 3e5
"""Single precision is used while the contrast of stiffness, times the square of the number of
voxels along a side, is below this."""
_ITERATIONS = 2000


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
    trial_state: Array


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
        self._offsets = CORNERS * spacing

        self._rotations = np.ascontiguousarray(grid.rotations)
        least, greatest = initial_moduli(self.materials)
        self.stiffness_scale = np.array(greatest * spacing.prod() / spacing.min() ** 2)
        single = greatest / spacing.min() ** 2 < _SINGLE_PRECISION * least
        self.symmetric = all(each.symmetric_tangent for each in self.materials)
        precision = np.float32 if single else np.float64
        source = (
            f"#define POINTS {self._points}\n"
            f"#define MEAN_DILATATION {int(element == 'mean-dilatation')}\n"
            f"#define SYMMETRIC {int(self.symmetric)}\n"
            f"#define TURNED {int((self._rotations != np.eye(3)).any())}\n"
            f"#define REAL {'float' if single else 'double'}\n"
        )
        source += "".join(read_source(__package__, f"voxel_{x}.c") for x in ("kernel", "stiffness"))
        self._kernels = Kernels(comm, compiler, source, lanes=True)

        grains = np.zeros_like(phases) if grid.grains is None else np.pad(grid.grains, ghosts)
        self._batches, size = [], _BATCH // self._points
        for number, material in enumerate(materials):
            voxels, none = np.flatnonzero(phases == number), material.initial_state(0)
            places, own = np.empty((len(voxels), 17), np.int32), grains.ravel()[voxels].astype(int)
            self._kernels.call("locate", self._grid, len(voxels), voxels, own, places)
            for some in (slice(first, first + size) for first in range(0, len(voxels), size)):
                self._batches.append(_Batch(material, voxels[some], places[some], none, none))

        self.fourier = FourierPreconditioner(self._pencils, gradients, precision, compiler)
        wide, offsets = (self._kernels.size(f"stencil_{x}") for x in ("width", "offsets"))
        self._lanes = self._kernels.size("lane_count")
        rows = (planes + 1) * math.ceil(ny * nz / wide) * wide
        self._wide, self._stencil = wide, aligned(rows * offsets * 9, precision)
        self._shifted = np.zeros((5, 9, (ny + 2) * nz + wide), dtype=precision)
        self._w, self._forces = np.zeros((2, planes + 1, 3, ny, nz))
        self._strains = aligned(_BATCH * 10, np.float64)
        self._F = np.empty((_BATCH, 3, 3))
        self._totals = np.zeros(3)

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
        with closing(_VoxelSolver(self, free & (self.comm.rank == 0))) as solver:
            yield solver

    def forces(
        self, x: Array, dt: float, temperature: float, tangent: bool
    ) -> tuple[Array, float] | None:
        self._set_fluctuation(x[:-9])
        self._forces[:] = 0
        if tangent:
            self._stencil[:] = 0
        sums, summed = np.zeros(10), np.zeros((3, 3, 8, 8))
        with together(self.comm):
            converged = self._integrate(
                np.eye(3).ravel() + x[-9:], dt, temperature, tangent, sums, summed
            )
        if not all(self.comm.allgather(converged)):
            return None
        sum_in_place(self.comm, sums[:9])
        if tangent:
            sum_in_place(self.comm, summed)
            self._summarise(summed.transpose(2, 0, 1, 3))
        return np.concatenate([self._collected(), sums[:9]]), float(sums[9])

    def multiply(self, x: Array) -> Array:
        return np.asarray(np.concatenate(self.product(x[:-9], x[-9:])) * self.stiffness_scale)

    def commit(self) -> Totals:
        for batch in self._batches:
            batch.state = batch.trial_state
        energy, dissipation, outside = self.comm.allreduce(self._totals)
        losses = [strength_lost(one.material, one.state).max() for one in self._batches]
        loss = max(self.comm.allgather(float(max(losses, default=0))))
        return Totals(energy * self._weight, dissipation * self._weight, bool(outside), loss)

    def local(self, x: Array, temperature: float) -> tuple[Indices, Array, Array, Array, Array]:
        self._set_fluctuation(x[:-9])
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
        self._totals[:] = 0
        results = self._forces, sums, self.stiffness_scale, self._stencil, summed
        done, size = np.zeros((), np.int64), self._wide * self._points
        for _, group in itertools.groupby(self._batches, lambda batch: id(batch.material)):
            material = (batches := list(group))[0].material
            heat = heated(material, temperature)
            code = material.compiled(size, dt, **heat) if isinstance(material, Compiled) else None
            own = self._w, F, code and code.pointers, material.state_size
            for batch in batches:
                old, done[()] = batch.state, 0
                batch.trial_state = new = np.empty(old.shape)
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

    def _summarise(self, summed: Array) -> None:
        """Update the preconditioner and F̄'s stiffness from the sum of all voxels' matrices.

        `summed` is (8, 3, 3, 8), indexed [node a, direction i, direction k, node b].
        """
        X = self._offsets
        if np.isfinite(summed).all():
            self.fourier.update(summed.transpose(0, 1, 3, 2).reshape(24, 24) / self.nodes)
        self.macro = np.einsum("aJ,aikb,bL->iJkL", X, summed, X).reshape(9, 9)
        # The kernel's moments are right for w, but for F̄ they lack this much of `macro`.
        d = X[None] - X[:, None]
        self._macro_correction = self.macro + np.einsum("abJ,aikb,abL->iJkL", d, summed, d).reshape(
            9, 9
        )

    def product(self, w: Array, H: Array) -> tuple[Array, Array]:
        """The stiffness over `stiffness_scale`, times a fluctuation w and a mean gradient H, (9,).

        Returns the nodal forces, which the next call may overwrite, and the nine conjugate to H.
        """
        self._set_fluctuation(w)
        moments = np.zeros(9)
        fields = (self._stencil, self._w, H, self._shifted, self._forces, moments)
        self._kernels.call("multiply", self._grid, *fields)
        sum_in_place(self.comm, moments)
        return self._collected(), moments + self._macro_correction @ H

    def _set_fluctuation(self, w: Array) -> None:
        self._pencils.owned(self._w)[:] = w.reshape(self.shape)
        self._pencils.fill_ghosts(self._w)

    def _collected(self) -> Array:
        """The forces on this rank's own nodes, from all voxels."""
        self._pencils.add_ghosts(self._forces)
        return self._pencils.owned(self._forces).ravel()


class _VoxelSolver:
    """A `Solver` by Krylov methods, preconditioned by the average voxel."""

    def __init__(self, cell: VoxelCell, free: Flags) -> None:
        """`free`, (9,), marks the entries of F̄ that this rank solves for."""
        self._cell, self._free, self._nodal = cell, free, cell.size - 9
        self._diagonal: Array | float = 0.0
        # Not conjugate gradients: perfect plasticity can make the tangent indefinite.
        self._methods = [
            Krylov(
                cell.comm, self._nodal + int(free.sum()), method, self._multiply, self._precondition
            )
            for method in ("minres" if cell.symmetric else "bcgs", "gmres")
        ]

    def solve(self, load: Array, accuracy: float, diagonal: Array | float) -> Array | None:
        # The short recurrences can break down on a nearly exact preconditioner. GMRES cannot.
        for krylov in self._methods if self._prepare(diagonal) else []:
            v, solved = krylov.solve(load, accuracy, _ITERATIONS)
            if solved:
                return np.concatenate([v[: self._nodal], self._mean(v)]) / float(
                    self._cell.stiffness_scale
                )
        return None

    estimate = solve

    def is_positive_definite(self, noise: Array, diagonal: Array | float) -> bool:
        if (held := self._cell.held) is not None:
            # Nothing resists a load on a node in a pore, or one that moves the solid as a whole.
            nodal = noise[: self._nodal].reshape(self._cell.shape) * held
            sums = self._cell.comm.allreduce(np.append(nodal.sum(axis=(0, 2, 3)), held.sum()))
            nodal -= held * sums[:3, None, None] / sums[3]
            noise = np.append(nodal, noise[self._nodal :])
        return self._prepare(diagonal) and bool(
            self._methods[0].is_positive_definite(noise, _ITERATIONS)
        )

    def close(self) -> None:
        for krylov in self._methods:
            krylov.close()

    def _prepare(self, diagonal: Array | float) -> bool:
        if finite := bool(np.isfinite(self._cell.macro).all()):
            block = self._cell.macro[np.ix_(self._free, self._free)]
            self._compliance = positive_inverse((block + block.T) / 2)[0]
            self._diagonal = diagonal / float(self._cell.stiffness_scale)
        return finite

    def _mean(self, v: Array) -> Array:
        H = np.zeros(9)
        H[self._free] = v[self._nodal :]
        sum_in_place(self._cell.comm, H)
        return H

    def _multiply(self, v: Array) -> Array | tuple[Array, Array]:
        forces, moments = self._cell.product(v[: self._nodal], self._mean(v))
        parts = forces, moments[self._free]
        return np.concatenate(parts) + self._diagonal * v if np.ndim(self._diagonal) else parts

    def _precondition(self, v: Array) -> tuple[Array, Array]:
        w = self._cell.fourier.apply(v[: self._nodal].reshape(self._cell.shape))
        return w, self._compliance @ v[self._nodal :]


def _shape_gradients(spacing: Array, order: int) -> Array:
    """(8, 3, order³) the gradients of a voxel's shape functions at its Gauss points."""
    along = (np.polynomial.legendre.leggauss(order)[0] + 1) / 2
    values, gradients = np.array([1 - along, along]), np.outer([-1, 1], np.ones(order))
    axes = [[gradients if axis == J else values for axis in range(3)] for J in range(3)]
    products = [np.einsum("ap,bq,cr->abcpqr", *factors).reshape(8, -1) for factors in axes]
    return np.stack(products, axis=1) / spacing[:, None]
