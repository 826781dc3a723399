"""The equilibrium of a supported and loaded body, spread over the ranks."""

import numpy as np
from dolfinx import la

from duhem.fem.conditions import Conditions, Load
from duhem.fem.element import Body
from duhem.fem.linear import LinearSystem
from duhem.fem.newton import Balance
from duhem.fem.surface import Patch
from duhem.material.contract import Array


class Structure:
    """A `Problem` whose x is the displacement at this rank's nodes, ghosts included."""

    def __init__(self, body: Body, conditions: Conditions, length: float) -> None:
        self.body, self.conditions, self.length = body, conditions, length
        self.comm = body.space.mesh.comm
        self._dofs = body.basis.dofs
        dofmap = body.space.dofmap
        self._shared = la.vector(dofmap.index_map, dofmap.index_map_bs)
        self.size = len(self._shared.array)
        self.owned = int(dofmap.index_map.size_local * dofmap.index_map_bs)
        """The first so many entries of x are this rank's own."""
        self.unknowns = np.flatnonzero(conditions.curve_of[: self.owned] < 0)
        self.forces = np.zeros(self.owned)
        """The residual of the last try, which at a prescribed entry is the reaction."""

        count = len(self.unknowns)
        first = self.comm.scan(count) - count
        equations = self._with_ghosts(first + 1.0 + np.arange(count)).astype(np.intp) - 1
        self._pressures = [load for load in conditions.loads if load.axis is None]
        symmetric = body.material.symmetric and not self._pressures
        self._system = LinearSystem(self.comm, equations[self._dofs], count, symmetric)

    def constrain(self, x: Array, drive: Array) -> Array:
        curves = self.conditions.curve_of
        return np.where(curves < 0, x, self.conditions.schedule.values(drive)[curves])

    def balance(self, x: Array, drive: Array, dt: float) -> Balance | None:
        self._u, self._values = x[self._dofs], self.conditions.schedule.values(drive)
        forces = self.body.forces(self._u, dt)
        if forces is None:
            return None
        squares = float(np.vdot(forces, forces))
        for load in self.conditions.loads:
            for patch in load.surface:
                applied = self.applied(load, patch)
                forces[patch.cells] -= applied
                squares += float(np.vdot(applied, applied))
        self.forces = self._collect(forces)
        return Balance(self.forces[self.unknowns], squares)

    def applied(self, load: Load, patch: Patch) -> Array:
        """(cells, nodes × dim) the forces of a load on one of its patches, in the last try."""
        axis = load.axis
        unit = patch.pressure(self._u[patch.cells]) if axis is None else patch.traction(axis)
        return np.asarray(self._values[load.curve] * unit)

    def correction(self, residual: Array, gap: Array | None) -> Array | None:
        K = self.body.stiffness()
        for load in self._pressures:
            for patch in load.surface:
                slope = patch.pressure_slope(self._u[patch.cells])
                K[patch.cells] -= self._values[load.curve] * slope
        if gap is not None:
            residual = residual + self._collect(K @ gap[self._dofs, None])[self.unknowns]
        solution = self._system.solve(K, -residual)
        return None if solution is None else self._with_ghosts(solution)

    def commit(self) -> None:
        self.body.material.commit()

    def _collect(self, forces: Array) -> Array:
        """The sums of the cells' forces, from all ranks, at this rank's own entries."""
        self._shared.array[:] = np.bincount(self._dofs.ravel(), forces.ravel(), self.size)
        self._shared.scatter_reverse(la.InsertMode.add)
        return np.array(self._shared.array[: self.owned])

    def _with_ghosts(self, values: Array) -> Array:
        """Values at the unknowns, in the shape of x and zero elsewhere."""
        self._shared.array[:] = 0
        self._shared.array[self.unknowns] = values
        self._shared.scatter_forward()
        return np.array(self._shared.array)
