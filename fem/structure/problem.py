"""The equilibrium of a supported and loaded body, spread over the ranks."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from dolfinx import la

from duhem.base.arrays import Array, Indices
from duhem.fem.core.kernels import Compiler
from duhem.fem.elements.body import BLOCK, Body
from duhem.fem.stepping.problem import Balance
from duhem.fem.structure.conditions import Conditions, Load
from duhem.fem.structure.linear.options import Solver
from duhem.fem.structure.linear.system import LinearSystem
from duhem.fem.structure.ordering import Order
from duhem.fem.structure.probes import Probes
from duhem.fem.structure.surface import Patch

_CHUNK = 100_000
"""How many entries of cell matrices are formed at once: few enough to stay in the cache."""
_ROUGHEST = 1e-2
"""The largest relative residual at which an iterative solver may stop."""
_PREDICTOR = 1e-5
"""That of a predictor. A rough one leaves the cells at a grip strained enough to yield."""
_RUBBERY = 30.0
"""The 3K/2G above which a material is nearly incompressible: Poisson's ratio 0.475."""


class Structure:
    """A `Problem` whose x is the displacement at this rank's nodes and ghosts, then its modes.

    In a nearly incompressible solid, a Newton step changes volumes at second order, which gives
    huge false pressures. So there the geometric stiffness and the line search take the pressure
    that the last linear solve expected, as those of a mixed method do. The answer is the same.
    """

    def __init__(
        self,
        body: Body,
        conditions: Conditions,
        length: float,
        order: Order,
        probes: Probes,
        settings: Solver,
        source: str,
        compiler: Compiler,
    ) -> None:
        """Collective, as is `close`, which must follow."""
        self.body, self.conditions, self.length = body, conditions, length
        self.comm, self.rate_independent = body.space.mesh.comm, body.material.rate_independent
        self._tolerance, dofmap = settings.tolerance, body.space.dofmap
        self._shared = la.vector(dofmap.index_map, dofmap.index_map_bs)
        self.nodal = len(self._shared.array)
        """The first so many entries of x are those of the nodes."""
        self.owned = int(dofmap.index_map.size_local * dofmap.index_map_bs)
        """The first so many of those are this rank's own."""
        cells = len(body.basis.dofs)
        self.size = self.nodal + cells * body.modes
        modes = np.arange(self.nodal, self.size)
        self._dofs = np.hstack([body.basis.dofs, modes.reshape(cells, body.modes)])
        self.free = np.flatnonzero(conditions.curve_of[: self.owned] < 0)
        self.unknowns = np.concatenate([self.free, modes])
        self._mass = 1 / dofmap.index_map.size_global
        self.masses = np.where(self.unknowns < self.nodal, self._mass, 0.0)
        self.forces = np.zeros(self.size)
        """The residual of the last try, which at a prescribed entry is the reaction."""
        self.levels = np.zeros(len(conditions.schedule.tables))
        """The value of each curve in the last try."""
        self._u = np.zeros(self._dofs.shape)
        self._squares = self._peak_squares = 0.0
        self._rubbery = body.contrast > _RUBBERY
        self._mixed = any(self.comm.allgather(bool(self._rubbery.any())))
        self._expected = self._committed = np.zeros_like(body.volumes)
        """(cells, points) pressures, used only where the material is rubbery."""
        self._attempt: Array | None = None
        """The drive of the increment that is being tried."""
        self._order, self.probes = order, probes
        self._checks = 0

        self._pressures = [load for load in conditions.loads if load.axis is None]
        symmetric = body.material.symmetric and not self._pressures
        fixed = np.flatnonzero(conditions.curve_of[: self.owned] >= 0)
        self.system = LinearSystem(body.space, fixed, symmetric, settings, source, compiler)

    def constrain(self, x: Array, drive: Array) -> Array:
        curves, x = self.conditions.curve_of, x.copy()
        (held,) = np.nonzero(curves >= 0)
        x[held] = self.conditions.schedule.values(drive)[curves[held]]
        return x

    def balance(self, x: Array, drive: Array, dt: float) -> Balance | None:
        if (residual := self._try(x, drive, dt, tangent=True)) is None:
            return None
        if self._attempt is not drive:
            self._attempt, self._expected = drive, self._committed
        return Balance(residual, self._squares, self._relaxed if self._mixed else None)

    def probe(self, x: Array, drive: Array, dt: float) -> Array | None:
        return self._try(x, drive, dt, tangent=False)

    def applied(self, load: Load, patch: Patch) -> Array:
        """(cells, nodes × dim) the forces of a load on one of its patches, in the last try."""
        axis = load.axis
        unit = patch.pressure(self._at_nodes(patch)) if axis is None else patch.traction(axis)
        return np.asarray(self.levels[load.curve] * unit)

    def reactions(self) -> Array:
        """The force that each support applies, in the last try."""
        supports = self.conditions.supports
        shares = [self.forces[each.dofs[each.dofs < self.owned]].sum() for each in supports]
        return np.asarray(self.comm.allreduce(np.array(shares)))

    def motions(self, x: Array) -> Array:
        """The largest of any node, and then each component at each probe."""
        largest = max(self.comm.allgather(np.abs(x[: self.owned]).max(initial=0.0)))
        return np.concatenate([[largest], np.abs(self.probes.read(x)).ravel()])

    def correction(self, residual: Array, gap: Array | None, shift: float) -> Array | None:
        if not self.system.matrices.assemble(self._cell_matrices(self._mixed)):
            return None
        accuracy = self._accuracy(residual) if gap is None else _PREDICTOR
        pushed = 0.0 if gap is None else self.system.multiply(gap[: self.owned])
        self.system.matrices.hold(shift * self._mass)
        step = self._solve(residual, accuracy, pushed, gap)
        if step is not None and self._mixed:
            self._expected = self.body.pressure((step if gap is None else step + gap)[self._dofs])
        return step

    def linearise(self, afresh: bool) -> bool:
        return not afresh or self.system.matrices.assemble(self._cell_matrices(mixed=False))

    def is_positive(self, shift: float) -> bool:
        self.system.matrices.hold(shift * self._mass)
        self._checks += 1
        load = np.zeros(self.owned)
        load[self.free] = np.random.default_rng([self.comm.rank, self._checks]).normal(
            size=len(self.free)
        )
        return self.system.is_positive(load)

    def resolve(self, residual: Array, accuracy: float) -> Array | None:
        return self._solve(residual, accuracy, 0.0, None)

    def may_buckle(self, dt: float) -> bool:
        return True

    def noise(self, seed: int) -> Array:
        """It is the same on any number of ranks, so that a perfect body buckles the same way."""
        values = np.random.default_rng(seed).normal(size=(self._order.size, self.body.basis.dim))
        return np.pad(values[self._order.rows].ravel()[self.free], (0, self.size - self.nodal))

    def commit(self) -> None:
        self.body.material.commit()
        if self._mixed:
            self._committed = self.body.pressure()
        self._peak_squares = max(self._peak_squares, self.comm.allreduce(self._squares))

    def energies(self) -> tuple[float, float]:
        material, volumes = self.body.material, self.body.volumes.ravel()
        mine = np.array([volumes @ material.energy, volumes @ material.dissipated])
        energy, dissipated = self.comm.allreduce(mine).tolist()
        return energy, dissipated

    def save(self) -> Any:
        own = self._u, self.levels, self.forces, self._committed, self._peak_squares
        return [self.body.material.committed, self.body.tried, own]

    def restore(self, saved: Any) -> None:
        self.body.material.committed, self.body.tried, own = saved
        self._u, self.levels, self.forces, self._committed, self._peak_squares = own

    def reported(self, saved: Any) -> None:
        saved[1] = None

    def resume(self, x: Array, drive: Array, peak_force: float) -> None:
        """Go on from x, to which the materials have been restored."""
        self._peak_squares = peak_force**2
        if self.probe(x, drive, 0.0) is not None and self._mixed:
            self._committed = self.body.pressure()

    def close(self) -> None:
        self.system.close()

    def _try(self, x: Array, drive: Array, dt: float, tangent: bool) -> Array | None:
        self._u, self.levels = x[self._dofs], self.conditions.schedule.values(drive)
        forces = self.body.forces(self._u, dt, tangent)
        if forces is None:
            return None
        self._squares = float(np.vdot(forces, forces))
        for load in self.conditions.loads:
            for patch in load.surface:
                applied = self.applied(load, patch)
                forces[patch.cells, : applied.shape[1]] -= applied
                self._squares += float(np.vdot(applied, applied))
        self.forces = self._collect(forces)
        return np.asarray(self.forces[self.unknowns])

    def _solve(
        self, residual: Array, accuracy: float, pushed: Array | float, gap: Array | None
    ) -> Array | None:
        """The modes are solved for cell by cell, and only the nodes by the linear solver."""
        body, nodes = self.body, self.body.basis.dofs
        on_modes = residual[len(self.free) :].reshape(len(nodes), body.modes)
        load = np.zeros(self.owned)
        load[self.free] = residual[: len(self.free)]
        load += self._at_own_nodes(body.pass_on(on_modes))
        if (solution := self.system.solve(-load - pushed, accuracy)) is None:
            return None
        self._shared.array[: self.owned] = solution
        self._shared.scatter_forward()
        step = np.array(self._shared.array)
        moved = (step if gap is None else step + gap[: self.nodal])[nodes]
        return np.concatenate([step, body.recover(moved, on_modes).ravel()])

    def _cell_matrices(self, mixed: bool) -> Iterator[tuple[Indices | slice, Array]]:
        body = self.body
        chunk = BLOCK * max(1, _CHUNK // (BLOCK * body.basis.size**2))
        surplus = self._surplus() if mixed else None
        for start in range(0, len(self._dofs), chunk):
            cells = slice(start, start + chunk)
            yield cells, body.condensed(cells, surplus)
        for load in self._pressures:
            for patch in load.surface:
                slope = patch.pressure_slope(self._at_nodes(patch))
                yield patch.cells, -self.levels[load.curve] * slope

    def _at_nodes(self, patch: Patch) -> Array:
        return np.asarray(self._u[patch.cells, : self.body.basis.size])

    def _surplus(self) -> Array:
        """(cells, points) the pressure that is expected, less that of the last try."""
        return np.where(self._rubbery[:, None], self._expected - self.body.pressure(), 0.0)

    def _relaxed(self) -> Array:
        change = self._collect(self.body.pressure_forces(self._surplus()))
        return np.asarray((self.forces + change)[self.unknowns])

    def _collect(self, forces: Array) -> Array:
        """The cells' forces in the shape of x, with nothing at the ghosts."""
        size = self.body.basis.size
        ghosts = np.zeros(self.nodal - self.owned)
        return np.concatenate(
            [self._at_own_nodes(forces[:, :size]), ghosts, forces[:, size:].ravel()]
        )

    def _at_own_nodes(self, forces: Array) -> Array:
        """The sums of the forces on the cells' nodes, from all ranks."""
        nodes = self.body.basis.dofs
        self._shared.array[:] = np.bincount(nodes.ravel(), forces.ravel(), self.nodal)
        self._shared.scatter_reverse(la.InsertMode.add)
        return np.array(self._shared.array[: self.owned])

    def _accuracy(self, residual: Array) -> float:
        """Enough to keep Newton's convergence quadratic, and no more than its tolerance needs."""
        squares, forces = self.comm.allreduce(np.array([residual @ residual, self._squares]))
        if not squares:
            return _ROUGHEST
        relative = math.sqrt(squares / max(forces, self._peak_squares, squares))
        return min(_ROUGHEST, max(10 * relative, 0.3 * self._tolerance / relative))
