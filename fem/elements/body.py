"""What every solid element has: this rank's cells, their quadrature points and their materials."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import basix
import numpy as np
from dolfinx import fem
from dolfinx.mesh import Mesh

from duhem.base.arrays import Array, Flags, Indices
from duhem.fem.core.basis import Basis, Section
from duhem.fem.core.moduli import initial_moduli
from duhem.fem.elements.batches import Cells, Region
from duhem.fem.elements.points import Call, Points
from duhem.material.tensors import deviator

SIMPLICES = (basix.CellType.triangle, basix.CellType.tetrahedron)
_INCOMPRESSIBLE_CONTRAST = 30.0
"""The 3K/2G above which a material is nearly incompressible: Poisson's ratio 0.475."""
_DEVIATOR = deviator(np.eye(9).reshape(9, 3, 3)).reshape(9, 9)
_CHUNK = 512
"""Cells whose stresses are formed at once."""


class Body(ABC):
    """The elements of one rank, on a mesh without ghost cells.

    A cell's values are the displacements of its nodes, and then the amplitudes of its `modes`.
    """

    modes = 0
    """The number of internal unknowns of each cell, which are condensed out before assembly."""
    calls_material = False
    """Whether it has a `_direct_stiffness`."""
    patches: Indices | None = None
    """(cells,) the patch of each cell, where cells share their change of volume."""
    trial: Any = None
    """The results of the last `forces` that other methods need."""
    _volume_stiffness: Array
    """(cells, points) F : ∂P/∂F : F, which is the stiffness against a pure change of volume."""

    def __init__(self, mesh: Mesh, order: int, regions: Sequence[Region], section: Section) -> None:
        dim, cell = mesh.topology.dim, mesh.basix_cell()
        degree = max(1, 2 * order - 2) if cell in SIMPLICES else 2 * order
        points, weights = basix.make_quadrature(cell, degree)
        cells = np.arange(mesh.topology.index_map(dim).size_local)

        self.space = fem.functionspace(mesh, ("Lagrange", order, (dim,)))
        self.material = Points(mesh.comm, len(cells), points, regions)
        self.basis = Basis(self.space, cells, points, section)
        self.volumes: Array = self.basis.measure() * weights
        """(cells, points) the reference volume that each point stands for."""
        self.contrast = np.ones(len(cells))
        """(cells,) the ratio of the undeformed material's extreme moduli: 3K/2G if isotropic."""
        self.softest = np.ones(len(cells))
        """(cells,) the least of those moduli."""
        for region in regions:
            softest, stiffest = initial_moduli([region.material])
            self.contrast[region.cells] = stiffest / max(softest, 1e-12 * stiffest)
            self.softest[region.cells] = stiffest / self.contrast[region.cells]
        self.any_incompressible = any(mesh.comm.allgather(bool(self.incompressible.any())))
        """Whether a cell of any rank is nearly so."""

    @property
    def incompressible(self) -> Flags:
        """(cells,) whether each is nearly so."""
        return self.contrast > _INCOMPRESSIBLE_CONTRAST

    @abstractmethod
    def forces(self, u: Array, dt: float, tangent: bool = True, keep: bool = True) -> Array | None:
        """Try a step to the cells' values u, and return their forces. Both are (cells, values).

        Collective. None if a cell turned inside out or a material update failed, on any rank.
        `tangent` and `keep` are as in `Points.attempt`.
        """

    @abstractmethod
    def stiffness(self, cells: Cells, A: Array, extra_pressure: Array | None) -> Array:
        """(cells, values, values) the derivative of the last `forces`, for one of the batches of
        `material.tangents`.

        An `extra_pressure`, (cells, points), is added to the `pressure` in the geometric stiffness.
        """

    def matrices(
        self, condensed: bool, extra_pressure: Array | None = None
    ) -> Iterator[tuple[Cells, Array]]:
        """Batches of cells with their `stiffness`. Only with an `extra_pressure`, (all cells,
        points), does this prepare the linear estimate of `pressure`."""
        of = self.condensed_stiffness if condensed else self.stiffness
        if extra_pressure is not None:
            self._volume_stiffness = np.empty_like(self.volumes)
        calls = self.calls_material and extra_pressure is None
        for cells, tangent, call in self.material.tangents(calls):
            if call and (K := self._direct_stiffness(call, condensed)) is not None:
                yield cells, K
                continue
            A = tangent()
            if extra_pressure is not None:
                F = self._strained(cells).reshape(*A.shape[:3])
                self._volume_stiffness[cells] = np.vecdot(F, np.matvec(A, F))
            yield cells, of(cells, A, None if extra_pressure is None else extra_pressure[cells])

    def shares(self, cells: Cells = slice(None)) -> Array:
        """(cells, points) each point's fraction of its cell's volume."""
        volumes = self.volumes[cells]
        return np.asarray(volumes / volumes.sum(axis=1, keepdims=True))

    def like_volume(self, values: Array) -> Array:
        """(cells, points) the part of these values that the change of volume can follow. With more
        of a thermal strain than that, the points would have pressures that cancel."""
        return values

    def condensed_stiffness(self, cells: Cells, A: Array, extra_pressure: Array | None) -> Array:
        """(cells, nodes × dim, nodes × dim) the `stiffness`, with the modes condensed out."""
        return self.stiffness(cells, A, extra_pressure)

    def condense_forces(self, mode_forces: Array) -> Array:
        """(cells, nodes × dim) the nodal equivalent of forces on the modes, (cells, modes).

        This and `recover_modes` use the last `condensed_stiffness`.
        """
        return np.zeros((len(mode_forces), self.basis.size))

    def recover_modes(self, moved: Array, mode_forces: Array) -> Array:
        """(cells, modes) the modes' correction, given the nodes' and the forces on the modes."""
        return mode_forces

    @abstractmethod
    def deformation_gradients(self, u: Array, cells: Indices) -> Array:
        """(cells, points, 3, 3) the F that the materials of some cells see, for their values u."""

    @abstractmethod
    def pressure(self, du: Array | None = None) -> Array:
        """(cells, points) the mean stress that enters the cells' forces, positive in tension.

        It is that of the last `forces`, or its linear estimate after a further displacement `du`.
        """

    @abstractmethod
    def pressure_forces(self, pressure: Array) -> Array:
        """(cells, values) the forces of a mean stress, at the last `forces`."""

    @abstractmethod
    def mean_stresses(self) -> tuple[Array, Array]:
        """Each cell's mean of the Cauchy stress of the last `forces`, and of its von Mises size."""

    def _means_of(self, cauchy: Callable[[Cells], Array]) -> tuple[Array, Array]:
        """`mean_stresses`, from what gives the stress of some cells, (cells, points, 3, 3)."""
        tensors, sizes = np.empty((len(self.volumes), 9)), np.empty(len(self.volumes))
        for start in range(0, len(sizes), _CHUNK):
            weights = self.shares(cells := slice(start, start + _CHUNK))
            stress = cauchy(cells).reshape(-1, 9)
            shape = stress @ _DEVIATOR
            von_mises = np.sqrt(1.5 * np.einsum("ni,ni->n", shape, shape)).reshape(weights.shape)
            tensors[cells] = np.vecmat(weights, stress.reshape(*weights.shape, 9))
            sizes[cells] = np.einsum("cq,cq->c", weights, von_mises)
        return tensors.reshape(-1, 3, 3), sizes

    def _direct_stiffness(self, call: Call, condensed: bool) -> Array | None:
        """One of the `matrices` from a kernel that calls the material, if that can be done."""
        return None

    def _strained(self, cells: Cells) -> Array:
        """(cells, points, 3, 3) the F of the last `forces`."""
        return np.asarray(self.trial[0][cells])


def projection(positions: Array, volumes: Array, linear: bool) -> Array:
    """(cells, points, points) the L2 projection on constant, or linear, functions of position."""
    modes = np.ones((*volumes.shape, 1))
    if linear:
        modes = np.concatenate([modes, positions - positions.mean(axis=1, keepdims=True)], axis=2)
    root = np.sqrt(volumes)[..., None]
    orthonormal = np.linalg.qr(modes * root).Q
    return np.asarray((orthonormal / root) @ (orthonormal * root).mT)
