"""Materials as functions on a dolfinx mesh, for use in forms."""

from collections.abc import Sequence

import basix.ufl
import numpy as np
import ufl
from dolfinx import fem
from dolfinx.mesh import Mesh
from numpy.typing import ArrayLike

from duhem.base.arrays import Array
from duhem.base.errors import InputError
from duhem.fem.elements.batches import Batch, Region
from duhem.fem.elements.points import Points
from duhem.material.contract import Material, Step


class QuadratureMaterial(Points):
    """The stress, tangent and state of a mesh's materials, at this rank's own points.

    Points are ordered cell by cell. `update` tries a step, any number of times, and `commit`
    keeps the last trial.
    """

    def __init__(
        self,
        mesh: Mesh,
        degree: int,
        materials: Material | Sequence[Region],
        axes: ArrayLike | None = None,
        temperature: ArrayLike | None = None,
    ) -> None:
        """Use basix's default quadrature of this degree. Regions must cover each cell once.

        `axes` are those of a lone material, as in `Region`, for the cells that this rank owns.
        `temperature` is the one to start from, as in `reset`.
        """

        def function(*shape: int) -> fem.Function:
            element = basix.ufl.quadrature_element(mesh.basix_cell(), shape, "default", degree)
            return fem.Function(fem.functionspace(mesh, element))

        cells, regions = int(mesh.topology.index_map(mesh.topology.dim).size_local), materials
        if not isinstance(regions, Sequence):
            regions = [Region(regions, np.arange(cells), axes)]
        elif axes is not None:
            raise InputError("axes are for a lone material. Give each Region its own.")
        points = basix.make_quadrature(mesh.basix_cell(), degree)[0]
        super().__init__(mesh.comm, cells, points, regions, temperature)
        self.mesh, count = mesh, cells * len(points)
        self.stress = function(3, 3)
        """The first Piola-Kirchhoff stress of the last trial. `P` is a view of it."""
        self.tangent = function(3, 3, 3, 3)
        """Its derivative with respect to F."""
        self.dx = ufl.dx(domain=mesh, metadata={"quadrature_degree": degree})
        """The measure that forms with those need."""
        self.P = np.asarray(self.stress.x.array).reshape(-1, 3, 3)[:count]
        self.dP_dF: Array = np.asarray(self.tangent.x.array).reshape(-1, 3, 3, 3, 3)[:count]
        """(points, 3, 3, 3, 3) a view of `tangent`."""

    def update(self, F: Array, dt: float, tangent: bool = True) -> bool:
        """Try a step from the committed state to F, (points, 3, 3).

        Collective: every rank learns whether all points of all ranks converged. Without
        `tangent`, the tangent of the last trial stays.
        """
        return self.attempt(F.reshape(-1, len(self.points), 3, 3).__getitem__, dt, tangent)

    def _drop_trial(self) -> None:
        self._trial = None

    def _keeps_tangent(self, batch: Batch) -> bool:
        return True

    def _store(self, number: int, step: Step) -> None:
        self.P[points := self._batches[number].place] = step.P
        if step.tangent is not None:
            self.dP_dF[points] = step.tangent
