"""A periodic cell of voxels, and its homogenised response along a loading path.

The displacement is (F̄ − I) X + w, with a periodic fluctuation w. The force that is conjugate to
F̄ is the mean first Piola-Kirchhoff stress, so an entry of F̄ that is left free is one more unknown.
"""

from collections.abc import Callable, Mapping

import dolfinx_mpc
import numpy as np
from dolfinx import fem, mesh
from mpi4py import MPI

from duhem.fem.coupling import Region
from duhem.fem.element import Body
from duhem.fem.fourier import FourierPreconditioner
from duhem.fem.linear import LinearSystem
from duhem.fem.newton import Balance, Effort, Stepper
from duhem.material.contract import Array, Flags, Indices, Material
from duhem.material.dataset import Dataset
from duhem.material.errors import WorkError
from duhem.material.loading import LoadPath
from duhem.material.tensors import pack
from duhem.meshes.voxels import Voxels

TOLERANCE = 1e-7
DIRECT_VOXELS = 250
"""Up to this many voxels a direct solver is the faster."""


class PeriodicCell:
    """One trilinear hexahedron per voxel, all on the calling rank."""

    def __init__(
        self, voxels: Voxels, phases: Mapping[int, Material], sides: Array | None = None
    ) -> None:
        """Without the cell's three `sides`, voxels are cubes. Only their ratios matter."""
        self.shape = voxels.shape
        sides = np.array(self.shape, dtype=float) if sides is None else sides
        sides = sides / sides.max()
        spacing = sides / self.shape
        box = mesh.create_box(
            MPI.COMM_SELF, [np.zeros(3), sides], self.shape, mesh.CellType.hexahedron
        )
        centres = box.geometry.x[box.geometry.dofmaps[0]].mean(axis=1)
        phase = voxels[tuple((centres / spacing).astype(int).T)]
        regions = [Region(material, np.flatnonzero(phase == n)) for n, material in phases.items()]
        self.body = Body(box, 1, regions)
        self.rate_independent = all(material.rate_independent for material in phases.values())

        masters = _masters(self.body.space, sides, spacing)
        places = np.rint(self.body.space.tabulate_dof_coordinates() / spacing).astype(int)
        nodes = np.ravel_multi_index(tuple(places[masters].T), self.shape)
        self.dofs: Indices = (3 * nodes[:, None] + np.arange(3)).ravel()[self.body.basis.dofs]
        """(cells, 24) where each cell's values lie in w, whose nodes are in the grid's order."""
        offsets = self.body.basis.nodes[0] - self.body.basis.nodes[0].min(axis=0)
        self.corners: Indices = np.rint(offsets / spacing).astype(np.intp)
        """(8, 3) the offset of each node of a cell, in voxels."""
        self.affine: Array = np.einsum("ik,aJ->aikJ", np.eye(3), offsets).reshape(24, 9)
        """The displacement of a cell's nodes for each entry of F̄ − I, less a translation."""

    def follow(self, path: LoadPath, effort: Effort, on_step: Callable[[], None]) -> Dataset:
        """The response to `path` from the undeformed state, one row per step."""
        material, weights = self.body.material, self.body.volumes.ravel()
        volume = weights.sum()
        material.reset()
        problem = _MixedControl(self, path.free)
        stepper = Stepper(problem, problem.size, 9, TOLERANCE)
        F, P = np.empty((2, len(path.F), 3, 3))
        energy, dissipated = np.empty((2, len(path.F)))
        for n, dt in enumerate(np.diff(path.time, prepend=0.0)):
            try:
                stepper.advance(np.where(path.free, 0, path.F[n] - np.eye(3)).ravel(), dt, effort)
            except WorkError as error:
                raise WorkError(f"at step {n + 1}, {error}") from None
            F[n] = np.where(path.free, np.eye(3) + stepper.x[-9:].reshape(3, 3), path.F[n])
            P[n] = problem.forces[-9:].reshape(3, 3) / volume
            energy[n] = (weights * material.energy).sum() / volume
            dissipated[n] = (weights * material.dissipated).sum() / volume
            on_step()
        S = np.linalg.solve(F, P)
        return Dataset(
            path=np.zeros(len(F), dtype=np.int64),
            time=path.time,
            F=F,
            S=pack(S + S.mT) / 2,
            energy=energy,
            dissipation=np.diff(dissipated, prepend=0.0),
            rate_independent=self.rate_independent,
        )


def _masters(space: fem.FunctionSpace, sides: Array, spacing: Array) -> Indices:
    """The node that each node moves with: its image on the near faces, or else itself."""

    def far(x: Array) -> Flags:
        return np.asarray(x > (sides - spacing / 4)[:, None])

    constraint = dolfinx_mpc.MultiPointConstraint(space)
    constraint.create_periodic_constraint_geometrical(
        space, lambda x: far(x).any(axis=0), lambda x: np.where(far(x), 0.0, x), [], tol=1e-8
    )
    constraint.finalize()
    masters = np.arange(space.dofmap.index_map.size_local)
    for slave in constraint.slaves:
        (master,) = constraint.masters.links(slave)
        masters[slave // 3] = master // 3
    return masters


class _MixedControl:
    """The `Problem` of a cell. x is w and then F̄ − I, and the drive is the prescribed F̄ − I."""

    comm = MPI.COMM_SELF
    length = 1.0

    def __init__(self, cell: PeriodicCell, free: Flags) -> None:
        self._cell, self._free = cell, free.ravel()
        voxels = len(cell.dofs)
        self.size = 3 * voxels + 9
        macro = 3 * voxels + np.flatnonzero(self._free)
        # The first node is held, which removes the translations.
        self.unknowns = np.concatenate([np.arange(3, 3 * voxels), macro])
        equations = np.full(self.size, -1)
        equations[self.unknowns] = np.arange(len(self.unknowns))
        self._system = LinearSystem(
            self.comm,
            equations[np.hstack([cell.dofs, np.tile(macro, (voxels, 1))])],
            len(self.unknowns),
            cell.body.material.symmetric,
            FourierPreconditioner(cell.shape, cell.corners) if voxels > DIRECT_VOXELS else None,
        )
        self.forces = np.zeros(self.size)
        """The forces conjugate to x in the last try."""

    def constrain(self, x: Array, drive: Array) -> Array:
        return np.concatenate([x[:-9], np.where(self._free, x[-9:], drive)])

    def balance(self, x: Array, drive: Array, dt: float) -> Balance | None:
        forces = self._cell.body.forces(self._spread(x), dt)
        if forces is None:
            return None
        self.forces = self._collect(forces)
        return Balance(self.forces[self.unknowns], float(np.vdot(forces, forces)))

    def correction(self, residual: Array, gap: Array | None) -> Array | None:
        K = self._cell.body.stiffness()
        if gap is not None:
            residual = residual + self._collect(K @ self._spread(gap)[..., None])[self.unknowns]
        if self._free.any():
            bordered = np.hstack([np.eye(24), self._cell.affine[:, self._free]])
            K = bordered.T @ K @ bordered
        solution = self._system.solve(K, -residual)
        if solution is None:
            return None
        step = np.zeros(self.size)
        step[self.unknowns] = solution
        return step

    def commit(self) -> None:
        self._cell.body.material.commit()

    def _spread(self, x: Array) -> Array:
        return x[self._cell.dofs] + self._cell.affine @ x[-9:]

    def _collect(self, forces: Array) -> Array:
        nodal = np.bincount(self._cell.dofs.ravel(), forces.ravel())
        return np.concatenate([nodal, forces.sum(axis=0).ravel() @ self._cell.affine])
