"""What a solve reports of a converged step: forces, probes and energies."""

import numpy as np

from duhem.base.arrays import Array, Indices
from duhem.fem.structure.case import AXES
from duhem.fem.structure.conditions import Load, Support
from duhem.fem.structure.domain import Domain
from duhem.fem.structure.job import Job
from duhem.fem.structure.output.force_plot import Panel
from duhem.fem.structure.structure_problem import StructureProblem
from duhem.fem.structure.surface import FacetGroup
from duhem.material.equations.monitor import CAUSES


class Measurements:
    """Computes the outputs from a structure's committed state. Every method is collective."""

    def __init__(self, job: Job, domain: Domain, structure: StructureProblem) -> None:
        self._job, self._domain, self._structure = job, domain, structure
        conditions, moves = structure.conditions, structure.conditions.schedule.moves
        self._moving = [n for n, each in enumerate(conditions.supports) if moves(each.curve)]
        self._grips = [conditions.supports[n] for n in self._moving]
        self._loads = [
            (each, *self._weights(each)) for each in conditions.loads if moves(each.curve)
        ]
        self._driven: list[tuple[str, int, int, float]] = []
        """For each rotation and each moving axis of a tool: its column, its curve, its place among
        the reactions, and the factor on that."""
        others, first = [], len(conditions.supports)
        for place, turn in enumerate(conditions.turns, first):
            self._driven.append((f"{turn.name}.moment", turn.curve, place, structure.length))
            others.append(Panel(turn.name, "angle in degrees", "moment"))
        for number, tool in enumerate(conditions.tools):
            for axis, curve in tool.curves.items():
                place = first + len(conditions.turns) + number * domain.dim + axis
                self._driven.append((f"{tool.name}.force_{AXES[axis]}", curve, place, 1.0))
                others.append(Panel(tool.name, f"displacement along {AXES[axis]}", "force"))
        self.panels = (
            [
                Panel(grip.name, f"displacement along {AXES[grip.axis]}", "force")
                for grip in self._grips
            ]
            + [
                Panel(load.name or load.where, "mean displacement into the surface", "pressure")
                if load.axis is None
                else Panel(
                    load.name or load.where, f"mean displacement along {AXES[load.axis]}", "force"
                )
                for load, _, _ in self._loads
            ]
            + others
        )
        """One for each condition that is not zero throughout."""

    def curves(self, x: Array) -> list[tuple[float, float]]:
        """The displacement and the force, or the pressure, of each of the `panels`."""
        structure, curve_values = self._structure, self._structure.curve_values
        forces = (reactions := structure.reactions())[self._moving].tolist()
        local_values = np.array([weights @ x[at] for _, (at, weights), _ in self._loads])
        displacements = self._domain.comm.allreduce(local_values).tolist()
        return (
            [
                (float(curve_values[grip.curve]), force)
                for grip, force in zip(self._grips, forces, strict=True)
            ]
            + [
                (
                    motion / area,
                    float(curve_values[load.curve]) * (1 if load.axis is None else area),
                )
                for (load, _, area), motion in zip(self._loads, displacements, strict=True)
            ]
            + [(float(curve_values[x]), float(reactions[at] * k)) for _, x, at, k in self._driven]
        )

    def loads(self, x: Array) -> dict[str, float]:
        """The force or the pressure of each of the `panels`, by a name like a column's."""
        moving: list[Support | Load] = [*self._grips, *(load for load, _, _ in self._loads)]
        names = [
            f"{each.name or each.where}."
            + ("pressure" if each.axis is None else f"force_{AXES[each.axis]}")
            for each in moving
        ] + [name for name, *_ in self._driven]
        return {name: force for name, (_, force) in zip(names, self.curves(x), strict=True)}

    def most_displaced_node(self, motion: Array) -> list[float]:
        """The undeformed position of the node that moves most."""
        structure, dim = self._structure, self._domain.dim
        sizes = np.linalg.norm(motion[: structure.nodal].reshape(-1, dim), axis=1)
        places = structure.body.space.tabulate_dof_coordinates()[:, :dim]
        mine = [(sizes[node], places[node].tolist()) for node in np.argsort(sizes)[-1:]]
        return list(max(each for part in self._domain.comm.allgather(mine) for each in part)[1])

    def history(self, x: Array) -> dict[str, float]:
        """The columns of history.csv after `time`. Forces are those applied to the body."""
        structure, dim = self._structure, self._domain.dim
        conditions, first = structure.conditions, self._domain.comm.rank == 0
        prescribed = structure.curve_values
        local_values: dict[str, float] = {}
        reactions = iter(structure.reactions())
        for support in conditions.supports:
            axis = AXES[support.axis]
            local_values[f"{support.name}.force_{axis}"] = next(reactions)
            local_values[f"{support.name}.u_{axis}"] = prescribed[support.curve]
        for turn in conditions.turns:
            local_values[f"{turn.name}.moment"] = next(reactions) * structure.length
            local_values[f"{turn.name}.angle"] = prescribed[turn.curve]
        for tool in conditions.tools:
            local_values |= {f"{tool.name}.force_{axis}": next(reactions) for axis in AXES[:dim]}
            local_values |= {
                f"{tool.name}.u_{AXES[i]}": prescribed[k] for i, k in tool.curves.items()
            }
        if not first:
            local_values = dict.fromkeys(local_values, 0.0)
        for load in conditions.loads:
            if load.name is not None:
                total = np.zeros(dim)
                for group in load.surface:
                    total += structure.applied(load, group).reshape(-1, dim).sum(axis=0)
                for i in range(dim) if load.axis is None else [load.axis]:
                    local_values[f"{load.name}.force_{AXES[i]}"] = total[i]
        totals = self._domain.comm.allreduce(np.array(list(local_values.values())))
        probes = zip(structure.probes.names, structure.probes.read(x).tolist(), strict=True)
        row = dict(zip(local_values, totals.tolist(), strict=True))
        row |= {f"{name}.u_{AXES[i]}": u[i] for name, u in probes for i in range(dim)}
        if self._job.case.temperature is None:
            return row
        if structure.heating.is_uniform:
            row["temperature"] = float(structure.heating.at(prescribed))
        return row | {"heat": self.totals()["dissipation"]}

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

    def causes(self) -> dict[str, float]:
        """The share of the body's volume that has left the training range in each way."""
        body = self._structure.body
        volumes, left = body.volumes.ravel(), body.material.causes()
        whole, *parts = self._domain.comm.allreduce(
            np.array([volumes.sum(), *(volumes @ left[name] for name in CAUSES)])
        ).tolist()
        return {name: part / whole for name, part in zip(CAUSES, parts, strict=True) if part}

    def _weights(self, load: Load) -> tuple[tuple[Indices, Array], float]:
        """This rank's forces of a unit load on the undeformed surface, as places in x and values,
        and the whole area."""
        dofs, weights, area = self._structure.body.basis.dofs, np.zeros(self._structure.size), 0.0
        for group in load.surface:
            if load.axis is None and isinstance(group, FacetGroup):
                unit = group.normal_load()
            else:
                unit = group.traction(load.axis or 0)
            np.add.at(weights, dofs[group.cells], unit)
            area += group.traction(0).sum()
        (places,) = np.nonzero(weights)
        # A load on the axis of symmetry has no area.
        return (places, weights[places]), float(self._domain.comm.allreduce(area)) or 1.0
