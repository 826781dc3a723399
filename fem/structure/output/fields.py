"""The fields of a converged step, on the nodes and cells of the mesh file."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from duhem.base.arrays import Array
from duhem.fem.core.shared_files import Table, write_vtu
from duhem.fem.mesh.geometry import coordinate_element
from duhem.fem.structure.domain import Domain
from duhem.fem.structure.job import Job
from duhem.fem.structure.ordering import Ordering
from duhem.fem.structure.structure_problem import StructureProblem


class Fields:
    def __init__(
        self, job: Job, domain: Domain, structure: StructureProblem, ordering: Ordering
    ) -> None:
        self._job, self._domain, self._structure = job, domain, structure
        self._cells, self._regions = ordering.cells, job.regions[domain.order]
        structure.body.material.follows_inelastic_strain = True
        self._first_use = np.unique(domain.cell_nodes, return_index=True)[1]
        element = structure.body.space.element.basix_element
        self._at_nodes = element.tabulate(0, coordinate_element(domain.file).points)[0, :, :, 0]

    def write(self, x: Array, path: Path) -> None:
        """Those of the committed state, whose values are x. Collective."""
        domain, file, nodes = self._domain, self._domain.file, self._domain.file_nodes
        own = x[: self._structure.nodal].reshape(-1, file.dim)
        u = (self._at_nodes @ own[self._structure.body.basis.numbers]).reshape(-1, file.dim)
        u = np.pad(u[self._first_use], [(0, 0), (0, 3 - file.dim)])
        write_vtu(
            path,
            file.cell_type,
            Table.of(nodes, file.points),
            Table.of(self._cells, domain.part.nodes[file.cells[domain.order]]),
            {"displacement": Table.of(nodes, u)},
            {name: Table.of(self._cells, values) for name, values in self._of_cells().items()},
        )

    def _of_cells(self) -> dict[str, Array]:
        """A cell has the mean of its points."""
        job, structure, body = self._job, self._structure, self._structure.body
        weights, material = body.shares(), body.material

        def mean(values: Array) -> Array:
            return np.asarray(np.vecdot(weights, values.reshape(weights.shape)))

        (stress, von_mises), state = structure.stresses, material.mean_state(weights)
        ratios = material.range_ratio.reshape(weights.shape).max(axis=1)
        fields: dict[str, Array] = {
            "cauchy_stress": stress.reshape(-1, 9),
            "von_mises": von_mises,
            "dissipation": mean(material.dissipated),
            "inelastic_strain": mean(material.inelastic_strain),
            "state": state,
            "out_of_range": (ratios > 1).astype(float),
            "range_ratio": ratios,
        }
        if job.case.temperature is not None:
            heat = structure.heating.at(structure.curve_values)
            fields["temperature"] = mean(heat + np.zeros(weights.size))
        fields |= self._named(state)
        fields["material"] = (self._regions + 1).astype(float)
        if job.axes is not None:
            fields["axis_x"], fields["axis_y"] = job.axes[self._domain.order].swapaxes(0, 1)
        return fields

    def _named(self, state: Array) -> dict[str, Array]:
        """A field for each entry of any material's state. It is zero where another material is.

        They are scalars, because viewers would label six components in an order of their own.
        """
        fields: dict[str, Array] = defaultdict(lambda: np.zeros(len(state)))
        for number, material in enumerate(self._job.materials.values()):
            own = self._regions == number
            for name, values in zip(material.program.state.names, state[own].T, strict=False):
                fields[name][own] = values
        return fields
