"""What a solve reports of a converged step: forces, probes and fields."""

from dataclasses import dataclass

import numpy as np

from duhem.fem.case import AXES, Case
from duhem.fem.domain import Domain
from duhem.fem.mesh_checks import coordinate_element
from duhem.fem.structure import Structure
from duhem.material.contract import Array, Indices
from duhem.material.tensors import deviator, norm


@dataclass(frozen=True)
class Fields:
    """Values on the nodes and cells of the mesh file, in its order."""

    points: dict[str, Array]
    cells: dict[str, Array]


class Gauges:
    """Reads a structure's committed state. Every method is collective."""

    def __init__(
        self, case: Case, domain: Domain, structure: Structure, regions: Indices, source: str
    ) -> None:
        """`regions` gives the number of each cell's material, for the cells of the file."""
        self._domain, self._structure, self._regions = domain, structure, regions
        element = structure.body.space.element.basix_element
        self._at_nodes = element.tabulate(0, coordinate_element(domain.file).points)[0, :, :, 0]
        self._probes: dict[str, tuple[int, Array] | None] = {}
        for number, probe in enumerate(case.probe, 1):
            found = domain.locate(np.array(probe.at[: domain.dim]), f"{source}, probe[{number}]")
            self._probes[probe.name] = found and (
                found[0],
                element.tabulate(0, found[1][None])[0, 0, :, 0],
            )

    def history(self, x: Array, drive: Array) -> dict[str, float]:
        """The columns of history.csv after `time`. Forces are those applied to the body."""
        structure, dim = self._structure, self._domain.dim
        conditions, first = structure.conditions, self._domain.comm.rank == 0
        prescribed = conditions.schedule.values(drive)
        shares: dict[str, float] = {}
        for support in conditions.supports:
            axis, own = AXES[support.axis], support.dofs[support.dofs < structure.owned]
            shares[f"{support.name}.force_{axis}"] = structure.forces[own].sum()
            shares[f"{support.name}.u_{axis}"] = prescribed[support.curve] if first else 0.0
        for load in conditions.loads:
            if load.name is not None:
                total = np.zeros(dim)
                for patch in load.surface:
                    total += structure.applied(load, patch).reshape(-1, dim).sum(axis=0)
                for i in range(dim) if load.axis is None else [load.axis]:
                    shares[f"{load.name}.force_{AXES[i]}"] = total[i]
        for name, found in self._probes.items():
            u = np.zeros(dim)
            if found is not None:
                u = found[1] @ x[structure.body.basis.dofs[found[0]]].reshape(-1, dim)
            shares |= {f"{name}.u_{AXES[i]}": u[i] for i in range(dim)}
        totals = self._domain.comm.allreduce(np.array(list(shares.values())))
        return dict(zip(shares, totals.tolist(), strict=True))

    def totals(self) -> dict[str, float]:
        """The body's energies, how much of its volume has left the training range, and how far."""
        body = self._structure.body
        material, volumes = body.material, body.volumes.ravel()
        left = material.left_range.astype(float)
        fields = [np.ones_like(volumes), material.energy, material.dissipated, left]
        volume, energy, dissipated, outside = self._domain.comm.allreduce(
            np.array([volumes @ field for field in fields])
        ).tolist()
        ratios = self._domain.comm.allgather(float(material.range_ratio.max(initial=0.0)))
        return {
            "energy": energy,
            "dissipation": dissipated,
            "out_of_range": outside / volume,
            "range_ratio": max(ratios),
        }

    def fields(self, x: Array) -> Fields | None:
        """The fields on rank 0, and None on the others. A cell has the mean of its points."""
        domain, body = self._domain, self._structure.body
        weights = body.volumes / body.volumes.sum(axis=1, keepdims=True)
        stress = body.cauchy()
        cells = {
            "cauchy_stress": np.einsum("cq,cqij->cij", weights, stress).reshape(-1, 9),
            "von_mises": (weights * np.sqrt(1.5) * norm(deviator(stress))).sum(axis=1),
            "dissipation": (weights * body.material.dissipated.reshape(weights.shape)).sum(axis=1),
            "out_of_range": body.material.left_range.reshape(weights.shape).any(axis=1) * 1.0,
        }
        u = self._at_nodes @ x[body.basis.dofs].reshape(body.basis.nodes.shape)
        pieces = domain.comm.gather((domain.cell_numbers, domain.cell_nodes, u, cells))
        if pieces is None:
            return None
        numbers, nodes, u = (np.concatenate([piece[i] for piece in pieces]) for i in range(3))
        displacement = np.zeros_like(domain.file.points)
        displacement[nodes, : domain.dim] = u
        order = np.argsort(numbers)
        cells = {key: np.concatenate([piece[3][key] for piece in pieces])[order] for key in cells}
        cells["material"] = self._regions.astype(float) + 1
        return Fields({"displacement": displacement}, cells)
