"""Materials at the quadrature points of a dolfinx mesh."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import basix.ufl
import numpy as np
from dolfinx import fem
from dolfinx.mesh import Mesh

from duhem.material.contract import Array, Flags, Indices, Material, Step
from duhem.material.parallel import together


class DescribedMaterial(Material, Protocol):
    @property
    def description(self) -> dict[str, Any]:
        """What identifies the material, as JSON values."""


MaterialReader = Callable[[Mapping[str, Any], Path, str], DescribedMaterial]
"""Makes a material from its table in a case, the case's folder, and a source to name in errors."""


@dataclass(frozen=True)
class Region:
    material: Material
    cells: Indices
    """This rank's cells of the region. There may be none."""
    rotations: Array | None = None
    """(cells, 3, 3) the material's axes in each of them, as columns."""


class QuadratureMaterial:
    """The stress, tangent and state of a mesh's materials, with points ordered cell by cell.

    `update` tries a step, any number of times, and `commit` keeps the last try.
    """

    def __init__(self, mesh: Mesh, degree: int, regions: Sequence[Region]) -> None:
        """Use basix's default quadrature of this degree. The regions cover each cell once."""

        def function(*shape: int) -> fem.Function:
            element = basix.ufl.quadrature_element(mesh.basix_cell(), shape, "default", degree)
            return fem.Function(fem.functionspace(mesh, element))

        self.comm = mesh.comm
        self.stress = function(3, 3)
        """The first Piola-Kirchhoff stress of the last try, for use in forms."""
        self.tangent = function(3, 3, 3, 3)
        """Its derivative with respect to F."""
        self.symmetric = all(region.material.symmetric_tangent for region in regions)
        self.seconds = 0.0
        """The time that this rank has spent in the materials."""

        per_cell = self.stress.function_space.dofmap.list.shape[1]
        self._parts = [
            (region.material, (region.cells[:, None] * per_cell + np.arange(per_cell)).ravel())
            for region in regions
            if len(region.cells)
        ]
        self._rotations = [
            None if region.rotations is None else region.rotations.repeat(per_cell, axis=0)
            for region in regions
            if len(region.cells)
        ]
        self.reset()

    @property
    def P(self) -> Array:
        """(points, 3, 3) a view of `stress`."""
        return np.asarray(self.stress.x.array).reshape(-1, 3, 3)

    @property
    def dP_dF(self) -> Array:
        """(points, 3, 3, 3, 3) a view of `tangent`."""
        return np.asarray(self.tangent.x.array).reshape(-1, 3, 3, 3, 3)

    @property
    def left_range(self) -> Flags:
        """(points,) whether any committed step was outside the material's training range."""
        return self.range_ratio > 1

    def reset(self) -> None:
        """Return to undeformed material."""
        self.states = [material.initial_state(len(points)) for material, points in self._parts]
        self.energy = np.zeros(len(self.P))
        """(points,) committed free energy per reference volume."""
        self.dissipated = np.zeros(len(self.P))
        """(points,) energy dissipated so far per reference volume."""
        self.range_ratio = np.zeros(len(self.P))
        """(points,) the largest `Step.range_ratio` of the committed steps."""
        self._tried: list[Step] = []

    def update(self, F: Array, dt: float) -> bool:
        """Try a step from the committed state to F, (points, 3, 3).

        Collective: every rank learns whether all points of all ranks converged.
        """
        self._tried = []
        with together(self.comm):
            parts = zip(self._parts, self._rotations, self.states, strict=True)
            for (material, points), R, state in parts:
                start = time.perf_counter()
                step = material.update(F[points] if R is None else F[points] @ R, state, dt)
                self.seconds += time.perf_counter() - start
                P, A = step.P, step.dP_dF
                if R is not None:
                    P, A = P @ R.mT, np.einsum("nJM,niMkN,nLN->niJkL", R, A, R, optimize=True)
                self.P[points], self.dP_dF[points] = P, A
                self._tried.append(step)
        return all(self.comm.allgather(all(step.converged.all() for step in self._tried)))

    def commit(self) -> None:
        """Keep the last try, which must have succeeded."""
        self.states = [step.state for step in self._tried]
        for (_, points), step in zip(self._parts, self._tried, strict=True):
            self.energy[points] = step.energy
            self.dissipated[points] += step.dissipation
            self.range_ratio[points] = np.maximum(self.range_ratio[points], step.range_ratio)
        self._tried = []
